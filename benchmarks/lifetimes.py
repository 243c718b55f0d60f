"""A fleet in counted rows, and a regression beside the same model in plain PyMC."""

import numpy as np
import pandas as pd
import pymc as pm
from timing import Row, alone, rng, timed

import shiftfit as sf

TITLE = "Lifetimes"


def inspected_fleet(units):
    """Twenty rows: ten batches, each inspected once."""
    ages = np.linspace(200, 2000, 10)
    failed = rng.binomial(units // 10, -np.expm1(-((ages / 2500) ** 2)))
    state, counts = np.repeat(["left", "right"], 10), np.append(failed, units // 10 - failed)
    return pd.DataFrame({"hours": np.tile(ages, 2), "state": state, "units": counts})


def running_fleet(units):
    """Twenty rows: ten failures, and survivors of ten ages."""
    hours = np.append(2000 * rng.random(10) ** 0.5, np.linspace(200, 2000, 10))
    counts = np.repeat([1, units // 10 - 1], 10)
    return pd.DataFrame({"hours": hours, "state": np.repeat(["F", "S"], 10), "units": counts})


def posterior(table, **options):
    result = sf.fit(table, "hours", censored="state", preset="lifetimes", method="quadrature", **options)
    return sf.summary(result)


def plain_regression(table):
    stress = (table["stress"] - table["stress"].mean()).to_numpy()
    with pm.Model():
        log_scale = pm.Flat("log_beta", initval=np.log(table["hours"].mean())) + pm.Flat("effect") * stress
        life = pm.Weibull.dist(pm.HalfFlat("gamma"), pm.math.exp(log_scale))
        pm.Censored("hours", life, lower=None, upper=1000, observed=table["hours"])
        return float(pm.find_MAP(progressbar=False)["effect"])


def regression(table):
    priors = {"gamma": "flat", "beta": "flat", "beta_effect": "flat", "alpha": 0}
    model = sf.regression(table, "hours", effects={"beta": "stress"}, event="failed", priors=priors)
    return sf.summary(sf.find_map(model)).loc["beta_effect[stress]", "map"]


def rows():
    for kind, simulate in (("running", running_fleet), ("inspected", inspected_fleet)):
        fleet = simulate(1_000_000)
        ours, _ = timed(lambda: posterior(fleet, counts="units"), repeats=7)
        work = f"A posterior of a million {kind} units in 20 rows"
        yield alone(work, ours)
    for size in (60, 20_000):
        stress = rng.integers(0, 4, size)
        life = 2000 * np.exp(-0.5 * stress) * rng.weibull(2, size)
        table = pd.DataFrame({"stress": stress, "hours": life.clip(max=1000), "failed": life < 1000})
        (ours, effect), (theirs, same) = (
            timed(lambda: fit(table), 5) for fit in (regression, plain_regression)
        )
        yield Row(
            f"A regression's mode, n = {size:,}", "`pm.find_MAP`", ours, theirs, abs(effect - same) < 1e-3
        )
