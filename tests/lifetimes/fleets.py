"""Simulated tables of lives, and their likelihood written directly with SciPy."""

import numpy as np
import pandas as pd
from scipy import optimize, stats

# Maximum likelihood without a threshold.
TWO_PARAMETERS = {"priors": {"gamma": "flat", "beta": "flat", "alpha": 0}}


def fleet(units=400, shape=1.8, scale=3000.0, seed=0):
    """Units in service, with the survivors counted by age."""
    rng = np.random.default_rng(seed)
    life, age = scale * rng.weibull(shape, units), 250.0 * rng.integers(1, 9, units)
    table = pd.DataFrame({"hours": np.minimum(life, age).round(2), "state": np.where(life < age, "F", "S")})
    return table.groupby(["hours", "state"]).size().reset_index(name="units")


def one_row_each(table):
    return table.loc[table.index.repeat(table["units"])].drop(columns="units").reset_index(drop=True)


def two_causes(units=150, seed=0):
    rng = np.random.default_rng(seed)
    lives = np.array([np.full(units, 900.0), 2500 * rng.weibull(0.8, units), 800 * rng.weibull(4, units)])
    causes = np.array(["Suspended", "seal", "wear"])[lives.argmin(axis=0)]
    return pd.DataFrame({"hours": lives.min(axis=0), "mode": causes})


def log_likelihood(shape, scale, hours, failed, units=1, entry=0.0, shift=0.0):
    law = stats.weibull_min(shape, shift, scale)
    return np.sum(units * (np.where(failed, law.logpdf(hours), law.logsf(hours)) - law.logsf(entry)))


def highest(function, start):
    """The point and the height."""
    options = {"xatol": 1e-9, "fatol": 1e-11, "maxiter": 20_000, "maxfev": 20_000}
    found = optimize.minimize(lambda x: -function(*x), start, method="Nelder-Mead", options=options)
    return found.x, -found.fun


def maximum_likelihood(hours, failed, **how):
    start = [0.0, np.log(np.mean(hours))]
    logs, height = highest(lambda *x: log_likelihood(*np.exp(x), hours, failed, **how), start)
    return np.exp(logs), height
