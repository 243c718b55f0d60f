"""Making a declared likelihood ready: its data checked, their ties allowed for, and its shift bounded."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.sharedvar import TensorSharedVariable

from shiftfit import graphs
from shiftfit._compat.pymc import copy_model, widened
from shiftfit.data import checks, ties
from shiftfit.data.groups import Groups
from shiftfit.data.labels import of_dimensions
from shiftfit.data.numbers import as_numbers
from shiftfit.declarations.prior_checks import PriorChecks
from shiftfit.distributions import bound, likelihoods, scales
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.messages import warn


class Placeholder(TensorSharedVariable):
    """Stands for a column of each group in turn. Whoever passes it to a declaration prepares the likelihood."""


class Unprepared(np.ndarray):
    """The same, for a declaration that needs numbers."""


def is_left_to_caller(values: Any) -> bool:
    sources = ancestors([values]) if isinstance(values, Tensor) else [values]
    return any(isinstance(each, Placeholder | Unprepared) for each in sources)


def can_be_set(likelihood: Likelihood) -> bool:
    """Whether `pm.set_data` can change its values."""
    return any(isinstance(each, TensorSharedVariable) for each in ancestors(likelihood.columns.values()))


class Prepared(NamedTuple):
    likelihood: Likelihood
    sample: Groups  # all of its values as one group
    by_shift: Groups
    steps: np.ndarray  # found by the rule for ties, for each shift
    shape: tuple[int, ...]


def prepared_copy(model: pm.Model) -> tuple[pm.Model, list[Prepared]]:
    """The model as it is fitted, from its data as they are now. The user's own is not touched."""
    model = widened(copy_model(model))
    model.coords.update({dim: tuple(each) for dim, each in of_dimensions(model.coords).items()})
    found = likelihoods.find_all(model)
    shifts = [graphs.selected_from(each.law.shift) if each.bounds_shift else None for each in found]
    return model, [prepare(model, each, shifts[i] not in shifts[:i]) for i, each in enumerate(found)]


def prepare(model: pm.Model, likelihood: Likelihood, anew: bool = False, settable: bool = False) -> Prepared:
    """This changes the model. Where the data are `settable`, no step is written into it."""
    stated, name = likelihood.as_stated(), likelihood.rv.name
    values, *fields = np.broadcast_arrays(*graphs.evaluate(*stated.columns.values()))
    columns = dict(zip(stated.columns, map(np.ravel, [as_numbers(values, name), *fields]), strict=True))
    [dim] = model.named_vars_to_dims.get(name, [None]) if values.ndim == 1 else [None]
    labels = np.fromiter(model.coords[dim], object) if len(model.coords.get(dim) or ()) else None
    sample = Groups.of(name, columns, np.zeros(values.size, int))
    checks.refuse(checks.complaints(sample))

    shift = graphs.equal_elements([stated.law.shift], values.shape)
    by_shift = Groups.of(name, columns, shift, row_labels=labels)
    steps = ties.steps(by_shift) * (not stated.step_is_stated)
    if steps.any():
        if likelihood.observation.resolution is None:
            warn(ties.sentence(name, steps, for_plain_pymc=not settable))
        if not settable:
            resolution = steps[0] if np.ptp(steps) == 0 else steps[shift].reshape(values.shape)
            stated = replace(stated, observation=replace(stated.observation, resolution=resolution))
    likelihood = bounded(model, stated, anew)
    checks.refuse(PriorChecks(model, likelihood).complaints())
    return Prepared(likelihood, sample, by_shift, steps, values.shape)


def adding(likelihood: Likelihood, fields: Mapping[str, Any]) -> Likelihood:
    """With what a table says of how the values were observed."""
    stated = likelihood.as_stated()
    for name in fields.keys() & stated.observation.present().keys():
        raise ValueError(f"Both the model and fit state {name}. State it once.")
    observation = replace(stated.observation, **ties.without_zero_step(fields))
    step_is_stated = stated.step_is_stated or "resolution" in fields
    return replace(stated, observation=observation, step_is_stated=step_is_stated)


def bounded(model: pm.Model, likelihood: Likelihood, anew: bool = True) -> Likelihood:
    """Write a likelihood into its model, and keep its shift below the data."""
    likelihood = likelihood.written()
    if likelihood.has_bounded_shift:
        spread = scales.of(likelihood.values, likelihood.observation).sd
        bound.keep_below(model.root, likelihood.law.shift, likelihood.event_limit, spread, anew)
        if not any(map(bound.is_bounded, ancestors([likelihood.law.shift]))):
            problem = f'The shift of "{likelihood.rv.name}" is an expression, so it cannot be bounded'
            remedy = 'Declare its free part as sf.Shift("alpha", prior, below=values - rest).'
            warn(f"{problem} automatically. {remedy}", UserWarning)
    return likelihood
