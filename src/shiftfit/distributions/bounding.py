"""Choosing the variables that keep a shift below its data, and changing them in their model."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat import pymc as internals
from shiftfit._compat.pytensor import redefine
from shiftfit.distributions import bound, pooling, scales
from shiftfit.distributions.bound import Bounded


class _Choice(NamedTuple):
    rv: Tensor
    parts: Bounded  # as they are, with the stand-in for the variable that `inverse` uses
    inverse: graphs.Inverse
    rank: tuple[float, ...]


def keep_below(model: pm.Model, shift: Tensor, limit: Tensor, spread: Tensor) -> bool:
    """Bound variables so that each value's shift stays below its `limit`. False if that cannot be done for all.

    One that two likelihoods share keeps to both. A bound that was stated by hand is trusted.
    """
    if (rv := graphs.selected_from(shift)) in model.free_RVs and (parts := parts_of(model, rv)) is not None:
        ceiling = bound.smallest_by_element(parts.prior, limit, lambda each: graphs.select_like(shift, each))
        _write(model, rv, parts._replace(bound=_lower_of(parts.bound, ceiling), spread=spread), limit)
        return True
    used = graphs.nearest([shift], model.basic_RVs)
    free = [rv for rv in model.free_RVs if rv in used]
    if any(graphs.is_made_by(rv, bound.BoundedByHandRV) for rv in free):
        return True
    probe, left = graphs.Probe({rv: _is_positive(model, rv) for rv in used}), pt.as_tensor(np.True_)
    while choices := [each for rv in free if (each := _choice(model, rv, shift, left, probe)) is not None]:
        best = max(choices, key=lambda choice: choice.rank)
        _write(model, best.rv, _narrowed(best, pt.switch(left, limit, np.inf), spread), limit)
        left &= ~best.inverse.moves
        if not probe.values([left])[0].any():
            return True
        if best.parts.uses_itself:
            break
        # The values that are left do not move with this variable, whose own bound may use the next.
        [shift] = graphs.rebuild([shift], {best.rv: probe.fixed(best.rv)})
    return False


def release(rv: Tensor) -> None:
    """Take the data's edges off a variable. It keeps its transform, so that its value keeps its name."""
    redefine(rv, bound.BoundedRV.rv_op(*bound.unbounded(*bound.parts(rv)[:3])))


def parts_of(model: pm.Model, rv: Tensor) -> Bounded | None:
    """None for a variable that has no interval as its support."""
    if graphs.is_made_by(rv, bound.BoundedRV):
        return bound.parts(rv)
    is_continuous = isinstance(rv, Tensor) and rv.dtype.startswith("float")
    ends = graphs.limits(rv, model.rvs_to_transforms[rv]) if is_continuous else None
    return None if ends is None else bound.unbounded(graphs.fresh(rv), *ends)


def _is_positive(model: pm.Model, rv: Tensor) -> bool:
    if (parts := parts_of(model, rv)) is None or graphs.is_random(parts.lower):
        return False
    return graphs.evaluate(parts.lower)[0].min() >= 0


def _choice(model: pm.Model, rv: Tensor, shift: Tensor, left: Tensor, probe: graphs.Probe) -> _Choice | None:
    """`left` is true for the values that no bound covers yet."""
    others = [each for each in graphs.nearest([shift], model.basic_RVs) if each is not rv]
    if (parts := parts_of(model, rv)) is None or rv in ancestors(others):  # its bound would depend on itself
        return None
    zeros, is_shared = pt.zeros(graphs.shape_of(rv), rv.dtype), bound.is_bounded(rv)
    inverse = None if parts.uses_itself else graphs.invert(shift, rv, None, zeros, probe)
    if inverse is None and rv.ndim and not is_shared:
        parts = parts._replace(itself=bound.Itself(probe.separate_elements(shift, rv))(zeros))
    if parts.uses_itself:
        inverse = graphs.invert(shift, rv, parts.itself.owner.op.bounded, parts.itself, probe)
    if inverse is None:
        return None
    numbers = pt.arange(zeros.size).reshape(zeros.shape)
    moves, left, elements = np.broadcast_arrays(*probe.values([inverse.moves, left, inverse.pick(numbers)]))
    if not (moves := moves & left).any():
        return None
    # With an element for each group, no bound is the least of several groups', which would put kinks in it.
    rank = moves.mean(), inverse.rises, len(np.unique(elements[moves])), is_shared, inverse.is_intercept
    return _Choice(rv, parts, inverse, (*rank, bound.is_open(parts.lower)))


def _narrowed(choice: _Choice, limit: Tensor, spread: Tensor) -> Bounded:
    parts, inverse = choice.parts, choice.inverse

    def edges(limit: Tensor) -> list[Any]:
        return [
            None if edge is None else sign * bound.smallest_by_element(parts.prior, sign * edge, inverse.pick)
            for sign, edge in zip((-1, 1), inverse.edges(limit), strict=True)
        ]

    (floor, ceiling), farther = edges(limit), edges(limit - spread)
    width = floor - farther[0] if ceiling is None else ceiling - farther[1]
    # Past the range of a link, as of `exp` at 0, one unit of the variable is a fair step.
    parts = parts._replace(spread=pt.switch((abs(width) > 0) & (abs(width) < np.inf), abs(width), 1.0))
    if floor is not None:
        parts = parts._replace(floor=floor if bound.is_open(parts.floor) else pt.maximum(parts.floor, floor))
    return parts if ceiling is None else parts._replace(bound=_lower_of(parts.bound, ceiling))


def _lower_of(earlier: Tensor, new: Tensor) -> Tensor:
    return new if bound.is_open(earlier) else pt.switch(new < earlier, new, earlier)


def _write(model: pm.Model, rv: Tensor, parts: Bounded, limit: Tensor) -> None:
    kind = type(rv.owner.op) if graphs.is_made_by(rv, bound.BoundedRV) else None
    redefine(rv, (kind or bound.BoundedRV).rv_op(*parts))
    if kind is bound.BoundedByHandRV or (kind and model.rvs_to_transforms[rv] is None):
        return  # a transform that was chosen by hand stays, as does the lack of one
    transform = graphs.default_transform(rv)
    if graphs.is_made_by(parts.prior, pm.Normal.rv_type) and not (transform.has_lower or parts.uses_itself):
        values, elements = (np.prod(graphs.evaluate(*graphs.shape_of(each))) for each in (limit, rv))
        transform = pooling.StandardisedBelow(float(scales.usual_gap(values / elements)))
    internals.set_transform(model, rv, transform)
