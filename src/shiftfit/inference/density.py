"""A model's own log posterior density, rewritten in terms of a kernel's point."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import CheckParameterValue, replace_rvs_by_values
from pytensor.scalar import Sub
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.distributions import bound, graphs
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.inference.variables import Variable, substitutions


def log_density(
    model: pm.Model, likelihoods: Sequence[Likelihood], variables: Sequence[Variable], likelihood_only: bool
) -> tuple[Tensor, list[Tensor]]:
    """The density, and its inputs in the order of `Surface.point`.

    Values up to a shift's cutoff are left out: that is how the minimum is, when the shift sits on it.
    """
    searched, anchors, cutoffs = ([v.value.type() for v in variables] for _ in range(3))
    with_jacobian = pt.dscalar()
    in_values = substitutions(model, variables)
    rvs = model.basic_RVs
    factors = transformed_conditional_logp(rvs, jacobian=False, **in_values)
    if any(variable.transform is not None for variable in variables):
        adjusted = transformed_conditional_logp(rvs, jacobian=True, **in_values)
        factors = [pt.switch(with_jacobian > 0, a, f) for a, f in zip(adjusted, factors, strict=True)]

    shifts = {}
    replaced = dict(zip((variable.value for variable in variables), searched, strict=True))
    for variable, gap, anchor, cutoff in zip(variables, searched, anchors, cutoffs, strict=True):
        if variable.anchor is None:
            continue
        shifts[variable.value], replaced[variable.value] = (anchor, gap), anchor - gap
        for likelihood in likelihoods:
            if graphs.selected_from(likelihood.law.shift) is not variable.rv:
                continue
            parts = [
                graphs.select_like(likelihood.law.shift, variable.rv, part) for part in (anchor, gap, cutoff)
            ]
            position = rvs.index(likelihood.rv)
            if bound.is_bounded(variable.rv) and _is_plain(likelihood):
                [factors[position]] = replace_rvs_by_values([_unmasked(likelihood, *parts)], **in_values)
            else:
                factors[position] = pt.switch(likelihood.event_limit <= parts[2], 0.0, factors[position])

    def rewrite(node: Any, inputs: list[Tensor]) -> Tensor | None:
        if isinstance(node.op, CheckParameterValue):
            return inputs[0] + _penalty(inputs[1:])
        if (
            isinstance(getattr(node.op, "scalar_op", None), Sub)
            and (source := graphs.selected_from(node.inputs[1])) in shifts
        ):
            anchor, gap = (graphs.select_like(node.inputs[1], source, part) for part in shifts[source])
            # The maximum changes nothing, but stops PyTensor from regrouping the sum and losing the gap.
            return pt.maximum(inputs[0] - anchor, -np.finfo(float).max) + gap
        return None

    if likelihood_only:
        factors = factors[len(model.free_RVs) :]
    else:
        factors += replace_rvs_by_values(model.potentials, **in_values)
    total = pt.add(0.0, *(factor.sum() for factor in factors))
    return graphs.rebuild([total], replaced, rewrite)[0], [*searched, *anchors, *cutoffs, with_jacobian]


def _is_plain(likelihood: Likelihood) -> bool:
    how = set(likelihood.observation.present())
    scalars = all(tensor.ndim == 0 for tensor in likelihood.roles.values())
    return not how or (how == {"right"} and scalars and likelihood.values.ndim == 1)


def _unmasked(likelihood: Likelihood, anchor: Tensor, gap: Tensor, cutoff: Tensor) -> Tensor:
    """Events above a bounded shift need no mask, whose derivatives would cost more than the density."""
    law, values, right = likelihood.law, likelihood.values, likelihood.observation.right
    kept = values > cutoff if right is None else (values > cutoff) & pt.eq(right, 0)
    elapsed = (pt.switch(kept, values, values.max()) - anchor).clip(0, np.inf) + gap
    total = (kept * law.family.log_density(elapsed, *law.parameters)).sum()
    if right is not None:
        # Survival can be costly, so it is computed for the censored values alone, and once for a deadline.
        latest = pt.switch(right > 0, values, -np.inf).max()
        count = ((right > 0) & (values < latest)).sum() + 1
        ordered = pt.sort(pt.switch((right > 0) & (values < latest), values, np.inf))
        times = pt.minimum(ordered, pt.maximum(latest, values.min()))
        weights = pt.switch(pt.isinf(ordered), ((right > 0) & pt.eq(values, latest)).sum(), 1.0)
        # Slicing what depends on the point keeps these arrays of one length until they are in the kernel.
        past, weights = (times - anchor)[:count], pt.maximum(weights, pt.minimum(cutoff, 0.0))[:count]
        total += (weights * replace(law, shift=-gap).log_survival(past)).sum()
    return total + _penalty(law.conditions())


def _penalty(conditions: Sequence[Tensor]) -> Tensor:
    """-inf unless all hold. Added rather than switched in, it stays out of the derivatives."""
    return pt.switch(reduce(pt.and_, [pt.all(condition) for condition in conditions]), np.float64(0), -np.inf)
