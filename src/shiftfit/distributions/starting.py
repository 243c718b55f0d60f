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
from shiftfit.distributions import bound, scales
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
    coordinates = _Coordinates(model, free)
    if coordinates.are_inside and (excess(*coordinates.starts)[0] < 0).all():
        return
    found = _search(coordinates, excess) if len(coordinates.centre) <= _MOST_SEARCHED else None
    for rv, start in zip(free, found, strict=True) if found else ():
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
    if np.isneginf(density(*graphs.evaluate(*map(start_of_each(model).get, free)))[0]).any():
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


class _Coordinates:
    """Some variables as one flat vector in PyMC's own transforms, which keep each within its prior alone."""

    def __init__(self, model: pm.Model, free: Sequence[Tensor]) -> None:
        starts, inputs, outputs, centres, at_starts = start_of_each(model), [], [], [], []
        for rv in free:
            transform, given, centre = model.rvs_to_transforms[rv], rv.owner.inputs, rv
            if bound.is_bounded(rv):
                transform, given = bound.BelowData(has_lower=True), bound.unbounded(*bound.parts(rv)[:3])
                centre = internals.support_point(given.prior)
            centre, start, *given = graphs.rebuild([centre, rv, *given], starts)
            centres += graphs.evaluate(transform.forward(centre, *given) if transform else centre)
            at_starts += graphs.evaluate(transform.forward(start, *given) if transform else start)
            inputs.append(pt.tensor(dtype=rv.dtype, shape=centres[-1].shape))
            outputs.append(transform.backward(inputs[-1], *given) if transform else inputs[-1])
        self.starts = graphs.evaluate(*(starts[rv] for rv in free))
        self.are_inside = all(np.isfinite(each).all() for each in at_starts)
        self.centre = np.concatenate([each.ravel() for each in centres])
        self._like, self._values = centres, graphs.NumpyFunction(inputs, outputs)

    def values(self, flat: np.ndarray) -> list[np.ndarray]:
        parts = np.split(flat, np.cumsum([each.size for each in self._like])[:-1])
        return self._values(*(x.reshape(like.shape) for x, like in zip(parts, self._like, strict=True)))


def _search(coordinates: _Coordinates, excess: graphs.NumpyFunction) -> list[np.ndarray] | None:
    from scipy.optimize import least_squares

    def shortfall(flat: np.ndarray, margin: float) -> np.ndarray:
        return np.fmax(excess(*coordinates.values(flat))[0] + margin, 0)

    for margin in _MARGINS:
        fitted = least_squares(shortfall, coordinates.centre, x_scale="jac", args=[margin])
        if fitted.fun.max() < margin / 10:
            return coordinates.values(fitted.x)
    return None


def _set_start(model: pm.Model, rv: Tensor, start: np.ndarray) -> None:
    transform = model.rvs_to_transforms[rv]
    ends = graphs.limits(rv, transform) or [pt.constant(-np.inf), pt.constant(np.inf)]
    redefine(rv, StartedRV.rv_op(graphs.fresh(rv), *ends, pt.as_tensor(start)))
    if isinstance(transform, internals.IntervalTransform):
        internals.set_transform(model, rv, internals.IntervalTransform(_limits))
