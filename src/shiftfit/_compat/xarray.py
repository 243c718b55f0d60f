"""Datasets and trees without xarray's merging and aligning, which take longer than a few hundred modes."""

from collections.abc import Mapping
from typing import Any

import xarray as xr
from xarray.indexes import PandasIndex


def dataset(variables: Mapping[str, tuple[Any, Any]], coords: Mapping[str, Any] | None = None) -> xr.Dataset:
    """As `xr.Dataset`, for pairs of dimensions and a NumPy array. A coordinate may be an array alone."""
    pairs = {name: each if isinstance(each, tuple) else (name, each) for name, each in (coords or {}).items()}
    made = {
        name: xr.Variable(dims, data, fastpath=True)
        for name, (dims, data) in (dict(variables) | pairs).items()
    }
    if any(name in pairs or name in each.dims for name in variables for each in made.values()):
        return xr.Dataset(variables, coords)  # which says what such a clash of names means
    indexes: dict[Any, Any] = {}
    for name in (name for name in pairs if made[name].dims == (name,)):
        indexes[name] = PandasIndex(made[name].data, name, made[name].dtype)
        made |= indexes[name].create_variables()
    return xr.Dataset._construct_direct(made, set(pairs), indexes=indexes)


def tree(attrs: dict[str, Any], parts: Mapping[str, xr.Dataset]) -> xr.DataTree:
    """One whose root has no coordinates, so that its parts have nothing to agree with."""
    root = xr.DataTree(dataset({}))
    root.attrs = attrs
    for name, part in parts.items():
        child = root._children[name] = xr.DataTree(part)
        child._parent, child._name = root, name
    return root
