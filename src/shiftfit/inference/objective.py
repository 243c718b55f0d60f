"""A PyMC model as compiled kernels, the numbers that they need, and the quantities to report."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.distributions import bound, graphs
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.inference import density, kernel, variables
from shiftfit.inference.problem import PARAMETER, Problem

_MOST_WITH_EXACT_HESSIAN = 5


class Objective:
    """`data` are the model's placeholders for one group's columns, if it is to serve many groups."""

    def __init__(
        self,
        model: pm.Model,
        likelihoods: Sequence[Likelihood],
        data: Sequence[Tensor] = (),
        likelihood_only: bool = False,
    ) -> None:
        self.model, self.likelihoods, self.data = model, list(likelihoods), list(data)
        self.variables = variables.find(model, likelihoods)
        self.size = self.variables[-1].place.stop
        value, point = density.log_density(model, likelihoods, self.variables, likelihood_only)
        self._density, hoisted = kernel.hoist(value, point, varied=len(self.variables))
        setup = [(variable.place, *item) for variable in self.variables for item in variable.fields().items()]
        self._fields = [(field, place) for place, field, _ in setup]
        outputs = [*(tensor for *_, tensor in setup), *hoisted]
        self._prepare = graphs.batched_function(data, outputs)
        self._core_ndims = [tensor.ndim for tensor in outputs]
        small = self.size == len(self.variables) <= _MOST_WITH_EXACT_HESSIAN
        small = small and all(variable.value.ndim == 0 for variable in self.variables)
        self.exact_hessian = small and kernel.suits_exact_hessian(self._density)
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
        rows = [
            value.reshape(len(value) if value.ndim > ndim else 1, -1)
            for value, ndim in zip(self._prepare(*columns), self._core_ndims, strict=True)
        ]
        parameters = np.zeros((groups, self.size), PARAMETER)
        parameters["cutoff"] = -np.inf
        for field, place in self._fields:
            parameters[field][:, place] = rows.pop(0)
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

    def event_limits(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """The times that bound the shift, a row a group."""
        [limits] = self._event_limits(*columns)
        return limits if columns else limits.reshape(1, -1)

    @cached_property
    def _event_limits(self) -> Any:
        return graphs.batched_function(self.data, [self.likelihoods[0].event_limit + 0.0])

    @cached_property
    def scalar_shift(self) -> variables.Variable | None:
        """The free variable that is the shift of every value, if there is one."""
        shifts = [v for v in self.variables if v.anchor is not None]
        alone = len(self.likelihoods) == len(shifts) == 1 and shifts[0].rv.ndim == 0
        return (
            shifts[0]
            if alone and graphs.selected_from(self.likelihoods[0].law.shift) is shifts[0].rv
            else None
        )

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
        in_values = variables.substitutions(self.model, self.variables)
        outputs = replace_rvs_by_values(list(self.derived.values()), **in_values)
        return graphs.batched_function(
            [*(v.value for v in self.variables), *self.data], outputs, batch_ndim=2
        )
