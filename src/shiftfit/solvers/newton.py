"""Newton's method within limits, and the profile that it traces along one parameter."""

import math

import numpy as np

from shiftfit._compat.numba import inner
from shiftfit.solvers import kinks
from shiftfit.solvers.search_state import (
    ABOVE,
    LINEAR,
    Search,
    clipped,
    difference_hessian,
    move,
    natural,
    value_and_slopes,
)

COARSE, FINE = 0.02, 1e-5  # tolerances, in standard errors: enough to tell a profile's shape, and for a mode
_MOST_STEPS, _MOST_RETREATS = 200, 50  # far more than a smooth density needs
_LONGEST_LOG_STEP = 2.0  # a longer one leaves the region where the curvature holds
_LOG_TOLERANCES = 30  # a last step in logs may be this many tolerances: on a plateau the gain alone misleads
_RETREAT, _MORE_DAMPING = 3, 4  # faster than doubling, as each try costs an evaluation or a factorisation
_NEAR_THE_POLE = 0.05  # in sds. Below this gap the other parameters follow its log.
_NO_GAIN = 1e-24  # a step of 10⁻¹² standard errors
_NOISE, _OF_TERMS = 1e-13, 100  # a sum's rounding error, as a share of its size and of its terms that cancel
# Steps that go too far before a kink is suspected; moves off one, in a climb.
_STUMBLES, _MOST_RELEASES = 2, 12
# A gain that rounding hides, as it does 10¹² from the origin: a step of 0.003 standard errors.
_STALLED = 1e-5
_FIRST_DAMPING, _MOST_DAMPING = 1e-3, 1e30  # as shares of the curvature: hardly felt, and no step at all


@inner
def climb(search: Search, tolerance: float) -> float:
    """Go to a local maximum over the parameters that are not held. Its height, or NaN if none is reached.

    The search has converged when the curvature is negative and the next step is below `tolerance`, in
    standard errors and in logs. That last step is taken without another evaluation.
    """
    states = search.states
    value, stumbles, releases = value_and_slopes(search), 0, 0
    is_stalled = kinks_hold = False
    for _ in range(_MOST_STEPS):
        if value == -np.inf:
            return np.nan
        if not search.has_hessian:
            difference_hessian(search, tolerance >= COARSE)
        damping = _find_step(search)
        gain, longest, reach, pinned = 0.0, 0.0, 1.0, False
        for i in range(len(states)):
            state = states[i]
            state.previous, pinned = state.x, pinned or kinks.is_pinned(state)
            if state.active:
                gain += state.slope * state.step
                if state.kind != LINEAR:
                    longest = max(longest, abs(state.step))
                if state.step != 0:
                    limit = state.ceiling if state.step > 0 else state.floor
                    limit = state.kink if (state.kink - state.x) * (limit - state.kink) > 0 else limit
                    reach = min(reach, (limit - state.x) / state.step)
        if not gain >= 0:
            return np.nan
        is_done = gain < tolerance**2 and longest < _LOG_TOLERANCES * tolerance and reach == 1
        if damping == 0 and (is_done or (is_stalled and gain < _STALLED)):
            if pinned and not kinks_hold:
                # A kink that runs across the axes frees each parameter in turn. A chart need only be close.
                kinks_hold = (releases >= _MOST_RELEASES and search.jacobian) or not kinks.release(search)
                value, releases = value_and_slopes(search), releases + 1
                is_stalled &= kinks_hold
                if releases > _MOST_RELEASES + 1:
                    return np.nan
                continue
            move(search, 1.0 if is_done else 0.0)
            if pinned and search.jacobian:
                kinks.widen(search)
                _factorise_damped(search)
            return value + gain / 2
        if is_stalled or (damping > 0 and gain < _NO_GAIN):
            return np.nan  # no way up, a saddle, or a flat ridge
        # Just past a limit, so that the clipped step lands exactly on it.
        length = min(reach * (1 + 1e-9) + 1e-15, 1.0, _LONGEST_LOG_STEP / longest)
        lowest, kinks_hold = value - _NOISE * (_OF_TERMS + abs(value)), False
        for retreats in range(_MOST_RETREATS):
            move(search, length)
            value = value_and_slopes(search)
            if value >= lowest:
                break
            stumbles += retreats == 0
            if stumbles > _STUMBLES or retreats == _MOST_RETREATS - 1:
                is_stalled = not kinks.search_line(search, length, gain, lowest)
                value = value_and_slopes(search)
                break
            length /= _RETREAT
    return np.nan


@inner
def settle(search: Search, axis: int, position: float, tolerance: float) -> tuple[float, float, float]:
    """Move one parameter and maximise over the others: the profile's height, slope and curvature."""
    states = search.states
    distance, growth, per_log = position - states[axis].x, np.nan, np.nan
    if states[axis].bounded and states[axis].kind != LINEAR and distance != 0:
        gap, rate, _ = natural(states[axis], states[axis].x)
        if gap > _NEAR_THE_POLE * states[axis].spread:
            growth, per_log = natural(states[axis], position)[0] / gap - 1, gap / rate
    for i in range(len(states)):
        if math.isfinite(states[i].tangent) and not (states[i].held or kinks.is_pinned(states[i])):
            state, is_logged = states[i], states[i].positive and states[i].kind == ABOVE
            change = _with_the_gap(state.tangent * per_log, growth) if is_logged else np.nan
            state.x = clipped(
                state, state.x + (change if math.isfinite(change) else state.tangent * distance)
            )
    states[axis].x, states[axis].held = position, True
    height = climb(search, tolerance)
    states[axis].held = False
    slope, curvature = states[axis].slope, search.hessian[axis, axis]
    for i in range(len(states)):
        if states[i].active:
            slope += search.hessian[axis, i] * states[i].step
        states[i].step = search.hessian[axis, i]
    _solve(search)
    for i in range(len(states)):
        states[i].tangent = states[i].step
        if states[i].active:
            curvature += search.hessian[axis, i] * states[i].step
    return height, slope, curvature


@inner
def _with_the_gap(slope: float, growth: float) -> float:
    """How far the log of a shape or a scale moves: each is about a power of the gap plus a constant."""
    power = max(abs(slope), 1.0)
    return math.copysign(power, slope) * math.log1p(abs(slope) / power * growth)


@inner
def _solve(search: Search) -> None:
    """Replace the steps by their product with the inverse of minus the active Hessian."""
    states, factor = search.states, search.factor
    for i in range(len(states)):
        total = states[i].step if states[i].active else 0.0
        for j in range(i):
            total -= factor[i, j] * states[j].step
        states[i].step = total / factor[i, i]
    _solve_transposed(search)


@inner
def root_of_covariance(search: Search, i: int) -> None:
    """Set the steps to row i of a matrix R, where R.T @ R is the covariance of the active coordinates."""
    for j in range(len(search.states)):
        search.states[j].step = 1.0 if i == j and search.states[i].active else 0.0
    _solve_transposed(search)


@inner
def _solve_transposed(search: Search) -> None:
    states, factor = search.states, search.factor
    for i in range(len(states) - 1, -1, -1):
        total = states[i].step
        for j in range(i + 1, len(states)):
            total -= factor[j, i] * states[j].step
        states[i].step = total / factor[i, i]


@inner
def _find_step(search: Search) -> float:
    """Newton's step in the parameters that are free to move. Returns the damping that it needed."""
    states = search.states
    for i in range(len(states)):
        states[i].active = not (states[i].held or kinks.is_pinned(states[i]))
        states[i].step = states[i].slope
    _deactivate_blocked(search)
    while True:
        damping = _factorise_damped(search)
        for i in range(len(states)):
            states[i].step = states[i].slope
        _solve(search)
        if not _deactivate_blocked(search):
            return damping


@inner
def _deactivate_blocked(search: Search) -> bool:
    blocked = False
    for i in range(len(search.states)):
        state = search.states[i]
        pressed = state.x <= state.floor if state.step < 0 else state.x >= state.ceiling and state.step > 0
        if state.active and pressed:
            state.active, blocked = False, True
    return blocked


@inner
def _factorise_damped(search: Search) -> float:
    damping = 0.0
    while not _factorise(search, damping) and damping < _MOST_DAMPING:
        damping = max(_MORE_DAMPING * damping, _FIRST_DAMPING)
    return damping


@inner
def _factorise(search: Search, damping: float) -> bool:
    """Cholesky's factor, with rows of the identity for inactive parameters. False if there is none."""
    states, factor = search.states, search.factor
    for i in range(len(states)):
        for j in range(i + 1):
            if not (states[i].active and states[j].active):
                factor[i, j] = 1.0 if i == j else 0.0
                continue
            total = -search.hessian[i, j]
            if i == j:
                total += damping * (abs(total) + abs(states[i].slope) / states[i].unit + 1 / _MOST_DAMPING)
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            if i > j:
                factor[i, j] = total / factor[j, j]
            elif total > 0:
                factor[i, i] = math.sqrt(total)
            else:
                factor[i, i] = np.nan
                return False
    return True
