"""Functions whose values and first two derivatives stay finite in the tails."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

FAR_OUT = 30.0  # sds into a normal's tail: beyond, the derivatives of erfcx cancel, and a series is exact
BELOW_ZERO = -1e-100  # keeps the log of a difference finite where rounding has made its terms equal
_HALVINGS = 56  # past the 53 bits of a double


def log1mexp(x: Tensor) -> Tensor:
    """log(1 - exp(x)) for x < 0. PyTensor's own overflows in its second derivative."""
    near_zero = x > -np.log(2)
    near, far = pt.switch(near_zero, x, -1.0), pt.switch(near_zero, -1.0, x)
    return pt.switch(near_zero, pt.log(-pt.expm1(near)), pt.log1p(-pt.exp(far)))


def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    peak = disconnected_grad(pt.maximum(a, b))
    return peak + pt.log(pt.exp(a - peak) + pt.exp(b - peak))


def log_normal_cdf(z: Tensor) -> Tensor:
    outward = pt.switch(z < 0, -z, z)  # abs has no slope at 0
    nearer_tail = pt.log(pt.erfcx(outward / np.sqrt(2)) / 2) - pt.sqr(z) / 2
    return pt.switch(z < 0, nearer_tail, pt.log1p(-pt.exp(nearer_tail)))


def normal_quantile(probability: Tensor) -> Tensor:
    return -np.sqrt(2) * pt.erfcinv(2 * probability)


def log_mills_ratio_times(u: Tensor) -> Tensor:
    """log(u Φ(-u) / φ(u)) for u > 0, which tends to 0."""
    far = u > FAR_OUT
    near, s = pt.switch(far, 1.0, u), pt.switch(far, u, FAR_OUT) ** -2
    series = pt.log1p(s * (-1 + s * (3 + s * (-15 + s * (105 - 945 * s)))))
    return pt.switch(far, series, pt.log(near * pt.erfcx(near / np.sqrt(2)) * np.sqrt(np.pi / 2)))


def solve_quantile(log_survival: Any, probability: Tensor, low: Any, high: Any, *parameters: Tensor) -> Any:
    """Bisection between `low` and `high`, for a family whose quantile has no formula."""

    def halve(low: Tensor, high: Tensor, target: Tensor, *parameters: Tensor) -> Any:
        middle = (low + high) / 2
        early = log_survival(middle, *parameters) > target
        return pt.switch(early, middle, low), pt.switch(early, high, middle)

    broadcast = pt.broadcast_arrays(low, high, pt.log1p(-probability), *parameters)
    low, high, *fixed = (pt.cast(each, "float64") for each in broadcast)
    lows, highs = pytensor.scan(halve, None, [low, high], fixed, n_steps=_HALVINGS, return_updates=False)
    return (lows[-1] + highs[-1]) / 2
