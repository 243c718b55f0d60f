"""Reading the parts of a result."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shiftfit import FORMAT, families


def as_result(result: Any) -> xr.DataTree:
    if not isinstance(result, xr.DataTree) or not {"posterior", "diagnostics"} & set(result.children):
        raise TypeError(
            f"Expected a result of find_map, sample or fit, not {type(result).__name__}. "
            "For pm.find_MAP, pass return_inferencedata=True."
        )
    if result.attrs.get("shiftfit_format", FORMAT) > FORMAT:
        raise ValueError(
            f"This result is from shiftfit {result.attrs['shiftfit_version']}, which is newer. Upgrade to read it."
        )
    return result


def is_mode(result: xr.DataTree) -> bool:
    return result.attrs.get("method") == "map" or "optimizer_result" in result.children


def by_columns(result: xr.DataTree) -> list[str]:
    return list(coordinates(result))


def coordinates(result: xr.DataTree) -> dict[str, str]:
    """The coordinate that holds each `by` column."""
    return json.loads(result.attrs.get("by", "{}"))


def group_dim(result: xr.DataTree) -> str | None:
    """The dimension of a result's groups. None for one sample."""
    return str(result["diagnostics"]["status"].dims[0]) if by_columns(result) else None


def group_labels(result: xr.DataTree) -> dict[str, np.ndarray]:
    return {
        column: result["diagnostics"].dataset[name].values for column, name in coordinates(result).items()
    }


def participant_dim(result: xr.DataTree) -> str | None:
    """The people's dimension, if the result is of a hierarchical model."""
    if "participant_index" not in result.children.get("constant_data", ()):
        return None
    return str(
        result["posterior"].dataset[families.shift_name(families.get(result.attrs["family"]))].dims[-1]
    )


def roles(result: xr.DataTree) -> dict[str, str]:
    """The family's name for each variable that is one of its parameters, whatever the user called it."""
    return json.loads(result.attrs.get("roles", "{}"))


def axis_label(result: xr.DataTree, name: str) -> str:
    labels = families.get(result.attrs.get("family") or "weibull").LABELS | {
        "contaminants": "share of contaminants"
    }
    by_role = "roles" in result.attrs and participant_dim(result) is None
    return labels.get(roles(result).get(name, "") if by_role else name, name)


def elements(array: xr.DataArray, skip: tuple[str | None, ...]) -> list[str]:
    """A name for each element of a variable, as ArviZ writes it: `alpha[p1]`."""
    dims = [dim for dim in array.dims if dim not in skip]
    if not dims:
        return [str(array.name)]
    index = pd.MultiIndex.from_product([array[dim].values for dim in dims])
    return [f"{array.name}[{', '.join(map(str, position))}]" for position in index]
