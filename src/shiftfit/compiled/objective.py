"""A PyMC model as compiled kernels, the numbers that they need, and the quantities to report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat.pymc import replace_rvs_by_values
from shiftfit.compiled import (
    awkward_priors,
    condensing,
    constraints,
    density,
    hoisting,
    layout,
    packing,
    variables,
)
from shiftfit.compiled.kernel import Kernels
from shiftfit.distributions import bound, likelihoods
from shiftfit.distributions.prior_shapes import is_gentle
from shiftfit.distributions.wrapped_prior import declared_prior
from shiftfit.graphs import Ragged
from shiftfit.vector.grouped import FunctionOfDraws, GroupedFunction

_MOST_WHEN_ROUGH = 8  # parameters, among which such peaks can still be sought


class Objective:
    """The model must be prepared. `placeholders` stand for one group's columns, if it is to serve many.

    `factors` names the variables and potentials whose densities count; by default all.
    """

    def __init__(self, model: pm.Model, placeholders: Sequence[Tensor] = (), factors: Any = None) -> None:
        self.model, self.likelihoods, self.placeholders = model, likelihoods.find_all(model), placeholders
        self.variables = variables.find(model, self.likelihoods)
        self.size = self.variables[-1].place.stop
        self._logs, self._point = logs, point = density.log_factors(model, self.likelihoods, self.variables)
        total = awkward_priors.rewritten(pt.add(0.0, *(logs[name] for name in factors or logs)))
        start = self._start_of_smoothness()
        # A sum that reads one column and its counts can be given other values to sum over.
        columns = [] if start is None else list(filter(packing.is_only_column, ancestors([total])))
        value, work = hoisting.hoist(total, point.flat(), columns)
        self.kernels = Kernels(value, point, list(work))
        self._fields = [(each.place, *field) for each in self.variables for field in each.fields().items()]
        self._scalars = sum(not part.ndim for part in work)
        arrays = list(work.values())[self._scalars :]
        self._condensable = [(arrays.index(each), arrays.index(each.owner.outputs[0])) for each in columns]
        fields = [each for *_, each in self._fields]
        self._set_up = GroupedFunction(
            placeholders, [*fields, *work.values(), start if columns else fields[0]]
        )

    def batch(self, *columns: Ragged) -> "Batch":
        """Without columns, of the model's own data."""
        groups, (*arrays, starts) = len(columns[0]) if columns else 1, self._set_up(*columns)
        parameters = np.zeros((groups, self.size), layout.PARAMETER)
        for (place, field, _), array in zip(self._fields, arrays, strict=False):
            parameters[field][:, place] = getattr(array, "values", array).reshape(len(array), -1)
        arrays, fewer = arrays[len(self._fields) :], dict[int, Any]()
        scalars, arrays = arrays[: self._scalars], arrays[self._scalars :]
        for pair in self._condensable:
            values, counts = (Ragged.of(arrays[i]) for i in pair)
            if (is_large := (values.sizes >= condensing.FEWEST) & (starts < np.inf)).any():
                found = condensing.condensed(values, counts, starts)
                is_large &= 2 * found[0].sizes < values.sizes
                fewer |= {i: (each, is_large) for i, each in zip(pair, found, strict=True)}
        work, places, condensed = layout.pack_work(scalars, arrays, groups, fewer)
        return Batch(self, columns, layout.Problem(0, False, work, places, parameters), places, condensed)

    def _start_of_smoothness(self) -> Tensor | None:
        """Above this time a value's likelihood is smooth wherever the shift may go, even without the minimum."""
        if len(self.likelihoods) != 1 or not (likelihood := self.likelihoods[0]).bounds_shift:
            return None
        if graphs.is_random(limits := likelihood.event_limit):
            return None
        step = likelihood.observation.resolution
        return pt.switch(limits > limits.min(), limits, np.inf).min() + (0.0 if step is None else step.max())

    @cached_property
    def scalar_shift(self) -> variables.Variable | None:
        """The free variable that is the shift of every value, if there is one."""
        shifts = [variable for variable in self.variables if variable.anchor is not None]
        if len(self.likelihoods) != 1 or len(shifts) != 1 or shifts[0].rv.ndim:
            return None
        return shifts[0] if graphs.selected_from(self.likelihoods[0].law.shift) is shifts[0].rv else None

    @cached_property
    def contaminated_axis(self) -> int | None:
        """The place of a shift whose bound contaminants have lifted."""
        shift = self.scalar_shift
        if shift is None or bound.is_bounded(shift.rv) or self.likelihoods[0].observation.share is None:
            return None
        return shift.place.start if self.likelihoods[0].law.family.BOUNDED else None

    @cached_property
    def is_rough(self) -> bool:
        """Whether contaminants let shifts pass values, in more ways than one shift can."""
        freed = [each.law for each in self.likelihoods if each.observation.share is not None]
        is_free = any(law.family.BOUNDED and graphs.is_random(law.shift) for law in freed)
        return is_free and self.contaminated_axis is None and self.size <= _MOST_WHEN_ROUGH

    @cached_property
    def role_names(self) -> dict[str, str]:
        """The name under which a batch reports each of the family's parameters, where it is one number."""
        names, taken = {}, self.model.named_vars
        for role, tensor in self.likelihoods[0].roles.items() if len(self.likelihoods) == 1 else ():
            if (source := graphs.selected_from(tensor)).ndim == 0:
                is_taken = role in taken and graphs.selected_from(taken[role]) is not source
                unnamed = f"{role}_of_{self.likelihoods[0].rv.name}" if is_taken else role
                names[role] = source.name if source in self.model.unobserved_RVs else unnamed
        return names

    @cached_property
    def derived(self) -> dict[str, Tensor]:
        """What is reported but not searched: deterministics, fixed parameters and transformed variables."""
        tensors = [each.rv for each in self.variables if each.transform] + self.model.deterministics
        unnamed = {name: role for role, name in self.role_names.items() if name not in self.model.named_vars}
        roles = self.likelihoods[0].roles if unnamed else {}
        fixed = {name: graphs.selected_from(roles[role]) for name, role in unnamed.items()}
        return {tensor.name: tensor for tensor in tensors} | fixed

    @cached_property
    def derive(self) -> FunctionOfDraws:
        return self._in_values(list(self.derived.values()))

    def _in_values(self, tensors: list[Tensor]) -> FunctionOfDraws:
        outputs = replace_rvs_by_values(tensors, **variables.substitutions(self.model, self.variables))
        return FunctionOfDraws([each.value for each in self.variables], self.placeholders, outputs)

    @cached_property
    def uneven_priors(self) -> dict[int, FunctionOfDraws]:
        """By the variable's number, the log of each prior that can add a peak, with the potentials on it.

        Each takes the columns, a value for every variable, and their anchors.
        """
        point, functions = self._point, {}
        potentials = [self._logs[each.name] for each in self.model.potentials if not is_gentle(each)]
        for i, variable in enumerate(self.variables):
            own = [each for each in potentials if point.values[i] in ancestors([each])]
            if own or not is_gentle(variable.rv):
                total = awkward_priors.rewritten(pt.add(self._logs[variable.rv.name], *own))
                [total] = graphs.rebuild([total], {point.with_jacobian: pt.constant(np.float64(0))})
                functions[i] = FunctionOfDraws([*point.values, *point.anchors], self.placeholders, [total])
        return functions

    @cached_property
    def distance_to_cusp(self) -> FunctionOfDraws:
        """How far the shift lies from the lowest edge of a rounded or interval-censored value, in sds of the data."""
        distances = [
            abs((edges - each.law.shift).min() if each.law.shift.ndim else edges.min() - each.law.shift)
            / each.values.std()
            for each in self.likelihoods
            if (edges := _lower_edges(each)) is not None
        ]
        return self._in_values([pt.stack([pt.as_tensor(np.inf), *distances]).min()])

    @cached_property
    def axis_with_cusp(self) -> int | None:
        """The place of a shift that can pass the lower edge of a rounded or interval-censored value."""
        shift = self.scalar_shift
        return shift.place.start if shift and _lower_edges(self.likelihoods[0]) is not None else None

    @cached_property
    def cusps(self) -> GroupedFunction:
        return GroupedFunction(self.placeholders, [pt.min(_lower_edges(self.likelihoods[0]))])

    @cached_property
    def event_limits(self) -> GroupedFunction:
        limits, counts = self.likelihoods[0].event_limit, self.likelihoods[0].observation.count
        counts = pt.ones_like(limits) if counts is None else counts + pt.zeros_like(limits)
        return GroupedFunction(self.placeholders, [limits.ravel(), counts.ravel()])


@dataclass(frozen=True)
class Batch:
    """An objective on the data of some groups."""

    objective: Objective
    columns: Sequence[Ragged]
    _numbers: layout.Problem
    _exact: np.ndarray  # its places
    _condensed: np.ndarray

    def take(self, rows: Any) -> "Batch":
        return self._of_rows(rows, [column.take(rows) for column in self.columns])

    def one(self, group: int) -> "Batch":
        """As `take`, but quicker, as it shares this one's arrays."""
        columns = [Ragged.of(column[group][None]) for column in self.columns]
        return self._of_rows(slice(group, group + 1), columns)

    def _of_rows(self, rows: Any, columns: Sequence[Ragged]) -> "Batch":
        return Batch(
            self.objective, columns, self._numbers.take(rows), self._exact[rows], self._condensed[rows]
        )

    def condensed(self) -> "Batch":
        """With a few weighted points for each large group's values. What is found in it must be verified."""
        return replace(self, _numbers=self._numbers._replace(places=self._condensed.copy()))

    @property
    def condensed_groups(self) -> np.ndarray:
        return np.flatnonzero((self._numbers.places != self._exact).any(axis=1))

    def exact(self) -> "Batch":
        return replace(self, _numbers=self._numbers._replace(places=self._exact))

    def restore_values(self, groups: np.ndarray) -> None:
        self._numbers.places[groups] = self._exact[groups]

    @property
    def parameters(self) -> np.ndarray:
        return self._numbers.parameters

    def start_at(self, point: np.ndarray) -> None:
        """NaN leaves a parameter's start as it is."""
        self.parameters["start"] = self._numbers.starting_at(point).parameters["start"]

    def problem(self, order: int = 2, for_points: bool = False) -> layout.Problem:
        """`for_points` says that it will be evaluated at many points too, which order 0 implies."""
        kernels = self.objective.kernels
        has_hessian, many = (
            order == kernels.highest_order == 2,
            kernels.for_points() if for_points or not order else 0,
        )
        return self._numbers._replace(kernel=kernels.address(order), has_hessian=has_hessian, for_points=many)

    def event_limits(self) -> Ragged:
        """The times that bound the shift."""
        return Ragged.of(self.objective.event_limits(*self.columns)[0])

    def first_events(self) -> Ragged:
        """Each group's in order, with a row of several units there up to three times."""
        limits, counts = map(Ragged.of, self.objective.event_limits(*self.columns))
        times = Ragged((counts.values.clip(max=3) * (limits.values < np.inf)).astype(int), limits.sizes)
        return Ragged(limits.values.repeat(times.values), times.reduce(np.add, int)).sorted()

    def limits(self) -> np.ndarray:
        """Those that the priors and the data put on each parameter, as (group, parameter, 2), for a grid."""
        if any(each.transform is not None or each.rv.ndim for each in self.objective.variables):
            raise ValueError("A grid needs scalar parameters whose limits do not depend on each other.")
        ends = self._numbers.declared(np.stack([self.parameters["low"], self.parameters["high"]], axis=1))
        return np.sort(ends, axis=1).swapaxes(1, 2)

    def complaints(self) -> np.ndarray:
        reasons = np.full(len(self.parameters), "", dtype=object)
        for variable in self.objective.variables:
            empty = ~(self.parameters["low"] < self.parameters["high"])[:, variable.place].all(axis=1)
            within = " that the potentials allow too" * bool(constraints.limits(self.objective.model))
            reasons[empty] = f'The prior on "{variable.rv.name}" allows no valid value{within}.'
        return reasons

    def report(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Every named quantity at points of shape (group, draw, parameter), as (group, draw, ...) arrays."""
        objective, leading = self.objective, points.shape[:2]
        values = self._split(self._numbers.declared(points))
        report = {variable.rv.name: each for variable, each in zip(objective.variables, values, strict=True)}
        results = objective.derive(self.columns, *values) if objective.derived else []
        for (name, tensor), result in zip(objective.derived.items(), results, strict=True):
            shape = leading + result.shape[result.ndim - tensor.ndim :]
            report[name] = np.broadcast_to(result, shape).astype(float)
        return report

    def cusps(self) -> np.ndarray:
        """Each group's lowest edge of a rounded or interval-censored value."""
        return self.objective.cusps(*self.columns)[0]

    def distance_to_cusp(self, points: np.ndarray) -> np.ndarray:
        """That of `Objective`, at a point for each group."""
        values = self._split(self._numbers.declared(points[:, None]))
        return np.broadcast_to(self.objective.distance_to_cusp(self.columns, *values)[0].ravel(), len(points))

    def log_prior(self, variable: int, points: np.ndarray) -> np.ndarray:
        """One of `uneven_priors`, at points of (group, draw, parameter)."""
        values, anchors = self._split(points), self._split(self.parameters["anchor"][:, None])
        [logs] = self.objective.uneven_priors[variable](self.columns, *values, *anchors)
        return np.broadcast_to(logs, points.shape[:2])

    def _split(self, points: np.ndarray) -> list[np.ndarray]:
        return [
            points[..., each.place].reshape(points.shape[:2] + each.shape)
            for each in self.objective.variables
        ]


def _lower_edges(likelihood: likelihoods.Likelihood) -> Tensor | None:
    step, end = likelihood.observation.resolution, likelihood.observation.interval_end
    if not likelihood.bounds_shift or (step is None and end is None):
        return None
    return pt.switch(
        likelihood.event_limit < np.inf, likelihood.values - (0 if step is None else step / 2), np.inf
    )


def has_flat_priors(model: pm.Model) -> bool:
    return all(graphs.is_flat(declared_prior(rv)) for rv in model.free_RVs) and not model.potentials
