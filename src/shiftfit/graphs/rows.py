"""Vectors with an entry for each row of the data, which mostly repeat a few cells' parameters."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from shiftfit.graphs.asking import is_constant
from shiftfit.graphs.evaluating import evaluate


def row_keys(tensors: Sequence[Tensor]) -> list[np.ndarray] | None:
    """Columns of data: in rows where all these agree, so does each tensor. None if that cannot be told."""
    keys, waiting, seen = list[np.ndarray](), list(tensors), set()
    while waiting:
        if (tensor := waiting.pop()) in seen or all(tensor.broadcastable[:1]):
            continue
        seen.add(tensor)
        if is_constant(tensor):
            [data] = evaluate(tensor)
            keys += list(data.reshape(len(data), -1).T)
        elif (places := _inputs_by_row(tensor)) is None:
            return None
        else:
            waiting += [tensor.owner.inputs[i] for i in places]
    return keys


def at_rows(tensor: Tensor, rows: np.ndarray) -> Tensor:
    """`tensor[rows]` for one that has `row_keys`, computed for those rows alone."""
    made: dict[Tensor, Tensor] = {}

    def of(each: Tensor) -> Tensor:
        if all(each.broadcastable[:1]):
            return each
        if each not in made and is_constant(each):
            made[each] = pt.as_tensor(evaluate(each)[0][rows])
        elif each not in made:
            inputs = [
                of(old) if i in (_inputs_by_row(each) or ()) else old
                for i, old in enumerate(each.owner.inputs)
            ]
            made[each] = inputs[0] if isinstance(each.owner.op, SpecifyShape) else each.owner.op(*inputs)
        return made[each]

    return of(tensor)


def _inputs_by_row(tensor: Tensor) -> Sequence[int] | None:
    """Those whose first axis becomes the tensor's, if each row depends on no other row."""
    op, inputs = (tensor.owner.op, tensor.owner.inputs) if tensor.owner else (None, [])
    if isinstance(op, Elemwise) and len(tensor.owner.outputs) == 1:
        return range(len(inputs))
    if isinstance(op, AdvancedSubtensor) and tuple(op.idx_list) == (*range(len(inputs) - 1),):
        are_rows = all(each.ndim == 1 and "int" in each.dtype for each in inputs[1:])
        return range(1, len(inputs)) if are_rows else None
    keeps_rows = (
        isinstance(op, ViewOp | SpecifyShape)
        or (isinstance(getattr(op, "core_op", op), Dot) and tensor.ndim == 2)
        or (isinstance(op, DimShuffle) and op.new_order[0] == 0)
        or (isinstance(op, CAReduce) and op.axis is not None and 0 not in op.axis)
    )
    return [0] if keeps_rows else None
