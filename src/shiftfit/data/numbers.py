"""The user's values as numbers."""

from typing import Any

import numpy as np
import pandas as pd

HOUR = pd.Timedelta(hours=1)


def is_duration(values: Any) -> bool:
    if getattr(getattr(values, "dtype", None), "kind", "O") != "O":
        return values.dtype.kind == "m"
    return pd.api.types.infer_dtype(np.ravel(np.asarray(values, object))) in ("timedelta", "timedelta64")


def as_numbers(values: Any, name: str, *, missing: bool = False) -> np.ndarray:
    """The values as floats, and durations in hours. NaN is refused with its position, unless `missing` allows it."""
    if is_duration(values):
        values = np.reshape(np.asarray(pd.to_timedelta(np.ravel(values)) / HOUR), np.shape(values))
    elif np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    elif hasattr(values, "isna") and values.isna().to_numpy().any():
        values = values.astype(object).where(values.notna(), np.nan)
    array = np.asarray(values)
    if array.dtype.kind in "bcM":
        remedy = " Subtract the start of each life, for a duration." * (array.dtype.kind == "M")
        raise ValueError(f'"{name}" must hold real numbers, not {array.dtype} values.{remedy}')
    try:
        numbers = array.astype(float, copy=False)
    except (TypeError, ValueError):
        at, text = next((i, item) for i, item in enumerate(array.ravel()) if not _is_number(item))
        raise ValueError(f'"{name}" has text where a number should be: "{text}" at position {at}.') from None
    if numbers.size == 0:
        raise ValueError(f'"{name}" has no values.')
    for position in () if missing else np.flatnonzero(np.isnan(numbers))[:1]:
        raise ValueError(f'"{name}" has a missing value (NaN) at position {position}. Remove it first.')
    return numbers


def _is_number(item: Any) -> bool:
    try:
        return np.asarray(item, dtype=float).ndim == 0
    except (TypeError, ValueError):
        return False
