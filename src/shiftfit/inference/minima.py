"""The leave-one-out density of each shift's smallest value.

Without that value the shift can go where no draw has been, so importance sampling from the draws is wrong,
and its diagnostic does not show it. Integrating over the shift is right.
"""

from functools import partial

import numpy as np
import pymc as pm
import xarray as xr
from pymc.logprob.basic import conditional_logp
from pytensor.graph import ancestors
from scipy.special import logsumexp

from shiftfit.distributions import bound, graphs
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.distributions.numeric import NumpyFunction
from shiftfit.inference import quadrature, screening, transport
from shiftfit.inference.objective import Objective
from shiftfit.inference.problem import Problem

_DRAWS, _NODES_BELOW, _NODES_BETWEEN = 400, 16, 6


def by_evidence(
    objective: Objective, problem: Problem, limits: np.ndarray, log_evidence: float | None, order: int
) -> float:
    """The evidence with the minimum over that without it, under the same priors. NaN where none is needed."""
    parameters = problem.parameters.copy()
    [axis] = np.flatnonzero(parameters["bounded"][0])
    first, second, third = np.partition(np.append(limits, [np.inf, np.inf]), [0, 1, 2])[:3]
    if not first < second < np.inf:  # a tie leaves the bound where it was
        return np.nan
    p = parameters[0, axis]
    p["anchor"], p["cutoff"], p["high"] = second, first, p["high"] + (second - first)
    # Without the minimum the next values may tie. Staying below their step of rounding keeps that proper.
    exact = objective.likelihoods[0].observation.resolution is None
    margin = screening.step_of(limits) / 2 if exact and second == third else 0.0
    p["low"] = max(p["clearance"] + (second - first), margin)
    # Beyond an isolated minimum the peak is near the second value; the search goes down from there if not.
    p["start"] = p["low"] + min(p["start"], (p["high"] - p["low"]) / 2)
    with_it = _log_evidence(objective, problem, order) if log_evidence is None else log_evidence
    return with_it - _log_evidence(objective, Problem(problem.work, problem.ends, parameters), order)


def _log_evidence(objective: Objective, problem: Problem, order: int) -> float:
    if (charted := transport.chart(objective.kernel(2), problem)) is None:
        return np.inf  # without the minimum, nothing would have predicted it
    group = problem.work[0], problem.ends, problem.parameters[0]
    evaluate = partial(transport.log_densities, objective.kernel(order).address, *group, *charted)
    return quadrature.log_evidence(evaluate, quadrature.rule_for(problem.parameters[0], charted[1]))


def by_integration(model: pm.Model, likelihood: Likelihood, posterior: xr.Dataset) -> xr.Dataset | None:
    """For a larger model: each draw's density of each minimum, with that value's own shift integrated out.

    Importance sampling over these is sound. None if the shift is not a bounded variable plus other terms.
    """
    shift, free = likelihood.law.shift, model.free_RVs
    bases = [rv for rv in ancestors([shift], blockers=free) if rv in free and bound.is_bounded(rv)]
    if len(bases) != 1 or any(rv.name not in posterior or rv.dtype != "float64" for rv in free):
        return None
    [base], values = bases, {rv: rv.type() for rv in free}
    at = free.index(base)
    terms = conditional_logp(values | {likelihood.rv: model.rvs_to_values[likelihood.rv]}, warn_rvs=False)
    log_likelihood = terms[model.rvs_to_values[likelihood.rv]]
    [limits] = graphs.evaluate(likelihood.event_limit.ravel())
    densities = pm.compile(
        list(values.values()), [terms[values[base]].ravel(), log_likelihood.ravel()], on_unused_input="ignore"
    )
    shifts_at = NumpyFunction(
        list(values.values()), graphs.rebuild([(shift + 0 * likelihood.values).ravel()], values)
    )

    stacked = [posterior[rv.name].values.reshape(-1, *posterior[rv.name].shape[2:]) for rv in free]
    draws = [
        [np.asarray(each[i]) for each in stacked]
        for i in np.linspace(0, len(stacked[0]) - 1, min(_DRAWS, len(stacked[0]))).astype(int)
    ]
    shape, count = stacked[at].shape[1:], stacked[at][0].size

    def moved(draw: list[np.ndarray], by: np.ndarray) -> list[np.ndarray]:
        return [*draw[:at], np.asarray(draw[at] + by.reshape(shape)), *draw[at + 1 :]]

    # Moving element k by k + 1 shows which values it belongs to.
    centre = [np.asarray(each.mean(axis=0)) for each in stacked]
    [unit], [probe] = shifts_at(*centre), shifts_at(*moved(centre, np.arange(1.0, count + 1)))
    usual = limits - unit
    element = np.rint(probe - unit).astype(int) - 1
    if not np.allclose(probe - unit, element + 1, atol=1e-3) or not np.isin(element, np.arange(count)).all():
        return None
    order = np.lexsort([usual, element])
    lowest = order[np.flatnonzero(np.diff(element[order], prepend=-1))]
    lowest = lowest[np.isfinite(usual[lowest])]
    owners, sd = element[lowest], stacked[at].std(axis=0).ravel()

    found = np.empty((len(draws), len(lowest)))
    for row, draw in zip(found, draws, strict=True):
        room = limits - shifts_at(*draw)[0]
        first, second = np.zeros(count), np.full(count, np.inf)
        first[owners], room[lowest] = room[lowest], np.inf
        np.minimum.at(second, element, room)
        first, second = np.minimum(first, second), np.minimum(second, first + 1e3 * sd)
        without, with_it = [], []
        for top, width, nodes in (
            (first, first + 6 * sd, _NODES_BELOW),
            (second, second - first, _NODES_BETWEEN),
        ):
            for node, weight in zip(*np.polynomial.legendre.leggauss(nodes), strict=True):
                root = (node + 1) / 2  # the square of this is the gap, which smooths the density's edge
                prior, each = densities(*moved(draw, top - width * root**2))
                own, each[lowest] = each[lowest], 0.0
                with np.errstate(divide="ignore"):
                    rest = (prior + np.bincount(element, each, count) + np.log(weight * width * root))[owners]
                without.append(rest)
                with_it.append(rest + own)
        row[:] = logsumexp(with_it, axis=0) - logsumexp(without, axis=0)
    return xr.Dataset({"log_density": (("sample", "minimum"), found), "position": ("minimum", lowest)})
