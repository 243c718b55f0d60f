"""The hierarchical model: each participant's parameters come from a population, and effects move them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families, graphs
from shiftfit.declarations import people
from shiftfit.declarations.effects import Variables
from shiftfit.declarations.presets import LIFETIMES, Preset
from shiftfit.declarations.terms import Formula
from shiftfit.distributions import pooling, scales
from shiftfit.families import Family

# This shapes the sampler's coordinates, never the model.
_KEPT_ON_LOCATION = 0.25  # of the information on an unbounded shift, once the other parameters are free
_OF_A_SHIFT = {"alpha_population", "alpha_sd"}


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
    between: set[tuple[str, str]]  # each parameter's terms that are constant within people
    priors: Mapping[str, Any]

    def by_person(self, values: np.ndarray) -> np.ndarray:
        """The mean over each person's trials, of a matrix with a row a cell."""
        totals = np.zeros((len(self.facts.sd), values.shape[1]))
        np.add.at(totals, self.person, values * self.sizes[:, None])
        return totals / np.maximum(np.bincount(self.person, self.sizes, len(totals)), 1)[:, None]


def default_priors(
    family: Family, formulas: Mapping[str, Formula], preset: Preset, stated: set[str]
) -> dict[str, Any]:
    """`stated` names those that the user gives."""
    priors: dict[str, Any] = {}
    for name, usual in preset.priors(family).items():
        is_shift = name == families.shift_name(family)
        priors[f"{name}_population"] = "Normal(min, 5 * total_sd)" if is_shift else usual
        priors[f"{name}_sd"] = "HalfNormal(total_sd)" if is_shift else "HalfNormal(0.5)"
        if name == "alpha" and preset is LIFETIMES and name not in formulas and not stated & _OF_A_SHIFT:
            priors |= dict.fromkeys(
                _OF_A_SHIFT, 0
            )  # a normal population of thresholds would have negative ones
        if name in formulas:
            priors[f"{name}_effect"] = "Normal(0, total_sd)" if is_shift else "Normal(0, 0.5)"
            if any(term.varies for term in formulas[name].terms):
                priors[f"{name}_effect_sd"] = "HalfNormal(sd / 2)" if is_shift else "HalfNormal(0.25)"
    return priors


class Declaring:
    """Adds the variables to the current model."""

    def __init__(self, design: Design) -> None:
        self.design, self.model, family = design, pm.modelcontext(None), design.family
        self.shift = families.shift_name(family)
        facts = design.facts
        self.variables = Variables(design.priors, facts.typical, self.shift)
        self.information = {name: each * facts.events for name, each in people.information(family).items()}
        on_location = self.information[self.shift] / facts.sd**2 * _KEPT_ON_LOCATION
        self.information[self.shift] = np.nan_to_num(facts.gap**-2.0) if family.BOUNDED else on_location

    def parameters(self) -> dict[str, Tensor]:
        """Each of the family's parameters in each cell."""
        family, facts = self.design.family, self.design.facts
        location = facts.mean - scales.SDS_ABOVE_LOCATION * facts.sd
        rough = facts.min - np.nan_to_num(facts.gap) if family.BOUNDED else location
        shift, average_shift = self._parameter(self.shift, rough)
        # The others are guessed from each person's moments about the shift, which straightens their ridge.
        # The mean elapsed time is kept above a tenth of the sd, and without a bound below the sd, where it can be.
        elapsed, least = facts.mean - average_shift, facts.sd / 10
        above_least = least * (1 + pt.softplus(elapsed / least - 1))
        elapsed = above_least if family.BOUNDED else pt.clip(elapsed, least, facts.sd - least / 2)
        cells = {}
        for name, guess in zip(family.LABELS, family.start(elapsed, pt.as_tensor(facts.sd)), strict=False):
            linked, _ = self._parameter(name, guess if name in family.REAL else pt.log(guess))
            cells[name] = linked if name in family.REAL else pt.exp(linked)
        return cells | {self.shift: shift}

    def _parameter(self, name: str, guess: Any) -> tuple[Tensor, Tensor]:
        """A parameter on its linear scale: in each cell, and on average over each person's trials."""
        design, dims, logged = self.design, (self.design.participant,), name not in self.design.family.REAL
        population, sd = self.variables.add(f"{name}_population"), self.variables.add(f"{name}_sd")
        between, within, within_mean = self._effects(name)
        mean = (pt.log(population) if logged else population) + between
        is_bounded = name == self.shift and design.limits is not None
        if isinstance(sd, np.ndarray) and sd == 0:
            if is_bounded and graphs.is_random(mean, within):
                raise ValueError(f"{name}_sd must be above 0. For no shift, fix {name}_population at 0 too.")
            personal = mean
        elif is_bounded:
            below = design.limits - within
            personal = pooling.guided_shift(name, mean, sd, below, design.person, design.facts.gap, dims)
        else:
            title, precision = f"log_{name}_" if logged else name, self.information[name]
            personal = pooling.guided_normal(title, mean, sd, guess - within_mean, precision, dims)
        if name not in self.model.named_vars:
            pm.Deterministic(name, pt.exp(personal) if logged else personal, dims=dims)
        return personal[design.person] + within, personal + within_mean

    def _effects(self, name: str) -> tuple[Any, Any, Any]:
        """Effects between people for each person, those within for each cell, and each person's mean of those."""
        design, dim = self.design, self.design.participant
        between, within = pt.zeros(len(design.facts.sd)), pt.zeros(len(design.person))
        within_mean = between
        if name not in design.formulas:
            return between, within, within_mean
        terms = design.formulas[name].terms
        by_term = self.variables.coefficients(name, terms)
        if varying := [term for term in terms if term.varies]:
            self.model.add_coord(f"{name}_varying_term", [term.name for term in varying])
            sds = self.variables.add(f"{name}_effect_sd", size=len(varying), dims=(f"{name}_varying_term",))
        personal: list[Tensor] = []
        for term, coefficients in zip(terms, by_term, strict=True):
            matrix = term.design(design.matrices[name])
            averages = design.by_person(matrix)
            if (name, term.name) in design.between:
                between += pt.dot(averages, coefficients)
            elif term.varies:
                number = len(personal)
                precision = self.information[name][:, None] * design.by_person(matrix**2)
                title, dims = f"{name}_slopes_{number}_", (dim, f"{name}_slope_{number}_")
                slopes = pooling.guided_normal(title, coefficients, sds[number], 0.0, precision, dims)
                personal.append(pt.dot(slopes, term.basis.T))
                within += (matrix * slopes[design.person]).sum(axis=1)
                within_mean += (averages * slopes).sum(axis=1)
            else:
                within += pt.dot(matrix, coefficients)
                within_mean += pt.dot(averages, coefficients)

        if varying:
            self.model.add_coord(f"{name}_own_term", [label for term in varying for label in term.labels])
            dims = dim, f"{name}_own_term"
            pm.Deterministic(f"{name}_own_effect", pt.concatenate(personal, axis=1), dims=dims)
        return between, within, within_mean
