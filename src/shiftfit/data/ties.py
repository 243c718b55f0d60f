"""The rule for ties: a group whose smallest exact values tie was rounded, and its own values show to what."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from shiftfit._compat.numba import inner, outer
from shiftfit.data.groups import Groups, is_exact

# Arithmetic leaves errors of up to these shares of the largest value, in single and in double precision.
_SINGLE, _DOUBLE = 2.4e-7, 3.2e-15
# A coarser step is believed only if unrounded values would fit it this seldom, in logs.
_SURPRISE = math.log(1e4)
_MOST_PARTS = 2000  # into which the smallest gap is divided, in search of the step
# Two screen frames logged in whole milliseconds are off by one of those, or by two if onsets were rounded too.
_OFF_A_FRAME = 1.001, 2.002
_PIECES = 8  # in which the range of frames is tried, as the smallest gap says little of a short one
# With fewer values than this, and of them distinct, gaps are no guide: 412, 412 and 530 show no step of 118.
_FEW, _FEW_DISTINCT = 10, 5


def steps(groups: Groups) -> np.ndarray:
    """The step of each group whose minimum is tied. It is 0 for the others, and where one is stated."""
    sizes = np.zeros(len(groups))
    values = groups.columns["value"]
    if "resolution" not in groups.columns and len(tied := np.flatnonzero(count_at_minimum(groups) > 1)):
        exact = is_exact(groups.columns) & np.isfinite(values)
        for group in tied:
            rows = slice(*groups.edges[group : group + 2])
            sizes[group] = step_of(
                values[rows].repeat((exact[rows] * groups.counts[rows].clip(max=_FEW)).astype(int))
            )
    return sizes


def sentence(name: str, steps: np.ndarray, for_plain_pymc: bool) -> str:
    where = f" for {np.count_nonzero(steps)} of its {len(steps)} shifts" if len(steps) > 1 else ""
    sizes = " or ".join(f"{step:.4g}" for step in np.unique(steps[steps > 0])[:3])
    who = "values are treated" if for_plain_pymc else "find_map and sample, unlike plain PyMC, treat values"
    remedy = "State the step with resolution=, or pass resolution=0 if they are exact."
    return f'The minimum of "{name}" is tied{where}, so {who} as rounded to {sizes}. {remedy}'


def without_zero_step(fields: Mapping[str, Any]) -> dict[str, Any]:
    """`resolution=0` says that the values are exact, and only turns the rule off."""
    step = fields.get("resolution")
    is_zero = isinstance(step, np.ndarray) and not step.any()
    return {name: field for name, field in fields.items() if not (is_zero and name == "resolution")}


def count_at_minimum(groups: Groups) -> np.ndarray:
    values, is_seen = groups.columns["value"], is_exact(groups.columns)
    exact = values if is_seen.all() else np.where(is_seen, values, np.nan)
    lowest = np.flatnonzero(exact == groups.spread(groups.reduce(np.fmin, exact)))
    owners = np.searchsorted(groups.edges, lowest, "right") - 1
    return np.bincount(owners, groups.counts[lowest], len(groups)).astype(int)


def step_of(values: np.ndarray) -> float:
    """The coarsest spacing that the values keep to, from any origin and within the precision of their logging."""
    distinct = np.unique(values)
    if (len(values) < _FEW and len(distinct) < _FEW_DISTINCT) or len(distinct) == 1:
        distinct = np.union1d(distinct, 0.0)
    if len(distinct) < 2:
        return 0.0
    size = max(-distinct[0], distinct[-1])
    step = _spacing(distinct, _SINGLE * size, _SURPRISE, 0.0) or _spacing(distinct, _DOUBLE * size, 0.0, 0.0)
    logged = step or np.diff(distinct).min()  # resampled continuous data tie without having any step
    frames = (_spacing(distinct, off * logged, _SURPRISE, logged) for off in _OFF_A_FRAME)
    step = next(filter(None, frames), logged)
    tidy = float(f"{step:.3g}")  # 0.001, not 0.0010000000000000009
    return tidy if math.isclose(tidy, step, rel_tol=_SINGLE) else step


@outer(lambda distinct, *_: 5e-5 * len(distinct))
def _spacing(distinct: np.ndarray, tolerance: float, surprise: float, logged: float) -> float:
    """The largest step of which all distances between these sorted values are multiples, or 0.

    `logged` is a finer step that they are known to have, or 0.
    """
    anchor, gap, pieces = 0, np.inf, _PIECES if logged else 1
    for i in range(len(distinct) - 1):
        if tolerance < distinct[i + 1] - distinct[i] < gap - tolerance / 1000:
            anchor, gap = i, distinct[i + 1] - distinct[i]
    for parts in range(1, _MOST_PARTS + 1):
        low, high = (gap - tolerance) / parts, (gap + tolerance) / parts
        if not 2 * tolerance < high < np.inf:
            break
        for piece in range(pieces):
            begin, width = low + (high - low) * piece / pieces, (high - low) / pieces
            step, evidence = _narrowed(distinct, anchor, tolerance, logged, begin, begin + width)
            if evidence >= surprise + math.log(parts**2 * pieces):  # each try is a chance of a false fit
                return step
    return 0.0


@inner
def _narrowed(
    distinct: np.ndarray, anchor: int, tolerance: float, logged: float, low: float, high: float
) -> tuple[float, float]:
    """Narrow the step down, from the anchor outwards. Also how unlikely so good a fit is by chance, in logs."""
    left, right, evidence = anchor - 1, anchor + 2, 0.0
    while left >= 0 or right < len(distinct):
        below = distinct[anchor] - distinct[left] if left >= 0 else np.inf
        above = distinct[right] - distinct[anchor] if right < len(distinct) else np.inf
        distance, step = min(below, above), (low + high) / 2
        left, right = (left - 1, right) if below < above else (left, right + 1)
        multiple = round(distance / step)
        chance = (multiple * (high - low) + 2 * tolerance) / step
        if distance > tolerance and chance < 1:  # otherwise the value says nothing
            low = max(low, (distance - tolerance) / multiple)
            high = min(high, (distance + tolerance) / multiple)
            if not low <= high:
                return 0.0, -np.inf
            evidence -= math.log(min(chance + logged / step, 1.0))  # a window holds one logged value more
    return (low + high) / 2, evidence
