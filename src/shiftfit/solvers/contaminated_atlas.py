"""The charts of a posterior in which contaminants let the shift pass values.

The density has a kink or a pole at each, which no one chart follows well. Between two it is smooth.
"""

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import quadrature
from shiftfit.solvers.atlas import find_atlas, highest_peaks
from shiftfit.solvers.chart import Chart, Improper
from shiftfit.solvers.contaminated_mode import ladder

_NEGLIGIBLE = 8.0  # a stretch's log mass below the largest
_MOST_STRETCHES = 24  # where more hold mass, the values lie so close that their kinks blur
_FIRST_GAP = 0.05  # in sds of the data, for a stretch without an end


def charts_by_stretch(
    problem: Problem, axis: int, limits: np.ndarray, starts: np.ndarray
) -> list[Chart] | Improper:
    """For one group, with these event limits. `starts` are those of `peaks.climb_from`."""
    shift = problem.parameters[0, axis]
    edges = np.r_[np.inf, shift["anchor"] - np.unique(limits[limits < np.inf]), -np.inf]
    edges = np.unique(edges.clip(shift["low"], shift["high"]))[::-1]
    lows, highs, near = edges[1:], edges[:-1], _FIRST_GAP * shift["spread"]
    inside = np.where(np.isinf(lows), highs - near, lows + np.minimum((highs - lows) / 2, near))

    rungs = np.full((1, len(ranks := ladder(len(inside) - 1)), starts.shape[2]), np.nan)
    rungs[0, :, axis] = inside[ranks]
    [summits] = highest_peaks(problem, np.hstack([starts, rungs]), stays=axis)
    waiting = [(int(np.sum(lows > summit[axis])), summit) for summit in summits]

    charts: dict[int, list[Chart]] = {}
    masses: dict[int, float] = {}
    for rank, point in waiting:
        if rank in charts or not 0 <= rank < len(inside):
            continue
        stretch = problem.starting_at(point[None])
        own = stretch.parameters[0, axis]
        own["low"], own["high"], own["start"], own["bounded"] = lows[rank], highs[rank], inside[rank], True
        if isinstance(found := find_atlas(stretch, *highest_peaks(stretch, starts)), Improper):
            return found
        if not found or len(charts) == _MOST_STRETCHES:
            return find_atlas(problem, summits)
        charts[rank], masses[rank] = found, quadrature.log_evidence(problem, found, rough=True)
        if masses[rank] > max(masses.values()) - _NEGLIGIBLE:
            waiting += [(rank - 1, point), (rank + 1, point)]
    held = [
        rank
        for rank in sorted(masses, key=lambda r: -masses[r])
        if masses[rank] > max(masses.values()) - _NEGLIGIBLE
    ]
    return [chart for rank in held for chart in charts[rank]]
