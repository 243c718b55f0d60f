"""A log density and its derivatives as a C function, compiled by PyTensor once and kept on disk."""

from collections.abc import Sequence
from functools import cached_property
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


class Kernels:
    """Those of one scalar graph of the point and the work. This can be sent to another process."""

    def __init__(self, value: Tensor, point: layout.Point, work: Sequence[Tensor]) -> None:
        self._value, self._point, self._work = value, point, work
        self._inputs = [*point.flat(), *work]
        build = source_digest("compiled/kernel.py", "_compat/pytensor.py"), pytensor.__version__
        graph = graphs.fingerprint([value], self._inputs), len(point.values), pytensor.config.numba__fastmath
        self._key = sha256(f"{build} {graph}".encode()).hexdigest()
        self._self_contained = graphs.is_self_contained([value], self._inputs)

    @cached_property
    def highest_order(self) -> int:
        """1 where second derivatives would take long to compile, or PyTensor may have none."""
        ops, values = [node.op for node in toposort([self._value])], self._point.values
        small = len(ops) <= _MOST_OPERATIONS and len(values) <= _MOST_PARAMETERS
        plain = all(type(getattr(op, "scalar_op", op)).__module__.startswith("pytensor") for op in ops)
        loops = any(isinstance(getattr(op, "scalar_op", None), _LOOPING) for op in ops)
        return 2 if small and plain and not loops and not any(value.ndim for value in values) else 1

    def address(self, order: int) -> int:
        """Of the kernel with derivatives up to this order, as far as the graph has them."""
        order = min(order, self.highest_order)
        key = f"{self._key}_{order}"
        return c_function(key, layout.SIGNATURE, lambda: self._build(key, order))

    @graphs.in_double_precision()
    def _build(self, key: str, order: int) -> tuple[Any, bool]:
        # Scalars cross the boundary bare: as 0-d arrays, each would cost an allocation.
        inputs = [each.type() if each.ndim else pytensor.scalar.float64() for each in self._inputs]
        replaced = {old: pt.as_tensor(new) for old, new in zip(self._inputs, inputs, strict=True)}
        outputs = graphs.rebuild(self._with_derivatives(order), replaced, _expand_trigamma)
        bare = [each.ravel() if each.ndim else pt.scalar_from_tensor(each) for each in outputs]
        graph, storable = to_numba(inputs, bare)
        names = {"carray": numba.carray, "graph": graph, "__name__": __name__}
        exec(layout.kernel_source(f"kernel_{key}", self._point, self._work, order), names)
        return names[f"kernel_{key}"], storable and self._self_contained

    def _with_derivatives(self, order: int) -> list[Tensor]:
        values, outputs = self._point.values, [self._value]
        if order >= 1:
            try:
                outputs += pt.grad(self._value, values, disconnected_inputs="ignore")
            except (NotImplementedError, NullTypeGradError, MethodNotDefined) as error:
                remedy = "Write that part with PyTensor's operations, or use sample(step=pm.Slice())."
                raise ValueError(
                    f"The model has an operation without a gradient: {error}. {remedy}"
                ) from error
        for row in range(len(values)) if order == 2 else ():
            outputs += pt.grad(outputs[1 + row], values[: row + 1], disconnected_inputs="ignore")
        return [output.astype("float64") for output in outputs]


def _expand_trigamma(node: Any, inputs: list[Tensor]) -> Tensor | None:
    """Numba has no trigamma, and would call back into Python. This is its asymptotic series, ten steps on."""
    if not isinstance(getattr(node.op, "scalar_op", None), pytensor.scalar.TriGamma):
        return None
    r = 1 / (inputs[0] + 10)
    bernoulli = 1 / 6 + r * r * (-1 / 30 + r * r * (1 / 42 + r * r * (-1 / 30 + r * r * 5 / 66)))
    return r * (1 + r * (1 / 2 + r * bernoulli)) + sum(1 / pt.sqr(inputs[0] + i) for i in range(10))
