"""Simulated samples, ordinary and awkward, and how they were observed."""

from dataclasses import dataclass

import numpy as np

AWKWARDNESS = {"ordinary": 4, "tiny": 1.5, "two clusters": 1.5, "one outlier": 1.5, "J-shaped": 1.5}
SHARE_OF_CONTAMINANTS = 0.02
_FEWEST_TIED = 12  # from so many, a grid is plain to see


@dataclass(frozen=True)
class Sample:
    """An event lay between its `begin` and `end`, which are equal for an exact value."""

    values: np.ndarray
    begin: np.ndarray
    end: np.ndarray
    step: float | None = None
    window: tuple | None = None
    contaminated: bool = False


def size(awkwardness, observation, rng):
    if awkwardness != "tiny":
        return rng.integers(20, 51)
    return rng.integers(3, 7) + (_FEWEST_TIED - 3 if observation == "tied" else 0)


def times(shifts, law, awkwardness, scale, rng):
    values = shifts + law.rvs(len(shifts), random_state=rng)
    if awkwardness == "two clusters":
        values += scale * rng.uniform(2, 4) * (rng.random(len(values)) < rng.uniform(0.25, 0.6))
    if awkwardness == "one outlier":
        early, late = shifts.min() * rng.uniform(0.5, 0.85), values.max() + scale * rng.uniform(4, 15)
        values[rng.integers(len(values))] = rng.choice([early, late])
    return values


def observe(values, observation, unit, rng):
    """The sample, or None if these values do not suit the kind of observation."""
    ordered, count = np.sort(values), len(values)
    if observation in ("rounded", "tied"):
        step = unit * rng.choice([5, 10, 20, 25])
        steps = np.round(values / step).astype(int)
        if observation == "tied":
            steps[np.argsort(values)[: rng.integers(2, 4)]] = steps.min()
            if len(set(steps)) < 5 or 1 not in np.diff(np.unique(steps)):
                return None
        return Sample(steps * step, (steps - 0.5) * step, (steps + 0.5) * step, step=step)
    if observation in ("right-censored", "pm.Censored"):
        events = np.clip(round(count * rng.uniform(0.5, 0.9)), 2, count - 1)
        deadline = rng.uniform(*ordered[events - 1 : events + 1])
        if (
            observation == "right-censored" and rng.random() < 0.5
        ):  # each unit has its own, some before any event
            deadline = deadline + (deadline - ordered[0]) * rng.uniform(-1.2, 2, count)
        seen, late = np.minimum(values, deadline), values > deadline
        return Sample(seen, seen, np.where(late, np.inf, seen)) if 0 < late.sum() <= count - 2 else None
    if observation == "interval-censored":
        width = unit * rng.uniform(10, 60)
        phase = rng.random(count if rng.random() < 0.5 else None)  # each unit's inspections, or common ones
        begin = (np.floor(values / width - phase) + phase) * width
        inspected = rng.random(count) < rng.choice([0.6, 1])
        begin, end = np.where(inspected, begin, values), np.where(inspected, begin + width, values)
        return Sample(begin, begin, end) if inspected.any() and np.ptp(begin) > 0 else None
    if observation == "contaminated" and count > 6:
        values = values.copy()
        guesses = rng.integers(3)
        values[:guesses] = ordered[0] * rng.uniform(0.2, 1, guesses)
    return Sample(values, values, values, contaminated=observation == "contaminated")


def trim(draw, shifts, law, rng):
    """Values from `draw()` that lie in a window, which hides the start of the distribution half of the time."""
    values = draw()
    low = shifts.mean() + law.ppf(rng.uniform(0.02, 0.2)) if rng.random() < 0.5 else 0.45 * shifts.min()
    high = shifts.max() + law.ppf(rng.uniform(0.85, 0.99))
    if rng.random() < 0.5:  # a cut-off that keeps an outlier or a second cluster
        high = max(high, 1.03 * values.max())
    while (outside := (values <= low) | (values >= high)).any():
        values = np.where(outside, draw(), values)
    return Sample(values, values, values, window=(low, high))
