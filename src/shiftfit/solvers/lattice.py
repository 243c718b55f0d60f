"""Evenly spread points in a cube, and the scores that they stand for."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.solvers.statistics import COPIES

# An extensible rank-1 lattice, from a random search for a small worst-case error at 2**10 to 2**17 points.
_GENERATOR = np.array([1, 174411, 73349, 116911, 240413])
MOST_DIMENSIONS = len(_GENERATOR)
# Copies of it at unrelated offsets give independent answers, whose spread measures the error.
_OFFSETS = np.random.default_rng(0).random((COPIES, len(_GENERATOR)))
# How scores spread over the lattice: their width in the middle, and how fast they grow towards its faces.
_USUAL_TAILS, _LONG_TAILS = (0.85, 0.25), (1.1, 0.55)


class Rule(NamedTuple):
    size: int
    long_tails: bool  # which a parameter with two limits has, where the data reach one of them

    @property
    def tails(self) -> tuple[float, float]:
        return _LONG_TAILS if self.long_tails else _USUAL_TAILS


@cache
def cube(count: int, size: int) -> np.ndarray:
    """The copies take turns, and the first half of the points is the next coarser rule."""
    if size > MOST_DIMENSIONS:
        return np.random.default_rng(0).random((count, size))
    position = np.zeros(1)
    while len(position) < count // COPIES:
        position = np.concatenate([position, position + 0.5 / len(position)])
    return ((position[:, None, None] * _GENERATOR[:size] + _OFFSETS[:, :size]) % 1).reshape(count, size)


@cache
def scores(begin: int, end: int, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Those of some of its points, and the log of d score / d cube at each."""
    return scores_at(cube(end, rule.size)[begin:], *rule.tails)


@outer(lambda points, *_: 3e-6 * points.size)
def scores_at(points: np.ndarray, width: float, growth: float) -> tuple[np.ndarray, np.ndarray]:
    """They have heavy tails, so that an integrand vanishes at the cube's faces. Points outside wrap round."""
    found, log_spacing = np.empty(points.shape), np.empty(len(points))
    for k in range(len(points)):
        spacing = 1.0
        for i in range(points.shape[1]):
            share = points[k, i] + (points[k, i] < 0) - (points[k, i] >= 1)
            grown = math.exp(growth * math.log(share / (1 - share)))
            found[k, i] = width / growth * (grown - 1 / grown) / 2
            spacing *= width * (grown + 1 / grown) / 2 / (share * (1 - share))
        log_spacing[k] = math.log(spacing)
    return found, log_spacing


@np.errstate(all="ignore")
def log_spacing_at(given: np.ndarray, rule: Rule) -> np.ndarray:
    """For rows of scores. One that is far out lands on the cube's face."""
    width, growth = rule.tails
    return scores_at(1 / (1 + np.exp(np.arcsinh(given * (-growth / width)) / growth)), width, growth)[1]


@outer(lambda weights, shares: 1e-6 * len(weights) + 1e-5 * len(shares))
def picked(weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The points at which the weights, which add up to 1, reach these shares."""
    cumulative, places, total = np.empty(len(weights)), np.empty(len(shares), np.int64), 0.0
    for k in range(len(weights)):
        total = cumulative[k] = total + weights[k]
    for k in range(len(shares)):
        places[k] = _first_above(cumulative, shares[k] * total)
    return places


@inner
def _first_above(rising: Any, target: float) -> int:
    low, length = 0, len(rising)
    while length > 1:  # written so that it needs no branch, which would be mispredicted half the time
        half = length // 2
        low, length = low + half * (rising[low + half - 1] <= target), length - half
    return low
