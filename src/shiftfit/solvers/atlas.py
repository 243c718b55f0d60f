"""As many charts as it takes to cover every part of a posterior that holds mass. Usually that is one."""

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import peaks, quadrature
from shiftfit.solvers.chart import Chart, Improper, find_chart

_NEGLIGIBLE = 12.0  # in log mass: a few millionths
_SAME_PEAK = 0.02  # climbs whose log masses differ by less ended on one peak
_UNCOVERED = np.log(6)  # a point with this many times the usual weight is too seldom visited
_MOST_CHARTS = 8


def find_atlas(problem: Problem, starts: np.ndarray, stays: int = -1) -> list[Chart] | Improper:
    """That of one group, from the starts of `peaks.climb_from`. It is empty if no chart could be made."""
    [points], [masses], _ = peaks.climb_from(problem, starts, True, stays)
    order = [k for k in np.argsort(-masses, kind="stable") if masses[k] > masses.max() - _NEGLIGIBLE]
    is_usual = not order or (stays < 0 and masses[0] > masses[order[0]] - _SAME_PEAK)
    first = problem if is_usual else problem.starting_at(points[order[:1]])
    chart = (
        find_chart(first) or (None if is_usual else find_chart(problem)) or find_chart(first, is_local=True)
    )
    if not isinstance(chart, Chart):
        return chart or []
    atlas = [chart]
    for k in order:
        is_charted = is_usual and np.allclose(points[k], points[0], rtol=_SAME_PEAK, atol=0)
        if is_charted or len(atlas) == _MOST_CHARTS or _covers(problem, atlas, points[k]):
            continue
        there = problem.starting_at(points[[k]])
        if isinstance(more := find_chart(there), Improper):
            return more
        if not (more and _covers(problem, [*atlas, more], points[k])):  # its march led back to another peak
            more = find_chart(there, is_local=True)
        atlas += [more] if isinstance(more, Chart) else []
    return atlas if is_usual or _covers(problem, atlas, points[order[0]]) else []


def _covers(problem: Problem, atlas: list[Chart], point: np.ndarray) -> bool:
    usual = quadrature.log_evidence(problem, atlas, rough=True)
    return quadrature.log_weight(problem, atlas, point) < usual + _UNCOVERED + np.log(len(atlas))
