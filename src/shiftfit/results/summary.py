"""The tidy table of one or more results."""

import re
from functools import cache
from itertools import product
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shiftfit import waits
from shiftfit.data.labels import as_text
from shiftfit.messages import check_probability
from shiftfit.results.intervals import Intervals
from shiftfit.results.reader import LOWER_BOUND, Result

_NOUGHT = 1e-8  # of the largest value


@waits.doing("Summarising.")
def summary(*results: xr.DataTree, var_names: Any = None, ci_prob: float = 0.89) -> pd.DataFrame:
    """A mode, a posterior or both side by side, unrounded, indexed by the `by` columns and `parameter`.

    ``meaning`` says "shape", "scale" and so on. Where values are censored or counted, ``n_events``, ``n_right``,
    ``n_left`` and ``n_interval`` say how many.

    From a mode: ``map``, ``se``, and ``lower`` and ``upper``, its interval of probability `ci_prob`. From a
    posterior: ``mean``, ``sd``, ``median``, the equal-tailed interval, and the diagnostics. ``status`` says whether
    the numbers were computed rightly, ``check`` whether the model describes the data, and ``reason`` explains
    either. Beside a mode, the posterior's status is ``posterior_status``.
    """
    ordered = sorted(map(Result, results), key=lambda result: not result.is_mode)
    if [result.is_mode for result in ordered] not in ([True], [False], [True, False]):
        raise ValueError("summary takes a mode, a posterior, or one of each.")
    check_probability("ci_prob", ci_prob)
    values = [
        np.sort(np.concatenate([each.observations["value"] for each in result.likelihoods]))
        for result in ordered
        if len(ordered) > 1 and result.likelihoods
    ]
    if len(values) == 2 and not np.array_equal(values[0], values[1]):
        raise ValueError("The mode and the posterior were fitted to different data.")
    table, *others = (_table(result, var_names, ci_prob) for result in ordered)
    for other in others:
        if other.index.names != table.index.names:
            raise ValueError("The two results are grouped by different columns.")
        other = other.rename(columns={"status": "posterior_status"})
        meanings = table["meaning"].combine_first(other.pop("meaning"))
        other = other.drop(
            columns=table.columns.intersection(["resolution", *ordered[1].tally]), errors="ignore"
        )
        shared = {n: [each.pop(n) for each in (table, other) if n in each] for n in ("check", "reason")}
        table = pd.concat([table, other], axis=1, sort=False).assign(meaning=meanings)
        for name, merge in (("check", _worse), ("reason", _both)):
            if shared[name]:
                first, second = (shared[name][i].reindex(table.index).fillna("") for i in (0, -1))
                table[name] = list(map(cache(merge), first, second))
    return table


def _worse(first: str, second: str) -> str:
    return second if first in ("", "ok") and second else first


def _both(first: str, second: str) -> str:
    """Each sentence once, as a mode and a posterior share their findings."""
    return " ".join(dict.fromkeys(re.split(r"(?<=\.) ", f"{first} {second}".strip())))


def _table(result: Result, names: Any, ci_prob: float) -> pd.DataFrame:
    rows: list[str] = []
    blocks, meanings, roles = [], [], []
    intervals = Intervals(result, ci_prob) if result.part("region") else None
    for array in map(result.estimates.__getitem__, result.variables(names)):
        dims = [dim for dim in array.dims if dim not in ("chain", "draw", "statistic", result.group_dim)]
        # As ArviZ writes them: alpha[p1].
        elements = [", ".join(map(as_text, at)) for at in product(*(array[d].to_index() for d in dims))]
        rows += [f"{array.name}[{each}]" if dims else str(array.name) for each in elements]
        meanings += [result.meaning(str(array.name))] * len(elements)
        roles += [result.roles.get(str(array.name), "")] * len(elements)
        statistics = _statistics(result, array, ci_prob)
        if intervals is not None:
            statistics |= zip(("lower", "upper"), intervals.of_variable(str(array.name)), strict=True)
        blocks.append({name: np.reshape(each, (-1, len(elements))) for name, each in statistics.items()})
    columns: dict[str, Any] = {name: np.hstack([each[name] for each in blocks]).ravel() for name in blocks[0]}
    groups = len(next(iter(columns.values()))) // len(rows)
    if np.any(only_bounded := result.diagnostics.get("status") == LOWER_BOUND):
        of_scale = np.outer(only_bounded, np.array(roles) == result.family.SCALE).ravel()
        # Beside groups that have a threshold, these get one that is 0 but for its last digits.
        is_nought = np.outer(only_bounded, np.array(roles) == "alpha").ravel()
        least = _NOUGHT * result.observations["value"].max()
        columns = {
            name: np.where(is_nought & (abs(each) < least), 0.0, each) for name, each in columns.items()
        }
        leave_bounds(columns, np.full(len(of_scale), np.inf), ci_prob, of_scale, of_scale)
    columns = {"meaning": pd.array(meanings, "str").take(np.tile(np.arange(len(rows)), groups))} | columns
    columns |= {name: np.repeat(each, len(rows)) for name, each in result.tally.items()}
    for name in ("log_likelihood", "divergences", "log_evidence", "resolution", "status", "check", "reason"):
        if name in result.diagnostics and (name != "resolution" or result.step_was_found):
            columns[name] = _repeated(result.diagnostics[name], len(rows))
    return pd.DataFrame(columns, index=index_of(result.group_labels, rows, "parameter"), copy=False)


def leave_bounds(
    columns: dict[str, np.ndarray],
    longest: np.ndarray,
    ci_prob: float,
    opened: np.ndarray,
    no_estimate: np.ndarray,
) -> None:
    """Open some rows' intervals on the side of a long life, whose limit is `longest`, and blank others' estimates."""
    for name in columns.keys() & {"map", "se", "mean", "sd", "median"}:
        columns[name] = np.where(no_estimate, np.nan, columns[name])
    for low, high in (("lower", "upper"), interval_names(ci_prob)):
        for name, is_open in ((low, longest == 0), (high, longest > 0)) if low in columns else ():
            columns[name] = np.where(opened & is_open & ~np.isnan(columns[name]), longest, columns[name])


def _repeated(values: np.ndarray, times: int) -> object:
    if values.dtype.kind not in "OUT":
        return np.repeat(values, times)
    codes, distinct = pd.factorize(np.asarray(values, object))  # converts each sentence once, not once a row
    return pd.array(distinct, "str").take(np.repeat(codes, times))


def index_of(labels: dict[str, np.ndarray], parameters: list[str], name: str) -> pd.Index:
    """A row for each parameter of each group."""
    if not labels:
        return pd.Index(parameters, name=name)
    codes, levels = zip(*(pd.factorize(values) for values in labels.values()), strict=True)
    count = len(parameters)
    return pd.MultiIndex(
        levels=[*levels, parameters],
        codes=[*(np.repeat(each, count) for each in codes), np.tile(np.arange(count), len(codes[0]))],
        names=[*labels, name],
        verify_integrity=False,
    )


def _statistics(result: Result, array: xr.DataArray, ci_prob: float) -> dict[str, np.ndarray]:
    low, high = interval_names(ci_prob)
    if "statistic" in array.dims:
        stored = dict(zip(array.indexes["statistic"], array.values, strict=True))
        if "map" in stored:
            return stored
        if low not in stored:  # quadrature keeps the usual intervals; any other comes from its draws
            if not result.draws:
                raise ValueError(f"Without draws there is no {100 * ci_prob:g}% interval. Try 0.9 or 0.95.")
            stored = of_draws(result.draws[array.name].values, ci_prob) | stored
        return {name: stored[name] for name in ("mean", "sd", "median", low, high, "error")}
    draws = array.transpose("chain", "draw", ...).values
    if result.is_mode:
        return {"map": draws[0, 0]}
    return of_draws(draws, ci_prob) | _diagnostics(draws)


def interval_names(ci_prob: float) -> tuple[str, str]:
    return f"eti{100 * ci_prob:g}_lb", f"eti{100 * ci_prob:g}_ub"


def with_interval(table: pd.DataFrame, ci_prob: float) -> pd.DataFrame:
    """With `low` and `high`: a posterior's interval, a mode's or, where that has none, what its se implies."""
    if "median" in table:
        return table.rename(columns=dict(zip(interval_names(ci_prob), ["low", "high"], strict=True)))
    if "lower" in table:
        return table.rename(columns={"lower": "low", "upper": "high"})
    reach = NormalDist().inv_cdf((1 + ci_prob) / 2) * table["se"]
    return table.assign(low=table["map"] - reach, high=table["map"] + reach)


def of_draws(draws: np.ndarray, ci_prob: float) -> dict[str, np.ndarray]:
    pooled = draws.reshape(-1, *draws.shape[2:]).astype(float)
    median, *ends = np.quantile(pooled, [0.5, (1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)
    moments = {"mean": pooled.mean(axis=0), "sd": pooled.std(axis=0, ddof=1), "median": median}
    return moments | dict(zip(interval_names(ci_prob), ends, strict=True))


def _diagnostics(draws: np.ndarray) -> dict[str, np.ndarray]:
    from arviz_stats.base import array_stats

    flat = draws.reshape(*draws.shape[:2], -1)
    varies = np.ptp(flat, axis=(0, 1)) > 0  # false for a fixed parameter and for a group that failed
    columns = {name: np.full(len(varies), np.nan) for name in ("ess_bulk", "ess_tail", "r_hat", "mcse_mean")}
    if varies.any():
        chains = np.ascontiguousarray(np.moveaxis(flat[..., varies], 2, 0))
        columns["ess_bulk"][varies] = array_stats.ess(chains, method="bulk")
        columns["ess_tail"][varies] = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
        columns["mcse_mean"][varies] = array_stats.mcse(chains, method="mean")
        if len(draws) > 1:
            columns["r_hat"][varies] = array_stats.rhat(chains)
    return columns
