"""A log density and its derivatives as a C function, compiled by PyTensor once and cached on disk.

    kernel(point, work, ends, out)

`point` holds what a search varies. `work` holds whatever depends only on the data and the priors'
settings, so it is computed once a group, and models that differ only in those share one kernel. `ends`
says where each array in `work` ends. `out` receives the value, the gradient, and the Hessian by rows.
"""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle

from shiftfit.distributions import graphs

_DOUBLES = numba.types.CPointer(numba.float64)
_SIGNATURE = numba.void(_DOUBLES, _DOUBLES, numba.types.CPointer(numba.int64), _DOUBLES)
_BUILD = f"{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()} {pytensor.__version__}"
# These stay in the compiled code, where PyTensor can simplify them away.
_STRUCTURAL_CONSTANTS = (0, 0.5, 1, 2, np.inf)
_MOST_OPERATIONS = 140  # a Hessian of this many compiles in about 3 s, and of twice as many in a minute

_loaded: dict[str, Any] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class Density:
    """A scalar graph whose inputs are laid out in `point` and `work`."""

    value: Tensor
    point: Sequence[Tensor]  # of static shape; the first `varied` are differentiated
    varied: int
    work: Sequence[Tensor]  # scalars first


def hoist(value: Tensor, point: Sequence[Tensor], varied: int) -> tuple[Density, list[Tensor]]:
    """Split off the parts of a graph that do not depend on the point, in the order of `work`."""
    moving = set(point)
    fixed: dict[Tensor, None] = {}
    for node in toposort([value]):
        if moving.intersection(node.inputs):
            moving.update(node.outputs)
            fixed.update((_squeezed(v), None) for v in node.inputs if v not in moving and _worth_hoisting(v))
    hoisted = sorted(fixed, key=lambda tensor: tensor.ndim > 0)
    work = [pt.tensor(dtype="float64", shape=_loose_shape(tensor)) for tensor in hoisted]
    replacements = {old: new.astype(old.dtype) for old, new in zip(hoisted, work, strict=True)}
    [value] = graphs.rebuild([value], replacements)
    return Density(value, point, varied, work), hoisted


def _squeezed(variable: Any) -> Any:
    """Without axes of length 1 that were added to it, or its conversion to an index."""
    op = variable.owner.op if variable.owner is not None else None
    wrapped = isinstance(op, ScalarFromTensor) or (isinstance(op, DimShuffle) and op.is_expand_dims)
    return _squeezed(variable.owner.inputs[0]) if wrapped else variable


def _worth_hoisting(variable: Any) -> bool:
    variable = _squeezed(variable)
    if not isinstance(variable.type, pt.TensorType):
        return False
    if not isinstance(variable, Constant):
        return True
    if variable.ndim == 0:
        return abs(float(variable.data)) not in _STRUCTURAL_CONSTANTS
    return variable.dtype.startswith("float") or variable.data.size > 8  # a shorter one may be a shape


def _loose_shape(tensor: Tensor) -> tuple[int | None, ...]:
    """A vector's length is left open, so that one kernel serves samples of any size."""
    if tensor.ndim > 1:
        return tuple(int(length) for length in graphs.evaluate(tensor.shape)[0])
    is_shape = tensor.dtype == "int64" and tensor.ndim == 1 and (tensor.type.shape[0] or 9) <= 8
    return tensor.type.shape if is_shape else tuple(1 if one else None for one in tensor.broadcastable)


class Kernel:
    """A density to a given order of derivatives. It can be sent to another process."""

    def __init__(self, density: Density, order: int) -> None:
        self.order = order
        graph = graphs.fingerprint([density.value], [*density.point, *density.work])
        self.key = hashlib.sha256(f"{_BUILD} {graph} {density.varied} {order}".encode()).hexdigest()
        self._density = density

    @property
    def address(self) -> int:
        with _lock:
            if self.key not in _loaded:
                _loaded[self.key] = self._load()
            return _loaded[self.key].address

    def _load(self) -> Any:
        def body(point: Any, work: Any, ends: Any, out: Any) -> None:
            """Numba asks for the implementation only when its cache has no kernel under this key."""

        numba.extending.overload(body, strict=False, inline="always")(
            lambda point, work, ends, out: self._build()
        )
        source = "def kernel(point, work, ends, out): body(point, work, ends, out)"
        kernel = compile_numba_function_src(
            source, "kernel", {"body": body, "__name__": __name__}, cache_key=self.key
        )
        return numba.cfunc(_SIGNATURE, cache=True)(kernel)

    def _build(self) -> Any:
        density = self._density
        outputs = _with_derivatives(density, self.order)
        tensors = [*density.point, *density.work]
        # Scalars cross the boundary bare: as 0-d arrays, each would cost an allocation.
        inputs = [each.type() if each.ndim else pytensor.scalar.float64() for each in tensors]
        outputs = graphs.rebuild(
            outputs, {old: pt.as_tensor(new) for old, new in zip(tensors, inputs, strict=True)}
        )
        bare = [each.ravel() if each.ndim else pt.scalar_from_tensor(each) for each in outputs]
        function = pytensor.function(inputs, bare, mode="NUMBA", on_unused_input="ignore")
        names = {"carray": numba.carray, "graph": function.vm.jit_fn, "__name__": __name__}
        return compile_numba_function_src(_glue(density, self.order), "body", names)


def suits_exact_hessian(density: Density) -> bool:
    """False where second derivatives would take long to compile, or PyTensor may have none."""
    looping = (pytensor.scalar.GammaInc, pytensor.scalar.GammaIncC, pytensor.scalar.BetaInc)
    ops = [node.op for node in toposort([density.value])]
    return len(ops) <= _MOST_OPERATIONS and not any(
        isinstance(getattr(op, "scalar_op", None), looping) or not type(op).__module__.startswith("pytensor")
        for op in ops
    )


def _with_derivatives(density: Density, order: int) -> list[Tensor]:
    varied = list(density.point[: density.varied])

    def gradient(output: Tensor, inputs: list[Tensor]) -> list[Tensor]:
        return pt.grad(output, inputs, disconnected_inputs="ignore")

    outputs = [density.value]
    if order >= 1:
        outputs += gradient(density.value, varied)
    if order == 2:
        for row in range(len(varied)):
            outputs += gradient(outputs[1 + row], varied[: row + 1])
    return graphs.rebuild([output.astype("float64") for output in outputs], {}, _expand_trigamma)


def _expand_trigamma(node: Any, inputs: list[Tensor]) -> Tensor | None:
    """Numba has no trigamma, and would call back into Python. This is its usual asymptotic series."""
    if not isinstance(getattr(node.op, "scalar_op", None), pytensor.scalar.TriGamma):
        return None
    r = 1 / (inputs[0] + 10)
    series = r * (
        1
        + r
        * (1 / 2 + r * (1 / 6 + r * r * (-1 / 30 + r * r * (1 / 42 + r * r * (-1 / 30 + r * r * 5 / 66)))))
    )
    return series + sum(1 / pt.sqr(inputs[0] + i) for i in range(10))


def _glue(density: Density, order: int) -> str:
    """Source that unpacks the pointers, calls the graph and stores its results."""

    def read(tensor: Tensor, pointer: str, begin: Any, end: Any) -> str:
        if tensor.ndim == 0:
            return f"{pointer}[{begin}]"
        flat = f"carray({pointer}, {end})[{begin}:]"
        return flat if tensor.ndim == 1 else f"{flat}.reshape({tensor.type.shape})"

    edges = np.cumsum([0, *(np.prod(tensor.type.shape, dtype=int) for tensor in density.point)])
    arguments = [read(tensor, "point", *edges[i : i + 2]) for i, tensor in enumerate(density.point)]
    for i, tensor in enumerate(density.work):
        arguments.append(read(tensor, "work", f"ends[{i}]" if tensor.ndim else i, f"ends[{i + 1}]"))
    lines = [f"results = graph({', '.join(arguments)})", "out[0] = results[0]"]
    count = edges[density.varied]
    for i, tensor in enumerate(density.point[: density.varied if order else 0]):
        store = f"out[{1 + edges[i]}] = results[{1 + i}]"
        loop = f"for k in range({edges[i + 1] - edges[i]}): out[{1 + edges[i]} + k] = results[{1 + i}][k]"
        lines.append(loop if tensor.ndim else store)
    if order == 2:
        for k, (row, column) in enumerate(zip(*np.tril_indices(count), strict=True), start=1 + count):
            above, below = 1 + count * (1 + column) + row, 1 + count * (1 + row) + column
            lines.append(f"out[{above}] = out[{below}] = results[{k}]")
    return "\n    ".join(["def body(point, work, ends, out):", *lines])
