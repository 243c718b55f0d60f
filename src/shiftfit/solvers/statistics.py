"""The moments and quantiles of weighted points, with the error that the copies of a lattice show."""

import math
from typing import Any

import numpy as np

from shiftfit._compat.numba import inner, outer

INTERVALS = (0.5, 0.8, 0.89, 0.9, 0.94, 0.95, 0.99)
_ENDS = [f"eti{100 * probability:g}_{end}" for probability in INTERVALS for end in ("lb", "ub")]
NAMES = ["mean", "sd", "median", *_ENDS, "error"]
COPIES = 4  # of the lattice, whose points take turns

# Wide priors leave some posteriors without moments, strictly, for the sake of tails that no sampler would visit. So
# values beyond this probability count as lying at it. If they still hold the second share of a variance that
# outgrows the 99% interval, no mean or sd is given.
_FAR_TAIL, _OF_VARIANCE = 1e-6, 0.1
# A quantile is read as the centre of a parabola through its neighbours, which evens out the lattice's steps.
_PROBABILITIES = np.array([0.5, *((1 + side * p) / 2 for p in INTERVALS for side in (-1, 1))])
_NEIGHBOURS = np.linspace(-1, 1, 17)
_REACH = np.minimum(_PROBABILITIES, 1 - _PROBABILITIES) / 4
_WINDOWS = _PROBABILITIES[:, None] + _REACH[:, None] * _NEIGHBOURS
_PARABOLA = np.linalg.pinv(np.vander(_NEIGHBOURS, 3))[-1].copy()
_MEDIAN_PULL = np.cumsum(_PARABOLA) - _PARABOLA / 2 - 0.5


def of(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As (quantity, NAMES), for a row of values for each quantity and weights that add up to 1."""
    values, table = np.ascontiguousarray(values), np.empty((len(values), len(NAMES)))
    _fill(values, np.argsort(values), weights, table)
    return table


@outer(lambda values, *_: 4e-6 * values.size)
def _fill(values: np.ndarray, orders: np.ndarray, weights: np.ndarray, table: np.ndarray) -> None:
    ranked, around, pulls = np.empty((2, len(weights))), np.empty(len(_NEIGHBOURS)), np.empty((2, COPIES))
    for quantity in range(len(values)):
        _describe(
            values[quantity], orders[quantity], weights, ranked[0], ranked[1], around, pulls, table[quantity]
        )


@inner
def _describe(
    values: Any, order: Any, weights: Any, ranked: Any, middles: Any, around: Any, pulls: Any, row: Any
) -> None:
    origin, passed, first, last = values[order[len(order) // 2]], 0.0, 0, 0
    for rank in range(len(order)):
        ranked[rank], middles[rank] = values[order[rank]] - origin, passed + weights[order[rank]] / 2
        passed += weights[order[rank]]
        first, last = first + (passed < _FAR_TAIL), last + (passed < 1 - _FAR_TAIL)
    low, high = ranked[min(first, len(order) - 1)], ranked[min(last, len(order) - 1)]

    least, most = np.inf, -np.inf
    for i in range(len(_WINDOWS) - 1, -1, -1):  # the median comes last, so that its window stays in `around`
        smoothed = 0.0
        for j in range(len(around)):
            around[j] = _interpolated(_WINDOWS[i, j], middles, ranked)
            smoothed += around[j] * _PARABOLA[j]
        smoothed = min(max(smoothed, around[0]), around[-1])
        row[2 + i], least, most = origin + smoothed, min(least, smoothed), max(most, smoothed)

    mean = variance = 0.0
    for k in range(len(values)):
        mean += weights[k] * min(max(values[k] - origin, low), high)
    # Each point's pull on the mean and on the median, summed within each copy of the lattice.
    for copy in range(COPIES):
        pulls[0, copy] = pulls[1, copy] = 0.0
    knot = 0
    for rank in range(len(order)):
        centred, k = min(max(ranked[rank], low), high), order[rank]
        while knot < len(around) and around[knot] <= centred:
            knot += 1
        variance += weights[k] * (centred - mean) * (centred - mean)
        pulls[0, k % COPIES] += weights[k] * (centred - mean)
        pulls[1, k % COPIES] += weights[k] * _before(knot, centred, around, _MEDIAN_PULL)

    sd, of_median = math.sqrt(variance), _scatter(pulls[1])
    per_probability = (around[-1] - around[0]) / (_WINDOWS[0, -1] - _WINDOWS[0, 0])
    error = max(_scatter(pulls[0]), of_median * per_probability) / sd if sd > 0 else 0.0
    row[0], row[1], row[-1] = origin + mean, sd, error
    if not sd <= most - least and not _FAR_TAIL * max(-low, high) ** 2 < _OF_VARIANCE * variance:
        # The error is then the median's, in the sd of a normal that is as dense there.
        row[0], row[1], row[-1] = np.nan, np.nan, of_median * math.sqrt(2 * math.pi)


@inner
def _interpolated(at: float, x: np.ndarray, y: np.ndarray) -> float:
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if x[middle] <= at else (low, middle)
    return _before(low, at, x, y)


@inner
def _before(knot: int, at: float, x: np.ndarray, y: np.ndarray) -> float:
    """On the line through some points, of which `knot` is the first beyond `at`. Past their ends it is level."""
    if knot == 0 or knot == len(x):
        return y[max(knot - 1, 0)]
    return y[knot - 1] + (y[knot] - y[knot - 1]) * (at - x[knot - 1]) / (x[knot] - x[knot - 1])


@inner
def _scatter(parts: np.ndarray) -> float:
    """The standard error of their sum."""
    total = squares = 0.0
    for part in parts:
        total += part
    for part in parts:
        squares += (part - total / COPIES) * (part - total / COPIES)
    return math.sqrt(squares / (COPIES - 1) * COPIES)
