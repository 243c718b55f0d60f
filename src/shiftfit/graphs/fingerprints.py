"""Telling whether two graphs compute the same thing."""

import sys
import uuid
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import cloudpickle
import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Constant, Op, ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor.sharedvar import TensorSharedVariable


def fingerprint(outputs: Sequence[Any], inputs: Sequence[Any] = ()) -> str:
    """A digest that two self-contained graphs share only if they compute the same thing from `inputs`."""
    numbers: dict[Any, int] = {}
    digest = sha256()

    def number(variable: Any) -> int:
        if variable not in numbers:
            numbers[variable] = len(numbers)
            data = variable.data if isinstance(variable, Constant) else None
            digest.update(str(variable.type).encode())
            digest.update(data.tobytes() if isinstance(data, np.ndarray) else repr(data).encode())
        return numbers[variable]

    digest.update(str([number(each) for each in inputs]).encode())
    for node in toposort(outputs, blockers=inputs):
        digest.update(f"{_describe(node.op)}{[number(v) for v in (*node.inputs, *node.outputs)]}".encode())
    digest.update(str([number(output) for output in outputs]).encode())
    return digest.hexdigest()


def is_self_contained(outputs: Sequence[Any], inputs: Sequence[Any] = ()) -> bool:
    """False if the graph can change unseen: through shared data, or through code of the user's."""
    variables = [variable for variable in ancestors(outputs, blockers=inputs) if variable not in inputs]
    shared = any(isinstance(variable, TensorSharedVariable) for variable in variables)
    return not shared and all(_is_known(variable.owner.op) for variable in variables if variable.owner)


def _is_known(op: Any) -> bool:
    """Whether a library defines the op. `pm.CustomDist` makes a class at each call, in PyMC's name."""
    kind = type(getattr(op, "scalar_op", getattr(op, "core_op", op)))
    in_library = kind.__module__.partition(".")[0] in ("pytensor", "pymc", "shiftfit")
    if not in_library or getattr(sys.modules[kind.__module__], kind.__name__, None) is not kind:
        return False
    if hasattr(op, "inner_outputs"):
        return is_self_contained(op.inner_outputs, op.inner_inputs)
    held = [getattr(op, name) for name in getattr(op, "__props__", ())]
    holds_code = any(callable(each) and not isinstance(each, Op) for each in held)  # as pm.Interpolated does
    return kind is not FromFunctionOp and not holds_code


def _describe(op: Any) -> str:
    name = f"{type(op).__module__}.{type(op).__qualname__}"
    if isinstance(op, OpFromGraph):
        return f"{name}{getattr(op, 'form', '')}{fingerprint(op.inner_outputs, op.inner_inputs)}"
    if not _is_known(op):
        return uuid.uuid4().hex
    if not hasattr(op, "__props__") or hasattr(getattr(op, "scalar_op", op), "fgraph"):
        return sha256(cloudpickle.dumps(op)).hexdigest()
    return f"{name}{[str(getattr(op, prop)) for prop in op.__props__]}"
