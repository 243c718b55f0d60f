"""A log density at given values of its parameters."""

import numpy as np

from shiftfit._compat.numba import outer
from shiftfit.compiled import layout


def points_of(axes: list[np.ndarray]) -> np.ndarray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def log_densities(problem: layout.Problem, points: np.ndarray, bounded: bool = True) -> np.ndarray:
    """For rows of parameters in the model's own terms, an array of (group, point). A prior is not `bounded`."""
    return at_points(problem, problem.declared(points[None]), bounded)


def at_points(
    problem: layout.Problem, points: np.ndarray, bounded: bool = True, for_mode: bool = False
) -> np.ndarray:
    """For points of (group, point, parameter), in which each shift is its gap."""
    return _log_densities(problem, np.ascontiguousarray(points), bounded, for_mode)


@outer(lambda problem, points, *_: 2e-6 * points.size)
def _log_densities(problem: layout.Problem, points: np.ndarray, bounded: bool, for_mode: bool) -> np.ndarray:
    logs = np.empty(points.shape[:2])
    for group in range(len(points)):
        layout.evaluate_at(problem, group, not for_mode, points[group], logs[group])
        for k in range(points.shape[1]):
            possible = np.isfinite(logs[group, k])
            for i in range(points.shape[2]):
                possible &= points[group, k, i] > 0 or not (bounded and problem.parameters[group, i].bounded)
            logs[group, k] = logs[group, k] if possible else -np.inf
    return logs
