"""One group's log density in coordinates that suit a search, with its gradient and Hessian."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

# `inner` functions allocate nothing, so they can skip reference counting, which costs as much as a kernel.
outer = numba.njit(cache=True, nogil=True, error_model="numpy")
inner = numba.njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)

LINEAR, ABOVE, BELOW, BETWEEN = range(4)
# A search for a mode that takes a log coordinate this far from its start has run away.
WALL = 30.0


class Surface(NamedTuple):
    kernel: int
    exact_hessian: bool
    jacobian: bool
    ends: np.ndarray
    work: np.ndarray
    p: Any  # a record a parameter
    point: np.ndarray  # parameters, anchors, cutoffs, and whether PyMC's transforms add their Jacobian
    out: np.ndarray
    hessian: np.ndarray
    factor: np.ndarray  # Cholesky factor of minus the Hessian's active part


@intrinsic
def call_kernel(typing: Any, address: Any, point: Any, work: Any, ends: Any, out: Any) -> Any:
    """Calling by address lets the searches be compiled once, for every model."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        function = ir.FunctionType(ir.VoidType(), [pointer] * 4).as_pointer()
        builder.call(
            builder.inttoptr(arguments[0], function), [builder.inttoptr(a, pointer) for a in arguments[1:]]
        )

    return numba.void(address, point, work, ends, out), generate


@numba.njit(error_model="numpy")
def make_surface(
    kernel: int, exact: bool, jacobian: bool, ends: np.ndarray, work: np.ndarray, p: Any
) -> Surface:
    """Place a group at its start. With `jacobian` the coordinates are unbounded, as integration needs."""
    size = len(p)
    space = np.zeros(2 + 4 * size + 3 * size * size)
    point, out = space[: 3 * size + 1], space[3 * size + 1 : 2 + 4 * size + size * size]
    matrices = space[2 + 4 * size + size * size :].reshape((2, size, size))
    point[3 * size] = jacobian
    for i in range(size):
        point[size + i], point[2 * size + i] = p[i].anchor, p[i].cutoff
        _choose_coordinate(p[i], jacobian)
    return Surface(kernel, exact, jacobian, ends, work, p, point, out, matrices[0], matrices[1])


@inner
def _choose_coordinate(q: Any, unbounded: bool) -> None:
    q.held, q.tangent, q.unit = False, 0.0, 1.0
    q.floor, q.ceiling = -np.inf, np.inf
    if not unbounded and q.low >= 0:
        q.kind, q.origin, q.x = ABOVE, 0.0, math.log(q.start)
        centre = math.log(q.spread) if q.bounded else q.x
        q.floor = math.log(q.low) if q.low > 0 else centre - WALL
        q.ceiling = math.log(q.high) if q.high < np.inf else centre + WALL
    elif not unbounded or (q.low == -np.inf and q.high == np.inf):
        q.kind, q.x, q.floor, q.ceiling = LINEAR, q.start, q.low, q.high
        q.unit = max(abs(q.start), 1e-3) if math.isnan(q.anchor) else q.spread
    elif q.high == np.inf:
        q.kind, q.origin, q.x = ABOVE, q.low, math.log(q.start - q.low)
    elif q.low == -np.inf:
        q.kind, q.origin, q.x = BELOW, q.high, math.log(q.high - q.start)
    else:
        q.kind, q.x = BETWEEN, math.log((q.start - q.low) / (q.high - q.start))


@inner
def natural(q: Any, x: float) -> tuple[float, float, float]:
    """The parameter at coordinate x, its derivative, and the derivative of the log of that."""
    if q.kind == LINEAR:
        return x, 1.0, 0.0
    if q.kind == BETWEEN:
        odds = math.exp(-abs(x))
        share = odds / (1 + odds)
        distance = (q.high - q.low) * share
        if x < 0:
            return q.low + distance, distance * (1 - share), 1 - 2 * share
        return q.high - distance, distance * (1 - share), 2 * share - 1
    rate = math.exp(x) if q.kind == ABOVE else -math.exp(x)
    return min(max(q.origin + rate, q.low), q.high), rate, 1.0


@inner
def value_and_slopes(s: Surface) -> float:
    """The log density at the current point, or -inf where it or its slopes are not finite."""
    size, volume = len(s.p), 1.0
    for i in range(size):
        q = s.p[i]
        s.point[i], q.rate, q.slope = natural(q, q.x)
        volume *= q.rate
    call_kernel(s.kernel, s.point.ctypes.data, s.work.ctypes.data, s.ends.ctypes.data, s.out.ctypes.data)
    value = s.out[0] + math.log(abs(volume)) if s.jacobian else s.out[0]
    for i in range(size):
        q = s.p[i]
        bend = q.slope
        q.slope = s.out[1 + i] * q.rate if q.rate != 0 else 0.0
        if s.exact_hessian:
            for j in range(size):
                s.hessian[i, j] = s.out[1 + size * (1 + i) + j] * q.rate * s.p[j].rate
            s.hessian[i, i] += q.slope * bend
            if s.jacobian and q.kind == BETWEEN:
                s.hessian[i, i] -= 2 * q.rate / (q.high - q.low)
        if s.jacobian:
            q.slope += bend
        if not math.isfinite(q.slope):
            value = -np.inf
    return value if math.isfinite(value) else -np.inf


@inner
def difference_hessian(s: Surface, rough: bool) -> None:
    """Differences of the exact gradient, which must be current, for a kernel without second derivatives.

    They are central, or with `rough` one-sided at half the cost.
    """
    size = len(s.p)
    for i in range(size):
        s.p[i].step = s.p[i].slope
    for i in range(size):
        q = s.p[i]
        centre, reach = q.x, (1e-5 if rough else 1e-4) * q.unit
        above, below = min(centre + reach, q.ceiling), max(centre - reach, q.floor)
        if rough and above > centre:
            below = centre
        for j in range(size):
            s.hessian[i, j] = 0.0
        if centre == -np.inf:
            continue
        for side in range(2):
            q.x = below if side else above
            if q.x != centre:
                value_and_slopes(s)
            for j in range(size):
                slope = s.p[j].step if q.x == centre else s.p[j].slope
                s.hessian[i, j] += (-slope if side else slope) / (above - below)
        q.x = centre
        if s.hessian[i, i] < 0:
            width = 1 / math.sqrt(-s.hessian[i, i])
            q.unit = width if q.kind == LINEAR else min(width, 1.0)
    for i in range(size):
        for j in range(i):
            s.hessian[i, j] = s.hessian[j, i] = (s.hessian[i, j] + s.hessian[j, i]) / 2
        s.p[i].slope, s.p[i].rate = s.p[i].step, natural(s.p[i], s.p[i].x)[1]


@intrinsic
def as_pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())

    return numba.types.voidptr(address), generate
