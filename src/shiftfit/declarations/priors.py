"""A declaration built from a family and a prior for each parameter."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families, graphs
from shiftfit.declarations import classes, expressions
from shiftfit.declarations.presets import DEFAULT, LIFETIMES, Preset
from shiftfit.distributions import prior_shapes, scales
from shiftfit.distributions.describing import describe
from shiftfit.distributions.law import Law
from shiftfit.distributions.observation import Observation

_SHARE_PRIOR = "Beta(1.5, 60)"  # a mean of 2.4%, and 99% of it below 9%
# A window of trimming can be a sliver of some far larger distribution, and vague priors would mostly say that it is.
# But people trim tails. So such priors are weighted as if this many untrimmed values had all fallen inside it.
_SEEN_IN_WINDOW = 6.0
# As good as 0, for a group that must have the same variables as others.
_NO_SHIFT = "HalfNormal(1e-9 * first)"


@dataclass(frozen=True)
class FromPriors:
    """A prior is a `.dist()`, its text, or a fixed number."""

    family_name: str
    priors: Mapping[str, Any]
    is_vague: bool = False  # whether a preset supplies the prior on a shape or a scale
    stated: frozenset[str] = frozenset()  # the parameters that the user fixed, or gave a proper prior
    is_preset: bool = False  # whether the user gave no prior at all
    bounds_life: bool = False  # see `without_events`

    @classmethod
    def choose(
        cls, family_name: str, priors: Any, contaminants: Any = None, preset: Preset = DEFAULT
    ) -> "FromPriors":
        family = families.get(family_name)
        chosen = preset.priors(family) | prior_on_share(contaminants)
        if isinstance(priors, str) and priors == "flat":
            priors = dict.fromkeys(family.LABELS, "flat")
        elif not (priors is None or isinstance(priors, Mapping)):
            raise ValueError(f'priors must be None, "flat" or a dictionary of priors, not {priors!r}.')
        for name, prior in (priors or {}).items():
            if name not in chosen:
                raise ValueError(f'The {family_name} has no parameter "{name}". It has: {", ".join(chosen)}.')
            check_prior(name, prior)
        chosen |= with_flat(priors or {}, family.REAL)
        stated = frozenset(name for name in priors or () if not is_flat(chosen[name]))
        return cls(
            family_name, chosen, not set(list(family.LABELS)[:-1]) <= set(priors or ()), stated, not priors
        )

    def declare(self, y: Any, observation: Observation) -> None:
        """Inside a model. How the values were observed only scales the priors."""
        model, family = pm.modelcontext(None), families.get(self.family_name)
        sizes = scales.for_priors(pt.as_tensor(y), observation, "contaminants" in self.priors)
        parameters = {}
        for name, given in self.priors.items():
            prior = expressions.parse(given, sizes) if isinstance(given, str) else given
            if isinstance(prior, Tensor) and graphs.is_random(prior):
                prior = model.register_rv(graphs.fresh(prior), name)
                if name == family.SCALE and name in family.REAL:
                    prior.tag.is_gentle = prior_shapes.is_gentle_on_a_log(prior)
            elif (
                isinstance(prior, Real)
                and not (-np.inf if name in family.REAL else 0) < float(prior) < np.inf
            ):
                raise ValueError(f'"{name}" cannot be fixed at {prior}.')
            parameters[name] = prior
        classes.for_family(self.family_name)("y", **parameters, observed=y)
        *others, shift = (pt.as_tensor(parameters[name]).astype("float64") for name in family.LABELS)
        law = Law(family, others, shift)
        if self.bounds_life:
            all_survive = observation.counted(observation.log_mass(law, pt.as_tensor(y), None)).sum()
            slope = pt.grad(all_survive, scale := parameters[family.SCALE])
            in_logs = slope if family.SCALE in family.REAL else slope * scale
            pm.Potential("bound", pt.log(in_logs)).tag.is_gentle = True
        elif self.is_vague and observation.low is not None:
            kept = law.log_mass(observation.low, observation.high)
            pm.Potential("window", _SEEN_IN_WINDOW * kept.mean()).tag.is_gentle = True

    def without_events(self, alone: bool) -> "FromPriors | None":
        """The declaration for units that all still run, or None if too little is stated to say anything of them.

        A vague prior on the scale would decide the answer. In its place comes the one that makes the posterior's CDF
        the chance that all survive, so that its lower bounds are the classical ones. No threshold is assumed.
        """
        family = families.get(self.family_name)
        *others, shift = family.LABELS
        shapes = set(others) - {family.SCALE}
        if not (family.SCALE in self.stated or shapes <= self.stated):
            return None
        chosen = {}
        if family.BOUNDED and shift not in self.stated:
            chosen[shift] = 0 if alone else _NO_SHIFT
        if bounds_life := bool(family.SCALE) and family.SCALE not in self.stated:
            chosen[family.SCALE] = "Flat()" if family.SCALE in family.REAL else "exp(Flat())"
        priors = {**self.priors, **chosen}
        if any(is_flat(priors[name]) for name in priors.keys() - chosen.keys()):
            return None
        return replace(self, priors=priors, is_preset=False, bounds_life=bounds_life)

    @cached_property
    def key(self) -> str | None:
        """Equal for equal priors, and quick to compute. None where that cannot be told."""
        dists = {name: prior for name, prior in self.priors.items() if isinstance(prior, Tensor)}
        digests = {name: graphs.fingerprint([dist]) for name, dist in dists.items()}
        text = f"{self.family_name} {self.is_vague} {self.bounds_life} {dict(self.priors) | digests!r}"
        return text if graphs.is_self_contained(list(dists.values())) else None

    @property
    def is_default(self) -> bool:
        return self.key == self.choose(self.family_name, None, "contaminants" in self.priors).key

    @property
    def is_wide(self) -> bool:
        """Whether the priors assume too little to fight any data."""
        return self.is_default or self.key == self.choose(self.family_name, None, preset=LIFETIMES).key

    @property
    def has_single_peak(self) -> bool:
        """Whether a clear interior peak can be taken for the only one. Other priors and families can leave two."""
        return self.key == self.choose("weibull", None).key

    def with_contaminants(self) -> "FromPriors":
        return replace(self, priors={**self.priors, **prior_on_share(True)})

    @property
    def uses_spread(self) -> bool:
        return any(isinstance(p, str) and re.search(r"\bsd\b(?!\s*=)", p) for p in self.priors.values())

    def describe(self) -> str:
        texts = {n: describe(p) if isinstance(p, Tensor) else str(p) for n, p in self.priors.items()}
        signs = {name: "~" if re.match(r"(exp\()?[A-Z]", text) else "=" for name, text in texts.items()}
        return "\n".join(f"{name} {signs[name]} {text}" for name, text in texts.items())


def prior_on_share(contaminants: bool | float | None) -> dict[str, Any]:
    if contaminants and not (
        contaminants is True or (isinstance(contaminants, Real) and 0 < contaminants < 1)
    ):
        raise ValueError(f"contaminants must be True or a share between 0 and 1, not {contaminants!r}.")
    return {"contaminants": _SHARE_PRIOR if contaminants is True else contaminants} if contaminants else {}


def with_flat(priors: Mapping[str, Any], real: Sequence[str]) -> dict[str, Any]:
    """With the word "flat" as the prior that it stands for. The `real` parameters may be negative."""
    flat = dict.fromkeys(real, "Flat()") | {"contaminants": "Uniform(0, 1)"}
    return {
        name: flat.get(name, "HalfFlat()") if isinstance(prior, str) and prior.lower() == "flat" else prior
        for name, prior in priors.items()
    }


def is_flat(prior: Any) -> bool:
    return graphs.is_flat(prior) if isinstance(prior, Tensor) else bool(re.search("(?i)flat", str(prior)))


def check_prior(name: str, prior: Any) -> None:
    is_dist = isinstance(prior, Tensor) and graphs.is_random(prior) and prior.ndim == 0 and prior.name is None
    if not (is_dist or isinstance(prior, str | Real)):
        raise ValueError(f'The prior on "{name}" must be a number, or a .dist() like pm.Uniform.dist(1, 4).')
