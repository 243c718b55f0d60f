"""The rule for early values: noticing a shift that hangs on one or two isolated ones."""

import numpy as np

from shiftfit._compat.numba import outer
from shiftfit.data.groups import Groups

_FEWEST = 10  # events; among fewer, no gap is remarkable
# Values are isolated when the gap above them is this many times as wide as from there to the median. In a
# small sample a wide gap is common, so the ratio gains _SMALL_SAMPLE / events**_FADING: 3 at 10, 0.08 at 100.
_RATIO, _SMALL_SAMPLE, _FADING = 0.75, 120.0, 1.6


def find(groups: Groups) -> dict[int, tuple[int, str]]:
    """For each group that has some: how many, and a sentence that names them."""
    positions, findings = _isolated(np.ascontiguousarray(groups.limits), groups.edges), {}
    for group in np.flatnonzero(positions[:, 0] >= 0):
        early = positions[group][positions[group] >= 0]
        rows = groups.rows[early] if groups.row_labels is None else groups.row_labels[groups.rows[early]]
        listed = " and ".join(map("{:g} (row {})".format, groups.limits[early], rows))
        what = "an isolated early value" if len(early) == 1 else "two isolated early values"
        remedy = 'To allow for fast guesses, use the option "contaminants".'
        findings[int(group)] = len(early), f"The shift hangs on {what}: {listed}. {remedy}"
    return findings


@outer
def _isolated(limits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Two positions a group, or -1."""
    positions = np.full((len(edges) - 1, 2), -1)
    for group in range(len(positions)):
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
        ratio = _RATIO + _SMALL_SAMPLE / events**_FADING
        for below, above in ((first, second), (second, third)):
            reach = limits[above] + (limits[above] - limits[below]) / ratio
            within = tied = 0
            for i in range(edges[group], edges[group + 1]):
                within += limits[i] < reach
                tied += limits[i] == limits[above]
            if 2 * within > events + tied:  # in coarsely rounded data one step is no gap
                positions[group, 0], positions[group, 1] = first, -1 if below == first else second
    return positions
