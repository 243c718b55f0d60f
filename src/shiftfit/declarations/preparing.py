"""Making a declared likelihood ready: its data checked, their ties allowed for, and its shift bounded."""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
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
from shiftfit.distributions import bound, bounding, likelihoods, prior_shapes, scales, starting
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
    release_all(model)
    return model, [prepare(model, each) for each in likelihoods.find_all(model)]


def release_all(model: pm.Model) -> None:
    for rv in model.free_RVs:
        if graphs.is_made_by(rv, bound.BoundedRV) and not graphs.is_made_by(rv, bound.BoundedByHandRV):
            bounding.release(rv)


def prepare(model: pm.Model, likelihood: Likelihood, settable: bool = False) -> Prepared:
    """This changes the model. Where the data are `settable`, no step is written into it."""
    stated, name = likelihood.as_stated(), likelihood.rv.name
    values, *fields = np.broadcast_arrays(*graphs.evaluate(*stated.columns.values()))
    columns = dict(zip(stated.columns, map(np.ravel, [as_numbers(values, name), *fields]), strict=True))
    [dim] = model.named_vars_to_dims.get(name, [None]) if values.ndim == 1 else [None]
    labels = np.fromiter(model.coords[dim], object) if len(model.coords.get(dim) or ()) else None
    sample = Groups.of(name, columns, np.zeros(values.size, int))
    checks.refuse(checks.complaints(sample))
    if not (sample.events.any() or prior_shapes.are_proper(model.root)):
        raise ValueError(
            checks.without_events(name, "For a lower bound, use proper priors, or fit with a fixed shape.")
        )

    shift = graphs.equal_elements([stated.law.shift], values.shape)
    by_shift = Groups.of(name, columns, shift, row_labels=labels)
    steps = ties.steps(by_shift) * (not stated.step_is_stated)
    if steps.any():
        if likelihood.observation.resolution is None:
            warn(ties.sentence(name, steps, for_plain_pymc=not settable))
        if not settable:
            resolution = steps[0] if np.ptp(steps) == 0 else steps[shift].reshape(values.shape)
            stated = replace(stated, observation=replace(stated.observation, resolution=resolution))
    likelihood = bounded(model, stated.written())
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


def bounded(model: pm.Model, likelihood: Likelihood, quiet: bool = False) -> Likelihood:
    """Keep a likelihood's shift below its data, or at least start it there. This changes the model."""
    model, shift, limit, name = model.root, likelihood.law.shift, likelihood.event_limit, likelihood.rv.name
    has_numbers = not is_left_to_caller(likelihood.values)
    stale = _stale(model, likelihood) if has_numbers else []
    if has_numbers:
        likelihood.rv.tag.data_digest = _digest(likelihood)
    if not likelihood.has_bounded_shift:
        return likelihood
    for rv in stale:
        bounding.release(rv)
    if not bounding.keep_below(model, shift, limit, scales.of(likelihood.values, likelihood.observation).sd):
        if stale:
            raise ValueError(f'"{name}" has new data, but sf.Shift bounds "{stale[0].name}" by the old.')
        problem = f'The shift of "{name}" does not simply rise with any one variable, so it cannot be bounded'
        remedy = "It starts below the data, but NUTS may diverge. Add an intercept, or use sf.Shift."
        warn(f"{problem}. {remedy}" * (not quiet), UserWarning)
    if has_numbers and not bound.is_bounded(graphs.selected_from(shift)):
        starting.start_below(model, shift, limit)
    return likelihood


def has_new_data(likelihood: Likelihood) -> bool:
    """Since it was last bounded. A tag stays with its variable in every copy of the model."""
    return getattr(likelihood.rv.tag, "data_digest", None) != _digest(likelihood)


def _digest(likelihood: Likelihood) -> str:
    return sha256(graphs.evaluate(likelihood.values)[0].tobytes()).hexdigest()


def _stale(model: pm.Model, likelihood: Likelihood) -> list[Tensor]:
    """The variables in its shift that were bounded by hand for earlier data."""
    if not (hasattr(likelihood.rv.tag, "data_digest") and has_new_data(likelihood)):
        return []
    used = graphs.nearest([likelihood.law.shift], model.free_RVs)
    by_hand = [rv for rv in used if graphs.is_made_by(rv, bound.BoundedByHandRV)]
    data = set(ancestors([likelihood.values]))
    return [rv for rv in by_hand if data.isdisjoint(ancestors([bound.parts(rv).bound]))]
