"""Prior, likelihood and posterior on a grid of two parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import CheckParameterValue, replace_rvs_by_values
from scipy.special import logsumexp

from shiftfit.declarations.files import Declaration
from shiftfit.distributions import checks, graphs, likelihoods
from shiftfit.inference import grid, groups, methods, plan, screening
from shiftfit.inference.objective import Objective
from shiftfit.studies import design

_NODES = 60  # for the parameter that is integrated out


def declared_on(values: Any, declare: Declaration) -> pm.Model:
    """The model of one sample, as rounded if its minimum is tied."""
    y = checks.as_numbers(values, "y")
    model = plan.declare_model(declare, [], [y])
    [step] = screening.steps_of_tied_groups(groups.split(*groups.as_frame(y, None), [], {}))
    if step > 0 and all(found.observation.resolution is None for found in likelihoods.find_all(model)):
        model = plan.declare_model(declare, ["resolution"], [y, step])
    return model


def surfaces(
    model: pm.Model,
    var_names: Sequence[str] | None,
    fixed: Mapping[str, float],
    limits: Mapping[str, Any],
    points: int,
) -> xr.Dataset:
    """Each surface in logs, up to a constant. A third free parameter is integrated out over its prior."""
    design.check_size(
        checks.count("points", points, least=3) ** 2 * _NODES, f"A grid of {points:,} points a side"
    )
    free = [rv.name for rv in model.free_RVs]
    if unknown := [name for name in (*(var_names or ()), *fixed, *limits) if name not in free]:
        raise ValueError(f'"{unknown[0]}" is not a free parameter. Those are: {", ".join(free)}.')
    model = pm.do(model, {name: np.float64(value) for name, value in fixed.items()}) if fixed else model
    found = likelihoods.prepare(model)
    rest = [name for name in free if name not in fixed]
    shown = list(var_names or rest[:2])
    if len(set(shown) & set(rest)) != 2 or len(shown) != 2 or len(rest) > 3:
        raise ValueError(
            f"Surfaces show two free parameters, and integrate out at most one. Free here: {', '.join(rest)}."
        )

    objective = Objective(model, found)
    names = [variable.rv.name for variable in objective.variables]
    axes = {}
    log_widths: Any = 0.0
    for name, (span, ends) in zip(names, _spans(objective), strict=True):
        if name in shown:
            low, high = limits.get(name, span)
            axes[name] = np.linspace(low, high, 2 * points + 1)[1::2]
        else:  # the nodes crowd towards the top, where a shift has its pole
            low, high = np.clip(span + np.ptp(span) * np.array([-1, 1]), *ends)
            edges = high - (high - low) * np.linspace(1, 0, _NODES + 1) ** (3 if high == ends[1] else 1)
            axes[name], log_widths = (edges[1:] + edges[:-1]) / 2, np.log(np.diff(edges))
    nodes, hidden = grid.points_of(list(axes.values())), [name for name in names if name not in shown]
    order = [names.index(name) for name in shown + hidden]

    def on_grid(values: np.ndarray) -> np.ndarray:
        values = np.where(np.isnan(values), -np.inf, np.broadcast_to(values, len(nodes)))
        return (
            values.reshape([len(axis) for axis in axes.values()]).transpose(order).reshape(points, points, -1)
        )

    alone = Objective(model, found, likelihood_only=True)
    log_priors = _log_priors(model, nodes)
    likelihood = on_grid(
        grid.log_densities(alone, alone.problem(), nodes)[0] + sum(log_priors.pop(n) for n in hidden)
    )
    prior = on_grid(np.asarray(sum(log_priors.values())))
    logs = {
        "prior": prior[..., prior.shape[-1] // 2],
        "likelihood": logsumexp(likelihood + log_widths, axis=-1),
        "posterior": logsumexp(prior + likelihood + log_widths, axis=-1),
    }
    labels = found[0].law.family.LABELS
    titles = {name: labels[role] for role, name in objective.role_names.items() if role in labels}
    coords = {name: (name, axes[name], {"label": titles.get(name, name)}) for name in shown}
    return xr.Dataset({name: (shown, values) for name, values in logs.items()}, coords)


def _log_priors(model: pm.Model, nodes: np.ndarray) -> dict[str, np.ndarray]:
    values = {rv: rv.type() for rv in model.free_RVs}
    terms = conditional_logp(values)
    factors = {rv.name: terms[value] for rv, value in values.items()}
    potentials = replace_rvs_by_values(model.potentials, rvs_to_values=model.rvs_to_values | values)
    factors |= {
        potential.name: term.sum() for potential, term in zip(model.potentials, potentials, strict=True)
    }
    unchecked = graphs.rebuild(
        list(factors.values()),
        {},
        lambda node, inputs: inputs[0] if isinstance(node.op, CheckParameterValue) else None,
    )
    return dict(
        zip(factors, graphs.batched_function(list(values.values()), unchecked)(*nodes.T), strict=True)
    )


def _spans(objective: Objective) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each parameter: where its posterior lies, with a margin, and its limits."""
    problem = objective.problem()
    [ends] = grid.limits(problem)
    estimates = {}
    if not (objective.all_flat and objective.size > 2):
        estimates = methods.integrals(
            objective, problem, [], np.random.SeedSequence(0), chains=1, draws=0
        ).estimates
    if estimates:
        spans = np.array([estimates[v.rv.name][0, -3:-1] for v in objective.variables])
    else:
        modes = methods.modes(objective, objective.problem(), []).estimates
        centre, error = np.array([modes[v.rv.name][0] for v in objective.variables]).T
        spans = centre[:, None] + 3 * error[:, None] * [-1, 1]
    if not np.isfinite(spans).all():
        raise ValueError(
            "The posterior is improper and has no interior mode. Use proper priors, or fix a parameter."
        )
    spans += np.ptp(spans, axis=1)[:, None] * [-0.25, 0.25]
    # The margin may pass a prior's limit, so that the limit shows, but a positive parameter stays positive.
    spans[:, 0] = np.where(ends[:, 0] >= 0, np.maximum(spans[:, 0], 0), spans[:, 0])
    return list(zip(spans, ends, strict=True))
