"""The hierarchical model: each participant's parameters come from a population, and effects move them."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families
from shiftfit.declarations import expressions, people
from shiftfit.declarations.priors import SHARE_PRIOR, check_prior
from shiftfit.declarations.terms import Formula, Term
from shiftfit.distributions import graphs, pooling
from shiftfit.families import Family


@dataclass(frozen=True)
class Design:
    """A cell is one participant's trials with the same values of every effect."""

    family: Family
    participant: str
    formulas: Mapping[str, Formula]
    matrices: Mapping[str, np.ndarray]  # each formula's full matrix, a row a cell
    person: np.ndarray  # of each cell
    sizes: np.ndarray  # of each cell
    limits: np.ndarray | None  # each cell's bound on the shift, if there is one
    facts: people.People

    def is_between(self, name: str, term: Term) -> bool:
        rows = np.column_stack([self.person, self.matrices[name][:, term.columns]])
        return len(np.unique(rows, axis=0)) == len(np.unique(self.person))

    def by_person(self, values: np.ndarray) -> np.ndarray:
        """The mean over each person's trials, of a matrix with a row a cell."""
        totals = np.zeros((len(self.facts.sd), values.shape[1]))
        np.add.at(totals, self.person, values * self.sizes[:, None])
        return totals / np.maximum(np.bincount(self.person, self.sizes, len(totals)), 1)[:, None]


def default_priors(design: Design, contaminants: bool | float) -> dict[str, Any]:
    priors: dict[str, Any] = {}
    for name in design.family.LABELS:
        is_shift = name == families.shift_name(design.family)
        priors[f"{name}_population"] = (
            "Normal(min, 5 * total_sd)" if is_shift else design.family.DEFAULT_PRIORS[name]
        )
        priors[f"{name}_sd"] = "HalfNormal(total_sd)" if is_shift else "HalfNormal(0.5)"
        if name in design.formulas:
            priors[f"{name}_effect"] = "Normal(0, total_sd)" if is_shift else "Normal(0, 0.5)"
            if any(term.varies for term in design.formulas[name].terms):
                priors[f"{name}_effect_sd"] = "HalfNormal(sd / 2)" if is_shift else "HalfNormal(0.25)"
    return priors | (
        {"contaminants": SHARE_PRIOR if contaminants is True else contaminants} if contaminants else {}
    )


class Declaring:
    """Adds the variables to the current model. A name that ends in `_` is only a means to another."""

    def __init__(self, design: Design, priors: Mapping[str, Any], total_sd: float) -> None:
        self.design, self.priors, self.model = design, priors, pm.modelcontext(None)
        facts = design.facts
        self.scales = {"min": np.median(facts.min), "mean": np.median(facts.mean), "sd": np.median(facts.sd)}
        self.scales = {name: float(value) for name, value in self.scales.items()} | {"total_sd": total_sd}
        self.shift = families.shift_name(design.family)
        per_value = people.information(design.family)
        self.information = {name: each * facts.events for name, each in per_value.items()}
        self.information[self.shift] = (
            np.nan_to_num(facts.gap**-2.0)
            if design.family.BOUNDED
            else self.information[self.shift] / facts.sd**2 / 4
        )

    def parameters(self) -> dict[str, Tensor]:
        """Each of the family's parameters in each cell."""
        design, facts = self.design, self.design.facts
        rough = facts.min - np.nan_to_num(facts.gap) if design.family.BOUNDED else facts.mean - 0.8 * facts.sd
        shift, average_shift = self._parameter(self.shift, rough)
        # The others are guessed from each person's moments about the shift, which straightens their ridge.
        elapsed = facts.mean - average_shift
        elapsed = (
            facts.sd / 10 * (1 + pt.softplus(10 * elapsed / facts.sd - 1))
            if design.family.BOUNDED
            else pt.clip(elapsed, facts.sd / 10, 0.95 * facts.sd)
        )
        cells = {}
        for name, guess in zip(
            design.family.LABELS, design.family.start(elapsed, pt.as_tensor(facts.sd)), strict=False
        ):
            linked, _ = self._parameter(name, guess if name in design.family.REAL else pt.log(guess))
            cells[name] = linked if name in design.family.REAL else pt.exp(linked)
        return cells | {self.shift: shift}

    def variable(self, name: str, key: str | None = None, size: int | None = None, **more: Any) -> Any:
        """The prior under `key` as a variable, or its fixed value."""
        given = self.priors[key or name]
        check_prior(key or name, given)
        prior = expressions.parse(given, self.scales) if isinstance(given, str) else given
        if isinstance(prior, Real):
            if size is None:
                pm.Deterministic(name, pt.as_tensor(np.float64(prior)))
            return np.full(() if size is None else size, float(prior))
        prior = prior.owner.clone().outputs[prior.index] if size is None else change_dist_size(prior, (size,))
        if name.startswith(f"{self.shift}_") and graphs.default_transform(prior) is None:
            centre = self.scales["min"] if name.endswith("_population") else 0.0
            more["transform"] = pooling.Standardised(
                centre, self.scales["sd"] / 5
            )  # a sampler starts within 1 unit
        return self.model.register_rv(prior, name, **more)

    def _parameter(self, name: str, guess: Any) -> tuple[Tensor, Tensor]:
        """A parameter on its linear scale: in each cell, and on average over each person's trials."""
        design, dim, logged = self.design, self.design.participant, name not in self.design.family.REAL
        population, sd = self.variable(f"{name}_population"), self.variable(f"{name}_sd")
        between, within, within_mean = self._effects(name)
        mean = (pt.log(population) if logged else population) + between
        if isinstance(sd, np.ndarray) and sd == 0:
            if name == self.shift and design.limits is not None and graphs.is_random(mean + within.sum()):
                raise ValueError(
                    f"{name}_sd must be above 0. For no shift at all, fix {name}_population at 0 too."
                )
            own = mean + pt.zeros(len(design.facts.sd))
        elif name == self.shift and design.limits is not None:
            own = pooling.guided_shift(
                name, mean, sd, design.limits - within, design.person, design.facts.gap, dim
            )
        else:
            own = pooling.guided_normal(
                f"log_{name}_" if logged else name,
                mean,
                sd,
                guess - within_mean,
                self.information[name],
                (dim,),
            )
        if self.model.named_vars.get(name) is None:
            pm.Deterministic(name, pt.exp(own) if logged else own, dims=dim)
        return own[design.person] + within, own + within_mean

    def _effects(self, name: str) -> tuple[Any, Any, Any]:
        """Effects between people for each person, those within for each cell, and each person's mean of those."""
        design, dim = self.design, self.design.participant
        between, within, within_mean = (
            pt.zeros(len(each)) for each in (design.facts.sd, design.person, design.facts.sd)
        )
        if name not in design.formulas:
            return between, within, within_mean
        terms = design.formulas[name].terms
        edges = np.cumsum([0, *(term.basis.shape[1] for term in terms)])
        free = pt.as_tensor(self.variable(f"{name}_coefficients_", f"{name}_effect", int(edges[-1])))
        if varying := [term for term in terms if term.varies]:
            self.model.add_coord(f"{name}_varying_term", [term.name for term in varying])
            sds = self.variable(f"{name}_effect_sd", size=len(varying), dims=(f"{name}_varying_term",))
        effects: list[Tensor] = []
        personal: list[Tensor] = []
        for term, begin, end in zip(terms, edges, edges[1:], strict=False):
            matrix, coefficients = term.design(design.matrices[name]), free[begin:end]
            effects.append(pt.dot(term.basis, coefficients))
            averages = design.by_person(matrix)
            if design.is_between(name, term):
                if term.varies:
                    raise ValueError(
                        f'"{term.name}" is constant within each participant, so it cannot vary by participant.'
                    )
                between += pt.dot(averages, coefficients)
            elif term.varies:
                precision = self.information[name][:, None] * design.by_person(matrix**2)
                own = pooling.guided_normal(
                    f"{name}_slopes_{len(personal)}_",
                    coefficients,
                    sds[len(personal)],
                    np.float64(0),
                    precision,
                    (dim, f"{name}_slope_{len(personal)}_"),
                )
                personal.append(pt.dot(own, term.basis.T))
                within += (matrix * own[design.person]).sum(axis=1)
                within_mean += (averages * own).sum(axis=1)
            else:
                within += pt.dot(matrix, coefficients)
                within_mean += pt.dot(averages, coefficients)

        self.model.add_coord(f"{name}_term", [label for term in terms for label in term.labels])
        effect = pm.Deterministic(f"{name}_effect", pt.concatenate(effects), dims=f"{name}_term")
        if name != self.shift:
            pm.Deterministic(f"{name}_ratio", pt.exp(effect), dims=f"{name}_term")
        if varying:
            self.model.add_coord(f"{name}_own_term", [label for term in varying for label in term.labels])
            pm.Deterministic(
                f"{name}_own_effect", pt.concatenate(personal, axis=1), dims=(dim, f"{name}_own_term")
            )
        return between, within, within_mean
