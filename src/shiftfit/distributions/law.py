"""A family placed at its shift: the one place that handles the edges of the support."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.families import Family
from shiftfit.families._special import log1mexp


@dataclass(frozen=True)
class Law:
    """The distribution of a value, before anything is lost in observing it."""

    family: Family
    parameters: Sequence[Tensor]
    shift: Tensor
    below_values: bool = False  # if so the density needs no mask, whose derivatives cost more than it

    def map(self, function: Callable[[Tensor], Tensor]) -> "Law":
        return replace(self, parameters=list(map(function, self.parameters)), shift=function(self.shift))

    def log_density(self, value: Tensor) -> Tensor:
        if self.below_values:
            return self.family.log_density(value - self.shift, *self.parameters)
        return self._within_support(self.family.log_density, value, below=-np.inf, above=-np.inf)

    def log_cdf(self, value: Tensor) -> Tensor:
        return self._within_support(self.family.log_cdf, value, below=-np.inf, above=0.0)

    def log_survival(self, value: Tensor) -> Tensor:
        return self._within_support(self.family.log_survival, value, below=0.0, above=-np.inf)

    def log_mass(self, low: Tensor | None, high: Tensor | None) -> Tensor:
        """Log probability of a value between `low` and `high`, of which one may be None for an open end."""
        if low is None or high is None:
            return self.log_cdf(high) if low is None else self.log_survival(low)
        # Log survival is precise in both tails: near 0 on the left, and unbounded on the right.
        at_low, at_high = self.log_survival(low), self.log_survival(high)
        possible = at_high < at_low
        return pt.switch(possible, at_low + log1mexp(pt.switch(possible, at_high - at_low, -1.0)), -np.inf)

    def quantile(self, probability: Tensor) -> Tensor:
        return self.shift + self.family.quantile(probability, *self.parameters)

    def typical(self) -> Tensor:
        return self.shift + self.family.typical(*self.parameters)

    def conditions(self) -> list[Tensor]:
        named = zip(self.family.LABELS, self.parameters, strict=False)
        return [parameter > 0 for name, parameter in named if name not in self.family.REAL]

    def what_must_hold(self) -> str:
        return ", ".join(f"{name} > 0" for name in self.family.LABELS if name not in self.family.REAL)

    def _within_support(self, formula: Any, value: Tensor, below: float, above: float) -> Tensor:
        elapsed = value - self.shift
        ended = pt.eq(value, np.inf)
        outside = ended | (elapsed <= (0 if self.family.BOUNDED else -np.inf))
        # The masked branch is differentiated too, so it must stay finite.
        safe = pt.switch(outside, disconnected_grad(self.family.typical(*self.parameters)), elapsed)
        return pt.switch(outside, pt.switch(ended, above, below), formula(safe, *self.parameters))
