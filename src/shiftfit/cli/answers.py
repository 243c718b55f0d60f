"""What a run says beyond the parameters: lives, reliabilities and forecasts, and whether there is a threshold."""

import argparse
import re
from typing import Any

import pandas as pd
import xarray as xr

import shiftfit as sf
from shiftfit.cli import fitting
from shiftfit.cli.account import Trials
from shiftfit.fitting.threshold import is_fixed
from shiftfit.messages import in_figures
from shiftfit.results.quantities import check_bounds
from shiftfit.results.questions import asked
from shiftfit.results.reader import Result

_QUESTIONS = "quantiles", "survival", "hazard", "remaining_at", "failures_within"
_USUAL_LIVES = [0.01, 0.1, 0.5]
_MOST_CELLS = 24  # of a regression, whose lives are given unasked
# Groups and rows, whose threshold is tested unasked: some seconds' work.
_MOST_TESTED, _MOST_ROWS = 200, 50_000
_OF_LIVES = {
    "mean": "mean life",
    "survival": "reliability at {}",
    "hazard": "failure rate at {}",
    "mean_remaining": "mean life left at {}",
    "median_remaining": "median life left at {}",
    "failures": "failures in the next {}",
}


def questions(flags: argparse.Namespace) -> dict[str, Any]:
    """The options of `quantities` that were given, checked before any work is done."""
    given = {name: _numbers(name, texts) for name in _QUESTIONS if (texts := getattr(flags, name))}
    asked(**dict.fromkeys(_QUESTIONS, ()) | given)
    check_bounds(flags.bounds, flags.ci_prob)
    if flags.at and not flags.effect:
        raise ValueError("--at sets the predictors of --effect. Without any, leave it out.")
    if flags.threshold and (flags.effect or flags.participant or flags.model):
        raise ValueError("--threshold cannot go with --effect, --participant or --model.")
    return given


def conditions(texts: list[str], trials: Trials, predictors: list[str]) -> pd.DataFrame | None:
    rows = [
        fitting.pairs(re.split(r",(?=[^,=]*=)", text), "--at", "temperature=150,voltage=150")
        for text in texts
    ]
    for row in rows:
        if row.keys() != set(map(str.lower, predictors)):
            raise ValueError(
                f"--at needs a value for each predictor, and no others: {', '.join(predictors)}."
            )
    at = pd.DataFrame([{name: row[name.lower()] for name in predictors} for row in rows])
    for name in at:
        if pd.api.types.is_numeric_dtype(trials.frame[name]):
            for text in at[name][at[name].str.fullmatch(r"[1-9]\d{0,2},\d{3}")]:
                raise ValueError(
                    f'"{text}" in --at could have a decimal or a thousands mark. Write no comma.'
                )
            numbers = _numbers("at", list(at[name].str.replace(",", ".")))
            at[name] = list(map(int, numbers)) if all(map(float.is_integer, numbers)) else numbers
    return at if rows else None


def table(
    results: dict[str, xr.DataTree], flags: argparse.Namespace, given: Any, at: Any
) -> pd.DataFrame | None:
    """A mode's and a posterior's side by side. Lives get the usual ones unasked."""
    fitted = {method: tree for method, tree in results.items() if Result(tree).parameters}
    if not fitted:
        return None
    result = Result(next(iter(fitted.values())))
    has_few_cells = not result.has_effects or len(result.cell_labels) <= _MOST_CELLS
    if not (given or at is not None or flags.bounds == "lower" or (are_lives(flags) and has_few_cells)):
        return None
    options = {"quantiles": _USUAL_LIVES if are_lives(flags) else [0.1, 0.5, 0.9]} | given
    options |= {"at": at, "bounds": flags.bounds, "ci_prob": flags.ci_prob}
    both = pd.concat([sf.quantities(tree, **options) for tree in fitted.values()], axis=1)
    both = both[(both.index.get_level_values(-1) != "sd") | (not are_lives(flags))]
    names = both.index.get_level_values(-1)
    both.insert(0, "meaning", names.map({name: _meaning(name, are_lives(flags)) for name in names.unique()}))
    return both


def are_lives(flags: argparse.Namespace) -> bool:
    """Whether the flags are a reliability engineer's."""
    engineering = flags.cause or flags.counts or flags.entry or flags.failures_within or flags.remaining_at
    return flags.preset == "lifetimes" or bool(engineering and not flags.preset)


def threshold(trials: Trials, flags: argparse.Namespace, result: Result) -> pd.DataFrame | None:
    priors = fitting.priors(flags)
    is_free = result.family.BOUNDED and not (isinstance(priors, dict) and is_fixed(priors.get("alpha")))
    is_quick = len(result.diagnostics["status"]) <= _MOST_TESTED and len(result.rows) <= _MOST_ROWS
    is_plain = flags.checks and not (flags.model or flags.contaminants or result.has_effects)
    if not (
        flags.threshold
        or (flags.preset == "lifetimes" and is_plain and is_free and is_quick and result.has_events)
    ):
        return None
    options = trials.options | {"preset": flags.preset or "lifetimes", "cores": flags.cores}
    options |= {"family": flags.family, "priors": priors, "progressbar": not flags.no_progress}
    try:
        with fitting.quiet():
            return sf.compare_threshold(trials.frame, **options)
    except ValueError as error:
        if flags.threshold:
            raise
        trials.note(f"The threshold was not tested. {error}")
        return None


def _numbers(name: str, texts: list[str]) -> list[float]:
    numbers = []
    for text in (part.strip() for each in texts for part in each.split(",")):
        percent = re.fullmatch(r"[Bb](.*)|(.*)%", text) if name == "quantiles" else None
        try:
            if re.fullmatch(r"0\d+", text):  # as in 10,000
                raise ValueError
            numbers.append(float(percent[1] or percent[2]) / 100 if percent else float(text))
        except (TypeError, ValueError):
            raise ValueError(
                f'--{name.replace("_", "-")} takes numbers, as in 500,1000, not "{text}".'
            ) from None
    return numbers


def _meaning(quantity: str, as_lives: bool) -> str:
    name, _, number = quantity.rstrip(")").partition("(")
    if not as_lives:
        return ""
    if name == "quantile":
        return f"B{100 * float(number):g} life"
    return _OF_LIVES[name].format(in_figures(float(number or 0), 6))
