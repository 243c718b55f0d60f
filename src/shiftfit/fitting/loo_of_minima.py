"""The leave-one-out density of each shift's smallest value, in a model too large for `loo_of_minimum`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import logsumexp

from shiftfit import graphs
from shiftfit._compat.pymc import CheckParameterValue, conditional_logp
from shiftfit._compat.pytensor import despite_damaged_cache
from shiftfit.cores import available_cores
from shiftfit.data.groups import Groups
from shiftfit.distributions import bound, likelihoods
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.results import cells, fitted_laws

_DRAWS = 400  # for importance sampling over the other parameters, which one value moves little
_NODES_BELOW, _NODES_BETWEEN = 16, 6  # of Gauss's rule: below the minimum, and from it to the next value
_SDS_BELOW, _SDS_ABOVE = 6, 1e3  # how far the rule reaches, in posterior sds of the shift
_LEAST_DRAWS, _VALUES_AT_ONCE = 8, 600_000  # in one block: a register's worth, or 5 MB
_one_at_a_time = threading.Lock()  # a compiled PyTensor function keeps its state in itself


def by_integration(model: pm.Model, likelihood: Likelihood, posterior: xr.Dataset) -> tuple[np.ndarray, ...]:
    """Each draw's density of each minimum with its own shift integrated out, and where that minimum is.

    Importance sampling over these is sound. Nothing if the shift is not a bounded variable plus other terms,
    or if another likelihood bounds it too.
    """
    shift, free = likelihood.law.shift, model.free_RVs
    bases = [rv for rv in graphs.nearest([shift], free) if bound.is_bounded(rv) and likelihood.bounds_shift]
    if len(bases) != 1 or not all(rv.dtype.startswith("float") for rv in free):
        return ()
    beside = [each.law.shift for each in likelihoods.find_all(model) if each.rv is not likelihood.rv]
    if (base := bases[0]) in graphs.nearest(beside, free):
        return ()
    stacked = {rv: cells.pooled(posterior, rv) for rv in free}
    if (found := _elements(likelihood, base, stacked)) is None:
        return ()
    (element, room), sd = found, stacked[base].std(axis=0).reshape(-1, 1)
    chosen = np.linspace(0, len(stacked[base]) - 1, min(_DRAWS, len(stacked[base]))).astype(int)
    draws = {rv: each[chosen] for rv, each in stacked.items()}

    columns = np.broadcast_arrays(*graphs.evaluate(*likelihood.columns.values()))
    cell = graphs.equal_elements(list(likelihood.roles.values()), shape := columns[0].shape)
    by_element = Groups.of(
        "", dict(zip(likelihood.columns, map(np.ravel, columns), strict=True)), element, len(sd)
    )
    owners, lowest = np.array(sorted(by_element.lowest(room[by_element.rows]).items())).T
    firsts, cell, log_prior = (
        np.unique(cell, return_index=True)[1],
        cell[by_element.rows],
        _log_prior(model, likelihood, base),
    )

    def of_some(some: np.ndarray) -> np.ndarray:
        own = {rv: each[some] for rv, each in draws.items()}
        dataset = xr.Dataset({rv.name: (cells.dims_of(rv), each[None]) for rv, each in own.items()})
        roles = cells.draws_of(model, list(likelihood.roles.values()), dataset, shape, firsts)[:, 0]
        parameters = dict(zip(likelihood.roles, np.ascontiguousarray(roles.swapaxes(1, 2)), strict=True))
        moves, log_weights = _nodes(by_element, lowest, owners, parameters["alpha"][cell], sd)
        rest, of_minimum = _log_likelihoods(likelihood, by_element, cell, lowest, owners, parameters, moves)
        rest += (log_prior(own, moves) + log_weights)[:, owners]
        return (logsumexp(rest + of_minimum, axis=0) - logsumexp(rest, axis=0)).T

    at_once = _LEAST_DRAWS * max(1, _VALUES_AT_ONCE // _LEAST_DRAWS // len(cell))
    first, *others = np.array_split(np.arange(len(chosen)), -(-len(chosen) // at_once))
    logs = [of_some(first)]  # which compiles what the threads need
    with ThreadPoolExecutor(available_cores()) as pool:
        return np.vstack([*logs, *pool.map(of_some, others)]), by_element.rows[lowest]


def _elements(
    likelihood: Likelihood, base: Any, stacked: dict[Any, np.ndarray]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The element of the bounded variable that moves each value's shift, and how far above its shift the value lies."""
    shifts = (likelihood.law.shift + 0 * likelihood.values).ravel()
    room_at = graphs.NumpyFunction(list(stacked), [likelihood.event_limit.ravel() - shifts, shifts])
    centre = {rv: each.mean(axis=0) for rv, each in stacked.items()}
    # If the shift is as required, moving element k by k + 1 moves its own values' shifts by just that.
    moves = np.arange(1.0, centre[base].size + 1).reshape(centre[base].shape)
    [room, before], [_, after] = (
        room_at(*centre.values()),
        room_at(*(centre | {base: centre[base] + moves}).values()),
    )
    element = np.rint(after - before).astype(int) - 1
    is_sum = np.allclose(after - before, element + 1, atol=1e-3) and np.isin(element, range(moves.size)).all()
    return (element, room) if is_sum else None


@np.errstate(divide="ignore")
def _nodes(
    groups: Groups, lowest: Any, owners: Any, shifts: np.ndarray, sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far each element is moved, and the log of that move's weight, as (node, element, draw)."""
    room, first = groups.rounded_limits[:, None] - shifts, np.zeros((len(groups), shifts.shape[1]))
    first[owners], room[lowest] = (
        room[lowest],
        np.where(groups.counts[lowest, None] > 1, room[lowest], np.inf),
    )
    second = np.full(first.shape, np.inf)
    second[groups.sizes > 0] = np.minimum.reduceat(room, groups.edges[:-1][groups.sizes > 0])
    first, second = np.minimum(first, second), np.minimum(second, first + _SDS_ABOVE * sd)
    moves, log_weights = [], []
    for top, width, count in (
        (first, first + _SDS_BELOW * sd, _NODES_BELOW),
        (second, second - first, _NODES_BETWEEN),
    ):
        nodes, weights = (each[:, None, None] for each in np.polynomial.legendre.leggauss(count))
        root = (nodes + 1) / 2  # the square of this is the gap, which smooths the density's edge
        moves.append(top - width * root**2)
        log_weights.append(np.log(weights * width * root))
    return np.concatenate(moves), np.concatenate(log_weights)


def _log_likelihoods(
    likelihood: Likelihood,
    groups: Groups,
    cell: Any,
    lowest: Any,
    owners: Any,
    parameters: Any,
    moves: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Of each owner's values without one at its minimum, and of that one, as (node, owner, draw)."""
    columns = {name: column for name, column in groups.columns.items() if name != "count"}
    element, filled = np.zeros(len(parameters["alpha"]), int), groups.sizes > 0
    element[cell] = groups.spread(np.arange(len(groups)))
    counts, rest, of_minimum = groups.counts[:, None], [], []
    for move in moves:
        moved = parameters | {"alpha": parameters["alpha"] + move[element]}
        each = fitted_laws.at_each_draw(likelihood.law.family.NAME, columns, cell, moved)
        of_minimum.append(each[lowest])
        each *= counts if "count" in groups.columns else 1.0
        each[lowest] = np.where(counts[lowest] > 1, of_minimum[-1], 0.0) * (counts[lowest] - 1)
        rest.append(np.add.reduceat(each, groups.edges[:-1][filled])[filled.cumsum()[owners] - 1])
    return np.array(rest), np.array(of_minimum)


def _log_prior(model: pm.Model, likelihood: Likelihood, base: Any) -> Any:
    """A function of some draws and `_nodes`' moves: all else in the log density that each element's move changes."""
    values = {rv: rv.type() for rv in model.free_RVs}
    terms = conditional_logp(values | {likelihood.rv: model.rvs_to_values[likelihood.rv]}, warn_rvs=False)
    [own] = graphs.rebuild([terms[values[base]].ravel()], {}, _unchecked)
    of_base, elsewhere = (
        graphs.batched_function(list(values.values()), [own], axes=2),
        _other_terms(model, likelihood, base),
    )

    def function(draws: dict[Any, np.ndarray], moves: np.ndarray) -> np.ndarray:
        moved = draws[base] + moves.swapaxes(1, 2).reshape(len(moves), *draws[base].shape)
        logs = of_base(*(moved if rv is base else each[None] for rv, each in draws.items()))[0].swapaxes(
            -1, -2
        )
        logs = np.array(np.broadcast_to(logs, moves.shape))
        for node, element, draw in np.ndindex(moves.shape) if elsewhere else ():
            point = {rv: np.array(each[draw]) for rv, each in draws.items()}
            # These terms may couple the elements, so each moves alone.
            point[base].flat[element] += moves[node, element, draw]
            with _one_at_a_time:
                logs[node, element, draw] += despite_damaged_cache(partial(elsewhere, *point.values()))
        return logs

    return function


def _unchecked(node: Any, inputs: list[Any]) -> Any:
    return inputs[0] if isinstance(node.op, CheckParameterValue) else None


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
    if not graphs.nearest([total], [values[base]]):  # as where it only guides a sampler's coordinates
        return None
    return pm.compile(list(values.values()), total, on_unused_input="ignore")
