"""A declaration built from a family and a prior for each parameter."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families
from shiftfit.declarations import expressions
from shiftfit.distributions import classes, describing, graphs, scales

SHARE_PRIOR = "Beta(1.5, 60)"


@dataclass(frozen=True)
class FromPriors:
    """Call it with one group's values inside a model. A prior is a `.dist()`, its text, or a fixed number."""

    family_name: str
    priors: Mapping[str, Any]

    @classmethod
    def choose(cls, family_name: str, priors: Any, contaminants: bool | float = False) -> "FromPriors":
        family = families.get(family_name)
        chosen: dict[str, Any] = dict(family.DEFAULT_PRIORS)
        if isinstance(priors, str) and priors == "flat":
            priors = dict.fromkeys(chosen, "flat")
        elif not (priors is None or isinstance(priors, Mapping)):
            raise ValueError(f'priors must be None, "flat" or a dictionary of priors, not {priors!r}.')
        if contaminants:
            if contaminants is not True and not (
                isinstance(contaminants, Real) and 0 < float(contaminants) < 1
            ):
                raise ValueError(
                    f"contaminants must be True or a share between 0 and 1, not {contaminants!r}."
                )
            chosen["contaminants"] = SHARE_PRIOR if contaminants is True else contaminants
        for name, prior in priors.items() if isinstance(priors, Mapping) else ():
            if name not in chosen:
                raise ValueError(f'The {family_name} has no parameter "{name}". It has: {", ".join(chosen)}.')
            check_prior(name, prior)
            is_flat = isinstance(prior, str) and prior.lower() == "flat"
            flat = (
                "Flat()"
                if name in family.REAL
                else "Uniform(0, 1)"
                if name == "contaminants"
                else "HalfFlat()"
            )
            chosen[name] = flat if is_flat else prior
        return cls(family_name, chosen)

    def __call__(self, y: Any) -> None:
        model, family = pm.modelcontext(None), families.get(self.family_name)
        sizes = scales.of(
            pt.as_tensor(y), classes.imposed_observation(), "contaminants" in self.priors
        )._asdict()
        parameters = {}
        for name, given in self.priors.items():
            prior = expressions.parse(given, sizes) if isinstance(given, str) else given
            if isinstance(prior, Tensor) and graphs.is_random(prior):
                prior = model.register_rv(prior.owner.clone().outputs[prior.index], name)
            elif (
                isinstance(prior, Real)
                and not (-np.inf if name in family.REAL else 0) < float(prior) < np.inf
            ):
                raise ValueError(f'"{name}" cannot be fixed at {prior}.')
            parameters[name] = prior
        classes.for_family(self.family_name)("y", **parameters, observed=y)

    @property
    def key(self) -> str:
        """Equal for equal priors, and quick to compute."""
        priors = {
            name: graphs.fingerprint([p]) if isinstance(p, Tensor) else p for name, p in self.priors.items()
        }
        return f"{self.family_name} {priors!r}"

    @property
    def has_single_peak(self) -> bool:
        """Whether an interior peak can be taken for the only one. Other priors and families can leave two."""
        return self.key == self.choose("weibull", None).key

    @property
    def uses_data(self) -> bool:
        return any(
            isinstance(prior, str) and re.search(r"\bsd\b(?!\s*=)", prior) for prior in self.priors.values()
        )

    def describe(self) -> str:
        lines = []
        for name, prior in self.priors.items():
            text = describing.describe(prior) if isinstance(prior, Tensor) else str(prior)
            lines.append(f"{name} {'~' if text[0].isupper() else '='} {text}")
        return "\n".join(lines)


def check_prior(name: str, prior: Any) -> None:
    is_dist = isinstance(prior, Tensor) and prior.owner is not None and graphs.is_random(prior)
    if not (isinstance(prior, str | Real) or (is_dist and prior.ndim == 0 and prior.name is None)):
        raise ValueError(
            f'The prior on "{name}" must be a number or a scalar .dist(), as in pm.Uniform.dist(1, 4).'
        )
