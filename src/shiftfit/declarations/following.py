"""Keeping the bound true where PyMC builds the model: in its wrappers, and after `pm.observe` and `pm.do`."""

from typing import Any

import pymc as pm
from pytensor.graph import ancestors

from shiftfit import graphs
from shiftfit.declarations import preparing
from shiftfit.distributions import bound, bounding, likelihoods, starting
from shiftfit.distributions.op import ShiftedRV


def follow(model: pm.Model, variable: Any) -> None:
    """Called for every variable of every model, parents first. It leaves alone all that have no shifted part."""
    if not isinstance(getattr(variable.owner, "op", None), pm.SymbolicRandomVariable):
        return
    if variable not in model.rvs_to_values or getattr(variable.tag, "is_being_declared", False):
        return
    if type(variable.owner.op) is bound.BoundedRV:
        bounding.release(variable)  # this is a model that is being rebuilt, and its likelihoods will follow
    elif variable not in model.free_RVs and _has_shifted_part(model, variable) and _has_transforms(model):
        with graphs.in_double_precision():
            _observed(model, variable)


def _has_shifted_part(model: pm.Model, rv: Any) -> bool:
    named = [each for each in model.rvs_to_values if each is not rv]
    ops = [each.owner.op for each in ancestors([rv], blockers=named) if each.owner and each not in named]
    return any(isinstance(getattr(op, "base_rv_op", op), ShiftedRV) for op in ops)


def _has_transforms(model: pm.Model) -> bool:
    """PyMC takes them all off to compute a log likelihood, and none may then come back."""
    transforms = {rv: model.root.rvs_to_transforms[rv] for rv in model.root.free_RVs}
    return any(transforms.values()) or not any(map(graphs.default_transform, transforms))


def _observed(model: pm.Model, rv: Any) -> None:
    if preparing.is_left_to_caller(model.rvs_to_values[rv]):
        return
    try:
        likelihood = likelihoods.find(model, rv)
    except ValueError:  # a wrapper that clashes with the options, which only plain PyMC can fit
        likelihood = None
    if likelihood is None:
        starting.start_possible(model.root, rv)
    elif not (is_new := preparing.has_new_data(likelihood)) or not graphs.is_made_by(rv, ShiftedRV):
        # A wrapper stays as it is, as it draws censored values. An intervention may contradict the data.
        preparing.bounded(model, likelihood, quiet=not is_new)
    else:
        preparing.prepare(model, likelihood, settable=preparing.can_be_set(likelihood))
