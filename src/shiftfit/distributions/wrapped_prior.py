"""Priors that are made from another prior."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat import pymc as internals


class FunctionOfPrior(pm.SymbolicRandomVariable):
    """The first input is a prior, and the draws are a function of all inputs."""

    function: Any

    @classmethod
    def rv_op(cls, *inputs: Tensor) -> Tensor:
        inner = [each.type() for each in inputs]
        op = cls(inner, [cls.function(*inner)], extended_signature=f"{','.join(['()'] * len(inputs))}->()")
        internals.set_title(op, cls.name)
        return op(*inputs)


class WrappedPrior(FunctionOfPrior):
    """A prior whose density and draws are unchanged. The other inputs are for a transform.

    As inputs they follow `set_data` and survive `Model.copy`, which a transform's closure would not.
    """

    @staticmethod
    def function(prior: Tensor, *_: Tensor) -> Tensor:
        return prior.copy()


def declared_prior(rv: Tensor) -> Tensor:
    return declared_prior(rv.owner.inputs[0]) if graphs.is_made_by(rv, WrappedPrior) else rv


@internals.log_density_of.register(WrappedPrior)
def log_density(op: WrappedPrior, values: Sequence[Tensor], prior: Tensor, *_: Any, **kwargs: Any) -> Tensor:
    return pm.logp(prior, values[0], warn_rvs=False)


@internals.log_cdf_of.register(WrappedPrior)
def _log_cdf(op: WrappedPrior, value: Tensor, prior: Tensor, *_: Any, **kwargs: Any) -> Tensor:
    return pm.logcdf(prior, value, warn_rvs=False)


@internals.support_point_of.register(FunctionOfPrior)
def _start(op: FunctionOfPrior, rv: Tensor, prior: Tensor, *others: Tensor) -> Tensor:
    return op.function(internals.support_point(prior), *others)


@internals.resize_of.register(FunctionOfPrior)
def _resize(op: FunctionOfPrior, rv: Tensor, new_size: Any, expand: bool = False) -> Tensor:
    prior, *others = rv.owner.inputs
    return op.rv_op(internals.change_dist_size(prior, new_size, expand), *others)
