"""The Weibull with shape γ and scale β, whose cumulative hazard is (elapsed / β) ** γ."""

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.families._special import log1mexp

NAME = "weibull"
TITLE = "ShiftedWeibull"
IN_WORDS = "shifted Weibull"
LABELS = {"gamma": "γ (shape)", "beta": "β (scale)", "alpha": "α (shift)"}
REAL = ("alpha",)
SCALE = "beta"
IN_DATA_UNITS = ("beta",)
BOUNDED = True
DEFAULT_PRIORS = {
    "gamma": "exp(StudentT(4, log(1.5), sigma=1.1))",
    "beta": "exp(StudentT(3, log(sd), sigma=10))",
}
PRESET_PRIORS = {
    "response_times": {
        "gamma": "exp(StudentT(3, log(2), sigma=0.25))",
        "beta": "exp(StudentT(3, log(2 * sd), sigma=1.5))",
    },
    "lifetimes": {"gamma": "exp(StudentT(4, log(3), sigma=1.5))"},
}
_FAR_LEFT, _FAR_RIGHT = -40, 7  # logs of the cumulative hazard, past which the CDF equals that, or 1


def _log_cumulative_hazard(elapsed: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    # One log and one exp a value serve the density and all of its derivatives; a power would not.
    return gamma * (pt.log(elapsed) - pt.log(beta))


def log_density(elapsed: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    log_hazard = pt.log(gamma) - pt.log(beta) + (gamma - 1) * (pt.log(elapsed) - pt.log(beta))
    return log_hazard + log_survival(elapsed, gamma, beta)


def log_survival(elapsed: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return -pt.exp(_log_cumulative_hazard(elapsed, gamma, beta))


def log_cdf(elapsed: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    log_hazard = _log_cumulative_hazard(elapsed, gamma, beta)
    inside = pt.clip(log_hazard, _FAR_LEFT - 1, _FAR_RIGHT)
    return pt.switch(log_hazard < _FAR_LEFT, log_hazard, log1mexp(-pt.exp(inside)))


def quantile(probability: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return beta * (-pt.log1p(-probability)) ** (1 / gamma)


def draw(rng: Tensor, size: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    rng, hazard = pt.random.exponential(1.0, size=size, rng=rng, return_next_rng=True)
    return rng, beta * hazard ** (1 / gamma)


def typical(gamma: Tensor, beta: Tensor) -> Tensor:
    return beta


def start(mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    gamma = pt.maximum((mean / sd) ** 1.086, 0.3)  # an empirical fit to the Weibull's sd / mean
    return gamma, mean / pt.gamma(1 + 1 / gamma)


def moments(gamma: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    first, second = pt.gammaln(1 + 1 / gamma), pt.gammaln(1 + 2 / gamma)
    mean = beta * pt.exp(first)
    return mean, mean * pt.sqrt(pt.expm1(second - 2 * first))
