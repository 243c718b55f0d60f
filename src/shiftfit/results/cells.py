"""The cells of a PyMC model: sets of values that share the family's parameters in every draw."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.subtensor import AdvancedSubtensor

from shiftfit import graphs
from shiftfit.data.labels import storable
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.graphs.asking import SELECTIONS

Shape = tuple[int, ...]
_VALUES_AT_ONCE = 1_000_000  # 8 MB for each step of a graph


def find(model: pm.Model, likelihood: Likelihood, shape: Shape) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each value's cell, each cell's first value, and each cell's label."""
    cell = graphs.equal_elements(list(likelihood.roles.values()), shape)
    first = np.unique(cell, return_index=True)[1]
    names = _names(model, likelihood, first, shape)
    order = np.lexsort([first, *(codes for codes, _ in reversed(names))])
    labels = [", ".join(texts[k] for _, texts in names) or f"cell {i}" for i, k in enumerate(order)]
    return np.argsort(order)[cell], first[order], labels


def dims_of(rv: Tensor) -> list[str]:
    return ["chain", "draw", *(f"{rv.name}_{axis}" for axis in range(rv.ndim))]


def pooled(posterior: xr.Dataset, rv: Tensor) -> np.ndarray:
    """A variable's draws with the chains end to end."""
    return np.concatenate(posterior[rv.name].values).astype(rv.dtype, copy=False)


def draws_of(
    model: pm.Model, tensors: list[Tensor], posterior: xr.Dataset, shape: Shape, positions: np.ndarray
) -> np.ndarray:
    """As (tensor, chain, draw, position), for flat positions among values of this shape."""
    needed = graphs.nearest(tensors, model.free_RVs)
    samples = [pooled(posterior, rv) for rv in needed]
    # Any graph can be run draw by draw. The usual ones can be run for many at once.
    steps = graphs.dependents(needed, tensors) - set(needed)
    at_once = all(graphs.is_made_by(each, (Elemwise, *SELECTIONS)) for each in steps)
    padded = [pt.atleast_Nd(tensor, n=len(shape) or 1) for tensor in tensors]
    function = graphs.batched_function(needed, padded) if at_once else graphs.NumpyFunction(needed, padded)
    draws = np.empty((len(tensors), posterior.sizes["chain"] * posterior.sizes["draw"], len(positions)))
    length = max(1, _VALUES_AT_ONCE // np.prod(shape, dtype=int)) if at_once else 1
    where: tuple = (..., *np.unravel_index(positions, shape or 1))
    for begin in range(0, draws.shape[1], length):
        some = slice(begin, begin + length) if at_once else begin
        for stored, values in zip(draws, function(*(each[some] for each in samples)), strict=True):
            stored[some] = np.broadcast_to(values, np.broadcast_shapes(values.shape, shape))[where]
    return draws.reshape(len(tensors), posterior.sizes["chain"], -1, len(positions))


def _names(model: pm.Model, likelihood: Likelihood, first: np.ndarray, shape: Shape) -> list[tuple]:
    """For each dimension that the parameters are indexed by: each cell's position in it, and its label."""
    if "cell" in model.coords and "cell_index" in model.named_vars:  # the model names its own
        codes = graphs.evaluate(model["cell_index"])[0][first]
        return [(codes, [model.coords["cell"][code] for code in codes])]
    names = {}
    for tensor in ancestors(list(likelihood.roles.values()), blockers=model.free_RVs):
        if not graphs.is_made_by(tensor, AdvancedSubtensor) or tensor.owner.inputs[0].name is None:
            continue
        source, *indices = tensor.owner.inputs
        dims = model.named_vars_to_dims.get(source.name) or [None] * source.ndim
        for dim, index in zip(dims, indices, strict=False):
            if not graphs.is_random(index) and (codes := graphs.evaluate(index)[0]).shape == shape:
                codes, labels = codes.ravel()[first], pd.Index(storable(model.coords.get(dim) or ()))
                texts = [f"{dim or 'group'} {labels[code] if len(labels) else code}" for code in codes]
                names[dim or codes.tobytes()] = codes, texts
    return list(names.values())
