"""Each family beside its fastest peer, and each kind of observation beside exact values."""

import time
from functools import partial

import numpy as np
import openturns
import surpyval
from scipy import stats
from timing import (
    ALIKE,
    LAWS,
    SAME,
    Row,
    each_kind_of_prior,
    fits_agree,
    in_turns,
    quantiles,
    quantiles_of,
    rng,
    summary,
    table,
    timed,
)

TITLE = "Kinds of observation, and families"
TRUTHS = {
    "weibull": {"gamma": 2, "beta": 100, "alpha": 300},
    "lognormal": {"mu": 5, "sigma": 0.5, "alpha": 300},
    "wald": {"mu": 200, "lam": 500, "alpha": 300},
    "gamma": {"gamma": 3, "beta": 60, "alpha": 300},
    "exgaussian": {"sigma": 40, "nu": 100, "mu": 390},
}
_IN_SURPYVAL = {"weibull": surpyval.Weibull, "lognormal": surpyval.LogNormal, "gamma": surpyval.Gamma}
_LEAST_GROUPS, _LEAST_SECONDS = 30, 2.0  # that a peer is timed on


def peers(family, truth, deadline):
    """Each fits one sample and gives its quantiles. SciPy starts at the truth."""
    *shapes, loc, scale = truth.args

    def in_scipy(y):
        data = stats.CensoredData.right_censored(y, y == deadline) if deadline < np.inf else y
        return truth.dist(*truth.dist.fit(data, *shapes, loc=loc, scale=scale))

    def in_surpyval(y):
        return Quantiles(_IN_SURPYVAL[family].fit(y, c=(y == deadline).astype(int), offset=True).qf)

    def in_openturns(y):
        fitted = openturns.LogNormalFactory().buildMethodOfLocalLikelihoodMaximization(
            openturns.Sample(y[:, None])
        )
        return Quantiles(lambda p: fitted.computeQuantile(p))

    found = {"SciPy": in_scipy} | ({"surpyval": in_surpyval} if family in _IN_SURPYVAL else {})
    return found | ({"OpenTURNS": in_openturns} if family == "lognormal" and deadline == np.inf else {})


class Quantiles:
    def __init__(self, function):
        self.ppf = lambda probabilities: np.reshape(function(probabilities.ravel()), probabilities.shape)


def for_a_while(fit, samples):
    """The time that all samples would take, and the quantiles of those that were fitted. A refusal takes time too."""
    laws, began = [], time.perf_counter()
    while len(laws) < _LEAST_GROUPS or (
        time.perf_counter() - began < _LEAST_SECONDS and len(laws) < len(samples)
    ):
        try:
            laws.append(timed(partial(fit, samples[len(laws)]))[1])
        except (ValueError, RuntimeError, TypeError):
            laws.append(Quantiles(lambda p: p * np.nan))
    return (time.perf_counter() - began) * len(samples) / len(laws), np.hstack(list(map(quantiles, laws)))


def beside_peers(family, is_censored):
    truth = LAWS[family](**TRUTHS[family])
    deadline = truth.ppf(0.8) if is_censored else np.inf
    trials = table(samples := np.minimum(truth.rvs((2000, 64), random_state=rng), deadline))
    options = {"family": family, "priors": "flat", "censored": trials["rt"] == deadline, "checks": False}
    [(ours, found)], rows = in_turns(partial(summary, trials, **options), rounds=3), []
    for name, fit in peers(family, truth, deadline).items():
        theirs, expected = for_a_while(fit, samples)
        agree = fits_agree(quantiles_of(found, family, slice(expected.shape[1])), expected, truth.std(), SAME)
        rows.append(
            Row(f"Modes, 2,000 groups of 64: {family}{', censored' * is_censored}", name, ours, theirs, agree)
        )
    return min(rows, key=lambda row: (not row.agree, row.theirs))


def beside_exact_values(family, kind, priors):
    """They agree if over all groups they find the same distribution."""
    truth = LAWS[family](**TRUTHS[family])
    fit = partial(summary, family=family, priors=priors, checks=False)

    def compared(work, samples, others):
        (theirs, exact), *runs = in_turns(partial(fit, table(samples)), *others.values(), rounds=3)
        for name, (ours, found) in zip(others, runs, strict=True):
            typical = (
                np.nanmedian(quantiles_of(each, family), axis=1, keepdims=True) for each in (found, exact)
            )
            yield Row(
                f"{work}, {kind} priors: {name}",
                "Exact values",
                ours,
                theirs,
                fits_agree(*typical, truth.std(), ALIKE),
            )

    samples, limits = truth.rvs((2000, 64), random_state=rng), truth.ppf(rng.uniform(0.3, 1, (2000, 64)))
    kept, window = truth.ppf(rng.uniform(0, 0.98, samples.shape)), (200, truth.ppf(0.98))
    others = {
        "rounded": partial(fit, table(samples.round()), resolution=1),
        "censored at many times": partial(
            fit, table(np.minimum(samples, limits)), censored=(samples > limits).ravel()
        ),
        "trimmed": partial(fit, table(kept), within=window),
    }
    yield from compared(f"2,000 {family} groups of 64", samples, others)
    if family == "weibull":
        samples = truth.rvs((300, 200), random_state=rng)
        guessed = table(np.hstack([samples[:, 4:], rng.uniform(0, 300, (300, 4))]))
        yield from compared(
            "300 groups of 200", samples, {"contaminants": partial(fit, guessed, contaminants=True)}
        )


def rows():
    for kind, priors in each_kind_of_prior().items():
        yield from beside_exact_values("weibull", kind, priors)
    for family in list(TRUTHS)[1:]:
        yield from beside_exact_values(family, "default", None)
    for family in TRUTHS:
        for is_censored in (False, True):
            yield beside_peers(family, is_censored)
