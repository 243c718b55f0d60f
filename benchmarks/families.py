"""Each family and each kind of observation, and comparing the families."""

import arviz as az
import numpy as np
import pymc as pm
import surpyval
from scipy import stats
from timing import Row, rng, scaled, table, timed, weibull

import shiftfit as sf

# A population in SciPy, and surpyval's name for the family.
FAMILIES = {
    "weibull": (stats.weibull_min(2, 300, 100), surpyval.Weibull),
    "lognormal": (stats.lognorm(0.5, 300, 150), surpyval.LogNormal),
    "wald": (stats.invgauss(0.4, 300, 500), None),
    "gamma": (stats.gamma(3, 300, 60), surpyval.Gamma),
    "exgaussian": (stats.exponnorm(2.5, 390, 40), None),
}


def quietly(function):
    def call(y):
        try:
            function(y)
        except (ValueError, RuntimeError):  # a refusal still took the peer's time
            return

    return call


def modes(family, censored):
    population, in_surpyval = FAMILIES[family]
    deadline = population.ppf(0.8) if censored else np.inf
    samples = np.minimum(population.rvs((10_000, 32), random_state=rng), deadline)
    trials = table(samples)
    options = {"family": family, "priors": "flat", "censored": trials["rt"] == deadline, "progressbar": False}
    options["checks"] = False
    first, _ = timed(lambda: sf.fit(trials, "rt", by="group", **options))
    ours, _ = timed(lambda: sf.summary(sf.fit(trials, "rt", by="group", **options)))
    peers = {
        "SciPy": lambda y: population.dist.fit(
            stats.CensoredData.right_censored(y, y == deadline) if censored else y
        )
    }
    if in_surpyval is not None:
        peers["surpyval"] = lambda y: in_surpyval.fit(y, c=(y == deadline).astype(int), offset=True)
    theirs, peer = min((scaled(quietly(fit), samples, 15), name) for name, fit in peers.items())
    work = f"Modes, 10,000 groups of 32: {family}{', censored' if censored else ''}"
    return Row(work, peer, ours, theirs, f"first call {max(first - ours, 0):+.1f} s")


def by_hand(family, y):
    with pm.Model():
        if family == "exgaussian":
            pm.ExGaussian(
                "rt",
                pm.Normal("mu", 400, 200),
                pm.HalfNormal("sigma", 100),
                nu=pm.HalfNormal("nu", 300),
                observed=y,
            )
        else:
            shape, scale = pm.LogNormal("shape", 0.7, 0.5), pm.HalfNormal("scale", 300)
            elapsed = {
                "weibull": lambda a, b, size: pm.Weibull.dist(a, b, size=size),
                "lognormal": lambda a, b, size: pm.LogNormal.dist(pm.math.log(b), 1 / a, size=size),
                "wald": lambda a, b, size: pm.Wald.dist(b, a * b, size=size),
                "gamma": lambda a, b, size: pm.Gamma.dist(a, 1 / b, size=size),
            }[family]
            alpha = pm.Uniform("alpha", 0, y.min())
            pm.CustomDist(
                "rt", shape, scale, alpha, dist=lambda a, b, c, size: c + elapsed(a, b, size), observed=y
            )
        result = pm.sample(quiet=True)
        pm.compute_log_likelihood(result, progressbar=False)
    return az.loo(result)


def comparison():
    """The design of Rouder et al. (2005), simulated: 312 cells of 55 whole milliseconds."""
    samples = FAMILIES["exgaussian"][0].rvs((312, 55), random_state=rng).round()
    trials = table(samples)

    def compare():
        options = {"by": "group", "method": "quadrature", "progressbar": False}
        return sf.compare({family: sf.fit(trials, "rt", family=family, **options) for family in FAMILIES})

    first, _ = timed(compare)
    ours, _ = timed(compare)
    theirs = scaled(lambda y: [by_hand(family, y) for family in FAMILIES], samples, 1)
    return Row(
        "Comparing 5 families in 312 cells of 55",
        "`pm.sample`, `az.loo`",
        ours,
        theirs,
        f"first call {max(first - ours, 0):+.0f} s",
    )


def rounded_and_trimmed():
    """surpyval takes rounded values as intervals, and trimming as truncation."""
    samples = weibull(2000, 32).round()
    yield special("rounded", samples, {"resolution": 1}, lambda y: {"xl": y - 0.5, "xr": y + 0.5})
    samples = np.array([y[y < 450][:32] for y in weibull(2000, 64)])
    yield special("trimmed", samples, {"within": (None, 450)}, lambda y: {"x": y, "tr": 450})


def special(kind, samples, options, for_surpyval):
    ours, _ = timed(lambda: sf.summary(sf.fit(table(samples), "rt", by="group", checks=False, **options)), 3)
    theirs = scaled(quietly(lambda y: surpyval.Weibull.fit(**for_surpyval(y), offset=True)), samples, 10)
    return Row(f"Modes, 2,000 groups of 32: weibull, {kind}", "surpyval", ours, theirs)


def contaminants():
    samples = np.hstack([weibull(300, 196), rng.uniform(0, 300, (300, 4))])

    def fit():
        return sf.summary(sf.fit(table(samples), "rt", by="group", contaminants=True, checks=False))

    def peer(y):
        with pm.Model():
            priors = {
                "gamma": pm.LogNormal("gamma", 0.7, 0.3),
                "beta": pm.HalfNormal("beta", 300),
                "alpha": pm.Normal("alpha", 300, 100),
            }
            parts = [sf.ShiftedWeibull.dist(**priors), pm.Uniform.dist(y.min(), y.max())]
            pm.Mixture("rt", pm.Dirichlet("shares", [60, 1.5]), parts, observed=y)
            pm.find_MAP(progressbar=False, jitter=False, return_inferencedata=True)

    timed(lambda: (fit(), peer(samples[0])))
    return Row(
        "Modes with contaminants, 300 groups of 200", "`pm.find_MAP`", timed(fit)[0], scaled(peer, samples, 2)
    )


def rows():
    for family in FAMILIES:
        for censored in (False, True):
            yield modes(family, censored)
    yield from rounded_and_trimmed()
    yield contaminants()
    yield comparison()
