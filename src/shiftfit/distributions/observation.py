"""How a value was observed: rounded, censored, trimmed or contaminated. Written once for all families."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.distributions.law import Law


@dataclass(frozen=True)
class Observation:
    """Each field broadcasts against the values, and is None where it does not apply."""

    resolution: Tensor | None = None  # the step that values were rounded to
    right: Tensor | None = None  # true where the event came after the value
    left: Tensor | None = None  # true where the event came before the value
    interval_end: Tensor | None = None  # where this is above the value, the event lay between the two
    low: Tensor | None = None  # values outside low to high were trimmed away
    high: Tensor | None = None
    share: Tensor | None = None  # of contaminants, which are uniform from floor to ceiling
    floor: Tensor | None = None
    ceiling: Tensor | None = None

    def present(self) -> dict[str, Tensor]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) is not None}

    def event_limit(self, value: Tensor) -> Tensor:
        """The time by which each event is known to have happened, so that the shift lies below it."""
        limit = value if self.resolution is None else value + self.resolution / 2
        for applies, _, end in self._censoring(value):
            limit = pt.switch(applies, np.inf if end is None else end, limit)
        return limit

    def is_trimmed(self, value: Tensor) -> Tensor:
        """A censored value only limits its event, which may still lie inside the window."""
        earliest = value if self.left is None else pt.switch(self.left > 0, -np.inf, value)
        return (replace(self, resolution=None).event_limit(value) < self.low) | (earliest > self.high)

    def log_likelihood(self, law: Law, value: Tensor) -> Tensor:
        """A density for an exact value, and a probability for a rounded or censored one."""
        if self.resolution is None:
            term = self._mix(law, law.log_density(value), self._uniform_density(value))
        else:
            term = self.log_mass(law, value - self.resolution / 2, value + self.resolution / 2)
        if self.low is not None:
            term = pt.switch(self.is_trimmed(value), -np.inf, term)
        for applies, begin, end in self._censoring(value):
            term = pt.switch(applies, self.log_mass(law, begin, end), term)
        return term

    def log_mass(self, law: Law, begin: Tensor | None, end: Tensor | None) -> Tensor:
        """Log probability that a kept value lies between two times. None is an open end."""
        if self.low is not None:
            low, high = self._window()
            begin = low if begin is None else pt.maximum(begin, low)
            end = high if end is None else pt.minimum(end, high)
        if end is None:
            genuine = law.log_survival(begin)
        else:
            genuine = law.log_cdf(end) if begin is None else law.log_mass(begin, end)
        return self._mix(law, genuine, self._uniform_mass(begin, end))

    def draw(self, law: Law, rng: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """New values, trimmed, contaminated and rounded like the data. They are not censored."""
        if self.low is None:
            rng, elapsed = law.family.draw(rng, size, *law.parameters)
            value = law.shift + elapsed
        else:
            ends = [pt.exp(law.log_cdf(end)) for end in self._window()]
            rng, probability = pt.random.uniform(*ends, size=size, rng=rng, return_next_rng=True)
            value = pt.clip(law.quantile(probability), self.low, self.high)
        if self.share is not None:
            rng, chance = pt.random.uniform(size=size, rng=rng, return_next_rng=True)
            rng, stray = pt.random.uniform(self.floor, self.ceiling, size=size, rng=rng, return_next_rng=True)
            value = pt.switch(chance < self.share, stray, value)
        if self.resolution is not None:
            value = pt.round(value / self.resolution) * self.resolution
        return rng, value

    def conditions(self) -> list[Tensor]:
        return [] if self.share is None else [self.share >= 0, self.share <= 1]

    def _censoring(self, value: Tensor) -> list[tuple[Tensor, Tensor | None, Tensor | None]]:
        """For each kind present: where it applies, and the times between which the event lay."""
        kinds: list[tuple[Tensor, Tensor | None, Tensor | None]] = []
        if self.right is not None:
            kinds.append((self.right > 0, value, None))
        if self.left is not None:
            kinds.append((self.left > 0, None, value))
        if self.interval_end is not None:
            applies = self.interval_end > value
            kinds.append((applies, value, pt.switch(applies, self.interval_end, np.inf)))
        return kinds

    def _window(self) -> tuple[Tensor, Tensor]:
        # Trimming acts on rounded values, so it keeps whatever rounds to a limit.
        margin = 0.0 if self.resolution is None else self.resolution / 2
        return pt.sub(self.low, margin), pt.add(self.high, margin)

    def _uniform_density(self, value: Tensor) -> Tensor | None:
        if self.share is None:
            return None
        return ((value >= self.floor) & (value <= self.ceiling)) / pt.sub(self.ceiling, self.floor)

    def _uniform_mass(self, begin: Tensor | None, end: Tensor | None) -> Tensor | None:
        if self.share is None:
            return None
        begin = self.floor if begin is None else pt.maximum(begin, self.floor)
        end = self.ceiling if end is None else pt.minimum(end, self.ceiling)
        return pt.maximum(pt.sub(end, begin), 0) / pt.sub(self.ceiling, self.floor)

    def _mix(self, law: Law, genuine: Tensor, uniform: Tensor | None) -> Tensor:
        if self.low is not None:
            # Where the window is this improbable, the difference would be all rounding error.
            kept = law.log_mass(*self._window())
            genuine = pt.switch(kept > -1e7, genuine - kept, -np.inf)
        if self.share is None:
            return genuine
        # Factoring out the larger part keeps derivatives finite where the other is impossible.
        peak = disconnected_grad(pt.maximum(genuine, pt.log(self.share * uniform)))
        peak = pt.switch(pt.isinf(peak), 0.0, peak)
        stray = self.share * pt.exp(pt.log(uniform) - peak)
        return peak + pt.log((1 - self.share) * pt.exp(genuine - peak) + stray)
