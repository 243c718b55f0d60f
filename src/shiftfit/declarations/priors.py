"""A declaration built from a family and a prior for each parameter."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families, graphs
from shiftfit.declarations import classes, expressions
from shiftfit.declarations.presets import DEFAULT, LIFETIMES, Preset
from shiftfit.distributions import scales
from shiftfit.distributions.describing import describe
from shiftfit.distributions.law import Law
from shiftfit.distributions.observation import Observation

_SHARE_PRIOR = "Beta(1.5, 60)"  # a mean of 2.4%, and 99% of it below 9%
# A window of trimming can be a sliver of some far larger distribution, and vague priors would mostly say that it is.
# But people trim tails. So such priors are weighted as if this many untrimmed values had all fallen inside it.
_SEEN_IN_WINDOW = 6.0


@dataclass(frozen=True)
class FromPriors:
    """A prior is a `.dist()`, its text, or a fixed number."""

    family_name: str
    priors: Mapping[str, Any]
    is_vague: bool = False  # whether a preset supplies the prior on a shape or a scale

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
        flat = dict.fromkeys(family.REAL, "Flat()") | {"contaminants": "Uniform(0, 1)"}
        for name, prior in (priors or {}).items():
            if name not in chosen:
                raise ValueError(f'The {family_name} has no parameter "{name}". It has: {", ".join(chosen)}.')
            check_prior(name, prior)
            is_flat = isinstance(prior, str) and prior.lower() == "flat"
            chosen[name] = flat.get(name, "HalfFlat()") if is_flat else prior
        return cls(family_name, chosen, not set(list(family.LABELS)[:-1]) <= set(priors or ()))

    def declare(self, y: Any, observation: Observation) -> None:
        """Inside a model. How the values were observed only scales the priors."""
        model, real = pm.modelcontext(None), families.get(self.family_name).REAL
        sizes = scales.for_priors(pt.as_tensor(y), observation, "contaminants" in self.priors)
        parameters = {}
        for name, given in self.priors.items():
            prior = expressions.parse(given, sizes) if isinstance(given, str) else given
            if isinstance(prior, Tensor) and graphs.is_random(prior):
                prior = model.register_rv(graphs.fresh(prior), name)
            elif isinstance(prior, Real) and not (-np.inf if name in real else 0) < float(prior) < np.inf:
                raise ValueError(f'"{name}" cannot be fixed at {prior}.')
            parameters[name] = prior
        classes.for_family(self.family_name)("y", **parameters, observed=y)
        if self.is_vague and observation.low is not None:
            family = families.get(self.family_name)
            *others, shift = (pt.as_tensor(parameters[name]).astype("float64") for name in family.LABELS)
            kept = Law(family, others, shift).log_mass(observation.low, observation.high)
            pm.Potential("window", _SEEN_IN_WINDOW * kept.mean()).tag.is_gentle = True

    @property
    def key(self) -> str | None:
        """Equal for equal priors, and quick to compute. None where that cannot be told."""
        dists = {name: prior for name, prior in self.priors.items() if isinstance(prior, Tensor)}
        digests = {name: graphs.fingerprint([dist]) for name, dist in dists.items()}
        text = f"{self.family_name} {self.is_vague} {dict(self.priors) | digests!r}"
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


def check_prior(name: str, prior: Any) -> None:
    is_dist = isinstance(prior, Tensor) and graphs.is_random(prior) and prior.ndim == 0 and prior.name is None
    if not (is_dist or isinstance(prior, str | Real)):
        raise ValueError(f'The prior on "{name}" must be a number, or a .dist() like pm.Uniform.dist(1, 4).')
