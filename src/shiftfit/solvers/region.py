"""The region round each group's mode, in a form from which `extremes` reads any interval without the model.

It is a coarse chart. Along the first parameter it keeps the march's own rows, as *nodes*; the others are layers.
Under priors a score is a quantile of the marginal. Without them it is the signed root of the likelihood ratio.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.compiled.layout import Problem
from shiftfit.solvers import layers, march
from shiftfit.solvers.march import Pace, Rows
from shiftfit.solvers.newton import COARSE, settle
from shiftfit.solvers.search_state import LINEAR, Search, place_at, seconds_for, start, states_for_marching

NODES, REACH = 20, 4.5  # the second in scores
MOST_MARCHED = 30  # parameters. Among more, the region is the normal one of the search's coordinates.
# A depth of 7 holds any interval up to 99.5%. Likelihood ratios are compared with other programs', so get more care.
_OF_POSTERIOR = Pace(depth=7.0, first=0.8, fall=1.2, stride=0.4, tolerance=0.1)
_OF_ITS_LAYERS = Pace(depth=6.0, first=1.0, fall=1.7, stride=0.5, tolerance=0.15)
_OF_LIKELIHOOD = Pace(depth=7.0, first=0.4, fall=0.7, stride=0.25, tolerance=COARSE)
_FEW = 4  # parameters. Among more, a layer may be another shift, whose skew needs the finer pace.
_CHEAP = 2  # parameters, among which the finest pace costs little
_DEEP_ENOUGH = 4.0  # a marginal that falls by less than this is improper
_TO_THE_POLE = 40.0  # in logs of the gap
# A profile is level near its edge. It is followed from where it has this slope, which is sought in such steps.
_OFF_THE_EDGE, _LOG_STEP = 0.02, 2.0
_BY_POSITION = 0.3  # of a log, as against a score, in telling how near two rows are


class Regions(NamedTuple):
    """The first axis is the group. Coordinates are in the order of `states`, whose last is the nodes' axis."""

    scores: np.ndarray  # of each node, or NaN after the last
    frames: np.ndarray
    layers: np.ndarray
    by_mass: np.ndarray  # whether the nodes' scores are quantiles
    states: np.ndarray


def find_regions(
    problem: Problem, modes: np.ndarray, flat: bool, shifts_first: bool, is_bent: bool
) -> Regions:
    """A group whose mode is NaN gets no nodes. A posterior that `is_bent` is followed at the finest pace."""
    states = states_for_marching(problem, shifts_first)
    groups, size = states.shape
    nodes, marched = (NODES, size - 1) if size <= MOST_MARCHED else (2, 0)
    knots = 2 * int(REACH / layers.SPACING) + 1
    shapes = (nodes, size, size), (marched, knots, marched, marched)
    scores, frames, inside = np.full((groups, nodes), np.nan), *(np.zeros((groups, *each)) for each in shapes)
    regions = Regions(scores, frames, inside, np.zeros(groups, bool), states)
    of_posterior = _OF_POSTERIOR, _OF_ITS_LAYERS if size <= _FEW else _OF_POSTERIOR
    paces = (
        (_OF_LIKELIHOOD, _OF_LIKELIHOOD),
        (_OF_LIKELIHOOD, _OF_LIKELIHOOD) if is_bent or size <= _CHEAP else of_posterior,
    )
    rows = march.empty_rows(size, march.MOST_STEPS if size <= MOST_MARCHED else 0)
    _find_regions(problem, modes, flat, paces, rows, regions)
    return regions


@outer(lambda problem, *_: seconds_for(problem, 150))
def _find_regions(problem: Problem, modes: Any, flat: bool, paces: Any, rows: Rows, regions: Regions) -> None:
    base = np.zeros(regions.frames.shape[2:])
    for group in range(len(modes)):
        states = regions.states[group]
        # A posterior that proves improper still has its profile.
        for attempt in range(int(flat), 2 * (not math.isnan(modes[group, 0]))):
            by_mass = attempt == 0
            search = start(problem, group, states, by_mass)
            for i in range(len(states)):
                place_at(states[i], modes[group, states[i].slot], by_mass)
                if not by_mass and states[i].bounded and modes[group, states[i].slot] == 0:
                    search.call.cutoffs[states[i].slot] = states[i].anchor
            found = regions.scores[group], regions.frames[group], regions.layers[group]
            if _trace(search, paces[int(by_mass)], rows, base, *found):
                regions.by_mass[group] = by_mass and regions.scores.shape[1] > 2
                break


@inner
def _trace(search: Search, paces: Any, rows: Rows, base: Any, scores: Any, frames: Any, inside: Any) -> bool:
    states, top = search.states, len(search.states) - 1
    width = march.reach_peak(search, top) if search.jacobian else _width_at_mode(search, top)
    if math.isnan(width):
        return False
    if len(scores) == 2:
        return _normal(search, width, paces[0], rows, scores, frames)
    for axis in range(top, -1, -1):
        on_edge, pace = _leave_edge(search, axis), paces[int(axis < top)]
        first, last = march.march(search, axis, 1.0 if on_edge else width, pace, rows, not on_edge)
        if last <= first or (search.jacobian and march.fall_at_ends(rows, first, last) < _DEEP_ENOUGH):
            for earlier in range(min(axis + 1, top)):
                layers.make_plain(inside[earlier], earlier)
            return axis < top
        peak = march.highest(rows, first, last)
        if search.jacobian:
            march.score_by_mass(rows, axis, first, last)
        else:
            first, peak = _score_by_fall(states[axis], rows, axis, first, last, on_edge)
        if axis < top:
            layers.fit_layer(rows, axis, first, last, REACH, inside[axis])
            layers.make_relative(inside[axis], axis, base)
            layers.sharpen(inside[axis], axis)
        width = march.descend(search, axis, rows.frames[peak], base)
        if axis == top:
            _keep_nodes(rows, first, last, 1.0 if states[top].kind != LINEAR else np.inf, scores, frames)
    return True


@inner
def _width_at_mode(search: Search, axis: int) -> float:
    state = search.states[axis]
    height, _, curvature = settle(search, axis, state.x, COARSE)
    width = min(1 / math.sqrt(-curvature), state.unit) if curvature < 0 else state.unit
    return np.nan if math.isnan(height) else width


@inner
def _leave_edge(search: Search, axis: int) -> bool:
    """Whether a likelihood is highest where this parameter is 0. If so, go to where it begins to fall."""
    state = search.states[axis]
    if search.jacobian or state.kind == LINEAR or state.low > 0 or state.x > state.floor:
        return False
    while state.x + _LOG_STEP < min(state.ceiling, state.floor + _TO_THE_POLE):
        if not abs(settle(search, axis, state.x + _LOG_STEP, COARSE)[1]) < _OFF_THE_EDGE:
            state.x -= _LOG_STEP
            break
    return True


@inner
def _score_by_fall(
    state: Any, rows: Rows, axis: int, first: int, last: int, on_edge: bool
) -> tuple[int, int]:
    """Returns the first row that is kept, and the peak's."""
    heights, frames = rows.heights, rows.frames
    peak = march.highest(rows, first, last) if on_edge else march.MIDDLE
    # A pole is no estimate. Past the valley before it, only the shift moves on.
    to_pole = (
        state.bounded
        and state.low == 0
        and (on_edge or heights[first] > heights[peak] - _OF_LIKELIHOOD.depth)
    )
    while to_pole and first < peak and heights[first + 1] < heights[first]:
        first += 1
    if to_pole or on_edge:
        _copy_row(rows, first, first - 1)
        frames[first - 1, axis, axis] -= _TO_THE_POLE
        first -= 1
    for row in range(first, last + 1):
        fall = max(heights[peak] - heights[row], 0.0)
        if on_edge and state.bounded:  # a gap's likelihood ratio is then exponential, not chi-squared
            rows.scores[row] = march.score_of_tail(math.exp(-fall) / 2) * (row > peak)
        else:
            rows.scores[row] = math.copysign(math.sqrt(2 * fall), row - peak)
    return first, peak


@inner
def _keep_nodes(
    rows: Rows, first: int, last: int, unit: float, scores: np.ndarray, frames: np.ndarray
) -> None:
    """As many rows as there is room for: each time, the one that is missed least goes."""
    axis = frames.shape[1] - 1
    while first + 1 < last and rows.scores[first + 1] < -REACH:
        first += 1
    while first + 1 < last and rows.scores[last - 1] > REACH:
        last -= 1
    while last - first >= len(scores):
        least, spare = np.inf, last - 1
        for row in range(first + 1, last):
            along = (rows.frames[row + 1, axis, axis] - rows.frames[row - 1, axis, axis]) / unit
            across = abs(rows.scores[row + 1] - rows.scores[row - 1])
            missed = (across + _BY_POSITION * along) / (2 + abs(rows.scores[row]))
            if missed < least:
                least, spare = missed, row
        for row in range(spare, last):
            _copy_row(rows, row + 1, row)
        last -= 1
    for node in range(last - first + 1):
        scores[node] = rows.scores[first + node]
        march.copy_frame(rows.frames[first + node], frames[node])


@inner
def _normal(
    search: Search, width: float, pace: Pace, rows: Rows, scores: np.ndarray, frames: np.ndarray
) -> bool:
    top = len(search.states) - 1
    if math.isnan(march.visit(search, top, search.states[top].x, pace, rows, 0)):
        return False
    for node in range(2):
        scores[node] = REACH * (2 * node - 1)
        march.copy_frame(rows.frames[0], frames[node])
        for i in range(top + 1):
            frames[node, top, i] += scores[node] * width * (1.0 if i == top else search.states[i].tangent)
    return True


@inner
def _copy_row(rows: Rows, source: int, target: int) -> None:
    rows.heights[target], rows.scores[target] = rows.heights[source], rows.scores[source]
    march.copy_frame(rows.frames[source], rows.frames[target])
