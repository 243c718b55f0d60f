"""Noticing a shift that hangs on one or two isolated early values."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

_FEWEST = 10


def early_values(limits: np.ndarray, edges: np.ndarray) -> dict[int, np.ndarray]:
    """For each group that has some, the positions of its isolated values. Groups lie between `edges`."""
    found = _isolated(np.ascontiguousarray(limits), edges)
    return {int(group): found[group][found[group] >= 0] for group in np.flatnonzero(found[:, 0] >= 0)}


def sentence(values: np.ndarray, rows: Sequence[Any]) -> str:
    listed = " and ".join(f"{value:g} (row {row})" for value, row in zip(values, rows, strict=True))
    what = "an isolated early value" if len(values) == 1 else "two isolated early values"
    return f'The shift hangs on {what}: {listed}. To allow for fast guesses, use the option "contaminants".'


@numba.njit(cache=True, nogil=True)
def _isolated(limits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Values are isolated when the gap above them is wider than from there to the median.

    The margin is larger in small samples, where a wide gap is common.
    """
    found = np.full((len(edges) - 1, 2), -1)
    for group in range(len(found)):
        first = second = third = -1
        events = 0
        for i in range(edges[group], edges[group + 1]):
            events += limits[i] < np.inf
            if first < 0 or limits[i] < limits[first]:
                first, second, third = i, first, second
            elif second < 0 or limits[i] < limits[second]:
                second, third = i, second
            elif third < 0 or limits[i] < limits[third]:
                third = i
        if events < _FEWEST:
            continue
        for below, above in ((first, second), (second, third)):
            reach = limits[above] + (limits[above] - limits[below]) / (0.75 + 120 / events**1.6)
            within = tied = 0
            for i in range(edges[group], edges[group + 1]):
                within += limits[i] < reach
                tied += limits[i] == limits[above]
            if 2 * within > events + tied:  # in coarsely rounded data one step is no gap
                found[group, 0], found[group, 1] = first, -1 if below == first else second
    return found
