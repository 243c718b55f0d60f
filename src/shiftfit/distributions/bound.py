"""Keeping the shift below the data.

The bound is a transform and not a truncation: truncating would renormalise the prior by the data, which
is another model in a hierarchy, and would change prior predictive draws and the evidence.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat import pymc as internals
from shiftfit._compat.pytensor import redefine
from shiftfit.distributions import scales
from shiftfit.distributions.wrapped_prior import WrappedPrior, log_density

ROUNDING = np.finfo(float).eps  # this share of a number is the least that is sure to change it
_FAR = np.float64(1e100)  # stands for a missing upper limit, as an infinite one would spoil the gradient


class Bounded(NamedTuple):
    """The inputs of a `BoundedRV`."""

    prior: Tensor
    lower: Tensor  # of the prior
    upper: Tensor
    bound: Tensor  # of the data; infinite for an element that has none
    spread: Tensor


class BoundedRV(WrappedPrior):
    """A shift whose bound was taken from its likelihoods."""

    name = "Shift"


class BoundedByHandRV(BoundedRV):
    """A shift whose bound was stated, and so is never taken anew."""


class BelowData(internals.IntervalTransform):
    """The interval from the prior's lower limit to the data's bound or its upper limit, whichever is lower."""

    def __init__(self, has_lower: bool) -> None:
        self.has_lower = has_lower

    def end(self, *inputs: Tensor) -> Tensor:
        return pt.minimum(Bounded(*inputs).upper, Bounded(*inputs).bound)

    def args_fn(self, *inputs: Tensor) -> tuple[Tensor | None, Tensor]:
        return Bounded(*inputs).lower if self.has_lower else None, pt.minimum(self.end(*inputs), _FAR)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._unless_open(super().forward(value, *inputs), value, inputs).astype(value.dtype)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        _, end = self.args_fn(*inputs)
        shift = super().backward(self._unless_open(value, 0.0, inputs), *inputs)
        # Rounding must not put the shift on the smallest value, where the density is 0.
        highest = end - pt.abs(end) * np.finfo(value.dtype).eps
        return self._unless_open(pt.minimum(shift, highest), value, inputs).astype(value.dtype)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._unless_open(super().log_jac_det(value, *inputs), 0.0, inputs)

    def _unless_open(self, limited: Tensor, otherwise: Any, inputs: Sequence[Tensor]) -> Tensor:
        """An element with neither data nor limits is not transformed."""
        return limited if self.has_lower else pt.switch(self.end(*inputs) < np.inf, limited, otherwise)


@internals.transform_of.register(BoundedRV)
def _transform(op: BoundedRV, rv: Tensor) -> BelowData:
    lower = parts(rv).lower
    return BelowData(has_lower=graphs.is_random(lower) or bool(np.isfinite(graphs.evaluate(lower)[0]).any()))


@internals.log_density_of.register(BoundedRV)
def _log_density(op: BoundedRV, values: Sequence[Tensor], *inputs: Tensor, **kwargs: Any) -> Tensor:
    prior, lower, _, bound, _ = inputs
    message = "the prior on the shift must start below the smallest observation"
    return internals.check_parameters(log_density(op, values, prior), lower < bound, msg=message)


@internals.support_point_of.register(BoundedRV)
def _start(op: BoundedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    prior, lower, upper, bound, spread = inputs
    end, centre = pt.minimum(upper, bound), internals.support_point(prior)
    # Starting well below the data keeps an optimiser's first steps away from the pole.
    near_data = pt.maximum(end - spread, (lower + end) / 2)
    start = near_data if graphs.is_flat(prior) else pt.minimum(near_data, centre)
    return pt.switch(end < np.inf, start, centre)


def is_bounded(rv: Tensor) -> bool:
    return graphs.is_made_by(rv, BoundedRV)


def parts(rv: Tensor) -> Bounded:
    return Bounded(*rv.owner.inputs)


def by_hand(name: str, prior: Tensor, limit: Tensor, index: Any = None) -> Tensor:
    """The prior, with each element below the limits that `index` assigns to it."""
    ends = graphs.limits(prior, graphs.default_transform(prior))
    if ends is None:
        raise TypeError(f'The prior on "{name}" must be univariate, with an interval as its support.')
    limit = limit.astype("float64")
    bound = _smallest_by_element(prior, limit, lambda each: each if index is None else each[index])
    return BoundedByHandRV.rv_op(prior, *ends, bound, scales.mean_and_spread(limit)[1])


def keep_below(model: pm.Model, shift: Tensor, limit: Tensor, spread: Tensor, anew: bool = False) -> None:
    """Bound the prior that `shift` selects from, if it is a plain one, by each value's `limit`.

    A shift that two likelihoods share stays below both. With `anew`, earlier likelihoods are forgotten.
    """
    rv = graphs.selected_from(shift)
    if rv not in model.free_RVs:
        return
    kind, prior = (type(rv.owner.op), parts(rv).prior) if is_bounded(rv) else (BoundedRV, graphs.fresh(rv))
    ends = parts(rv)[1:3] if is_bounded(rv) else graphs.limits(rv, model.rvs_to_transforms[rv])
    if ends is None:
        return
    bound = _smallest_by_element(prior, limit, lambda elements: graphs.select_like(shift, elements))
    if is_bounded(rv) and not (anew and kind is BoundedRV):
        bound = pt.minimum(parts(rv).bound, bound)
    redefine(rv, kind.rv_op(prior, *ends, bound, spread))
    internals.set_transform(model, rv, graphs.default_transform(rv))


def _smallest_by_element(prior: Tensor, limit: Tensor, select: Any) -> Tensor:
    """`select` picks each limit's element from anything of the prior's shape."""
    if prior.ndim == 0:
        return limit.min()
    shape = graphs.shape_of(prior)
    count = pt.prod(shape)
    limit, element = map(pt.flatten, pt.broadcast_arrays(limit, select(pt.arange(count).reshape(shape))))
    # Sorted by element and then by limit, each element's first entry is its smallest.
    by_limit = pt.argsort(limit)
    order = by_limit[pt.argsort(element[by_limit] * limit.size + pt.arange(limit.size))]
    limit, element = limit[order], element[order]
    first = pt.concatenate([np.array([True]), pt.neq(element[1:], element[:-1])])
    smallest = pt.full((count + 1,), np.inf, "float64")[pt.switch(first, element, count)].set(limit)
    return smallest[:-1].reshape(shape)
