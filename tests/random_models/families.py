"""The families in NumPy. Each function takes the time past the shift, which is positive if there is a bound."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


@dataclass(frozen=True)
class Family:
    """`log_survival` keeps its relative precision near 0, so that it also gives the left tail."""

    class_name: str
    parameters: tuple
    log_density: Callable
    log_survival: Callable
    in_scipy: Callable
    truth: Callable  # of (scale, j_shaped, rng): parameters to simulate from
    in_data_units: tuple
    shift: str = "alpha"
    bounded: bool = True


def log1mexp(x):
    return np.log(-np.expm1(np.minimum(x, 0)))


def _weibull_density(t, gamma, beta):
    log_z = np.log(t / beta)
    return np.log(gamma / beta) + (gamma - 1) * log_z - np.exp(gamma * log_z)


def _lognormal_density(t, mu, sigma):
    log_t = np.log(t)
    return -0.5 * ((log_t - mu) / sigma) ** 2 - log_t - (np.log(sigma) + _LOG_ROOT_TWO_PI)


def _wald_survival(t, mu, lam):
    root = np.sqrt(lam / t)
    early, late = root * (t / mu - 1), root * (t / mu + 1)
    reflected = np.log(special.erfcx(late / np.sqrt(2)) / 2) - early**2 / 2
    direct = special.log_ndtr(-early)
    ratio = np.minimum(reflected - direct, 0)
    return direct + np.where(ratio < -1, np.log1p(-np.exp(ratio)), log1mexp(ratio))


def _gamma_survival(t, gamma, beta):
    shape, z = np.broadcast_arrays(gamma, t / beta)
    cdf = special.gammainc(shape, z)
    result, late = np.log1p(-cdf), cdf > 0.99
    result[late] = np.log(special.gammaincc(shape[late], z[late]))
    return result


def _exgaussian_density(t, sigma, nu):
    z, ratio = t / sigma, sigma / nu
    early = np.log(special.erfcx(np.abs(ratio - z) / np.sqrt(2)) / 2)
    late = ratio * (ratio / 2 - z) + np.log1p(-np.exp(early - (ratio - z) ** 2 / 2))
    return np.where(ratio > z, early - z**2 / 2, late) - np.log(nu)


def _exgaussian_survival(t, sigma, nu):
    return np.logaddexp(special.log_ndtr(-t / sigma), _exgaussian_density(t, sigma, nu) + np.log(nu))


def _gamma_truth(scale, j_shaped, rng):
    shape = rng.uniform(0.5, 0.95) if j_shaped else rng.uniform(1.3, 5)
    return shape, scale / max(shape, 1)


FAMILIES = {
    "weibull": Family(
        "ShiftedWeibull",
        ("gamma", "beta"),
        _weibull_density,
        lambda t, gamma, beta: -((t / beta) ** gamma),
        lambda gamma, beta: stats.weibull_min(gamma, 0, beta),
        lambda scale, j_shaped, rng: (rng.uniform(0.5, 0.95) if j_shaped else rng.uniform(1.2, 3.5), scale),
        ("beta",),
    ),
    "lognormal": Family(
        "ShiftedLogNormal",
        ("mu", "sigma"),
        _lognormal_density,
        lambda t, mu, sigma: special.log_ndtr((mu - np.log(t)) / sigma),
        lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu)),
        lambda scale, j_shaped, rng: (
            np.log(scale),
            rng.uniform(1.1, 1.6) if j_shaped else rng.uniform(0.3, 0.8),
        ),
        (),
    ),
    "wald": Family(
        "ShiftedWald",
        ("mu", "lam"),
        lambda t, mu, lam: np.log(lam / (t * t * t)) / 2 - _LOG_ROOT_TWO_PI - lam / 2 * (t / mu - 1) ** 2 / t,
        _wald_survival,
        lambda mu, lam: stats.invgauss(mu / lam, 0, lam),
        lambda scale, j_shaped, rng: (
            scale,
            scale * (rng.uniform(0.3, 0.8) if j_shaped else rng.uniform(2, 8)),
        ),
        ("mu",),
    ),
    "gamma": Family(
        "ShiftedGamma",
        ("gamma", "beta"),
        lambda t, gamma, beta: (
            (gamma - 1) * np.log(t / beta) - t / beta - (special.gammaln(gamma) + np.log(beta))
        ),
        _gamma_survival,
        lambda gamma, beta: stats.gamma(gamma, 0, beta),
        _gamma_truth,
        ("beta",),
    ),
    "exgaussian": Family(
        "ExGaussian",
        ("sigma", "nu"),
        _exgaussian_density,
        _exgaussian_survival,
        lambda sigma, nu: stats.exponnorm(nu / sigma, 0, sigma),
        lambda scale, j_shaped, rng: (
            scale * (rng.uniform(0.1, 0.2) if j_shaped else rng.uniform(0.3, 0.7)),
            scale,
        ),
        ("nu",),
        shift="mu",
        bounded=False,
    ),
}
