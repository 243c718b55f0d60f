"""The Wald, or inverse Gaussian, with mean μ and shape λ: when a drifting random walk first hits a bound."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.families import _special as special
from shiftfit.families._special import log1mexp, log_mills_ratio_times, log_normal_cdf, logaddexp

NAME = "wald"
TITLE = "ShiftedWald"
IN_WORDS = "shifted Wald"
LABELS = {"mu": "μ (mean past the shift)", "lam": "λ (shape)", "alpha": "α (shift)"}
REAL = ("alpha",)
SCALE = ""
IN_DATA_UNITS = ("mu",)
BOUNDED = True
# Skewed data put no limit on μ, so its prior has a lighter tail than another family's on its scale.
DEFAULT_PRIORS = {"mu": "exp(Normal(log(2 * sd), 1.4))", "lam": "exp(StudentT(4, log(5 * sd), sigma=2.8))"}
PRESET_PRIORS = {
    "response_times": {
        "mu": "exp(Normal(log(2 * sd), 1))",
        "lam": "exp(StudentT(3, log(4 * sd), sigma=0.9))",
    },
    "lifetimes": {"mu": "exp(Normal(log(3 * sd), 2))", "lam": "exp(StudentT(4, log(10 * sd), sigma=4.5))"},
}
_NEARLY_MEET = 3e-4  # about where the errors of the survival's two forms are equal
_LOG_RANGE = 30.0  # quantiles are sought within 10¹³ times the mean


def log_density(elapsed: Tensor, mu: Tensor, lam: Tensor) -> Tensor:
    return (pt.log(lam / (2 * np.pi)) - 3 * pt.log(elapsed) - lam * pt.sqr(elapsed / mu - 1) / elapsed) / 2


def _terms(elapsed: Tensor, mu: Tensor, lam: Tensor) -> tuple[Tensor, Tensor]:
    """The CDF is Φ(a) + exp(2λ / μ) Φ(-b). Returns a, and the log of the second term without its overflow."""
    a, b = (pt.sqrt(lam / elapsed) * (elapsed / mu + sign) for sign in (-1, 1))
    return a, log_mills_ratio_times(b) - pt.log(b * np.sqrt(2 * np.pi)) - pt.sqr(a) / 2


def log_cdf(elapsed: Tensor, mu: Tensor, lam: Tensor) -> Tensor:
    a, second = _terms(elapsed, mu, lam)
    survival = pt.minimum(log_survival(elapsed, mu, lam), -0.5)
    return pt.switch(survival < -1, log1mexp(survival), logaddexp(log_normal_cdf(a), second))


def log_survival(elapsed: Tensor, mu: Tensor, lam: Tensor) -> Tensor:
    a, second = _terms(elapsed, mu, lam)
    first = log_normal_cdf(-a)
    # Where a and b nearly meet, the two terms cancel. Their ratio then follows from its slope between the two.
    middle, gap = pt.sqrt(lam * elapsed) / mu, 2 * pt.sqrt(lam / elapsed)
    close = -gap * middle * pt.expm1(-log_mills_ratio_times(middle))
    ratio = pt.switch(gap < _NEARLY_MEET * pt.maximum(middle, 1), close, second - first)
    return first + log1mexp(pt.minimum(ratio, special.BELOW_ZERO))


def quantile(probability: Tensor, mu: Tensor, lam: Tensor) -> Tensor:
    def in_logs(log_ratio: Tensor, mu: Tensor, lam: Tensor) -> Tensor:
        return log_survival(mu * pt.exp(log_ratio), mu, lam)

    elapsed = mu * pt.exp(special.solve_quantile(in_logs, probability, -_LOG_RANGE, _LOG_RANGE, mu, lam))
    return pt.switch(probability <= 0, 0.0, pt.switch(probability >= 1, np.inf, elapsed))


def draw(rng: Tensor, size: Tensor, mu: Tensor, lam: Tensor) -> tuple[Tensor, Tensor]:
    return pt.random.wald(mu, lam, size=size, rng=rng, return_next_rng=True)


def typical(mu: Tensor, lam: Tensor) -> Tensor:
    return mu


def start(mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    return mean, mean**3 / sd**2


def moments(mu: Tensor, lam: Tensor) -> tuple[Tensor, Tensor]:
    return mu, pt.sqrt(mu**3 / lam)
