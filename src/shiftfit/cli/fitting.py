"""Calling the library with the command's flags."""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import xarray as xr

import shiftfit as sf
from shiftfit import families
from shiftfit.cli.trials import Trials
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


def priors(flags: argparse.Namespace) -> str | dict[str, str] | None:
    named = pairs([text for text in flags.prior if text.lower() != "flat"], "--prior", "gamma=Normal(2, 0.5)")
    if "flat" not in map(str.lower, flags.prior):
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


def fit_hierarchy(trials: Trials, flags: argparse.Namespace, effects: Any, methods: Any) -> dict[str, Any]:
    given = priors(flags)
    if trials.options["by"] or flags.model or flags.dask or given == "flat" or "quadrature" in methods:
        raise ValueError("--participant cannot go with --by, --model, --dask, flat priors or quadrature.")
    options = {name: value for name, value in trials.options.items() if name != "by"}
    options |= {"participant": flags.participant, "effects": effects, "family": flags.family, "priors": given}
    sampling = {name: getattr(flags, name) for name in _OF_SAMPLING}
    sampling |= {"random_seed": flags.seed, "quiet": flags.no_progress}
    with quiet():
        model = sf.hierarchical(trials.frame, **options)
        return {m: sf.find_map(model) if m == "map" else sf.sample(model, **sampling) for m in methods}


def count_trimmed(trials: Trials, result: Result) -> None:
    """Bring the account up to date with the rows that a result used."""
    rows = trials.frame.index
    used = rows[result.rows] if result.participants is None else result.participants["trial"].values
    trials.leave_out(~rows.isin(used), "outside --within")
