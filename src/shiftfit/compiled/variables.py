"""A model's free variables as a flat vector, with the limits and the start of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.scalar import Add, Exp, Mul
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit.compiled import constraints
from shiftfit.compiled.moving_gap import MovingGap
from shiftfit.distributions import bound, scales, starting
from shiftfit.distributions.likelihoods import Likelihood

# A search starts with the shift this many sds below the minimum, at least the second below the mean, and
# with every parameter this share of its size inside its limits. Starts affect only the time that it takes.
_FIRST_GAP, _LEAST_ELAPSED, _MARGIN = 0.5, 0.1, 0.05
_ROUNDINGS, _MOST_LEAST = 1e5, 1e-4  # the smallest gap of an expression: in roundings, and at most in sds
# In sds. An ex-Gaussian is a distribution still as either part vanishes, so that is a limit, and no runaway.
_LEAST_WIDTH = 1e-6
_SHORT_OF_LIMIT = 1e-12  # of the way to a prior's limit, which rounding must not pass


@dataclass
class Variable:
    rv: Tensor
    value: Tensor  # the variable itself, or a transform of it where it has no fixed limits
    transform: Any
    place: slice  # in the flat vector
    low: Tensor
    high: Tensor
    start: Tensor
    anchor: Tensor | None = None
    spread: Any = 1.0
    bounded: Any = np.False_
    positive: Any = np.False_
    least: Any = 0.0
    coupled: Any = np.False_

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.type.shape

    def fields(self) -> dict[str, Tensor]:
        """Its entries in a `PARAMETER` record."""
        row = {"low": self.low, "high": self.high, "start": self.start, "anchor": np.nan, "cutoff": -np.inf}
        if (anchor := self.anchor) is not None:
            low, high = anchor - self.high, anchor - self.low
            row |= {"start": anchor - self.start, "anchor": anchor, "clearance": low}
            # The margins keep anchor - gap inside the prior, whatever the rounding.
            row["low"] = pt.switch((low <= 0) & self.bounded, 0.0, low + _rounding_error(anchor, low))
            row["high"] = high - _rounding_error(anchor, high)
        spread = pt.switch(self.bounded, pt.minimum(self.spread, row["high"]), self.spread)  # a scan's unit
        row |= {"spread": spread, "bounded": self.bounded, "positive": self.positive}
        row |= {"least": self.least * spread, "coupled": self.coupled}
        return {name: self.filled(value) for name, value in row.items()}

    def filled(self, value: Any) -> Tensor:
        return pt.broadcast_to(value, self.shape) if self.shape else pt.as_tensor(value)


def find(model: pm.Model, likelihoods: Sequence[Likelihood]) -> list[Variable]:
    if not model.free_RVs:
        raise ValueError("The model has no free parameters.")
    starts = starting.start_of_each(model)
    variables: list[Variable] = []
    for rv in model.free_RVs:
        begin = variables[-1].place.stop if variables else 0
        variables.append(_describe(rv, model.rvs_to_transforms[rv], starts, begin))
    plain = {variable.rv: variable for variable in variables if variable.transform is None}
    for rv, limit, is_lower in constraints.limits(model):
        if (each := plain.get(rv)) is not None:
            each.low = pt.maximum(each.low, limit) if is_lower else each.low
            each.high = each.high if is_lower else pt.minimum(each.high, limit)
            each.start = _inside(each.start, each, pt.maximum(pt.abs(each.start), 1))
    for likelihood in likelihoods:
        _fit_to_data(likelihood, plain, starts)
        if likelihood.has_bounded_shift and graphs.selected_from(likelihood.law.shift) not in plain:
            _within_expression(likelihood, variables)
    return variables


def substitutions(model: pm.Model, variables: Sequence[Variable]) -> dict[str, Any]:
    """The arguments with which PyMC writes a graph in terms of the variables' values."""
    return {
        "rvs_to_values": model.rvs_to_values | {v.rv: v.value for v in variables},
        "rvs_to_transforms": model.rvs_to_transforms | {v.rv: v.transform for v in variables},
    }


def _describe(rv: Tensor, transform: Any, starts: dict[Tensor, Tensor], begin: int) -> Variable:
    if not rv.dtype.startswith("float"):
        raise ValueError(f'"{rv.name}" is discrete. Sum it out of the model, as pm.Mixture does.')
    ends: Any = bound.parts(rv)[1:3] if bound.is_bounded(rv) else graphs.limits(rv, transform)
    if bound.is_bounded(rv) and not _has_fixed_edge(bound.parts(rv)):
        return _as_gap(rv, starts, begin)
    if ends is None or graphs.is_random(*ends):
        ends = pt.as_tensor(-np.inf), pt.as_tensor(np.inf)
        [start] = graphs.rebuild([transform.forward(rv, *rv.owner.inputs)], starts)
    else:
        start, transform = starts[rv], None
    variable = _placed(rv, transform, begin, ends[0], ends[1], start)
    if bound.is_bounded(rv):
        limit, variable.spread = bound.parts(rv).bound, bound.parts(rv).spread
        variable.bounded = limit < np.inf  # an element may have no data
        variable.anchor = pt.switch(variable.bounded, limit, _earliest(limit))
    return variable


def _earliest(limits: Tensor) -> Tensor:
    """Without any event, any number will do as an anchor."""
    return pt.switch(limits.min() < np.inf, limits.min(), 0.0)


def _placed(rv: Tensor, transform: Any, begin: int, low: Tensor, high: Tensor, start: Tensor) -> Variable:
    like = rv if isinstance(transform, MovingGap) else start
    shape = tuple(map(int, graphs.evaluate(*graphs.shape_of(like))))
    value = pt.tensor(rv.name, dtype="float64", shape=shape)
    return Variable(rv, value, transform, slice(begin, begin + int(np.prod(shape))), low, high, start)


def _has_fixed_edge(parts: bound.Bounded) -> bool:
    return bound.is_open(parts.floor) and not (parts.uses_itself or graphs.is_random(*parts[1:4]))


def _as_gap(rv: Tensor, starts: dict[Tensor, Tensor], begin: int) -> Variable:
    transform, parts = MovingGap(), bound.parts(rv).given(rv)
    at_start = [transform.forward(rv, *rv.owner.inputs), *transform.frame(parts)[1:], parts.spread]
    start, unit, has_edge, has_limit, spread = graphs.rebuild(at_start, starts)
    lower, upper = (-np.inf, np.inf) if graphs.is_random(*parts[1:3]) else parts[1:3]
    low = pt.switch(has_edge, pt.switch(has_limit, np.float64(_SHORT_OF_LIMIT - 1), -np.inf), lower)
    variable = _placed(rv, transform, begin, low, pt.switch(has_edge, 0.0, upper), start)
    variable.anchor, variable.bounded, variable.coupled = pt.as_tensor(np.float64(0)), has_edge, has_edge
    variable.spread = pt.switch(has_edge, spread / abs(unit), pt.maximum(abs(start), spread))
    # A start that other variables leave no room for is put where it would be if they did.
    is_inside = (low < start) & (start < 0)
    variable.start = pt.switch(has_edge & ~is_inside, -pt.minimum(variable.spread, 0.5), start)
    return variable


def _within_expression(likelihood: Likelihood, variables: Sequence[Variable]) -> None:
    """Here a gap is the difference of two large numbers, so it cannot be as small as a plain shift's."""
    used = graphs.nearest([likelihood.law.shift], [variable.rv for variable in variables])
    _, mean, spread = scales.of(likelihood.values, likelihood.observation)
    for variable in variables:
        if variable.rv in used and bound.is_bounded(variable.rv):
            variable.least = pt.minimum(_ROUNDINGS * bound.ROUNDING * (1 + abs(mean) / spread), _MOST_LEAST)
            variable.coupled = variable.bounded if len(used) > 1 else variable.coupled


def _fit_to_data(likelihood: Likelihood, plain: dict[Tensor, Variable], starts: dict[Tensor, Tensor]) -> None:
    """Give the variables that are the family's own parameters its limits, and starts from the data."""
    law = likelihood.law
    contaminated = likelihood.observation.share is not None
    smallest, mean, spread = scales.of(likelihood.values, likelihood.observation, contaminated)
    if (shift := plain.get(graphs.selected_from(law.shift))) is not None:
        if shift.anchor is None:
            shift.anchor, shift.spread = _earliest(likelihood.event_limit), spread
        below = (smallest if contaminated else shift.anchor) - _FIRST_GAP * spread
        location = mean - scales.SDS_ABOVE_LOCATION * spread
        shift.start = _inside(below if law.family.BOUNDED else location, shift, spread)
        starts = starts | {shift.rv: shift.filled(shift.start)}
    [elapsed] = graphs.rebuild([mean - graphs.selected_from(law.shift).mean()], starts)
    guesses = law.family.start(pt.maximum(elapsed, _LEAST_ELAPSED * spread), spread)
    for name, tensor, guess in zip(law.family.LABELS, law.parameters, guesses, strict=False):
        if (variable := plain.get(graphs.selected_from(tensor))) is not None:
            if name not in law.family.REAL:
                variable.low, variable.positive = pt.maximum(variable.low, 0.0), np.True_
            if not law.family.BOUNDED:
                variable.low = pt.maximum(variable.low, _LEAST_WIDTH * spread)
            variable.start = _inside(guess, variable, pt.abs(guess))
        elif (variable := plain.get(_baseline(tensor, name in law.family.REAL))) is not None:
            variable.start = _inside(guess, variable, pt.abs(guess))


def _baseline(parameter: Tensor, is_real: bool) -> Tensor | None:
    """The one number that effects move, in a parameter of the form `effects + baseline` or `exp(effects) * baseline`."""
    source = graphs.selected_from(parameter)
    if not isinstance(graphs.scalar_op_of(source), Add if is_real else Mul) or len(source.owner.inputs) != 2:
        return None
    baseline, effects = sorted(map(graphs.selected_from, source.owner.inputs), key=lambda each: each.ndim)
    is_of_that_form = effects.ndim > baseline.ndim == 0 and (
        is_real or isinstance(graphs.scalar_op_of(effects), Exp)
    )
    return baseline if is_of_that_form else None


def _rounding_error(anchor: Tensor, gap: Tensor) -> Tensor:
    return pt.switch(pt.isinf(gap), 0.0, 2 * bound.ROUNDING * (pt.abs(anchor) + pt.abs(gap)))


def _inside(value: Tensor, variable: Variable, size: Tensor) -> Tensor:
    high = variable.high
    if variable.anchor is not None:
        high = pt.switch(variable.bounded, pt.minimum(high, variable.anchor), high)
    margin = _MARGIN * pt.minimum(size, high - variable.low)
    return pt.minimum(pt.maximum(value, variable.low + margin), high - margin)
