"""One group's log density in coordinates that suit a search, with its gradient and Hessian."""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import allocating, inner
from shiftfit.compiled import layout

LINEAR, ABOVE, BELOW, BETWEEN = range(4)
WALL = 30.0  # a search that takes a log coordinate this far from its start, 10¹³ times, has run away
_WALL_ABOVE = 150.0  # where few units have failed, the scale may truly lie 10¹⁹ times past them, or farther
_NEAREST_CLIMB = -7  # the log of a gap in sds: a first climb stays above this, clear of the pole
_TOWARDS_A_LIMIT = 2.0  # in logs
_LEAST_UNIT = 1e-3  # of a linear coordinate that starts at 0
_ONE_SIDED, _CENTRAL = 1e-5, 1e-4  # steps for differences, in standard errors: they balance rounding and bias
_LEAST_REACH = 1e-12  # of a coordinate: where a prior falls to 0, a standard error is less than a rounding

_COORDINATE = [("kind", "i8"), ("origin", "f8"), ("floor", "f8"), ("ceiling", "f8"), ("unit", "f8")]
_PROGRESS = [
    ("x", "f8"),
    ("previous", "f8"),
    ("slope", "f8"),
    ("step", "f8"),
    ("tangent", "f8"),  # how its best value moves with the profile's axis
    ("rate", "f8"),  # d parameter / d x
    ("held", "?"),
    ("active", "?"),  # neither held nor pressed against a limit
]
# A kink's place, the side that the search is on, and the slopes beside it.
_KINK = [("kink", "f8"), ("side", "f8"), ("below", "f8"), ("above", "f8")]
_SLOT = [("slot", "i8")]  # its place among the kernel's parameters
STATE = np.dtype(layout.FIELDS + _SLOT + _COORDINATE + _PROGRESS + _KINK, align=True)
_STEP_IN_PYTHON = 3e-5  # seconds, for each parameter
_LEVEL = 1e-6  # with less slope than this at a limit of 0, the density has levelled off there


class Search(NamedTuple):
    call: layout.Call
    has_hessian: bool
    jacobian: bool
    states: Any  # a `STATE` for each parameter
    hessian: np.ndarray
    factor: np.ndarray  # Cholesky's, of minus the Hessian's active part


def seconds_for(problem: layout.Problem, steps: float) -> float:
    """What so many of Newton's steps in each group would take uncompiled."""
    groups, size = problem.parameters.shape
    return groups * steps * _STEP_IN_PYTHON * (size + size**3 / 30) * (1 if problem.has_hessian else size)


def states_of(problem: layout.Problem) -> np.ndarray:
    return _states(problem.parameters, np.arange(problem.parameters.shape[1]))


def states_for_marching(problem: layout.Problem, shifts_first: bool = True) -> np.ndarray:
    """Marches take the last parameter first. That is any shift, and the others follow in their declared order."""
    order = (np.isnan(problem.parameters["anchor"][0]) & shifts_first).argsort(kind="stable")[::-1]
    return _states(problem.parameters.take(order, axis=1), order)


def _states(parameters: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """A state begins with its parameter's record, whose bytes are copied much faster than its fields."""
    raw = np.zeros((*parameters.shape, STATE.itemsize), np.uint8)
    raw[..., : parameters.itemsize] = np.ascontiguousarray(parameters)[..., None].view(np.uint8)
    states = raw.view(STATE)[..., 0]
    states["slot"] = slots
    return states


@allocating
def start(problem: layout.Problem, group: int, states: Any, jacobian: bool) -> Search:
    """Place a group at its start. With `jacobian` the coordinates are unbounded, as integration needs."""
    for i in range(len(states)):
        _choose_coordinate(states[i], jacobian)
    call, matrices = layout.bind_group(problem, group, jacobian), np.zeros((2, len(states), len(states)))
    return Search(call, problem.has_hessian, jacobian, states, matrices[0], matrices[1])


@inner
def _choose_coordinate(state: Any, unbounded: bool) -> None:
    low, high, first = state.low, state.high, state.start
    state.floor, state.ceiling = -np.inf, np.inf
    state.origin, state.tangent, state.held, state.kink = 0.0, 0.0, False, np.nan
    if not unbounded and low >= 0:
        state.kind, centre = ABOVE, math.log(state.spread if state.bounded else first)
        state.floor = math.log(low) if low > 0 else max(centre - WALL, math.log(state.least))
        far = _WALL_ABOVE if state.positive else WALL
        state.ceiling = math.log(high) if high < np.inf else centre + far
    elif not unbounded or (low == -np.inf and high == np.inf):
        state.kind, state.floor, state.ceiling = LINEAR, low, high
    elif high == np.inf:
        state.kind, state.origin = ABOVE, low
    elif low == -np.inf:
        state.kind, state.origin = BELOW, high
    else:
        state.kind = BETWEEN
    state.x, state.unit = coordinate(state, first), first_unit(state)


@inner
def first_unit(state: Any) -> float:
    """A fair step in a coordinate, before its curvature gives a better one."""
    if state.kind != LINEAR:
        return 1.0
    return max(abs(state.start), _LEAST_UNIT) if math.isnan(state.anchor) else state.spread


@inner
def coordinate(state: Any, value: float) -> float:
    if state.kind == BETWEEN:
        return math.log((value - state.low) / (state.high - value))
    return value if state.kind == LINEAR else math.log(abs(value - state.origin))


@inner
def place_at(state: Any, value: float, unbounded: bool) -> None:
    """Move to a value. In unbounded coordinates a limit is out of reach, so go only part of the way to one."""
    x = coordinate(state, value)
    if unbounded and not state.low < value < state.high:
        x = state.x + math.copysign(_TOWARDS_A_LIMIT, x)
    state.x = clipped(state, x)


@inner
def keep_from_poles(search: Search, keep: bool) -> None:
    """Stop every shift a little below its minimum, or undo that."""
    for i in range(len(search.states)):
        state = search.states[i]
        if state.bounded and state.low == 0 and not search.jacobian:
            nearest = math.log(state.spread) + (_NEAREST_CLIMB if keep else -WALL)
            state.floor = max(nearest, math.log(state.least))


@inner
def is_at_wall(state: Any) -> bool:
    """A wall is where a search stops, and no limit of the prior."""
    at_floor, at_ceiling = state.x <= state.floor and state.low == 0, state.x >= state.ceiling
    return state.kind != LINEAR and (at_floor or (at_ceiling and state.high == np.inf))


@inner
def has_levelled(state: Any) -> bool:
    """Whether the density has a finite limit at a parameter's limit of 0, where it stands."""
    return state.x <= state.floor and abs(state.slope) < _LEVEL and not state.positive


@inner
def distance_run(state: Any) -> float:
    """From the start, in logs and with a sign. A linear coordinate counts by the log of its distance in units."""
    distance = state.x - coordinate(state, state.start)
    return math.asinh(distance / first_unit(state)) if state.kind == LINEAR else distance


@inner
def clipped(state: Any, x: float) -> float:
    return min(max(x, state.floor), state.ceiling)


@inner
def move(search: Search, length: float) -> None:
    """Along the step, but no parameter past a limit or its kink."""
    for i in range(len(search.states)):
        state = search.states[i]
        if state.active:
            x = clipped(state, state.previous + length * state.step)
            state.x = state.kink if (x - state.kink) * (state.previous - state.kink) < 0 else x


@inner
def natural(state: Any, x: float) -> tuple[float, float, float]:
    """The parameter at coordinate x, its derivative, and the derivative of the log of that."""
    if state.kind == LINEAR:
        return x, 1.0, 0.0
    if state.kind == BETWEEN:
        odds = math.exp(-abs(x))
        share = odds / (1 + odds)
        distance = (state.high - state.low) * share
        way, limit = (1.0, state.low) if x < 0 else (-1.0, state.high)
        return limit + way * distance, distance * (1 - share), way * (1 - 2 * share)
    rate = math.exp(x) if state.kind == ABOVE else -math.exp(x)
    return min(max(state.origin + rate, state.low), state.high), rate, 1.0


@inner
def value_and_slopes(search: Search) -> float:
    """The log density at the current point, or -inf where it or its slopes are not finite."""
    states, call, volume = search.states, search.call, 1.0
    for i in range(len(states)):
        call.values[states[i].slot], states[i].rate, states[i].slope = natural(states[i], states[i].x)
        volume *= states[i].rate
    value = layout.evaluate(call) + (math.log(abs(volume)) if search.jacobian else 0.0)
    for i in range(len(states)):
        state, bend = states[i], states[i].slope
        state.slope = call.gradient[state.slot] * state.rate if state.rate != 0 else 0.0
        if search.has_hessian:
            for j in range(len(states)):
                search.hessian[i, j] = call.hessian[state.slot, states[j].slot] * state.rate * states[j].rate
            search.hessian[i, i] += state.slope * bend
            if search.jacobian and state.kind == BETWEEN:
                search.hessian[i, i] -= 2 * state.rate / (state.high - state.low)
        if search.jacobian:
            state.slope += bend
        if not math.isfinite(state.slope):
            value = -np.inf
    return value if math.isfinite(value) else -np.inf


@inner
def difference_hessian(search: Search, rough: bool) -> None:
    """Differences of the exact gradient, which must be current: central, or with `rough` one-sided."""
    states, hessian, size = search.states, search.hessian, len(search.states)
    for i in range(size):
        states[i].step = states[i].slope
    for i in range(size):
        state = states[i]
        centre, reach = state.x, (_ONE_SIDED if rough else _CENTRAL) * state.unit
        reach = max(reach, _LEAST_REACH * abs(centre))
        above, below = min(centre + reach, state.ceiling), max(centre - reach, state.floor)
        if abs(centre - state.kink) < reach:  # a difference must not span it
            is_above = centre > state.kink or (centre == state.kink and state.side > 0)
            above, below = (above, centre) if is_above else (centre, below)
        elif rough and above > centre:
            below = centre
        for j in range(size):
            hessian[i, j] = 0.0
        if centre == -np.inf:
            continue
        for side in range(2):
            state.x = below if side else above
            if state.x != centre:
                value_and_slopes(search)
            for j in range(size):
                slope = states[j].step if state.x == centre else states[j].slope
                hessian[i, j] += (-slope if side else slope) / (above - below)
        state.x = centre
        if hessian[i, i] < 0:
            width = 1 / math.sqrt(-hessian[i, i])
            state.unit = width if state.kind == LINEAR else min(width, 1.0)
    for i in range(size):
        for j in range(i):
            hessian[i, j] = hessian[j, i] = (hessian[i, j] + hessian[j, i]) / 2
        states[i].slope, states[i].rate = states[i].step, natural(states[i], states[i].x)[1]
