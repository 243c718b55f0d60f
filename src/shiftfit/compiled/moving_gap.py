"""The coordinate in which a solver sees a bounded variable whose edge moves with other variables."""

from typing import Any

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit._compat.pymc import Transform
from shiftfit.distributions import bound
from shiftfit.distributions.bound import Bounded


class MovingGap(Transform):
    """Minus the distance from the data's edge or, where the prior has a limit on the far side, its share of the way.

    That is a shift with a fixed bound at 0. An element that has no edge stays as it is.
    """

    name, ndim_supp = "gap", 0

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        edge, unit, *_ = self.frame(Bounded(*inputs).given(value))
        return (value - edge) / unit

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        edge, unit, *_ = self.frame(Bounded(*inputs).given(value))
        return edge + unit * value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        unit = self.frame(Bounded(*inputs).given(value))[1]
        return (pt.log(abs(unit)) + pt.zeros_like(value)).sum()

    @staticmethod
    def frame(parts: Bounded) -> tuple[Any, ...]:
        """The edge, the signed unit, and whether an element has an edge and a limit."""
        falls, (far, edge) = bound.is_open(parts.bound), parts.ends
        far, edge = (edge, far) if falls else (far, edge)
        has_edge, has_limit = ~pt.isinf(parts.floor if falls else parts.bound), ~pt.isinf(far)
        edge = pt.switch(has_edge, edge, 0.0)
        way = pt.switch(has_limit, edge - pt.switch(has_limit, far, 0.0), -1.0 if falls else 1.0)
        return edge, pt.switch(has_edge, way, 1.0), has_edge, has_limit
