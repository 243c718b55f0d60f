"""A starting point at which every value is possible, where the priors' own centres are not one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.sharedvar import TensorSharedVariable

from shiftfit import graphs
from shiftfit._compat import pymc as internals
from shiftfit._compat.pytensor import redefine
from shiftfit.distributions import bound, bounding, scales
from shiftfit.distributions.op import ShiftedRV
from shiftfit.distributions.wrapped_prior import WrappedPrior

_MARGINS = (0.5, 0.05, 0.001)  # in sds of the data: how far below them a start is sought, in turn
_MOST_SEARCHED = 500  # numbers, as each step of the search tries every one


class StartedRV(WrappedPrior):
    """Inputs: the prior, its limits and a start. `pm.observe` and `pm.do` refuse a model that has an `initval`."""

    name = "Started"


@internals.support_point_of.register(StartedRV)
def _start(op: StartedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    return inputs[-1]


def _limits(prior: Tensor, lower: Tensor, upper: Tensor, start: Tensor) -> tuple[Any, Any]:
    return None if bound.is_open(lower) else lower, None if bound.is_open(upper) else upper


def start_below(model: pm.Model, shift: Tensor, limit: Tensor) -> None:
    """Move the starts of the shift's variables, if they leave no room below the limits and others would."""
    free = graphs.nearest([shift], model.free_RVs)
    if not all(isinstance(rv, Tensor) and rv.dtype.startswith("float") for rv in free):
        return
    spread = scales.mean_and_spread(limit)[1]
    excess = graphs.NumpyFunction(free, [((shift - limit) / spread).ravel()])
    starts = _starts(model, free)
    if (excess(*starts)[0] < 0).all() and _are_inside(model, free, starts):
        return
    centres = _starts(model, free, unbounded=True)
    if (
        sum(each.size for each in centres) > _MOST_SEARCHED
        or (found := _search(model, free, centres, excess)) is None
    ):
        return
    for rv, start in zip(free, found, strict=True):
        if not bound.is_bounded(rv):  # one that is takes its start from the others'
            _set_start(model, rv, start)


def start_possible(model: pm.Model, rv: Tensor) -> None:
    """For an observed variable, such as a mixture, that has shifted parts of which one must reach each value."""
    values = model.rvs_to_values[rv]
    parts = [v for v in ancestors([rv], blockers=model.free_RVs) if v not in model.free_RVs and v is not rv]
    laws = [v.owner.op.unpack(v.owner.inputs)[0] for v in parts if graphs.is_made_by(v, ShiftedRV)]
    shifts = [law.shift for law in laws if law.family.BOUNDED]
    if not graphs.is_random(*shifts):
        return
    free = graphs.nearest(rv.owner.inputs, model.free_RVs)
    density = graphs.NumpyFunction(free, [pm.logp(rv, values, warn_rvs=False)])
    if np.isneginf(density(*_starts(model, free))[0]).any():
        is_stacked = graphs.is_made_by(rv, pm.Mixture.rv_type) and len(rv.owner.inputs) == 3
        lowest = [each.min(axis=-1) if is_stacked and each.ndim else each for each in shifts]
        start_below(model, pt.stack(pt.broadcast_arrays(*lowest)).min(axis=0), values)


def start_of_each(model: pm.Model) -> dict[Tensor, Tensor]:
    """Where PyMC starts each free variable, in terms of the model's own data."""
    starts = internals.make_initial_point_expression(
        free_rvs=model.free_RVs, rvs_to_transforms={}, initval_strategies=model.rvs_to_initial_values
    )
    # PyMC has copied the data's variables, though not what they hold.
    data = {id(v.container): v for v in ancestors(model.free_RVs) if isinstance(v, TensorSharedVariable)}
    copies = {
        v: data.get(id(v.container), v) for v in ancestors(starts) if isinstance(v, TensorSharedVariable)
    }
    return dict(zip(model.free_RVs, graphs.rebuild(starts, copies), strict=True))


def _starts(model: pm.Model, free: Sequence[Tensor], unbounded: bool = False) -> list[np.ndarray]:
    starts = start_of_each(model)
    if unbounded:
        priors = {rv: bound.parts(rv).prior for rv in free if bound.is_bounded(rv)}
        starts |= zip(
            priors, graphs.rebuild(list(map(internals.support_point, priors.values())), starts), strict=True
        )
    return graphs.evaluate(*(starts[rv] for rv in free))


def _ends(model: pm.Model, rv: Tensor, like: np.ndarray) -> np.ndarray:
    parts = bounding.parts_of(model, rv)
    is_known = parts is not None and not graphs.is_random(parts.lower, parts.upper)
    ends = graphs.evaluate(parts.lower, parts.upper) if parts is not None and is_known else (-np.inf, np.inf)
    return np.array([np.broadcast_to(end, like.shape).ravel() for end in ends])


def _are_inside(model: pm.Model, free: Sequence[Tensor], starts: Sequence[np.ndarray]) -> bool:
    ends = [_ends(model, rv, start) for rv, start in zip(free, starts, strict=True)]
    return all(
        ((low < x.ravel()) & (x.ravel() < high)).all() for x, (low, high) in zip(starts, ends, strict=True)
    )


def _search(model: pm.Model, free: Sequence[Tensor], centres: list[np.ndarray], excess: Any) -> Any:
    """Each variable moves in PyMC's own coordinates, so that it stays within its prior."""
    from scipy.optimize import least_squares

    at_centres = {rv: pt.as_tensor(centre) for rv, centre in zip(free, centres, strict=True)}
    at_centres = (
        dict(zip(model.free_RVs, map(pt.as_tensor, _starts(model, model.free_RVs)), strict=True)) | at_centres
    )
    coordinates, placed, first = [], [], []
    for rv in free:
        transform, inputs = model.rvs_to_transforms[rv], rv.owner.inputs
        if bound.is_bounded(rv):
            transform, inputs = bound.BelowData(has_lower=True), bounding.unbounded(*bound.parts(rv)[:3])
        inputs = graphs.rebuild(list(inputs), at_centres)
        first += graphs.evaluate(transform.forward(at_centres[rv], *inputs) if transform else at_centres[rv])
        coordinates.append(pt.tensor(dtype=rv.dtype, shape=first[-1].shape))
        placed.append(transform.backward(coordinates[-1], *inputs) if transform else coordinates[-1])
    place, edges = graphs.NumpyFunction(coordinates, placed), np.cumsum([each.size for each in first])

    def values(flat: np.ndarray) -> list[np.ndarray]:
        return place(
            *(x.reshape(like.shape) for x, like in zip(np.split(flat, edges[:-1]), first, strict=True))
        )

    for margin in _MARGINS:
        flat = np.concatenate([each.ravel() for each in first])
        fitted = least_squares(lambda x, m=margin: np.fmax(excess(*values(x))[0] + m, 0), flat, x_scale="jac")
        if (excess(*values(fitted.x))[0] < -0.9 * margin).all():
            return values(fitted.x)
    return None


def _set_start(model: pm.Model, rv: Tensor, start: np.ndarray) -> None:
    transform = model.rvs_to_transforms[rv]
    ends = graphs.limits(rv, transform) or [pt.constant(-np.inf), pt.constant(np.inf)]
    redefine(rv, StartedRV.rv_op(graphs.fresh(rv), *ends, pt.as_tensor(start)))
    if isinstance(transform, internals.IntervalTransform):
        internals.set_transform(model, rv, internals.IntervalTransform(_limits))
