"""A smooth map from standard normal scores to a group's posterior, for quadrature and for NUTS.

One parameter, the shift if it is free, is the axis. Along it the others follow their conditional mode and
covariance, which straightens the posterior's curved ridge, and the axis itself follows the quantiles of
Laplace's approximation to its marginal. The map only has to be close: both methods correct it exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.compiled import layout
from shiftfit.solvers.newton import COARSE, root_of_covariance, settle
from shiftfit.solvers.search_state import Search, natural, start, states_of

# The map is a cubic B-spline in the axis's score, fitted over the inner knots and extended to the rest.
_SPACING, _FITTED, _EXTENT = 0.5, 12, 44
_DEPTH = 23.0  # how far the log marginal falls before the march stops: past the last fitted knot
_DEEP_ENOUGH = 0.6 * _DEPTH  # if rounding stops it past this, a millionth of the density is left
_MOST_STEPS, _MOST_TO_PEAK = 250, 100  # several times what a proper posterior takes
_TOLERANCE = 0.05  # in standard errors, as the map only has to be close
_NEAR_PEAK = 0.1  # the square of a distance in standard errors
_CUSP_STEP, _CUSP_WIDTH = 1e-6, 1e-4  # steps that shrink to the one mean a cusp, which gets the other
# A step of the march aims to fall by _FALL and by _MORE_FALL of the fall so far, as tails need less detail.
# It is at least and at most these shares of the way so far; the least carries it past the kinks of rounding.
_FALL, _MORE_FALL, _LEAST_STRIDE, _MOST_STRIDE = 0.7, 0.25, 0.05, 0.2
_FINEST = 1 / 8  # of the first step: a steep wall needs no more detail
_SPEEDING, _LENGTHENING = 1.2, 1.5  # steps to the peak and of the march grow slowly, so as not to overshoot
_LEAST_RISE, _MOST_RISE = 1e-12, 500.0  # between two rows, against 0 / 0 and overflow


class Chart(NamedTuple):
    spline: np.ndarray  # a row a knot: the centre of each coordinate, then a root of their covariance
    axis: int
    states: np.ndarray  # with the coordinates that the spline is in


def find_chart(problem: layout.Problem) -> Chart | None:
    """That of one group, or None if its posterior does not fall away: it is improper."""
    [states] = states_of(problem)
    spline = np.empty((2 * _EXTENT + 1, len(states) * (1 + len(states))))
    chart = Chart(spline, int(np.argmax(~np.isnan(states["anchor"]))), states)
    return chart if _fill(problem, *chart) else None


@outer
def _fill(problem: layout.Problem, spline: np.ndarray, axis: int, states: Any) -> bool:
    search = start(problem, 0, states, True)
    # Each row: the log marginal, then the columns of the spline.
    rows = np.empty((2 * _MOST_STEPS + 1, 1 + spline.shape[1]))
    width = _reach_peak(search, axis)
    if math.isnan(width):
        return False
    centre = states[axis].x
    last = _march(search, axis, centre, width / 2, rows, _MOST_STEPS, 1)
    if last < 0:
        return False
    for i in range(len(states)):
        states[i].x, states[i].tangent = rows[_MOST_STEPS, 1 + i], 0.0
    first = _march(search, axis, centre, width / 2, rows, _MOST_STEPS, -1)
    if first < 0:
        return False
    _fit_spline(rows[first : last + 1], axis, np.empty(last + 1 - first), spline)
    return True


@inner
def _reach_peak(search: Search, axis: int) -> float:
    """Go near a peak of the profile. Returns its width, or NaN if there is none within reach."""
    state = search.states[axis]
    unit, position, longest, previous = state.unit, state.x, state.unit, 0.0
    for _ in range(_MOST_TO_PEAK):
        height, slope, curvature = settle(search, axis, position, COARSE)
        if math.isnan(height):
            break
        if curvature < 0 and slope * slope < -_NEAR_PEAK * curvature:
            return min(1 / math.sqrt(-curvature), unit)
        longest = longest / 2 if slope * previous < 0 else longest * _SPEEDING
        if longest < _CUSP_STEP * unit:
            return _CUSP_WIDTH * unit
        position += math.copysign(min(abs(slope / curvature), longest) if curvature < 0 else longest, slope)
        previous = slope
    return np.nan


@inner
def _march(search: Search, axis: int, centre: float, step: float, rows: Any, row: int, way: int) -> int:
    """Fill rows until the marginal is negligible. Returns the last one, or -1 if it never is."""
    states, size = search.states, len(search.states)
    position, highest, fallen, first_step = centre, -np.inf, 0.0, step
    while 0 <= row < len(rows):
        height, slope, _ = settle(search, axis, position, _TOLERANCE)
        if math.isnan(height):
            break
        for i in range(size):
            rows[row, 1 + i] = states[i].x
            height -= math.log(search.factor[i, i])
            root_of_covariance(search, i)
            for j in range(size):
                rows[row, 1 + size * (1 + j) + i] = states[j].step
        rows[row, 0] = height
        highest = max(highest, height)
        fallen = highest - height
        if fallen > _DEPTH:
            return row
        widest = max(first_step, _MOST_STRIDE * abs(position - centre))
        least = max(step / 2, _FINEST * first_step, _LEAST_STRIDE * abs(position - centre))
        step = max(min((_FALL + _MORE_FALL * fallen) / abs(slope), _LENGTHENING * step, widest), least)
        position += way * step
        row += way
    return row - way if fallen > _DEEP_ENOUGH else -1


@inner
def _fit_spline(rows: np.ndarray, axis: int, mass: np.ndarray, spline: np.ndarray) -> None:
    """Put a knot at each quantile of the marginal, taken as exponential between the rows."""
    highest = -np.inf
    for k in range(len(rows)):
        highest = max(highest, rows[k, 0])
    mass[0] = 0.0
    for k in range(1, len(rows)):
        rise = rows[k, 0] - rows[k - 1, 0] + _LEAST_RISE
        mean_density = math.exp(rows[k, 0] - highest) * -math.expm1(-rise) / rise
        mass[k] = mass[k - 1] + mean_density * (rows[k, 1 + axis] - rows[k - 1, 1 + axis])
    k = 1
    for knot in range(-_FITTED, _FITTED + 1):
        target = mass[-1] * math.erfc(-knot * _SPACING / math.sqrt(2)) / 2
        while mass[k] < target:
            k += 1
        rise = min(rows[k, 0] - rows[k - 1, 0] + _LEAST_RISE, _MOST_RISE)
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
def place(chart: Chart, scores: np.ndarray, values: np.ndarray, terms: np.ndarray) -> float:
    """Put the parameters for these scores in `values`. Returns the log of the map's Jacobian.

    `terms` receives, for each parameter, the two derivatives that `natural` gives.
    """
    spline, axis, size = chart.spline, chart.axis, len(scores)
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
        values[i], terms[i, 0], terms[i, 1] = natural(chart.states[i], x)
        volume *= terms[i, 0]
    return math.log(abs(volume))


@inner
def pull_back(chart: Chart, scores: np.ndarray, terms: np.ndarray, of_values: Any, gradient: Any) -> None:
    """The gradient in the scores, Jacobian included, from that `of_values` at the point from `place`."""
    spline, axis, size = chart.spline, chart.axis, len(scores)
    knot, weights, slopes, bends = _basis(scores[axis])
    for j in range(size):
        gradient[j] = 0.0
    gradient[axis] = _blend(spline, knot, axis, bends) / _blend(spline, knot, axis, slopes)
    for i in range(size):
        slope = of_values[i] * terms[i, 0] + terms[i, 1]
        gradient[axis] += slope * _blend(spline, knot, i, slopes)
        for j in range(i, size):
            column = size * (1 + i) + j
            entry, change = _blend(spline, knot, column, weights), _blend(spline, knot, column, slopes)
            gradient[j] += slope * entry
            gradient[axis] += slope * change * scores[j]
            if i == j and i != axis:
                gradient[axis] += change / entry


@outer
def log_densities(problem: layout.Problem, chart: Chart, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parameters at rows of scores, and the posterior's log density there in terms of the scores.

    Without a kernel (address 0) the second result is only the log of the Jacobian.
    """
    points, logs = np.empty(scores.shape), np.empty(len(scores))
    call, terms = layout.bind_group(problem, 0, True), np.empty((scores.shape[1], 2))
    for k in range(len(scores)):
        value = place(chart, scores[k], call.values, terms)
        if problem.kernel != 0 and math.isfinite(value):
            value += layout.evaluate(call)
        logs[k] = value if math.isfinite(value) else -np.inf
        for i in range(scores.shape[1]):
            points[k, i] = call.values[i] if math.isfinite(value) else chart.states[i].start
    return points, logs
