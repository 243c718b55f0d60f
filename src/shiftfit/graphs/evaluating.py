"""Running a small PyTensor graph with NumPy, at once.

These graphs hold a hundred cheap operations and run once for each batch of groups. Linking one takes PyTensor
milliseconds, and its checks take ten times as long as the operations.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, ancestors, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.scalar import Cast, Clip, Second
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import Elemwise

from shiftfit._compat.pymc import constant_fold
from shiftfit.graphs.asking import dependents
from shiftfit.graphs.rewriting import rebuild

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
            slots.update((v, done[key] + i) for i, v in enumerate(node.outputs) if v not in inputs)
        self._outputs = [slots[output] for output in outputs]
        last_use = {slot: i for i, (*_, arguments) in enumerate(self._steps) for slot in arguments}
        self._spent: list[list[int]] = [[] for _ in self._steps]
        for slot in last_use.keys() - set(self._outputs):
            self._spent[last_use[slot]].append(slot)

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        values: list[Any] = [np.asarray(*each) for each in zip(inputs, self._dtypes, strict=True)]
        values += [v.data if isinstance(v, Constant) else v.get_value(borrow=True) for v in self._roots]
        with np.errstate(all="ignore"):  # masked branches are evaluated too
            for (ufunc, node, arguments), spent in zip(self._steps, self._spent, strict=True):
                given = [values[slot] for slot in arguments]
                values += [np.asarray(ufunc(*given))] if ufunc else _perform(node, given)
                for slot in spent:
                    values[slot] = None
        return [np.array(values[slot]) for slot in self._outputs]


@contextmanager
def in_double_precision() -> Iterator[None]:
    """Whatever PyTensor's floatX. Single precision would lose a shift's gap below the data."""
    with pytensor.config.change_flags(floatX="float64"):
        yield


def evaluate(*outputs: Any) -> list[np.ndarray]:
    return NumpyFunction([], [pt.as_tensor(output) for output in outputs])()


def shape_of(tensor: Tensor) -> tuple[Any, ...]:
    """In terms that need no draw from a prior."""
    static = tensor.type.shape
    return tuple(constant_fold(tuple(tensor.shape), raise_not_constant=False)) if None in static else static


def batched_function(inputs: Sequence[Tensor], outputs: Sequence[Tensor], axes: int = 1) -> NumpyFunction:
    """For inputs with leading axes. Outputs that use no input gain no axes."""
    if not inputs:
        return NumpyFunction([], outputs)
    roots = [each.type() for each in inputs]  # so that inputs that descend from one another are not computed
    outputs = folded(rebuild(outputs, dict(zip(inputs, roots, strict=True))), roots)
    batched = [pt.tensor(dtype=each.dtype, shape=(None,) * axes + each.type.shape) for each in roots]
    outputs = vectorize_graph(outputs, dict(zip(roots, batched, strict=True)))
    return NumpyFunction(batched, folded(outputs, batched))


def folded(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """With all that does not depend on the inputs worked out now, rather than once a batch."""
    moving = dependents(inputs, outputs)
    used = dict.fromkeys([*outputs, *(each for v in moving if v.owner for each in v.owner.inputs)])
    fixed = [v for v in used if v not in moving and isinstance(v, Tensor) and not isinstance(v, Constant)]
    return rebuild(outputs, {v: pt.constant(value) for v, value in zip(fixed, evaluate(*fixed), strict=True)})


def _ufunc(node: Any) -> Any:
    """A function of NumPy's that gives what PyTensor would for a node, if there is one."""
    scalar_op = node.op.scalar_op if isinstance(node.op, Elemwise) else None
    if isinstance(scalar_op, Second | Cast):  # which PyTensor would run value by value
        return lambda *given: np.broadcast_arrays(*given)[-1].astype(node.outputs[0].dtype)
    if isinstance(scalar_op, Clip) and node.outputs[0].dtype == node.inputs[0].dtype == "float64":
        return lambda value, low, high: np.where(value < low, low, np.minimum(value, high))
    name, arity, _ = getattr(scalar_op, "nfunc_spec", None) or ("", -1, 0)
    if arity != len(node.inputs) or (function := getattr(np, name, None)) is None:
        return None
    dtype, dtypes = node.outputs[0].dtype, [each.dtype for each in node.inputs[name == "where" :]]
    if "float64" in dtypes and dtype in ("float64", "bool"):
        return function
    # NumPy takes the log of a small integer in half precision.
    return (lambda *given: function(*map(np.float64, given)).astype(dtype)) if "float" in dtype else None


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
