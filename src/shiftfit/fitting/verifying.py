"""Whether what was found on a group's condensed values holds for the values themselves."""

import numpy as np

from shiftfit.compiled.objective import Batch
from shiftfit.solvers import grid

_SAME, _ROUNDING = 1e-7, 1e-13  # a difference of log densities, and as a share of one


@np.errstate(invalid="ignore")
def restore_where_off(batch: Batch, points: np.ndarray, tolerance: float = _SAME) -> np.ndarray:
    """Give their values back to the groups whose density is off at points of (group, point, parameter).

    Returns those groups.
    """
    if len(groups := batch.condensed_groups):
        rough, exact = (
            grid.at_points(each.problem().take(groups), points[groups]) for each in (batch, batch.exact())
        )
        groups = groups[~(np.abs(rough - exact) < tolerance + _ROUNDING * np.abs(exact)).all(axis=1)]
        batch.restore_values(groups)
    return groups
