"""`fit`: one declaration, compiled once, fitted to every group."""

import warnings
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shiftfit.declarations import files
from shiftfit.declarations.priors import FromPriors
from shiftfit.distributions import checks, graphs
from shiftfit.inference import batches, groups, isolated, jobs, methods, plan, record, screening
from shiftfit.inference.fitted import Fitted
from shiftfit.inference.groups import Groups

_DEFAULT_DRAWS = {"map": (1, 1), "quadrature": (2, 500), "nuts": (4, 1000)}


def fit(
    data: Any,
    column: Any = None,
    *,
    by: Any = None,
    family: str = "weibull",
    priors: Any = None,
    model: files.Declaration | str | Path | None = None,
    method: str = "map",
    censored: Any = None,
    interval_end: Any = None,
    within: tuple[float | None, float | None] | None = None,
    resolution: float | None = None,
    contaminants: bool | float = False,
    random_seed: Any = None,
    draws: int | None = None,
    chains: int | None = None,
    tune: int | None = None,
    target_accept: float | None = None,
    cores: int | None = None,
    executor: Executor | None = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Fit one model to each group of the data.

    Parameters
    ----------
    data, column : a 1-D array, or a data frame and the name of its column of times.
    by : the column or columns whose labels make the groups.
    family : the name of the distribution.
    priors : None for the defaults, ``"flat"`` for maximum likelihood, or a dictionary that replaces some
        defaults with a ``.dist()``, a text such as ``"HalfNormal(3 * sd)"``, or a fixed number.
    model : instead of `family` and `priors`, a declaration ``declare(y)`` or the file that defines one.
    method : ``"map"``, ``"quadrature"`` (one to three free parameters) or ``"nuts"``.
    censored : a column or array, true where right-censored, or holding "none", "right", "left", "interval".
    interval_end : a column or array with the later end of each interval-censored value.
    within : ``(low, high)``. Values outside were trimmed away; any that remain are left out and counted.
    resolution : the step that values were rounded to. A group whose minimum is tied is always treated as
        rounded, to the step found in the data.
    contaminants : True to estimate a uniform share of stray values, or a number to fix that share.
    random_seed : the same seed gives the same draws, on any number of cores and with any executor.
    draws, chains : by default 2 × 500 for quadrature, whose estimates do not use them, and 4 × 1000 for NUTS.
    tune, target_accept : for NUTS.
    cores : threads to use; by default all.
    executor : a ``concurrent.futures`` executor to run the groups on instead.

    Returns
    -------
    A ``DataTree`` for `summary`, the plots and ArviZ. A group that cannot be fitted has the status
    ``invalid`` and a reason; a single sample raises ``ValueError`` instead.
    """
    if method not in _DEFAULT_DRAWS:
        raise ValueError(f'method must be "map", "quadrature" or "nuts", not {method!r}.')
    declare = _declaration(family, priors, model, contaminants)
    frame, column = groups.as_frame(data, column)
    how = groups.how_observed(data, column, censored, interval_end, within, resolution)
    by = [] if by is None else list(by) if isinstance(by, list | tuple | pd.Index) else [by]
    table = groups.split(frame, column, by, how)

    entropy = int(np.random.default_rng(random_seed).integers(2**63))
    cores = checks.count("cores", batches.available_cores() if cores is None else cores)
    options = _options(method, len(table), chains, draws, tune, target_accept)
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor()  # type: ignore[union-attr]
    if method == "map":
        options["single_peak"] = isinstance(declare, FromPriors) and declare.has_single_peak and not how
    if method == "nuts":
        options |= {"cores": cores if len(table) == 1 else 1, "progress_bar": False}
    fitted, made = jobs.fit_groups(table, declare, method, options, entropy, executor, cores, progressbar)
    if not by and fitted.diagnostics["status"][0] == "invalid":
        raise ValueError(fitted.diagnostics["reason"][0])
    _warn(table, fitted, _flag_early_values(table, fitted, made))

    result = record.of_groups(fitted, table, made.objective, method)
    result.attrs["priors"] = made.priors
    if isinstance(random_seed, int | np.integer):
        result.attrs["random_seed"] = str(random_seed)
    return result


def _declaration(family: str, priors: Any, model: Any, contaminants: bool | float) -> files.Declaration:
    if model is None:
        return FromPriors.choose(family, priors, contaminants)
    if priors is not None or family != "weibull" or contaminants:
        raise ValueError(
            "A model states its own family, priors and contaminants. Pass those or the model, not both."
        )
    if not (isinstance(model, str | Path) or callable(model)) or hasattr(model, "free_RVs"):
        raise ValueError(
            "model must be a function declare(y) or its file. For a pm.Model, use find_map or sample."
        )
    return model if callable(model) else files.load(model)


def _options(
    method: str, count: int, chains: int | None, draws: int | None, tune: int | None, target: float | None
) -> dict[str, Any]:
    if method == "map":
        return {}
    usual_chains, usual_draws = _DEFAULT_DRAWS[method]
    chains = checks.count("chains", usual_chains if chains is None else chains)
    draws = checks.count(
        "draws", usual_draws if draws is None else draws, least=0 if method == "quadrature" else 4
    )
    checks.draws_fit(chains * draws, count)
    options: dict[str, Any] = {"chains": chains, "draws": draws}
    if method == "nuts":
        options["tune"] = checks.count("tune", methods.TUNE if tune is None else tune)
        if target is not None:
            if not 0 < target < 1:
                raise ValueError(f"target_accept must lie between 0 and 1, not {target}.")
            options["target_accept"] = target
    return options


def _flag_early_values(table: Groups, fitted: Fitted, made: plan.Plan) -> list[str]:
    flagged = fitted.diagnostics["early_values"] = np.zeros(len(table), np.int64)
    if not (made.likelihood.bounds_shift and graphs.is_random(made.likelihood.law.shift)):
        return []
    limits, reasons, sentences = screening.event_limits(table.columns), fitted.diagnostics["reason"], []
    for group, early in isolated.early_values(limits, table.edges).items():
        if fitted.diagnostics["status"][group] != "invalid":
            rows = table.row_labels[table.rows[early]]
            sentences.append(isolated.sentence(limits[early], list(rows)))
            flagged[group], reasons[group] = len(early), f"{reasons[group]} {sentences[-1]}".strip()
    return sentences


def _warn(table: Groups, fitted: Fitted, early: list[str]) -> None:
    if early:
        where = (
            f"In {len(early):,} of {len(table):,} groups; summary lists them. The first: "
            if len(table) > 1
            else ""
        )
        warnings.warn(where + early[0], checks.DataWarning, stacklevel=3)
    if left_out := table.left_out():
        warnings.warn(left_out, checks.DataWarning, stacklevel=3)
    if doubtful := (fitted.diagnostics["status"] == "unreliable").sum():
        message = f"{doubtful} of {len(table)} posteriors are unreliable. summary gives the reasons."
        warnings.warn(message, checks.SamplingWarning, stacklevel=3)
