"""A prior that is kept within the limits that the data put on it.

The bound is a transform and not a truncation: truncating would renormalise the prior by the data, which
is another model in a hierarchy, and would change prior predictive draws and the evidence.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, Op, ancestors
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat import pymc as internals
from shiftfit.distributions import scales
from shiftfit.distributions.wrapped_prior import WrappedPrior, log_density

ROUNDING = np.finfo(float).eps  # this share of a number is the least that is sure to change it
_MOST_PADDING = 8  # times the number of values, beyond which a table of them costs more than sorting


class Itself(Op):
    """Stands for a vector's own value in its bound, as when `b[0]` must stay below `y - b[1] * x`.

    A variable cannot be its own input. So only the transform, which has the value, fills this in.
    """

    view_map = {0: [0]}  # noqa: RUF012

    def __init__(self, bounded: np.ndarray | None) -> None:
        self.bounded = bounded  # the elements that are, if not all

    def make_node(self, zeros: Tensor) -> Apply:
        return Apply(self, [zeros], [zeros.type()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = inputs[0]

    def infer_shape(self, *given: Any) -> Any:
        return given[-1]

    def do_constant_folding(self, *_: Any) -> bool:
        return False


class Bounded(NamedTuple):
    """The inputs of a `BoundedRV`. The data's edges are infinite for an element that has none."""

    prior: Tensor
    lower: Tensor  # of the prior
    upper: Tensor
    bound: Tensor  # the data's upper edge
    spread: Tensor  # of the data, in the variable's units
    floor: Tensor = pt.constant(-np.inf, dtype="float64")  # their lower edge, where the shift falls with it
    itself: Tensor = pt.constant(0.0, dtype="float64")

    @property
    def uses_itself(self) -> bool:
        return graphs.is_made_by(self.itself, Itself)

    def given(self, value: Tensor) -> "Bounded":
        """With the edges as they are at this value of the variable."""
        if not self.uses_itself:
            return self
        bound, spread, floor = graphs.rebuild([self.bound, self.spread, self.floor], {self.itself: value})
        return Bounded(self.prior, self.lower, self.upper, bound, spread, floor)

    @property
    def ends(self) -> tuple[Tensor, Tensor]:
        begin = self.lower if is_open(self.floor) else pt.maximum(self.lower, self.floor)
        return begin, pt.minimum(self.upper, self.bound)


class BoundedRV(WrappedPrior):
    """A variable whose bound was taken from its likelihoods."""

    name = "Shift"


class BoundedByHandRV(BoundedRV):
    """One whose bound was stated, and so is not taken anew while its likelihood's data stay."""


class BelowData(internals.IntervalTransform):
    """The interval that the prior's limits and the data's edges leave. Either end may be open, in any element."""

    def __init__(self, has_lower: bool, joint_axes: int = 0) -> None:
        self.has_lower = has_lower
        # Along which elements have one density, as in MvNormal.
        self.joint_axes = tuple(range(-joint_axes, 0))

    def args_fn(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        return Bounded(*inputs).ends

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        begin, end, choose = self._interval(Bounded(*inputs).given(value))
        above, below = pt.log(value - begin), pt.log(end - value)
        return choose(above - below, above, below, value).astype(value.dtype)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._placed(value, self._resolved(value, Bounded(*inputs)))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        begin, end, choose = self._interval(self._resolved(value, Bounded(*inputs)))
        between = pt.log(pt.abs(end - begin)) - 2 * pt.softplus(-value) - value
        logs = choose(between, value, value, pt.zeros_like(value))
        return logs.sum(axis=self.joint_axes) if self.joint_axes else logs

    def _resolved(self, value: Tensor, parts: Bounded) -> Bounded:
        """The elements that a bound depends on have only the prior's limits."""
        if not parts.uses_itself:
            return parts
        return parts.given(self._placed(value, unbounded(*parts[:3])))

    def _placed(self, value: Tensor, parts: Bounded) -> Tensor:
        begin, end, choose = self._interval(parts)
        # What is masked is differentiated too, so it must stay finite.
        gap = pt.exp(choose(0.0, value, value, 0.0))
        between = pt.sigmoid(value) * end + pt.sigmoid(-value) * begin
        # Rounding must not put the shift on the smallest value, where the density is 0.
        highest = end - pt.abs(end) * np.finfo(value.dtype).eps
        below = pt.minimum(choose(between, 0.0, end - gap, 0.0), highest)
        return choose(below, begin + gap, below, value).astype(value.dtype)

    def _interval(self, parts: Bounded) -> tuple[Tensor, Tensor, Any]:
        """Finite stand-ins for the ends, and a function that picks by which of them there are."""
        begin, end = self.args_fn(*parts)
        # An end that is infinite on the wrong side leaves no room, and the density says so.
        has_begin, has_end = ~pt.isinf(begin), ~pt.isinf(end)

        def choose(both: Any, only_begin: Any, only_end: Any, neither: Any) -> Tensor:
            from_end = pt.switch(has_end, only_end, neither)
            from_begin = pt.switch(has_end, both, only_begin)
            return pt.switch(has_begin, from_begin, from_end) if self.has_lower else from_end

        finite_begin = pt.switch(has_begin, begin, 0.0)
        return finite_begin, pt.switch(has_end, end, finite_begin + 1), choose


@internals.transform_of.register(BoundedRV)
def _transform(op: BoundedRV, rv: Tensor) -> BelowData:
    prior, lower, *_ = given = parts(rv)
    is_limited = graphs.is_random(lower) or np.isfinite(graphs.evaluate(lower)[0]).any()
    return BelowData(bool(is_limited) or not is_open(given.floor), prior.owner.op.ndim_supp)


@internals.log_density_of.register(BoundedRV)
def _log_density(op: BoundedRV, values: Sequence[Tensor], *inputs: Tensor, **kwargs: Any) -> Tensor:
    begin, end = Bounded(*inputs).given(values[0]).ends
    message = "the prior on the shift must start below the smallest observation"
    return internals.check_parameters(log_density(op, values, inputs[0]), begin < end, msg=message)


@internals.support_point_of.register(BoundedRV)
def _start(op: BoundedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    centre = internals.support_point(inputs[0])
    given = Bounded(*inputs).given(centre)
    begin, end = given.ends
    # Starting well away from the data keeps an optimiser's first steps away from the pole.
    near_data = pt.maximum(end - given.spread, (begin + end) / 2)
    below = near_data if graphs.is_flat(given.prior) else pt.minimum(near_data, centre)
    start = pt.switch(end < np.inf, below, centre)
    if is_open(given.floor):
        return start
    above = pt.maximum(start, pt.minimum(begin + given.spread, (begin + end) / 2))
    return pt.switch(given.floor > -np.inf, above, start)


def is_bounded(rv: Tensor) -> bool:
    """False for one that was released."""
    return graphs.is_made_by(rv, BoundedRV) and not (is_open(parts(rv).bound) and is_open(parts(rv).floor))


def parts(rv: Tensor) -> Bounded:
    return Bounded(*rv.owner.inputs)


def unbounded(prior: Tensor, lower: Tensor, upper: Tensor) -> Bounded:
    return Bounded(prior, lower, upper, pt.constant(np.float64("inf")), pt.constant(np.float64(1)))


def is_open(limit: Tensor) -> bool:
    limit = graphs.selected_from(limit)
    return isinstance(limit, Constant) and bool(np.isinf(limit.data).all())


def by_hand(name: str, prior: Tensor, limit: Tensor, index: Any = None) -> Tensor:
    """The prior, with each element below the limits that `index` assigns to it."""
    ends = graphs.limits(prior, graphs.default_transform(prior))
    if ends is None:
        raise TypeError(f'The prior on "{name}" must be univariate, with an interval as its support.')
    limit = limit.astype("float64")
    bound = smallest_by_element(prior, limit, lambda each: each if index is None else each[index])
    return BoundedByHandRV.rv_op(*Bounded(prior, ends[0], ends[1], bound, scales.mean_and_spread(limit)[1]))


def smallest_by_element(prior: Tensor, limit: Tensor, pick: Any) -> Tensor:
    """`pick` takes each limit's element from anything of the prior's shape."""
    # The gradient of `min` would count each of several tied limits in full.
    varies = any(graphs.is_made_by(each, Itself) for each in ancestors([limit])) or graphs.is_random(limit)
    if prior.ndim == 0:
        return limit.ravel()[pt.argmax(-limit.ravel())] if varies else limit.min()
    shape = graphs.shape_of(prior)
    count = pt.prod(shape)
    picked = pick(pt.arange(count).reshape(shape))
    table = _rows_by_element(picked, limit, count) if varies else None
    limit, element = map(pt.flatten, pt.broadcast_arrays(limit, picked))
    if table is not None:
        padded = pt.concatenate([limit, np.array([np.inf])])
        columns = pt.argmax(-padded[table].reshape((count, -1)), axis=1)
        return padded[table[pt.arange(0, table.size, table.size // count) + columns]].reshape(shape)
    # Sorted by element and then by limit, each element's first entry is its smallest.
    by_limit = pt.argsort(limit)
    order = by_limit[pt.argsort(element[by_limit] * limit.size + pt.arange(limit.size))]
    limit, element = limit[order], element[order]
    first = pt.concatenate([np.array([True]), pt.neq(element[1:], element[:-1])])
    smallest = pt.full((count + 1,), np.inf, "float64")[pt.switch(first, element, count)].set(limit)
    return smallest[:-1].reshape(shape)


def _rows_by_element(picked: Tensor, limit: Tensor, count: Tensor) -> Tensor | None:
    """Each element's values, padded with one past the last, so that no gradient has to sort them."""
    element = (picked + pt.zeros(graphs.shape_of(limit), "int64")).ravel()
    if graphs.is_random(element) or not graphs.is_self_contained([element, count]):
        return None
    element, count = graphs.evaluate(element, count)
    sizes, order = np.bincount(element, minlength=count), np.argsort(element, kind="stable")
    if count * sizes.max() > _MOST_PADDING * len(element):
        return None
    table = np.full((count, sizes.max()), len(element))
    table[np.arange(sizes.max()) < sizes[:, None]] = order
    return pt.as_tensor(table.ravel())  # as a matrix, its shape would be compiled into a kernel
