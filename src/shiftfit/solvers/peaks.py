"""Climbs from many starts, in search of the peaks that one start would miss."""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import outer
from shiftfit.compiled.layout import Problem
from shiftfit.solvers import kinks
from shiftfit.solvers.newton import COARSE, climb
from shiftfit.solvers.search_state import (
    has_levelled,
    is_at_wall,
    keep_from_poles,
    natural,
    place_at,
    seconds_for,
    start,
    states_of,
)

_TOLERANCE = 1e-3  # in standard errors: enough to tell which of two peaks is higher
_ROUNDS, _HOPS, _SIZES = 4, 40, (-2.5, -0.3)  # the last in powers of ten of a unit
_CHOOSY, _BESIDE_A_POLE = 0.1, 8.0  # the chance of starting from the best; and what a pole's height is cut by


class Peaks(NamedTuple):
    """As (group, start, ...)."""

    points: np.ndarray
    heights: np.ndarray  # -inf where a climb failed
    widths: np.ndarray  # the log of a volume, which with the height gives Laplace's approximation
    is_inside: np.ndarray  # false where it slid towards a pole, or ran away


def climb_from(problem: Problem, starts: np.ndarray, for_posterior: bool, stays: int = -1) -> Peaks:
    """A start sets some parameters, and is NaN in the others, which adapt to it first. Parameter `stays` stays."""
    each = starts.shape[:2]
    peaks = Peaks(np.empty(starts.shape), np.empty(each), np.zeros(each), np.ones(each, bool))
    _climb_from(problem, states_of(problem), np.ascontiguousarray(starts), for_posterior, stays, peaks)
    return peaks


def hop(problem: Problem, found: Peaks) -> Peaks:
    """These, and the modes that random moves of the shift's variables lead to, from the highest so far."""
    parameters, rng = problem.parameters[:, None], np.random.default_rng(0)
    units = np.where(np.isnan(parameters["anchor"]), np.abs(parameters["start"]), parameters["spread"])
    for _ in range(_ROUNDS):
        order = np.argsort(
            -np.where(found.is_inside, found.heights, found.heights - _BESIDE_A_POLE), kind="stable"
        )
        origins = np.take_along_axis(
            found.points, order[:, (rng.geometric(_CHOOSY, _HOPS) - 1) % order.shape[1], None], 1
        )
        shape = origins.shape[1:]
        sizes = 10 ** rng.uniform(*_SIZES, (_HOPS, 1)) * rng.normal(size=shape) * (rng.random(shape) < 0.7)
        others = np.where(rng.random((_HOPS, 1)) < 0.5, origins, np.nan)
        starts = np.where(parameters["positive"], others, origins + sizes * np.fmax(units, np.abs(origins)))
        found = Peaks(*map(np.hstack, zip(found, climb_from(problem, starts, False), strict=True)))
    return found


@outer(lambda problem, _, starts, *others: seconds_for(problem, 15 * starts.shape[1]))
def _climb_from(
    problem: Problem, every: Any, starts: Any, for_posterior: bool, stays: int, peaks: Peaks
) -> None:
    for group in range(len(starts)):
        states = every[group]
        for k in range(starts.shape[1]):
            search, is_new = start(problem, group, states, for_posterior), k == 0
            keep_from_poles(search, not for_posterior)
            for i in range(len(states)):
                if states[i].low < starts[group, k, i] < states[i].high:
                    place_at(states[i], starts[group, k, i], for_posterior)
                    states[i].held = is_new = True
            height = np.nan
            for tolerance in (COARSE, _TOLERANCE):
                height = climb(search, tolerance) if is_new else height
                for i in range(len(states)):
                    states[i].held &= i == stays
            for i in range(len(states)):
                state = states[i]
                peaks.points[group, k, i] = natural(state, state.x)[0]
                ran_away = is_at_wall(state) and (state.bounded or not has_levelled(state))
                on_pole = kinks.is_pinned(state) and not math.isnan(kinks.foot_of_pole(search, i))
                peaks.is_inside[group, k] &= not (ran_away or on_pole)
                peaks.widths[group, k] -= math.log(search.factor[i, i])
            peaks.heights[group, k] = -np.inf if math.isnan(height) else height
