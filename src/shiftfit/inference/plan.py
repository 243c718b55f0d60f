"""A declaration made ready to fit any number of groups."""

import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.declarations.files import Declaration
from shiftfit.declarations.priors import FromPriors
from shiftfit.distributions import checks, classes, describing, graphs, likelihoods
from shiftfit.distributions.observation import Observation
from shiftfit.inference.fitted import Fitted
from shiftfit.inference.objective import Objective
from shiftfit.inference.problem import Problem

# (objective, problem, columns, the rows of the batch that these are) -> results
Method = Callable[[Objective, Problem, Sequence[np.ndarray], np.ndarray], Fitted]

_MOST_REMEMBERED = 64
_remembered: dict[str, "CompiledOnce"] = {}
_declaring = threading.Lock()


class CompiledOnce:
    """A declaration run on placeholders, so that one objective serves every group."""

    def __init__(self, model: pm.Model, placeholders: Sequence[Tensor], priors: str) -> None:
        self.priors = priors
        self._details: dict[tuple[str, ...], Any] = {}
        self.model, self.likelihood = model, _likelihood_of(model)
        self.objective = Objective(model, [self.likelihood], placeholders)
        self._ranges = likelihoods.prior_ranges(model, self.likelihood)
        shift = self.likelihood.law.shift
        fixed = self.likelihood.bounds_shift and not graphs.is_random(shift)
        edges = [shift.max(), self.likelihood.event_limit.min()]
        self._fixed_shift = graphs.batched_function(placeholders, edges) if fixed else None

    def run(self, columns: Sequence[np.ndarray], method: Method) -> Fitted:
        """Fit groups of equal size, one a row."""
        problem = self.objective.problem(*columns)
        reasons = self._complaints(problem, columns)
        sound = np.flatnonzero(reasons == "")
        if len(sound) == len(reasons):
            return method(self.objective, problem, columns, sound)
        fitted = Fitted.invalid(reasons)
        if len(sound):
            fitted.put(sound, method(self.objective, problem.take(sound), [c[sound] for c in columns], sound))
        return fitted

    def details(self, names: Sequence[str], columns: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Fields of the likelihood's `Observation`, in the shape of the columns."""
        if (key := tuple(names)) not in self._details:
            self._details[key] = graphs.batched_function(
                self.objective.data, _details_of(self.likelihood, names)
            )
        return self._details[key](*columns)

    def _complaints(self, problem: Problem, columns: Sequence[np.ndarray]) -> np.ndarray:
        reasons = likelihoods.unit_complaints(self._ranges, columns[0])
        for variable in self.objective.variables:
            p = problem.parameters[:, variable.place.start]
            for row in np.flatnonzero(~(p["low"] < p["high"])):
                no_room = checks.no_room(
                    variable.rv.name, p["anchor"][row] - p["high"][row], p["anchor"][row]
                )
                reasons[row] = (
                    no_room
                    if p["bounded"][row]
                    else f'The prior on "{variable.rv.name}" allows no valid value.'
                )
        if self._fixed_shift is not None:
            shifts, bounds = np.broadcast_arrays(*self._fixed_shift(*columns))
            for row in np.flatnonzero(shifts >= bounds):
                reasons[row] = checks.fixed_too_high(shifts[row], bounds[row])
        return reasons


class DeclaredEachTime:
    """A declaration that needs real numbers, as `np.median(y)` does. Its kernel is still compiled once."""

    def __init__(self, declare: Declaration, fields: Sequence[str], example: Sequence[np.ndarray]) -> None:
        self._declare, self._fields = declare, fields
        with checks.deferring():
            self.model = declare_model(declare, fields, example)
        self.likelihood = _likelihood_of(self.model)
        if not np.array_equal(graphs.evaluate(self.likelihood.values)[0], example[0]):
            raise ValueError(
                "The declaration must pass y itself as observed. Rescale the data before fitting."
            )
        self.objective = Objective(self.model, [self.likelihood])
        self.priors = f"Declared anew for each group. For the first:\n{describing.describe_all(self.model)}"

    def run(self, columns: Sequence[np.ndarray], method: Method) -> Fitted:
        fitted = Fitted.invalid([""] * len(columns[0]))
        for row in np.arange(len(columns[0]))[:, None]:
            try:
                with _declaring:
                    model = declare_model(self._declare, self._fields, [column[row[0]] for column in columns])
                    objective = Objective(model, likelihoods.prepare(model))
            except ValueError as error:
                fitted.put(row, Fitted.invalid([str(error)]))
            else:
                fitted.put(row, method(objective, objective.problem(), [], row))
        return fitted

    def details(self, names: Sequence[str], columns: Sequence[np.ndarray]) -> list[np.ndarray]:
        with checks.deferring():
            models = [
                declare_model(self._declare, self._fields, group) for group in zip(*columns, strict=True)
            ]
        return list(
            np.stack([graphs.evaluate(*_details_of(_likelihood_of(m), names)) for m in models], axis=1)
        )


def _details_of(likelihood: likelihoods.Likelihood, names: Sequence[str]) -> list[Tensor]:
    return [likelihood.observation.present()[name] + 0 * likelihood.values for name in names]


Plan = CompiledOnce | DeclaredEachTime


def make(declare: Declaration, fields: Sequence[str], example: Sequence[np.ndarray]) -> Plan:
    """`fields` are those of `Observation` that follow the values in a batch's columns, as in `example`."""
    built_in = isinstance(declare, FromPriors)
    if isinstance(declare, FromPriors) and (key := f"{declare.key} {fields}") in _remembered:
        return _remembered[key]
    # NaN, so that a declaration which peeks at a placeholder cannot take it for data.
    placeholders = [pytensor.shared(np.full(2, np.nan), name) for name in ("y", *fields)]
    try:
        with checks.deferring(), warnings.catch_warnings(record=True) as caught:
            model = declare_model(declare, fields, placeholders)
            observed = _likelihood_of(model).values
    except Exception:
        if built_in:
            raise
        return DeclaredEachTime(declare, fields, example)  # a true error is raised again there
    if observed is not placeholders[0]:
        return DeclaredEachTime(declare, fields, example)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=2)
    if not built_in:  # a function can change between calls, so it is known by the model that it declares
        transforms = [type(transform) for transform in model.rvs_to_transforms.values()]
        ends = [
            end for rv in model.free_RVs for end in graphs.limits(rv, model.rvs_to_transforms[rv]) or [rv]
        ]
        starts = cloudpickle.dumps(list(model.rvs_to_initial_values.values()))
        graph = graphs.fingerprint([*model.named_vars.values(), *ends], placeholders)
        key = f"{graph} {list(model.named_vars)} {transforms} {model.coords} {model.named_vars_to_dims} {starts!r}"
    if key not in _remembered:
        if len(_remembered) >= _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]
        priors = declare.describe() if isinstance(declare, FromPriors) else describing.describe_all(model)
        _remembered[key] = CompiledOnce(model, placeholders, priors)
    return _remembered[key]


def declare_model(declare: Declaration, fields: Sequence[str], columns: Sequence[Any]) -> pm.Model:
    tensors = map(pytensor.tensor.as_tensor, columns[1:])
    with (
        pm.Model(model=None) as model,
        classes.imposing(Observation(**dict(zip(fields, tensors, strict=True)))),
    ):
        declare(columns[0])
    return model


def _likelihood_of(model: pm.Model) -> likelihoods.Likelihood:
    with checks.deferring():
        found = likelihoods.prepare(model)
    if len(found) != 1:
        raise ValueError(
            f"A declaration must have one shifted distribution with observed=y, not {len(found)}."
        )
    return found[0]
