"""`fit`: one declaration, compiled once, fitted to every group of a table."""

from concurrent.futures import Executor
from typing import Any

import pandas as pd
import xarray as xr

from shiftfit.data import tables
from shiftfit.declarations import choosing, presets
from shiftfit.fitting import groups, sampling_options
from shiftfit.messages import warn


def fit(
    data: Any,
    column: Any = None,
    *,
    by: Any = None,
    family: str = "weibull",
    preset: str | None = None,
    priors: Any = None,
    model: Any = None,
    method: str = "map",
    censored: Any = None,
    interval_end: Any = None,
    within: tuple[float | None, float | None] | None = None,
    resolution: float | None = None,
    contaminants: bool | float | None = None,
    checks: bool = True,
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
    preset : what is known beforehand. ``"response_times"`` takes raw trials: it leaves out codes of zero or less,
        and allows for guesses and lapses where it finds them. ``"lifetimes"`` expects any shape and no threshold.
    priors : None for those of the preset, ``"flat"`` for maximum likelihood, or a dictionary that replaces
        some with a ``.dist()``, a text such as ``"HalfNormal(3 * sd)"``, or a fixed number.
    model : instead of `family` and `priors`, a declaration ``declare(y)`` or the file that defines one.
    method : ``"map"``, ``"quadrature"`` (one to four free parameters) or ``"nuts"``.
    censored : a column or array, true where right-censored, or holding "none", "right", "left", "interval".
    interval_end : a column or array with the later end of each interval-censored value.
    within : ``(low, high)``. Values outside were trimmed away; any that remain are left out and counted.
    resolution : the step that values were rounded to. By default a group whose minimum is tied is treated
        as rounded, to the step that its own values show, and 0 turns that off.
    contaminants : True to estimate a uniform share of stray values, a number to fix that share, or False
        for none under any preset.
    checks : False leaves out the check of the fit, and a mode's interval and log likelihood, for simulations.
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
    known = presets.get(preset)
    declaration = choosing.choose(family, priors, model, contaminants, known)
    by = [] if by is None else list(by) if isinstance(by, list | tuple | pd.Index) else [by]
    table = tables.split(
        data, column, by, (censored, interval_end, within, resolution), nonpositive=known.nonpositive
    )
    sampling = {"draws": draws, "chains": chains, "tune": tune, "target_accept": target_accept}
    options = sampling_options.checked(method, len(table), cores=cores, **sampling)
    result = groups.fit_groups(
        table,
        declaration,
        method,
        options,
        random_seed,
        executor,
        progressbar,
        preset=known,
        finds_strays=known is presets.RESPONSE_TIMES and contaminants is None,
        with_intervals=checks,
        with_checks=checks,
    )
    warn(tables.rows_left_out(table))
    return result
