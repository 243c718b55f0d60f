"""The ex-Gaussian: a normal of sd σ plus an exponential of mean ν. Its location μ bounds nothing.

The parameters are those of `pm.ExGaussian`, whose own density jumps to a normal's where ν < σ / 20.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.families import _special as special
from shiftfit.families._special import FAR_OUT, log1mexp, log_normal_cdf, logaddexp, normal_quantile

NAME = "exgaussian"
TITLE = "ExGaussian"
IN_WORDS = "ex-Gaussian"
LABELS = {"sigma": "σ (normal sd)", "nu": "ν (exponential mean)", "mu": "μ (normal mean)"}
REAL = ("mu",)
SCALE = ""
IN_DATA_UNITS = ("nu",)
BOUNDED = False
DEFAULT_PRIORS = {
    "sigma": "exp(StudentT(8, log(0.4 * sd), sigma=0.9))",
    "nu": "exp(StudentT(8, log(0.8 * sd), sigma=0.8))",
    "mu": "TruncatedNormal(mean - sd, 2 * sd, lower=origin)",
}
PRESET_PRIORS = {"response_times": {"sigma": "exp(StudentT(8, log(0.4 * sd), sigma=0.6))"}}


def log_density(elapsed: Tensor, sigma: Tensor, nu: Tensor) -> Tensor:
    z = elapsed / sigma
    u = sigma / nu - z
    nearly_normal = u > FAR_OUT  # where the terms of the usual form cancel
    safe = pt.maximum(u, FAR_OUT)
    normal = special.log_mills_ratio_times(safe) - pt.sqr(z) / 2 - pt.log(safe * np.sqrt(2 * np.pi))
    usual = sigma / nu * (sigma / nu / 2 - z) + log_normal_cdf(-u)
    return pt.switch(nearly_normal, normal, usual) - pt.log(nu)


def _log_tails(elapsed: Tensor, sigma: Tensor, nu: Tensor) -> tuple[Tensor, Tensor]:
    """The CDF is Φ(z) less ν times the density. Each result is precise where it is small."""
    normal, delayed = log_normal_cdf(elapsed / sigma), pt.log(nu) + log_density(elapsed, sigma, nu)
    cdf = normal + log1mexp(pt.minimum(delayed - normal, special.BELOW_ZERO))
    return cdf, logaddexp(log_normal_cdf(-elapsed / sigma), delayed)


def log_cdf(elapsed: Tensor, sigma: Tensor, nu: Tensor) -> Tensor:
    cdf, survival = _log_tails(elapsed, sigma, nu)
    return pt.switch(survival < -1, log1mexp(pt.minimum(survival, -0.5)), cdf)


def log_survival(elapsed: Tensor, sigma: Tensor, nu: Tensor) -> Tensor:
    cdf, survival = _log_tails(elapsed, sigma, nu)
    return pt.switch(cdf < -1, log1mexp(pt.minimum(cdf, -0.5)), survival)


def quantile(probability: Tensor, sigma: Tensor, nu: Tensor) -> Tensor:
    # The sum exceeds its normal part, and passes `high` only if one of its parts passes its own share.
    rest = (1 - probability) / 2
    low, high = sigma * normal_quantile(probability), -sigma * normal_quantile(rest) - nu * pt.log(rest)
    solved = special.solve_quantile(log_survival, probability, low, high, sigma, nu)
    return pt.switch(pt.isinf(low), low, solved)


def draw(rng: Tensor, size: Tensor, sigma: Tensor, nu: Tensor) -> tuple[Tensor, Tensor]:
    rng, normal = pt.random.normal(0.0, sigma, size=size, rng=rng, return_next_rng=True)
    rng, delay = pt.random.exponential(nu, size=size, rng=rng, return_next_rng=True)
    return rng, normal + delay


def typical(sigma: Tensor, nu: Tensor) -> Tensor:
    return nu


def start(mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    return pt.sqrt(pt.maximum(sd**2 - mean**2, sd**2 / 10)), mean


def moments(sigma: Tensor, nu: Tensor) -> tuple[Tensor, Tensor]:
    return nu, pt.sqrt(sigma**2 + nu**2)
