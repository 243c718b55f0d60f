"""The mode of each group, its status and its covariance."""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.compiled.layout import Problem
from shiftfit.solvers import profile
from shiftfit.solvers.newton import COARSE, FINE, climb, root_of_covariance, settle
from shiftfit.solvers.search_state import LINEAR, WALL, Search, natural, start, states_of

STATUSES = np.array(["ok", "at_bound", "at_minimum", "no_mode"], dtype=object)
OK, AT_BOUND, AT_MINIMUM, NO_MODE = range(4)
# How hard to search: along the whole shift; the same, without priors; only if Newton's method finds no
# interior peak that stands well above the far limit; or not at all.
SCAN, SCAN_LIKELIHOOD, SINGLE_PEAK, CLIMB_ONLY = range(4)

_MOST_FULLY_SCANNED = 30  # parameters; among more, only the shifts that slide to their minimum are scanned
_NEAREST_CLIMB = -7  # the log of a gap in sds: a first climb stays above this, clear of the pole
# A peak is the only one if it has this curvature in the log of the gap and stands this far above the far limit, found
# roughly; or if its parabola has fallen this far there.
_SHARP, _CLEARLY, _ROUGH, _OUT_OF_REACH = 0.5, 1.5, 0.3, 200.0
_LEVEL = 1e-6  # with less slope than this at a limit of 0, the density has levelled off there


class Modes(NamedTuple):
    status: np.ndarray
    point: np.ndarray
    root: np.ndarray  # root.T @ root is the covariance
    log_density: np.ndarray


def find_modes(problem: Problem, effort: int) -> Modes:
    groups, size = problem.parameters.shape
    point, root = np.full((groups, size), np.nan), np.full((groups, size, size), np.nan)
    modes = Modes(np.empty(groups, np.int64), point, root, np.full(groups, np.nan))
    _find_modes(problem, states_of(problem), effort, modes)
    return modes


@outer
def _find_modes(problem: Problem, states: Any, effort: int, modes: Modes) -> None:
    trail = np.empty((profile.TRAIL_ROWS, profile.STATE + 2 * states.shape[1]))
    for group in range(len(states)):
        search = start(problem, group, states[group], False)
        status, modes.log_density[group] = _search(search, effort, trail)
        if status != NO_MODE:
            status = _describe(search, status, modes.point[group], modes.root[group])
        modes.status[group] = status


@inner
def _search(search: Search, effort: int, trail: np.ndarray) -> tuple[int, float]:
    states = search.states
    shifts = 0
    for i in range(len(states)):
        shifts += states[i].bounded
    if effort == CLIMB_ONLY:
        return NO_MODE, _climb_short_of_poles(search)
    height = _lone_peak(search, trail) if effort == SINGLE_PEAK and shifts == 1 else np.nan
    if not math.isnan(height):
        return OK, height
    if shifts > 1:
        _climb_short_of_poles(search)
        # One pole would distort what the groups share, and so the other groups' scans.
        for i in range(len(states)):
            if states[i].bounded and not states[i].active:
                _sit_on_minimum(search, i, True)

    status = OK
    for i in range(len(states)):
        state = states[i]
        if not state.bounded or (len(states) > _MOST_FULLY_SCANNED and not state.held):
            continue
        if state.held:
            _sit_on_minimum(search, i, False)
        outcome = profile.highest_along(search, i, trail, effort == SCAN_LIKELIHOOD)
        if outcome == profile.RUNAWAY:
            return NO_MODE, np.nan
        if outcome == profile.POLE:
            _sit_on_minimum(search, i, True)
        state.held = outcome != profile.PEAK
        if outcome == profile.POLE or outcome == profile.CUSP:
            status = AT_MINIMUM
    height = climb(search, FINE)
    return NO_MODE if math.isnan(height) else status, height


@inner
def _climb_short_of_poles(search: Search) -> float:
    """Climb with every shift kept a little below its minimum."""
    for way in (1, -1):
        for i in range(len(search.states)):
            if search.states[i].bounded and search.states[i].low == 0:
                search.states[i].floor += way * (WALL + _NEAREST_CLIMB)
        if way == 1:
            height = climb(search, FINE)
    return height


@inner
def _lone_peak(search: Search, trail: np.ndarray) -> float:
    """The height of the peak that a climb finds. NaN, with the search back at its start, if it may have a rival."""
    states, axis = search.states, 0
    for i in range(len(states)):
        trail[0, i], axis = states[i].x, i if states[i].bounded else axis
    height = _climb_short_of_poles(search)
    for i in range(len(states)):
        trail[1, i], height = states[i].x, height if states[i].active else np.nan
    _, _, curvature = settle(search, axis, states[axis].x, COARSE)
    if (
        not math.isnan(height)
        and -curvature * (states[axis].ceiling - states[axis].x) ** 2 / 2 < _OUT_OF_REACH
    ):
        is_lone = (
            -curvature > _SHARP and settle(search, axis, states[axis].ceiling, _ROUGH)[0] < height - _CLEARLY
        )
        height = height if is_lone else np.nan
    for i in range(len(states)):
        states[i].x, states[i].tangent = trail[0 if math.isnan(height) else 1, i], 0.0
    return height if math.isnan(height) else climb(search, FINE)


@inner
def _sit_on_minimum(search: Search, i: int, sit: bool) -> None:
    """Put a shift on its smallest value and leave that value out, or undo it."""
    state = search.states[i]
    state.held = sit
    state.x = -np.inf if sit else math.log(state.start)
    search.call.cutoffs[i] = state.anchor if sit else state.cutoff


@inner
def _describe(search: Search, status: int, point: np.ndarray, root: np.ndarray) -> int:
    states = search.states
    for i in range(len(states)):
        state = states[i]
        if state.active or state.held:
            continue
        # A wall is not a limit of the prior, but the density may level off at a limit of 0.
        at_floor = state.x <= state.floor
        at_wall = state.kind != LINEAR and (state.low == 0 if at_floor else state.high == np.inf)
        if at_wall and not (at_floor and abs(state.slope) < _LEVEL and not state.positive):
            return NO_MODE
    for i in range(len(states)):
        state = states[i]
        inside = natural(state, state.x)[0]
        point[i] = state.low if state.x <= state.floor else state.high if state.x >= state.ceiling else inside
        if not state.active and status == OK:
            status = AT_BOUND
        root_of_covariance(search, i)
        for j in range(len(states)):
            root[i, j] = states[j].step * states[j].rate
    return status
