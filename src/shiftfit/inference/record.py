"""Labelling what was fitted as a DataTree. docs/results.md describes the format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.printing import str_for_dist

from shiftfit import __version__
from shiftfit.distributions import bound, graphs
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.inference.fitted import Arrays, Fitted

FORMAT = 1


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
        "by": "[]",
        "priors": describe_priors(model),
    }


def describe_priors(model: pm.Model) -> str:
    lines = []
    for rv in model.free_RVs:
        declared = bound.declared_prior(rv)
        lines.append(
            f"{rv.name} ~ {str_for_dist(declared, named_vars=set(model.named_vars.values())).split(' ~ ')[-1]}"
        )
    return "\n".join(lines)
