"""Another way to a mode, where Newton's method has failed: SciPy's searches, which assume far less."""

from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import outer
from shiftfit.compiled.layout import Problem
from shiftfit.solvers.kinks import foot_of_pole
from shiftfit.solvers.search_state import (
    distance_run,
    is_at_wall,
    keep_from_poles,
    natural,
    place_at,
    seconds_for,
    start,
    states_of,
    value_and_slopes,
)

_MOST_IN_A_SIMPLEX = 10  # parameters. Among more, Nelder and Mead's method stalls, and L-BFGS takes over.
_SCATTERED, _SCATTER, _RUNS = 200, 2.0, 3  # points; their sd in units; and searches from the best of them
# Each restart begins with a fresh simplex of this side, in units.
_MOST_RESTARTS, _NO_GAIN, _FIRST_SIDE = 6, 1e-7, 0.1
_SAME_HEIGHT, _SAME_PLACE = 1e-4, 0.02
_FAR = 12.0  # logs from its start: a search that has risen all this way has run away
_BESIDE, _IMPOSSIBLE = 1e-5, 1e300  # a step in units; the cost where there is no density


class Summit(NamedTuple):
    point: np.ndarray
    height: float
    is_confirmed: bool  # another search ended at the same place, and not on the way to a pole
    ran_away: bool
    is_on_an_edge: bool  # a limit, or where the density ends


def find_summit(problem: Problem, near: np.ndarray) -> Summit:
    """For one group, from a point and from a scatter about its start."""
    [states] = states_of(problem)
    first = _coordinates(problem, states, near)
    unit, limits = states["unit"].copy(), np.column_stack([states["floor"], states["ceiling"]])

    def cost(x: np.ndarray) -> float:
        return min(-_height(problem, states, x * unit), _IMPOSSIBLE)

    usual = _coordinates(problem, states, problem.parameters["start"][0])
    scatter = usual + _SCATTER * unit * np.random.default_rng(0).normal(size=(_SCATTERED, len(unit)))
    first, scatter, limits = first / unit, scatter.clip(*limits.T) / unit, limits / unit[:, None]
    starts = [first if np.isfinite(first).all() else usual / unit, *sorted(scatter, key=cost)[: _RUNS - 1]]
    best, *others = sorted((_descend(cost, x, limits, states, unit) for x in starts), key=cost)
    level = [each for each in others if cost(each) - cost(best) < _SAME_HEIGHT]
    is_confirmed = bool(level) and all(np.abs(each - best).max() < _SAME_PLACE for each in level)
    point, distances, at_wall, on_pole = _describe(problem, states, best * unit)
    slid = at_wall & states["bounded"] & (distances < 0)
    ran_away = (at_wall | (np.abs(distances) > _FAR)) & ~slid
    beside = best + _BESIDE * np.vstack([np.eye(len(best)), -np.eye(len(best))])
    is_on_an_edge = any(cost(x) == _IMPOSSIBLE or (x != x.clip(*limits.T)).any() for x in beside)
    is_confirmed &= cost(best) < _IMPOSSIBLE and not (slid.any() or on_pole)
    return Summit(point, -cost(best), is_confirmed, ran_away.any(), is_on_an_edge)


def _descend(cost: Any, x: np.ndarray, limits: np.ndarray, states: Any, unit: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    def with_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
        return cost(x), np.nan_to_num(-states["slope"] * unit)

    for _ in range(_MOST_RESTARTS if cost(x) < _IMPOSSIBLE else 0):
        before = cost(x)
        if len(x) > _MOST_IN_A_SIMPLEX:
            x = minimize(with_gradient, x, jac=True, bounds=limits, method="L-BFGS-B").x
        else:
            sides = np.diag(np.where(x + _FIRST_SIDE < limits[:, 1], _FIRST_SIDE, -_FIRST_SIDE))
            simplex = np.vstack([x, x + sides]).clip(*limits.T)
            options = {"initial_simplex": simplex, "xatol": 1e-7, "fatol": _NO_GAIN, "adaptive": True}
            x = minimize(cost, x, bounds=limits, method="Nelder-Mead", options=options).x
        if before - cost(x) < _NO_GAIN:
            break
    return x


@outer(lambda problem, *_: seconds_for(problem, 1))
def _coordinates(problem: Problem, states: Any, point: np.ndarray) -> np.ndarray:
    keep_from_poles(start(problem, 0, states, False), True)
    for i in range(len(states)):
        place_at(states[i], point[i], False)
    return np.array([state.x for state in states])


@outer(lambda problem, *_: seconds_for(problem, 1))
def _height(problem: Problem, states: Any, x: np.ndarray) -> float:
    search = start(problem, 0, states, False)
    for i in range(len(states)):
        states[i].x = x[i]
    return value_and_slopes(search)


@outer(lambda problem, *_: seconds_for(problem, 1))
def _describe(
    problem: Problem, states: Any, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    search, on_pole = start(problem, 0, states, False), False
    keep_from_poles(search, True)
    point, distances, at_wall = np.empty(len(x)), np.empty(len(x)), np.empty(len(x), np.bool_)
    for i in range(len(states)):
        states[i].x = x[i]
    for i in range(len(states)):
        on_pole |= not np.isnan(foot_of_pole(search, i))
    for i in range(len(states)):
        states[i].x -= _BESIDE  # a simplex stops just short of a wall
        point[i], distances[i] = natural(states[i], x[i])[0], distance_run(states[i])
        at_wall[i] = is_at_wall(states[i])
    return point, distances, at_wall, on_pole
