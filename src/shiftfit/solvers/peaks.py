"""Climbs from many starts, in search of the peaks that one start would miss."""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import outer
from shiftfit.compiled.layout import Problem
from shiftfit.solvers.newton import COARSE, climb
from shiftfit.solvers.search_state import (
    is_at_wall,
    keep_from_poles,
    natural,
    place_at,
    start,
    states_of,
)

_TOLERANCE = 1e-3  # in standard errors: enough to tell which of two peaks is higher


class Peaks(NamedTuple):
    """As (group, start, ...)."""

    points: np.ndarray
    heights: np.ndarray  # -inf where a climb failed
    widths: (
        np.ndarray
    )  # for a posterior, the log of a volume. With the height it gives Laplace's approximation.
    is_inside: np.ndarray  # false where it slid towards a pole, or ran away


def climb_from(problem: Problem, starts: np.ndarray, for_posterior: bool, stays: int = -1) -> Peaks:
    """A start sets some parameters, and is NaN in the others, which adapt to it first. Parameter `stays` stays."""
    each = starts.shape[:2]
    peaks = Peaks(np.empty(starts.shape), np.empty(each), np.zeros(each), np.ones(each, bool))
    _climb_from(problem, states_of(problem), np.ascontiguousarray(starts), for_posterior, stays, peaks)
    return peaks


@outer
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
                peaks.is_inside[group, k] &= not is_at_wall(state)
                peaks.widths[group, k] -= math.log(search.factor[i, i])
            peaks.heights[group, k] = -np.inf if math.isnan(height) else height
