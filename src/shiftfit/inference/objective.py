"""A PyMC model as a function of a flat vector of parameters, with its limits and a place to start."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import CheckParameterValue, replace_rvs_by_values
from pytensor.scalar import Sub
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.distributions import bound, graphs
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.inference import kernel
from shiftfit.inference.problem import PARAMETER, Problem

_MOST_WITH_EXACT_HESSIAN = 5


@dataclass
class Variable:
    """A free variable. A shift is searched as its gap below an anchor, which keeps tiny gaps exact."""

    rv: Tensor
    value: Tensor  # the variable itself, or PyMC's transform of it where it has no fixed limits
    transform: Any
    low: Tensor
    high: Tensor
    place: slice  # in the flat vector
    anchor: Tensor | None = None


class Objective:
    """`data` are the model's placeholders for one group's columns, if it is to serve many groups."""

    def __init__(
        self, model: pm.Model, likelihoods: Sequence[Likelihood], data: Sequence[Tensor] = ()
    ) -> None:
        if not model.free_RVs:
            raise ValueError("The model has no free parameters.")
        if discrete := [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]:
            raise ValueError(f'"{discrete[0]}" is discrete. Sum it out of the model, as pm.Mixture does.')
        self.model, self.likelihoods, self.data = model, list(likelihoods), list(data)
        self._support_points = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
        )
        self.variables = self._find_variables()
        self.size = self.variables[-1].place.stop
        self._density, hoisted = kernel.hoist(*self._log_density(), varied=len(self.variables))
        self._setup = self._setup_columns()
        self._prepare = graphs.batched_function(data, [*self._setup.values(), *hoisted])
        self._core_ndims = [tensor.ndim for tensor in hoisted]
        small = self.size == len(self.variables) <= _MOST_WITH_EXACT_HESSIAN
        small = small and all(variable.value.ndim == 0 for variable in self.variables)
        self.exact_hessian = small and kernel.has_second_derivatives(self._density)
        self._kernels: dict[int, kernel.Kernel] = {}

    @property
    def all_flat(self) -> bool:
        flat = all(graphs.is_flat(bound.declared_prior(rv)) for rv in self.model.free_RVs)
        return flat and not self.model.potentials

    def kernel(self, order: int) -> kernel.Kernel:
        order = min(order, 2 if self.exact_hessian else 1)
        if order not in self._kernels:
            self._kernels[order] = kernel.Kernel(self._density, order)
        return self._kernels[order]

    def problem(self, *columns: np.ndarray) -> Problem:
        """The numbers for groups of equal size, given as one row a group."""
        groups = len(columns[0]) if columns else 1
        values = self._prepare(*columns)
        parameters = np.zeros((groups, self.size), PARAMETER)
        parameters["cutoff"] = -np.inf
        for field, value in zip(self._setup, values, strict=False):
            parameters[field] = value
        rows = [
            value.reshape(len(value) if value.ndim > ndim else 1, -1)
            for value, ndim in zip(values[len(self._setup) :], self._core_ndims, strict=True)
        ]
        ends = np.cumsum([0, *(row.shape[1] for row in rows)])
        work = np.empty((groups, ends[-1]))
        for row, begin, end in zip(rows, ends, ends[1:], strict=False):
            work[:, begin:end] = row
        return Problem(work, ends, parameters)

    def report(
        self, points: np.ndarray, problem: Problem, columns: Sequence[np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Every named quantity at points of shape (group, draw, parameter), as (group, draw, ...) arrays."""
        values = []
        for variable in self.variables:
            value = points[..., variable.place]
            if variable.anchor is not None:
                value = problem.parameters["anchor"][:, None, variable.place] - value
            values.append(value.reshape(points.shape[:2] + variable.value.type.shape))
        report = {variable.rv.name: value for variable, value in zip(self.variables, values, strict=True)}
        if self.derived:
            results = self._derive(*values, *(column[:, None] for column in columns))
            for (name, tensor), result in zip(self.derived.items(), results, strict=True):
                shape = points.shape[:2] + result.shape[result.ndim - tensor.ndim :]
                report[name] = np.broadcast_to(result, shape).astype(float)
        return report

    @cached_property
    def role_names(self) -> dict[str, str]:
        """The name under which `report` gives each of the family's parameters, where it is one number."""
        names = {}
        for role, tensor in self.likelihoods[0].roles.items() if len(self.likelihoods) == 1 else ():
            source = graphs.selected_from(tensor)
            if source.ndim == 0:
                taken = role in self.model.named_vars
                unnamed = f"{role}_of_{self.likelihoods[0].rv.name}" if taken else role
                names[role] = source.name if source in self.model.unobserved_RVs else unnamed
        return names

    @cached_property
    def derived(self) -> dict[str, Tensor]:
        """What is reported but not searched: deterministics, fixed parameters and transformed variables."""
        tensors = {
            variable.rv.name: variable.rv for variable in self.variables if variable.transform is not None
        }
        tensors |= {tensor.name: tensor for tensor in self.model.deterministics}
        for role, name in self.role_names.items():
            if name not in self.model.named_vars:
                tensors[name] = graphs.selected_from(self.likelihoods[0].roles[role])
        return tensors

    @cached_property
    def _derive(self) -> Any:
        outputs = self._in_values(list(self.derived.values()))
        return graphs.batched_function(
            [*(v.value for v in self.variables), *self.data], outputs, batch_ndim=2
        )

    def _find_variables(self) -> list[Variable]:
        variables: list[Variable] = []
        for rv, start in zip(self.model.free_RVs, self._support_points, strict=True):
            transform = self.model.rvs_to_transforms[rv]
            ends = rv.owner.inputs[1:3] if bound.is_bounded(rv) else graphs.limits(rv, transform)
            if ends is None or graphs.is_random(*ends):
                ends, start = (-np.inf, np.inf), transform.forward(start, *rv.owner.inputs)
            else:
                transform = None
            shape = tuple(map(int, graphs.evaluate(start.shape)[0])) if start.ndim else ()
            begin = variables[-1].place.stop if variables else 0
            place = slice(begin, begin + int(np.prod(shape)))
            value = pt.tensor(rv.name, dtype="float64", shape=shape)
            variable = Variable(rv, value, transform, pt.as_tensor(ends[0]), pt.as_tensor(ends[1]), place)
            if transform is None:
                self._apply_roles(variable)
            variables.append(variable)
        return variables

    def _apply_roles(self, variable: Variable) -> None:
        for likelihood, role in self._roles_of(variable.rv):
            if likelihood.roles[role] is likelihood.law.shift:
                variable.anchor = likelihood.event_limit.min()
            elif role not in likelihood.law.family.REAL:
                variable.low = pt.maximum(variable.low, 0.0)
        if bound.is_bounded(variable.rv) and not graphs.is_random(limit := variable.rv.owner.inputs[3]):
            variable.anchor = pt.switch(limit < np.inf, limit, limit.min())

    def _roles_of(self, rv: Tensor) -> list[tuple[Likelihood, str]]:
        return [
            (likelihood, role)
            for likelihood in self.likelihoods
            for role, tensor in likelihood.roles.items()
            if graphs.selected_from(tensor) is rv
        ]

    def _in_values(self, tensors: list[Tensor]) -> list[Tensor]:
        return replace_rvs_by_values(tensors, **self._substitutions())

    def _substitutions(self) -> dict[str, Any]:
        return {
            "rvs_to_values": self.model.rvs_to_values | {v.rv: v.value for v in self.variables},
            "rvs_to_transforms": self.model.rvs_to_transforms | {v.rv: v.transform for v in self.variables},
        }

    def _log_density(self) -> tuple[Tensor, list[Tensor]]:
        """The log posterior density, and its inputs in the order that `surface` lays them out."""
        searched, anchors, cutoffs = ([v.value.type() for v in self.variables] for _ in range(3))
        with_jacobian = pt.dscalar()
        rvs = self.model.basic_RVs
        factors = transformed_conditional_logp(rvs, jacobian=False, **self._substitutions())
        if any(variable.transform is not None for variable in self.variables):
            adjusted = transformed_conditional_logp(rvs, jacobian=True, **self._substitutions())
            factors = [pt.switch(with_jacobian > 0, a, f) for a, f in zip(adjusted, factors, strict=True)]

        shifts = {}
        replaced = dict(zip((variable.value for variable in self.variables), searched, strict=True))
        for variable, gap, anchor, cutoff in zip(self.variables, searched, anchors, cutoffs, strict=True):
            if variable.anchor is None:
                continue
            shifts[variable.value] = anchor, gap
            replaced[variable.value] = anchor - gap
            for likelihood, _ in self._roles_of(variable.rv):
                # Values up to the cutoff are left out: the minimum, where the shift sits on it.
                dropped = likelihood.event_limit <= graphs.select_like(
                    likelihood.law.shift, variable.rv, cutoff
                )
                position = rvs.index(likelihood.rv)
                factors[position] = pt.switch(dropped, 0.0, factors[position])

        def rewrite(node: Any, inputs: list[Tensor]) -> Tensor | None:
            if isinstance(node.op, CheckParameterValue):
                return pt.switch(reduce(pt.and_, inputs[1:]), inputs[0], -np.inf)
            if isinstance(getattr(node.op, "scalar_op", None), Sub):
                subtracted = node.inputs[1]
                if (source := graphs.selected_from(subtracted)) in shifts:
                    anchor, gap = (graphs.select_like(subtracted, source, part) for part in shifts[source])
                    return _exact_sum(inputs[0] - anchor, gap)
            return None

        total = pt.add(0.0, *(factor.sum() for factor in [*factors, *self._in_values(self.model.potentials)]))
        return graphs.rebuild([total], replaced, rewrite)[0], [*searched, *anchors, *cutoffs, with_jacobian]

    def _setup_columns(self) -> dict[str, Tensor]:
        """For each parameter: its limits, its start and, for a shift, where the data lie."""
        starts = dict(zip(self.model.free_RVs, self._support_points, strict=True))
        spreads, bounded = {}, {}
        for variable in self.variables:
            if variable.transform is not None:
                [start] = graphs.rebuild(
                    [variable.transform.forward(variable.rv, *variable.rv.owner.inputs)], starts
                )
                starts[variable.rv] = start
            elif variable.anchor is not None and bound.is_bounded(variable.rv):
                spreads[variable.rv], bounded[variable.rv] = (
                    variable.rv.owner.inputs[4],
                    variable.rv.owner.inputs[3] < np.inf,
                )
        by_rv = {variable.rv: variable for variable in self.variables if variable.transform is None}
        for likelihood in self.likelihoods:
            mean, spread = bound.mean_and_spread(likelihood.event_limit)
            shift = likelihood.law.shift
            if (variable := by_rv.get(graphs.selected_from(shift))) is not None:
                spreads.setdefault(variable.rv, spread)
                wanted = variable.anchor - spread / 2
                starts[variable.rv] = _inside(wanted, variable.low, variable.high, spread) + pt.zeros(
                    variable.value.type.shape
                )
            [elapsed] = graphs.rebuild([mean - shift.mean()], starts)
            guesses = likelihood.law.family.start(pt.maximum(elapsed, spread / 10), spread)
            for tensor, guess in zip(likelihood.law.parameters, guesses, strict=True):
                if (variable := by_rv.get(graphs.selected_from(tensor))) is not None:
                    starts[variable.rv] = _inside(guess, variable.low, variable.high, pt.abs(guess))

        rows = []
        for variable in self.variables:
            row = {"low": variable.low, "high": variable.high, "start": starts[variable.rv], "anchor": np.nan}
            row |= {
                "spread": spreads.get(variable.rv, 1.0),
                "bounded": bounded.get(variable.rv, np.array(False)),
            }
            if (anchor := variable.anchor) is not None:
                # The margin keeps anchor - gap inside the prior, whatever the rounding.
                low, high = (anchor - end for end in (variable.high, variable.low))
                low, high = (
                    gap + sign * _rounding_error(anchor, gap) for gap, sign in ((low, 1), (high, -1))
                )
                low = pt.switch((variable.high >= anchor) & row["bounded"], 0.0, low)
                row |= {"low": low, "high": high, "start": anchor - row["start"], "anchor": anchor}
            shape = variable.value.type.shape
            rows.append({field: (pt.zeros(shape) + value).ravel() for field, value in row.items()})
        return {field: pt.concatenate([row[field] for row in rows]) for field in rows[0]}


def _exact_sum(past_anchor: Tensor, gap: Tensor) -> Tensor:
    # The maximum is a no-op that stops PyTensor from regrouping the sum, which would round the gap away.
    return pt.maximum(past_anchor, -np.finfo(float).max) + gap


def _rounding_error(anchor: Tensor, gap: Tensor) -> Tensor:
    return pt.switch(pt.isinf(gap), 0.0, 4.5e-16 * (pt.abs(anchor) + pt.abs(gap)))


def _inside(value: Tensor, low: Tensor, high: Tensor, size: Tensor) -> Tensor:
    margin = pt.minimum(size, high - low) / 20
    return pt.clip(value, low + margin, high - margin)
