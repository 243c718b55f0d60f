"""The labels of groups and of a model's dimensions, in a form that a result can be saved with."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def storable(labels: Iterable[Any]) -> np.ndarray:
    """As numbers, dates or text, which netCDF can hold. Labels that differ still do."""
    given = labels if isinstance(labels, pd.Index) else np.fromiter(labels, object)
    values = pd.Index(np.asarray(given), tupleize_cols=False).infer_objects()
    is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM"
    if is_plain and not (given.dtype == object and any(each is None for each in given)):
        return values.to_numpy()
    texts, exact = [as_text(label) for label in given], list(map(repr, given))
    return np.array(texts if len(set(texts)) >= len(set(exact)) else exact, dtype=object)


def as_text(label: Any) -> str:
    """A row of a MultiIndex reads as the indices of a matrix do: "a, 1"."""
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def of_dimensions(coords: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """For those of a model's dimensions that have labels."""
    return {dim: storable(labels) for dim, labels in coords.items() if labels is not None}


def matches(stored: xr.DataArray, wanted: Any) -> list[tuple[Any, np.ndarray]]:
    """Each of one label or several, and where it is among stored ones. It may be as declared or as stored."""
    held = stored.to_index()
    texts = np.array([as_text(each) for each in held], dtype=object)

    def where(label: Any) -> np.ndarray:
        if held.dtype.kind != "O":
            return np.asarray(held == label) if pd.api.types.is_scalar(label) else np.zeros(len(held), bool)
        return exact if (exact := texts == repr(label)).any() else texts == as_text(label)

    is_one = not pd.api.types.is_list_like(wanted) or (isinstance(wanted, tuple) and where(wanted).any())
    several = [wanted] if is_one else wanted.values if isinstance(wanted, xr.DataArray) else wanted
    return [(label, where(label)) for label in several]
