"""The mode of each group, its status and its covariance."""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.compiled.layout import Problem
from shiftfit.solvers import profile
from shiftfit.solvers.newton import FINE, climb, root_of_covariance
from shiftfit.solvers.search_state import LINEAR, WALL, Search, natural, start, states_of

STATUSES = np.array(["ok", "at_bound", "at_minimum", "no_mode"], dtype=object)
OK, AT_BOUND, AT_MINIMUM, NO_MODE = range(4)
# How hard to search: along the whole shift; the same, without priors; or not at all.
SCAN, SCAN_LIKELIHOOD, CLIMB_ONLY = range(3)

_MOST_FULLY_SCANNED = 30  # parameters; among more, only the shifts that slide to their minimum are scanned
_NEAREST_CLIMB = -7  # the log of a gap in sds: a first climb stays above this, clear of the pole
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
