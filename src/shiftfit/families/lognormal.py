"""The lognormal: the log of the elapsed time is normal, with mean μ and sd σ."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.families._special import log_normal_cdf, normal_quantile

NAME = "lognormal"
TITLE = "ShiftedLogNormal"
IN_WORDS = "shifted lognormal"
LABELS = {"mu": "μ (log median)", "sigma": "σ (shape)", "alpha": "α (shift)"}
REAL = ("mu", "alpha")
SCALE = "mu"
IN_DATA_UNITS = ()
BOUNDED = True
DEFAULT_PRIORS = {"mu": "StudentT(3, log(sd), sigma=10)", "sigma": "exp(StudentT(4, log(0.7), sigma=1))"}
PRESET_PRIORS = {
    "response_times": {
        "mu": "StudentT(3, log(1.5 * sd), sigma=1.5)",
        "sigma": "exp(StudentT(3, log(0.55), sigma=0.35))",
    },
    "lifetimes": {"sigma": "exp(StudentT(4, log(0.4), sigma=1.5))"},
}


def log_density(elapsed: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return -pt.sqr((pt.log(elapsed) - mu) / sigma) / 2 - pt.log(elapsed) - pt.log(sigma * np.sqrt(2 * np.pi))


def log_cdf(elapsed: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return log_normal_cdf((pt.log(elapsed) - mu) / sigma)


def log_survival(elapsed: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return log_normal_cdf((mu - pt.log(elapsed)) / sigma)


def quantile(probability: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return pt.exp(mu + sigma * normal_quantile(probability))


def draw(rng: Tensor, size: Tensor, mu: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    return pt.random.lognormal(mu, sigma, size=size, rng=rng, return_next_rng=True)


def typical(mu: Tensor, sigma: Tensor) -> Tensor:
    return pt.exp(mu)


def start(mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    variance = pt.log1p(pt.sqr(sd / mean))
    return pt.log(mean) - variance / 2, pt.sqrt(variance)


def moments(mu: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    mean = pt.exp(mu + sigma**2 / 2)
    return mean, mean * pt.sqrt(pt.expm1(sigma**2))
