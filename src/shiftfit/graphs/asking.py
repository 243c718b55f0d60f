"""What a graph depends on, and what it picks from."""

from collections.abc import Iterable, Sequence
from typing import Any

from pytensor.compile.ops import ViewOp
from pytensor.graph import Constant, ancestors
from pytensor.graph.traversal import toposort
from pytensor.scalar import convert_to_float64
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.sharedvar import TensorSharedVariable
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

SELECTIONS = (DimShuffle, ViewOp, SpecifyShape, Subtensor, AdvancedSubtensor)


def is_made_by(variable: Any, kinds: Any) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, kinds)


def scalar_op_of(variable: Any) -> Any:
    """What made it, if that is applied element by element or sums them up, and otherwise None."""
    return getattr(variable.owner and variable.owner.op, "scalar_op", None)


def is_random(*tensors: Tensor) -> bool:
    return any(is_made_by(variable, RNGConsumerOp) for variable in ancestors(tensors))


def is_constant(*tensors: Tensor) -> bool:
    return all(each.owner or isinstance(each, Constant) for each in ancestors(tensors))


def is_data(tensor: Tensor) -> bool:
    """Whether it follows from constants and shared numbers alone."""
    return all(
        each.owner or isinstance(each, Constant | TensorSharedVariable) for each in ancestors([tensor])
    )


def nearest(outputs: Iterable[Tensor], among: Sequence[Tensor]) -> list[Tensor]:
    """Those of some variables that the outputs use directly, and not only through another of them."""
    return [variable for variable in ancestors(outputs, blockers=among) if variable in among]


def dependents(inputs: Iterable[Tensor], outputs: Sequence[Tensor]) -> set[Tensor]:
    """The inputs, and all that changes with them on the way to the outputs."""
    moving = set(inputs)
    for node in toposort(outputs):
        if moving.intersection(node.inputs):
            moving.update(node.outputs)
    return moving


def _is_widening(tensor: Tensor) -> bool:
    is_cast = is_made_by(tensor, Elemwise) and tensor.owner.op.scalar_op == convert_to_float64
    return is_cast and tensor.owner.inputs[0].dtype.startswith("float")


def selected_from(tensor: Tensor) -> Tensor:
    """The variable whose elements `tensor` only picks or repeats: `alpha` for `alpha[participant]`."""
    passes_on = is_made_by(tensor, SELECTIONS) or _is_widening(tensor)
    return selected_from(tensor.owner.inputs[0]) if passes_on else tensor


def select_like(tensor: Tensor, other: Tensor) -> Tensor:
    """Pick from `other` as `tensor` picks from its source."""
    if not is_made_by(tensor, SELECTIONS):
        return select_like(tensor.owner.inputs[0], other) if _is_widening(tensor) else other
    picked, *indices = tensor.owner.inputs
    return tensor.owner.op(select_like(picked, other), *indices)
