"""Coordinates in which NUTS samples normal group-level parameters well, with much data or with little.

Each is measured from roughly where the population and the group's own data together put it, in units of
roughly its sd there. That is the non-centred form where data are few, and the centred form where they are
many. These are transforms: a poor guess slows the sampler and never changes the model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size
from pymc.logprob.abstract import _logprob, _logprob_helper
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.distributions import bound


class GuidedRV(SymbolicRandomVariable):
    """A normal prior, unchanged, which carries a guess from the data and its precision for the transform."""

    extended_signature = "(),(),()->()"
    name = "guided"
    _print_name = ("Guided", "\\operatorname{Guided}")
    wraps_prior = True

    @classmethod
    def rv_op(cls, *inputs: Tensor) -> Tensor:
        inner = [each.type() for each in inputs]
        return cls(inputs=inner, outputs=[inner[0].copy()])(*inputs)


def _combined(prior: Tensor, guess: Tensor, precision: Any) -> tuple[Tensor, Tensor]:
    mean, sd = prior.owner.op.dist_params(prior.owner)
    kept = 1 / (1 + precision * sd**2)
    return kept * mean + (1 - kept) * guess, sd * pt.sqrt(kept)


@_logprob.register(GuidedRV)
def _log_density(
    op: GuidedRV, values: Sequence[Tensor], prior: Tensor, *inputs: Tensor, **kwargs: Any
) -> Tensor:
    return _logprob_helper(prior, values[0])


@_support_point.register(GuidedRV)
def _start(op: GuidedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    return _combined(*inputs)[0] + pt.zeros_like(inputs[2])


@_change_dist_size.register(GuidedRV)
def _resize(op: GuidedRV, rv: Tensor, new_size: Any, expand: bool = False) -> Tensor:
    return change_dist_size(rv.owner.inputs[0], new_size, expand)


class Standardised(Transform):
    """Relative to a fixed centre and unit, or else to those that a `GuidedRV`'s inputs give."""

    name, ndim_supp = "standardised", 0

    def __init__(self, *centre_and_unit: float) -> None:
        self.fixed = centre_and_unit

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, unit = self.fixed or _combined(*inputs)
        return (value - centre) / unit

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, unit = self.fixed or _combined(*inputs)
        return centre + unit * value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log((self.fixed or _combined(*inputs))[1]) + pt.zeros_like(value)


class StandardisedBelow(Transform):
    """The same for a bounded shift that the data put about `gap` below its bound. It bends near the bound."""

    name, ndim_supp = "below", 0

    def __init__(self, gap: np.ndarray, precision: np.ndarray) -> None:
        self.gap, self.precision = gap, precision

    def _frame(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        prior, _, _, limit, _ = inputs
        mean, sd = prior.owner.op.dist_params(prior.owner)
        limit = pt.switch(self.precision > 0, limit, mean + 50 * sd)  # without events there is no bound
        centre, unit = _combined(prior, limit - self.gap, self.precision)
        return limit, unit, pt.softplus((limit - centre) / unit)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        limit, unit, room = self._frame(inputs)
        gap = (limit - value) / unit
        return room - gap - pt.log1mexp(-gap)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        limit, unit, room = self._frame(inputs)
        return limit - pt.maximum(unit * pt.softplus(room - value), pt.abs(limit) * 1e-15)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        _, unit, room = self._frame(inputs)
        return pt.log(unit) - pt.softplus(value - room)


def guided_normal(
    name: str, mean: Any, sd: Any, guess: Any, precision: np.ndarray, dims: tuple[str, ...]
) -> Tensor:
    model = pm.modelcontext(None)
    prior = pm.Normal.dist(mean, sd, shape=precision.shape)
    rv = GuidedRV.rv_op(prior, pt.as_tensor(guess), pt.as_tensor(precision))
    return model.register_rv(rv, name, dims=dims, transform=Standardised())


def guided_shift(
    name: str, mean: Any, sd: Any, below: Any, index: np.ndarray, gap: np.ndarray, dim: str
) -> Tensor:
    """A normal shift for each group, below `below[index == group]`. `gap` is NaN for a group without events."""
    prior = pm.Normal.dist(mean, sd, shape=gap.shape)
    rv = bound.wrap(name, prior, None, pt.as_tensor(below), pt.as_tensor(index))
    transform = StandardisedBelow(np.nan_to_num(gap), np.nan_to_num(gap**-2.0))
    return pm.modelcontext(None).register_rv(rv, name, dims=(dim,), default_transform=transform)
