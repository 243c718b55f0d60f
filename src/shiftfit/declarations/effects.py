"""The variables of a model with effects, from priors by name. One whose name ends in `_` is only a means to another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat.pymc import change_dist_size
from shiftfit.declarations import expressions
from shiftfit.declarations.priors import check_prior
from shiftfit.declarations.terms import Term
from shiftfit.distributions import pooling

_SDS_A_UNIT = 0.2  # of a shift or its effect, as a sampler starts within one unit of it


def replaced(defaults: Mapping[str, Any], given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise ValueError(f"priors must be a dictionary with any of {', '.join(defaults)}, not {given!r}.")
    if unknown := set(given or ()) - set(defaults):
        raise ValueError(f'The model has no prior "{unknown.pop()}". It has: {", ".join(defaults)}.')
    return {**defaults, **(given or {})}


@dataclass(frozen=True)
class Variables:
    """Adds them to the current model."""

    priors: Mapping[str, Any]
    sizes: Mapping[str, Any]  # what the text of a prior may use
    shift: str

    def add(self, name: str, key: str | None = None, size: int | None = None, **more: Any) -> Any:
        """The prior under `key` as a variable, or its fixed value."""
        check_prior(key or name, given := self.priors[key or name])
        prior = expressions.parse(given, self.sizes) if isinstance(given, str) else given
        if isinstance(prior, Real):
            if size is None:
                pm.Deterministic(name, pt.as_tensor(np.float64(prior)))
            return np.full(() if size is None else size, float(prior))
        prior = graphs.fresh(prior) if size is None else change_dist_size(prior, (size,))
        if name.startswith(f"{self.shift}_") and graphs.default_transform(prior) is None:
            centre = self.sizes["min"] if name.endswith("_population") else 0.0
            more["transform"] = pooling.Standardised(centre, _SDS_A_UNIT * self.sizes["sd"])
        return pm.modelcontext(None).register_rv(prior, name, **more)

    def coefficients(self, name: str, terms: Sequence[Term]) -> list[Tensor]:
        """Those of each of a parameter's terms. The effects that they stand for are reported."""
        edges = np.cumsum([0, *(term.basis.shape[1] for term in terms)])
        free = pt.as_tensor(self.add(f"{name}_coefficients_", f"{name}_effect", int(edges[-1])))
        by_term = [free[begin:end] for begin, end in pairwise(edges)]
        effects = [pt.dot(term.basis, each) for term, each in zip(terms, by_term, strict=True)]
        pm.modelcontext(None).add_coord(f"{name}_term", [label for term in terms for label in term.labels])
        effect = pm.Deterministic(f"{name}_effect", pt.concatenate(effects), dims=f"{name}_term")
        if name != self.shift:
            pm.Deterministic(f"{name}_ratio", pt.exp(effect), dims=f"{name}_term")
        return by_term
