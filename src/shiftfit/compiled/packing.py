"""Gathering the rows that one term of a likelihood applies to, so that it is computed once for each."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.subtensor import Subtensor

from shiftfit import graphs

_reordered = partial(np.take_along_axis, axis=-1)


class _Pack(Op):
    __props__ = ()
    gufunc_signature = "(n),(k,n)->(k,n),(n),()"
    gufunc_spec = (f"{__name__}.packed", 2, 3)

    def make_node(self, wanted: Tensor, columns: Tensor) -> Apply:
        return Apply(self, [wanted, columns], [columns.type(), pt.dvector(), pt.lscalar()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        for output, value in zip(outputs, packed(*inputs), strict=True):
            output[0] = value


def packed(wanted: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns with the distinct wanted rows first, how often each occurs, and how many there are."""
    order = np.argsort(np.where(wanted, columns[..., 0, :], np.inf))
    columns, wanted = _reordered(columns, order[..., None, :]), _reordered(wanted, order)
    is_new = wanted.copy()
    is_new[..., 1:] &= (columns[..., 1:] != columns[..., :-1]).any(axis=-2)
    firsts = np.argsort(~is_new, kind="stable")
    total = wanted.sum(axis=-1, keepdims=True)
    counts = np.diff(np.where(_reordered(is_new, firsts), firsts, total), append=total)
    return _reordered(columns, firsts[..., None, :]), counts.astype(float), np.asarray(is_new.sum(-1))


def distinct_rows(wanted: Tensor, columns: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
    """The distinct wanted rows of some vectors, and how often each occurs."""
    rows, counts, length = _Pack()(wanted, pt.stack(columns))
    return [rows[i][:length] for i in range(len(columns))], counts[:length]


def has_varying_length(variable: Any) -> bool:
    """Such a vector must be cut inside the kernel, as the groups of a batch share one layout."""
    indices = variable.owner.inputs[1:] if graphs.is_made_by(variable, Subtensor) else []
    return any(each.owner and graphs.is_made_by(each.owner.inputs[0], _Pack) for each in indices)
