"""Pareto-smoothed importance sampling (Vehtari et al., 2024), for many values at once.

It gives what ArviZ's `psislw` does, which takes one value at a time and twenty times as long.
"""

from functools import cache

import numpy as np
import pytensor.tensor as pt

from shiftfit.graphs import Ragged
from shiftfit.vector.over_groups import OverGroups

# The share of draws at the edge, and a range of logs there that is only rounding.
_EDGE, _NO_SPREAD = 0.02, 1e-9
_PRIOR_DRAWS, _PRIOR_SHAPE = 10, 0.5  # towards which the Pareto shape is drawn


@np.errstate(all="ignore")
def scores(logs: np.ndarray) -> np.ndarray:
    """For rows of a value's log likelihood at each draw: its leave-one-out and fitted log densities, and Pareto's k."""
    draws = logs.shape[1]
    length = int(3 * np.sqrt(draws) if draws > 225 else draws / 5)
    logs = np.partition(logs, length)
    lowest = np.sort(logs[:, : length + 1])
    fitted, weight_of_rest, beyond = _sums()(Ragged.of(logs), lowest[:, 0], lowest[:, -1])
    # They rise to 1, from the largest that is not in the tail.
    weights = np.exp(lowest[:, :1] - lowest)[:, ::-1]
    weight_of_rest += weights[:, 0] * (draws - length - beyond)
    shape, scale = _pareto(weights[:, 1:] - weights[:, :1])
    hazards = -np.log1p(-(np.arange(length) + 0.5) / length)
    smoothed = np.minimum(
        weights[:, :1] + scale[:, None] * np.expm1(shape[:, None] * hazards) / shape[:, None], 1
    )
    # A value that nearly every draw predicts alike, such as one censored before the shift, has no tail to fit.
    has_tail = lowest[:, int(np.ceil(_EDGE * (draws - 1)))] - lowest[:, 0] > _NO_SPREAD
    is_smoothed = (has_tail & np.isfinite(shape))[:, None]
    tail = np.where(is_smoothed, smoothed, weights[:, 1:])
    gained = np.where(is_smoothed, tail * np.exp(lowest[:, -2::-1] - lowest[:, :1]), 1).sum(axis=1)
    left_out = lowest[:, 0] + np.log((draws - length + gained) / (weight_of_rest + tail.sum(axis=1)))
    found = np.column_stack([left_out, fitted, np.where(has_tail & ~np.isnan(shape), shape, 0.0)])
    found[np.isnan(left_out), ::2] = -np.inf, np.inf  # some draw gives the value no chance at all
    return found


def _pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens' (2009) shape and scale, for sorted rows. NaN where a quarter of a row ties."""
    (rows, length), count = excess.shape, 30 + int(np.sqrt(excess.shape[1]))
    quartile, every = excess[:, [int(length / 4 - 0.5)]], Ragged.of(excess)
    rates = 1 / excess[:, -1:] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    shapes = _mean_log()(every.views(np.arange(rows).repeat(count)), rates.ravel())[0].reshape(rows, count)
    heights = length * (np.log(-rates / shapes) - shapes)
    weights = np.exp(heights - heights.max(axis=1, keepdims=True))
    rate = (rates * weights).sum(axis=1) / weights.sum(axis=1)
    [shape] = _mean_log()(every, rate)
    drawn = np.nan_to_num(
        (length * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (length + _PRIOR_DRAWS), nan=np.inf
    )
    return np.where(quartile[:, 0] > excess[:, 0], drawn, np.nan), -shape / rate


@cache
def _sums() -> OverGroups:
    logs, least, edge = pt.dvector(), pt.dscalar(), pt.dscalar()
    top = pt.switch(logs.max() > -np.inf, logs.max(), 0.0)
    fitted, is_rest = top + pt.log(pt.exp(logs - top).mean()), logs > edge
    return OverGroups(
        [logs, least, edge], [fitted, pt.switch(is_rest, pt.exp(least - logs), 0.0).sum(), is_rest.sum()]
    )


@cache
def _mean_log() -> OverGroups:
    excess, rate = pt.dvector(), pt.dscalar()
    return OverGroups([excess, rate], [pt.log1p(-rate * excess).mean()])
