"""The distribution of the data alone, allowing for censoring."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftfit.results.fitted_laws import Cell

_MOST_STEPS, _TOLERANCE = 20_000, 1e-9  # far finer than a figure shows
_LEAST_STEP = 1e-7  # of the probability so far: less is what the iteration has not quite removed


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

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """For probability paper: the middle of an exact value's step, and what is known by each interval's end."""
        shares = self.mass.cumsum() - self.mass / 2 * (self.low == self.high)
        shown = np.isfinite(self.high) & (self.mass > _LEAST_STEP * shares) & (shares < 1 - _TOLERANCE)
        return self.high[shown], shares[shown]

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


def of_cell(cell: Cell) -> Empirical:
    values, details = cell.values, cell.details
    high = np.where(details.get("right", 0) > 0, np.inf, np.fmax(values, details.get("interval_end", values)))
    low, used = np.where(details.get("left", 0) > 0, -np.inf, values), np.isfinite(values)
    counts, entry = (
        np.broadcast_to(details.get(*each), len(low)) for each in (("count", 1.0), ("entry", -np.inf))
    )
    return estimate(low[used], high[used], counts[used], entry[used])


def estimate(low: np.ndarray, high: np.ndarray, counts: Any = 1.0, entry: Any = -np.inf) -> Empirical:
    """Turnbull's estimate, for events between two times. It is Kaplan and Meier's under right censoring."""
    counts, entry = np.broadcast_to(counts, len(low)), np.broadcast_to(entry, len(low))
    # An interval excludes its start.
    low = np.maximum(low, entry)
    begin = np.where((low < high) & np.isfinite(low), np.nextafter(low, np.inf), low)
    begins, ends = np.unique(begin), np.unique(high)
    # Mass lies only where a start is followed by an end with nothing between them.
    ends = np.unique(ends[np.searchsorted(ends, begins)])
    begins = begins[np.searchsorted(begins, ends, side="right") - 1]
    size, failed = len(ends), high < np.inf
    first, last = np.searchsorted(begins, begin), np.searchsorted(ends, high, side="right")
    entered = np.minimum(np.searchsorted(ends, entry, side="right"), first)
    arrivals = np.bincount(entered, counts, size + 1) - np.bincount(first, counts * ~failed, size + 1)
    watched = arrivals.cumsum()[:-1]
    spans, which = np.unique(np.stack([first, last])[:, failed], axis=1, return_inverse=True)
    (first, last), counts = spans, np.bincount(which, counts[failed], spans.shape[1])
    mass = np.full(size, 1 / size)
    for _ in range(_MOST_STEPS):  # each event shares itself out over the places it could be
        total = np.concatenate([[0.0], mass.cumsum()])
        weight = counts / np.maximum(total[last] - total[first], _TOLERANCE**2)
        events = (
            mass * (np.bincount(first, weight, size + 1) - np.bincount(last, weight, size + 1)).cumsum()[:-1]
        )
        at_risk = watched - events.cumsum() + events
        hazard = np.where(ends < np.inf, events / np.maximum(at_risk, _TOLERANCE), 1.0).clip(0, 1)
        before, mass = mass, hazard * np.append(1.0, np.cumprod(1 - hazard)[:-1])
        if (last - first == 1).all() or np.abs(mass - before).max() < _TOLERANCE:
            break
    return Empirical(begins, ends, mass)
