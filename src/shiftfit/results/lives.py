"""What follows from a fitted distribution, or from several that compete to end one life."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from shiftfit.results.fitted_laws import Arrays, evaluate

# An average over probabilities is a sum at these, which reach to within 1e-13 of either end.
_ANGLES = np.linspace(-3, 3, 49)
_SHARES = expit(3 * np.sinh(_ANGLES))
_SPACINGS = _SHARES * (1 - _SHARES) * np.cosh(_ANGLES)
_WEIGHTS = _SPACINGS / _SPACINGS.sum()
_LAST = 1 - np.finfo(float).eps
# A cumulative hazard past which 1 - survival has too few digits, and the hazard hardly changes.
_FAR_OUT = 20.0
_STEPS = np.linspace(0, 1, 17)  # of a period
# A system's quantile is sought among so many powers of two of its bracket, which gives it to a millionth of that.
_OCTAVES, _HALVINGS = 48, 24
_VALUES_AT_ONCE = 500_000  # 4 MB for each step of a formula


@dataclass(frozen=True)
class Life:
    """Until the first of some independent causes. Their parameters are arrays that broadcast with each argument."""

    family: str
    causes: Sequence[Arrays]
    blamed: int | None = None  # the one cause whose failures are counted, if not all are

    def cumulative_hazard(self, at: np.ndarray) -> np.ndarray:
        return self._each("cumulative_hazard", at).sum(axis=0)

    def hazard(self, at: np.ndarray) -> np.ndarray:
        return self._each("hazard", at).sum(axis=0)

    def quantile(self, probability: np.ndarray) -> np.ndarray:
        high = self._each("quantile", probability).min(axis=0)
        if len(self.causes) == 1:
            return high
        # Until then, no cause has more than its even share of the cumulative hazard.
        wanted = -np.log1p(-probability)
        low = self._each("quantile", -np.expm1(-wanted / len(self.causes))).min(axis=0)
        octave, step = np.full(high.shape, -_OCTAVES / 2), _OCTAVES / 4
        for _ in range(_HALVINGS):
            is_early = self.cumulative_hazard(low + (high - low) * 2**octave) < wanted
            octave, step = octave + np.where(is_early, step, -step), step / 2
        return low + (high - low) * 2**octave

    def mean(self) -> np.ndarray:
        return self._each("mean", 0.0)[0] if len(self.causes) == 1 else self._average(self.quantile)

    def sd(self) -> np.ndarray:
        if len(self.causes) == 1:
            return self._each("sd", 0.0)[0]
        middle = self.quantile(np.array(0.5))
        powers = np.array([1, 2]).reshape(-1, *[1] * middle.ndim)
        mean, square = self._average(lambda share: (self.quantile(share) - middle)[:, None] ** powers)
        return np.sqrt(square - mean**2)

    def remaining(self, age: float, share: np.ndarray) -> np.ndarray:
        """The further time within which this share of the survivors to an age fail."""
        so_far, further = self.cumulative_hazard(np.array(age)), -np.log1p(-share)
        exact = self.quantile(np.minimum(-np.expm1(-so_far - further), _LAST)) - age
        halfway = age + further / self.hazard(np.array(age)) / 2
        return np.where(so_far < _FAR_OUT, exact, further / self.hazard(halfway))

    def mean_remaining(self, age: float) -> np.ndarray:
        return self._average(lambda share: self.remaining(age, share))

    def failures(self, period: float, ages: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The number to expect in a coming period, among so many survivors of each age along the first axis."""

        def chance(age: np.ndarray) -> np.ndarray:
            return -np.expm1(self.cumulative_hazard(age) - self.cumulative_hazard(age + period))

        def of_one_cause(age: np.ndarray) -> np.ndarray:
            """Within each short step, the causes share the failures as they share the hazard."""
            each = np.array([self._each("cumulative_hazard", age + period * step) for step in _STEPS])
            rises, survival = np.diff(each, axis=0), np.exp(each[0].sum(axis=0) - each.sum(axis=1))
            shares = np.nan_to_num(rises[:, self.blamed] / rises.sum(axis=1))
            return (shares * -np.diff(survival, axis=0)).sum(axis=0)

        return self._sum(chance if self.blamed is None else of_one_cause, ages, units)

    def _each(self, quantity: str, at: np.ndarray | float) -> np.ndarray:
        return np.array([evaluate(self.family, quantity, at, cause) for cause in self.causes])

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*map(np.shape, self.causes[0].values()))

    def _average(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        shares, weights = (each.reshape(-1, *[1] * len(self._shape)) for each in (_SHARES, _WEIGHTS))
        return self._sum(function, shares, weights)

    def _sum(self, function: Callable[..., np.ndarray], nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        step, total = max(1, _VALUES_AT_ONCE // int(np.prod(self._shape))), np.zeros(())
        for some in (slice(begin, begin + step) for begin in range(0, len(nodes), step)):
            total = total + np.einsum("i...,i...->...", weights[some], function(nodes[some]))
        return total
