"""Peaks at which the slope jumps, as under a Laplace prior, or at which the density ends.

A parameter that stands on its kink is *pinned*: Newton's method leaves it there while the slope falls away on both
sides. The kink is remembered, so that a later step stops on it without another search.
"""

import math
from typing import Any

import numpy as np

from shiftfit._compat.numba import inner
from shiftfit.solvers.search_state import Search, clipped, first_unit, move, value_and_slopes

_BESIDE, _ROUNDINGS = 1e-8, 1e-15  # how near a kink its slopes are read: in units, and as a share of x
_MOST_HALVINGS = 70
_SMOOTH = 0.02  # of the first slope: a jump that shrinks below this is none
_LEAST_JUMP, _FARTHER = 1e-3, 8.0  # in a unit's slope. A true one stays, when read this much farther out.
_OF_A_WALL = 1e30  # the slope where the density ends
FOOT, _AT_A_POLE = 2.5e-3, 2e-6  # in units: where a pole's height is read, and where it is told from a cusp
_LEAST_POWER, _AS_MUCH = 1e-3, 0.7
_PROBE, _MISLEADING = 0.1, 3.0  # a curvature that is this far off, so many standard errors away, is no width


@inner
def is_pinned(state: Any) -> bool:
    return state.x == state.kink and not state.held


@inner
def is_on_an_edge(state: Any) -> bool:
    """Whether it is pinned where the density ends."""
    return is_pinned(state) and max(state.below, -state.above) == _OF_A_WALL


@inner
def search_line(search: Search, length: float, first_slope: float, lowest: float) -> bool:
    """Bisect a step that went too far, and stop just short of its peak. True if that moved or pinned anything."""
    states = search.states
    low, high, at_low, at_high, is_narrow = 0.0, length, first_slope, -np.inf, False
    for _ in range(_MOST_HALVINGS):
        middle = (low + high) / 2
        move(search, middle)
        value, slope, is_narrow = value_and_slopes(search), 0.0, True
        for i in range(len(states)):
            if states[i].active:
                slope += states[i].slope * states[i].step
                is_narrow &= abs((high - low) * states[i].step) < _reach(states[i])
        if value >= lowest and slope > 0:
            low, at_low = middle, slope
        else:
            high, at_high = middle, slope if value > -np.inf and slope <= 0 else -np.inf
        if is_narrow or at_low - at_high < _SMOOTH * first_slope:
            break
    move(search, low)
    found = False
    for i in range(len(states)):
        if is_narrow and states[i].active and _has_jump(search, i):
            states[i].kink, states[i].side, found = states[i].x, -math.copysign(1.0, states[i].step), True
    return found or (low > 0 and not is_narrow)


@inner
def release(search: Search) -> bool:
    """Move off their kinks the parameters that would rise beyond them. True if there are any."""
    released = False
    for i in range(len(search.states)):
        state = search.states[i]
        if not is_pinned(state):
            continue
        if not _has_jump(search, i):
            state.kink, released = np.nan, True
        elif state.above > 0 or state.below < 0:
            state.x = clipped(state, state.x + math.copysign(_reach(state), state.above))
            released = True
    return released


@inner
def widen(search: Search) -> None:
    """For a posterior: give each pinned parameter the curvature of a normal that is as wide, and free it."""
    for i in range(len(search.states)):
        state = search.states[i]
        if is_pinned(state):
            variance = 1 / state.above**2 + 1 / state.below**2
            search.hessian[i, i] = min(search.hessian[i, i], 0.0) - 1 / variance
            state.active, state.step = True, 0.0


@inner
def is_smooth_along(search: Search, i: int, curvature: float) -> bool:
    """Whether the curvature at a peak still holds a little way off, as a standard error assumes."""
    state, reach = search.states[i], _PROBE / math.sqrt(-curvature)
    down, up = clipped(state, state.x - reach) - state.x, clipped(state, state.x + reach) - state.x
    ratio = (_slope_beside(search, i, up) - _slope_beside(search, i, down)) / (up - down) / curvature
    return 1 / _MISLEADING < ratio < _MISLEADING


@inner
def foot_of_pole(search: Search, i: int) -> float:
    """If the density rises without limit along a parameter to where it stands, its height a little way off. Or NaN.

    The parameter is left there, so that the foot of a second pole is not read on top of this one.
    """
    state = search.states[i]
    unit = first_unit(state)
    for way in (-1, 1):
        near, far = way * _AT_A_POLE * unit, way * _AT_A_POLE * _FARTHER**2 * unit
        # Only at a pole does each tenfold step towards it gain as much as the last.
        power = -near * _slope_beside(search, i, near)
        is_steep = _LEAST_POWER < power < 1 / _LEAST_POWER
        if is_steep and power > -_AS_MUCH * far * _slope_beside(search, i, far):
            state.x += way * FOOT * unit
            return value_and_slopes(search)
    return np.nan


@inner
def _reach(state: Any) -> float:
    return _BESIDE * state.unit + _ROUNDINGS * abs(state.x)


@inner
def _has_jump(search: Search, i: int) -> bool:
    """It leaves the slopes on the two sides in the state."""
    state = search.states[i]
    reach = _reach(state)
    state.below, state.above = _slope_beside(search, i, -reach), _slope_beside(search, i, reach)
    jump = state.below - state.above
    if not jump * state.unit > _LEAST_JUMP:
        return False
    return 2 * jump > _slope_beside(search, i, -_FARTHER * reach) - _slope_beside(search, i, _FARTHER * reach)


@inner
def _slope_beside(search: Search, i: int, offset: float) -> float:
    state = search.states[i]
    centre, state.x = state.x, state.x + offset
    value = value_and_slopes(search)
    state.x = centre
    return state.slope if value > -np.inf else -math.copysign(_OF_A_WALL, offset)
