"""The global search along a shift: every peak of the profile, and what happens at its two ends."""

import math
from typing import Any

import numpy as np

from shiftfit._compat.numba import inner
from shiftfit.solvers.newton import COARSE, FINE, settle
from shiftfit.solvers.search_state import WALL, Search

PEAK, CORNER, CUSP, POLE, RUNAWAY, LOST = range(6)  # the last says only that the search failed

# The nodes of a scan: the log of the gap below the minimum, in sds of the data. Peaks are mostly at -4 to 2.
_NODES = np.array([-WALL - 1, -16, -9, -6, -4.3, -3, -2, -1.2, -0.5, 0.3, 1.2, 2.2, 3.5, 5, 7, 9, 11, 14])
# The trail that a scan leaves has a row a node, and three to work in.
_BEST, _SPARE, _BEGIN, TRAIL_ROWS = range(len(_NODES), len(_NODES) + 4)
# Its columns. Each row goes on with every coordinate and its tangent.
POSITION, HEIGHT, SLOPE, CURVATURE, FREE, STATE = range(6)

# A scan turns back when it is this far below its best, 3,000 times, and still falling. A peak so far below the foot
# of a pole, or below a limit that the density rises to, is no mode.
HOPELESS = 8.0
_FOOT = 3  # the node where a pole's height is read
_LEVEL = 1e-6  # a profile that climbs towards the minimum more steeply than this has no limit there
# Past this node, and with less than this slope, a profile has reached a limiting family, and rounding takes over.
_FAR, _FAR_SLOPE = 6.5, 0.05
_NEAREST_PEAK, _FARTHEST_PEAK = -4, 2  # beyond these nodes, a likelihood that is flattening out has no other
_SLOPE_ERROR = 100  # squared tolerances: a rough slope below this may have the wrong sign
_MEDIUM = 1e-3  # a tolerance between COARSE and FINE, while closing in
_MOST_PROBES, _NARROWEST_TURN = 12, 0.01  # in search of a peak that hides between two nodes
_MOST_REFINEMENTS, _ROUGH_REFINEMENTS = 100, 6  # bisection needs 40, and Newton's method a few
_LEAST_CUT, _SHRINKING = 0.2, 0.7  # a probe cuts this share off a bracket; steps that shrink less, bisect
_SLACK = 0.02  # of a bracket's width: the slopes at its ends were coarse, so a peak may lie just outside
_LAST_STEP, _LAST_GAIN = 1e-4, 1e-9  # a share of the bracket, and a height: the final climb does the rest
_CLOSED, _CUSP_SLOPE = 1e-11, 1e-3  # a bracket that shrinks to this share with a slope left holds a cusp


@inner
def highest_along(search: Search, axis: int, trail: np.ndarray, flat: bool) -> tuple[int, float]:
    """Leave the search at the best point along `axis`, and say what kind of point it is, and how high.

    `trail` is scratch space. `flat` says that there are no priors, which could put a peak anywhere.
    """
    state = search.states[axis]
    trail[_BEST, HEIGHT] = -np.inf
    _record(search, trail[_BEGIN], state.x, 0.0, 0.0, 0.0)
    middle = 0
    while middle < len(_NODES) - 1 and math.log(state.spread) + _NODES[middle] < state.x:
        middle += 1
    first = _scan(search, axis, trail, middle, -1, -np.inf, flat)
    if first > middle:
        _restore(search, trail[_BEGIN])
        return LOST, np.nan
    _restore(search, trail[middle])
    highest, has_peak = -np.inf, False
    for row in range(first, middle + 1):
        highest, has_peak = max(highest, trail[row, HEIGHT]), has_peak or trail[row, SLOPE] > 0
    last = middle
    if trail[middle, POSITION] < state.ceiling:
        last = _scan(search, axis, trail, middle + 1, 1, highest, flat and has_peak)

    outcome, is_lost = RUNAWAY, False
    for row in range(first, last):
        kind = _peak_between(search, axis, trail[row], trail[row + 1], trail[_SPARE])
        is_lost |= kind == LOST
        if kind < RUNAWAY and _keep_if_higher(trail[_SPARE], trail[_BEST]):
            outcome = kind
    near, far = trail[first], trail[last]
    far_is_limit = far[POSITION] >= state.ceiling and state.high < np.inf
    if far[SLOPE] > 0 and far_is_limit and _keep_if_higher(far, trail[_BEST]):
        outcome = PEAK
    if near[SLOPE] <= 0 and near[POSITION] <= state.floor:
        if not (state.bounded and state.low == 0):
            if _keep_if_higher(near, trail[_BEST]):
                outcome = PEAK
        elif near[SLOPE] > -_LEVEL:
            outrun = outcome == RUNAWAY and far[SLOPE] > 0 and far[HEIGHT] > near[HEIGHT]
            if not outrun and _keep_if_higher(near, trail[_BEST]):
                outcome = CORNER
    best = trail[_BEST, HEIGHT]
    has_pole = (
        near[SLOPE] <= -_LEVEL and state.low == 0 and near[POSITION] < math.log(state.spread) + _NODES[_FOOT]
    )
    foot = trail[min(max(first, _FOOT), last), HEIGHT] if has_pole else -np.inf
    is_far = far[POSITION] > math.log(state.spread) + _FAR
    runs_away = is_far and far[SLOPE] > -_LEVEL and not far_is_limit
    # Where a scan broke off while it rose, something higher may lie beyond.
    is_lost |= far[SLOPE] > 0 and not (is_far or far_is_limit) and far[HEIGHT] >= best
    is_lost |= near[SLOPE] <= 0 and not (has_pole or near[POSITION] <= state.floor) and near[HEIGHT] >= best
    if runs_away and far[HEIGHT] - HOPELESS > best:
        outcome, best = RUNAWAY, far[HEIGHT]
    elif foot - HOPELESS > best:
        outcome, best = POLE, foot
    elif outcome == RUNAWAY:
        is_lost = True
    _restore(search, trail[middle if outcome == POLE else _BEGIN if outcome == RUNAWAY else _BEST])
    return LOST if is_lost else outcome, best


@inner
def _scan(search: Search, axis: int, trail: Any, row: int, way: int, highest: float, brief: bool) -> int:
    """Visit the nodes from `row` on, in one direction. Returns the last row that was reached."""
    state = search.states[axis]
    while 0 <= row < len(_NODES):
        position = min(max(math.log(state.spread) + _NODES[row], state.floor), state.ceiling)
        if not _visit(search, axis, position, COARSE, trail[row]):
            break
        height, slope = trail[row, HEIGHT], trail[row, SLOPE] * way
        highest = max(highest, height)
        at_end = position >= state.ceiling if way > 0 else position <= state.floor
        node = position - math.log(state.spread)
        levelled = node > _FAR and abs(slope) < _FAR_SLOPE
        beyond = node > _FARTHEST_PEAK if way > 0 else node < _NEAREST_PEAK
        spent = brief and beyond and slope < 0 and trail[row, CURVATURE] > 0
        if at_end or levelled or spent or (slope < 0 and height < highest - HOPELESS):
            return row
        row += way
    return row - way


@inner
def _peak_between(search: Search, axis: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> int:
    """Find a peak between two nodes, even one whose rise or fall lies wholly between them."""
    low, high = left[POSITION], right[POSITION]
    rising = left[SLOPE] > 0
    if rising and right[SLOPE] <= 0:
        _copy(left if left[HEIGHT] > right[HEIGHT] else right, out)
        return _refine(search, axis, low, high, out)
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
    _restore(search, left)
    for _ in range(_MOST_PROBES):
        width = high - low
        if min(slope_low + bend_low * width, slope_high - bend_high * width) < 0 or width < _NARROWEST_TURN:
            break
        turn = min(max(bend_low / (bend_low - bend_high), _LEAST_CUT), 1 - _LEAST_CUT)
        position = low + width * (0.5 if released else turn)
        if not _visit(search, axis, position, _MEDIUM, out):
            break
        if sign * out[SLOPE] > 0:
            low, high = (left[POSITION], position) if rising else (position, right[POSITION])
            return _refine(search, axis, low, high, out)
        if released and out[FREE] == left[FREE]:
            low = position
        elif sign * out[CURVATURE] > 0:
            low, slope_low, bend_low = position, sign * out[SLOPE], sign * out[CURVATURE]
        else:
            high, slope_high, bend_high = position, sign * out[SLOPE], sign * out[CURVATURE]
    return RUNAWAY


@inner
def _refine(search: Search, axis: int, low: float, high: float, at: np.ndarray) -> int:
    """Newton's method on the profile's slope, kept inside a bracket, from the point in `at`."""
    _restore(search, at)
    width = high - low
    state, slack = search.states[axis], _SLACK * width
    low, high = max(low - slack, state.floor), min(high + slack, state.ceiling)
    longest = width
    for attempt in range(_MOST_REFINEMENTS):
        step = -at[SLOPE] / at[CURVATURE]
        is_last = abs(step) < _LAST_STEP * width and abs(step * at[SLOPE]) < _LAST_GAIN
        if attempt > 0 and at[CURVATURE] < 0 and is_last:
            return PEAK
        if high - low < _CLOSED * width:
            return CUSP if abs(at[SLOPE]) * width > _CUSP_SLOPE else PEAK
        position = at[POSITION] + step
        if not (at[CURVATURE] < 0 and low < position < high and abs(step) < longest):
            position = (low + high) / 2
        longest = _SHRINKING * abs(position - at[POSITION]) if attempt > 1 else width
        if not _visit(search, axis, position, _MEDIUM if attempt < _ROUGH_REFINEMENTS else FINE, at):
            break
        if at[SLOPE] > 0:
            low = position
        else:
            high = position
    return LOST


@inner
def _visit(search: Search, axis: int, position: float, tolerance: float, row: np.ndarray) -> bool:
    _record(search, row, position, 0.0, 0.0, 0.0)
    height, slope, curvature = settle(search, axis, position, tolerance)
    if math.isnan(height):  # the tangent may have overshot
        _restore(search, row)
        search.states[axis].x = position
        height, slope, curvature = settle(search, axis, position, tolerance)
    if abs(slope) < _SLOPE_ERROR * tolerance**2 and tolerance > FINE:
        height, slope, curvature = settle(search, axis, position, FINE)
    _record(search, row, position, height, slope, curvature)
    return not math.isnan(height)


@inner
def _record(search: Search, row: Any, position: float, height: float, slope: float, curvature: float) -> None:
    row[POSITION], row[HEIGHT], row[SLOPE], row[CURVATURE] = position, height, slope, curvature
    row[FREE] = 0
    for i in range(len(search.states)):
        row[FREE] += search.states[i].active
        row[STATE + 2 * i], row[STATE + 2 * i + 1] = search.states[i].x, search.states[i].tangent


@inner
def _restore(search: Search, row: np.ndarray) -> None:
    for i in range(len(search.states)):
        search.states[i].x, search.states[i].tangent = row[STATE + 2 * i], row[STATE + 2 * i + 1]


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
