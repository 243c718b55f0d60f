"""A smooth map from standard normal scores to coordinates, with one layer for each parameter.

A layer is a cubic B-spline of frames in its own score. It takes the point that the earlier layers give, in units
of its root, and moves it to its own centre. So each layer straightens one bend of a ridge and undoes one skew.
A map is an array of (layer, knot, row, column).
"""

import math
from typing import Any

import numpy as np

from shiftfit._compat.numba import inner
from shiftfit.solvers.march import Rows

SPACING = 0.5  # of the knots, in scores
# A score that is this close changes a weight by less than quadrature's tolerance.
_MOST_STEPS, _EXACT = 30, 1e-5


@inner
def fit_layer(rows: Rows, axis: int, first: int, last: int, reach: float, layer: np.ndarray) -> None:
    """From rows whose scores rise. Beyond `reach` the centre keeps its trend; beyond the rows it stays."""
    scores, middle, row = rows.scores, len(layer) // 2, first + 1
    fitted = min(int(reach / SPACING), middle)
    for knot in range(middle - fitted, middle + fitted + 1):
        score = (knot - middle) * SPACING
        while row < last and scores[row] < score:
            row += 1
        along = (score - scores[row - 1]) / (scores[row] - scores[row - 1])
        along = min(along, 1.0) if along > 0 else 0.0
        for i in range(axis + 1):
            for j in range(i + 1):
                before = rows.frames[row - 1, i, j]
                layer[knot, i, j] = before + along * (rows.frames[row, i, j] - before)
    for way in (-1, 1):
        edge = middle + way * fitted
        for beyond in range(1, middle - fitted + 1):
            for i in range(axis + 1):
                for j in range(i + 1):
                    trend = (layer[edge, i, j] - layer[edge - 2 * way, i, j]) / 2 if i == axis else 0.0
                    layer[edge + way * beyond, i, j] = layer[edge, i, j] + beyond * trend


@inner
def make_relative(layer: np.ndarray, axis: int, base: np.ndarray) -> None:
    """Measure a layer from the frame of the next one that its march began at, in units of that frame's root."""
    for knot in range(len(layer)):
        for i in range(axis + 1):
            for j in range(i, -1, -1):
                total = layer[knot, i, j] - (base[axis + 1, j] if i == axis else 0.0)
                for later in range(j + 1, i + 1):
                    total -= layer[knot, i, later] * base[later, j]
                layer[knot, i, j] = total / base[j, j]


@inner
def sharpen(layer: np.ndarray, axis: int) -> None:
    """Undo the spline's smoothing, where three knots in a row bend alike."""
    for i in range(axis + 1):
        for j in range(i + 1):
            column = layer[:, i, j]
            before, bend = column[0] - 2 * column[1] + column[2], column[1] - 2 * column[2] + column[3]
            for knot in range(2, len(column) - 2):
                after = column[knot] - 2 * column[knot + 1] + column[knot + 2]
                if before * bend > 0 and bend * after > 0:
                    column[knot] -= math.copysign(min(abs(bend), 2 * abs(before), 2 * abs(after)), bend) / 6
                before, bend = bend, after


@inner
def make_plain(layer: np.ndarray, axis: int) -> None:
    """A layer that leaves the normal approximation as it is."""
    for knot in range(len(layer)):
        for i in range(axis + 1):
            for j in range(i + 1):
                layer[knot, i, j] = 0.0
            layer[knot, i, i] = (knot - len(layer) // 2) * SPACING if i == axis else 1.0


@inner
def _basis(score: float, knots: int) -> tuple[int, Any, Any, Any]:
    """The first of four knots, and their weights for the value and its first two derivatives."""
    place = min(max(score / SPACING + knots // 2, 1.0), knots - 2.000001)
    u = place - math.floor(place)
    v = 1 - u
    value = (v * v * v / 6, 2 / 3 - u * u * (1 - u / 2), 2 / 3 - v * v * (1 - v / 2), u * u * u / 6)
    h = 1 / SPACING
    slope = (-v * v / 2 * h, u * (1.5 * u - 2) * h, v * (2 - 1.5 * v) * h, u * u / 2 * h)
    bend = (v * h * h, (3 * u - 2) * h * h, (3 * v - 2) * h * h, u * h * h)
    return int(place) - 1, value, slope, bend


@inner
def _blend(layers: np.ndarray, axis: int, knot: int, i: int, j: int, weights: Any) -> float:
    total = 0.0
    for k in range(4):
        total += layers[axis, knot + k, i, j] * weights[k]
    return total


@inner
def own_position(layers: np.ndarray, axis: int, score: float) -> tuple[float, float, float]:
    """Where a layer puts its own parameter, with the first two derivatives of that."""
    knot, weights, slopes, bends = _basis(score, layers.shape[1])
    at = layers, axis, knot, axis, axis
    return _blend(*at, weights), _blend(*at, slopes), _blend(*at, bends)


@inner
def forward(layers: np.ndarray, scores: np.ndarray, stages: np.ndarray) -> float:
    """Each row of `stages` receives what a layer gives, so the last is the point. Returns the Jacobian."""
    volume = 1.0
    for axis in range(len(scores)):
        knot, weights, slopes, _ = _basis(scores[axis], layers.shape[1])
        volume *= _blend(layers, axis, knot, axis, axis, slopes)
        for j in range(axis + 1):
            x = _blend(layers, axis, knot, axis, j, weights)
            for i in range(j, axis):
                entry = _blend(layers, axis, knot, i, j, weights)
                x += entry * stages[axis - 1, i]
                if i == j:
                    volume *= entry
            stages[axis, j] = x
    return volume


@inner
def score_at(layers: np.ndarray, axis: int, position: float) -> float:
    """The inverse of `own_position`, by Newton's method within a bracket. NaN beyond its ends."""
    high = (layers.shape[1] // 2 - 2) * SPACING
    low, score = -high, 0.0
    for _ in range(_MOST_STEPS if math.isfinite(position) else 0):
        here, slope, _ = own_position(layers, axis, score)
        step = (position - here) / slope
        if abs(step) < _EXACT:
            return score + step
        low, high = (score, high) if here < position else (low, score)
        score = score + step if low < score + step < high else (low + high) / 2
    return np.nan


@inner
def invert(layers: np.ndarray, x: np.ndarray) -> None:
    """Turn a point that `forward` gives back into its scores."""
    for axis in range(len(x) - 1, -1, -1):
        x[axis] = score_at(layers, axis, x[axis])
        if math.isnan(x[axis]):
            return
        knot, weights, _, _ = _basis(x[axis], layers.shape[1])
        for j in range(axis - 1, -1, -1):
            x[j] -= _blend(layers, axis, knot, axis, j, weights)
            for i in range(j + 1, axis):
                x[j] -= _blend(layers, axis, knot, i, j, weights) * x[i]
            x[j] /= _blend(layers, axis, knot, j, j, weights)


@inner
def backward(layers: np.ndarray, scores: np.ndarray, stages: Any, gradient: Any, with_jacobian: bool) -> None:
    """Turn a gradient in the coordinates into that in the scores, at the point from `forward`."""
    for axis in range(len(scores) - 1, -1, -1):
        knot, weights, slopes, bends = _basis(scores[axis], layers.shape[1])
        along = 0.0
        for j in range(axis + 1):
            along += gradient[j] * _blend(layers, axis, knot, axis, j, slopes)
        if with_jacobian:
            along += _blend(layers, axis, knot, axis, axis, bends) / _blend(
                layers, axis, knot, axis, axis, slopes
            )
        for i in range(axis - 1, -1, -1):
            total = 0.0
            for j in range(i + 1):
                entry = _blend(layers, axis, knot, i, j, weights)
                change = _blend(layers, axis, knot, i, j, slopes)
                total += gradient[j] * entry
                along += gradient[j] * change * stages[axis - 1, i]
                if with_jacobian and i == j:
                    along += change / entry
            gradient[i] = total
        gradient[axis] = along
