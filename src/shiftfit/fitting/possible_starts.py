"""Another start for a search whose first has no density: in a gap of a prior, or beyond a hard constraint."""

import numpy as np

from shiftfit.compiled.objective import Batch
from shiftfit.solvers import grid

# In logs, or in units of a parameter without limits: outwards to find some density, then inwards to leave its edge.
_REACHES = (0.1, 0.3, 1.0, 3.0, 10.0, 3.0, 1.0, 1.0, 0.3, 0.3, 0.1)
_TRIES = 200  # at each reach


def move_inside(batch: Batch) -> None:
    """Move the starts that have no density to where there is some."""
    problem = batch.problem()
    for group in np.flatnonzero(np.isneginf(grid.at_points(problem, problem.parameters["start"][:, None]))):
        own = problem.take([group])
        [parameters], highest, rng = own.parameters, -np.inf, np.random.default_rng(0)
        for reach in _REACHES:
            [logs] = grid.at_points(own, (points := _around(parameters, reach, rng))[None])
            if logs.max() > highest:
                parameters["start"], highest = points[logs.argmax()], logs.max()
        batch.parameters["start"][group] = parameters["start"]


def _around(parameters: np.ndarray, reach: float, rng: np.random.Generator) -> np.ndarray:
    """Points round the start, within the limits."""
    low, high, start = parameters["low"], parameters["high"], parameters["start"]
    steps = reach * rng.standard_normal((_TRIES, len(start)))
    room, unit = np.where(steps > 0, high - start, start - low), np.maximum(np.abs(start), 1)
    # Towards a limit a step closes a share of the room that is left, and away from one it widens that.
    other = np.where(steps > 0, start - low, high - start)
    away = np.where(np.isfinite(other), other * np.expm1(np.abs(steps)), unit * np.abs(steps))
    return start + np.sign(steps) * np.minimum(away, -room * np.expm1(-np.abs(steps)))
