"""One row a family, with what the tests need from outside shiftfit."""

from dataclasses import dataclass

import numpy as np
import pytest
from mpmath import exp, expm1, gammainc, log, ncdf, sqrt
from scipy import stats


@dataclass
class Row:
    truth: dict
    scipy: object
    exact_cdf: object  # of the elapsed time, in arbitrary precision
    far: list  # an elapsed time far into each tail


FAMILIES = {
    "weibull": Row(
        {"gamma": 1.8, "beta": 180.0, "alpha": 300.0},
        lambda gamma, beta, alpha: stats.weibull_min(gamma, alpha, beta),
        lambda x, gamma, beta: -expm1(-((x / beta) ** gamma)),
        [1e-200, 8000],
    ),
    "lognormal": Row(
        {"mu": 5.0, "sigma": 0.6, "alpha": 300.0},
        lambda mu, sigma, alpha: stats.lognorm(sigma, alpha, np.exp(mu)),
        lambda x, mu, sigma: ncdf((log(x) - mu) / sigma),
        [1e-9, 1e13],
    ),
    "wald": Row(
        {"mu": 200.0, "lam": 400.0, "alpha": 300.0},
        lambda mu, lam, alpha: stats.invgauss(mu / lam, alpha, lam),
        lambda x, mu, lam: sum(
            exp((1 - s) * lam / mu) * ncdf(s * sqrt(lam / x) * (x / mu - s)) for s in (1, -1)
        ),
        [0.2, 2e5],
    ),
    "gamma": Row(
        {"gamma": 3.0, "beta": 60.0, "alpha": 300.0},
        lambda gamma, beta, alpha: stats.gamma(gamma, alpha, beta),
        lambda x, gamma, beta: gammainc(gamma, 0, x / beta, regularized=True),
        [1e-120, 6e4],
    ),
    "exgaussian": Row(
        {"sigma": 40.0, "nu": 110.0, "mu": 390.0},
        lambda sigma, nu, mu: stats.exponnorm(nu / sigma, mu, sigma),
        lambda x, s, nu: ncdf(x / s) - exp(s**2 / (2 * nu**2) - x / nu) * ncdf(x / s - s / nu),
        [-1700, 1e5],
    ),
}

every_family = pytest.mark.parametrize("family", FAMILIES)


def in_scipy(family):
    return FAMILIES[family].scipy(**FAMILIES[family].truth)
