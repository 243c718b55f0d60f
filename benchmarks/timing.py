"""Clocks, simulated data and the peers that shiftfit is timed against."""

import time
import warnings
from dataclasses import dataclass

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

PARAMETERS = ["gamma", "beta", "alpha"]
# Fresh data on every run, so that nothing is tuned to them.
rng = np.random.default_rng()


@dataclass
class Row:
    work: str
    peer: str
    ours: float  # seconds, or seconds for each thousand effective draws
    theirs: float
    note: str = ""

    def __str__(self):
        ratio = float(f"{self.theirs / self.ours:.3g}")
        return (
            f"| {self.work} | {self.peer} | {self.ours:.3g} | {self.theirs:.3g} | {ratio:g} | {self.note} |"
        )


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


def weibull(*shape):
    return 300 + 100 * rng.weibull(2, shape)


def table(samples):
    """Rows of samples as a frame of trials."""
    return pd.DataFrame(
        {
            "group": np.repeat(np.arange(len(samples)), [len(y) for y in samples]),
            "rt": np.concatenate(samples),
        }
    )


def scaled(function, samples, subset):
    """The time that `function` would take on all samples, from a subset of them."""
    chosen = samples[:: max(1, len(samples) // subset)]
    return timed(lambda: [function(y) for y in chosen])[0] * len(samples) / len(chosen)


def scipy_modes(samples, subset=200):
    return scaled(stats.weibull_min.fit, samples, subset)


def priors(upper=600):
    return {
        "gamma": pm.TruncatedNormal("gamma", 2, 0.5, lower=0),
        "beta": pm.HalfNormal("beta", 300),
        "alpha": pm.Uniform("alpha", 0, upper),
    }


def shifted(gamma, beta, alpha, size):
    return alpha + pm.Weibull.dist(gamma, beta, size=size)


def custom_dist_model(y):
    """What one writes without shiftfit, with the bound put in by hand."""
    with pm.Model() as model:
        pm.CustomDist("rt", *priors(y.min()).values(), dist=shifted, observed=y)
    return model


def smallest_ess(result, names=PARAMETERS):
    return min(float(ess.min()) for ess in az.ess(result.posterior.dataset[names]).data_vars.values())


def divergences(result):
    return int(result.sample_stats["diverging"].sum())
