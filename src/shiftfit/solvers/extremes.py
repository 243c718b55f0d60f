"""How far a quantity reaches within a region.

At each node it has a middle, and a width for each unit of score in the other parameters. A likelihood-ratio limit is
its largest value among the points of a given total score. A posterior's limit starts there, and is moved until the
nodes together have the right mass beyond it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.solvers import layers

# For points of (group, output, node, coordinate): each output's value there, and its gradient.
Quantity = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_LEAST_RADIUS = 0.3  # at which a node's width is measured, where little of the score is left for it
_TURNS, _ALIGNED = 4, 0.999  # in search of the best direction, and the cosine at which it is found
_BEYOND = 1.0  # scores past an interval, whose mass still counts
_CORRECTIONS, _CLOSE = 30, 0.1  # of a posterior's limit; a step from this near the right log mass is the last
_PIECES, _OF_A_RATIO = 2, 12  # straight ones between two nodes: of a posterior, and of a likelihood ratio
_STILL_MOVING = 0.05  # of its width, for each unit of the axis: at an open end such a quantity has no limit


def interval(
    scores: Any, frames: Any, inside: Any, by_mass: Any, quantity: Quantity, score: float, rounds: int
) -> np.ndarray:
    """As (end, group, output). One round is exact for a quantity that is linear in the coordinates."""
    centres = frames[:, None, :, -1]
    middle, slopes = quantity(centres)
    radii = np.sqrt(np.maximum(score**2 - scores**2, np.where(by_mass, 1.0, _LEAST_RADIUS)[:, None] ** 2))
    within = np.pad(np.abs(scores) < score + _BEYOND * by_mass[:, None], [(0, 0), (1, 1)])
    # Nodes beside the interval shape it too, and two may have all of it between them.
    needed = (within[:, :-2] | within[:, 1:-1] | within[:, 2:] | (within.sum(1, keepdims=True) < 2)) & (
        radii > 0
    )
    ends = []
    for side in (-1.0, 1.0):
        widths, gradient = np.zeros(middle.shape), slopes
        for _ in range(rounds):
            gradient = np.broadcast_to(gradient, (*middle.shape, frames.shape[-1]))
            values, gradient = quantity(
                _farthest(frames, inside, side * gradient, np.where(needed, radii, 0.0))
            )
            widths = np.fmax(widths, side * (values - middle) / radii[:, None])
        positions = np.ascontiguousarray(frames[:, :, -1, -1])
        ends.append(side * _largest(scores, positions, side * middle, widths, needed, by_mass, score))
    return np.array(ends)


@outer(lambda *arguments: 2e-5 * arguments[-1].size)
def points_at(of_nodes: np.ndarray, frames: np.ndarray, inside: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For scores of (group, point, coordinate), of which the last is along the nodes. It stops at their ends."""
    points, rest = np.full(scores.shape, np.nan), scores.shape[-1] - 1
    stages = np.empty((max(rest, 1), rest))
    for group in range(len(points)):
        nodes = np.count_nonzero(~np.isnan(of_nodes[group]))
        for k in range(scores.shape[1] if nodes > 1 else 0):
            own, node = scores[group, k], 0
            while node < nodes - 2 and of_nodes[group, node + 1] < own[rest]:
                node += 1
            along = (own[rest] - of_nodes[group, node]) / (of_nodes[group, node + 1] - of_nodes[group, node])
            along = min(along, 1.0) if along > 0 else 0.0
            for i in range(rest):
                stages[rest - 1, i] = own[i]
            if inside.shape[1]:
                layers.forward(inside[group], own[:rest], stages)
            for j in range(rest + 1):
                points[group, k, j] = 0.0
                for i in range(j, rest + 1):
                    entry = (1 - along) * frames[group, node, i, j] + along * frames[group, node + 1, i, j]
                    points[group, k, j] += entry * (stages[rest - 1, i] if i < rest else 1.0)
    return points


@outer(lambda frames, inside, gradients, _: 1e-5 * gradients.size * frames.shape[-1] ** 2)
def _farthest(frames: np.ndarray, inside: np.ndarray, gradients: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """At each node, the point of this radius that lies farthest along a gradient."""
    points, rest = np.empty(gradients.shape), frames.shape[-1] - 1
    aim = np.empty(rest)
    scores = np.empty(rest)
    slopes = np.empty(rest)
    stages = np.empty((max(rest, 1), rest))
    for group in range(gradients.shape[0]):
        for output in range(gradients.shape[1]):
            for node in range(gradients.shape[2]):
                frame, point = frames[group, node], points[group, output, node]
                scratch = aim, scores, slopes, stages
                _reach(
                    frame, inside[group], gradients[group, output, node], radii[group, node], scratch, point
                )
    return points


@inner
def _reach(frame: Any, inside: Any, gradient: Any, radius: float, scratch: Any, point: np.ndarray) -> None:
    (aim, scores, slopes, stages), rest = scratch, len(point) - 1
    for j in range(rest + 1):
        point[j] = frame[rest, j]
    if radius == 0:
        return
    for i in range(rest):
        aim[i] = 0.0
        for j in range(i + 1):
            aim[i] += frame[i, j] * gradient[j]
        slopes[i], scores[i], stages[rest - 1, i] = aim[i], 0.0, 0.0
    for turn in range(_TURNS):
        length = along = 0.0
        for i in range(rest):
            length, along = length + slopes[i] ** 2, along + slopes[i] * scores[i]
        length = math.sqrt(length)
        if not 0 < length < np.inf or along > _ALIGNED * length * radius:
            break
        # Turning only halfway keeps the search from swinging about a sharp bend.
        share, norm = 1.0 if turn < 2 else 0.5, 0.0
        for i in range(rest):
            scores[i] += share * (radius * slopes[i] / length - scores[i])
            norm += scores[i] ** 2
        for i in range(rest):
            scores[i] *= radius / math.sqrt(norm)
            slopes[i], stages[rest - 1, i] = aim[i], scores[i]
        if len(inside):
            layers.forward(inside, scores, stages)
            layers.backward(inside, scores, stages, slopes, False)
    for i in range(rest):
        for j in range(i + 1):
            point[j] += frame[i, j] * stages[rest - 1, i]


@outer(lambda scores, positions, middles, *_: 1e-4 * middles.size)
def _largest(
    scores: Any, positions: Any, middles: Any, widths: Any, needed: Any, by_mass: Any, score: float
) -> np.ndarray:
    largest, pieces = np.full(middles.shape[:2], np.nan), np.empty((scores.shape[1] * _OF_A_RATIO, 5))
    for group in range(len(largest)):
        count = np.count_nonzero(~np.isnan(scores[group]))
        for output in range(largest.shape[1] if count else 0):
            # Mass is summed over pieces only where the other parameters give them a width.
            parts = _PIECES if by_mass[group] and widths[group, output, count // 2] > 0 else _OF_A_RATIO
            along = scores[group, :count], positions[group], middles[group, output], widths[group, output]
            used = pieces[: _cut(*along, needed[group], parts, pieces)]
            limit = np.inf if _is_open(*along, score) else _highest(used, score)
            largest[group, output] = (
                _by_mass(used, limit, score) if by_mass[group] and np.isfinite(limit) else limit
            )
    return largest


@inner
def _is_open(scores: Any, positions: Any, middles: Any, widths: Any, score: float) -> bool:
    for end, before in ((0, 1), (len(scores) - 1, len(scores) - 2)):
        least = _STILL_MOVING * widths[end] * abs(positions[end] - positions[before])
        if abs(scores[end]) < score and middles[end] - middles[before] > least:
            return True
    return False


@inner
def _cut(
    scores: Any, positions: Any, middles: Any, widths: Any, needed: Any, parts: int, pieces: np.ndarray
) -> int:
    """Into straight pieces: the score at each end, the middle at the first and its rise, and the width."""
    last, count = len(scores) - 1, 0
    for node in range(last):
        if needed[node] and needed[node + 1]:
            of_score = _cubic(positions, scores, node, last)
            of_middle = _cubic(positions, middles, node, last)
            for piece in range(parts):
                begin, end, row = piece / parts, (piece + 1) / parts, pieces[count]
                row[0], row[1], row[2] = _at(of_score, begin), _at(of_score, end), _at(of_middle, begin)
                row[3] = _at(of_middle, end) - row[2]
                row[4] = widths[node] + (widths[node + 1] - widths[node]) * (begin + end) / 2
                count += 1
    return count


@inner
def _highest(pieces: np.ndarray, score: float) -> float:
    largest = -np.inf
    for piece in pieces:
        low, high, start, rise, width = piece[0], piece[1], piece[2], piece[3], piece[4]
        if min(low, high) > score or max(low, high) < -score:
            continue
        share = 1.0 if rise > 0 else 0.0
        if low != high:  # where a line and a circle are highest together
            slope = rise / (high - low)
            best = score * slope / math.sqrt(slope**2 + width**2) if slope != 0 else 0.0
            share = min(max((best - low) / (high - low), 0.0), 1.0)
        left = score**2 - (low + share * (high - low)) ** 2
        largest = max(largest, start + share * rise + width * math.sqrt(max(left, 0.0)))
    return largest if largest > -np.inf else np.nan


@inner
def _by_mass(pieces: np.ndarray, limit: float, score: float) -> float:
    """Newton's method on the log of the mass beyond a limit, kept within a bracket. It changes the pieces."""
    if not pieces[len(pieces) // 2, 4] > 0:  # the nodes' own axis has its limit already
        return limit
    behind, longest = 1.0, 0.0
    for k in range(len(pieces)):
        piece, ahead = pieces[k], _tail(pieces[k, 1]) if k < len(pieces) - 1 else 0.0
        piece[0], piece[2], behind = behind - ahead, piece[2] + piece[3] / 2, ahead
        piece[4] = math.sqrt(piece[4] ** 2 + piece[3] ** 2 / 12)
        longest += piece[0] * piece[4]
    low, high, wanted = -np.inf, np.inf, _tail(score)
    for _ in range(_CORRECTIONS):
        mass = density = 0.0
        for piece in pieces:
            distance = (limit - piece[2]) / piece[4]
            if abs(distance) < score + 2 * _BEYOND:
                mass += piece[0] * _tail(distance)
                density += piece[0] * math.exp(-(distance**2) / 2) / (math.sqrt(2 * math.pi) * piece[4])
            elif distance < 0:
                mass += piece[0]
        low, high = (limit, high) if mass > wanted else (low, limit)
        step = math.log(mass / wanted) * mass / density
        if not abs(step) < longest:
            step, longest = math.copysign(longest, mass - wanted), 2 * longest
        limit = limit + step if low <= limit + step <= high else (low + high) / 2
        if abs(math.log(mass / wanted)) < _CLOSE:
            break
    return limit


@inner
def _tail(score: float) -> float:
    return math.erfc(score / math.sqrt(2)) / 2


@inner
def _cubic(x: np.ndarray, y: np.ndarray, node: int, last: int) -> tuple[float, float, float, float]:
    """The coefficients of a curve from this node to the next, which never overshoots them."""
    length, rise = x[node + 1] - x[node], y[node + 1] - y[node]
    first = _slope(rise, length, y[node] - y[node - 1], x[node] - x[node - 1]) if node else rise
    second = (
        _slope(rise, length, y[node + 2] - y[node + 1], x[node + 2] - x[node + 1])
        if node + 1 < last
        else rise
    )
    return y[node], first, 3 * rise - 2 * first - second, first + second - 2 * rise


@inner
def _slope(rise: float, length: float, other_rise: float, other_length: float) -> float:
    """That of the parabola through two stretches, where they meet, times the first's length."""
    other = other_rise / other_length * length
    if not rise * other > 0:
        return 0.0
    slope = (rise * other_length + other * length) / (length + other_length)
    return math.copysign(min(abs(slope), 3 * abs(rise), 3 * abs(other)), rise)


@inner
def _at(cubic: Any, t: float) -> float:
    return cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3]))
