"""Functions whose values and first two derivatives stay finite in the tails."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable


def log1mexp(x: TensorVariable) -> TensorVariable:
    """log(1 - exp(x)) for x < 0. PyTensor's own overflows in its second derivative."""
    near_zero = x > -np.log(2)
    near, far = pt.switch(near_zero, x, -1.0), pt.switch(near_zero, -1.0, x)
    return pt.switch(near_zero, pt.log(-pt.expm1(near)), pt.log1p(-pt.exp(far)))
