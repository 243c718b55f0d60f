"""Functions whose values and first two derivatives stay finite in the tails."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable


def log1mexp(x: TensorVariable) -> TensorVariable:
    """log(1 - exp(x)) for x < 0. PyTensor's own overflows in its second derivative."""
    near_zero = x > -np.log(2)
    near, far = pt.switch(near_zero, x, -1.0), pt.switch(near_zero, -1.0, x)
    return pt.switch(near_zero, pt.log(-pt.expm1(near)), pt.log1p(-pt.exp(far)))


def logaddexp(a: TensorVariable, b: TensorVariable) -> TensorVariable:
    peak = disconnected_grad(pt.maximum(a, b))
    return peak + pt.log(pt.exp(a - peak) + pt.exp(b - peak))


def log_normal_cdf(z: TensorVariable) -> TensorVariable:
    return normal_lcdf(0.0, 1.0, z)


def normal_quantile(probability: TensorVariable) -> TensorVariable:
    return -np.sqrt(2) * pt.erfcinv(2 * probability)


def log_mills_ratio_times(u: TensorVariable) -> TensorVariable:
    """log(u Φ(-u) / φ(u)) for u > 0, which tends to 0."""
    far = u > 30  # where the derivatives of erfcx cancel
    near, s = pt.switch(far, 1.0, u), pt.switch(far, u, 30.0) ** -2
    series = pt.log1p(s * (-1 + s * (3 + s * (-15 + s * (105 - 945 * s)))))
    return pt.switch(far, series, pt.log(near * pt.erfcx(near / np.sqrt(2)) * np.sqrt(np.pi / 2)))


def solve_quantile(
    log_survival: Callable[..., TensorVariable],
    probability: TensorVariable,
    low: TensorVariable,
    high: TensorVariable,
    *parameters: TensorVariable,
) -> TensorVariable:
    """Bisection between `low` and `high`, for a family whose quantile has no formula."""

    def halve(
        low: TensorVariable, high: TensorVariable, target: TensorVariable, *parameters: TensorVariable
    ) -> Any:
        middle = (low + high) / 2
        early = log_survival(middle, *parameters) > target
        return pt.switch(early, middle, low), pt.switch(early, high, middle)

    target, low, high, *broadcast = (
        pt.cast(each, "float64")
        for each in pt.broadcast_arrays(pt.log1p(-probability), low, high, *parameters)
    )
    lows, highs = pytensor.scan(
        halve, outputs_info=[low, high], non_sequences=[target, *broadcast], n_steps=56, return_updates=False
    )
    return (lows[-1] + highs[-1]) / 2
