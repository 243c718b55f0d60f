"""The mode of each group, its status and its covariance."""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.compiled.layout import Problem
from shiftfit.solvers import kinks, profile
from shiftfit.solvers.newton import COARSE, FINE, climb, root_of_covariance, settle
from shiftfit.solvers.search_state import (
    Search,
    has_levelled,
    is_at_wall,
    keep_from_poles,
    natural,
    seconds_for,
    start,
    states_of,
)

STATUSES = np.array(["ok", "at_bound", "at_minimum", "no_mode", "no_mode", "failed"], dtype=object)
# A pole that moves with other parameters gives no estimate, as it has no one smallest value to leave out.
OK, AT_BOUND, AT_MINIMUM, MOVING_POLE, RUNAWAY, FAILED = range(6)
# How hard to search: along the whole shift; the same, without priors; only if Newton's method finds no interior peak
# that stands well above the far limit; only if it finds none at all; or not at all.
SCAN, SCAN_LIKELIHOOD, SINGLE_PEAK, NEAREST_PEAK, CLIMB_ONLY = range(5)

_MOST_FULLY_SCANNED = 30  # parameters; among more, only the shifts that slide to their minimum are scanned
# A peak is the only one if it has this curvature in the log of the gap and stands this far above the far limit, found
# roughly; or if its parabola has fallen this far there.
_SHARP, _CLEARLY, _ROUGH, _OUT_OF_REACH = 0.5, 1.5, 0.3, 200.0


class Modes(NamedTuple):
    status: np.ndarray
    point: np.ndarray  # where there is no mode, the last that was reached
    root: np.ndarray  # root.T @ root is the covariance
    on_kink: np.ndarray  # for each parameter
    merit: np.ndarray  # a peak's log density. For a pole or a runaway, that of the lowest peak that beats it.

    def put(self, groups: np.ndarray, others: "Modes", where: np.ndarray) -> None:
        """Take over those of `others`, which are of these groups, `where` that is true."""
        for kept, other in zip(self, others, strict=True):
            kept[groups[where]] = other[where]


def find_modes(problem: Problem, effort: int, is_smooth: bool = False) -> Modes:
    """`is_smooth` says that the density has no kink."""
    groups, size = problem.parameters.shape
    point, root = np.empty((groups, size)), np.full((groups, size, size), np.nan)
    modes = Modes(np.empty(groups, np.int64), point, root, np.zeros((groups, size), bool), np.empty(groups))
    _find_modes(problem, states_of(problem), effort, is_smooth, modes)
    return modes


@outer(lambda problem, *_: seconds_for(problem, 60))
def _find_modes(problem: Problem, states: Any, effort: int, is_smooth: bool, modes: Modes) -> None:
    trail = np.empty((profile.TRAIL_ROWS, profile.STATE + 2 * states.shape[1]))
    for group in range(len(states)):
        search, on_kink = start(problem, group, states[group], False), modes.on_kink[group]
        status, merit = _search(search, effort, trail, on_kink)
        if status <= AT_MINIMUM and _ran_away(search):
            status, merit = _kind_of_rise(search, merit)
        if status <= AT_MINIMUM and effort != SINGLE_PEAK and not _pin_rough(search, on_kink, is_smooth):
            status = FAILED
        # Among contaminants, a climb can end on a pole.
        for i in range(states.shape[1] if status < AT_MINIMUM else 0):
            foot = kinks.foot_of_pole(search, i) if on_kink[i] else np.nan
            if not math.isnan(foot):
                status, merit = MOVING_POLE, foot - profile.HOPELESS
        modes.status[group] = _describe(search, status, on_kink, modes.point[group], modes.root[group])
        modes.merit[group] = -np.inf if math.isnan(merit) else merit


@inner
def _search(search: Search, effort: int, trail: np.ndarray, on_kink: np.ndarray) -> tuple[int, float]:
    states = search.states
    shifts = 0
    for i in range(len(states)):
        shifts += states[i].bounded
    if effort == CLIMB_ONLY:
        return FAILED, _climb_short_of_poles(search, COARSE)
    is_hopeful = effort == NEAREST_PEAK or (effort == SINGLE_PEAK and shifts == 1)
    height = _lone_peak(search, trail, effort == SINGLE_PEAK) if is_hopeful else np.nan
    if not math.isnan(height):
        return OK, height
    foot = np.nan  # of a pole, with every value counted
    if shifts > 1:
        height = _climb_short_of_poles(search, FINE)
        # One pole would distort what the groups share, and so the other groups' scans.
        for i in range(len(states)):
            if states[i].bounded and not states[i].active and not kinks.is_pinned(states[i]):
                states[i].held = True
                _sit_on_minimum(search, i, not states[i].coupled)
                foot = height if states[i].x < states[i].ceiling and states[i].low == 0 else foot

    status = OK
    for i in range(len(states)):
        state = states[i]
        if not state.bounded or (len(states) > _MOST_FULLY_SCANNED and not state.held):
            continue
        if state.held:
            state.x = math.log(state.start)
            _sit_on_minimum(search, i, False)
        floor = state.floor
        keep_from_poles(search, True)
        state.floor = floor
        outcome, height = profile.highest_along(search, i, trail, effort == SCAN_LIKELIHOOD)
        keep_from_poles(search, False)
        if outcome == profile.LOST:
            return FAILED, np.nan
        if outcome == profile.RUNAWAY or (outcome == profile.POLE and state.coupled):
            return RUNAWAY if outcome == profile.RUNAWAY else MOVING_POLE, height - profile.HOPELESS
        if outcome == profile.POLE:
            _sit_on_minimum(search, i, True)
            status, foot = AT_MINIMUM, height if math.isnan(foot) else foot
        state.held, on_kink[i] = outcome != profile.PEAK, outcome == profile.CUSP
    height = climb(search, FINE)
    return FAILED if math.isnan(
        height
    ) else status, foot - profile.HOPELESS if status == AT_MINIMUM else height


@inner
def _climb_short_of_poles(search: Search, tolerance: float) -> float:
    keep_from_poles(search, True)
    height = climb(search, tolerance)
    keep_from_poles(search, False)
    return height


@inner
def _lone_peak(search: Search, trail: np.ndarray, must_be_alone: bool) -> float:
    """The height of the peak that a climb finds. NaN, with the search back at its start, if it may have a rival."""
    states, axis = search.states, 0
    for i in range(len(states)):
        trail[0, i], axis = states[i].x, i if states[i].bounded else axis
    height = _climb_short_of_poles(search, COARSE if must_be_alone else FINE)
    for i in range(len(states)):
        state = states[i]
        has_slid = state.bounded and state.low == 0 and not kinks.is_pinned(state) and state.x < state.ceiling
        trail[1, i], height = state.x, np.nan if (must_be_alone or has_slid) and not state.active else height
    if must_be_alone and not math.isnan(height):
        curvature, far = settle(search, axis, states[axis].x, COARSE)[2], states[axis].ceiling
        if -curvature * (far - states[axis].x) ** 2 / 2 < _OUT_OF_REACH:
            is_lone = -curvature > _SHARP and settle(search, axis, far, _ROUGH)[0] < height - _CLEARLY
            height = height if is_lone else np.nan
    for i in range(len(states)):
        states[i].x, states[i].tangent = trail[0 if math.isnan(height) else 1, i], 0.0
    return height if math.isnan(height) else climb(search, FINE)


@inner
def _sit_on_minimum(search: Search, i: int, sit: bool) -> None:
    """Put a shift on its smallest value and leave that value out, or take the value in again."""
    state = search.states[i]
    state.x = -np.inf if sit else state.x
    search.call.cutoffs[i] = state.anchor if sit else state.cutoff


@inner
def _ran_away(search: Search) -> bool:
    for i in range(len(search.states)):
        state = search.states[i]
        if is_at_wall(state) and not (state.active or state.held or has_levelled(state)):
            return True
    return False


@inner
def _kind_of_rise(search: Search, height: float) -> tuple[int, float]:
    """Shifts that slid to their minima together have found a pole, whose height is read at its foot."""
    keep_from_poles(search, True)
    status = RUNAWAY
    for i in range(len(search.states)):
        state = search.states[i]
        if state.bounded and state.x < state.floor and not state.held:
            state.x, status = state.floor, MOVING_POLE
    return status, (climb(search, COARSE) if status == MOVING_POLE else height) - profile.HOPELESS


@inner
def _pin_rough(search: Search, on_kink: np.ndarray, is_smooth: bool) -> bool:
    """Hold what stands on a kink, or so near one that it has no standard error. False if the rest have no peak."""
    states, found = search.states, False
    for i in range(len(states)):
        states[i].previous = search.hessian[i, i]
        on_kink[i] |= kinks.is_pinned(states[i])
    for i in range(len(states)):
        is_sure = is_smooth and states[i].previous < -1  # and the probe would be short
        if states[i].active and not is_sure and not kinks.is_smooth_along(search, i, states[i].previous):
            states[i].held = on_kink[i] = found = True
    return not (found and math.isnan(climb(search, FINE)))


@inner
def _describe(search: Search, status: int, on_kink: np.ndarray, point: np.ndarray, root: np.ndarray) -> int:
    states = search.states
    for i in range(len(states)):
        state = states[i]
        inside, state.rate, _ = natural(state, state.x)
        point[i] = state.low if state.x <= state.floor else state.high if state.x >= state.ceiling else inside
        is_inside = state.active or on_kink[i] or kinks.is_pinned(state)
        if status == OK and (kinks.is_on_an_edge(state) or not is_inside):
            status = AT_BOUND
    for i in range(len(states) if status <= AT_MINIMUM else 0):
        root_of_covariance(search, i)
        for j in range(len(states)):
            root[i, j] = states[j].step * states[j].rate
    return status
