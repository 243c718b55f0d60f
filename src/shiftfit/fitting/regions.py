"""The region round each mode as a result stores it, with a tangent for whatever is derived from the variables."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from shiftfit import graphs
from shiftfit.compiled.objective import Batch, Objective, has_flat_priors
from shiftfit.results import cells, intervals
from shiftfit.results.parts import part_name
from shiftfit.results.writer import Arrays, Fitted
from shiftfit.solvers import region, search_state

_STEP, _LEAST_STEP = 1e-5, 1e-8  # for a slope: in a variable's sd at a node, and as a share of its size
_MOST_TERMS = 20_000_000  # in one group's tangents, 160 MB. Past that, what is derived gets no interval.


def around(batch: Batch, modes: np.ndarray, with_cells: bool = False) -> Fitted:
    """`with_cells` adds the family's parameters in each cell of a model."""
    objective, problem = batch.objective, batch.problem()
    # Where most units still run, the shape and the scale lie along a thin curve.
    is_bent = any(each.observation.right is not None for each in objective.likelihoods)
    flat, shifts_first = has_flat_priors(objective.model), _shifts_come_first(objective)
    found = region.find_regions(problem, modes, flat, shifts_first, is_bent)
    links, slots = _links(found.states), found.states["slot"][0]
    stored = {
        "score": found.scores,
        "frame": found.frames[..., ::-1, ::-1],
        "layer": found.layers[:, ::-1, :, ::-1, ::-1].astype(np.float32),
        "by_mass": found.by_mass.astype(np.int8),
        "link": links.swapaxes(0, 1)[..., ::-1],
    }
    fitted = {"region": stored}
    nodes = intervals.Region(found.scores, found.frames, found.layers, found.by_mass, links)
    most = _MOST_TERMS // (found.scores.shape[1] * (objective.size + 2))

    def report(values: np.ndarray) -> Arrays:
        return batch.report(problem.declared(values[..., np.argsort(slots)]))

    def derived(values: np.ndarray) -> Arrays:
        return {name: each for name, each in report(values).items() if name in varying}

    def of_cells(roles: Any, shape: cells.Shape, first: np.ndarray, values: np.ndarray) -> Arrays:
        draws = {
            rv.name: xr.Variable(cells.dims_of(rv), report(values)[rv.name])
            for rv in objective.model.free_RVs
        }
        by_role = cells.draws_of(objective.model, list(roles.values()), xr.Dataset(draws), shape, first)
        return dict(zip(roles, by_role, strict=True))

    if varying := objective.derived.keys() - set(fixed_names(objective)):
        sizes = {name: each[0].size for name, each in batch.take([0]).report(modes[:1, None]).items()}
        varying = {name for name in varying if sizes[name] <= most}
    if varying:
        fitted["tangents"] = _tangents(nodes, derived)
    for number, likelihood in enumerate(objective.likelihoods if with_cells else ()):
        roles, shape = likelihood.roles, graphs.evaluate(likelihood.values)[0].shape
        if len(first := cells.find(objective.model, likelihood, shape)[1]) <= most:
            part = part_name("cell_tangents", number, len(objective.likelihoods))
            fitted[part] = _tangents(nodes, partial(of_cells, roles, shape, first))
    return fitted


def labels(objective: Objective) -> dict[str, Any]:
    """The variable and the element that each stored coordinate stands for, and the names that are fixed."""
    ordered = sorted(
        objective.variables, key=lambda variable: variable.anchor is None and _shifts_come_first(objective)
    )
    elements = [(each.rv.name, i) for each in ordered for i in range(each.place.stop - each.place.start)]
    return {"variables": elements, "fixed": fixed_names(objective)}


def fixed_names(objective: Objective) -> list[str]:
    return [name for name, tensor in objective.derived.items() if not graphs.is_random(tensor)]


def _shifts_come_first(objective: Objective) -> bool:
    """The first coordinate is followed best. A location that bounds nothing needs that less than a width."""
    return any(each.law.family.BOUNDED for each in objective.likelihoods)


def _links(states: np.ndarray) -> np.ndarray:
    """As (link, origin and unit; group; coordinate). A shift's coordinate is that of its gap."""
    kind, is_shift = states["kind"], ~np.isnan(states["anchor"])
    is_linear, is_between = kind == search_state.LINEAR, kind == search_state.BETWEEN
    link = np.select([is_linear, is_between], [intervals.IDENTITY, intervals.LOGISTIC], intervals.EXPONENTIAL)
    origin = np.where(is_between, states["low"], states["origin"])
    unit = np.select([is_between, kind == search_state.BELOW], [states["high"] - states["low"], -1.0], 1.0)
    return np.array(
        [link, np.where(is_shift, states["anchor"] - origin, origin), np.where(is_shift, -unit, unit)]
    )


def _tangents(nodes: intervals.Region, evaluate: Callable[[np.ndarray], Arrays]) -> Arrays:
    """As (group, node, term, ...). Of a sum and a product, each takes the form that is truer one sd away."""
    centres, roots = nodes.frames[:, None, :, -1], nodes.frames[:, None, :, :-1]
    groups, _, count, size = centres.shape
    with np.errstate(all="ignore"):
        (at, slopes), away = nodes.values(centres), nodes.values(centres + roots.sum(axis=3) / size**0.5)[0]
        steps = np.maximum(_STEP * np.abs(slopes) * np.linalg.norm(roots, axis=3), _LEAST_STEP * np.abs(at))
        steps = np.where(steps > 0, steps, _LEAST_STEP)
        moved = at[..., None, :] + steps[..., None] * np.eye(size)
        points = np.concatenate([at[..., None, :], away[..., None, :], moved], axis=3)
        positive, tangents = intervals.is_positive(nodes.links)[:, None, None], {}
        for name, values in evaluate(points.reshape(groups, -1, size)).items():
            terms = np.moveaxis(values.reshape(groups, count, size + 2, -1), 3, 1).copy()
            truth = terms[..., 1].copy()
            terms[..., 2:] = (terms[..., 2:] - terms[..., :1]) / steps
            errors = []
            for is_product in (0.0, 1.0):
                terms[..., 1] = is_product
                errors.append(np.abs(intervals.tangent(terms, at, positive, away)[0] - truth))
            terms[..., 1] = errors[1] < errors[0]
            terms[..., 2:] = terms[..., :1:-1].copy()
            tangents[name] = np.moveaxis(terms, 1, 3).reshape(groups, count, size + 2, *values.shape[2:])
    return tangents
