"""As many charts as it takes to cover every part of a posterior that holds mass. Usually that is one."""

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import mixture, peaks, quadrature
from shiftfit.solvers.chart import Chart, Improper, find_chart

_NEGLIGIBLE = 14.0  # in log density. A peak this far below the highest holds a few millionths of the mass.
_SAME_PEAK = 0.02  # a share of each parameter, within which two climbs ended on one peak
_MOST_CHARTS = 6


def find_atlas(problem: Problem, summits: np.ndarray) -> list[Chart] | Improper:
    """That of one group, from its `highest_peaks`. It is empty if no chart could be made."""
    atlas, is_covered = list[Chart](), np.zeros(len(summits), bool)
    for k, summit in enumerate(summits):
        if is_covered[k]:
            continue
        chart = find_chart(problem.starting_at(summit[None]))
        if isinstance(chart, Improper):
            return chart
        atlas += [chart] if chart else []
        if chart:  # a march may fail, or lead to another peak
            is_covered = quadrature.covers(problem, atlas, summits) if len(summits) > 1 else ~is_covered
        if not is_covered[k] or len(atlas) > _MOST_CHARTS:
            can_adapt = len(summit) <= mixture.MOST_PARAMETERS
            return mixture.fit(problem, atlas, summits) if can_adapt else atlas
    return atlas


def highest_peaks(problem: Problem, starts: np.ndarray, stays: int = -1) -> list[np.ndarray]:
    """For each group the distinct ones that may hold mass, the highest first. If no climb reached one, the start.

    `starts` are those of `peaks.climb_from`.
    """
    found = peaks.climb_from(problem, starts, True, stays)
    order = np.argsort(-found.heights, kind="stable")
    points, heights = (
        np.take_along_axis(found.points, order[..., None], 1),
        np.take_along_axis(found.heights, order, 1),
    )
    is_kept = heights > heights[:, :1] - _NEGLIGIBLE
    with np.errstate(invalid="ignore"):
        for k in range(points.shape[1] - 1):
            is_same = (abs(points[:, k + 1 :] - points[:, [k]]) <= _SAME_PEAK * abs(points[:, [k]])).all(
                axis=2
            )
            is_kept[:, k + 1 :] &= ~(is_same & is_kept[:, [k]])
    usual = problem.parameters["start"]
    return [points[group, kept] if kept.any() else usual[[group]] for group, kept in enumerate(is_kept)]
