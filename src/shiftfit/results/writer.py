"""The one writer of results. docs/results.md describes the format."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from shiftfit import FORMAT, __version__, graphs
from shiftfit._compat import pymc as internals
from shiftfit._compat import xarray as unaligned
from shiftfit.data.groups import Columns, Groups
from shiftfit.data.labels import storable
from shiftfit.distributions import describing, likelihoods
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.messages import in_words
from shiftfit.results import cells
from shiftfit.results.parts import part_name
from shiftfit.solvers import statistics

Arrays = dict[str, np.ndarray]
# What a method returns, by the name of each part of a result. The first axis of every array is the group. It
# is followed by the statistic in `estimates`, by nothing in `diagnostics`, and otherwise by chain and draw.
Fitted = dict[str, Arrays]

STATISTICS = {"map": ["map", "se"], "quadrature": statistics.NAMES, "nuts": []}
_DATA = {"observed_data": internals.find_observations, "constant_data": internals.find_constants}
_OF_REGION = "region", "tangents", "cell_tangents"
_RESERVED = {"chain", "draw", "statistic", "cell", "observation"}
_MOST_STORED = 5_000_000  # values of each of the family's parameters, 40 MB; more draws are thinned


def put(whole: Fitted, groups: Any, some: Fitted) -> None:
    """Fill in some groups. What a group never receives stays NaN, or 0 where there is no NaN."""
    count = len(whole["diagnostics"]["status"])
    for part, arrays in some.items():
        for name, array in arrays.items():
            if name not in whole.setdefault(part, {}):
                blank = {"f": np.nan, "O": ""}.get(array.dtype.kind, 0)
                whole[part][name] = np.full((count, *array.shape[1:]), blank, array.dtype)
            whole[part][name][groups, *map(slice, array.shape[1:])] = array


def of_groups(fitted: Fitted, groups: Groups, model: pm.Model, roles: Any, **attrs: Any) -> xr.DataTree:
    """The result of `fit`. `roles` names the variable of each of the family's parameters that is one number."""
    taken = _RESERVED.union(*(arrays for part, arrays in fitted.items() if part != "region"))
    by = {name: _storable_name(name, taken) for name in groups.labels}
    coords = {by[name]: labels for name, labels in groups.labels.items()}
    names = np.array(in_words(groups.labels), object)
    dim = "cell" if len(coords) > 1 else next(iter(coords), None)
    parts = datasets(fitted, model, attrs["method"], dim, coords | ({"cell": names} if dim == "cell" else {}))
    positions = {"cell_index": groups.spread(np.arange(len(groups))), "row": groups.rows}
    parts["observations"] = _observations(positions | groups.columns)
    observed = _storable_name(groups.name, _RESERVED)
    parts["observed_data"] = unaligned.dataset({observed: ("observation", groups.columns["value"])})
    [likelihood] = likelihoods.find_all(model)
    if "posterior" in fitted and len(roles) == len(likelihood.roles):
        draws = {role: np.moveaxis(fitted["posterior"][name], 0, 2) for role, name in roles.items()}
        parts["family_parameters"] = _family_parameters(draws, {"cell": names})
    attrs |= {"observed": groups.name, "n_missing_labels": groups.unlabelled}
    attrs["n_missing"] = int(np.sum(groups.left_out.get("n_missing", 0)))
    described = _attributes(likelihood, {name: role for role, name in roles.items()}, by)
    return unaligned.tree(described | attrs, parts)


def add_model(result: xr.DataTree, model: pm.Model, **attrs: Any) -> None:
    """Give draws of a PyMC model all that tables and plots need, so that they need no model."""
    found = likelihoods.find_all(model)
    result.attrs |= _attributes(found[0] if found else None, _roles(model, found), {})
    result.attrs.update(priors=describing.describe_all(model), **attrs)
    for part, read in _DATA.items():
        if part not in result.children and (arrays := {n: each[None] for n, each in read(model).items()}):
            result[part] = _dataset(arrays, {}, model.named_vars_to_dims, model.coords)
    if "cell_index" in model.named_vars and hasattr(tag := model["cell_index"].tag, "effects"):
        result["effects"] = _effects(*tag.effects)
        result.attrs |= {"unit": tag.unit} if tag.unit else {}
    for number, likelihood in enumerate(found):
        parts = _cells(model, likelihood, result["posterior"].to_dataset())
        if parts and len(found) > 1:
            parts["observations"].attrs = _of_likelihood(likelihood, _roles(model, [likelihood]))
        add_parts(result, {part_name(name, number, len(found)): part for name, part in parts.items()})


def datasets(fitted: Fitted, model: pm.Model, method: str, dim: Any = None, by: Any = None) -> dict[str, Any]:
    """Each part with its dimensions named. `dim` is that of the groups, and `by` holds their coordinates."""
    parts = {}
    for part, arrays in fitted.items():
        if part.startswith(_OF_REGION):
            parts[part] = _region(arrays, dim and "group")
            continue
        lengths = next(iter(arrays.values())).shape[1:]
        leading = {"diagnostics": {}, "estimates": {"statistic": np.array(STATISTICS[method], dtype=object)}}
        axes = leading.get(part, dict(zip(("chain", "draw"), map(np.arange, lengths), strict=False)))
        dims = model.named_vars_to_dims if part.endswith(("posterior", "estimates")) else {}
        parts[part] = _dataset(arrays, axes, dims, model.coords, dim, by)
    return parts


def add_parts(result: xr.DataTree, parts: Mapping[str, xr.Dataset]) -> None:
    result.update({name: xr.DataTree(part) for name, part in parts.items()})


def add_minima(result: xr.DataTree, part: str, logs: np.ndarray, positions: np.ndarray) -> None:
    variables = {"log_density": (("sample", "minimum"), logs), "position": ("minimum", positions)}
    result[part] = xr.Dataset(variables)


def label_region(result: xr.DataTree, labels: Mapping[str, Any]) -> None:
    if "region" in result.children:
        result["region"].attrs = {name: json.dumps(each) for name, each in labels.items()}


def _region(arrays: Arrays, dim: Any) -> xr.Dataset:
    """Its axes need no labels. But for the group's, each array has its own."""
    variables = {}
    for name, array in arrays.items():
        dims = [f"{name}_axis_{axis}" for axis in range(1, array.ndim)]
        variables[name] = (dims, array[0, ...]) if dim is None else ([dim, *dims], array)
    return unaligned.dataset(variables)


def _dataset(arrays: Arrays, leading: Any, dims: Any, labels: Any, dim: Any = None, by: Any = None) -> Any:
    variables, coords = {}, leading | {name: (dim, values) for name, values in (by or {}).items()}
    for name, array in arrays.items():
        shape = array.shape[1 + len(leading) :]
        own = [each or f"{name}_dim_{i}" for i, each in enumerate(dims.get(name) or [None] * len(shape))]
        for each, length in zip(own, shape, strict=True):
            if each not in coords:
                coords[each] = np.arange(length) if labels.get(each) is None else storable(labels[each])
        ordered = array[0, ...] if dim is None else np.moveaxis(array, 0, len(leading))
        variables[name] = [*leading, *([dim] if dim else []), *own], ordered
    return unaligned.dataset(variables, coords)


def _cells(model: pm.Model, likelihood: Likelihood, posterior: xr.Dataset) -> dict[str, xr.Dataset]:
    """Nothing if draws are missing, or how the values were observed is itself estimated."""
    roles, known = likelihood.roles, likelihood.columns
    missing = any(rv.name not in posterior for rv in graphs.nearest(roles.values(), model.free_RVs))
    if missing or likelihood.observation.present().keys() - {*known, "share"}:
        return {}
    arrays = np.broadcast_arrays(*graphs.evaluate(*known.values()))
    cell, first, labels = cells.find(model, likelihood, arrays[0].shape)
    thinning = -(-len(first) * posterior.sizes["chain"] * posterior.sizes["draw"] // _MOST_STORED)
    kept = posterior.isel(draw=slice(None, None, thinning))
    draws = cells.draws_of(model, list(roles.values()), kept, arrays[0].shape, first)
    coords = {"chain": kept["chain"].values, "draw": kept["draw"].values, "cell": np.array(labels, object)}
    columns = {"cell_index": cell} | dict(zip(known, map(np.ravel, arrays), strict=True))
    parameters = _family_parameters(dict(zip(roles, draws, strict=True)), coords)
    return {"observations": _observations(columns), "family_parameters": parameters}


def _effects(formulas: Mapping[str, Any], predictors: pd.DataFrame) -> xr.Dataset:
    variables = {}
    for number, (name, column) in enumerate(predictors.items()):
        attrs = {"column": name, "is_factor": int(not pd.api.types.is_numeric_dtype(column))}
        codes, distinct = pd.factorize(column)
        variables[f"predictor_{number}"] = "observation", storable(distinct)[codes], attrs
    return xr.Dataset(
        variables, attrs={"terms": json.dumps({n: each.described() for n, each in formulas.items()})}
    )


def _observations(columns: Columns) -> xr.Dataset:
    """The format has NaN for the step of an exact value, and a range of contaminants that includes rounding."""
    columns = dict(columns)
    if np.any(step := columns.pop("resolution", 0.0)):
        columns["resolution"] = np.where(step > 0, step, np.nan)
    if "floor" in columns:
        columns |= {"floor": columns["floor"] - step / 2, "ceiling": columns["ceiling"] + step / 2}
    return unaligned.dataset({name: ("observation", column) for name, column in columns.items()})


def _family_parameters(draws: Arrays, coords: Mapping[str, np.ndarray]) -> xr.Dataset:
    return unaligned.dataset(
        {role: (("chain", "draw", "cell"), values) for role, values in draws.items()}, coords
    )


def _attributes(likelihood: Likelihood | None, roles: Any, by: Any) -> dict[str, Any]:
    """netCDF holds only text and numbers, so mappings are JSON."""
    made_by = {"shiftfit_format": FORMAT, "shiftfit_version": __version__}
    return made_by | _of_likelihood(likelihood, roles) | {"by": json.dumps(by)}


def _of_likelihood(likelihood: Likelihood | None, roles: Any) -> dict[str, Any]:
    family, observed = (likelihood.law.family.NAME, likelihood.rv.name) if likelihood else ("", "")
    return {"family": family, "observed": observed, "roles": json.dumps(roles)}


def _roles(model: pm.Model, found: list[Likelihood]) -> dict[str, str]:
    sources = {graphs.selected_from(t).name: role for each in found for role, t in each.roles.items()}
    return {name: role for name, role in sources.items() if name in model.named_vars}


def _storable_name(name: str, taken: set[str]) -> str:
    """A column's name, changed only if netCDF cannot hold it or the result uses it for something else."""
    name = name.replace("/", "_") or "_"
    return _storable_name(f"{name}_", taken) if name in taken else name
