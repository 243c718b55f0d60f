"""`compare_threshold`: do lives start at 0, or only after a threshold?"""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from shiftfit import families
from shiftfit.fitting.fit import fit
from shiftfit.messages import DataWarning
from shiftfit.results.reader import Result
from shiftfit.results.summary import index_of

THRESHOLD, NO_THRESHOLD, UNDECIDED = "threshold", "no threshold", "undecided"
# Jeffreys' ratios for strong and for substantial evidence. The first can do without a likelihood ratio.
_STRONG, _SUBSTANTIAL, _SIGNIFICANT = 10.0, 3.0, 0.05
_EVEN = 1.5  # odds that are not worth a number
ANYWHERE = "Threshold(origin, first, sd)"
_INTEGRATED: dict[str, Any] = {"method": "quadrature", "draws": 0, "checks": False}
_NO_GAIN = 1e-6  # in log likelihood: both fits have no threshold


def compare_threshold(
    data: Any,
    column: Any = None,
    *,
    family: str = "weibull",
    preset: str | None = "lifetimes",
    priors: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """The family without a shift against the family with one, for each group. Options are those of `fit`.

    ``evidence_ratio`` is the Bayes factor for a threshold, anywhere from 0 to the data unless `priors` gives
    ``alpha`` another prior. ``likelihood_ratio`` is twice the gain in maximum log likelihood, and has its
    ``p_value``. The ``verdict`` is "threshold", "no threshold" or "undecided", and ``reason`` says it in words.
    """
    law = families.get(family)
    if not law.BOUNDED:
        raise ValueError(f"The {law.IN_WORDS} has no threshold to test.")
    if unknown := options.keys() & {"model", "method", "checks", "draws"}:
        raise TypeError(f'compare_threshold has no option "{unknown.pop()}".')
    given = dict.fromkeys(law.LABELS, "flat") if priors == "flat" else priors or {}
    if not isinstance(given, Mapping) or is_fixed(given.get("alpha")):
        raise ValueError(
            "priors must be a dictionary that leaves alpha free, or there is no threshold to test."
        )
    flat = {name: given[name] if is_fixed(given.get(name)) else "flat" for name in law.LABELS}
    run = partial(fit, data, column, family=family, preset=preset, **options)

    has_evidence = "flat" not in map(str.lower, map(str, given.values()))
    with warnings.catch_warnings():
        first = Result(
            run(priors={**given, "alpha": 0}, **_INTEGRATED if has_evidence else {"checks": False})
        )
        warnings.simplefilter("ignore", DataWarning)  # the first has said all that matters of the table
        log_ratio = gain = np.full(len(first.diagnostics["status"]), np.nan)
        if has_evidence:
            with_one = Result(run(priors={"alpha": ANYWHERE, **given}, **_INTEGRATED))
            log_ratio = np.subtract(
                *(each.diagnostics.get("log_evidence", gain) for each in (with_one, first))
            )
            log_ratio = np.where(first.tally.get("n_events", 1) > 0, log_ratio, np.nan)
        with suppress(ValueError):  # one sample with too few values for flat priors
            gain = np.subtract(*(_highest(run(priors=flat | {"alpha": each})) for each in ("HalfFlat()", 0)))
    statistic = 2 * gain * (gain > _NO_GAIN) + 0.0
    p_value = chdtrc(1, statistic)
    with np.errstate(over="ignore"):
        ratio = np.exp(log_ratio)
    verdicts = list(map(_verdict, ratio, p_value))
    columns = {
        "verdict": verdicts,
        "evidence_ratio": ratio,
        "likelihood_ratio": statistic,
        "p_value": p_value,
    }
    index = index_of(first.group_labels, ["all"], "group")
    table = pd.DataFrame(columns, index.droplevel(-1) if first.by else index)
    return table.assign(reason=list(map(_in_words, verdicts, ratio, p_value)))


def _highest(mode: Any) -> np.ndarray:
    """Each group's log likelihood at its peak. There is none where it rises without limit to the smallest value."""
    diagnostics = Result(mode).diagnostics
    return np.where(np.isin(diagnostics["status"], ["ok", "at_bound"]), diagnostics["log_likelihood"], np.nan)


def is_fixed(prior: Any) -> bool:
    return isinstance(prior, Real) or (
        isinstance(prior, str) and not np.isnan(pd.to_numeric(prior, "coerce"))
    )


def _verdict(ratio: float, p_value: float) -> str:
    """Where the lives are all alike, a prior on the shape can sway the evidence. So both tests must agree."""
    if (p_value < _SIGNIFICANT and not ratio < _SUBSTANTIAL) or (np.isnan(p_value) and ratio >= _STRONG):
        return THRESHOLD
    return NO_THRESHOLD if ratio <= 1 / _SUBSTANTIAL and not p_value < _SIGNIFICANT else UNDECIDED


def _in_words(verdict: str, ratio: float, p_value: float) -> str:
    opening = {
        THRESHOLD: "There is a threshold, before which nothing fails.",
        NO_THRESHOLD: "There is no sign of a threshold, and two parameters will do.",
        UNDECIDED: "The data cannot tell whether there is a threshold. Assuming none is the cautious choice.",
    }[verdict]
    with np.errstate(divide="ignore"):
        odds = max(ratio, np.divide(1, ratio))
    size = f"{float(f'{odds:.2g}'):,.{int(odds < 10)}f}" if odds < 1e6 else "over a million"
    leaning = f"{size} to 1 {'for' if ratio > 1 else 'against'} one" if odds >= _EVEN else "about even"
    evidence = f"The evidence is {leaning}." * (not np.isnan(ratio))
    chance = f"p = {p_value:.2g}" if p_value > 1e-6 else "p < 0.000001"
    no_ratio = "The likelihood has no peak, so it gives no ratio."
    test = no_ratio if np.isnan(p_value) else f"The likelihood ratio gives {chance}."
    return " ".join(filter(None, [opening, evidence, test]))
