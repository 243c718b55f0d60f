"""The two forms of prior that the defaults need, and that PyMC lacks. Each says in which terms its mode is taken."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit._compat import pymc as internals
from shiftfit.distributions.wrapped_prior import FunctionOfPrior

_SDS_PAST_FIRST = 2.0  # a threshold's prior reaches past the first value, which may be left out or be a stray
_SLIVER = 0.002  # "no threshold" is a spike this share of the first value wide, as NUTS cannot visit a point
# In a mode the spike stands as high as if it were this wide, so that it wins when it holds the more mass.
_SLIVER_IN_A_MODE = 2.0
_SDS_OF_POLE = 0.5  # a mode's density is weighted by gap / (gap + so many sds), which removes the pole


class ExpRV(FunctionOfPrior):
    """A positive parameter whose log has the prior. Its mode is that of the log, as if that had been declared."""

    name = "exp"
    function = staticmethod(pt.exp)


class ThresholdRV(FunctionOfPrior):
    """A shift that is `origin` with probability `none`, and otherwise uniform from there to past `first`."""

    name = "Threshold"

    @staticmethod
    def function(uniform: Tensor, origin: Tensor, first: Tensor, sd: Tensor, none: Tensor) -> Tensor:
        room, sliver = _room(origin, first, sd), _SLIVER * (first - origin)
        in_spike = uniform / none * room / (room + sliver)
        spread_out = room * (uniform - none) / (1 - none)
        return origin + pt.switch(uniform < none, sliver * in_spike / (1 - in_spike), spread_out)


def threshold(origin: Any, first: Any, sd: Any, none: Any = 0.0) -> Tensor:
    """Only an origin of 0 means that there is no threshold."""
    if isinstance(none, float) and not 0 <= none < 1:
        raise ValueError(f"none is a probability below 1, not {none:g}")
    numbers = (pt.as_tensor(each).astype("float64") for each in (origin, first, sd, none * pt.eq(origin, 0)))
    return ThresholdRV.rv_op(pm.Uniform.dist(), *numbers)


def log_density(prior: Tensor, value: Tensor, for_mode: Tensor, gap: Tensor | None) -> Tensor | None:
    """That of one of these priors, for a posterior or for a mode. `gap` is a bounded shift's."""
    op, inputs = prior.owner.op, prior.owner.inputs
    if isinstance(op, ExpRV):
        return _of_exp(value, inputs[0], for_mode)
    if not isinstance(op, ThresholdRV):
        return None
    density = _of_threshold(value, inputs[1:], pt.switch(for_mode, _SLIVER_IN_A_MODE, _SLIVER))
    return density if gap is None else density - for_mode * pt.log1p(_SDS_OF_POLE * inputs[3] / gap)


def _room(origin: Tensor, first: Tensor, sd: Tensor) -> Tensor:
    return first + _SDS_PAST_FIRST * sd - origin


def _of_exp(value: Tensor, prior: Tensor, for_mode: Any = 0) -> Tensor:
    return pm.logp(prior, log := pt.log(value), warn_rvs=False) - (1 - for_mode) * log


def _of_threshold(value: Tensor, settings: Sequence[Tensor], width: Any) -> Tensor:
    origin, first, sd, none = settings
    room, sliver, past = _room(origin, first, sd), _SLIVER * (first - origin), value - origin
    mass_of_spike = none * (1 + sliver / room) / (first - origin)
    density = (1 - none) / room + mass_of_spike / width / pt.sqr(1 + past / sliver)
    return pt.log(density) + pt.switch((past >= 0) & (past <= room), np.float64(0), -np.inf)


@internals.log_density_of.register(ExpRV)
def _log_density_of_exp(op: ExpRV, values: Sequence[Tensor], prior: Tensor, **kwargs: Any) -> Tensor:
    return pt.switch(values[0] > 0, _of_exp(values[0], prior), -np.inf)


@internals.log_cdf_of.register(ExpRV)
def _log_cdf_of_exp(op: ExpRV, value: Tensor, prior: Tensor, **kwargs: Any) -> Tensor:
    return pt.switch(value > 0, pm.logcdf(prior, pt.log(value), warn_rvs=False), -np.inf)


@internals.transform_of.register(ExpRV)
def _positive(op: ExpRV, rv: Tensor) -> Any:
    return internals.LogTransform()


@internals.log_density_of.register(ThresholdRV)
def _log_density_of_threshold(op: ThresholdRV, values: Sequence[Tensor], *inputs: Tensor, **_: Any) -> Tensor:
    return _of_threshold(values[0], inputs[1:], _SLIVER)


def _ends(uniform: Tensor, origin: Tensor, first: Tensor, sd: Tensor, none: Tensor) -> tuple[Tensor, Tensor]:
    return origin, origin + _room(origin, first, sd)


@internals.transform_of.register(ThresholdRV)
def _between_ends(op: ThresholdRV, rv: Tensor) -> Any:
    return internals.IntervalTransform(_ends)
