"""Priors as text."""

import inspect

import numpy as np
import pymc as pm
from pytensor.graph import Constant, ancestors
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families, graphs
from shiftfit._compat.pymc import TruncatedRV, continuous, title_of
from shiftfit.distributions.op import ShiftedRV
from shiftfit.distributions.vague_priors import ThresholdRV
from shiftfit.distributions.wrapped_prior import declared_prior


def describe(prior: Tensor) -> str:
    """Such as `Gamma(alpha=2, scale=200)`. The names matter: PyMC keeps a rate as a scale."""
    prior = declared_prior(prior)
    op, inputs = prior.owner.op, prior.owner.inputs
    title, names = title_of(op), []
    if isinstance(op, ShiftedRV):
        names = list(families.get(op.form.family).LABELS)
    if isinstance(op, ThresholdRV):
        names, inputs = ["origin", "first", "sd", "none"], inputs[1:]
    for name in continuous.__all__:
        if type(op) is getattr(getattr(pm, name), "rv_type", None):
            title, names = name, list(inspect.signature(getattr(pm, name).logp).parameters)[1:]
    has_signature = getattr(op, "extended_signature", True)
    parameters = op.dist_params(prior.owner) if has_signature else inputs
    if isinstance(op, TruncatedRV):
        inner = describe(op.base_rv_op.make_node(*inputs[:-2]).default_output())
        return f"Truncated({inner}, lower={_value(inputs[-2])}, upper={_value(inputs[-1])})"
    values = [_value(each) for each in parameters if isinstance(each, Tensor)]
    if len(names) == len(values):
        values = [f"{name}={value}" for name, value in zip(names, values, strict=True)]
    return f"{title}({', '.join(values)})"


def describe_all(model: pm.Model) -> str:
    return "\n".join(f"{rv.name} ~ {describe(rv)}" for rv in model.free_RVs)


def _value(tensor: Tensor) -> str:
    tensor = graphs.selected_from(tensor)
    if tensor.name is not None:
        return tensor.name
    named = [v for v in ancestors([tensor]) if v.name and (v.owner is None or graphs.is_random(v))]
    if nearest := [v.name for v in graphs.nearest([tensor], named) if not isinstance(v, Constant)]:
        return f"f({', '.join(nearest)})"
    if graphs.is_random(tensor):
        return describe(tensor) if hasattr(tensor.owner.op, "ndim_supp") else "..."
    [value] = graphs.evaluate(tensor)
    return np.array2string(np.squeeze(value), threshold=6, separator=", ", formatter={"all": "{:g}".format})
