"""A smooth map from standard normal scores to a group's posterior, for quadrature and for NUTS.

One parameter, the shift if it is free, is the axis. Along it the others follow their conditional mode and
covariance, which straightens the posterior's curved ridge, and the axis itself follows the quantiles of
Laplace's approximation to its marginal. The map only has to be close: both methods correct it exactly.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from shiftfit.inference.newton import settle, solve_transposed
from shiftfit.inference.problem import Problem
from shiftfit.inference.surface import Surface, call_kernel, inner, make_surface, natural, outer

if TYPE_CHECKING:
    from shiftfit.inference.kernel import Kernel

# The map is a cubic B-spline in the axis's score, fitted over the inner knots and extended to the rest.
_SPACING, _FITTED, _EXTENT = 0.5, 12, 44
_DEPTH = 23.0  # how far the log marginal falls before the march stops: past the last fitted knot
_MOST_STEPS = 250


def chart(kernel: "Kernel", problem: Problem) -> tuple[np.ndarray, int] | None:
    """The spline of one group and its axis, or None if the posterior does not fall away: it is improper.

    This leaves the group's parameters with the coordinates that the spline is in.
    """
    [parameters] = problem.parameters
    axis, size = int(np.argmax(~np.isnan(parameters["anchor"]))), len(parameters)
    spline = np.empty((2 * _EXTENT + 1, size + size * size))
    found = _chart(kernel.address, kernel.order == 2, problem.work[0], problem.ends, parameters, axis, spline)
    return (spline, axis) if found else None


@outer
def _chart(
    kernel: int, exact: bool, work: np.ndarray, ends: np.ndarray, p: Any, axis: int, spline: np.ndarray
) -> bool:
    s = make_surface(kernel, exact, True, ends, work, p)
    # Each row: the log marginal, then the columns of the spline.
    rows = np.empty((2 * _MOST_STEPS + 1, 1 + spline.shape[1]))
    width = _reach_peak(s, axis)
    if math.isnan(width):
        return False
    centre = p[axis].x
    last = _march(s, axis, centre, width / 2, rows, _MOST_STEPS, 1)
    if last < 0:
        return False
    for i in range(len(p)):
        p[i].x, p[i].tangent = rows[_MOST_STEPS, 1 + i], 0.0
    first = _march(s, axis, centre, width / 2, rows, _MOST_STEPS, -1)
    if first < 0:
        return False
    _fit_spline(rows[first : last + 1], axis, np.empty(last + 1 - first), spline)
    return True


@inner
def _reach_peak(s: Surface, axis: int) -> float:
    """Go near a peak of the profile. Returns its width, or NaN if there is none within reach."""
    q = s.p[axis]
    unit, position, longest, previous = q.unit, q.x, q.unit, 0.0
    for _ in range(100):
        height, slope, curvature = settle(s, axis, position, 0.02)
        if math.isnan(height):
            break
        if curvature < 0 and slope * slope < -0.1 * curvature:
            return min(1 / math.sqrt(-curvature), unit)
        longest = longest / 2 if slope * previous < 0 else longest * 1.2
        if longest < 1e-6 * unit:  # a cusp
            return 1e-4 * unit
        position += math.copysign(min(abs(slope / curvature), longest) if curvature < 0 else longest, slope)
        previous = slope
    return np.nan


@inner
def _march(s: Surface, axis: int, centre: float, step: float, rows: np.ndarray, row: int, way: int) -> int:
    """Fill rows until the marginal is negligible. Returns the last one, or -1 if it never is."""
    p, size = s.p, len(s.p)
    position, highest, fallen, first_step = centre, -np.inf, 0.0, step
    while 0 <= row < len(rows):
        height, slope, _ = settle(s, axis, position, 0.05)
        if math.isnan(height):
            break
        for i in range(size):
            rows[row, 1 + i] = p[i].x
            height -= math.log(s.factor[i, i])
            for j in range(size):
                p[j].step = 1.0 if i == j and p[i].active else 0.0
            solve_transposed(s)
            for j in range(size):
                rows[row, 1 + size * (1 + j) + i] = p[j].step
        rows[row, 0] = height
        highest = max(highest, height)
        fallen = highest - height
        if fallen > _DEPTH:
            return row
        widest = max(first_step, 0.2 * abs(position - centre))
        # The least step keeps the march going past the kinks that rounding and contaminants make.
        least = max(step / 2, first_step / 8, 0.05 * abs(position - centre))
        step = max(min((0.7 + fallen / 4) / abs(slope), 1.5 * step, widest), least)
        position += way * step
        row += way
    # Rounding can stop the march in a far tail, where what is left does not matter.
    return row - way if fallen > 0.6 * _DEPTH else -1


@inner
def _fit_spline(rows: np.ndarray, axis: int, mass: np.ndarray, spline: np.ndarray) -> None:
    """Put a knot at each quantile of the marginal, taken as exponential between the rows."""
    highest = -np.inf
    for k in range(len(rows)):
        highest = max(highest, rows[k, 0])
    mass[0] = 0.0
    for k in range(1, len(rows)):
        rise = rows[k, 0] - rows[k - 1, 0] + 1e-12
        mean_density = math.exp(rows[k, 0] - highest) * -math.expm1(-rise) / rise
        mass[k] = mass[k - 1] + mean_density * (rows[k, 1 + axis] - rows[k - 1, 1 + axis])
    k = 1
    for knot in range(-_FITTED, _FITTED + 1):
        target = mass[-1] * math.erfc(-knot * _SPACING / math.sqrt(2)) / 2
        while mass[k] < target:
            k += 1
        rise = min(rows[k, 0] - rows[k - 1, 0] + 1e-12, 500.0)
        along = math.log1p((target - mass[k - 1]) / (mass[k] - mass[k - 1]) * math.expm1(rise)) / rise
        for c in range(spline.shape[1]):
            spline[_EXTENT + knot, c] = rows[k - 1, 1 + c] + along * (rows[k, 1 + c] - rows[k - 1, 1 + c])
    for way in (-1, 1):
        edge = _EXTENT + way * _FITTED
        for beyond in range(1, _EXTENT - _FITTED + 1):
            for c in range(spline.shape[1]):
                is_centre = c * (c + 1) < spline.shape[1]
                trend = (spline[edge, c] - spline[edge - 2 * way, c]) / 2 if is_centre else 0.0
                spline[edge + way * beyond, c] = spline[edge, c] + beyond * trend


@inner
def _basis(score: float) -> tuple[int, Any, Any, Any]:
    """The first of four knots, and their weights for the value and its first two derivatives."""
    place = score / _SPACING + _EXTENT
    u = place - math.floor(place)
    v = 1 - u
    value = (v**3 / 6, 2 / 3 - u * u * (1 - u / 2), 2 / 3 - v * v * (1 - v / 2), u**3 / 6)
    h = 1 / _SPACING
    slope = (-v * v / 2 * h, u * (1.5 * u - 2) * h, v * (2 - 1.5 * v) * h, u * u / 2 * h)
    bend = (v * h * h, (3 * u - 2) * h * h, (3 * v - 2) * h * h, u * h * h)
    return int(place) - 1, value, slope, bend


@inner
def _blend(spline: np.ndarray, k: int, c: int, w: Any) -> float:
    return spline[k, c] * w[0] + spline[k + 1, c] * w[1] + spline[k + 2, c] * w[2] + spline[k + 3, c] * w[3]


@inner
def place(
    spline: np.ndarray, axis: int, p: Any, scores: np.ndarray, point: np.ndarray, terms: np.ndarray
) -> float:
    """Put the parameters for these scores in `point`. Returns the log of the map's Jacobian.

    `terms` receives, for each parameter, the two derivatives that `natural` gives.
    """
    size = len(p)
    if not abs(scores[axis]) < (_EXTENT - 2) * _SPACING:
        return -np.inf
    knot, weights, slopes, _ = _basis(scores[axis])
    volume = _blend(spline, knot, axis, slopes)
    for i in range(size):
        x = _blend(spline, knot, i, weights)
        for j in range(i, size):
            entry = _blend(spline, knot, size * (1 + i) + j, weights)
            x += entry * scores[j]
            if i == j and i != axis:
                volume *= entry
        point[i], terms[2 * i], terms[2 * i + 1] = natural(p[i], x)
        volume *= terms[2 * i]
        point[size + i], point[2 * size + i] = p[i].anchor, p[i].cutoff
    point[3 * size] = 1.0
    return math.log(abs(volume))


@inner
def pull_back(
    spline: np.ndarray,
    axis: int,
    scores: np.ndarray,
    terms: np.ndarray,
    out: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """The gradient in the scores, Jacobian included, from a kernel's `out` at the point from `place`."""
    size = len(scores)
    knot, weights, slopes, bends = _basis(scores[axis])
    for j in range(size):
        gradient[j] = 0.0
    gradient[axis] = _blend(spline, knot, axis, bends) / _blend(spline, knot, axis, slopes)
    for i in range(size):
        slope = out[1 + i] * terms[2 * i] + terms[2 * i + 1]
        gradient[axis] += slope * _blend(spline, knot, i, slopes)
        for j in range(i, size):
            column = size * (1 + i) + j
            entry, change = _blend(spline, knot, column, weights), _blend(spline, knot, column, slopes)
            gradient[j] += slope * entry
            gradient[axis] += slope * change * scores[j]
            if i == j and i != axis:
                gradient[axis] += change / entry


@outer
def log_densities(
    kernel: int, work: np.ndarray, ends: np.ndarray, p: Any, spline: np.ndarray, axis: int, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The parameters at rows of scores, and the posterior's log density there in terms of the scores.

    Without a kernel (address 0) the second result is only the log of the Jacobian.
    """
    count, size = scores.shape
    points, values = np.empty((count, size)), np.empty(count)
    point, terms, out = np.zeros(3 * size + 1), np.empty(2 * size), np.zeros(1 + size + size * size)
    for k in range(count):
        value = place(spline, axis, p, scores[k], point, terms)
        if kernel != 0 and math.isfinite(value):
            call_kernel(kernel, point.ctypes.data, work.ctypes.data, ends.ctypes.data, out.ctypes.data)
            value += out[0]
        values[k] = value if math.isfinite(value) else -np.inf
        for i in range(size):
            points[k, i] = point[i] if math.isfinite(value) else p[i].start
    return points, values
