"""A large group's values as a few points with weights, over which any smooth function has the same sum.

Above a shift, a value's log likelihood is smooth in the log of its distance from the start of the data. So it is a
polynomial in that, to ten digits or more, and its sum needs only the values' moments. The lowest values stay as they are.
"""

from functools import cache

import numpy as np
import pytensor.tensor as pt

from shiftfit.graphs import Ragged
from shiftfit.vector.over_groups import OverGroups

FEWEST = 100  # distinct values, below which there is little to gain
_POINTS = 40
_NEAREST = 1 / 200  # of the way from the start to the largest value: what lies nearer stays as it is
_ANGLES = (np.arange(_POINTS) + 0.5) * np.pi / _POINTS
_SHARES = _NEAREST ** ((1 - np.cos(_ANGLES)) / 2)  # of that way, for each of Chebyshev's points
_WEIGHTS = (
    np.cos(np.outer(np.arange(_POINTS), _ANGLES)) * np.r_[1, np.full(_POINTS - 1, 2)][:, None] / _POINTS
)


def condensed(values: Ragged, counts: Ragged, starts: np.ndarray) -> tuple[Ragged, Ragged]:
    """Points and weights. `starts` has a time for each group that no shift passes."""
    moments, reach, is_low = _moments()(values, counts, starts)
    lowest = np.flatnonzero(is_low.values)
    owners = np.searchsorted(values.edges, lowest, "right") - 1
    points = Ragged(
        np.empty(len(lowest) + _POINTS * len(values)), np.bincount(owners, minlength=len(values)) + _POINTS
    )
    weights = Ragged(np.empty(len(points.values)), points.sizes, points.edges)
    kept, added = np.arange(len(lowest)) + _POINTS * owners, points.edges[1:, None] + np.arange(-_POINTS, 0)
    points.values[kept], weights.values[kept] = values.values[lowest], counts.values[lowest]
    points.values[added] = starts[:, None] + reach[:, None] * _SHARES
    weights.values[added] = np.einsum("gk,kp->gp", moments, _WEIGHTS)  # BLAS would round by the batch's size
    return points, weights


@cache
def _moments() -> OverGroups:
    values, counts, start = pt.dvector(), pt.dvector(), pt.dscalar()
    reach = values.max() - start
    is_low = ~((values - start > _NEAREST * reach) & (reach > 0))
    position = 1 - pt.log(pt.switch(is_low, 1.0, (values - start) / reach)) * np.float64(2 / np.log(_NEAREST))
    polynomials = [pt.switch(is_low, 0.0, counts)]
    polynomials.append(polynomials[0] * position)
    while len(polynomials) < _POINTS:
        polynomials.append((position + position) * polynomials[-1] - polynomials[-2])
    return OverGroups(
        [values, counts, start], [pt.stack([each.sum() for each in polynomials]), reach, is_low]
    )
