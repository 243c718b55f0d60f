"""Keeping the shift below the data.

The bound is a transform and not a truncation: truncating would renormalise the prior by the data, which
is another model in a hierarchy, and would change prior predictive draws and the evidence.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size, convert_dims, shape_from_dims
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logcdf, _logcdf_helper, _logprob, _logprob_helper
from pymc.logprob.transforms import IntervalTransform
from pymc.util import check_dist_not_registered
from pytensor.graph import Apply, ancestors
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.distributions import checks, graphs, scales


class BoundedRV(SymbolicRandomVariable):
    """A prior with its own density and draws, which carries the limits of its transform as inputs.

    Inputs: the prior, its lower and upper limits, the data's bound, and the data's spread. As inputs they
    follow `set_data` and survive `Model.copy`, which a transform's closure would not.
    """

    extended_signature = "(),(),(),(),()->()"
    name = "shift"
    wraps_prior = True
    _print_name = ("Shift", "\\operatorname{Shift}")

    @classmethod
    def rv_op(cls, prior: Tensor, lower: Tensor, upper: Tensor, bound: Tensor, spread: Tensor) -> Tensor:
        inputs = (prior, lower, upper, bound, spread)
        inner = [each.type() for each in inputs]
        return cls(inputs=inner, outputs=[inner[0].copy()])(*inputs)


class BelowData(IntervalTransform):
    """The interval from the prior's lower limit to the data's bound or its upper limit, whichever is lower."""

    def __init__(self, has_lower: bool) -> None:
        self.has_lower = has_lower

    def args_fn(self, *inputs: Tensor) -> tuple[Tensor | None, Tensor]:
        _, lower, upper, bound, _ = inputs
        return lower if self.has_lower else None, pt.minimum(upper, bound)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        lower, upper = self.args_fn(*inputs)
        # An element that has no data has no upper limit.
        closed = upper < np.inf
        end = pt.switch(closed, upper, 0.0)
        if lower is None:
            gap, unbounded = pt.exp(pt.switch(closed, value, 0.0)), value
        else:
            gap, unbounded = (end - lower) * pt.sigmoid(-value), lower + pt.exp(pt.switch(closed, 0.0, value))
        # Rounding must not put the shift on the smallest value, where the density is 0.
        return pt.switch(closed, end - pt.maximum(gap, pt.abs(end) * 2.3e-16), unbounded)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        _, upper = self.args_fn(*inputs)
        transformed = super().forward(value, *inputs)
        return transformed if self.has_lower else pt.switch(upper < np.inf, transformed, value)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        lower, upper = self.args_fn(*inputs)
        closed = upper < np.inf
        if lower is None:
            return pt.switch(closed, value, 0.0)
        width = pt.switch(closed, upper - lower, 1.0)
        return pt.switch(closed, pt.log(width) - pt.softplus(value) - pt.softplus(-value), value)


@_default_transform.register(BoundedRV)
def _transform(op: BoundedRV, rv: Tensor) -> BelowData:
    lower = rv.owner.inputs[1]
    return BelowData(has_lower=graphs.is_random(lower) or bool(np.isfinite(graphs.evaluate(lower)[0]).any()))


@_logprob.register(BoundedRV)
def _log_density(op: BoundedRV, values: Sequence[Tensor], *inputs: Tensor, **kwargs: Any) -> Tensor:
    prior, lower, _, bound, _ = inputs
    message = "the prior on the shift must start below the smallest observation"
    return check_parameters(_logprob_helper(prior, values[0]), lower < bound, msg=message)


@_logcdf.register(BoundedRV)
def _log_cdf(op: BoundedRV, value: Tensor, prior: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    return _logcdf_helper(prior, value)


@_support_point.register(BoundedRV)
def _start(op: BoundedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    prior, lower, upper, bound, spread = inputs
    end = pt.minimum(upper, bound)
    # Starting well below the data keeps an optimiser's first steps away from the pole.
    near_data = pt.maximum(end - spread, (lower + end) / 2)
    centre = support_point(prior)
    if not graphs.is_flat(prior):
        near_data = pt.minimum(near_data, centre)
    return pt.switch(end < np.inf, near_data, centre)


@_change_dist_size.register(BoundedRV)
def _resize(op: BoundedRV, rv: Tensor, new_size: Any, expand: bool = False) -> Tensor:
    prior, *limits = rv.owner.inputs
    return BoundedRV.rv_op(change_dist_size(prior, new_size, expand), *limits)


def Shift(name: str, prior: Tensor, *, below: Any, index: Any = None, dims: Any = None) -> Tensor:
    """A shift with the given prior, kept below the data, for when the distribution cannot see the bound.

    Parameters
    ----------
    prior : any continuous ``.dist()``. Its density and its draws stay as declared.
    below : the observations, an array or ``pm.Data``.
    index : for a vector of shifts, the element that each observation belongs to.
    dims : as for any PyMC variable.

    Examples
    --------
    >>> alpha = sf.Shift("alpha", pm.Normal.dist(300, 100), below=rt, index=person, dims="participant")
    """
    model = pm.modelcontext(None)
    if not isinstance(prior, Tensor) or not graphs.is_random(prior) or not prior.dtype.startswith("float"):
        raise TypeError(
            f'The prior of "{name}" must be a continuous .dist(), such as pm.Normal.dist(300, 50).'
        )
    check_dist_not_registered(prior)
    below = below if isinstance(below, Tensor) else pt.as_tensor(checks.as_numbers(below, name, finite=False))
    dims = convert_dims(dims)
    if index is not None:
        index = index if isinstance(index, Tensor) else pt.as_tensor(checks.as_index(index))
    if dims is not None:
        prior = change_dist_size(prior, shape_from_dims(dims, model))
    elif index is not None and prior.ndim == 0:
        prior = change_dist_size(prior, (int(graphs.evaluate(index.max())[0]) + 1,))
    element = _elements(prior) if index is None else _elements(prior)[index]
    if (
        index is None
        and prior.ndim > 0
        and below.ndim == 1
        and len(set(map(int, graphs.evaluate(prior.size, below.size)))) > 1
    ):
        raise ValueError(
            f'"{name}" is a vector: pass index= to say which element each observation belongs to.'
        )
    shift = wrap(name, prior, graphs.default_transform(prior), below, element)
    check_room(shift, name)
    return model.register_rv(shift, name, dims=dims)


def keep_below(model: pm.Model, shift: Tensor, limit: Tensor, spread: Tensor) -> bool:
    """Bound the prior that `shift` selects from by each value's `limit`. False if it is not a plain prior."""
    rv = graphs.selected_from(shift)
    if rv not in model.free_RVs or graphs.limits(rv, model.rvs_to_transforms[rv]) is None:
        return False
    declared = rv.owner.clone().outputs[rv.index]
    declared.name = None
    element = graphs.select_like(shift, rv, _elements(declared))
    bounded = wrap(rv.name, declared, model.rvs_to_transforms[rv], limit, element, spread)
    check_room(bounded, rv.name)
    # The user's variable, and every expression already built on it, must stay the same object.
    rv.owner, rv.index = None, None
    Apply(bounded.owner.op, bounded.owner.inputs, [rv])
    del model.values_to_rvs[model.rvs_to_values[rv]]
    model.create_value_var(rv, default_transform=None, transform=_transform(rv.owner.op, rv))
    return True


def is_bounded(rv: Tensor) -> bool:
    return rv.owner is not None and isinstance(rv.owner.op, BoundedRV)


def has_bounded_ancestor(tensor: Tensor) -> bool:
    return any(map(is_bounded, ancestors([tensor])))


def declared_prior(rv: Tensor) -> Tensor:
    return rv.owner.inputs[0] if getattr(rv.owner.op, "wraps_prior", False) else rv


def check_room(shift: Tensor, name: str) -> None:
    """Refuse a prior that lies wholly above the data's bound."""
    _, lower, _, bound, _ = shift.owner.inputs
    if not checks.deferred() and not graphs.is_random(lower, bound):
        lowers, bounds = (each.ravel() for each in np.broadcast_arrays(*graphs.evaluate(lower, bound)))
        for position in np.flatnonzero(lowers >= bounds)[:1]:
            label = f"{name}[{position}]" if shift.ndim else name
            raise ValueError(checks.no_room(label, lowers[position], bounds[position]))


def _elements(prior: Tensor) -> Tensor:
    """Each element's position in the flattened prior."""
    if prior.ndim == 0:
        return pt.constant(0, dtype="int64")
    shape = _shape(prior)
    return pt.arange(pt.prod(shape)).reshape(shape)


def _shape(prior: Tensor) -> tuple[Tensor, ...]:
    """The prior's shape, in terms that need no draw from it."""
    return tuple(pm.pytensorf.constant_fold(tuple(prior.shape), raise_not_constant=False))


def wrap(
    name: str, prior: Tensor, transform: Any, limit: Tensor, element: Tensor, spread: Tensor | None = None
) -> Tensor:
    """The prior as a `BoundedRV`, each of whose elements stays below the limits that `element` assigns to it."""
    limit = limit.astype("float64")
    if prior.ndim == 0:
        bound = limit.min()
    else:
        each_limit, element = pt.broadcast_arrays(limit, element)
        bound = _smallest_by_element(each_limit, element, _shape(prior))
    if is_bounded(prior):  # a second likelihood shares this shift
        prior, lower, upper, earlier, spread = prior.owner.inputs
        return BoundedRV.rv_op(prior, lower, upper, pt.minimum(earlier, bound), spread)
    ends = graphs.limits(prior, transform)
    if ends is None:
        raise TypeError(f'The prior on "{name}" must be univariate, with an interval as its support.')
    return BoundedRV.rv_op(
        prior, *ends, bound, scales.mean_and_spread(limit)[1] if spread is None else spread
    )


def _smallest_by_element(limit: Tensor, element: Tensor, shape: tuple[Tensor, ...]) -> Tensor:
    limit, element = limit.ravel(), element.ravel()
    # Sorted by element and then by limit, each element's first entry is its smallest.
    by_limit = pt.argsort(limit)
    order = by_limit[pt.argsort(element[by_limit] * limit.size + pt.arange(limit.size))]
    limit, element = limit[order], element[order]
    first = pt.concatenate([np.array([True]), pt.neq(element[1:], element[:-1])])
    count = pt.prod(shape)
    smallest = pt.full((count + 1,), np.inf)[pt.switch(first, element, count)].set(limit)
    return smallest[:-1].reshape(shape)
