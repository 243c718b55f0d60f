"""The highest mode of each group: the usual search, then other starts, and then another method where all failed."""

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import grid, mode, peaks, simplex
from shiftfit.solvers.mode import Modes

_HIGHER = 1e-4  # in log density, for another peak to count as one
_TO_A_CORNER = 1.0  # what a climb that stopped short of the data may still gain on the way to a corner
_SAME_HEIGHT, _ALONG_A_RIDGE = 1e-3, 3.0  # within which a climb found the same peak; and what a scan may gain
_PROBE, _PAST_A_KINK = 1e-3, 2.0  # steps: in standard errors, and as a share of a parameter that has none
_LEVEL, _PLUNGE = 1e-7, 1.0  # falls in log density. A true peak's is 5e-7 at the first of those steps.


@np.errstate(invalid="ignore")  # where a climb and the search both failed
def improve(problem: Problem, modes: Modes, starts: np.ndarray | None, is_rough: bool = False) -> Modes:
    """`starts` are those of `peaks.climb_from`. A density that `is_rough` has peaks all over, which no scan lists."""
    if starts is not None:
        found = peaks.climb_from(problem, starts, for_posterior=False)
        found = peaks.hop(problem, found) if is_rough else found
        # The shift has been scanned along one ridge. A peak on another may have a higher one along its own.
        is_rival = found.is_inside & (np.abs(found.heights - modes.merit[:, None]) > _SAME_HEIGHT)
        for wanted, slack, effort in (
            (found.is_inside, 0.0, mode.NEAREST_PEAK),
            (is_rival, _ALONG_A_RIDGE, mode.SCAN),
            (~found.is_inside, _TO_A_CORNER, mode.SCAN),
        ):
            heights = np.where(wanted, found.heights, -np.inf)
            groups = np.flatnonzero(heights.max(axis=1) + slack > modes.merit + _HIGHER)
            if not len(groups):
                continue
            others = _from(problem.take(groups), found.points[groups, heights[groups].argmax(axis=1)], effort)
            modes.put(groups, others, (others.status != mode.FAILED) & _beats(others, modes, groups))
    # Where several parameters stand on kinks, the way up may run along one kink across their axes.
    is_kinked = (
        modes.on_kink.any() and modes.on_kink.sum(axis=1) + problem.parameters["coupled"].any(axis=1) > 1
    )
    doubtful = np.flatnonzero((modes.status == mode.FAILED) | is_kinked)
    for group in doubtful[~np.isnan(problem.parameters["start"][doubtful]).any(axis=1)]:
        groups = np.array([group])
        other = _by_simplex(problem.take(groups), modes.point[group])
        modes.put(groups, other, (other.status != mode.FAILED) & _beats(other, modes, groups))
    return modes


@np.errstate(invalid="ignore")
def unmask_runaways(problem: Problem, modes: Modes) -> None:
    """A rise that fades, as to the life of units that have not failed, ends a climb as a peak would.

    But a peak falls away on both sides, and this stays level on one while it plunges on the other.
    """
    on_kinks = modes.on_kink * _PAST_A_KINK * np.fmax(np.abs(modes.point), 1)
    steps = _PROBE * np.nan_to_num(modes.root) + on_kinks[:, None] * np.eye(on_kinks.shape[1])
    points = modes.point[:, None] + np.concatenate([0 * steps[:, :1], steps, -steps], axis=1)
    low, high = (problem.parameters[end][:, None] for end in ("low", "high"))
    logs = np.where(
        ((low < points) & (points < high)).all(axis=2), grid.at_points(problem, points, for_mode=True), np.nan
    )
    falls = np.sort(np.array(np.split(logs[:, :1] - logs[:, 1:], 2, axis=1)), axis=0)
    is_ledge = ((falls[0] < _LEVEL) & (falls[1] > _PLUNGE)).any(axis=1)
    modes.status[is_ledge & (modes.status == mode.OK)] = mode.RUNAWAY


def _beats(others: Modes, modes: Modes, groups: np.ndarray) -> np.ndarray:
    return (others.merit > modes.merit[groups] + _HIGHER) | (modes.status[groups] == mode.FAILED)


def _from(problem: Problem, points: np.ndarray, effort: int) -> Modes:
    return mode.find_modes(problem.starting_at(points), effort)


def _by_simplex(problem: Problem, near: np.ndarray) -> Modes:
    summit = simplex.find_summit(problem, near)
    found = _from(problem, summit.point[None], mode.NEAREST_PEAK)
    is_peak = found.status[0] <= mode.AT_BOUND
    if found.status[0] != mode.FAILED and not (is_peak and found.merit[0] < summit.height - _HIGHER):
        return found
    found.point[0], found.root[0], found.on_kink[0], found.merit[0] = summit.point, 0.0, True, summit.height
    if summit.ran_away:
        found.status[0] = mode.RUNAWAY
    elif summit.is_confirmed:
        found.status[0] = mode.AT_BOUND if summit.is_on_an_edge else mode.OK
    else:
        found.status[0] = mode.FAILED
    return found
