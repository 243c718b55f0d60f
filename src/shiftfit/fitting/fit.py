"""`fit`: one declaration, compiled once, fitted to every group of a table."""

from concurrent.futures import Executor
from typing import Any

import pandas as pd
import xarray as xr

from shiftfit import waits
from shiftfit.data import causes, tables
from shiftfit.data.groups import Groups
from shiftfit.data.options import OPTIONS
from shiftfit.data.tally import counted
from shiftfit.declarations import choosing, presets
from shiftfit.fitting import groups, sampling_options
from shiftfit.messages import warn


def fit(
    data: Any,
    column: Any = None,
    *,
    by: Any = None,
    cause: Any = None,
    family: str = "weibull",
    preset: str | None = None,
    priors: Any = None,
    model: Any = None,
    method: str = "map",
    censored: Any = None,
    event: Any = None,
    interval_end: Any = None,
    entry: Any = None,
    counts: Any = None,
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
    cause : the column that says what each unit failed of. Each cause is fitted as a group, with the others' failures
        as suspensions. Without `censored` or `event`, a unit runs whose cause is empty, or a word like "suspended".
    family : the name of the distribution.
    preset : what is known beforehand. ``"response_times"`` takes raw trials: it leaves out codes of zero or less,
        and allows for guesses and lapses where it finds them. ``"lifetimes"`` expects any shape and no threshold.
    priors : None for those of the preset, ``"flat"`` for maximum likelihood, or a dictionary that replaces
        some with a ``.dist()``, a text such as ``"HalfNormal(3 * sd)"``, or a fixed number.
    model : instead of `family` and `priors`, a declaration ``declare(y)`` or the file that defines one.
    method : ``"map"``, ``"quadrature"`` (one to four free parameters) or ``"nuts"``.
    censored : a column or array, true where right-censored. Or it holds codes: F and S, "failed" and
        "suspended", or "none", "right", "left" and "interval".
    event : the opposite of `censored`: true where the event was seen. It takes the same codes.
    interval_end : a column or array with the later end of each interval. Either end may be empty, for an open one.
    entry : a column or array with the age at which each unit came under observation.
    counts : a column or array with the number of units that each row stands for.
    within : ``(low, high)``. Values outside were trimmed away; any that remain are left out and counted.
    resolution : the step that values were rounded to. By default a group whose minimum is tied is treated
        as rounded, to the step that its own values show, and 0 turns that off.
    contaminants : True to estimate a uniform share of stray values, a number to fix that share, or False
        for none under any preset.
    checks : False leaves out the check of the fit, and a mode's interval and log likelihood, for simulations.
    random_seed : the same seed gives the same draws, on any number of cores and with any executor.
    draws, chains : by default 2 × 500 for quadrature, whose estimates do not use them, and 4 × 1000 for NUTS.
        A few groups of lifetimes get up to 2 × 10,000 from quadrature, for the bounds in `quantities`.
    tune, target_accept : for NUTS.
    cores : threads to use; by default all.
    executor : a ``concurrent.futures`` executor to run the groups on instead.
    progressbar : False keeps a long wait silent.

    Returns
    -------
    A ``DataTree`` for `summary`, the plots and ArviZ. A group that cannot be fitted has the status
    ``invalid`` and a reason; a single sample raises ``ValueError`` instead.
    """
    known = presets.get(preset)
    declaration = choosing.choose(family, priors, model, contaminants, known)
    by = [] if by is None else list(by) if isinstance(by, list | tuple | pd.Index) else [by]
    given = dict(
        zip(OPTIONS, (censored, event, interval_end, entry, counts, within, resolution), strict=True)
    )
    table = _grouped(data, column, by, cause, given, known)
    if draws is None and method == "quadrature" and known is presets.LIFETIMES:
        draws = sampling_options.draws_for_lives(len(table))
    sampling = {"draws": draws, "chains": chains, "tune": tune, "target_accept": target_accept}
    options = sampling_options.checked(method, len(table), cores=cores, **sampling)
    with waits.doing(
        f"Finding the {'mode' if method == 'map' else 'posterior'} of {counted(len(table), 'group')}.",
        progressbar,
    ):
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
    result.attrs |= {} if cause is None else {"cause": str(cause)}
    warn(tables.remarks(table))
    return result


def _grouped(data: Any, column: Any, by: list[Any], cause: Any, given: Any, preset: presets.Preset) -> Groups:
    frame, name = tables.as_frame(data, column)
    if cause is not None:
        if (of_rows := tables.column_of(frame, cause)).name in by:
            raise ValueError(f'"{cause}" is the cause, which makes groups by itself. Leave it out of by.')
        given = causes.with_events(of_rows, given)
    table = tables.split(data, column, by, given, nonpositive=preset.nonpositive)
    if preset.counts_units:
        warn(tables.unnamed_counts(frame, given, [name, cause, *by]))
    return table if cause is None else causes.by_cause(table, of_rows)
