"""Prior, likelihood and posterior on a grid of two parameters."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import logsumexp

from shiftfit import graphs
from shiftfit.compiled.objective import Batch, Objective, has_flat_priors
from shiftfit.declarations.preparing import prepared_copy
from shiftfit.fitting import modes, posteriors
from shiftfit.messages import check_count
from shiftfit.solvers import grid
from shiftfit.studies import design

_NODES = 60  # for the parameter that is integrated out: a surface is then right to 0.5% of its peak
_ERRORS, _MARGIN = 3, 0.25  # an axis spans the 99% interval or so many standard errors, and a margin


@graphs.in_double_precision()
def surfaces(model: pm.Model, var_names: Any, fixed: Any, limits: Any, points: int) -> xr.Dataset:
    """Each surface in logs, up to a constant. A third free parameter is integrated out over its prior."""
    design.check_size(check_count("points", points, 3) ** 2 * _NODES, f"A grid of {points:,} points a side")
    free = [rv.name for rv in model.free_RVs]
    if unknown := [name for name in (*(var_names or ()), *fixed, *limits) if name not in free]:
        raise ValueError(f'"{unknown[0]}" is not a free parameter. Those are: {", ".join(free)}.')
    model = pm.do(model, {name: np.float64(value) for name, value in fixed.items()}) if fixed else model
    model, _ = prepared_copy(model)
    rest = [name for name in free if name not in fixed]
    shown = list(var_names or rest[:2])
    if len(set(shown) & set(rest)) != 2 or len(shown) != 2 or len(rest) > 3:
        raise ValueError(f"Surfaces show two parameters and integrate out one more. Free: {', '.join(rest)}.")

    objective = Objective(model)
    names = [variable.rv.name for variable in objective.variables]
    axes = {}
    log_widths: Any = 0.0
    for name, (span, ends) in zip(names, _spans(objective.batch()), strict=True):
        if name in shown:
            low, high = limits.get(name, span)
            axes[name] = np.linspace(low, high, 2 * points + 1)[1::2]
        else:  # the nodes crowd towards the top, where a shift has its pole
            low, high = np.clip(span + np.ptp(span) * np.array([-1, 1]), *ends)
            edges = high - (high - low) * np.linspace(1, 0, _NODES + 1) ** (3 if high == ends[1] else 1)
            axes[name], log_widths = (edges[1:] + edges[:-1]) / 2, np.log(np.diff(edges))
    nodes, hidden = grid.points_of(list(axes.values())), [name for name in names if name not in shown]
    order = [names.index(name) for name in shown + hidden]

    def on_grid(factors: list[str]) -> np.ndarray:
        problem = Objective(model, factors=factors).batch().problem(order=0)
        logs = grid.log_densities(problem, nodes, bounded=factors != priors)
        return logs.reshape(list(map(len, axes.values()))).transpose(order).reshape(points, points, -1)

    priors = [*shown, *(potential.name for potential in model.potentials)]
    prior, likelihood = on_grid(priors), on_grid([*hidden, *(rv.name for rv in model.observed_RVs)])
    logs = {
        "prior": prior[..., prior.shape[-1] // 2],
        "likelihood": logsumexp(likelihood + log_widths, axis=-1),
        "posterior": logsumexp(prior + likelihood + log_widths, axis=-1),
    }
    labels = objective.likelihoods[0].law.family.LABELS
    titles = {name: labels[role] for role, name in objective.role_names.items() if role in labels}
    coords = {name: (name, axes[name], {"label": titles.get(name, name)}) for name in shown}
    return xr.Dataset({name: (shown, values) for name, values in logs.items()}, coords)


def _spans(batch: Batch) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each parameter: where its posterior lies, with a margin, and its limits."""
    [ends], names = batch.limits(), [variable.rv.name for variable in batch.objective.variables]
    improper = has_flat_priors(batch.objective.model) and len(names) > 2
    if estimates := None if improper else posteriors.by_quadrature(batch, [0], 1, 0).get("estimates"):
        spans = np.array([estimates[name][0, -3:-1] for name in names])
    else:
        centre, error = np.array(list(map(modes.modes(batch)["estimates"].get, names)))[:, 0].T
        spans = centre[:, None] + error[:, None] * [-_ERRORS, _ERRORS]
    if not np.isfinite(spans).all():
        raise ValueError("The posterior is improper and has no mode. Use proper priors, or fix a parameter.")
    spans += np.ptp(spans, axis=1)[:, None] * [-_MARGIN, _MARGIN]
    # The margin may pass a prior's limit, so that the limit shows, but a positive parameter stays positive.
    spans[:, 0] = np.where(ends[:, 0] >= 0, np.maximum(spans[:, 0], 0), spans[:, 0])
    return list(zip(spans, ends, strict=True))
