"""Coordinates in which NUTS samples normal group-level parameters well, with much data or with little.

Each is measured from roughly where the population and the group's own data together put it, in units of
roughly its sd there. That is the non-centred form where data are few, and the centred form where they are
many. These are transforms: a poor guess slows the sampler and never changes the model.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit._compat import pymc as internals
from shiftfit.distributions import bound
from shiftfit.distributions.wrapped_prior import WrappedPrior

_SDS_TO_NO_BOUND = 50  # a bound this far above the population's mean is none


class GuidedRV(WrappedPrior):
    """A normal prior, with a guess from the data and that guess's precision."""

    name = "Guided"


def mean_and_sd(normal: Tensor) -> list[Tensor]:
    return normal.owner.op.dist_params(normal.owner)


def _combined(prior: Tensor, guess: Tensor, precision: Any) -> tuple[Tensor, Tensor]:
    mean, sd = mean_and_sd(prior)
    kept = 1 / (1 + precision * sd**2)
    return kept * mean + (1 - kept) * guess, sd * pt.sqrt(kept)


@internals.support_point_of.register(GuidedRV)
def _start(op: GuidedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    return _combined(*inputs)[0] + pt.zeros_like(inputs[2])


class Standardised(internals.Transform):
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


class StandardisedBelow(bound.BelowData):
    """The same for a bounded shift that the data put about `gap` below its bound. It bends near the bound.

    `gap` is NaN for an element without events. One number is instead a share of the data's spread.
    """

    def __init__(self, gap: np.ndarray | float) -> None:
        super().__init__(has_lower=False)
        self.gap = gap

    def args_fn(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        parts, (mean, sd) = bound.Bounded(*inputs), mean_and_sd(inputs[0])
        return parts.lower, pt.switch(parts.bound < np.inf, parts.bound, mean + _SDS_TO_NO_BOUND * sd)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        unit, room = self._frame(*inputs)
        gap = pt.exp(super().forward(value, *inputs)) / unit
        return room - gap - pt.log1mexp(-gap)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        unit, room = self._frame(*inputs)
        return super().backward(pt.log(unit * pt.softplus(room - value)), *inputs)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        unit, room = self._frame(*inputs)
        return pt.log(unit) - pt.softplus(value - room)

    def _frame(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        parts, (_, end) = bound.Bounded(*inputs), self.args_fn(*inputs)
        gap = np.nan_to_num(self.gap, nan=1.0) if np.ndim(self.gap) else self.gap * parts.spread
        centre, unit = _combined(parts.prior, end - gap, (parts.bound < np.inf) / gap**2)
        return unit, pt.softplus((end - centre) / unit)


def guided_normal(name: str, mean: Any, sd: Any, guess: Any, precision: np.ndarray, dims: Any) -> Tensor:
    prior = pm.Normal.dist(mean, sd, shape=precision.shape)
    rv = GuidedRV.rv_op(prior, pt.as_tensor(guess).astype("float64"), pt.as_tensor(precision))
    return pm.modelcontext(None).register_rv(rv, name, dims=dims, transform=Standardised())


def guided_shift(name: str, mean: Any, sd: Any, below: Any, index: Any, gap: np.ndarray, dims: Any) -> Tensor:
    """A normal shift for each group, below `below[index == group]`. `gap` is NaN for a group without events."""
    rv = bound.by_hand(name, pm.Normal.dist(mean, sd, shape=gap.shape), pt.as_tensor(below), index)
    return pm.modelcontext(None).register_rv(rv, name, dims=dims, default_transform=StandardisedBelow(gap))
