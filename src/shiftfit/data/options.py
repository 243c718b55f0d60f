"""The options that say how values were observed, checked and turned into fields of `Observation`."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.data import codes
from shiftfit.data.numbers import as_numbers, is_duration

OPTIONS = ("censored", "event", "interval_end", "entry", "counts", "within", "resolution")
MOST_UNITS = 10**9  # in one row. Far past that, a log likelihood's rounding would mislead the search.
_BY_ROW = OPTIONS[:5]


def fields_of(values: Any, given: dict[str, Any]) -> dict[str, Any]:
    """`values` are the observations, where they are known as numbers. Symbolic options pass unchecked.

    With them comes "value", in which an interval that has no start is left-censored at its end.
    """
    given = {name: each for name, each in given.items() if each is not None}
    for name, each in given.items() if values is not None else ():
        is_by_row = name in _BY_ROW or (name == "resolution" and np.ndim(each))
        if is_by_row and not isinstance(each, Tensor) and np.shape(each) != values.shape:
            raise ValueError(f"{name} needs one entry for each of {values.size} values, not {np.size(each)}.")
    if {"censored", "event"} <= given.keys():
        raise ValueError("Give censored or event, not both: each is the other's opposite.")
    fields = _censoring(values, given)
    if "entry" in given:
        fields["entry"] = _entries(given["entry"], fields)
    if "counts" in given:
        fields |= _counted(given["counts"], fields)
    if "within" in given:
        fields |= _window(given["within"])
    if "resolution" in given:
        fields["resolution"] = _steps(given["resolution"])
    return {name: field for name, field in fields.items() if field is not None}


def check_units(values: Any, given: dict[str, Any]) -> None:
    """Durations become hours, which plain numbers beside them need not be."""
    for name in ("interval_end", "entry"):
        each = given.get(name)
        if not (each is None or isinstance(each, Tensor)) and is_duration(each) != is_duration(values):
            raise ValueError(f"The times and {name} must both be durations, or both be numbers.")


def _censoring(values: Any, given: dict[str, Any]) -> dict[str, Any]:
    option, ends = "event" if "event" in given else "censored", given.get("interval_end")
    if isinstance(statuses := given.get(option), Tensor) or isinstance(ends, Tensor):
        right = pt.eq(statuses, 0) if option == "event" else statuses
        return {"value": values, "right": right, "interval_end": ends}
    if ends is None:
        masks = {} if statuses is None else _masks(statuses, option, values is None or ~np.isnan(values))
        if "interval" in masks:
            raise ValueError("Interval-censored values need interval_end, the later end of each interval.")
        return {"value": values, "right": masks.get("right"), "left": masks.get("left")}
    return _intervals(values, as_numbers(ends, "interval_end", missing=True), statuses, option)


def _masks(statuses: Any, option: str, used: Any) -> dict[str, np.ndarray]:
    """One for each kind that occurs. A row that is not `used` will be left out, and needs no status."""
    if (statuses := np.asarray(statuses)).dtype == bool:
        masks = {"right": (right := statuses != (option == "event")) & used, "event": ~right}
    else:
        filled = statuses if np.all(used) else np.where(used, statuses.astype(object), "exact")
        kinds = codes.kinds_of(filled, option)
        masks = {kind: kinds == kind for kind in ("right", "left", "interval", "event")}
    return {kind: mask for kind, mask in masks.items() if mask.any()}


def _intervals(values: Any, ends: np.ndarray, statuses: Any, option: str) -> dict[str, Any]:
    starts = np.where(np.isnan(ends), 0.0, np.nextafter(ends, -np.inf)) if values is None else values
    has_start, has_end = starts > -np.inf, ends < np.inf
    masks = {} if statuses is None else _masks(statuses, option, ~np.isnan(starts) | has_end)
    right, left, between, seen = (
        masks.get(kind, np.zeros(ends.shape, bool)) for kind in ("right", "left", "interval", "event")
    )
    # Where a status says that the event was seen, a row without an end has its exact time.
    spans = between | (seen & ~np.isnan(ends)) | (statuses is None)
    for at in np.flatnonzero((spans & (ends < starts)) | (between & (ends == starts)))[:1]:
        begin, end = starts.flat[at], ends.flat[at]
        raise ValueError(f"The interval at position {at} starts at {begin:g} but ends at {end:g}.")
    by_end = has_end & ((spans & ~has_start) | (left & ~(starts > 0) & ~(ends <= starts)))
    right, left = right | (spans & has_start & ~has_end), left | by_end
    return {
        "value": None if values is None else np.where(by_end, ends, values),
        "right": right if right.any() else None,
        "left": left if left.any() else None,
        "interval_end": np.where(spans & has_start & has_end, ends, -np.inf),
    }


def _entries(given: Any, fields: dict[str, Any]) -> Any:
    """A unit without one was watched from the start."""
    if isinstance(given, Tensor):
        return given
    entries = np.nan_to_num(as_numbers(given, "entry", missing=True), nan=-np.inf, neginf=-np.inf)
    values, left, ends = (fields.get(name) for name in ("value", "left", "interval_end"))
    if values is not None and not isinstance(ends, Tensor):
        latest = values if ends is None else np.maximum(values, ends)
        is_span = (latest > values) | (left is not None and left)
        for at in np.flatnonzero((entries > latest) | (is_span & (entries == latest)))[:1]:
            raise ValueError(
                f"The unit at position {at} has an entry of {entries.flat[at]:g}, but a time of {latest.flat[at]:g}. "
                "Both are ages, counted from when it was new."
            )
    return entries


def _counted(given: Any, fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(given, Tensor):
        return {"count": given}
    counts, values = as_numbers(given, "counts", missing=True), fields["value"]
    if values is not None:
        counts = np.where(np.isnan(values) & np.isnan(counts), 1.0, counts)  # such a row is left out anyway
    for at in np.flatnonzero(~((counts >= 0) & (counts <= MOST_UNITS) & (counts == np.round(counts))))[:1]:
        found = "no number" if np.isnan(counts.flat[at]) else f"{counts.flat[at]:g}"
        raise ValueError(
            f"counts has {found} at position {at}. It takes whole numbers from 0 to {MOST_UNITS:,}."
        )
    if counts.all():
        return {"count": counts}
    # A row without units implies no event, and so must not bound the shift.
    blanks = {"right": True, "left": False, "interval_end": -np.inf}
    known = {name: each for name in blanks if (each := fields.get(name)) is not None}
    where = pt.switch if any(isinstance(each, Tensor) for each in known.values()) else np.where
    unseen = {
        name: where(counts == 0, blanks[name], each) for name, each in ({"right": False} | known).items()
    }
    return unseen | {"count": counts}


def _window(within: Any) -> dict[str, Any]:
    if not isinstance(within, tuple | list | np.ndarray) or len(within) != 2:
        raise ValueError(f"within must be a pair (low, high), with None for an open end, not {within!r}.")
    low, high = (
        open_end if end is None else as_numbers(end, "within") if is_duration(end) else end
        for end, open_end in zip(within, (-np.inf, np.inf), strict=True)
    )
    if not (isinstance(low, Tensor) or isinstance(high, Tensor) or np.all(np.less(low, high))):
        raise ValueError(f"within must run from low to high, not from {low} to {high}.")
    return {"low": low, "high": high}


def _steps(resolution: Any) -> Any:
    if isinstance(resolution, Tensor):
        return resolution
    steps = as_numbers(resolution, "resolution")
    if steps.any() and not (np.isfinite(steps) & (steps > 0)).all():
        raise ValueError(f"resolution must be above 0, or 0 for exact values, not {steps}.")
    return steps
