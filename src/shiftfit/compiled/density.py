"""A model's own log posterior density, rewritten in terms of a kernel's point."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.scalar import Sub
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat.pymc import CheckParameterValue, replace_rvs_by_values, transformed_conditional_logp
from shiftfit.compiled import packing
from shiftfit.compiled.layout import Point
from shiftfit.compiled.variables import Variable, substitutions
from shiftfit.distributions import bound, vague_priors
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.distributions.observation import Observation
from shiftfit.distributions.wrapped_prior import declared_prior

_ROUNDINGS = 256  # by which a link and its inverse may miss the smallest value
_FAR_BELOW = np.float64(1e100)  # stands for no cutoff, as a slope of 0 would turn -inf into NaN


def log_factors(
    model: pm.Model, likelihoods: Sequence[Likelihood], variables: Sequence[Variable]
) -> tuple[dict[str, Tensor], Point]:
    """Each variable's and each potential's part of the log density, and the inputs of those."""
    values, anchors, cutoffs = ([variable.value.type() for variable in variables] for _ in range(3))
    point, in_values = Point(values, anchors, cutoffs, pt.dscalar()), substitutions(model, variables)
    rvs = model.basic_RVs
    factors = transformed_conditional_logp(rvs, jacobian=False, **in_values)
    if any(variable.transform is not None for variable in variables):
        adjusted = transformed_conditional_logp(rvs, jacobian=True, **in_values)
        factors = [pt.switch(point.with_jacobian > 0, *pair) for pair in zip(adjusted, factors, strict=True)]
    shifts = {variable.rv: i for i, variable in enumerate(variables) if variable.anchor is not None}
    others = dict(zip(model.potentials, model.potentials, strict=True))
    for each in likelihoods:
        others[each.rv] = _summed(each, *_cutoff(each, variables, cutoffs))
    named = dict(zip(rvs, factors, strict=True))
    for variable, value in zip(variables, values, strict=True):
        gap, prior = value if bound.is_bounded(variable.rv) else None, declared_prior(variable.rv)
        if variable.transform is None:
            own = vague_priors.log_density(prior, variable.value, 1 - point.with_jacobian, gap)
            named[variable.rv] = named[variable.rv] if own is None else own
    named |= zip(others, replace_rvs_by_values(list(others.values()), **in_values), strict=True)

    replaced = {variable.value: value for variable, value in zip(variables, values, strict=True)}
    gaps = {variables[i].value: (anchors[i], values[i]) for i in shifts.values()}

    def rewrite(node: Any, inputs: list[Tensor]) -> Tensor | None:
        if isinstance(node.op, CheckParameterValue):
            return inputs[0] + _penalty(inputs[1:])
        is_difference = isinstance(getattr(node.op, "scalar_op", None), Sub)
        for side in (1, 0) if is_difference else ():
            if (shift := graphs.selected_from(node.inputs[side])) in gaps:
                anchor, gap = (graphs.select_like(node.inputs[side], part) for part in gaps[shift])
                # The maximum changes nothing, but stops PyTensor from regrouping the sum and losing the gap.
                beyond = pt.maximum(inputs[1 - side] - anchor, np.finfo(float).min) + gap
                return beyond if side else -beyond
        return None

    replaced |= {shift: anchor - gap for shift, (anchor, gap) in gaps.items()}
    totals = graphs.rebuild([factor.sum() for factor in named.values()], replaced, rewrite)
    return {rv.name: total for rv, total in zip(named, totals, strict=True)}, point


def _cutoff(
    likelihood: Likelihood, variables: Sequence[Variable], cutoffs: Any
) -> tuple[Tensor | None, bool]:
    """Each value's shift at its variable's cutoff, and whether the shift is surely below every value."""
    shift = likelihood.law.shift
    used = graphs.nearest([shift], [variable.rv for variable in variables])
    for variable, cutoff in zip(variables, cutoffs, strict=True):
        if variable.anchor is None or variable.transform is not None or used != [variable.rv]:
            continue
        if graphs.selected_from(shift) is variable.rv:
            is_below = bound.is_bounded(variable.rv) and likelihood.bounds_shift
            return graphs.select_like(shift, cutoff), is_below
        [at_cutoff] = graphs.rebuild([shift], {variable.rv: pt.maximum(cutoff, -_FAR_BELOW)})
        return at_cutoff + _ROUNDINGS * bound.ROUNDING * abs(at_cutoff), False
    return None, False


def _summed(likelihood: Likelihood, cutoff: Tensor | None, is_below: bool) -> Tensor:
    """The log likelihood without the values up to `cutoff`: a shift that sits on its minimum leaves that out."""
    law, observation, values = likelihood.law, likelihood.observation, likelihood.values
    # Where values share their parameters, each kind gets a sum over its own distinct rows.
    by_kind = values.ndim == 1 and not any(each.ndim for each in likelihood.roles.values())
    by_kind &= not graphs.is_random(*_by_row(observation).values())
    if is_below:
        law = replace(law, below_values=by_kind or not observation.present())
    total = _penalty(law.conditions() + observation.conditions())
    for kind in range(observation.kinds) if by_kind else [None]:
        some, of_some = (values, observation) if kind is None else _of_kind(values, observation, kind)
        kept = np.True_ if cutoff is None else of_some.event_limit(some) > cutoff
        if law.below_values and not kind:
            some = pt.switch(kept, some, values.max())  # what is masked is differentiated too
        terms = of_some.log_likelihood(law, some) if kind is None else of_some.terms(law, some)[-1]
        total += pt.switch(kept, of_some.counted(terms), 0.0).sum()
    return total


def _by_row(observation: Observation) -> dict[str, Tensor]:
    return {name: field for name, field in observation.present().items() if not all(field.broadcastable)}


def _of_kind(values: Tensor, observation: Observation, kind: int) -> tuple[Tensor, Observation]:
    """The distinct values of one kind, and how they were observed."""
    weights = pt.eq(observation.kind_of(values), kind) if observation.kinds > 1 else pt.ones(1, "bool")
    alone = replace(observation.of_kind(kind), count=None)
    weights = (
        weights if observation.count is None else pt.broadcast_to(observation.counted(weights), values.shape)
    )
    counts, some, *rows = packing.Pack()(weights, values, *_by_row(alone).values())
    return some, replace(alone, count=counts, **dict(zip(_by_row(alone), rows, strict=True)))


def _penalty(conditions: Sequence[Tensor]) -> Tensor:
    """-inf unless all hold. Added rather than switched in, it stays out of the derivatives."""
    return pt.switch(reduce(pt.and_, map(pt.all, conditions)), np.float64(0), -np.inf)
