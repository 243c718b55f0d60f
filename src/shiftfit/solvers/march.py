"""Following a density along one parameter, with the earlier ones at their best and the later ones held.

Each row of a march is a *frame*, a triangular matrix. Its row `axis` is the point itself, and the rows before
are a root of the earlier parameters' covariance there. One more row at the end is the point's tangent.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import inner
from shiftfit.solvers.newton import COARSE, root_of_covariance, settle
from shiftfit.solvers.search_state import LINEAR, Search, distance_run

MOST_STEPS, _MOST_TO_PEAK = 250, 100  # several times what a proper posterior takes
MIDDLE = MOST_STEPS + 1
_NEAR_PEAK = 0.1  # the square of a distance in standard errors
_BEYOND_ALL = 200.0  # logs from its start, where no peak is, and before numbers overflow
_OVERSHOT = 1.0  # a step to the peak that loses this much height is taken back
_CUSP_STEP, _CUSP_WIDTH = 1e-6, 1e-4  # steps that shrink to the one mean a cusp, which gets the other
_MORE_FALL = 0.25  # a step aims to fall by this share of the fall so far too, as tails need less detail
_LEAST_STRIDE = 0.05  # of the way so far, which carries a march past the kinks of rounding
_FINEST = 1 / 8  # of the first step: a steep wall needs no more detail
_SPEEDING, _LENGTHENING = 1.2, 1.5  # steps to the peak and of the march grow slowly, so as not to overshoot
_LEAST_RISE = 1e-12  # between two rows, against 0 / 0
# With less slope than this, so many logs from the data or from its start, a likelihood has levelled off.
_LEVEL, _FAR = 0.02, 7.0
_ENDLESS, _LEVEL_HALF = 12.0, 0.8  # in logs: a way this long, which loses this little over its second half


class Pace(NamedTuple):
    depth: float  # how far the log density falls before a march stops
    first: float  # the first step, in standard errors
    fall: float  # what a step aims to fall by
    stride: float  # the longest step, as a share of the way so far
    tolerance: float  # of the other parameters, in standard errors


class Rows(NamedTuple):
    """A march starts at `MIDDLE`, and fills rows to either side."""

    frames: np.ndarray
    heights: np.ndarray  # the log marginal by Laplace's approximation or, without a Jacobian, the profile
    scores: np.ndarray  # the standard normal quantile that each row stands at


def empty_rows(size: int, steps: int = MOST_STEPS) -> Rows:
    count = 2 * steps + 3  # a march stops short of the two ends
    return Rows(np.zeros((count, size + 1, size)), np.zeros(count), np.zeros(count))


@inner
def reach_peak(search: Search, axis: int) -> float:
    """Go near a peak of the profile. Returns its width, or NaN if there is none within reach."""
    state = search.states[axis]
    unit, position, longest, previous = state.unit, state.x, state.unit, 0.0
    best, reached = -np.inf, position
    for _ in range(_MOST_TO_PEAK):
        height, slope, curvature = settle(search, axis, position, COARSE)
        if (
            not height > best - _OVERSHOT and position != reached
        ):  # it may have leapt to the foot of another peak
            longest, position, previous = abs(position - reached) / 2, reached, 0.0
            continue
        if math.isnan(height) or abs(distance_run(state)) > _BEYOND_ALL:
            break
        if curvature < 0 and slope * slope < -_NEAR_PEAK * curvature:
            return min(1 / math.sqrt(-curvature), unit)
        longest = longest / 2 if slope * previous < 0 else longest * _SPEEDING
        if longest < _CUSP_STEP * unit:
            return _CUSP_WIDTH * unit
        best, reached, previous = height, position, slope
        position += math.copysign(min(abs(slope / curvature), longest) if curvature < 0 else longest, slope)
    return np.nan


@inner
def march(
    search: Search, axis: int, width: float, pace: Pace, rows: Rows, both_ways: bool
) -> tuple[int, int]:
    """Fill rows from the current point, upwards first. Returns the first and the last, equal if it failed."""
    slope = visit(search, axis, search.states[axis].x, pace, rows, MIDDLE)
    if math.isnan(slope):
        return MIDDLE, MIDDLE
    last = _one_way(search, axis, slope, pace.first * width, pace, rows, 1)
    if not both_ways:
        return MIDDLE, last
    move_to(search, axis, rows.frames[MIDDLE])
    return _one_way(search, axis, slope, pace.first * width, pace, rows, -1), last


@inner
def move_to(search: Search, axis: int, frame: np.ndarray) -> None:
    for i in range(axis + 1):
        search.states[i].x, search.states[i].tangent = frame[axis, i], frame[-1, i]


@inner
def descend(search: Search, axis: int, frame: np.ndarray, base: np.ndarray) -> float:
    """Hold the axis at a frame, and keep that in `base`. Returns the width of the next axis there."""
    move_to(search, axis, frame)
    search.states[axis].held = True
    for i in range(axis + 1):
        search.states[i].tangent = 0.0
    copy_frame(frame, base)
    state, width = search.states[axis - 1], frame[axis - 1, axis - 1]
    return width if state.kind == LINEAR else min(width, 1.0)


@inner
def copy_frame(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(target)):
        for j in range(target.shape[1]):
            target[i, j] = source[i, j]


@inner
def highest(rows: Rows, first: int, last: int) -> int:
    best = first
    for row in range(first, last + 1):
        if rows.heights[row] > rows.heights[best]:
            best = row
    return best


@inner
def fall_at_ends(rows: Rows, first: int, last: int) -> float:
    """The lesser of the two."""
    if last <= first:
        return 0.0
    return rows.heights[highest(rows, first, last)] - max(rows.heights[first], rows.heights[last])


@inner
def way_without_end(state: Any, rows: Rows, axis: int, first: int, last: int) -> int:
    """1 or -1 if a march went far that way, and its second half did not fall. Otherwise 0."""
    unit = abs(
        rows.frames[min(MIDDLE + 1, last), axis, axis] - rows.frames[max(MIDDLE - 1, first), axis, axis]
    )
    top = rows.heights[highest(rows, first, last)]
    for way, end in ((1, last), (-1, first)):
        distance = abs(rows.frames[end, axis, axis] - rows.frames[MIDDLE, axis, axis])
        is_far = (math.log(distance / unit) if state.kind == LINEAR else distance) > _ENDLESS
        half = end
        while abs(rows.frames[half, axis, axis] - rows.frames[MIDDLE, axis, axis]) > distance / 2:
            half -= way
        if is_far and rows.heights[end] > max(rows.heights[half] - _LEVEL_HALF, top - _ENDLESS):
            return way
    return 0


@inner
def _one_way(search: Search, axis: int, slope: float, step: float, pace: Pace, rows: Rows, way: int) -> int:
    state, row = search.states[axis], MIDDLE
    centre, top, first_step, fallen = state.x, rows.heights[row], step, 0.0
    position, far = centre, math.log(state.spread) if state.bounded else centre
    for _ in range(MOST_STEPS):
        if fallen > pace.depth or position == (state.ceiling if way > 0 else state.floor):
            break
        # A pole is no limit that a likelihood levels off to.
        receded = way * (position - far) > _FAR and state.kind != LINEAR and (way > 0 or not state.bounded)
        if receded and abs(slope) < _LEVEL and not search.jacobian:
            break
        widest = max(first_step, pace.stride * abs(position - centre))
        least = max(step / 2, _FINEST * first_step, _LEAST_STRIDE * abs(position - centre))
        step = max(min((pace.fall + _MORE_FALL * fallen) / abs(slope), _LENGTHENING * step, widest), least)
        position = min(max(position + way * step, state.floor), state.ceiling)
        slope = visit(search, axis, position, pace, rows, row + way)
        if math.isnan(slope):
            break
        row += way
        top = max(top, rows.heights[row])
        fallen = top - rows.heights[row]
    return row


@inner
def visit(search: Search, axis: int, position: float, pace: Pace, rows: Rows, row: int) -> float:
    """Returns the profile's slope, or NaN if the other parameters have no peak here."""
    states, factor, frame = search.states, search.factor, rows.frames[row]
    height, slope, _ = settle(search, axis, position, pace.tolerance)
    for i in range(axis):
        height -= math.log(factor[i, i]) * search.jacobian
        root_of_covariance(search, i)
        for j in range(i):
            frame[i, j] = states[j].step
        frame[i, i] = 1 / factor[i, i]  # 1 for a parameter on a limit, whose own march says how it may move
    for j in range(axis + 1):
        frame[axis, j], frame[-1, j] = states[j].x, states[j].tangent
    rows.heights[row] = height
    return np.nan if math.isnan(height) else slope


@inner
def score_by_mass(rows: Rows, axis: int, first: int, last: int) -> None:
    """The marginal is taken as exponential between the rows, and as falling on beyond them."""
    heights, scores, top = rows.heights, rows.scores, rows.heights[highest(rows, first, last)]
    total = 0.0
    for way, begin, end in ((1, first, last), (-1, last, first)):
        mass = 0.0
        for row in range(begin, end, way):
            length = abs(rows.frames[row + way, axis, axis] - rows.frames[row, axis, axis])
            rise = heights[row + way] - heights[row]
            if row == begin:
                mass = math.exp(heights[row] - top) * length / max(rise, _LEVEL)
            if way > 0:
                scores[row] = mass
            elif mass < total / 2:
                scores[row] = -mass  # each tail is summed from its own end, which keeps it precise
            drop = abs(rise) + _LEAST_RISE
            mass += math.exp(max(heights[row], heights[row + way]) - top) * -math.expm1(-drop) / drop * length
        total = mass
    for row in range(first, last + 1):
        scores[row] = math.copysign(score_of_tail(abs(scores[row]) / total), -scores[row])


@inner
def score_of_tail(tail: float) -> float:
    """The standard normal quantile with this much above it, made positive."""
    tail = max(min(tail, 1 - tail), 1e-300)
    # Abramowitz and Stegun's 26.2.23 is good to 5e-4, and one step of Halley's method then to 1e-7.
    t = math.sqrt(-2 * math.log(tail))
    score = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (
        1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    )
    excess = math.erfc(score / math.sqrt(2)) / 2 - tail
    step = excess * math.sqrt(2 * math.pi) * math.exp(score * score / 2)
    return score + step * (1 + step * score / 2)
