"""How wrong each estimate is, for given truths, sample sizes and priors."""

import json
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.distributions import checks
from shiftfit.inference import batches, quadrature
from shiftfit.inference.many import fit
from shiftfit.results.summary import interval_names, normal_interval, summary
from shiftfit.studies import design

_COLUMNS = {"mode": "map", "median": "median", "mean": "mean"}
_STATUSES = ["ok", "at_bound", "at_minimum", "no_mode", "unreliable", "invalid"]


def recovery(
    truths: Any,
    sizes: int | Sequence[int],
    priors: Any = None,
    *,
    family: str = "weibull",
    model: Any = None,
    estimators: str | Sequence[str] = ("mode", "median", "mean"),
    replications: int = 1000,
    ci_prob: float = 0.9,
    random_seed: Any = None,
    executor: Executor | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Simulate samples, fit them with `fit`, and measure the estimates against the truth.

    Parameters
    ----------
    truths : a dictionary with a value for each parameter, a list of those, or a dictionary of them by name.
    sizes : the sample sizes.
    priors : whatever `fit` takes as `priors` or `model`, or a dictionary of those by name. All of them are
        tried on the same samples.
    estimators : any of "mode", "median" and "mean". The last two come from quadrature.
    replications : samples for each truth and size.

    Returns
    -------
    A frame indexed by ``truth``, ``n``, ``prior``, ``estimator`` and ``parameter``. The parameter ``all`` has
    the Euclidean bias, efficiency and RMSE of Cousineau & Hélie (2013). Columns ending in ``_se`` are Monte
    Carlo errors. Errors are over the ``fitted`` samples that have an estimate; coverage and the share of each
    status are over all samples.
    """
    estimators = [estimators] if isinstance(estimators, str) else list(estimators)
    if not estimators or not set(estimators) <= set(_COLUMNS):
        raise ValueError(f"estimators must be among {', '.join(_COLUMNS)}, not {estimators}.")
    counts = list(dict.fromkeys(checks.count("A sample size", n) for n in np.atleast_1d(sizes).tolist()))
    checks.count("replications", replications, least=2)
    design.check_size(
        replications * (max(counts) + 10), f"{replications:,} samples of {max(counts):,}, with their results,"
    )
    cases = list(product(design.named_truths(truths, family).items(), counts))
    choices = design.named_priors(priors, model, family)
    methods = {name: "map" if name == "mode" else "quadrature" for name in estimators}
    options = {"by": "sample", "draws": 0, "executor": executor, "progressbar": False}

    rows = {}
    streams = np.random.default_rng(random_seed).spawn(len(cases))
    with batches.progress(len(cases) * len(choices) * replications, progressbar) as advance:
        for ((label, truth), n), rng in zip(cases, streams, strict=True):
            trials = design.as_trials(design.simulate(family, truth, (replications, n), rng))
            for prior, choice in choices.items():
                tables = {
                    method: _estimates(trials, truth, ci_prob, method=method, **options, **choice)
                    for method in dict.fromkeys(methods.values())
                }
                for estimator, method in methods.items():
                    for parameter, row in _measure(tables[method], truth, _COLUMNS[estimator]).items():
                        rows[label, n, prior, estimator, parameter] = row
                advance(replications)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(
        ["truth", "n", "prior", "estimator", "parameter"]
    )
    if (fewest := table["fitted"].min()) < replications:
        message = f"Some fits gave no estimate, up to {replications - fewest} of {replications}. See the status columns."
        warnings.warn(message, checks.DataWarning, stacklevel=2)
    return table


def _estimates(trials: Any, truth: Mapping[str, float], ci_prob: float, **options: Any) -> pd.DataFrame:
    """A row a sample, and a column for each statistic of each of the family's parameters."""
    if ci_prob not in quadrature.INTERVALS:
        options["draws"], options["random_seed"] = 500, 0
    with warnings.catch_warnings():  # the table counts what these would say
        warnings.simplefilter("ignore", (checks.DataWarning))
        result = fit(trials, "y", **options)
    roles = json.loads(result.attrs["roles"])
    if not set(truth) <= set(roles.values()):
        raise ValueError(
            f'The model is of the family "{result.attrs["family"]}", and the truth is not. Pass family=.'
        )
    table = summary(result, var_names=list(roles), ci_prob=ci_prob).rename(index=roles, level="parameter")
    low, high = (
        normal_interval(table, ci_prob) if "map" in table else (table[end] for end in interval_names(ci_prob))
    )
    return table.assign(low=low, high=high).unstack()


def _measure(table: pd.DataFrame, truth: Mapping[str, float], column: str) -> dict[str, dict[str, float]]:
    names, values = list(truth), np.array(list(truth.values()))
    errors = table[column][names].dropna().to_numpy() - values
    covered = ((table["low"][names] <= values) & (values <= table["high"][names])).to_numpy()
    statuses = table["status"].iloc[:, 0].value_counts(normalize=True).reindex(_STATUSES, fill_value=0.0)
    rows = {}
    for name, which in {
        **{name: [i] for i, name in enumerate(names)},
        "all": list(range(len(names))),
    }.items():
        true = truth.get(name, np.nan)
        accuracy = _accuracy(errors[:, which], signed=name in truth)
        coverage = covered[:, which].mean(axis=1)
        rows[name] = {
            "true": true,
            "estimate": true + accuracy["bias"],
            **accuracy,
            "coverage": coverage.mean(),
            "coverage_se": coverage.std(ddof=1) / np.sqrt(len(coverage)),
            "fitted": len(errors),
            **statuses.to_dict(),
        }
    return rows


def _accuracy(errors: np.ndarray, signed: bool) -> dict[str, float]:
    """Bias, efficiency and RMSE of rows of errors, with Monte Carlo errors by the delta method."""
    found = dict.fromkeys(
        [f"{name}{end}" for name in ("bias", "efficiency", "rmse") for end in ("", "_se")], np.nan
    )
    if len(errors) < 2:
        return found
    centre, root_count = errors.mean(axis=0), np.sqrt(len(errors))
    distance = np.linalg.norm(centre)
    found["bias"] = centre[0] if signed else distance
    found["bias_se"] = (errors @ centre).std(ddof=1) / root_count / distance if distance else 0.0
    for name, squares in (("efficiency", (errors - centre) ** 2), ("rmse", errors**2)):
        found[name] = np.sqrt(squares.sum(axis=1).mean())
        found[f"{name}_se"] = (
            squares.sum(axis=1).std(ddof=1) / root_count / (2 * found[name]) if found[name] else 0.0
        )
    return found
