"""How wrong each estimate is, for given truths, sample sizes and priors."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from shiftfit import waits
from shiftfit.data.groups import Groups
from shiftfit.fitting import sampling_options
from shiftfit.fitting.groups import fit_groups
from shiftfit.messages import check_count, warn
from shiftfit.results.reader import Result
from shiftfit.results.summary import summary, with_interval
from shiftfit.solvers import statistics
from shiftfit.studies import design

_COLUMNS = {"mode": "map", "median": "median", "mean": "mean"}
_STATUSES = ["ok", "at_bound", "at_minimum", "no_mode", "failed", "unreliable", "invalid"]
_VALUES_A_RESULT = 10  # the memory that a sample's result takes, in values


def recovery(
    truths: Any,
    sizes: int | Sequence[int],
    priors: Any = None,
    *,
    family: str = "weibull",
    preset: str | None = None,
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
    preset : whose priors stand in for those not given.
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
    counts = list(dict.fromkeys(check_count("A sample size", n) for n in np.atleast_1d(sizes).tolist()))
    check_count("replications", replications, least=2)
    values = replications * (max(counts) + _VALUES_A_RESULT)
    design.check_size(values, f"{replications:,} samples of {max(counts):,}, with their results,")
    cases = list(product(design.named_truths(truths, family).items(), counts))
    declarations = design.named_priors(priors, model, family, preset)
    methods = {name: "map" if name == "mode" else "quadrature" for name in estimators}

    rows, streams = {}, np.random.default_rng(random_seed).spawn(len(cases))
    total = len(cases) * len(declarations) * replications
    with waits.doing("", progressbar), waits.progress("Fitting samples", total, progressbar) as advance:
        for ((label, truth), n), rng in zip(cases, streams, strict=True):
            samples = design.simulate(family, truth, (replications, n), rng)
            for prior, declaration in declarations.items():
                fit = partial(_estimates, samples, truth, ci_prob, declaration, executor)
                tables = {method: fit(method) for method in set(methods.values())}
                for estimator, method in methods.items():
                    for parameter, row in _measure(tables[method], truth, _COLUMNS[estimator]).items():
                        rows[label, n, prior, estimator, parameter] = row
                advance(replications)
    table = pd.DataFrame.from_dict(rows, orient="index")
    if failed := replications - table["fitted"].min():
        warn(f"Some fits gave no estimate, up to {failed} of {replications}. See the status columns.")
    return table.rename_axis(["truth", "n", "prior", "estimator", "parameter"])


def _estimates(
    samples: Groups, truth: Mapping[str, float], ci_prob: float, declared: Any, executor: Any, method: str
) -> pd.DataFrame:
    """A row a sample, and a column for each statistic of each of the family's parameters."""
    options = sampling_options.checked(
        method, len(samples), draws=0 if ci_prob in statistics.INTERVALS else None
    )
    result = fit_groups(samples, declared, method, options, 0, executor, with_intervals=True)
    if not set(truth) <= set((roles := Result(result).roles).values()):
        raise ValueError(f"The model is a {Result(result).family.NAME}, and the truth is not. Pass family=.")
    table = summary(result, var_names=list(roles), ci_prob=ci_prob).rename(index=roles, level="parameter")
    return with_interval(table, ci_prob).unstack()


def _measure(table: pd.DataFrame, truth: Mapping[str, float], column: str) -> dict[str, dict[str, float]]:
    names, values = list(truth), np.array(list(truth.values()))
    errors = table[column][names].dropna().to_numpy() - values
    covered = ((table["low"][names] <= values) & (values <= table["high"][names])).to_numpy()
    statuses = table["status"].iloc[:, 0].value_counts(normalize=True).reindex(_STATUSES, fill_value=0.0)
    rows = {}
    for name, which in [*((name, [i]) for i, name in enumerate(names)), ("all", list(range(len(names))))]:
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
    measures = {f"{name}{end}": np.nan for name in ("bias", "efficiency", "rmse") for end in ("", "_se")}
    if len(errors) < 2:
        return measures
    centre, root_count = errors.mean(axis=0), np.sqrt(len(errors))
    distance = np.linalg.norm(centre)
    measures["bias"] = centre[0] if signed else distance
    measures["bias_se"] = (errors @ centre).std(ddof=1) / root_count / distance if distance else 0.0
    for name, deviations in (("efficiency", errors - centre), ("rmse", errors)):
        squares = (deviations**2).sum(axis=1)
        size = measures[name] = np.sqrt(squares.mean())
        measures[f"{name}_se"] = squares.std(ddof=1) / root_count / (2 * size) if size else 0.0
    return measures
