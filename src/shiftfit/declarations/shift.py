"""The bound on a shift, stated by hand."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat.pymc import change_dist_size, convert_dims, shape_from_dims
from shiftfit.data.numbers import as_numbers
from shiftfit.declarations import preparing, prior_checks
from shiftfit.distributions import bound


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
    model, dims = pm.modelcontext(None), convert_dims(dims)
    is_prior = isinstance(prior, Tensor) and graphs.is_random(prior) and prior not in model.basic_RVs
    if not is_prior or not prior.dtype.startswith("float"):
        raise TypeError(f'The prior of "{name}" must be a continuous .dist(), like pm.Normal.dist(300, 50).')
    limit = below if isinstance(below, Tensor) else pt.as_tensor(as_numbers(below, name))
    if index is not None and not isinstance(index, Tensor):
        index = np.asarray(index)
        if index.dtype.kind not in "iu" or (index < 0).any():
            raise ValueError("index must hold positions from 0 up, as pandas.factorize gives them.")
    if dims is not None:
        prior = change_dist_size(prior, shape_from_dims(dims, model))
    elif index is not None and prior.ndim == 0:
        prior = change_dist_size(prior, (int(graphs.evaluate(index)[0].max()) + 1,))
    if index is None and prior.ndim and limit.ndim == 1 and np.ptp(graphs.evaluate(prior.size, limit.size)):
        raise ValueError(f'"{name}" is a vector: pass index= to say which element each value belongs to.')
    shift = model.register_rv(bound.by_hand(name, prior, limit, index), name, dims=dims)
    edges = bound.parts(shift).lower, bound.parts(shift).bound
    if not preparing.is_left_to_caller(below) and not graphs.is_random(*edges):
        lowers, bounds = map(np.ravel, np.broadcast_arrays(*graphs.evaluate(*edges)))
        if (lowers >= bounds).any():
            raise ValueError(prior_checks.no_room(shift, lowers, bounds))
    return shift
