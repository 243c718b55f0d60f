"""Values that lie well outside the rest of their group. They are only suspects: `fitting/strays.py` tries them."""

import math

import numpy as np

from shiftfit._compat.numba import allocating, inner, outer
from shiftfit.data.groups import Groups, is_exact

FEWEST = 10  # events; among fewer, no gap is remarkable
# A fence stands a little below the shift that two low quantiles imply at a shape of 2. The second pair finds strays
# that are so many as to reach into the first.
_LOW_PAIRS, _BELOW_SHIFT = ((0.1, 0.3), (0.25, 0.5)), (1.25, 1.4)
# Another stands above the largest value that the median and the 0.85 quantile imply in an exponential tail.
_ABOVE_TAIL = 1.3
_MIDDLE, _HIGH = 0.5, 0.85


def suspects(groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Which values are early, and which late."""
    limits = groups.limits
    order = (
        np.lexsort([limits, groups.spread(np.arange(len(groups)))])
        if "count" in groups.columns
        else slice(None)
    )
    low, high = _fences(groups.ragged(limits).sorted().values, np.array(groups.counts[order]), groups.edges)
    has_tail = groups.spread(groups.reduce(np.maximum, limits) < np.inf)  # right censoring hides it
    return limits < groups.spread(low), (limits > groups.spread(high)) & has_tail & is_exact(groups.columns)


@outer(lambda limits, counts, edges: 6e-5 * len(edges))
def _fences(limits: np.ndarray, counts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each group's limits are sorted, and its `counts` are in their order."""
    fences = np.full((2, len(edges) - 1), np.nan)
    for group in range(len(edges) - 1):
        ordered = limits[edges[group] : edges[group + 1]]
        passed = counts[edges[group] : edges[group + 1]].cumsum()
        rows = np.searchsorted(ordered, np.inf)
        events = int(passed[rows - 1]) if rows else 0
        if events < FEWEST:
            continue
        for pair, margin in zip(_LOW_PAIRS, _BELOW_SHIFT):  # noqa: B905
            first = max(int(pair[0] * events), 2)
            second = max(int(pair[1] * events), first + 3)
            near, far = math.sqrt(_hazard(first, events)), math.sqrt(_hazard(second, events))
            at_first, at_second = _ranked(ordered, passed, first), _ranked(ordered, passed, second)
            if at_second > at_first:  # in coarsely rounded data one step is no gap
                fence = at_first - margin * (at_second - at_first) * near / (far - near)
                fences[0, group] = np.fmax(fences[0, group], fence)
        middle, high = int(_MIDDLE * events), min(int(_HIGH * events), events - 3)
        at_high, hazard = _ranked(ordered, passed, high), _hazard(high, events)
        scale = (at_high - _ranked(ordered, passed, middle)) / (hazard - _hazard(middle, events))
        if scale > 0:
            fences[1, group] = at_high + _ABOVE_TAIL * scale * (_hazard(events - 1, events) - hazard)
    return fences


@allocating
def _ranked(ordered: np.ndarray, passed: np.ndarray, rank: int) -> float:
    """The value of the unit that has so many before it."""
    return ordered[np.searchsorted(passed, rank + 0.5)]


@inner
def _hazard(rank: int, count: int) -> float:
    """The cumulative hazard at which a value of this rank is expected."""
    return -math.log1p(-(rank + 0.5) / count)
