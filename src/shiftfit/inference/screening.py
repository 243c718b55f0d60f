"""What must be known of each group before it is fitted: whether it can be, and whether it was rounded."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt

from shiftfit.distributions import checks
from shiftfit.distributions.numeric import NumpyFunction
from shiftfit.distributions.observation import Observation
from shiftfit.inference.groups import Groups

# With fewer distinct values than this, a group's own step may be a multiple of the true one by chance.
_ENOUGH_DISTINCT = 10
_FEWEST_FOR_A_STEP = 5


def complaints(groups: Groups, scaled_by_data: bool) -> np.ndarray:
    """Why each group cannot be fitted, or an empty string."""
    reasons = np.full(len(groups), "", dtype=object)
    name, values, sizes = groups.name, groups.columns["value"], groups.sizes
    lowest, highest = groups.reduce(np.minimum, values), groups.reduce(np.maximum, values)
    if scaled_by_data:
        reasons[sizes == 1] = (
            f'"{name}" has one value, which cannot scale the default priors. Give your own priors.'
        )
    limits = event_limits(groups.columns)
    alike = (lowest == highest) & (groups.reduce(np.minimum, limits) == groups.reduce(np.maximum, limits))
    for group in np.flatnonzero((sizes > 1) & alike):
        reasons[group] = checks.no_spread(name, sizes[group], lowest[group])
    if "right" in groups.columns:
        reasons[groups.reduce(np.add, groups.columns["right"]) == sizes] = checks.all_censored(name)
    for group in np.flatnonzero(np.isinf(lowest) | np.isinf(highest)):
        first = groups.edges[group] + np.argmax(np.isinf(groups.of(group)))
        reasons[group] = checks.infinite(name, groups.rows[first])
    reasons[sizes == 0] = f'"{name}" has no values.'
    trimmed = groups.counts.get("n_trimmed", 0) > 0
    reasons[(sizes == 0) & trimmed] = (
        f'Every value of "{name}" lies outside within. Are they in the same unit?'
    )
    return reasons


def too_few_distinct(groups: Groups, needed: int) -> np.ndarray:
    """The same, for what flat priors need."""
    reasons = np.full(len(groups), "", dtype=object)
    distinct = _distinct_up_to(groups.columns["value"], groups.edges, needed)
    for group in np.flatnonzero(distinct < needed):
        reasons[group] = checks.too_few(groups.name, distinct[group], needed)
    return reasons


def steps_of_tied_groups(groups: Groups) -> np.ndarray:
    """The step that a group was rounded to if its smallest exact values tie, and otherwise NaN."""
    exact = values = groups.columns["value"]
    for censored in groups.columns.keys() & {"right", "left"}:
        exact = np.where(groups.columns[censored] > 0, np.nan, exact)
    if "interval_end" in groups.columns:
        exact = np.where(groups.columns["interval_end"] > values, np.nan, exact)
    tied = groups.reduce(np.add, exact == np.repeat(groups.reduce(np.fmin, exact), groups.sizes)) > 1
    steps = np.full(len(groups), np.nan)
    pooled = cache(lambda: _step_of_table(_finite_distinct(values)))
    for group in np.flatnonzero(tied):
        distinct = _finite_distinct(exact[groups.edges[group] : groups.edges[group + 1]])
        step = pooled() if len(distinct) < _ENOUGH_DISTINCT else np.nan
        steps[group] = step if step > 0 else step_of(distinct)
    return steps


def _step_of_table(distinct: np.ndarray) -> float:
    return common_step(distinct) if len(distinct) >= _FEWEST_FOR_A_STEP else np.nan


def step_of(values: np.ndarray) -> float:
    distinct = _finite_distinct(values)
    step = common_step(distinct)
    if len(distinct) < _FEWEST_FOR_A_STEP:  # 300 and 500 do not show a step of 200, only their last digit
        for digits in range(10):
            if np.allclose(distinct, distinct.round(digits), rtol=1e-14, atol=0):
                return 10.0**-digits
    # Resampled continuous data tie without having any step.
    return step if step > 0 or len(distinct) < 2 else np.diff(distinct).min()


def event_limits(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """The time by which each event is known to have happened, rounding aside."""
    fields = tuple(name for name in ("right", "left", "interval_end") if name in columns)
    return (
        _event_limits(fields)(columns["value"], *(columns[name] for name in fields))[0]
        if fields
        else columns["value"]
    )


@cache
def _event_limits(fields: tuple[str, ...]) -> Any:
    value, how = pt.dvector(), {name: pt.dvector() for name in fields}
    return NumpyFunction([value, *how.values()], [Observation(**how).event_limit(value)])


def _finite_distinct(values: np.ndarray) -> np.ndarray:
    return np.unique(values[np.isfinite(values)])


def common_step(distinct: np.ndarray) -> float:
    """The largest step that all these sorted values are multiples of, from any origin, or NaN."""
    noise = 4e-16 * np.abs(distinct).max(initial=0)
    if np.array_equal(distinct, distinct.astype(np.float32)) and (distinct % 1).any():
        noise *= 2**29
    gaps = np.diff(distinct)
    gaps = np.sort(gaps[gaps > 8 * noise])[:1000]
    if len(gaps) == 0:
        return np.nan
    step = gaps[0] / _parts_of_smallest(gaps, noise)
    tidy = float(f"{step:.3g}")  # 0.001, not 0.0010000000000000009
    return tidy if abs(tidy - step) <= noise else step


@numba.njit(cache=True, nogil=True)
def _parts_of_smallest(gaps: np.ndarray, noise: float) -> float:
    for parts in range(1, 2001):
        step = gaps[0] / parts
        for gap in gaps:
            steps = round(gap / step)
            if abs(gap - steps * step) > min(noise * (1 + steps / parts), 0.05 * step):
                break
        else:
            return parts
    return np.nan


@numba.njit(cache=True, nogil=True)
def _distinct_up_to(values: np.ndarray, edges: np.ndarray, enough: int) -> np.ndarray:
    counts, seen = np.zeros(len(edges) - 1, np.int64), np.empty(enough)
    for group in range(len(counts)):
        for value in values[edges[group] : edges[group + 1]]:
            for k in range(counts[group]):
                if seen[k] == value:
                    break
            else:
                seen[counts[group]] = value
                counts[group] += 1
                if counts[group] == enough:
                    break
    return counts
