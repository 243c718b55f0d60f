"""Clocks, simulated data, and the test of whether two sides reached one answer."""

import time
import warnings
from dataclasses import dataclass

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import shiftfit as sf

PARAMETERS = ["gamma", "beta", "alpha"]
# Fresh data on every run, so that nothing is tuned to them.
rng = np.random.default_rng()
LAWS = {
    "weibull": lambda gamma, beta, alpha: stats.weibull_min(gamma, alpha, beta),
    "lognormal": lambda mu, sigma, alpha: stats.lognorm(sigma, alpha, np.exp(mu)),
    "wald": lambda mu, lam, alpha: stats.invgauss(mu / lam, alpha, lam),
    "gamma": lambda gamma, beta, alpha: stats.gamma(gamma, alpha, beta),
    "exgaussian": lambda sigma, nu, mu: stats.exponnorm(nu / sigma, mu, sigma),
}
_PROBABILITIES = np.array([[0.1], [0.5], [0.7]])
# Two fits agree if those quantiles do in this share of groups: in sds of the data, as one estimator or as two.
_SHARE, SAME, ALIKE = 0.9, 0.01, 0.2


@dataclass
class Row:
    work: str
    peer: str
    ours: float  # seconds, or seconds for each thousand effective draws
    theirs: float
    agree: bool
    note: str = ""

    def __str__(self):
        ratio = f"{float(f'{self.theirs / self.ours:.3g}'):g}" if self.agree else "–"
        note = self.note if self.agree or not self.peer else f"The answers differ. {self.note}"
        theirs = f"{self.theirs:.3g}" if self.peer else ""
        return f"| {self.work} | {self.peer} | {self.ours:.3g} | {theirs} | {ratio} | {note} |"


def alone(work, seconds):
    return Row(work, "", seconds, np.nan, False)


def timed(function, repeats=1):
    """The median time of some calls, and the last result."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = function()
        times.append(time.perf_counter() - began)
    return float(np.median(times)), result


def in_turns(*functions, rounds=5, repeats=1):
    """Each one's median time and last result, after a first call. Taking turns evens out a busy machine."""
    [timed(function) for function in functions]
    runs = [[timed(function, repeats) for function in functions] for _ in range(rounds)]
    return [(np.median([seconds for seconds, _ in each]), each[-1][1]) for each in zip(*runs, strict=True)]


def weibull(*shape):
    return 300 + 100 * rng.weibull(2, shape)


def table(samples):
    """Rows of samples as a frame of trials."""
    sizes = [len(y) for y in samples]
    return pd.DataFrame({"group": np.repeat(np.arange(len(samples)), sizes), "rt": np.concatenate(samples)})


def summary(trials, **options):
    return sf.summary(sf.fit(trials, "rt", by="group", progressbar=False, **options))


def quantiles(law):
    with np.errstate(all="ignore"):
        return law.ppf(_PROBABILITIES)


def quantiles_of(found, family="weibull", groups=slice(None)):
    """Of the distributions in a summary, as (quantile, group)."""
    estimates = (
        found["map" if "map" in found else "median"].unstack().drop(columns="contaminants", errors="ignore")
    )
    return quantiles(LAWS[family](**{name: each.to_numpy()[groups] for name, each in estimates.items()}))


def fits_agree(ours, theirs, sd, tolerance):
    """Groups in which shiftfit finds that there is no mode are passed over."""
    distances = np.abs(ours - theirs).max(axis=0)[~np.isnan(ours).any(axis=0)]
    return np.mean(distances < tolerance * sd) >= _SHARE


def posteriors_agree(ours, theirs, names, sds=0.25):
    """Whether every mean is within so many posterior sds, and the peer's chains have mixed."""
    first, second = (result.posterior.dataset[names] for result in (ours, theirs))
    distances = abs(
        first.mean(["chain", "draw"]).to_dataarray() - second.mean(["chain", "draw"]).to_dataarray()
    )
    are_near = (distances / first.std(["chain", "draw"]).to_dataarray()).max() < sds
    return bool(are_near and az.rhat(second).to_dataarray().max() < 1.05)


def own_priors(upper=600):
    return {
        "gamma": pm.TruncatedNormal.dist(2, 0.5, lower=0),
        "beta": pm.HalfNormal.dist(300),
        "alpha": pm.Uniform.dist(0, upper),
    }


def each_kind_of_prior():
    return {"default": None, "flat": "flat", "own": own_priors()}


def declared(upper=600, start=None):
    model = pm.modelcontext(None)
    return {
        name: model.register_rv(prior, name, initval=start if name == "alpha" else None)
        for name, prior in own_priors(upper).items()
    }


def shifted(gamma, beta, alpha, size):
    return alpha + pm.Weibull.dist(gamma, beta, size=size)


def custom_dist_model(y):
    """What one writes without shiftfit: the bound is put in by hand, and the shift starts near it."""
    with pm.Model() as model:
        pm.CustomDist("rt", *declared(y.min(), y.min() - y.std() / 2).values(), dist=shifted, observed=y)
    return model


def smallest_ess(result, names=PARAMETERS):
    return min(float(ess.min()) for ess in az.ess(result.posterior.dataset[names]).data_vars.values())


def divergences(result):
    return int(result.sample_stats["diverging"].sum())
