"""One row a family: a truth, and the same distribution in SciPy."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import shiftfit as sf


@dataclass
class Row:
    distribution: object
    truth: dict
    scipy: object


FAMILIES = {
    "weibull": Row(
        sf.ShiftedWeibull,
        {"gamma": 1.8, "beta": 180.0, "alpha": 300.0},
        lambda gamma, beta, alpha: stats.weibull_min(gamma, alpha, beta),
    ),
    "lognormal": Row(
        sf.ShiftedLogNormal,
        {"mu": 5.0, "sigma": 0.6, "alpha": 300.0},
        lambda mu, sigma, alpha: stats.lognorm(sigma, alpha, np.exp(mu)),
    ),
    "wald": Row(
        sf.ShiftedWald,
        {"mu": 200.0, "lam": 400.0, "alpha": 300.0},
        lambda mu, lam, alpha: stats.invgauss(mu / lam, alpha, lam),
    ),
    "gamma": Row(
        sf.ShiftedGamma,
        {"gamma": 3.0, "beta": 60.0, "alpha": 300.0},
        lambda gamma, beta, alpha: stats.gamma(gamma, alpha, beta),
    ),
    "exgaussian": Row(
        sf.ExGaussian,
        {"sigma": 40.0, "nu": 110.0, "mu": 390.0},
        lambda sigma, nu, mu: stats.exponnorm(nu / sigma, mu, sigma),
    ),
}

every_family = pytest.mark.parametrize("family", FAMILIES)


def in_scipy(family):
    return FAMILIES[family].scipy(**FAMILIES[family].truth)
