"""A kernel for any graph at all: PyTensor differentiates it and Numba compiles it, once, into a file on disk."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import numba
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat.numba import c_function, source_digest
from shiftfit._compat.pytensor import to_numba
from shiftfit.compiled import layout

# A Hessian of this many operations compiles in about 3 s, and of twice as many in a minute.
_MOST_OPERATIONS, _MOST_PARAMETERS = 150, 5
_LOOPING = (pytensor.scalar.GammaInc, pytensor.scalar.GammaIncC, pytensor.scalar.BetaInc)


def highest_order(value: Tensor, point: layout.Point) -> int:
    """1 where second derivatives would take long to compile, or PyTensor may have none."""
    ops = [node.op for node in toposort([value])]
    small = len(ops) <= _MOST_OPERATIONS and len(point.values) <= _MOST_PARAMETERS
    plain = all(type(getattr(op, "scalar_op", op)).__module__.startswith("pytensor") for op in ops)
    loops = any(isinstance(getattr(op, "scalar_op", None), _LOOPING) for op in ops)
    return 2 if small and plain and not loops and not any(each.ndim for each in point.values) else 1


def address(graph_key: str, order: int, value: Tensor, point: layout.Point, work: Sequence[Tensor]) -> int:
    build = (
        source_digest("compiled/general_kernel.py", "_compat/pytensor.py", "vector/*.py"),
        pytensor.__version__,
    )
    key = sha256(f"{build} {graph_key} {order}".encode()).hexdigest()
    return c_function(key, layout.SIGNATURE, lambda: _build(f"kernel_{key}", order, value, point, work))


@graphs.in_double_precision()
def _build(
    name: str, order: int, value: Tensor, point: layout.Point, work: Sequence[Tensor]
) -> tuple[Any, bool]:
    # Scalars cross the boundary bare: as 0-d arrays, each would cost an allocation.
    given = [*point.flat(), *work]
    inputs = [each.type() if each.ndim else pytensor.scalar.float64() for each in given]
    replaced = {old: pt.as_tensor(new) for old, new in zip(given, inputs, strict=True)}
    outputs = graphs.rebuild(_with_derivatives(value, point.values, order), replaced, _expand_trigamma)
    bare = [each.ravel() if each.ndim else pt.scalar_from_tensor(each) for each in outputs]
    graph, storable = to_numba(inputs, bare)
    names = {"carray": numba.carray, "graph": graph, "__name__": __name__}
    exec(layout.kernel_source(name, point, work, order), names)
    return names[name], storable and graphs.is_self_contained([value], given)


def _with_derivatives(value: Tensor, variables: list[Tensor], order: int) -> list[Tensor]:
    outputs = [value]
    if order >= 1:
        try:
            outputs += pt.grad(value, variables, disconnected_inputs="ignore")
        except (NotImplementedError, NullTypeGradError, MethodNotDefined) as error:
            remedy = "Write that part with PyTensor's operations, or use sample(step=pm.Slice())."
            raise ValueError(f"The model has an operation without a gradient: {error}. {remedy}") from error
    for row in range(len(variables)) if order == 2 else ():
        outputs += pt.grad(outputs[1 + row], variables[: row + 1], disconnected_inputs="ignore")
    return [output.astype("float64") for output in outputs]


def _expand_trigamma(node: Any, inputs: list[Tensor]) -> Tensor | None:
    """Numba has no trigamma, and would call back into Python. This is its asymptotic series, ten steps on."""
    if not isinstance(getattr(node.op, "scalar_op", None), pytensor.scalar.TriGamma):
        return None
    r = 1 / (inputs[0] + 10)
    bernoulli = 1 / 6 + r * r * (-1 / 30 + r * r * (1 / 42 + r * r * (-1 / 30 + r * r * 5 / 66)))
    return r * (1 + r * (1 / 2 + r * bernoulli)) + sum(1 / pt.sqr(inputs[0] + i) for i in range(10))
