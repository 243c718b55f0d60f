"""Why a group's values cannot be fitted, whatever the model."""

import numpy as np

from shiftfit._compat.numba import outer
from shiftfit.data.groups import Groups, is_trimmed


@np.errstate(invalid="ignore")
def complaints(groups: Groups) -> np.ndarray:
    """A sentence for each group that is hopeless, and an empty string for the others."""
    reasons = np.full(len(groups), "", dtype=object)
    name, columns, values, sizes = groups.name, groups.columns, groups.columns["value"], groups.units
    lowest, highest = groups.reduce(np.minimum, values), groups.reduce(np.maximum, values)
    for group in np.flatnonzero((sizes > 1) & (lowest == highest)).tolist():
        if (limits := groups.ragged(groups.limits)[group]).min() == limits.max() < np.inf:
            reasons[group] = f'"{name}" has no spread: all {sizes[group]} values are {lowest[group]:g}.'
    outside = [("censoring", np.isnan(columns[side])) for side in ("left", "right") if side in columns]
    for what, where in outside + ([("trimming", is_trimmed(columns))] if "low" in columns else []):
        for group, at in groups.first(where).items():
            found = f"{values[at]:g} at position {groups.rows[at]}"
            reasons[group] = f'"{name}" has {found}, outside the limits of {what}.'
    for group, at in (
        groups.first(np.isinf(values)).items() if not np.isfinite(highest - lowest).all() else ()
    ):
        reasons[group] = f'"{name}" has an infinite value at position {groups.rows[at]}.'
    reasons[sizes == 0] = f'"{name}" has no values.'
    all_trimmed = (sizes == 0) & (groups.left_out.get("n_trimmed", 0) > 0)
    reasons[all_trimmed] = f'Every value of "{name}" lies outside within. Are they in the same unit?'
    return reasons


def without_events(name: str, remedy: str) -> str:
    return f'Every value of "{name}" is right-censored, so nothing locates them. {remedy}'


def too_few_for_flat_priors(groups: Groups, parameters: int) -> np.ndarray:
    distinct = _distinct_up_to(groups.columns["value"], groups.edges, parameters)
    sentence = '"{}" has too few distinct values for flat priors: {}, for {} parameters. Use proper priors.'
    by_count = [sentence.format(groups.name, count, parameters) for count in range(parameters)]
    return np.array([*by_count, ""], object)[distinct]


def refuse(reasons: np.ndarray) -> None:
    """Where there is one sample, a complaint is an error."""
    for reason in filter(None, reasons):
        raise ValueError(reason)


@outer(lambda values, edges, _: 2e-5 * len(edges))
def _distinct_up_to(values: np.ndarray, edges: np.ndarray, enough: int) -> np.ndarray:
    counts, seen = np.zeros(len(edges) - 1, np.int64), np.empty(enough)
    for group in range(len(counts)):
        for value in values[edges[group] : edges[group + 1]]:
            if counts[group] == enough:
                break
            if value not in seen[: counts[group]]:
                seen[counts[group]] = value
                counts[group] += 1
    return counts
