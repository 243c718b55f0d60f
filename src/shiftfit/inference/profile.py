"""The global search along a shift: every peak of the profile, and what happens at its two ends."""

import math

import numpy as np

from shiftfit.inference.newton import settle
from shiftfit.inference.surface import Surface, inner

PEAK, CORNER, CUSP, POLE, RUNAWAY = range(5)

# Columns of the trail that a scan leaves. Each row goes on with every coordinate and its tangent.
POSITION, HEIGHT, SLOPE, CURVATURE, FREE, STATE = range(6)
# A scan turns back when it is this far below its best, and still falling.
_HOPELESS = 8.0
# A profile that climbs towards the minimum more steeply than this has no limit there.
_LEVEL = 1e-6
_COARSE, _FINE = 0.02, 1e-5


@inner
def search(s: Surface, axis: int, nodes: np.ndarray, trail: np.ndarray, flat: bool) -> int:
    """Leave the surface at the best point along `axis`, and say what kind of point it is.

    `trail` is scratch space with three rows more than there are nodes, which rise. `flat` says that there
    are no priors, which could put a peak anywhere.
    """
    q = s.p[axis]
    best, spare, begin = len(nodes), len(nodes) + 1, len(nodes) + 2
    trail[best, HEIGHT] = -np.inf
    _record(s, trail[begin], q.x, 0.0, 0.0, 0.0)
    middle = 0
    while middle < len(nodes) - 1 and nodes[middle] < q.x:
        middle += 1
    first = _scan(s, axis, nodes, trail, middle, -1, -np.inf, flat)
    if first > middle:
        _restore(s, trail[begin])
        return RUNAWAY
    _restore(s, trail[middle])
    highest, has_peak = -np.inf, False
    for row in range(first, middle + 1):
        highest, has_peak = max(highest, trail[row, HEIGHT]), has_peak or trail[row, SLOPE] > 0
    last = middle
    if trail[middle, POSITION] < q.ceiling:
        last = _scan(s, axis, nodes, trail, middle + 1, 1, highest, flat and has_peak)

    outcome = RUNAWAY
    for row in range(first, last):
        found = _peak_between(s, axis, trail[row], trail[row + 1], trail[spare])
        if found != RUNAWAY and _keep_if_higher(trail[spare], trail[best]):
            outcome = found
    near, far = trail[first], trail[last]
    far_is_limit = far[POSITION] >= q.ceiling and q.high < np.inf
    if far[SLOPE] > 0 and far_is_limit and _keep_if_higher(far, trail[best]):
        outcome = PEAK
    if near[SLOPE] <= 0 and near[POSITION] <= q.floor:
        if not (q.bounded and q.low == 0):
            if _keep_if_higher(near, trail[best]):
                outcome = PEAK
        elif near[SLOPE] > -_LEVEL:
            outrun = outcome == RUNAWAY and far[SLOPE] > 0 and far[HEIGHT] > near[HEIGHT]
            if not outrun and _keep_if_higher(near, trail[best]):
                outcome = CORNER
    if outcome == RUNAWAY and q.bounded and near[SLOPE] <= -_LEVEL and far[SLOPE] <= 0:
        _restore(s, trail[middle])
        return POLE
    _restore(s, trail[begin] if outcome == RUNAWAY else trail[best])
    return outcome


@inner
def _scan(
    s: Surface,
    axis: int,
    nodes: np.ndarray,
    trail: np.ndarray,
    row: int,
    way: int,
    highest: float,
    brief: bool,
) -> int:
    """Visit the nodes from `row` on, in one direction. Returns the last row that was reached."""
    q = s.p[axis]
    while 0 <= row < len(nodes):
        position = min(max(nodes[row], q.floor), q.ceiling)
        if not _visit(s, axis, position, _COARSE, trail[row]):
            break
        height, slope = trail[row, HEIGHT], trail[row, SLOPE] * way
        highest = max(highest, height)
        at_end = position >= q.ceiling if way > 0 else position <= q.floor
        # Far from the data the profile levels off towards a limiting family, and rounding takes over.
        levelled = q.bounded and position > math.log(q.spread) + 6.5 and abs(slope) < 0.05
        # Well past its peak and flattening out, a likelihood only goes on to the pole or to that family.
        beyond = way * (position - math.log(q.spread)) > (2 if way > 0 else 4)
        spent = brief and beyond and slope < 0 and trail[row, CURVATURE] > 0
        if at_end or levelled or spent or (slope < 0 and height < highest - _HOPELESS):
            return row
        row += way
    return row - way


@inner
def _peak_between(s: Surface, axis: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> int:
    """Find a peak between two nodes, even one whose rise or fall lies wholly between them."""
    low, high = left[POSITION], right[POSITION]
    rising = left[SLOPE] > 0
    if rising and right[SLOPE] <= 0:
        _copy(left if left[HEIGHT] > right[HEIGHT] else right, out)
        return _refine(s, axis, low, high, out)
    sign = -1.0 if rising else 1.0
    bend_low, bend_high = sign * left[CURVATURE], sign * right[CURVATURE]
    # Where a parameter comes off its limit, as γ does from the corner, the slope can turn up unannounced.
    released = not rising and left[FREE] < right[FREE]
    if released:
        bend_low = np.inf
    if rising != (right[SLOPE] > 0) or not bend_low > 0 > bend_high:
        return RUNAWAY
    # The slope turns towards zero and away again. Follow it to its turning point, while it may cross.
    slope_low, slope_high = sign * left[SLOPE], sign * right[SLOPE]
    _restore(s, left)
    for _ in range(12):
        width = high - low
        if min(slope_low + bend_low * width, slope_high - bend_high * width) < 0 or width < 0.01:
            break
        position = low + width * (0.5 if released else min(max(bend_low / (bend_low - bend_high), 0.2), 0.8))
        if not _visit(s, axis, position, 1e-3, out):
            break
        if sign * out[SLOPE] > 0:
            low, high = (left[POSITION], position) if rising else (position, right[POSITION])
            return _refine(s, axis, low, high, out)
        if released and out[FREE] == left[FREE]:
            low = position
        elif sign * out[CURVATURE] > 0:
            low, slope_low, bend_low = position, sign * out[SLOPE], sign * out[CURVATURE]
        else:
            high, slope_high, bend_high = position, sign * out[SLOPE], sign * out[CURVATURE]
    return RUNAWAY


@inner
def _refine(s: Surface, axis: int, low: float, high: float, at: np.ndarray) -> int:
    """Newton's method on the profile's slope, kept inside a bracket, from the point in `at`."""
    _restore(s, at)
    width = high - low
    # The slopes at the ends were coarse, so a peak may lie just outside.
    low, high = max(low - width / 50, s.p[axis].floor), min(high + width / 50, s.p[axis].ceiling)
    longest = width
    for attempt in range(100):
        step = -at[SLOPE] / at[CURVATURE]
        if attempt > 0 and at[CURVATURE] < 0 and abs(step) < 1e-4 * width and abs(step * at[SLOPE]) < 1e-9:
            return PEAK
        if high - low < 1e-11 * width:
            return CUSP if abs(at[SLOPE]) * width > 1e-3 else PEAK
        position = at[POSITION] + step
        if not (at[CURVATURE] < 0 and low < position < high and abs(step) < longest):
            position = (low + high) / 2
        longest = 0.7 * abs(position - at[POSITION]) if attempt > 1 else width
        if not _visit(s, axis, position, 1e-3 if attempt < 6 else _FINE, at):
            break
        if at[SLOPE] > 0:
            low = position
        else:
            high = position
    return RUNAWAY


@inner
def _visit(s: Surface, axis: int, position: float, tolerance: float, row: np.ndarray) -> bool:
    _record(s, row, position, 0.0, 0.0, 0.0)
    height, slope, curvature = settle(s, axis, position, tolerance)
    if math.isnan(height):  # the tangent may have overshot
        _restore(s, row)
        s.p[axis].x = position
        height, slope, curvature = settle(s, axis, position, tolerance)
    if (
        abs(slope) < 100 * tolerance**2 and tolerance > _FINE
    ):  # too level for a coarse slope to have the right sign
        height, slope, curvature = settle(s, axis, position, _FINE)
    _record(s, row, position, height, slope, curvature)
    return not math.isnan(height)


@inner
def _record(
    s: Surface, row: np.ndarray, position: float, height: float, slope: float, curvature: float
) -> None:
    row[POSITION], row[HEIGHT], row[SLOPE], row[CURVATURE] = position, height, slope, curvature
    row[FREE] = 0
    for i in range(len(s.p)):
        row[FREE] += s.p[i].active
        row[STATE + 2 * i], row[STATE + 2 * i + 1] = s.p[i].x, s.p[i].tangent


@inner
def _restore(s: Surface, row: np.ndarray) -> None:
    for i in range(len(s.p)):
        s.p[i].x, s.p[i].tangent = row[STATE + 2 * i], row[STATE + 2 * i + 1]


@inner
def _keep_if_higher(row: np.ndarray, best: np.ndarray) -> bool:
    higher = row[HEIGHT] > best[HEIGHT]
    if higher:
        _copy(row, best)
    return higher


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]
