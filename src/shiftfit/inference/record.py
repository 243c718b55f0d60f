"""Labelling what was fitted as a DataTree. docs/results.md describes the format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from shiftfit import FORMAT, __version__
from shiftfit.distributions import graphs
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.inference import quadrature
from shiftfit.inference.fitted import Arrays, Fitted
from shiftfit.inference.groups import Groups
from shiftfit.inference.objective import Objective

STATISTICS = {"map": ["map", "se"], "quadrature": quadrature.STATISTICS, "nuts": []}
_RESERVED = {"chain", "draw", "statistic", "cell", "observation"}


@dataclass(frozen=True)
class Labels:
    """The groups' dimension and coordinates. One sample has neither."""

    dim: str | None = None
    coords: Mapping[str, np.ndarray] = field(default_factory=dict)


def label(
    fitted: Fitted, model: pm.Model, labels: Labels, statistics: Sequence[str] = ()
) -> dict[str, xr.Dataset]:
    """A dataset for each part of what was fitted."""

    def dataset(arrays: Arrays, leading: dict[str, Any], dims_of: Mapping[str, Any]) -> xr.Dataset:
        variables, coords = {}, {name: (name, values) for name, values in leading.items()}
        for name, array in arrays.items():
            named = dims_of.get(name) or [None] * (array.ndim - 1 - len(leading))
            own = [dim or f"{name}_dim_{i}" for i, dim in enumerate(named)]
            for dim, length in zip(own, array.shape[1 + len(leading) :], strict=True):
                values = model.coords.get(dim)
                coords[dim] = (dim, np.arange(length) if values is None else np.array(values))
            if labels.dim is None:
                variables[name] = ([*leading, *own], array[0])
            else:
                variables[name] = ([*leading, labels.dim, *own], np.moveaxis(array, 0, len(leading)))
        return xr.Dataset(
            variables, coords | {name: (str(labels.dim), v) for name, v in labels.coords.items()}
        )

    parts = {"diagnostics": dataset(fitted.diagnostics, {}, {})}
    dims = model.named_vars_to_dims
    if fitted.estimates:
        parts["estimates"] = dataset(
            fitted.estimates, {"statistic": np.array(statistics, dtype=object)}, dims
        )
    for name, arrays in (("posterior", fitted.posterior), ("sample_stats", fitted.sample_stats)):
        if arrays:
            chains, draws = next(iter(arrays.values())).shape[1:3]
            samples = {"chain": np.arange(chains), "draw": np.arange(draws)}
            parts[name] = dataset(arrays, samples, dims if name == "posterior" else {})
    return parts


def of_groups(fitted: Fitted, table: Groups, objective: Objective, method: str) -> xr.DataTree:
    """The result of `fit`."""
    if not fitted.posterior and not fitted.estimates:  # every group is invalid
        names = [*(v.rv.name for v in objective.variables), *objective.derived]
        if method == "nuts":
            fitted.posterior = {name: np.full((len(table), 1, 1), np.nan) for name in names}
        else:
            fitted.estimates = {
                name: np.full((len(table), len(STATISTICS[method])), np.nan) for name in names
            }
    taken = _RESERVED.union(fitted.diagnostics, fitted.posterior, fitted.estimates, fitted.sample_stats)
    coordinates = {name: _storable_name(name, taken) for name in table.labels}
    coords = {coordinates[name]: labels for name, labels in table.labels.items()}
    named = [[f"{name} {label}" for label in labels.tolist()] for name, labels in table.labels.items()]
    cells = np.array([", ".join(each) for each in zip(*named, strict=True)] or ["all"], dtype=object)
    labels = (
        Labels(next(iter(coords), None), coords)
        if len(coords) < 2
        else Labels("cell", coords | {"cell": cells})
    )
    parts = label(fitted, objective.model, labels, STATISTICS[method])

    columns = {"cell_index": np.repeat(np.arange(len(table)), table.sizes), "row": table.rows} | table.columns
    if (fitted.diagnostics["resolution"] > 0).any():  # NaN where a group is exact
        columns["resolution"] = np.repeat(fitted.diagnostics["resolution"], table.sizes)
    parts["observations"] = xr.Dataset({name: ("observation", column) for name, column in columns.items()})
    observed = _storable_name(table.name, _RESERVED)
    parts["observed_data"] = xr.Dataset({observed: ("observation", table.columns["value"])})
    if fitted.posterior and len(objective.role_names) == len(objective.likelihoods[0].roles):
        parts["family_parameters"] = xr.Dataset(
            {
                role: (("chain", "draw", "cell"), np.moveaxis(fitted.posterior[name], 0, 2))
                for role, name in objective.role_names.items()
            },
            {"cell": cells},
        )
    result = xr.DataTree(children={name: xr.DataTree(part) for name, part in parts.items()})
    result.attrs = attributes(method, objective.model, objective.likelihoods) | {
        "observed": table.name,
        "roles": json.dumps({name: role for role, name in objective.role_names.items()}),
        "by": json.dumps(coordinates),
        "n_missing": int(table.counts["n_missing"].sum()),
        "n_missing_labels": table.unlabelled,
    }
    return result


def _storable_name(name: str, taken: set[str]) -> str:
    """A column's name, changed only if netCDF cannot hold it or the result uses it for something else."""
    name = name.replace("/", "_") or "_"
    return _storable_name(f"{name}_", taken) if name in taken else name


def attributes(method: str, model: pm.Model, likelihoods: Sequence[Likelihood]) -> dict[str, Any]:
    """What a result says of itself. netCDF holds only text and numbers, so mappings are JSON."""
    roles = {
        source.name: role
        for likelihood in likelihoods
        for role, tensor in likelihood.roles.items()
        if (source := graphs.selected_from(tensor)).name in model.named_vars
    }
    return {
        "shiftfit_format": FORMAT,
        "shiftfit_version": __version__,
        "method": method,
        "family": likelihoods[0].law.family.NAME if likelihoods else "",
        "observed": likelihoods[0].rv.name if likelihoods else "",
        "roles": json.dumps(roles),
        "by": "{}",
    }
