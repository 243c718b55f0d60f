"""What can be read off a PyMC prior."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit._compat.pymc import IntervalTransform, LogOddsTransform, LogTransform, transform_of
from shiftfit.graphs.asking import is_made_by, is_random
from shiftfit.graphs.evaluating import evaluate

_FIXED_LIMITS = {type(None): (-np.inf, np.inf), LogTransform: (0.0, np.inf), LogOddsTransform: (0.0, 1.0)}


def default_transform(prior: Tensor) -> Any:
    return transform_of(prior.owner.op, prior)


def limits(prior: Tensor, transform: Any) -> list[Tensor] | None:
    """The ends of a prior's support, or None where its transform is not a plain interval."""
    ends = _FIXED_LIMITS.get(type(transform))
    if isinstance(transform, IntervalTransform):
        ends = transform.get_a_and_b(prior.owner.inputs)[:2]
    return None if ends is None else [pt.as_tensor(end).astype("float64") for end in ends]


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
