"""What can be read off a PyMC prior."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.scalar import Abs, Exp, Sigmoid, Softplus
from pytensor.tensor import TensorVariable as Tensor

from shiftfit._compat.pymc import IntervalTransform, LogOddsTransform, LogTransform, transform_of
from shiftfit.graphs.asking import is_made_by, is_random, scalar_op_of
from shiftfit.graphs.evaluating import evaluate

_REAL, _POSITIVE, _UNIT = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)
_CIRCULAR = type(pm.distributions.transforms.circular)
_FIXED_LIMITS = {LogTransform: _POSITIVE, LogOddsTransform: _UNIT, _CIRCULAR: (-np.pi, np.pi)}
_RANGES = {Exp: _POSITIVE, Softplus: _POSITIVE, Abs: _POSITIVE, Sigmoid: _UNIT}


def default_transform(prior: Tensor) -> Any:
    return transform_of(prior.owner.op, prior)


def limits(prior: Tensor, transform: Any) -> list[Tensor] | None:
    """The ends of a prior's support, or None where its transform is not a plain interval."""
    if transform is None and is_made_by(prior, pm.Mixture.rv_type) and (hull := _hull(prior)):
        return hull
    ends: Any = _range(prior) if transform is None else _FIXED_LIMITS.get(type(transform))
    if isinstance(transform, IntervalTransform):
        ends = transform.get_a_and_b(prior.owner.inputs)[:2]
        if is_made_by(prior, pm.Interpolated.rv_type):
            first, last = _ends_of_table(*evaluate(*prior.owner.inputs[2:4]))
            ends = pt.maximum(ends[0], first), pt.minimum(ends[1], last)
    return None if ends is None else [pt.as_tensor(end).astype("float64") for end in ends]


def _range(prior: Tensor) -> tuple[float, float]:
    """A `CustomDist`, as `pm.LogitNormal` is, has no transform. The last step of its draws may show its support."""
    inner = getattr(prior.owner.op, "inner_outputs", None)
    return _RANGES.get(type(scalar_op_of(inner[prior.index])), _REAL) if inner else _REAL


def _hull(mixture: Tensor) -> list[Tensor] | None:
    """Fixed limits round a mixture's components. PyMC has none where their supports differ."""
    components = mixture.owner.inputs[2:]
    ends = [
        each for component in components for each in limits(component, default_transform(component)) or ()
    ]
    if len(ends) < 2 * len(components) or is_random(*ends):
        return None
    return [pt.min([end.min() for end in ends[::2]]), pt.max([end.max() for end in ends[1::2]])]


def _ends_of_table(points: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """Without the zeros that it is padded with."""
    positive = np.flatnonzero(densities > 0)
    return points.take([positive[0] - 1, positive[-1] + 1], mode="clip")


def is_flat(prior: Tensor) -> bool:
    return is_made_by(prior, (pm.Flat.rv_type, pm.HalfFlat.rv_type))


def prior_cdf(prior: Tensor, values: np.ndarray) -> np.ndarray | None:
    """A scalar prior's CDF, or None where it has none or depends on other priors."""
    if prior.ndim > 0 or is_flat(prior) or is_random(*prior.owner.inputs):
        return None
    try:
        return np.exp(evaluate(pm.logcdf(prior, values))[0])
    except NotImplementedError:
        return None
