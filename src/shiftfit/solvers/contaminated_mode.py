"""The mode when contaminants lift the bound, so that the shift may lie between any two early values.

The density has a kink or a pole at every value, and so a peak of its own between each pair. Each such
stretch is a problem with an ordinary bound.
"""

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import mode

# A ladder of stretches is tried first: each of the lowest ten, where guesses usually end, then a quarter more each.
_EACH_UP_TO, _GROWTH = 10, 1.25
_SEARCHED_IN_FULL = 3  # of the highest, as a climb alone can mistake a pole for a peak


def find_modes(problem: Problem, axis: int, limits: np.ndarray) -> mode.Modes:
    """`limits` holds each group's event limits. Up to half of them may fall below the shift."""
    limits = np.sort(limits, axis=1)
    groups, most = np.arange(len(limits)), limits.shape[1] // 2

    def between(ranks: np.ndarray, effort: int) -> mode.Modes:
        ranks = ranks.clip(0, most)
        modes = mode.find_modes(_below(problem, axis, limits, ranks), effort)
        modes.point[:, axis] -= limits[groups, ranks] - limits[:, 0]
        return modes

    def heights(ranks: np.ndarray) -> np.ndarray:
        logs = np.column_stack([between(each, mode.CLIMB_ONLY).log_density for each in ranks.T])
        return np.nan_to_num(logs, nan=-np.inf)

    ladder = list(range(min(most, _EACH_UP_TO) + 1))
    while ladder[-1] < most:
        ladder.append(min(int(ladder[-1] * _GROWTH), most))
    ranks = np.tile(ladder, (len(limits), 1))
    tried = heights(ranks)
    # Close in on the best rung, until its neighbours have been tried too.
    step = np.where((best := ranks[groups, tried.argmax(axis=1)]) >= _EACH_UP_TO, best // _EACH_UP_TO, 0)
    while (step > 0).any():
        more = (ranks[groups, tried.argmax(axis=1)][:, None] + step[:, None] * [-2, -1, 1, 2]).clip(0, most)
        fresh = ~(more[:, :, None] == ranks[:, None, :]).any(axis=2)
        ranks, tried = np.hstack([ranks, more]), np.hstack([tried, np.where(fresh, heights(more), -np.inf)])
        step //= 2

    highest = np.argsort(-tried, axis=1, kind="stable")[:, :_SEARCHED_IN_FULL]
    leaders = np.take_along_axis(ranks, highest, axis=1)
    chosen, *others = (between(each, mode.SCAN) for each in leaders.T)
    for other in others:
        better = _height_of_peak(other) > _height_of_peak(chosen)
        for kept, replacement in zip(chosen, other, strict=True):
            kept[better] = replacement[better]
    return chosen


def _height_of_peak(modes: mode.Modes) -> np.ndarray:
    return np.where(modes.status <= mode.AT_BOUND, modes.log_density, -np.inf)


def _below(problem: Problem, axis: int, limits: np.ndarray, ranks: np.ndarray) -> Problem:
    """The problem with the shift kept between each group's value of this rank and the one before."""
    parameters, groups = problem.parameters.copy(), np.arange(len(limits))
    shift = parameters[:, axis]
    moved = limits[groups, ranks] - shift["anchor"]
    width = np.where(ranks > 0, limits[groups, ranks] - limits[groups, ranks - 1], np.inf)
    shift["anchor"], shift["bounded"] = limits[groups, ranks], True
    shift["low"] = np.maximum(shift["low"] + moved, 0)
    shift["high"] = np.minimum(shift["high"] + moved, width)
    start = shift["low"] + np.minimum(shift["high"] - shift["low"], shift["spread"]) / 2
    shift["start"] = np.where((shift["low"] < shift["high"]) & np.isfinite(moved), start, np.nan)
    shift["spread"] = np.minimum(shift["spread"], width)
    return problem._replace(parameters=parameters)
