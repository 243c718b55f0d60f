"""How a kernel is called: the one place that knows where each number lies. It needs no PyMC.

    kernel(point, work, ends, out)

`point` holds what a search varies, in the order of `Point`. `work` holds whatever depends only on the data
and the priors' settings, so it is computed once a group, and models that differ only in those share one
kernel. `ends` says where each array in `work` ends. `out` receives the value, the gradient and the Hessian.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numba
import numpy as np

from shiftfit._compat.numba import call_address, inner

_DOUBLES = numba.types.CPointer(numba.float64)
SIGNATURE = numba.void(_DOUBLES, _DOUBLES, numba.types.CPointer(numba.int64), _DOUBLES)

# A shift is searched as its gap below an anchor, which keeps tiny gaps exact. Its low, high and start are gaps.
PARAMETER = [
    ("low", "f8"),
    ("high", "f8"),
    ("start", "f8"),
    ("anchor", "f8"),  # the smallest value, or NaN for a parameter that is not a shift
    ("spread", "f8"),  # of a shift's data
    ("clearance", "f8"),  # the gap at the top of a shift's prior: negative if that passes the anchor
    ("cutoff", "f8"),  # values up to this are left out
    ("least", "f8"),  # the smallest gap that rounding leaves visible, where the shift is an expression
    ("coupled", "?"),  # a gap whose edge moves with other parameters
    ("bounded", "?"),  # a shift that must stay below its anchor
    ("positive", "?"),  # a parameter of the family that cannot be 0
]
_INSIDE = 1e-4  # of the way from a limit to the usual start


class Problem(NamedTuple):
    """A kernel, and the numbers of groups of equal size, one a row."""

    kernel: int  # its address
    has_hessian: bool
    work: np.ndarray
    ends: np.ndarray
    parameters: np.ndarray  # of `PARAMETER`

    def take(self, rows: Any) -> "Problem":
        return self._replace(work=self.work[rows], parameters=self.parameters[rows])

    def starting_at(self, points: np.ndarray) -> "Problem":
        """With a point for each group. One on a limit starts just inside it, and NaN leaves a start as it is."""
        parameters = self.parameters.copy()
        low, high, usual = parameters["low"], parameters["high"], parameters["start"]
        inside = np.clip(points, low, high)
        inside = np.where((low < inside) & (inside < high), inside, inside + _INSIDE * (usual - inside))
        parameters["start"] = np.where(np.isfinite(inside), inside, usual)
        return self._replace(parameters=parameters)

    def declared(self, points: np.ndarray) -> np.ndarray:
        """Points of (group, ..., parameter) with each gap turned into its shift, or the other way round."""
        anchors = self.parameters["anchor"][:, None]
        return np.where(np.isnan(anchors), points, anchors - points)


class Point(NamedTuple):
    """The symbolic inputs that a search sets. Each list has a tensor of static shape for each variable."""

    values: list[Any]
    anchors: list[Any]
    cutoffs: list[Any]
    with_jacobian: Any  # true for a posterior, and false for a mode

    def flat(self) -> list[Any]:
        return [*self.values, *self.anchors, *self.cutoffs, self.with_jacobian]


class Call(NamedTuple):
    """A kernel bound to one group. Set `values`, call `evaluate`, and read the derivatives."""

    addresses: tuple[Any, ...]
    values: np.ndarray
    cutoffs: np.ndarray
    log_density: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray


@numba.njit
def bind(kernel: int, work: int, ends: int, parameters: Any, with_jacobian: bool) -> Call:
    """`work` and `ends` are addresses, of arrays that the caller keeps alive."""
    size = len(parameters)
    space = np.zeros(2 + 4 * size + size * size)
    point, out = space[: 3 * size + 1], space[3 * size + 1 :]
    for i in range(size):
        point[size + i], point[2 * size + i] = parameters[i].anchor, parameters[i].cutoff
    point[-1] = with_jacobian
    addresses = kernel, np.int64(point.ctypes.data), np.int64(work), np.int64(ends), np.int64(out.ctypes.data)
    hessian = out[1 + size :].reshape((size, size))
    return Call(addresses, point[:size], point[2 * size : -1], out[:1], out[1 : 1 + size], hessian)


@numba.njit
def bind_group(problem: Problem, group: int, with_jacobian: bool) -> Call:
    work, ends = problem.work[group].ctypes.data, problem.ends.ctypes.data
    return bind(problem.kernel, work, ends, problem.parameters[group], with_jacobian)


@inner
def evaluate(call: Call) -> float:
    call_address(*call.addresses)
    return call.log_density[0]


def pack_work(arrays: Sequence[np.ndarray], groups: int) -> tuple[np.ndarray, np.ndarray]:
    """`work` and `ends`, from arrays that have a row for each group or one for all."""
    ends = np.cumsum([0, *(array.shape[1] for array in arrays)])
    work = np.empty((groups, ends[-1]))
    for array, begin, end in zip(arrays, ends, ends[1:], strict=False):
        work[:, begin:end] = array
    return work, ends


def kernel_source(name: str, point: Point, work: Sequence[Any], order: int) -> str:
    """A kernel that calls `graph` on the point and the work, whose scalars come first.

    `graph` returns the value, each variable's flat gradient, and then the Hessian's lower triangle by rows.
    """

    def read(tensor: Any, pointer: str, begin: Any, end: Any) -> str:
        flat = f"carray({pointer}, {end})[{begin}:]"
        return {0: f"{pointer}[{begin}]", 1: flat}.get(tensor.ndim, f"{flat}.reshape({tensor.type.shape})")

    edges = np.cumsum([0, *(prod(tensor.type.shape) for tensor in point.flat())])
    arguments = [read(tensor, "point", *edges[i : i + 2]) for i, tensor in enumerate(point.flat())]
    for i, tensor in enumerate(work):
        arguments.append(read(tensor, "work", f"ends[{i}]" if tensor.ndim else i, f"ends[{i + 1}]"))
    lines = [f"results = graph({', '.join(arguments)})", "out[0] = results[0]"]
    for i, tensor in enumerate(point.values if order else (), start=1):
        element = f"results[{i}][k]" if tensor.ndim else f"results[{i}]"
        lines.append(f"for k in range({edges[i] - edges[i - 1]}): out[{1 + edges[i - 1]} + k] = {element}")
    size = len(point.values)
    triangle = [(row, column) for row in range(size) for column in range(row + 1)] if order == 2 else []
    for k, (i, j) in enumerate(triangle, start=1 + size):
        lines.append(f"out[{1 + size * (1 + i) + j}] = out[{1 + size * (1 + j) + i}] = results[{k}]")
    return "\n    ".join([f"def {name}(point, work, ends, out):", *lines])
