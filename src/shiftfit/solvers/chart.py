"""A smooth map from standard normal scores to a group's posterior, for quadrature and for NUTS.

One parameter, the shift if it is free, is the axis, and follows the quantiles of Laplace's approximation to its
marginal. The others follow the posterior's ridge along it, and `layers` shape them about that ridge. The map only
has to be close: both methods correct it exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.compiled import layout
from shiftfit.solvers import layers, march
from shiftfit.solvers.search_state import (
    BELOW,
    coordinate,
    distance_run,
    natural,
    seconds_for,
    start,
    states_for_marching,
    value_and_slopes,
)

# Layers are fitted out to the first score, and extended to the second. A march goes past the first.
_FITTED, _EXTENT = 6.0, 22.0
_KNOTS = 2 * int(_EXTENT / layers.SPACING) + 1
_PACE = march.Pace(depth=23.0, first=0.5, fall=0.7, stride=0.2, tolerance=0.05)
_DEEP_ENOUGH = 0.6 * _PACE.depth  # if rounding stops a march past this, a millionth of the density is left
_RISEN = 15.0  # in logs: a search for a peak that rises this far has seen that the mass does not fall away
_LEEWAY = 0.2  # by which a ridge's tangent may pass the slopes to its neighbours; at a kink it is wild


class Chart(NamedTuple):
    layers: np.ndarray  # of the last, only the axis's own position is used
    # The frames of the axis's march, each with a last row for its tangent. A ridge can be a thousand times as long
    # as it is wide, and a layer's knots would cut its corners.
    ridge: np.ndarray
    states: np.ndarray  # with the coordinates that these are in


class Improper(NamedTuple):
    """The mass was seen not to fall away, as this parameter rose or fell."""

    parameter: int
    upwards: bool


def find_chart(problem: layout.Problem) -> Chart | Improper | None:
    """That of one group, or None if the marches failed."""
    chart = _chart_along(problem, True)
    # A location that bounds nothing is a poor axis where the density may have a cliff in it.
    if isinstance(chart, Chart) or problem.parameters["bounded"].any():
        return chart
    return _chart_along(problem, False) or chart


def normal_chart(states: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> Chart:
    """In the states' coordinates."""
    root, size = np.linalg.cholesky(covariance[::-1, ::-1]).T[::-1, ::-1], len(mean)
    plain = np.tile(np.eye(size), (size, _KNOTS, 1, 1))
    for axis in range(size):
        plain[axis, :, axis, axis] = (np.arange(_KNOTS) - _KNOTS // 2) * layers.SPACING
    plain[-1, :, -1, -1] = mean[-1] + root[-1, -1] * plain[-1, :, -1, -1]
    ridge = [np.vstack([root[:-1], mean + way * root[-1], root[-1] / root[-1, -1]]) for way in (-1, 1)]
    return Chart(plain, np.array(ridge), states)


def coordinates_of(problem: layout.Problem, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """States for a chart of one group, and rows of parameters in their coordinates."""
    [states] = states_for_marching(problem)
    return states, _coordinates_of(problem, states, np.ascontiguousarray(points))


@outer(lambda problem, states, points: 2e-6 * points.size)
def _coordinates_of(problem: layout.Problem, states: Any, points: np.ndarray) -> np.ndarray:
    start(problem, 0, states, True)
    x = np.empty(points.shape)
    for k in range(len(points)):
        for j in range(len(states)):
            x[k, j] = coordinate(states[j], points[k, states[j].slot])
    return x


def _chart_along(problem: layout.Problem, shifts_first: bool) -> Chart | Improper | None:
    [states] = states_for_marching(problem, shifts_first)
    size, rows = len(states), march.empty_rows(len(states))
    chart = Chart(np.zeros((size, _KNOTS, size, size)), np.empty(rows.frames.shape), states)
    count, axis, way = _fill(problem, chart, rows, _PACE)
    if way or not count:
        return Improper(states["slot"][axis], (way > 0) != (states["kind"][axis] == BELOW)) if way else None
    return chart._replace(ridge=chart.ridge[:count])


@outer(lambda problem, *_: seconds_for(problem, 300))
def _fill(problem: layout.Problem, chart: Chart, rows: march.Rows, pace: march.Pace) -> tuple[int, int, int]:
    """Returns the length of the ridge, or 0. Then, if the mass does not fall away, along which axis and way."""
    search, size, count = start(problem, 0, chart.states, True), len(chart.states), 0
    at_start, risen, farthest = value_and_slopes(search), 0, 0.0
    width, base = march.reach_peak(search, size - 1), np.zeros((size, size))
    for axis in range(size if value_and_slopes(search) > at_start - 1 else 0):
        if abs(distance_run(chart.states[axis])) > max(abs(farthest), _RISEN):
            risen, farthest = axis, distance_run(chart.states[axis])
    for axis in range(size - 1, size - 1 if math.isnan(width) else -1, -1):
        first, last = march.march(search, axis, width, pace, rows, True)
        is_shallow = march.fall_at_ends(rows, first, last) < _DEEP_ENOUGH
        way = march.way_without_end(chart.states[axis], rows, axis, first, last) if is_shallow else 0
        if way:
            return 0, axis, way
        if is_shallow:
            for earlier in range(axis + 1):
                layers.make_plain(chart.layers[earlier], earlier)
            break
        march.score_by_mass(rows, axis, first, last)
        layers.fit_layer(rows, axis, first, last, _FITTED, chart.layers[axis])
        if axis < size - 1:
            layers.make_relative(chart.layers[axis], axis, base)
        else:
            count = last + 1 - first
            for row in range(count):
                march.copy_frame(rows.frames[first + row], chart.ridge[row])
            _tame_tangents(chart.ridge, count)
        width = march.descend(search, axis, rows.frames[march.highest(rows, first, last)], base)
    return count, risen, int(np.sign(farthest)) if count == 0 else 0


@inner
def _tame_tangents(ridge: np.ndarray, count: int) -> None:
    axis = ridge.shape[2] - 1
    for row in range(count):
        for j in range(axis + 1):
            before, after = _chord(ridge, max(row - 1, 0), j), _chord(ridge, min(row, count - 2), j)
            leeway = _LEEWAY * max(abs(before), abs(after))
            ridge[row, -1, j] = min(
                max(ridge[row, -1, j], min(before, after) - leeway), max(before, after) + leeway
            )


@inner
def _chord(ridge: np.ndarray, row: int, j: int) -> float:
    return (ridge[row + 1, -2, j] - ridge[row, -2, j]) / (ridge[row + 1, -2, -1] - ridge[row, -2, -1])


@inner
def _locate(ridge: np.ndarray, position: float) -> tuple[int, float, float]:
    """The row before a position, the length of its stretch, and the share of that which lies behind."""
    axis, low, rows = ridge.shape[2] - 1, 0, len(ridge) - 1
    while rows > 1:  # written so that it needs no branch, which would be mispredicted half the time
        low, rows = low + rows // 2 * (ridge[low + rows // 2, axis, axis] < position), rows - rows // 2
    length = ridge[low + 1, axis, axis] - ridge[low, axis, axis]
    return low, length, (position - ridge[low, axis, axis]) / length


@inner
def _centre(ridge: np.ndarray, row: int, length: float, along: float, j: int) -> tuple[float, float]:
    """A coordinate on the ridge and its slope: Hermite's cubic between two rows, and a line beyond the ends."""
    axis, t = ridge.shape[2] - 1, min(max(along, 0.0), 1.0)
    rise = ridge[row + 1, axis, j] - ridge[row, axis, j]
    first, second = ridge[row, axis + 1, j] * length, ridge[row + 1, axis + 1, j] * length
    square, cube = 3 * rise - 2 * first - second, first + second - 2 * rise
    slope = first + t * (2 * square + 3 * t * cube)
    return ridge[row, axis, j] + t * (first + t * (square + t * cube)) + (along - t) * slope, slope / length


@inner
def _root(ridge: np.ndarray, row: int, length: float, along: float, i: int, j: int) -> tuple[float, float]:
    rise, t = ridge[row + 1, i, j] - ridge[row, i, j], min(max(along, 0.0), 1.0)
    return ridge[row, i, j] + t * rise, rise / length * (t == along)


@inner
def place(chart: Chart, scores: np.ndarray, values: np.ndarray, scratch: np.ndarray) -> float:
    """Put the parameters for these scores in `values`. Returns the log of the map's Jacobian.

    `scratch` has a row more than there are parameters, and keeps what `pull_back` needs.
    """
    axis = len(scores) - 1
    for i in range(axis + 1):
        if not abs(scores[i]) < _EXTENT - 2 * layers.SPACING:
            return -np.inf
    position, volume, _ = layers.own_position(chart.layers, axis, scores[axis])
    volume *= layers.forward(chart.layers, scores[:axis], scratch)
    row, length, along = _locate(chart.ridge, position)
    for j in range(axis + 1):
        x, state = position, chart.states[j]
        if j < axis:
            x = _centre(chart.ridge, row, length, along, j)[0]
            volume *= _root(chart.ridge, row, length, along, j, j)[0]
        for i in range(j, axis):
            x += _root(chart.ridge, row, length, along, i, j)[0] * scratch[axis - 1, i]
        values[state.slot], scratch[axis, j], scratch[axis + 1, j] = natural(state, x)
        volume *= scratch[axis, j]
    return math.log(abs(volume))


@inner
def pull_back(chart: Chart, scores: np.ndarray, scratch: np.ndarray, of_values: Any, gradient: Any) -> None:
    """The gradient in the scores, Jacobian included, from that `of_values` at the point from `place`."""
    axis = len(scores) - 1
    for j in range(axis + 1):
        gradient[j] = of_values[chart.states[j].slot] * scratch[axis, j] + scratch[axis + 1, j]
    position, rate, bend = layers.own_position(chart.layers, axis, scores[axis])
    row, length, along = _locate(chart.ridge, position)
    for i in range(axis - 1, -1, -1):
        gradient[axis] += gradient[i] * _centre(chart.ridge, row, length, along, i)[1]
        total = 0.0
        for j in range(i + 1):
            entry, change = _root(chart.ridge, row, length, along, i, j)
            total += gradient[j] * entry
            gradient[axis] += gradient[j] * change * scratch[axis - 1, i] + (
                change / entry if i == j else 0.0
            )
        gradient[i] = total
    gradient[axis] = gradient[axis] * rate + bend / rate
    layers.backward(chart.layers, scores[:axis], scratch, gradient, True)


@outer(lambda problem, chart, scores: 3e-5 * scores.size)
def log_densities(problem: layout.Problem, chart: Chart, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parameters at rows of scores, and the posterior's log density there in terms of the scores.

    Without a kernel (address 0) the second result is only the log of the Jacobian.
    """
    points, logs, size = np.empty(scores.shape), np.empty(len(scores)), scores.shape[1]
    densities, scratch = np.zeros(len(scores)), np.empty((size + 1, size))
    for k in range(len(scores)):
        logs[k] = place(chart, scores[k], points[k], scratch)
        for i in range(0 if math.isfinite(logs[k]) else size):
            points[k, i] = problem.parameters[0, i].start
    if problem.kernel != 0:
        layout.evaluate_at(problem, 0, True, points, densities)
    for k in range(len(scores)):
        logs[k] = logs[k] + densities[k] if math.isfinite(logs[k] + densities[k]) else -np.inf
        for i in range(0 if logs[k] > -np.inf else size):
            points[k, i] = problem.parameters[0, i].start
    return points, logs


@outer(lambda chart, points: 6e-5 * points.size)
def scores_of(chart: Chart, points: np.ndarray) -> np.ndarray:
    """The inverse of `place`, for rows of parameters. NaN where the chart does not reach."""
    scores, axis = np.empty(points.shape), points.shape[1] - 1
    for k in range(len(points)):
        x = scores[k]
        for j in range(axis + 1):
            state, value = chart.states[j], points[k, chart.states[j].slot]
            x[j] = coordinate(state, value) if state.low < value < state.high else np.nan
        row, length, along = _locate(chart.ridge, x[axis])
        for j in range(axis - 1, -1, -1):
            x[j] -= _centre(chart.ridge, row, length, along, j)[0]
            for i in range(j + 1, axis):
                x[j] -= _root(chart.ridge, row, length, along, i, j)[0] * x[i]
            x[j] /= _root(chart.ridge, row, length, along, j, j)[0]
        x[axis] = layers.score_at(chart.layers, axis, x[axis])
        layers.invert(chart.layers, x[:axis])
    return scores
