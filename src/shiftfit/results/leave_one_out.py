"""Comparing fitted distributions by how well they predict values that they have not seen."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from shiftfit import waits
from shiftfit._compat.arviz import ELPDDataLOO
from shiftfit.cores import available_cores
from shiftfit.data import ties
from shiftfit.data.groups import Groups, is_exact
from shiftfit.messages import warn
from shiftfit.results import fitted_laws, importance
from shiftfit.results.reader import Result
from shiftfit.results.summary import index_of

_MOST_DRAWS, _FEWEST_DRAWS = 2000, 100  # more change little, and fewer have no tail to smooth
_VALUES_AT_ONCE = 250_000  # 2 MB, which stays in the processor's cache
_HIGH_K = 0.7  # above this Pareto k, importance sampling is not to be trusted
_HOPELESS = -15  # a model this far behind on a value has no weight there, and lower scores would underflow
_CENSORING = dict.fromkeys(("right", "left", "interval_end"), "censoring")
_OF_THE_DATA = {"value": "values or the order of those", "low": "trimming", "high": "trimming"} | _CENSORING
_OF_THE_DATA |= {"entry": "ages at entry", "count": "counts"}
_MOST_UNITS = 20_000_000  # as ArviZ's result has a score for each


def loo(result: xr.DataTree, var_name: str | None = None, *, progressbar: bool = True) -> ELPDDataLOO:
    """The expected log predictive density by leave-one-out, as ArviZ's own result.

    Each shift's smallest value is handled exactly, where ``az.loo`` is wrong without knowing it; the rest is
    Pareto-smoothed importance sampling. Groups that could not be fitted are left out, with a warning.
    `var_name` is the observed variable to score, where a model has several shifted likelihoods.
    """
    pointwise = _pointwise(_posterior(result, var_name), progressbar)
    return _as_elpd(pointwise, _scored([pointwise]))


def compare(results: Mapping[str, xr.DataTree], *, by_group: bool = False, **options: Any) -> pd.DataFrame:
    """Rank posteriors of the same data with `loo`. Options are those of ``az.compare``, whose table this is.

    It gains each result's ``status`` and ``check``: among many groups, the commonest that is not ``ok``.
    With `by_group`, a table instead with each group's own ``rank``, ``elpd``, ``elpd_diff`` and ``dse``.
    ``var_name`` and ``progressbar`` are as for `loo`.
    """
    overall, groups = rankings(results, **options)
    return groups if by_group else overall


def rankings(
    results: Mapping[str, xr.DataTree], var_name: str | None = None, progressbar: bool = True, **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    if not isinstance(results, Mapping) or len(results) < 2:
        raise ValueError("compare takes a dictionary of two or more results, by name.")
    posteriors = {name: _posterior(result, var_name) for name, result in results.items()}
    (first_name, first), *others = posteriors.items()
    for name, other in others:
        # A step that was found depends on how the values were grouped, and is no fact of the data.
        stated = any("resolution" in each.observations and not each.step_was_found for each in (first, other))
        for field, what in (_OF_THE_DATA | ({"resolution": "rounding"} if stated else {})).items():
            if not np.array_equal(_column(first, field), _column(other, field), equal_nan=True):
                pair = f'"{first_name}" and "{name}"'
                raise ValueError(f"{pair} were fitted to different data: they differ in their {what}.")
    pointwise = {name: _pointwise(result, progressbar) for name, result in posteriors.items()}
    # Each value is scored as the probability of one step, the finest that any result gave it.
    finest = np.fmin.reduce([each["step"].values for each in pointwise.values()])
    for each in pointwise.values():
        each[["elpd", "fitted"]] += np.nan_to_num(np.log(finest / each["step"].fillna(1).values))[:, None]
    scored = _scored(list(pointwise.values()))
    elpds = {name: _as_elpd(each, scored) for name, each in pointwise.items()}
    overall = arviz_stats.compare(elpds, **{"round_to": "none"} | options)
    if options.get("method", "stacking") == "stacking":
        best = np.max([each.elpd_i for each in elpds.values()], axis=0)  # only differences count
        relative = {n: replace(e, elpd_i=(e.elpd_i - best).clip(_HOPELESS)) for n, e in elpds.items()}
        overall["weight"] = arviz_stats.compare(relative, **{"round_to": "none"} | options)["weight"]
    groups = _by_group(first, pointwise, scored)
    for column in ("status", "check"):
        verdicts = {name: _verdicts(result, column) for name, result in posteriors.items()}
        overall[column] = pd.Series({name: _commonest_fault(each) for name, each in verdicts.items()})
        by_group = [
            _for_groups(verdicts[name], each, first, len(groups) // len(results))
            for name, each in posteriors.items()
        ]
        groups[column] = np.column_stack(by_group).ravel()
    return overall, groups


def _verdicts(result: Result, column: str) -> np.ndarray:
    """Empty where the result was not checked."""
    return result.diagnostics.get(column, np.full(len(result.diagnostics["status"]), "")).astype(object)


def _commonest_fault(verdicts: np.ndarray) -> str:
    faults = pd.Series(verdicts[(verdicts != "ok") & (verdicts != "")])
    return str(faults.mode()[0]) if len(faults) else "ok" if "ok" in verdicts else ""


def _for_groups(verdicts: np.ndarray, result: Result, first: Result, count: int) -> np.ndarray:
    """For each of the first result's groups. A result that is grouped otherwise has one verdict for all."""
    own, wanted = (each.cell_index[np.argsort(each.rows)] for each in (result, first))
    alike = len(verdicts) == count and np.array_equal(own, wanted)
    return verdicts if alike else np.full(count, _commonest_fault(verdicts), object)


def _posterior(tree: xr.DataTree, var_name: str | None) -> Result:
    if (result := Result(tree)).is_mode:
        raise ValueError('Leave-one-out needs a posterior, not a mode. Use method="quadrature" or "nuts".')
    if not (fitted := {each.attrs["observed"]: each for each in result.likelihoods if each.parameters}):
        raise ValueError("Leave-one-out needs draws of sample or fit, and a shifted likelihood.")
    names = ", ".join(fitted)
    if var_name is None and len(fitted) > 1:
        raise ValueError(f"The model has several shifted likelihoods: {names}. Pick one with var_name=.")
    if var_name is not None and var_name not in fitted:
        raise ValueError(f'"{var_name}" is not a shifted likelihood of the result. It has: {names}.')
    return fitted[var_name or next(iter(fitted))]


def _column(result: Result, field: str) -> Any:
    return result.observations[field][np.argsort(result.rows)] if field in result.observations else ()


def _pointwise(result: Result, progressbar: bool) -> pd.DataFrame:
    """Each unit's `elpd`, `fitted` log density, Pareto `k`, `cell` and any `step`, in the user's order."""
    if (units := np.sum(result.observations.get("count", 0))) > _MOST_UNITS:
        raise ValueError(
            f"Leave-one-out takes counts of up to {_MOST_UNITS:,} units in all, not {units:,.0f}."
        )
    table, draws = _importance_sampled(result, progressbar)
    _correct_minima(result, table)
    step = result.observations.get("resolution", 0) * is_exact(result.observations)
    frame = pd.DataFrame(table, columns=["elpd", "fitted", "k"])
    frame = frame.assign(cell=result.cell_index, step=np.where(step > 0, step, np.nan), draws=draws)
    order = np.argsort(result.rows)
    if "count" in result.observations:
        order = order.repeat(result.observations["count"][order].astype(int))
    return frame.take(order).reset_index(drop=True)


def _importance_sampled(result: Result, progressbar: bool) -> tuple[np.ndarray, int]:
    """The scores of each value, NaN where its cell was not fitted, and the number of draws. Ties are scored once."""
    pooled = {name: each.reshape(-1, each.shape[-1]) for name, each in result.parameters.items()}
    draws = {
        name: np.ascontiguousarray(each[:: -(-len(each) // _MOST_DRAWS)].T) for name, each in pooled.items()
    }
    is_fitted = np.isfinite(sum(each.sum(axis=1) for each in draws.values()))
    if (count := next(iter(draws.values())).shape[1]) < _FEWEST_DRAWS:
        raise ValueError(f"Leave-one-out needs at least {_FEWEST_DRAWS} draws, not {count}.")
    columns = {n: c for n, c in ties.without_zero_step(result.observations).items() if n != "count"}
    kinds = (
        pd.DataFrame(columns)
        .groupby([result.cell_index, *columns], dropna=False, sort=False)
        .ngroup()
        .to_numpy()
    )
    distinct = np.unique(kinds, return_index=True)[1]
    table, wanted = (
        np.full((len(distinct), 3), np.nan),
        np.flatnonzero(is_fitted[result.cell_index[distinct]]),
    )

    def score(some: np.ndarray) -> int:
        rows = distinct[some]
        values = {name: column[rows] for name, column in columns.items()}
        table[some] = importance.scores(
            fitted_laws.at_each_draw(result.family.NAME, values, result.cell_index[rows], draws)
        )
        return len(some)

    first, *others = np.array_split(wanted, 1 + len(wanted) * count // _VALUES_AT_ONCE)
    pool = ThreadPoolExecutor(available_cores())
    try:
        with waits.progress("Leaving out values", len(wanted), progressbar) as advance:
            advance(score(first) if len(first) else 0)  # which compiles what the threads need
            for done in pool.map(score, others):
                advance(done)
    finally:
        pool.shutdown(cancel_futures=True)
    return table[kinds], count


def _correct_minima(result: Result, table: np.ndarray) -> None:
    is_bounded = result.family.BOUNDED and "contaminants" not in result.parameters
    if result.minima:
        table[result.minima["position"], ::2] = importance.scores(result.minima["log_density"].T)[:, ::2]
    elif (exact := result.diagnostics.get("elpd_of_minimum")) is not None:
        by_shift = Groups.of("", result.observations, result.cell_index * bool(result.by))
        for group, position in by_shift.lowest(by_shift.rounded_limits).items():
            if not np.isnan(exact[group]):
                table[by_shift.rows[position], ::2] = exact[group], 0.0
    elif is_bounded and (np.ptp(result.parameters["alpha"], axis=(0, 1)) > 0).any():
        needs = "a shift that is a bounded variable, or one plus other terms"
        alone = ", and that no other likelihood shares" * result.is_one_of_several
        raise ValueError(f"Leave-one-out needs {needs}{alone}.")


def _scored(pointwise: list[pd.DataFrame]) -> np.ndarray:
    scored = np.all([each["elpd"].notna() for each in pointwise], axis=0)
    if not scored.any():
        raise ValueError("No group could be fitted by every model.")
    if not scored.all():
        warn(f"Left out: {(~scored).sum():,} values of groups that could not be fitted.")
    return scored


def _as_elpd(pointwise: pd.DataFrame, scored: np.ndarray) -> ELPDDataLOO:
    rows, draws = pointwise[scored], int(pointwise["draws"].max())
    good_k = min(1 - 1 / np.log10(draws), _HIGH_K)
    elpd_i, pareto_k = (xr.DataArray(rows[n].values, {"observation": rows.index}) for n in ("elpd", "k"))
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


def _by_group(result: Result, pointwise: Mapping[str, pd.DataFrame], scored: np.ndarray) -> pd.DataFrame:
    labels = result.group_labels or {"cell": np.array(result.cell_labels)}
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
        "high_pareto_k": totals(
            np.array([frame["k"].values[scored] > _HIGH_K for frame in pointwise.values()])
        ),
    }
    index = index_of(labels, list(pointwise), "model")
    table = pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)
    return table.astype({"rank": "Int64", "high_pareto_k": "Int64"})
