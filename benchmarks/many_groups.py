"""`fit` through the public call, with `summary`, beside a loop over the fastest peer."""

from functools import partial

import numpy as np
import nutpie
import openturns
import pymc as pm
from timing import (
    ALIKE,
    LAWS,
    PARAMETERS,
    SAME,
    Row,
    divergences,
    each_kind_of_prior,
    fits_agree,
    in_turns,
    own_priors,
    posteriors_agree,
    quantiles,
    quantiles_of,
    rng,
    shifted,
    smallest_ess,
    summary,
    table,
    timed,
    weibull,
)

import shiftfit as sf

TITLE = "Many groups"
_PEERS_GROUPS = 400  # in each of five rounds
openturns.Log.Show(openturns.Log.NONE)


def in_openturns(samples):
    """Each sample's shape, scale and shift."""
    fit = openturns.WeibullMinFactory().buildMethodOfLikelihoodMaximization
    return np.array([fit(openturns.Sample(y[:, None])).getParameter() for y in samples]).T[[1, 0, 2]]


def beside_openturns(work, samples, kinds, **options):
    some, trials = slice(None, None, max(1, len(samples) // _PEERS_GROUPS)), table(samples)
    ours = [partial(summary, trials, priors=priors, **options) for priors in kinds.values()]
    (theirs, found), *runs = in_turns(partial(in_openturns, samples[some]), *ours)
    expected, theirs = quantiles(LAWS["weibull"](*found)), theirs * len(samples) / len(samples[some])
    for kind, (seconds, result) in zip(kinds, runs, strict=True):
        agree = fits_agree(
            quantiles_of(result, groups=some), expected, trials["rt"].std(), SAME if kind == "flat" else ALIKE
        )
        yield Row(f"{work}, {kind} priors", "OpenTURNS", seconds, theirs, agree)


def modes():
    for work, samples, checks in [
        ("Modes, 3,000 groups of 10 to 300", [weibull(n) for n in rng.integers(10, 301, 3000)], True),
        ("Modes, 10,000 groups of 32", weibull(10_000, 32), True),
        ("Modes, 312 groups of 45 to 60", [weibull(n) for n in rng.integers(45, 61, 312)], False),
        ("Modes, 1,000 groups of 1,000", weibull(1000, 1000), False),
    ]:
        yield from beside_openturns(work, samples, each_kind_of_prior(), checks=False)
        if checks:
            yield from beside_openturns("The same with intervals and checks", samples, each_kind_of_prior())
    yield from beside_openturns("A mode with its checks, one sample of 32", weibull(1, 32), {"default": None})


def posteriors():
    proper = {"default": None, "own": own_priors()}
    for n in (32, 1000):
        yield from beside_openturns(
            f"Posteriors, 300 groups of {n:,}", weibull(300, n), proper, method="quadrature"
        )


def nuts():
    """The peer is compiled once, outside the clock, and is given each group's data and bound."""
    samples = weibull(50, 64)
    with pm.Model() as model:
        y = pm.Data("y", samples[0])
        gamma, beta = pm.TruncatedNormal("gamma", 2, 0.5, lower=0), pm.HalfNormal("beta", 300, initval=100)
        alpha = pm.Deterministic("alpha", y.min() * pm.Uniform("share", initval=0.9))
        pm.CustomDist("rt", gamma, beta, alpha, dist=shifted, observed=y)
    compiled, options = (
        nutpie.compile_pymc_model(model),
        {"chains": 4, "target_accept": 0.9, "progress_bar": False},
    )
    theirs, peers = timed(lambda: [nutpie.sample(compiled.with_data(y=y), **options) for y in samples])

    def fit():
        return sf.fit(table(samples), "rt", by="group", method="nuts", priors=own_priors(), progressbar=False)

    [(ours, result)] = in_turns(fit, rounds=1)
    each = [result.isel(group=i) for i in range(len(samples))]
    agree = np.mean(list(map(partial(posteriors_agree, names=PARAMETERS), each, peers))) >= 0.9
    costs = 1000 * ours / sum(map(smallest_ess, each)), 1000 * theirs / sum(map(smallest_ess, peers))
    note = f"Divergences: {divergences(result)} and {sum(map(divergences, peers))}"
    yield Row("NUTS, 50 groups of 64: 1,000 effective draws", "nutpie", *costs, agree, note)


def leave_one_out():
    for work, samples in [
        ("300 groups of 32", weibull(300, 32)),
        ("312 groups of 45 to 60 whole ms", [weibull(n).round() for n in rng.integers(45, 61, 312)]),
        ("100 groups of 1,000", weibull(100, 1000)),
    ]:
        fit = partial(sf.fit, table(samples), "rt", by="group", method="quadrature", progressbar=False)
        result = timed(fit)[1]
        (ours, scores), (theirs, _) = in_turns(
            partial(sf.loo, result, progressbar=False), lambda: sf.summary(fit()), rounds=3
        )
        # A sound score lies about one for each parameter below the log likelihood under the truth.
        truth = LAWS["weibull"](2, 100, 300).logpdf(np.concatenate(samples).clip(300.25)).sum()
        yield Row(
            f"`loo`, {work}",
            "The fit that it scores",
            ours,
            theirs,
            0 < (truth - scores.elpd) / len(samples) < 4,
        )


def rows():
    for part in (modes, posteriors, nuts, leave_one_out):
        yield from part()
