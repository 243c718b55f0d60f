"""`compare_threshold`: do lives start at 0, or only after a threshold?"""

import warnings
from collections.abc import Mapping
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
_ANYWHERE = "Threshold(origin, first, sd)"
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

    integrate = partial(run, method="quadrature", draws=0, checks=False)
    with warnings.catch_warnings():  # what the checks say of these fits is beside the point
        warnings.filterwarnings("ignore", "A check failed|The ", DataWarning)
        without = Result(run(priors=flat | {"alpha": 0}))
        warnings.simplefilter("ignore", DataWarning)
        with_one = Result(run(priors=flat | {"alpha": "HalfFlat()"}))
        log_ratio = np.full(len(without.diagnostics["status"]), np.nan)
        if "flat" not in map(str.lower, map(str, given.values())):
            three, two = (
                Result(integrate(priors=each)).diagnostics.get("log_evidence", log_ratio)
                for each in ({"alpha": _ANYWHERE, **given}, {**given, "alpha": 0})
            )
            log_ratio = three - two

    # Where the likelihood rises without limit to the smallest value, there is no ratio.
    has_peaks = np.all(
        [np.isin(each.diagnostics["status"], ["ok", "at_bound"]) for each in (with_one, without)], 0
    )
    gain = np.where(
        has_peaks, with_one.diagnostics["log_likelihood"] - without.diagnostics["log_likelihood"], np.nan
    )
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
    index = index_of(without.group_labels, ["all"], "group")
    table = pd.DataFrame(columns, index.droplevel(-1) if without.by else index)
    return table.assign(reason=list(map(_in_words, verdicts, ratio, p_value)))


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
    evidence = f"The evidence is {size} to 1 {'for' if ratio > 1 else 'against'} one." * (not np.isnan(ratio))
    chance = f"p = {p_value:.2g}" if p_value > 1e-6 else "p < 0.000001"
    no_ratio = "The likelihood has no peak, so it gives no ratio."
    test = no_ratio if np.isnan(p_value) else f"The likelihood ratio gives {chance}."
    return " ".join(filter(None, [opening, evidence, test]))
