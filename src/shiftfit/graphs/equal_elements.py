"""Which elements of a tensor are equal whatever the priors give, read from the structure of its graph."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape

from shiftfit.graphs.asking import SELECTIONS, is_random
from shiftfit.graphs.evaluating import evaluate, shape_of


def equal_elements(tensors: Sequence[Tensor], shape: tuple[int, ...]) -> np.ndarray:
    """A number for each position in `shape`, from 0 up. Where two are equal, so is each tensor.

    After an operation that is not understood all elements count as different, which is always safe.
    """

    @cache
    def labels(tensor: Tensor) -> np.ndarray:
        if not is_random(tensor):
            return _joined(*evaluate(tensor))
        op, (first, *others) = tensor.owner.op, tensor.owner.inputs or [None]
        if isinstance(op, Elemwise):
            return _joined(*map(labels, [first, *others]))
        if isinstance(op, (*SELECTIONS, Reshape, Alloc)) and not is_random(*others):
            return evaluate(op(pt.as_tensor(labels(first)), *others))[0]
        if isinstance(op, CAReduce) and tensor.ndim:
            return _along(labels(first), op.axis)
        if isinstance(getattr(op, "core_op", op), Dot) and first.ndim > 1:
            rows, columns = _along(labels(first), [-1]), _along(labels(others[0]), [-2])
            return _joined(rows[..., None], columns[..., None, :])
        own_shape = tuple(map(int, evaluate(*shape_of(tensor))))
        return np.arange(np.prod(own_shape, dtype=int)).reshape(own_shape)

    return _joined(np.zeros(shape), *(labels(t) for t in tensors if not all(t.broadcastable))).ravel()


def _joined(*arrays: np.ndarray) -> np.ndarray:
    """A number for each combination of the arrays' elements, in order of appearance."""
    arrays = np.broadcast_arrays(*arrays)
    codes = np.zeros(arrays[0].size, np.int64)
    for array in arrays:
        own, distinct = pd.factorize(array.ravel(), use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes.reshape(arrays[0].shape)


def _along(labels: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    moved = np.moveaxis(labels, axes, range(len(axes)))
    return _joined(*moved.reshape(-1, *moved.shape[len(axes) :]))
