"""NUTS in the scores of a chart, where the posterior is nearly normal."""

import math
from typing import Any

import numba
import numpy as np

from shiftfit._compat import nutpie
from shiftfit._compat.numba import as_pointer
from shiftfit.compiled import layout
from shiftfit.solvers.chart import Chart, log_densities, place, pull_back
from shiftfit.solvers.search_state import STATE, states_of

_WIDEST_START = 2.0  # in scores, so that chains begin all over the posterior


def sample(problem: layout.Problem, chart: Chart, **options: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """One group's draws as (chain, draw, parameter), and nutpie's statistics. Both begin with the warm-up."""
    size, arrays = (
        len(chart.states),
        (problem.work[problem.places[0, 0] :], problem.places[0, 1:], states_of(problem), *chart),
    )
    user_data = np.array(
        [problem.kernel, *(each.ctypes.data for each in arrays), chart.layers.shape[1], len(chart.ridge)]
    )

    def start(seed: int) -> np.ndarray:
        return np.random.default_rng(seed).uniform(-_WIDEST_START, _WIDEST_START, size)

    statistics = nutpie.sample(_log_density, user_data, size, start, **options)
    scores = statistics.pop("position")
    points, _ = log_densities(problem._replace(kernel=0), chart, scores.reshape(-1, size))
    return points.reshape(scores.shape), statistics


def _log_density(dimension: int, position: Any, gradient: Any, value: Any, user_data: Any) -> int:
    size = np.int64(dimension)
    kernel, work, spans, parameters, frames, rows, states, knots, count = numba.carray(user_data, 9, np.int64)
    layers = numba.carray(as_pointer(frames), (size, knots, size, size), np.float64)
    ridge = numba.carray(as_pointer(rows), (count, size + 1, size), np.float64)
    chart = Chart(layers, ridge, numba.carray(as_pointer(states), size, STATE))
    scores, slopes = numba.carray(position, size), numba.carray(gradient, size)
    call = layout.bind(kernel, work, spans, numba.carray(as_pointer(parameters), size, STATE), True)
    scratch = np.empty((size + 1, size))
    value[0] = place(chart, scores, call.values, scratch)
    if math.isfinite(value[0]):
        value[0] += layout.evaluate(call)
        pull_back(chart, scores, scratch, call.gradient, slopes)
    return 0 if math.isfinite(value[0] + slopes.sum()) else nutpie.DIVERGED
