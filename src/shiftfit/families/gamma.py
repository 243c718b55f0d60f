"""The gamma, with shape γ and scale β as in the Weibull: the sum of γ exponential stages."""

import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.families._special import log1mexp

NAME = "gamma"
TITLE = "ShiftedGamma"
IN_WORDS = "shifted gamma"
LABELS = {"gamma": "γ (shape)", "beta": "β (scale)", "alpha": "α (shift)"}
REAL = ("alpha",)
SCALE = "beta"
IN_DATA_UNITS = ("beta",)
BOUNDED = True
DEFAULT_PRIORS = {
    "gamma": "exp(StudentT(4, log(1.8), sigma=2))",
    "beta": "exp(StudentT(3, log(sd), sigma=10))",
}
PRESET_PRIORS = {
    "response_times": {
        "gamma": "exp(StudentT(3, log(3.5), sigma=0.55))",
        "beta": "exp(StudentT(3, log(0.6 * sd), sigma=1.5))",
    },
    "lifetimes": {"gamma": "exp(StudentT(4, log(6), sigma=2.8))"},
}
_LEAST_LOG_TAIL = -230  # below this, the tail's square would underflow in a second derivative
_STEP = 2e-4  # of a central difference in the shape: it balances rounding and bias


def log_density(elapsed: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return (gamma - 1) * pt.log(elapsed) - elapsed / beta - gamma * pt.log(beta) - pt.gammaln(gamma)


def _log_nearer_tail(x: Tensor, k: Tensor) -> Tensor:
    """The log CDF where x < k, and the log survival elsewhere, at scale 1."""
    lower = x < k
    front = k * pt.log(x) - x - pt.gammaln(k)
    far = front < _LEAST_LOG_TAIL

    # Far out, a few terms of the usual continued fractions are exact.
    small, large = pt.switch(far & lower, x, k / 4), pt.switch(far & ~lower, x, 2 * k + 10)
    below, above = k + 6, large + 13 - k
    for i in (3, 2, 1):
        below = k + 2 * i - 2 - (k + i - 1) * small / (k + 2 * i - 1 + i * small / below)
    for i in (6, 5, 4, 3, 2, 1):
        above = large + 2 * i - 1 - k - i * (i - k) / above

    # PyTensor's derivative in the shape is a slow loop. A parabola through three exact values has a slope that is
    # good to about 1e-8.
    centre = disconnected_grad(k)
    step = _STEP * pt.minimum(centre, pt.sqrt(centre))
    inside = pt.switch(far, centre, x)
    before, at, after = (
        pt.log(pt.switch(lower, pt.gammainc(shape, inside), pt.gammaincc(shape, inside)))
        for shape in (centre - step, centre, centre + step)
    )
    away = (k - centre) / step
    near = at + away * (after - before + away * (after - 2 * at + before)) / 2
    return pt.switch(far, front - pt.log(pt.switch(lower, below, above)), near)


def log_cdf(elapsed: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    tail = _log_nearer_tail(elapsed / beta, gamma)
    return pt.switch(elapsed / beta < gamma, tail, log1mexp(tail))


def log_survival(elapsed: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    tail = _log_nearer_tail(elapsed / beta, gamma)
    return pt.switch(elapsed / beta < gamma, log1mexp(tail), tail)


def quantile(probability: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return beta * pt.gammaincinv(gamma, probability)


def draw(rng: Tensor, size: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    return pt.random.gamma(gamma, scale=beta, size=size, rng=rng, return_next_rng=True)


def typical(gamma: Tensor, beta: Tensor) -> Tensor:
    return gamma * beta


def start(mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    return pt.sqr(mean / sd), pt.sqr(sd) / mean


def moments(gamma: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    return gamma * beta, pt.sqrt(gamma) * beta
