"""Splitting off the parts of a graph that stay the same throughout a search."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle

from shiftfit import graphs

_STRUCTURAL = (0, 0.5, 1, 2, np.finfo(float).max, np.inf)  # these stay in the code, which they simplify
# By kind of number, as PyTensor 3.3 keeps an sd of 80 in 8 bits.
_WIDEST = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}
_LONGEST_SHAPE = 8  # a vector of no more integers than this may be a shape, which must stay known


def hoist(
    value: Tensor, point: Sequence[Tensor], kept: Sequence[Tensor] = ()
) -> tuple[Tensor, dict[Tensor, Tensor]]:
    """The graph with an input for each part that does not depend on the point, and those parts, scalars first.

    What follows from a part that is `kept` stays in the graph.
    """
    moving = graphs.dependents([*point, *kept], [value]).difference(kept)
    steps = [node for node in toposort([value]) if node.outputs[0] in moving]
    used = dict.fromkeys(_squeezed(each) for node in steps for each in node.inputs if each not in moving)
    parts = sorted(filter(_worth_hoisting, used), key=lambda part: part.ndim > 0)
    work = {pt.tensor(dtype="float64", shape=_loose_shape(part)): part for part in parts}
    inputs = {part: new.astype(_WIDEST[np.dtype(part.dtype).kind]) for new, part in work.items()}
    return graphs.rebuild([value], inputs)[0], work


def _squeezed(variable: Any) -> Any:
    """Without axes of length 1 that were added to it, or its conversion to an index."""
    expanded = graphs.is_made_by(variable, DimShuffle) and variable.owner.op.is_expand_dims
    wrapped = expanded or graphs.is_made_by(variable, ScalarFromTensor)
    return _squeezed(variable.owner.inputs[0]) if wrapped else variable


def _worth_hoisting(variable: Any) -> bool:
    if not isinstance(variable, Tensor) or not isinstance(variable, Constant):
        return isinstance(variable, Tensor)
    if variable.ndim == 0:
        return abs(float(variable.data)) not in _STRUCTURAL
    return variable.dtype.startswith("float") or variable.data.size > _LONGEST_SHAPE


def _loose_shape(tensor: Tensor) -> tuple[int | None, ...]:
    """A vector's length is left open, so that one kernel serves samples of any size."""
    if tensor.ndim > 1:
        return tuple(map(int, graphs.evaluate(tensor.shape)[0]))
    is_shape = tensor.dtype == "int64" and all(n and n <= _LONGEST_SHAPE for n in tensor.type.shape)
    return tensor.type.shape if is_shape else tuple(1 if one else None for one in tensor.broadcastable)
