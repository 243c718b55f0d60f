"""As many charts as it takes to cover every part of a posterior that holds mass. Usually that is one."""

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import mixture, peaks, quadrature
from shiftfit.solvers.chart import Chart, Improper, find_chart

_NEGLIGIBLE = 14.0  # in log density. A peak this far below the highest holds a few millionths of the mass.
_SAME_PEAK = 0.02  # a share of each parameter, within which two climbs ended on one peak
_MOST_CHARTS = 6


def find_atlas(problem: Problem, starts: np.ndarray, stays: int = -1) -> list[Chart] | Improper:
    """That of one group, from the starts of `peaks.climb_from`. It is empty if no chart could be made."""
    summits, atlas = highest_peaks(problem, starts, stays), list[Chart]()
    for summit in summits:
        if atlas and quadrature.covers(problem, atlas, summit):
            continue
        chart = find_chart(problem.starting_at(summit[None]))
        if isinstance(chart, Improper):
            return chart
        # A march may fail, or lead to another peak.
        is_sound = chart and (len(summits) == 1 or quadrature.covers(problem, [*atlas, chart], summit))
        atlas += [chart] if chart else []
        if not is_sound or len(atlas) > _MOST_CHARTS:
            can_adapt = len(summit) <= mixture.MOST_PARAMETERS
            return mixture.fit(problem, atlas, summits) if can_adapt else atlas
    return atlas


def highest_peaks(problem: Problem, starts: np.ndarray, stays: int = -1) -> np.ndarray:
    """The distinct ones that may hold mass, the highest first. If no climb reached one, the start."""
    found = peaks.climb_from(problem, starts, True, stays)
    [points], [heights], distinct = found.points, found.heights, list[np.ndarray]()
    for k in np.argsort(-heights, kind="stable"):
        is_new = not any((abs(points[k] - each) <= _SAME_PEAK * abs(each)).all() for each in distinct)
        distinct += [points[k]] * bool(is_new and heights[k] > heights.max() - _NEGLIGIBLE)
    return np.array(distinct) if distinct else problem.parameters["start"]
