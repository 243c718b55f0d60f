"""The leave-one-out density of each shift's smallest value.

Without that value the shift can go where no draw has been, so importance sampling from the draws is wrong,
and its diagnostic does not show it. Integrating over the shift is right.
"""

import numpy as np

from shiftfit.compiled.objective import Batch
from shiftfit.data import ties
from shiftfit.distributions import bound
from shiftfit.fitting import covering
from shiftfit.solvers import lattice, quadrature
from shiftfit.solvers.chart import Improper


def by_evidence(batch: Batch, order: int, log_evidences: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """For one shift: each group's evidence with its minimum over that without it, under the same priors.

    A group whose evidence is given as NaN is passed over.
    """
    shift, objective = batch.objective.scalar_shift, batch.objective
    if shift is None or not bound.is_bounded(shift.rv) or objective.size > lattice.MOST_DIMENSIONS:
        return {}
    limits, ranks = batch.first_events(), np.arange(3)[:, None]
    elpd, padded = np.full(len(limits), np.nan), np.append(limits.values, np.inf)
    earliest = padded[np.where(ranks < limits.sizes, limits.edges[:-1] + ranks, -1)]
    is_alone = (earliest[0] < earliest[1]) & (earliest[1] < np.inf)  # a tie leaves the bound where it was
    if not len(
        groups := np.flatnonzero(is_alone if log_evidences is None else is_alone & ~np.isnan(log_evidences))
    ):
        return {"elpd_of_minimum": elpd}
    without, (first, second, third) = batch.take(groups), earliest[:, groups]
    gap, margin = without.parameters[:, shift.place.start], np.zeros(len(groups))
    gap["anchor"], gap["cutoff"], gap["high"] = second, first, gap["high"] + (second - first)
    # Without the minimum the next values may tie. Staying below their step of rounding keeps that proper.
    for tied in (
        np.flatnonzero(second == third) if objective.likelihoods[0].observation.resolution is None else ()
    ):
        margin[tied] = ties.step_of(limits[groups[tied]]) / 2
    gap["low"] = np.maximum(gap["clearance"] + (second - first), margin)
    # Beyond an isolated minimum the peak is near the second value; the search goes down from there if not.
    gap["start"] = gap["low"] + np.minimum(gap["start"], (gap["high"] - gap["low"]) / 2)
    with_it = _log_evidences(batch.take(groups), order) if log_evidences is None else log_evidences[groups]
    elpd[groups] = np.subtract(with_it, _log_evidences(without, order))
    return {"elpd_of_minimum": elpd}


def _log_evidences(batch: Batch, order: int) -> list[float]:
    """Infinite if a posterior is improper: without the minimum, nothing would have predicted it."""
    return [
        np.inf
        if isinstance(atlas, Improper)
        else quadrature.log_evidence(one.problem(order, True), atlas)
        if atlas
        else np.nan
        for one, atlas in covering.charts(batch)
    ]
