"""How a kernel is called: the one place that knows where each number lies. It needs no PyMC.

    kernel(point, work, spans, out)

`point` holds what a search varies, in the order of `Point`. `work` holds whatever depends only on the data
and the priors' settings, so it is computed once a group, and models that differ only in those share one
kernel. It begins with the group's scalars, and `spans` says where each of its arrays begins and ends, counted from
there. `out` receives the value, the gradient and the Hessian.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numba
import numpy as np

from shiftfit._compat.numba import allocating, call_address, inner
from shiftfit.vector import terms, tracing

_DOUBLES = numba.types.CPointer(numba.float64)
SIGNATURE = numba.void(_DOUBLES, _DOUBLES, numba.types.CPointer(numba.int64), _DOUBLES)
ARGUMENTS = _POINT, _WORK, _SPANS, _OUT = [
    terms.named(name, terms.POINTER) for name in ("point", "work", "spans", "out")
]

# A shift is searched as its gap below an anchor, which keeps tiny gaps exact. Its low, high and start are gaps.
FIELDS = [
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
PARAMETER = np.dtype(FIELDS, align=True)
_POINTS_AT_ONCE = 256
_INSIDE = 1e-4  # of the way from a limit to the usual start


class Problem(NamedTuple):
    """A kernel, and the numbers of some groups."""

    kernel: int  # its address
    has_hessian: bool
    work: np.ndarray  # of all groups together
    places: np.ndarray  # a row a group: where its work begins, and then its spans
    parameters: np.ndarray  # of `PARAMETER`
    for_points: int = 0  # the address of a kernel that gives the value alone at many points, if there is one

    def take(self, rows: Any) -> "Problem":
        return self._replace(places=self.places[rows], parameters=self.parameters[rows])

    def starting_at(self, points: np.ndarray) -> "Problem":
        """With a point for each group. One on a limit starts just inside it, and NaN leaves a start as it is."""
        parameters = self.parameters.copy()
        low, high, usual = parameters["low"], parameters["high"], parameters["start"]
        if not ((low < points) & (points < high)).all():
            points = np.clip(points, low, high)
            points = np.where((low < points) & (points < high), points, points + _INSIDE * (usual - points))
            points = np.where(np.isfinite(points), points, usual)
        parameters["start"] = points
        return self._replace(parameters=parameters)

    def declared(self, points: np.ndarray) -> np.ndarray:
        """Points of (group, point, parameter) with each gap turned into its shift, or the other way round."""
        anchors = self.parameters["anchor"]
        turned = np.empty((max(len(points), len(anchors)), *points.shape[1:]))
        turned[:] = points
        for i in np.flatnonzero(~np.isnan(anchors).all(axis=0)):
            np.subtract(anchors[:, i, None], points[..., i], out=turned[..., i])
        return turned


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


@allocating
def bind(kernel: int, work: int, spans: int, parameters: Any, with_jacobian: bool) -> Call:
    """`work` and `spans` are addresses, of arrays that the caller keeps alive."""
    size = len(parameters)
    space = np.zeros(2 + 4 * size + size * size)
    point, out = space[: 3 * size + 1], space[3 * size + 1 :]
    for i in range(size):
        point[size + i], point[2 * size + i] = parameters[i].anchor, parameters[i].cutoff
    point[-1] = with_jacobian
    addresses = (
        kernel,
        np.int64(point.ctypes.data),
        np.int64(work),
        np.int64(spans),
        np.int64(out.ctypes.data),
    )
    hessian = out[1 + size :].reshape((size, size))
    return Call(addresses, point[:size], point[2 * size : -1], out[:1], out[1 : 1 + size], hessian)


@allocating
def bind_group(problem: Problem, group: int, with_jacobian: bool) -> Call:
    work, spans = problem.work[problem.places[group, 0] :].ctypes.data, problem.places[group, 1:].ctypes.data
    return bind(problem.kernel, work, spans, problem.parameters[group], with_jacobian)


@inner
def evaluate(call: Call) -> float:
    call_address(*call.addresses)
    return call.log_density[0]


@allocating
def evaluate_at(
    problem: Problem, group: int, with_jacobian: bool, points: np.ndarray, logs: np.ndarray
) -> None:
    """The log density at rows of parameters."""
    call, (count, size) = bind_group(problem, group, with_jacobian), points.shape
    block = np.empty(1 + (1 + size) * min(count, _POINTS_AT_ONCE))
    for begin in range(0, count, _POINTS_AT_ONCE):
        some = block[0] = min(count - begin, _POINTS_AT_ONCE)
        for k in range(some):
            for i in range(size):
                call.values[i] = block[1 + (1 + i) * some + k] = points[begin + k, i]
            if not problem.for_points:
                block[1 + k] = evaluate(call)
        if problem.for_points:
            _, point, work, spans, _ = call.addresses
            call_address(problem.for_points, point, work, spans, np.int64(block.ctypes.data))
        for k in range(some):
            logs[begin + k] = block[1 + k]


def pack_work(
    scalars: Sequence[np.ndarray], arrays: Sequence[Any], groups: int, others: Mapping[int, Any] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`work` and `places`. Each has a row for each group or one for all, or an array is a `Ragged`.

    `others` has for some arrays a second one, and the groups that it is for. The last result is places with those.
    """
    others = others or {}
    every = [*arrays, *(array for array, _ in others.values())]
    flats = [getattr(array, "values", array).ravel() for array in every]
    begin, spans = groups * len(scalars), np.empty((groups, len(every), 2), np.int64)
    # One more, so that an empty array at the end still begins at a place that can be read.
    work, firsts = np.empty(begin + sum(map(len, flats)) + 1), np.arange(groups)[:, None] * len(scalars)
    for i, scalar in enumerate(scalars):
        work[i : begin : len(scalars)] = scalar
    for i, (array, flat) in enumerate(zip(every, flats, strict=True)):
        edges = array.edges if hasattr(array, "edges") else np.arange(len(array) + 1) * array[0].size
        spans[:, i, 0], spans[:, i, 1] = begin + edges[:-1], begin + edges[1:]
        work[begin : (begin := begin + len(flat))] = flat

    def places() -> np.ndarray:
        return np.hstack([firsts, spans[:, : len(arrays)].reshape(groups, -1) - firsts])

    usual = places()
    for second, (i, (_, applies)) in enumerate(others.items(), start=len(arrays)):
        spans[applies, i] = spans[applies, second]
    return work, usual, places()


def as_terms(point: Point, work: Sequence[Any]) -> dict[Any, tracing.Traced]:
    """Each input of a graph as it is read from a kernel's arguments. The scalars of the work come first."""
    inputs, scalars = {}, sum(not tensor.ndim for tensor in work)
    for tensor, begin in zip(point.flat(), _edges(point), strict=False):
        inputs[tensor] = tracing.in_memory(terms.offset(_POINT, begin), tensor.type.shape)
    for i, tensor in enumerate(work[:scalars]):
        inputs[tensor] = tracing.single(terms.load(_WORK, i))
    for i, tensor in enumerate(work[scalars:]):
        begin, end = (terms.load(_SPANS, 2 * i + side, terms.WHOLE) for side in (0, 1))
        shape = [end - begin if length is None else length for length in tensor.type.shape]
        inputs[tensor] = tracing.in_memory(terms.offset(_WORK, begin), shape)
    return inputs


def variables(point: Point) -> list[terms.Term]:
    inputs = as_terms(point, [])
    return [term for each in point.values for term in inputs[each].elements.flat]


def stores(value: list[Any], gradient: Sequence[Any] = (), triangle: Sequence[Any] = ()) -> list[terms.Term]:
    """What puts these terms in `out`. The last are the Hessian's lower triangle by rows."""
    found = list(enumerate([*value, *gradient]))
    found += [
        (place, term)
        for pair, term in zip(_mirrored(len(gradient)), triangle, strict=False)
        for place in pair
    ]
    return [terms.store(_OUT, place, term) for place, term in found]


def stores_for_points(value: terms.Term, variables: Sequence[terms.Term]) -> list[terms.Term]:
    """Here `out` has the number of points, then room for their values, then a column for each parameter."""
    count = terms.convert(terms.load(_OUT, 0), terms.WHOLE)
    logs, *columns = (terms.offset(_OUT, 1 + count * i) for i in range(1 + len(variables)))
    at_each = terms.across(
        value, {v: terms.load(c, terms.ROW) for v, c in zip(variables, columns, strict=True)}
    )
    return [terms.over_rows("each", terms.store(logs, terms.ROW, at_each), count)]


def _edges(point: Point) -> np.ndarray:
    return np.cumsum([0, *(prod(tensor.type.shape) for tensor in point.flat())])


def _mirrored(size: int) -> list[tuple[int, int]]:
    """The two places in `out` of each entry of the lower triangle."""
    return [(1 + size * (1 + i) + j, 1 + size * (1 + j) + i) for i in range(size) for j in range(i + 1)]


def kernel_source(name: str, point: Point, work: Sequence[Any], order: int) -> str:
    """A kernel that calls `graph` on the point and the work, whose scalars come first.

    `graph` returns the value, each variable's flat gradient, and then the Hessian's lower triangle by rows.
    """

    def read(tensor: Any, pointer: str, begin: Any, end: Any) -> str:
        flat = f"carray({pointer}, {end})[{begin}:]"
        return {0: f"{pointer}[{begin}]", 1: flat}.get(tensor.ndim, f"{flat}.reshape({tensor.type.shape})")

    edges, scalars = _edges(point), sum(not tensor.ndim for tensor in work)
    arguments = [read(tensor, "point", *edges[i : i + 2]) for i, tensor in enumerate(point.flat())]
    arguments += [f"work[{i}]" for i in range(scalars)]
    arguments += [
        read(each, "work", f"spans[{2 * i}]", f"spans[{2 * i + 1}]") for i, each in enumerate(work[scalars:])
    ]
    lines = [f"results = graph({', '.join(arguments)})", "out[0] = results[0]"]
    for i, tensor in enumerate(point.values if order else (), start=1):
        element = f"results[{i}][k]" if tensor.ndim else f"results[{i}]"
        lines.append(f"for k in range({edges[i] - edges[i - 1]}): out[{1 + edges[i - 1]} + k] = {element}")
    size = len(point.values)
    for k, (one, other) in enumerate(_mirrored(size) if order == 2 else (), start=1 + size):
        lines.append(f"out[{one}] = out[{other}] = results[{k}]")
    return "\n    ".join([f"def {name}(point, work, spans, out):", *lines])
