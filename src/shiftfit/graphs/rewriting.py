"""Copies of a graph with parts replaced."""

from collections.abc import Sequence
from typing import Any

from pytensor.graph import Constant, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.subtensor import AdvancedSubtensor

from shiftfit.graphs.asking import is_made_by


def rebuild(outputs: Sequence[Tensor], replaced: dict[Any, Any], rewrite: Any = None) -> list[Tensor]:
    """A copy of a graph with variables replaced, even by ones of another static shape.

    `rewrite(node, new_inputs)` may return a variable to stand for a node's last output.
    """
    replaced = dict(replaced)
    for node in toposort(outputs, blockers=list(replaced)):
        inputs = [replaced.get(each, each) for each in node.inputs]
        if rewrite is not None and (substitute := rewrite(node, inputs)) is not None:
            replaced[node.outputs[-1]] = substitute
        elif any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            replaced.update(zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True))
    return [replaced.get(output, output) for output in outputs]


def vectorized(function: Any, inputs: Sequence[Tensor], batched: Sequence[Tensor]) -> list[Tensor]:
    """A function of tensors like the `inputs`, applied to ones that have leading axes."""
    blanks = [each.type() for each in inputs]
    return vectorize_graph(function(*blanks), dict(zip(blanks, batched, strict=True)))


def fresh(rv: Tensor) -> Tensor:
    """The same distribution as a variable of its own, without a name."""
    copy = rv.owner.clone().outputs[rv.index]
    copy.name = None
    return copy


def before_indexing(output: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """Turn `log(beta[cell])` into `log(beta)[cell]`, and so on: once a cell instead of once a value."""

    def rewrite(node: Any, arguments: list[Tensor]) -> Tensor | None:
        if not isinstance(node.op, Elemwise) or len(node.outputs) != 1 or node.outputs[0].ndim != 1:
            return None
        long = [each for each in arguments if not each.broadcastable[0]]
        if not (long and all(is_made_by(v, AdvancedSubtensor) and v.owner.inputs[0].ndim == 1 for v in long)):
            return None
        (source, index), *others = (each.owner.inputs for each in long)
        for other, its_index in others:
            as_long = other is source or other.type.shape == source.type.shape != (None,)
            alike = its_index is index or (isinstance(index, Constant) and index.equals(its_index))
            if not (as_long and alike):
                return None
        return node.op(*(each.owner.inputs[0] if each in long else each for each in arguments))[index]

    return rebuild([output], {each: each for each in inputs}, rewrite)[0]
