"""Calling the library with the command's flags."""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import shiftfit as sf
from shiftfit import families
from shiftfit.cli.account import Trials
from shiftfit.data import tally
from shiftfit.messages import DataWarning, SamplingWarning
from shiftfit.results.reader import Result

_OF_SAMPLING = ("draws", "chains", "tune", "target_accept", "cores")


def pairs(texts: Sequence[str], flag: str, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (equals and value):
            raise ValueError(f'{flag} takes NAME=VALUE, as in "{example}", not "{text}".')
        if found.setdefault(name.lower(), value) != value:
            raise ValueError(f'{flag} is given twice for "{name}".')
    return found


def asks_for_flat(texts: Sequence[str]) -> bool:
    return "flat" in map(str.lower, texts)


def priors(flags: argparse.Namespace) -> Any:
    named = pairs([text for text in flags.prior if text.lower() != "flat"], "--prior", "gamma=Normal(2, 0.5)")
    if not asks_for_flat(flags.prior):
        return named or None
    return dict.fromkeys(families.get(flags.family).LABELS, "flat") | named if named else "flat"


def declaration(flags: argparse.Namespace) -> Any:
    if flags.model is None:
        return None
    from shiftfit.declarations.choosing import load

    declare = load(flags.model)

    def guarded(y: Any) -> None:
        try:
            declare(y)
        except ValueError:
            raise
        except Exception as error:
            raise ValueError(f"{flags.model} failed: {type(error).__name__}: {error}") from error

    return guarded


@contextmanager
def quiet() -> Iterator[None]:
    """The commands print what shiftfit's own warnings say, group by group."""
    with warnings.catch_warnings():
        for category in (DataWarning, SamplingWarning):
            warnings.simplefilter("ignore", category)
        yield


def fit(trials: Trials, flags: argparse.Namespace, **options: Any) -> xr.DataTree:
    options |= {name: getattr(flags, name) for name in _OF_SAMPLING}
    with quiet(), ExitStack() as stack:
        if flags.dask:
            try:
                import distributed
            except ImportError:
                raise ValueError('--dask needs Dask. Install it with: pip install ".[dask]"') from None
            options["executor"] = stack.enter_context(distributed.Client(flags.dask))
        options |= {"random_seed": flags.seed, "progressbar": not flags.no_progress}
        return sf.fit(trials.frame, **trials.options, **options)


def fit_effects(trials: Trials, flags: argparse.Namespace, effects: Any, methods: Any) -> dict[str, Any]:
    """A hierarchical model or, without participants, a regression."""
    given, flag = priors(flags), "--participant" if flags.participant else "--effect"
    if trials.options["by"] or flags.cause or flags.model or flags.dask or "quadrature" in methods:
        raise ValueError(f"{flag} cannot go with --by, --cause, --model, --dask or quadrature.")
    if is_flat := asks_for_flat(flags.prior):
        if flags.participant:
            raise ValueError("--participant cannot go with flat priors.")
        given = (
            given if given == "flat" else {f"{name}_effect": "flat" for name in effects} | dict(given or {})
        )
    options = {name: value for name, value in trials.options.items() if name != "by"}
    options |= {"effects": effects, "family": flags.family, "priors": given}
    sampling = {name: getattr(flags, name) for name in _OF_SAMPLING}
    sampling |= {"random_seed": flags.seed, "quiet": flags.no_progress}
    methods = methods or (["nuts"] if flags.participant else ["map"] if is_flat else ["map", "nuts"])
    with quiet():
        declare = (
            partial(sf.hierarchical, participant=flags.participant) if flags.participant else sf.regression
        )
        model = declare(trials.frame, **options)
        return {m: sf.find_map(model) if m == "map" else sf.sample(model, **sampling) for m in methods}


def settle_account(trials: Trials, result: Result, as_lives: bool) -> None:
    """Bring it up to date with the rows that a result used, and with what became of their units."""
    rows = trials.frame.index
    used = result.part("constant_data")["trial"].values if result.has_effects else rows[result.rows]
    trials.leave_out(~rows.isin(used), "outside --within")
    if result.step_was_found:
        steps = pd.Series(result.diagnostics["resolution"]).dropna().unique()[:3]
        sizes = " or ".join(f"{step:.4g}" for step in steps)
        trials.note(f"As the smallest times tie, times were taken as rounded to {sizes}. See --resolution.")
    counts = tally.of_all(result.observations)
    if result.cause:  # each unit is there once for each cause
        once = np.unique(result.rows, return_index=True)[1]
        counts["n_right"] = int(result.observations.get("count", np.ones(len(result.rows)))[once].sum())
        counts["n_right"] -= counts["n_events"]
    trials.tally = f"That is {tally.in_words(counts, as_lives)}."
