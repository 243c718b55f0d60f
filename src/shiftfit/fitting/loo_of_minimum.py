"""The leave-one-out density of each shift's smallest value.

Without that value the shift can go where no draw has been, so importance sampling from the draws is wrong,
and its diagnostic does not show it. Integrating over the shift is right.
"""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import logsumexp

from shiftfit import graphs
from shiftfit._compat.pymc import conditional_logp
from shiftfit._compat.pytensor import despite_damaged_cache
from shiftfit.compiled.objective import Batch
from shiftfit.data import ties
from shiftfit.data.groups import Groups
from shiftfit.distributions import bound, likelihoods
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.fitting import covering
from shiftfit.results import cells
from shiftfit.solvers import lattice, quadrature
from shiftfit.solvers.chart import Improper

_DRAWS = 400  # for importance sampling over the other parameters, which one value moves little
_NODES_BELOW, _NODES_BETWEEN = 16, 6  # of Gauss's rule: below the minimum, and from it to the next value
_SDS_BELOW, _SDS_ABOVE = 6, 1e3  # how far the rule reaches, in posterior sds of the shift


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


def by_integration(model: pm.Model, likelihood: Likelihood, posterior: xr.Dataset) -> tuple[np.ndarray, ...]:
    """For a larger model: each draw's density of each minimum with its own shift integrated out, and where it is.

    Importance sampling over these is sound. Nothing if the shift is not a bounded variable plus other terms,
    or if another likelihood bounds it too.
    """
    shift, free, observed = likelihood.law.shift, model.free_RVs, model.rvs_to_values[likelihood.rv]
    bases = [rv for rv in graphs.nearest([shift], free) if bound.is_bounded(rv) and likelihood.bounds_shift]
    if len(bases) != 1 or not all(rv.dtype.startswith("float") for rv in free):
        return ()
    beside = [each.law.shift for each in likelihoods.find_all(model) if each.rv is not likelihood.rv]
    if bases[0] in graphs.nearest(beside, free):
        return ()
    values, at = {rv: rv.type() for rv in free}, free.index(bases[0])
    terms = conditional_logp(values | {likelihood.rv: observed}, warn_rvs=False)
    shifts = (shift + 0 * observed).ravel()
    room_at = graphs.NumpyFunction(free, [likelihood.event_limit.ravel() - shifts, shifts])
    stacked = [cells.pooled(posterior, rv) for rv in free]
    shape, sd = stacked[at].shape[1:], stacked[at].std(axis=0).ravel()

    def moved(draw: list[np.ndarray], by: np.ndarray) -> list[np.ndarray]:
        return [*draw[:at], np.asarray(draw[at] + by.reshape(shape), draw[at].dtype), *draw[at + 1 :]]

    # If the shift is as required, moving element k by k + 1 moves its own values' shifts by just that.
    centre = [np.asarray(each.mean(axis=0)) for each in stacked]
    [usual, before], [_, after] = room_at(*centre), room_at(*moved(centre, np.arange(1.0, sd.size + 1)))
    element = np.rint(after - before).astype(int) - 1
    if not np.allclose(after - before, element + 1, atol=1e-3) or not np.isin(element, range(sd.size)).all():
        return ()
    by_element = Groups.of("", {"value": usual}, element)
    owners, positions = np.array(sorted(by_element.lowest(by_element.columns["value"]).items())).T
    chosen = np.linspace(0, len(stacked[0]) - 1, min(_DRAWS, len(stacked[0]))).astype(int)
    draws = [[np.asarray(each[i]) for each in stacked] for i in chosen]
    outputs = [terms[values[bases[0]]].ravel(), terms[observed].ravel()]
    densities = pm.compile(list(values.values()), outputs, on_unused_input="ignore")
    despite_damaged_cache(lambda: densities(*centre))
    elsewhere = _other_terms(model, likelihood, bases[0])
    lowest, logs = by_element.rows[positions], np.empty((len(draws), len(owners)))
    [counts] = graphs.evaluate(likelihood.observation.counted(1 + 0 * observed).ravel()[lowest])
    for row, draw in zip(logs, draws, strict=True):
        [room, _], first, second = room_at(*draw), np.zeros(sd.size), np.full(sd.size, np.inf)
        first[owners], room[lowest] = room[lowest], np.where(counts > 1, room[lowest], np.inf)
        np.minimum.at(second, element, room)
        first, second = np.minimum(first, second), np.minimum(second, first + _SDS_ABOVE * sd)
        without, with_it = [], []
        stretches = (first, first + _SDS_BELOW * sd, _NODES_BELOW), (second, second - first, _NODES_BETWEEN)
        for top, width, nodes in stretches:
            for node, weight in zip(*np.polynomial.legendre.leggauss(nodes), strict=True):
                root = (node + 1) / 2  # the square of this is the gap, which smooths the density's edge
                prior, each = densities(*moved(draw, top - width * root**2))
                if elsewhere is not None:  # these may couple the elements, so each moves alone
                    prior = prior + [elsewhere(*moved(draw, by)) for by in np.diag(top - width * root**2)]
                of_minimum = each[lowest] / counts
                each[lowest] = np.where(counts > 1, of_minimum, 0.0) * (counts - 1)
                with np.errstate(divide="ignore"):
                    rest = prior + np.bincount(element, each, sd.size) + np.log(weight * width * root)
                without.append(rest[owners])
                with_it.append(rest[owners] + of_minimum)
        row[:] = logsumexp(with_it, axis=0) - logsumexp(without, axis=0)
    return logs, lowest


def _other_terms(model: pm.Model, likelihood: Likelihood, base: Any) -> Any:
    """The potentials and other densities that a shift enters, as a function of the free variables, or None."""
    others = [rv for rv in model.basic_RVs if rv is not base and rv is not likelihood.rv]
    others = [rv for rv in others if base in graphs.nearest(rv.owner.inputs, model.free_RVs)]
    terms = [each for each in model.potentials if base in graphs.nearest([each], model.free_RVs)]
    terms += [
        pm.logp(rv, rv if rv in model.free_RVs else model.rvs_to_values[rv], warn_rvs=False) for rv in others
    ]
    if not terms:
        return None
    values = {rv: rv.type() for rv in model.free_RVs}
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    [total] = graphs.rebuild([sum(each.sum() for each in terms)], values | observed)
    return pm.compile(list(values.values()), total, on_unused_input="ignore")
