"""The hard constraints of a model: what must hold for its potentials not to be -inf.

A search cannot follow a wall that it does not know of, so one that is parallel to an axis is made a limit.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph import Constant
from pytensor.scalar import AND, GE, GT, LE, LT, OR, Add, Identity, Invert, Log, Switch
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit.distributions.bound import ROUNDING
from shiftfit.graphs.asking import scalar_op_of

ACROSS_VARIABLES = (
    "A potential is -inf beyond a constraint that is not a fixed limit of one variable, and the search cannot "
    "follow that. Declare the variables so that it always holds, as with a positive difference, or use sample."
)


class Condition(NamedTuple):
    test: Tensor
    holds: bool  # what the test must give, in every element


class Limit(NamedTuple):
    rv: Tensor
    value: Tensor
    is_lower: bool


def limits(model: pm.Model) -> list[Limit]:
    """Each lies just inside its constraint, which may be strict."""
    return [limit for each in _conditions(model) if (limit := _as_limit(model, *each))]


def are_all_limits(model: pm.Model) -> bool:
    return all(_as_limit(model, *each) for each in _conditions(model))


def _conditions(model: pm.Model) -> list[Condition]:
    found = [each for potential in model.potentials for each in _of_term(potential)]
    return [each for each in found if graphs.is_random(each.test)]


def _of_term(term: Tensor) -> list[Condition]:
    op, inputs = scalar_op_of(term), term.owner.inputs if term.owner else []
    if isinstance(op, Add | Identity) or graphs.is_made_by(term, ViewOp):
        return [condition for each in inputs for condition in _of_term(each)]
    if isinstance(op, Log) and inputs[0].dtype == "bool":
        return _split(inputs[0], True)
    for branch, holds in ((2, True), (1, False)) if isinstance(op, Switch) else ():
        if _is_always(inputs[branch], -np.inf):
            return _split(inputs[0], holds) + _of_term(inputs[3 - branch])
    if isinstance(op, Log) and isinstance(scalar_op_of(inputs[0]), Switch):
        test, *branches = inputs[0].owner.inputs
        return [
            c
            for b, holds in zip(branches, (False, True), strict=True)
            if _is_always(b, 0)
            for c in _split(test, holds)
        ]
    return []


def _is_always(tensor: Tensor, number: float) -> bool:
    source = graphs.selected_from(tensor)
    return isinstance(source, Constant) and bool(np.all(source.data == number))


def _split(test: Tensor, holds: bool) -> list[Condition]:
    op = scalar_op_of(test)
    if isinstance(op, Invert):
        return _split(test.owner.inputs[0], not holds)
    if isinstance(op, AND if holds else OR):
        return [condition for each in test.owner.inputs for condition in _split(each, holds)]
    return [Condition(test, holds)]


def _as_limit(model: pm.Model, test: Tensor, holds: bool) -> Limit | None:
    if not isinstance(op := scalar_op_of(test), GT | GE | LT | LE):
        return None
    greater, smaller = test.owner.inputs[:: 1 if isinstance(op, GT | GE) == holds else -1]
    for side, other, is_lower in ((greater, smaller, True), (smaller, greater, False)):
        rv = graphs.selected_from(side)
        if rv in model.free_RVs and (rv is side or rv.ndim == 0) and not graphs.is_random(other):
            value = other.astype("float64")
            if rv.ndim == 0:
                value = value.max() if is_lower else value.min()
            inwards = pt.switch(pt.isinf(value), 0, ROUNDING * pt.abs(value))
            # A search never reaches a lower limit of 0, but it does reach an upper one.
            return Limit(
                rv, value + inwards if is_lower else value - inwards - np.finfo(float).tiny, is_lower
            )
    return None
