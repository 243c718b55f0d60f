"""Running a small PyTensor graph with NumPy, at once.

These graphs hold a hundred cheap operations and run once for each size of group. Linking one takes PyTensor
milliseconds, and its checks take ten times as long as the operations.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import Elemwise

_one_at_a_time = threading.RLock()  # an op with an inner graph keeps its state in itself


class NumpyFunction:
    """Call it with an array for each input. Shared variables are read at each call."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        roots = [v for v in ancestors(outputs, blockers=inputs) if v.owner is None and v not in inputs]
        if missing := [v for v in roots if not isinstance(v, Constant | SharedVariable)]:
            raise ValueError(f"The graph needs a value for {missing[0]}.")
        self._dtypes, self._roots = [each.dtype for each in inputs], roots
        slots = {variable: i for i, variable in enumerate([*inputs, *roots])}
        count, done = len(slots), {}
        self._steps = []
        for node in toposort(outputs, blockers=inputs):
            arguments = tuple(slots[each] for each in node.inputs)
            if (key := (node.op, arguments)) not in done:
                done[key], count = count, count + len(node.outputs)
                self._steps.append((_ufunc(node), node, arguments))
            slots.update(
                (output, done[key] + i) for i, output in enumerate(node.outputs) if output not in inputs
            )
        self._outputs = [slots[output] for output in outputs]
        last_use = {slot: i for i, (*_, arguments) in enumerate(self._steps) for slot in arguments}
        self._spent = [
            [s for s in used if last_use[s] == i and s not in self._outputs]
            for i, (*_, used) in enumerate(self._steps)
        ]

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        values: list[Any] = [
            np.asarray(value, dtype) for value, dtype in zip(inputs, self._dtypes, strict=True)
        ]
        values += [
            root.data if isinstance(root, Constant) else root.get_value(borrow=True) for root in self._roots
        ]
        with np.errstate(all="ignore"):  # masked branches are evaluated too
            for (ufunc, node, arguments), spent in zip(self._steps, self._spent, strict=True):
                given = [values[slot] for slot in arguments]
                values += [np.asarray(ufunc(*given))] if ufunc else _perform(node, given)
                for slot in spent:
                    values[slot] = None
        return [np.array(values[slot]) for slot in self._outputs]


def _ufunc(node: Any) -> Any:
    """NumPy's own function for a node, where the types leave no doubt that it gives what PyTensor would."""
    name, arity, _ = (
        getattr(node.op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
        if isinstance(node.op, Elemwise)
        else ("", 0, 0)
    )
    dtypes = [each.dtype for each in node.inputs[name == "where" :]] if name else []
    plain = arity == len(node.inputs) and "float64" in dtypes and node.outputs[0].dtype in ("float64", "bool")
    return getattr(np, name, None) if plain else None


def _perform(node: Any, inputs: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    if hasattr(node.op, "fgraph") or hasattr(node.op, "core_op") or type(node.op).__name__ == "IfElse":
        held = {variable: [value] for variable, value in zip(node.inputs, inputs, strict=True)}
        held |= dict(zip(node.outputs, storage, strict=True))
        with _one_at_a_time:
            node.op.make_thunk(node, held, {variable: [True] for variable in held}, [], impl="py")()
    else:
        node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]
