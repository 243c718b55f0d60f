"""The mode when contaminants lift the bound, so that the shift may lie between any two early values.

The density has a kink or a pole at every value, and so a peak of its own between each pair. Each such
stretch is a problem with an ordinary bound.
"""

import numpy as np

from shiftfit.inference import mode
from shiftfit.inference.kernel import Kernel
from shiftfit.inference.problem import Problem

_EACH_UP_TO, _GROWTH = 10, 1.25
_SEARCHED_IN_FULL = 3


def find_modes(kernel: Kernel, problem: Problem, axis: int, limits: np.ndarray) -> mode.Modes:
    """`limits` holds each group's event limits. Up to half of them may fall below the shift."""
    limits = np.sort(limits, axis=1)
    groups, most = np.arange(len(limits)), limits.shape[1] // 2

    def between(ranks: np.ndarray, effort: int) -> mode.Modes:
        ranks = ranks.clip(0, most)
        found = mode.find_modes(kernel, _below(problem, axis, limits, ranks), effort)
        found.point[:, axis] -= limits[groups, ranks] - limits[:, 0]
        return found

    def heights(ranks: np.ndarray) -> np.ndarray:
        found = np.column_stack([between(each, mode.CLIMB_ONLY).log_density for each in ranks.T])
        return np.nan_to_num(found, nan=-np.inf)

    ladder = list(range(min(most, _EACH_UP_TO) + 1))
    while ladder[-1] < most:
        ladder.append(min(int(ladder[-1] * _GROWTH), most))
    ranks = np.tile(ladder, (len(limits), 1))
    found = heights(ranks)
    # Close in on the best rung, until its neighbours have been tried too.
    step = np.where((best := ranks[groups, found.argmax(axis=1)]) >= _EACH_UP_TO, best // 10, 0)
    while (step > 0).any():
        more = (ranks[groups, found.argmax(axis=1)][:, None] + step[:, None] * [-2, -1, 1, 2]).clip(0, most)
        fresh = ~(more[:, :, None] == ranks[:, None, :]).any(axis=2)
        ranks, found = np.hstack([ranks, more]), np.hstack([found, np.where(fresh, heights(more), -np.inf)])
        step //= 2

    leaders = np.take_along_axis(ranks, np.argsort(-found, axis=1, kind="stable"), axis=1)[
        :, :_SEARCHED_IN_FULL
    ]
    chosen, *others = (between(each, mode.SCAN) for each in leaders.T)
    for other in others:
        better = _height_of_peak(other) > _height_of_peak(chosen)
        for kept, replacement in zip(chosen, other, strict=True):
            kept[better] = replacement[better]
    return chosen


def _height_of_peak(found: mode.Modes) -> np.ndarray:
    return np.where(found.status <= mode.AT_BOUND, found.log_density, -np.inf)


def _below(problem: Problem, axis: int, limits: np.ndarray, ranks: np.ndarray) -> Problem:
    """The problem with the shift kept between each group's value of this rank and the one before."""
    parameters, groups = problem.parameters.copy(), np.arange(len(limits))
    p = parameters[:, axis]
    moved = limits[groups, ranks] - p["anchor"]
    width = np.where(ranks > 0, limits[groups, ranks] - limits[groups, ranks - 1], np.inf)
    p["anchor"], p["bounded"] = limits[groups, ranks], True
    p["low"], p["high"] = np.maximum(p["low"] + moved, 0), np.minimum(p["high"] + moved, width)
    start = p["low"] + np.minimum(p["high"] - p["low"], p["spread"]) / 2
    p["start"] = np.where((p["low"] < p["high"]) & np.isfinite(moved), start, np.nan)
    p["spread"] = np.minimum(p["spread"], width)
    return Problem(problem.work, problem.ends, parameters)
