"""`fit` through the public call, with `summary`, beside a loop over each peer."""

import subprocess
import sys

import pymc as pm
import surpyval
from timing import Row, custom_dist_model, divergences, rng, scipy_modes, smallest_ess, table, timed, weibull

import shiftfit as sf

_START = "import numpy as np; y = 300 + 100 * np.random.default_rng().weibull(2, 32)\n"
_OUR_PROCESS = _START + "import shiftfit as sf; sf.summary(sf.fit(y))"
_THEIR_PROCESS = (
    _START
    + """import pymc as pm
with pm.Model():
    priors = pm.TruncatedNormal("gamma", 2, 0.5, lower=0), pm.HalfNormal("beta", 300), pm.Uniform("alpha", 0, y.min())
    pm.CustomDist("rt", *priors, dist=lambda g, b, a, size: a + pm.Weibull.dist(g, b, size=size), observed=y)
    pm.find_MAP(progressbar=False, jitter=False, return_inferencedata=True)"""
)


def own_priors():
    return {
        "gamma": pm.TruncatedNormal.dist(2, 0.5, lower=0),
        "beta": pm.HalfNormal.dist(300),
        "alpha": pm.Uniform.dist(0, 600),
    }


def fit(samples, repeats=3, **options):
    """The time of a warm call, and a note of what the first call added."""
    trials = table(samples)
    first, _ = timed(lambda: sf.summary(sf.fit(trials, "rt", by="group", progressbar=False, **options)))
    warm, found = timed(
        lambda: sf.summary(sf.fit(trials, "rt", by="group", progressbar=False, **options)), repeats
    )
    return warm, f"first call {max(first - warm, 0):+.1f} s", found


def modes():
    ragged = [weibull(n) for n in rng.integers(10, 300, 3000)]
    for work, samples, priors in [
        ("10,000 groups of 32", weibull(10_000, 32), None),
        ("10,000 groups of 32, flat priors", weibull(10_000, 32), "flat"),
        ("10,000 groups of 32, own priors", weibull(10_000, 32), own_priors()),
        ("1,000 groups of 1,000", weibull(1000, 1000), None),
        ("3,000 groups of 10 to 300", ragged, None),
    ]:
        ours, note, _ = fit(samples, priors=priors, checks=False)
        yield Row(f"Modes, {work}", "SciPy", ours, theirs := scipy_modes(samples), note)
        if priors is None:
            yield Row("The same with intervals and checks", "SciPy", fit(samples)[0], theirs)
    samples = weibull(30, 32)
    ours, _ = timed(lambda: sf.summary(sf.fit(weibull(32), priors=own_priors())), 30)
    yield Row("A second `fit` of one sample", "SciPy", ours, scipy_modes(samples) / len(samples))
    times = [
        timed(lambda: subprocess.run([sys.executable, "-c", code], check=True), 3)[0]
        for code in (_OUR_PROCESS, _THEIR_PROCESS)
    ]
    yield Row("The first `fit` of a process, cache warm", "`pm.find_MAP`", *times)


def quadrature():
    samples = weibull(300, 32)
    ours, note, found = fit(samples, method="quadrature")
    times = []
    for y in samples[:12]:
        # surpyval calls the scale alpha, the shape beta and the shift gamma.
        priors = {"alpha": surpyval.prior.between(50, 250), "beta": surpyval.prior.between(1.2, 3.5)}
        priors["gamma"] = surpyval.prior.uniform(200, y.min())
        try:
            times.append(timed(lambda: surpyval.Weibull.fit_bayes(y, offset=True, priors=priors))[0])
        except ValueError:  # it refuses some samples
            continue
    note += f"; refused: {(found['status'] != 'ok').sum() // 3} of 300, and {12 - len(times)} of 12"
    yield Row("Quadrature, 300 groups of 32", "surpyval", ours, 300 * sum(times) / len(times), note)


def nuts():
    samples = weibull(50, 64)
    options = {"method": "nuts", "priors": own_priors(), "progressbar": False}
    ours, result = timed(lambda: sf.fit(table(samples), "rt", by="group", **options))
    more, found = timed(lambda: sf.summary(result))
    effective = found["ess_bulk"].groupby("group").min().sum()
    theirs, peers = timed(lambda: [pm.sample(model=custom_dist_model(y), quiet=True) for y in samples[:6]])
    note = f"with compilation; divergent: {divergences(result) / 2000:.3f}% and "
    note += f"{100 * sum(map(divergences, peers)) / sum(peer.sample_stats['diverging'].size for peer in peers):.2f}%"
    costs = 1000 * (ours + more) / effective, 1000 * theirs / sum(map(smallest_ess, peers))
    yield Row("NUTS, 50 groups of 64: 1,000 effective draws", "`pm.sample`", *costs, note)


def rows():
    yield from modes()
    yield from quadrature()
    yield from nuts()
