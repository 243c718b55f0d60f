"""The options that say how values were observed, checked and turned into fields of `Observation`."""

from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.data.numbers import as_numbers

OPTIONS = ("censored", "interval_end", "within", "resolution")
KINDS = {kind: kind for kind in ("none", "right", "left", "interval")}
KINDS |= dict.fromkeys(("0", "0.0", "false"), "none") | dict.fromkeys(("1", "1.0", "true"), "right")


def fields_of(values: Any, censored: Any, interval_end: Any, within: Any, resolution: Any) -> dict[str, Any]:
    """`values` are the observations, where they are known as numbers. Symbolic options pass unchecked."""
    for name, given in (("censored", censored), ("interval_end", interval_end), ("resolution", resolution)):
        known = given is not None and values is not None and not isinstance(given, Tensor)
        if known and np.shape(given) != values.shape and (name != "resolution" or np.ndim(given)):
            raise ValueError(
                f"{name} needs one entry for each of {values.size} values, not {np.size(given)}."
            )
    if isinstance(censored, Tensor) or isinstance(interval_end, Tensor):
        fields = {"right": censored, "interval_end": interval_end}
    else:
        fields = _censoring(values, censored, interval_end)
    if resolution is not None and not isinstance(resolution, Tensor):
        resolution = as_numbers(resolution, "resolution")
        if resolution.any() and not (np.isfinite(resolution) & (resolution > 0)).all():
            raise ValueError(f"resolution must be above 0, or 0 for exact values, not {resolution}.")
    if within is not None:
        if not isinstance(within, tuple | list | np.ndarray) or len(within) != 2:
            raise ValueError(f"within must be a pair (low, high), with None for an open end, not {within!r}.")
        low, high = -np.inf if within[0] is None else within[0], np.inf if within[1] is None else within[1]
        if not (isinstance(low, Tensor) or isinstance(high, Tensor) or np.all(np.less(low, high))):
            raise ValueError(f"within must run from low to high, not from {low} to {high}.")
        fields |= {"low": low, "high": high}
    return {name: field for name, field in (fields | {"resolution": resolution}).items() if field is not None}


def _censoring(values: Any, censored: Any, interval_end: Any) -> dict[str, Any]:
    if censored is not None and values is not None and np.isnan(values).any():  # those rows are left out
        censored = np.where(np.isnan(values), "none", np.asarray(censored, object))
    masks = {} if censored is None else _kinds(np.asarray(censored))
    between = masks.pop("interval", None)
    if interval_end is None:
        if between is not None:
            raise ValueError("Interval-censored values need interval_end, the later end of each interval.")
        return masks
    ends = as_numbers(interval_end, "interval_end", missing=True)
    if censored is not None:
        between = np.zeros(ends.shape, bool) if between is None else between
        ends = np.where(between, ends, np.nan)
    if values is not None:
        wrong = ends < values if between is None else between & ~(ends > values) & ~np.isnan(values)
        for at in np.flatnonzero(wrong)[:1]:
            begin, end = values.flat[at], ends.flat[at]
            raise ValueError(f"The interval at position {at} starts at {begin:g} but ends at {end:g}.")
    if (ends == np.inf).any():
        masks["right"] = masks.get("right", np.False_) | (ends == np.inf)
    return masks | {"interval_end": np.where(np.isfinite(ends), ends, -np.inf)}


def _kinds(censored: np.ndarray) -> dict[str, np.ndarray]:
    """A mask for each kind of censoring that occurs."""
    if censored.dtype == bool:
        return {"right": censored} if censored.any() else {}
    comparable = censored if censored.dtype.kind in "iuf" else censored.astype(str)
    labels, codes = np.unique(comparable, return_inverse=True)
    kinds = np.array([KINDS.get(str(label).strip().lower(), "") for label in labels])[codes]
    for position in np.flatnonzero(kinds == "")[:1]:
        raise ValueError(
            f'censored has "{censored.flat[position]}" at position {position}. '
            'It takes true or false, 1 or 0, or "none", "right", "left" or "interval".'
        )
    return {kind: kinds == kind for kind in ("right", "left", "interval") if (kinds == kind).any()}
