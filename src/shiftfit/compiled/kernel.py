"""A log density and its derivatives as a C function: on vector instructions if it can be, and otherwise by PyTensor."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256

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
        """Of the kernel with derivatives up to this order, as far as the graph has them."""
        key = self._key, min(order, self.highest_order)
        with _building:
            if key not in _addresses and (by_order := self._terms()[: key[1] + 1]):
                text = assembly.function("kernel", layout.ARGUMENTS, layout.stores(*by_order), llvm.lanes())
                _addresses[key] = llvm.address_of("kernel", text)
        return _addresses.get(key) or general_kernel.address(*key, *self._graph)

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
    inputs = layout.as_terms(point, work)
    variables = [term for each in point.values for term in inputs[each].elements.flat]
    if len(variables) > _MOST_FOR_A_GRADIENT or any(term.varies for term in variables):
        return []
    total = tracing.trace([value], inputs)[0].elements.item()
    gradient = [derivatives.slopes([total], each)[0] for each in variables]
    if len(variables) > _MOST_FOR_A_HESSIAN:
        return [[total], gradient]
    triangle = [
        term for i, each in enumerate(variables) for term in derivatives.slopes(gradient[: i + 1], each)
    ]
    return [[total], gradient, triangle][: 2 + (len(in_order(triangle)) <= _MOST_TERMS)]
