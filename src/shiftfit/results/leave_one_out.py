"""Comparing fitted distributions by how well they predict values that they have not seen."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO
from scipy.special import logsumexp

from shiftfit import families
from shiftfit.distributions.checks import DataWarning
from shiftfit.inference import screening
from shiftfit.results import contents, fitted_laws
from shiftfit.results.summary import index_of

_MOST_DRAWS, _FEWEST_DRAWS = 2000, 100
_VALUES_AT_ONCE = 2_000_000
_OF_THE_DATA = ("value", "right", "left", "interval_end", "resolution", "low", "high")


def loo(result: xr.DataTree) -> ELPDDataLOO:
    """The expected log predictive density by leave-one-out, as ArviZ's own result.

    Each shift's smallest value is handled exactly, where ``az.loo`` is wrong without knowing it; the rest is
    Pareto-smoothed importance sampling. Groups that could not be fitted are left out, with a warning.
    """
    pointwise = _pointwise(result)
    return _as_elpd(pointwise, _scored([pointwise]))


def compare(results: Mapping[str, xr.DataTree], *, by_group: bool = False, **options: Any) -> pd.DataFrame:
    """Rank posteriors of the same data with `loo`. Options are those of ``az.compare``, whose table this is.

    With `by_group`, a table instead with each group's own ``rank``, ``elpd``, ``elpd_diff`` and ``dse``.
    """
    overall, groups = rankings(results, **options)
    return groups if by_group else overall


def rankings(results: Mapping[str, xr.DataTree], **options: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    if not isinstance(results, Mapping) or len(results) < 2:
        raise ValueError("compare takes a dictionary of two or more results, by name.")
    (first_name, first), *others = ((name, _data(result)) for name, result in results.items())
    for name, other in others:
        for field in _OF_THE_DATA:
            if not np.array_equal(first.get(field, ()), other.get(field, ()), equal_nan=True):
                what = {
                    "value": "values or the order of those",
                    "resolution": "rounding",
                    "low": "trimming",
                    "high": "trimming",
                }.get(field, "censoring")
                raise ValueError(
                    f'"{first_name}" and "{name}" were fitted to different data: they differ in their {what}.'
                )
    pointwise = {name: _pointwise(result) for name, result in results.items()}
    scored = _scored(list(pointwise.values()))
    elpds = {name: _as_elpd(each, scored) for name, each in pointwise.items()}
    overall = arviz_stats.compare(elpds, **{"round_to": "none"} | options)
    if options.get("method", "stacking") == "stacking":
        # Stacking depends only on differences, and ArviZ's underflows on an outlier that no model predicts.
        best = np.max([each.elpd_i for each in elpds.values()], axis=0)
        relative = {
            name: replace(each, elpd_i=(each.elpd_i - best).clip(-15)) for name, each in elpds.items()
        }
        overall["weight"] = arviz_stats.compare(relative, **{"round_to": "none"} | options)["weight"]
    return overall, _by_group(results[first_name], pointwise, scored)


def _order(result: xr.DataTree) -> np.ndarray:
    """What puts the observations back in the order of the user's table."""
    observations = result["observations"].dataset
    return (
        np.argsort(observations["row"].values)
        if "row" in observations
        else np.arange(observations.sizes["observation"])
    )


def _data(result: xr.DataTree) -> dict[str, np.ndarray]:
    if contents.is_mode(contents.as_result(result)):
        raise ValueError(
            'Leave-one-out needs a posterior, not a mode. Fit with method="quadrature" or "nuts".'
        )
    if "family_parameters" not in result.children:
        raise ValueError(
            "Leave-one-out needs the draws of sample or fit, for a model with one shifted likelihood."
        )
    order = _order(result)
    return {str(name): array.values[order] for name, array in result["observations"].data_vars.items()}


def _pointwise(result: xr.DataTree) -> pd.DataFrame:
    """Each value's `elpd`, its `fitted` log density and its Pareto `k`, in the order of the user's table."""
    cell_index = _data(result)["cell_index"]
    table = np.full((len(cell_index), 3), np.nan)
    rows = np.split(
        np.argsort(result["observations"]["cell_index"].data, kind="stable"),
        np.cumsum(np.bincount(cell_index)),
    )
    draws = 0
    for cell, own in zip(fitted_laws.read(result), rows, strict=False):
        if not (cell.is_fitted and len(own)):
            continue
        cell = cell.thinned(_MOST_DRAWS)
        if (draws := len(next(iter(cell.parameters.values())))) < _FEWEST_DRAWS:
            raise ValueError(
                f"Leave-one-out needs at least {_FEWEST_DRAWS} draws, and the result has {draws}."
            )
        for part in np.array_split(np.arange(len(own)), 1 + len(own) * draws // _VALUES_AT_ONCE):
            some = replace(
                cell, values=cell.values[part], details={name: d[part] for name, d in cell.details.items()}
            )
            table[own[part]] = _importance_sampled(some.log_likelihood().T)
    _correct_minima(result, table)
    frame = pd.DataFrame(table[_order(result)], columns=["elpd", "fitted", "k"]).assign(cell=cell_index)
    frame.attrs["draws"] = draws
    return frame


def _importance_sampled(log_likelihood: np.ndarray) -> np.ndarray:
    """For rows of draws: the leave-one-out density, the fitted density and the Pareto k."""
    log_weights, k = (
        -log_likelihood - logsumexp(-log_likelihood, axis=1, keepdims=True),
        np.zeros(len(log_likelihood)),
    )
    # A value that nearly every draw predicts alike, such as one censored before the shift, has no tail to fit.
    tailed = np.quantile(log_likelihood, 0.02, axis=1) - log_likelihood.min(axis=1) > 1e-9
    if tailed.any():
        with np.errstate(all="ignore"):
            log_weights[tailed], k[tailed] = array_stats.psislw(log_likelihood[tailed])
    fitted = logsumexp(log_likelihood, axis=1) - np.log(log_likelihood.shape[1])
    found = np.column_stack([logsumexp(log_weights + log_likelihood, axis=1), fitted, np.nan_to_num(k)])
    found[np.isnan(found[:, 0]), ::2] = -np.inf, np.inf  # some draw gives the value no chance at all
    return found


def _correct_minima(result: xr.DataTree, table: np.ndarray) -> None:
    diagnostics, observations = result["diagnostics"].dataset, result["observations"].dataset
    if "minima" in result.children:
        minima = result["minima"].dataset
        table[minima["position"].values, ::2] = _importance_sampled(minima["log_density"].values.T)[:, ::2]
    elif "elpd_of_minimum" in diagnostics:
        columns = {str(name): array.values for name, array in observations.data_vars.items()}
        order = np.lexsort([screening.event_limits(columns), columns["cell_index"]])
        lowest = order[np.flatnonzero(np.diff(columns["cell_index"][order], prepend=-1))]
        exact = diagnostics["elpd_of_minimum"].values.ravel()[columns["cell_index"][lowest]]
        known = ~np.isnan(exact)
        table[lowest[known], 0], table[lowest[known], 2] = exact[known], 0.0
    else:
        parameters = result["family_parameters"].dataset
        bounded = families.get(result.attrs["family"]).BOUNDED and "contaminants" not in parameters
        if (
            bounded
            and (parameters["alpha"].std(["chain", "draw"]) > 1e-12 * abs(parameters["alpha"]).max()).any()
        ):
            raise ValueError(
                "Leave-one-out needs a shift that is a bounded variable, or one plus other terms. See sf.Shift."
            )


def _scored(pointwise: list[pd.DataFrame]) -> np.ndarray:
    scored = np.all([each["elpd"].notna() for each in pointwise], axis=0)
    if not scored.any():
        raise ValueError("No group could be fitted by every model.")
    if not scored.all():
        warnings.warn(
            f"Left out: {(~scored).sum():,} values of groups that could not be fitted.",
            DataWarning,
            stacklevel=3,
        )
    return scored


def _as_elpd(pointwise: pd.DataFrame, scored: np.ndarray) -> ELPDDataLOO:
    rows, draws = pointwise[scored], pointwise.attrs["draws"]
    good_k = min(1 - 1 / np.log10(draws), 0.7)
    elpd_i, pareto_k = (
        xr.DataArray(rows[name].values, {"observation": rows.index.values}) for name in ("elpd", "k")
    )
    return ELPDDataLOO(
        elpd=rows["elpd"].sum(),
        se=np.sqrt(len(rows)) * rows["elpd"].std(),
        p=(rows["fitted"] - rows["elpd"]).sum(),
        n_samples=draws,
        n_data_points=len(rows),
        scale="log",
        warning=bool((rows["k"] > good_k).any()),
        good_k=good_k,
        elpd_i=elpd_i,
        pareto_k=pareto_k,
    )


def _by_group(result: xr.DataTree, pointwise: Mapping[str, pd.DataFrame], scored: np.ndarray) -> pd.DataFrame:
    labels = contents.group_labels(result) or {"cell": np.array(fitted_laws.labels(result))}
    cell, count = next(iter(pointwise.values()))["cell"].values[scored], len(next(iter(labels.values())))
    each = np.array([frame["elpd"].values[scored] for frame in pointwise.values()])

    def totals(values: np.ndarray) -> np.ndarray:
        return np.array([np.where(sizes > 0, np.bincount(cell, row, count), np.nan) for row in values])

    sizes = np.bincount(cell, minlength=count)
    elpd = totals(each)
    differences = each - each[np.nan_to_num(elpd).argmax(axis=0)[cell], np.arange(len(cell))]
    columns = {
        "rank": pd.DataFrame(-elpd).rank(method="first").values - 1,
        "elpd": elpd,
        "elpd_diff": totals(differences),
        "dse": np.sqrt(np.maximum(totals(differences**2) - totals(differences) ** 2 / sizes, 0)),
        "high_pareto_k": totals(np.array([frame["k"].values[scored] > 0.7 for frame in pointwise.values()])),
    }
    index = index_of(labels, list(pointwise), "model")
    return pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index).astype(
        {"rank": "Int64", "high_pareto_k": "Int64"}
    )
