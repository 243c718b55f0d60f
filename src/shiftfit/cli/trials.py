"""From the command's flags to the trials that are fitted."""

import argparse
import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

import shiftfit as sf
from shiftfit.cli import tables


@dataclass
class Trials:
    frame: pd.DataFrame
    options: dict[str, Any]  # of `fit`
    account: str  # of every row


def load(flags: argparse.Namespace) -> Trials:
    table = tables.read(flags.file)
    kept = tables.keep(table, flags.keep, flags.file)
    column = tables.find_column(kept, flags.column, flags.file)
    by = [tables.find_column(kept, name, flags.file) for name in flags.by.split(",") if name]
    frame = kept[by].assign(**{column: tables.numbers(kept[column])})
    options = {"column": column, "by": by, "within": _window(flags.within)}
    if flags.censored:
        options["censored"] = kept[tables.find_column(kept, flags.censored, flags.file)].to_numpy()
    if flags.interval_end:
        options["interval_end"] = pd.to_numeric(
            kept[tables.find_column(kept, flags.interval_end, flags.file)]
        )
    return Trials(frame, options, f"Read {len(table)} rows and used {len(kept)}.")


def _window(text: str | None) -> tuple[float | None, float | None] | None:
    if text is None:
        return None
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(","))
    except ValueError:
        raise ValueError(f'--within takes LOW,HIGH, as in 200,3000 or ,3000, not "{text}".') from None
    return low, high


def fit(trials: Trials, flags: argparse.Namespace, **options: Any) -> xr.DataTree:
    passed = ("resolution", "contaminants", "draws", "chains", "tune", "target_accept", "cores")
    options |= {name: getattr(flags, name) for name in passed}
    with warnings.catch_warnings():  # the commands print what these say, group by group
        warnings.filterwarnings("ignore", module="shiftfit")
        return sf.fit(
            trials.frame,
            random_seed=flags.seed,
            progressbar=not flags.no_progress,
            **trials.options,
            **options,
        )
