"""A log density and its derivatives as a C function: on vector instructions if it can be, and otherwise by PyTensor."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from math import prod

import pytensor
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat import llvm
from shiftfit.compiled import general_kernel, layout
from shiftfit.vector import assembly, derivatives, tracing
from shiftfit.vector.terms import Term, Unsupported, in_order

# Derivatives are carried forwards, so a gradient's cost grows with the parameters, and a Hessian's with their square.
_MOST_FOR_A_GRADIENT, _MOST_FOR_A_HESSIAN = 16, 8
_MOST_TERMS = 10_000  # in a Hessian, which then compiles in about a second
_derivatives: dict[str, list[list[Term]]] = {}  # by order
_addresses: dict[tuple[str, int], int] = {}
_building = threading.RLock()


class Kernels:
    """Those of one scalar graph of the point and the work. This can be sent to another process."""

    def __init__(self, value: Tensor, point: layout.Point, work: Sequence[Tensor]) -> None:
        self._graph = value, point, work
        graph = graphs.fingerprint([value], [*point.flat(), *work]), len(point.values)
        self._key = sha256(f"{graph} {pytensor.config.numba__fastmath}".encode()).hexdigest()

    @cached_property
    def highest_order(self) -> int:
        return len(self._terms()) - 1 if self._terms() else general_kernel.highest_order(*self._graph[:2])

    def address(self, order: int) -> int:
        """Of a kernel with derivatives up to this order, as far as the graph has them."""
        order = min(order, self.highest_order)
        if not self._terms():
            return general_kernel.address(self._key, order, *self._graph)
        order = order or self.highest_order  # values alone are the work of `for_points`
        return self._compiled(order, lambda: layout.stores(*self._terms()[: order + 1]))

    def for_points(self) -> int:
        """The address of a kernel that takes several points at a time, or 0."""
        if not self._terms():
            return 0
        return self._compiled(
            0, lambda: layout.stores_for_points(self._terms()[0][0], layout.variables(self._graph[1]))
        )

    def _compiled(self, order: int, stores: Callable[[], list[Term]]) -> int:
        with _building:
            if (key := (self._key, order)) not in _addresses:
                text = assembly.function("kernel", layout.ARGUMENTS, stores(), llvm.lanes())
                _addresses[key] = llvm.address_of("kernel", text)
        return _addresses[key]

    def _terms(self) -> list[list[Term]]:
        """The value, the gradient and the Hessian's lower triangle by rows, as far as they suit vectors."""
        with _building:
            if self._key not in _derivatives:
                found = []
                with suppress(Unsupported):
                    found = _differentiated(*self._graph)
                _derivatives[self._key] = found
        return _derivatives[self._key]


def _differentiated(value: Tensor, point: layout.Point, work: Sequence[Tensor]) -> list[list[Term]]:
    if sum(prod(each.type.shape) for each in point.values) > _MOST_FOR_A_GRADIENT:
        return []
    total, variables = (
        tracing.trace([value], layout.as_terms(point, work))[0].elements.item(),
        layout.variables(point),
    )
    gradient = [derivatives.slopes([total], each)[0] for each in variables]
    if len(variables) > _MOST_FOR_A_HESSIAN:
        return [[total], gradient]
    triangle = [
        term for i, each in enumerate(variables) for term in derivatives.slopes(gradient[: i + 1], each)
    ]
    return [[total], gradient, triangle][: 2 + (len(in_order(triangle)) <= _MOST_TERMS)]
