"""Values that lie well outside the rest of their group. They are only suspects: `fitting/strays.py` tries them."""

import math

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.data.groups import Groups, is_exact

FEWEST = 10  # events; among fewer, no gap is remarkable
# A fence stands a little below the shift that two low quantiles imply at a shape of 2. The second pair finds strays
# that are so many as to reach into the first.
_LOW_PAIRS, _BELOW_SHIFT = ((0.1, 0.3), (0.25, 0.5)), (1.25, 1.4)
_ABOVE_TAIL = (
    1.3  # and above the largest value that the median and the 0.85 quantile imply in an exponential tail
)
_MIDDLE, _HIGH = 0.5, 0.85


def suspects(groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Which values are early, and which late."""
    limits = np.ascontiguousarray(groups.limits)
    low, high = _fences(limits, groups.edges)
    has_tail = groups.spread(groups.reduce(np.maximum, limits) < np.inf)  # right censoring hides it
    return limits < groups.spread(low), (limits > groups.spread(high)) & has_tail & is_exact(groups.columns)


@outer
def _fences(limits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    fences = np.full((2, len(edges) - 1), np.nan)
    for group in range(len(edges) - 1):
        ordered = np.sort(limits[edges[group] : edges[group + 1]])
        events = ordered[: np.searchsorted(ordered, np.inf)]
        if len(events) < FEWEST:
            continue
        for pair, margin in zip(_LOW_PAIRS, _BELOW_SHIFT):  # noqa: B905
            first = max(int(pair[0] * len(events)), 2)
            second = max(int(pair[1] * len(events)), first + 3)
            near, far = math.sqrt(_hazard(first, len(events))), math.sqrt(_hazard(second, len(events)))
            if events[second] > events[first]:  # in coarsely rounded data one step is no gap
                fence = events[first] - margin * (events[second] - events[first]) * near / (far - near)
                fences[0, group] = np.fmax(fences[0, group], fence)
        middle, high = int(_MIDDLE * len(events)), min(int(_HIGH * len(events)), len(events) - 3)
        at_middle, at_high = _hazard(middle, len(events)), _hazard(high, len(events))
        scale = (events[high] - events[middle]) / (at_high - at_middle)
        if scale > 0:
            fences[1, group] = events[high] + _ABOVE_TAIL * scale * (
                _hazard(len(events) - 1, len(events)) - at_high
            )
    return fences


@inner
def _hazard(rank: int, count: int) -> float:
    """The cumulative hazard at which a value of this rank is expected."""
    return -math.log1p(-(rank + 0.5) / count)
