"""The distribution of the data alone, allowing for censoring."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

_MOST_STEPS, _TOLERANCE = 20_000, 1e-9  # far finer than a figure shows


@dataclass(frozen=True)
class Empirical:
    """Probability `mass` between each `low` and `high`, in order. The two are equal for an exact value."""

    low: np.ndarray
    high: np.ndarray
    mass: np.ndarray

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """Each value whose place is known, and the probability at the middle of its step."""
        known = np.isfinite(self.low) & np.isfinite(self.high)
        return (self.low[known] + self.high[known]) / 2, (self.mass.cumsum() - self.mass / 2)[known]

    def histogram(self, edges: np.ndarray, resolution: float = 0.0) -> np.ndarray:
        """The density in each bin. Rounded values are spread over their step, so no bin gets extra steps."""
        known = np.isfinite(self.low) & np.isfinite(self.high)
        low, high, mass = self.low[known], self.high[known], self.mass[known]
        margin = np.where(low == high, resolution / 2, 0.0)
        low, high = low - margin, high + margin
        exact = low == high
        passed = np.clip((edges[:, None] - low[~exact]) / (high - low)[~exact], 0, 1)
        in_bins = np.histogram(low[exact], edges, weights=mass[exact])[0] + np.diff(passed @ mass[~exact])
        return in_bins / np.diff(edges)


def limits(values: np.ndarray, details: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The times between which each event lay."""
    high = np.fmax(values, details.get("interval_end", values))
    high = np.where(details.get("right", 0) > 0, np.inf, high)
    return np.where(details.get("left", 0) > 0, -np.inf, values), high


def estimate(low: np.ndarray, high: np.ndarray) -> Empirical:
    """Turnbull's estimate. It is Kaplan and Meier's under right censoring, and the ECDF under none."""
    # An interval excludes its start.
    begin = np.where((low < high) & np.isfinite(low), np.nextafter(low, np.inf), low)
    begins, ends = np.unique(begin), np.unique(high)
    # Mass lies only where a start is followed by an end with nothing between them.
    ends = np.unique(ends[np.searchsorted(ends, begins)])
    begins = begins[np.searchsorted(begins, ends, side="right") - 1]
    spans = np.stack([np.searchsorted(begins, begin), np.searchsorted(ends, high, side="right")])
    (first, last), counts = np.unique(spans, axis=1, return_counts=True)
    size = len(ends)
    mass = np.full(size, 1 / size)
    for _ in range(_MOST_STEPS):  # each value shares itself out over the places it could be
        total = np.concatenate([[0.0], mass.cumsum()])
        weight = counts / (total[last] - total[first]) / len(low)
        factor = (np.bincount(first, weight, size + 1) - np.bincount(last, weight, size + 1)).cumsum()[:-1]
        before, mass = mass, mass * factor
        if np.abs(mass - before).max() < _TOLERANCE:
            break
    return Empirical(begins, ends, mass)
