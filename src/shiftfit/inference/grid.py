"""An objective's log density at given values of its parameters."""

from typing import Any

import numpy as np

from shiftfit.inference.objective import Objective
from shiftfit.inference.problem import Problem
from shiftfit.inference.surface import call_kernel, outer


def log_densities(objective: Objective, problem: Problem, points: np.ndarray) -> np.ndarray:
    """For rows of parameters in the model's own terms, an array of (group, point)."""
    if any(variable.transform is not None or variable.rv.ndim for variable in objective.variables):
        raise ValueError("A grid needs scalar parameters whose limits do not depend on each other.")
    arrays = problem.work, problem.ends, problem.parameters, np.ascontiguousarray(points, float)
    return _log_densities(objective.kernel(0).address, *arrays)


def points_of(axes: list[np.ndarray]) -> np.ndarray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def limits(problem: Problem) -> np.ndarray:
    """The limits that the priors and the data put on each parameter, as (group, parameter, 2)."""
    p = problem.parameters
    ends = np.stack([p["low"], p["high"]], axis=-1)
    return np.where(np.isnan(p["anchor"])[..., None], ends, p["anchor"][..., None] - ends[..., ::-1])


@outer
def _log_densities(
    kernel: int, work: np.ndarray, ends: np.ndarray, parameters: Any, points: np.ndarray
) -> np.ndarray:
    size = points.shape[1]
    values, point, out = np.full((len(work), len(points)), -np.inf), np.zeros(3 * size + 1), np.zeros(1)
    for group in range(len(work)):
        p, own = parameters[group], work[group]
        for k in range(len(points)):
            possible = True
            for i in range(size):
                point[i] = points[k, i] if np.isnan(p[i].anchor) else p[i].anchor - points[k, i]
                point[size + i], point[2 * size + i] = p[i].anchor, p[i].cutoff
                possible &= point[i] > 0 or not p[i].bounded
            if possible:
                call_kernel(kernel, point.ctypes.data, own.ctypes.data, ends.ctypes.data, out.ctypes.data)
                if np.isfinite(out[0]):
                    values[group, k] = out[0]
    return values
