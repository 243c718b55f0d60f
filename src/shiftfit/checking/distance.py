"""How far values lie from a fitted distribution: Anderson and Darling's A², for any kind of observation.

A rounded or censored value is spread over the probabilities that it may have had. Under right censoring each
probability counts for as many units as were still watched there.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.data.groups import Groups
from shiftfit.results.fitted_laws import of_each_value

EDGE = 0.2  # the leading edge is this share of the events
_POINTS = 48  # at which the two distributions are compared, closer together in the tails
_FEWEST_EXPECTED = 2.0  # values to either side of the point that a sentence names


class Distances(NamedTuple):
    """For each group."""

    overall: np.ndarray
    at_edge: np.ndarray  # the part of that from the leading edge
    expected: np.ndarray  # a probability at which the two differ most, as (overall, at the edge)
    observed: np.ndarray  # the share of values below that quantile


def measure(
    family: str, groups: Groups, parameters: Mapping[str, np.ndarray], pooled: bool = False
) -> Distances:
    """`parameters` has a number for each group. With `pooled`, all values are judged together."""
    begin, end = groups.bounds
    low = np.exp(of_each_value(family, "log_cdf", groups, parameters, begin))
    high = low if begin is end else np.exp(of_each_value(family, "log_cdf", groups, parameters, end))
    edges = groups.edges[[0, -1]] if pooled else groups.edges
    table = _distances(low, high, end == np.inf, np.array(groups.counts), edges)
    return Distances(table[0], table[1], table[2:4], table[4:])


@outer(lambda low, *others: 6e-6 * len(low) + 3e-4 * len(others[-1]))
def _distances(
    low: np.ndarray, high: np.ndarray, running: np.ndarray, counts: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    table, bins = np.full((6, len(edges) - 1), np.nan), np.empty((4, _POINTS + 1))
    angles = (np.arange(_POINTS) + 0.5) * np.pi / _POINTS
    grid = np.sin(angles / 2) ** 2, np.sin(angles)
    for group in range(len(edges) - 1):
        rows = slice(edges[group], edges[group + 1])
        reach = _tally(low[rows], high[rows], running[rows], counts[rows], bins)
        if reach > 0:
            _compare(bins, counts[rows].sum(), reach, grid, table[:, group])
    return table


@inner
def _tally(
    low: np.ndarray, high: np.ndarray, running: np.ndarray, counts: np.ndarray, bins: np.ndarray
) -> float:
    """Each bin's change in the level and the slope of the count so far, its events and its censored values.

    Returns the probability up to which events were watched for.
    """
    reach, is_censored = 0.0, False
    for i in range(len(low)):
        if math.isnan(low[i] + high[i]):
            return np.nan
        reach, is_censored = reach if running[i] else max(reach, high[i]), is_censored or running[i]
    reach = reach if is_censored else 1.0
    for row in range(4):
        for point in range(_POINTS + 1):
            bins[row, point] = 0.0
    for i in range(len(low) if reach > 0 else 0):
        first = _bin(low[i] / reach)
        last = first if high[i] == low[i] else _bin(high[i] / reach)
        slope = 0.0 if first == last else counts[i] / (high[i] - low[i])
        bins[0, first] -= slope * low[i]
        bins[0, last] += counts[i] + slope * low[i]
        bins[1, first] += slope
        bins[1, last] -= slope
        bins[2 + running[i], first if running[i] else last] += counts[i]
    return reach


@inner
def _bin(share: float) -> int:
    """The first point of the grid that lies above."""
    return _POINTS if share >= 1 else int(math.acos(1 - 2 * share) * _POINTS / math.pi + 0.5)


@inner
def _compare(bins: np.ndarray, count: float, reach: float, grid: Any, out: np.ndarray) -> None:
    level = slope = spread = before = total = at_edge = weights = worst = worst_at_edge = 0.0
    watched = at_risk = count
    for point in range(_POINTS):
        expected = reach * grid[0][point]
        level, slope = level + bins[0, point], slope + bins[1, point]
        at_risk -= bins[2, point]
        still = watched * (1 - bins[3, point] / at_risk) if bins[3, point] else watched
        spread += (watched + still) / 2 * (1 / (1 - expected) - 1 / (1 - before))
        watched, at_risk, before = still, at_risk - bins[3, point], expected
        variance = (1 - expected) ** 2 * spread
        square = (level + slope * expected - count * expected) ** 2 / variance
        total, weights = total + square * watched * grid[1][point], weights + watched * grid[1][point]
        at_edge = total if grid[0][point] < EDGE else at_edge
        square *= min(variance / _FEWEST_EXPECTED, 1.0)
        if square > worst:
            worst, out[2], out[4] = square, expected, (level + slope * expected) / count
        if square > worst_at_edge and grid[0][point] < EDGE:
            worst_at_edge, out[3], out[5] = square, expected, (level + slope * expected) / count
    out[0], out[1] = total / weights, at_edge / weights
