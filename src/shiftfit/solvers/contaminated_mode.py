"""The mode when contaminants lift the bound, so that the shift may lie between any two early values.

The density has a kink or a pole at every value, and so a peak of its own between each pair. Each such
stretch is a problem with an ordinary bound.
"""

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import highest, mode, peaks

# A ladder of stretches is tried first: each of the lowest ten, where guesses usually end, then a quarter more each.
_EACH_UP_TO, _GROWTH = 10, 1.25
_SEARCHED_IN_FULL = 3  # of the highest, as a climb alone can mistake a pole for a peak
_SAME_PEAK = 0.01  # in log density
_OUT_OF_THE_RACE = 20.0  # in log density below the highest: more than a pole's foot and another start make up


def ladder(most: int) -> list[int]:
    """The ranks of the values that the shift is first tried below."""
    ranks = list(range(min(most, _EACH_UP_TO) + 1))
    while ranks[-1] < most:
        ranks.append(min(int(ranks[-1] * _GROWTH), most))
    return ranks


def find_modes(
    problem: Problem, axis: int, limits: np.ndarray, edges: np.ndarray, starts: np.ndarray | None = None
) -> mode.Modes:
    """`limits` holds each group's sorted event limits between its `edges`. Half may fall below the shift."""
    groups, firsts, most = np.arange(len(edges) - 1), edges[:-1], np.diff(edges) // 2
    is_shift = np.arange(problem.parameters.shape[1]) == axis

    def stretch(ranks: np.ndarray) -> tuple[Problem, np.ndarray]:
        """And how far its anchor lies above the minimum, as a point. A negative rank is not tried."""
        top = np.where(ranks < 0, np.nan, limits[firsts + ranks.clip(0)])
        width = np.where(ranks > 0, top - limits[firsts + ranks.clip(1) - 1], np.inf)
        return _below(problem, axis, top, width), np.outer(top - limits[firsts], is_shift)

    def heights(ranks: np.ndarray) -> np.ndarray:
        return np.column_stack([mode.find_modes(stretch(each)[0], mode.CLIMB_ONLY).merit for each in ranks.T])

    def searched(ranks: np.ndarray) -> mode.Modes:
        own, moved = stretch(ranks)
        modes = mode.find_modes(own, mode.SCAN)
        modes = highest.improve(own, modes, None if starts is None else starts + moved[:, None])
        modes.point[:] -= moved
        return modes

    rungs = np.array(ladder(most.max()))
    ranks = np.where(np.r_[-1, rungs[:-1]] < most[:, None], np.minimum(rungs, most[:, None]), -1)
    tried = heights(ranks)
    # Close in on the best rung, until its neighbours have been tried too.
    step = np.where((best := ranks[groups, tried.argmax(axis=1)]) >= _EACH_UP_TO, best // _EACH_UP_TO, 0)
    while (step > 0).any():
        more = (ranks[groups, tried.argmax(axis=1)][:, None] + step[:, None] * [-2, -1, 1, 2]).clip(
            0, most[:, None]
        )
        more[(more[:, :, None] == ranks[:, None, :]).any(axis=2)] = -1
        ranks, tried = np.hstack([ranks, more]), np.hstack([tried, heights(more)])
        step //= 2

    order = np.argsort(-tried, axis=1, kind="stable")[:, :_SEARCHED_IN_FULL]
    leaders, reached = np.take_along_axis(ranks, order, axis=1), np.take_along_axis(tried, order, axis=1)
    leaders[:, 1:][(reached[:, 1:] < reached[:, :1] - _OUT_OF_THE_RACE) & (reached[:, 1:] > -np.inf)] = -1
    if starts is not None:
        # Where they all lead to one peak in the best stretch, they are not tried in the others.
        first, moved = stretch(leaders[:, 0])
        found = peaks.climb_from(first, starts + moved[:, None], for_posterior=False)
        with np.errstate(invalid="ignore"):
            is_lone = ((np.abs(found.heights - reached[:, :1]) < _SAME_PEAK) & found.is_inside).all(axis=1)
        starts = np.where(is_lone[:, None, None], np.nan, starts)
    chosen, *others = map(searched, leaders.T)
    for other in others:
        chosen.put(groups, other, other.merit > chosen.merit)
    return chosen


def _below(problem: Problem, axis: int, top: np.ndarray, width: np.ndarray) -> Problem:
    """The problem with each group's shift kept to a stretch below one of its values."""
    parameters = problem.parameters.copy()
    shift = parameters[:, axis]
    moved = top - shift["anchor"]
    shift["anchor"], shift["bounded"] = top, True
    shift["low"] = np.maximum(shift["low"] + moved, 0)
    shift["high"] = np.minimum(shift["high"] + moved, width)
    start = shift["low"] + np.minimum(shift["high"] - shift["low"], shift["spread"]) / 2
    shift["start"] = np.where((shift["low"] < shift["high"]) & np.isfinite(moved), start, np.nan)
    shift["spread"] = np.minimum(shift["spread"], width)
    return problem._replace(parameters=parameters)
