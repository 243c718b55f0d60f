"""How a value was observed: rounded, censored, trimmed, contaminated or counted. Written once for all families."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.distributions.law import Law

_LEAST_LOG_WINDOW = -1e7  # in a window less probable than this, a trimmed density is all rounding error


@dataclass(frozen=True)
class Observation:
    """Each field broadcasts against the values, and is None where it does not apply."""

    resolution: Tensor | None = None  # the step that values were rounded to; 0 for any that were not
    right: Tensor | None = None  # true where the event came after the value
    left: Tensor | None = None  # true where the event came before the value
    interval_end: Tensor | None = None  # where this is above the value, the event lay between the two
    low: Tensor | None = None  # values outside low to high were trimmed away
    high: Tensor | None = None
    share: Tensor | None = None  # of contaminants, which are uniform from floor to ceiling
    floor: Tensor | None = None
    ceiling: Tensor | None = None
    # The age from which a unit was watched: an earlier event would have hidden it.
    entry: Tensor | None = None
    count: Tensor | None = None  # how many units a value stands for

    def present(self) -> dict[str, Tensor]:
        return {name: field for name, field in vars(self).items() if field is not None}

    def map(self, function: Callable[[Tensor], Tensor]) -> "Observation":
        return Observation(**{name: function(field) for name, field in self.present().items()})

    def with_strays_among(self, values: Tensor) -> "Observation":
        """Contaminants are uniform over the window of trimming or, where that is open, the range of the data."""
        if self.share is None:
            return self
        low, high = (-np.inf, np.inf) if self.low is None else (self.low, self.high)
        latest = values if self.interval_end is None else pt.maximum(values, self.interval_end)
        floor = pt.switch(pt.isinf(low), values.min(), low)
        ceiling = pt.switch(pt.isinf(high), latest.max(), high)
        if self.entry is not None:
            floor = pt.switch(self.entry < ceiling, pt.maximum(floor, self.entry), floor)
        return replace(self, floor=floor, ceiling=ceiling)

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

    @property
    def kinds(self) -> int:
        return 1 + sum(field is not None for field in (self.right, self.left, self.interval_end))

    def kind_of(self, value: Tensor) -> Tensor:
        """Which of `terms` applies to each value."""
        kind = pt.zeros_like(value)
        for number, (applies, _, _) in enumerate(self._censoring(value), start=1):
            kind = pt.switch(applies, number, kind)
        return kind

    def of_kind(self, kind: int) -> "Observation":
        """That of values which are all of one kind. Their term is the last."""
        names = [name for name in ("right", "left", "interval_end") if getattr(self, name) is not None]
        alone: dict[str, Any] = dict.fromkeys(names)
        for name in names[kind - 1 : kind] if kind else ():
            alone[name] = self.interval_end if name == "interval_end" else pt.as_tensor(1)
        return replace(self, **alone)

    def terms(self, law: Law, value: Tensor) -> list[Tensor]:
        """The log likelihood of a value that was seen, and then under each kind of censoring that is present."""
        if self.resolution is None:
            seen = self._mix(law, law.log_density(value), self._uniform_density(value))
        elif isinstance(self.resolution, Constant) and not self.resolution.data.all():
            seen = self._partly_rounded(law, value, np.nonzero(self.resolution.data))
        else:
            seen = self.log_mass(law, value - self.resolution / 2, value + self.resolution / 2)
        if self.low is not None:
            seen = pt.switch(self.is_trimmed(value), -np.inf, seen)
        if self.entry is not None:
            seen = pt.switch(value < self.entry, -np.inf, seen)
        return [seen, *(self.log_mass(law, begin, end) for _, begin, end in self._censoring(value))]

    def log_likelihood(self, law: Law, value: Tensor) -> Tensor:
        """Of one unit: a density for an exact value, and a probability for a rounded or censored one."""
        total, *censored = self.terms(law, value)
        for number, term in enumerate(censored, start=1):
            total = pt.switch(pt.eq(self.kind_of(value), number), term, total)
        return total

    def exact_or_rounded(self, function: Callable[["Observation"], Tensor]) -> Tensor:
        """A function of how values were observed, where a step of 0 may mark some as exact."""
        if self.resolution is None:
            return function(self)
        return pt.switch(self.resolution > 0, function(self), function(replace(self, resolution=None)))

    def counted(self, logs: Tensor) -> Tensor:
        """Those of one unit, for all that each value stands for."""
        return logs if self.count is None else self.count * logs

    def log_mass(self, law: Law, begin: Tensor | None, end: Tensor | None) -> Tensor:
        """Log probability that a kept value lies between two times. None is an open end."""
        low, high = self._window()
        if low is not None:
            begin = low if begin is None else pt.maximum(begin, low)
        if high is not None:
            end = high if end is None else pt.minimum(end, high)
        return self._mix(law, law.log_mass(begin, end), self._uniform_mass(begin, end))

    def draw(self, law: Law, rng: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """New values, trimmed, contaminated and rounded like the data. They are not censored."""
        low, high = self._window()
        if low is None:
            rng, elapsed = law.family.draw(rng, size, *law.parameters)
            value = law.shift + elapsed
        else:
            tails = [1.0 if end is None else pt.exp(law.log_cdf(end)) for end in (low, high)]
            rng, probability = pt.random.uniform(*tails, size=size, rng=rng, return_next_rng=True)
            value = self.kept_inside(law.quantile(probability))
        if self.share is not None:
            rng, chance = pt.random.uniform(size=size, rng=rng, return_next_rng=True)
            ends = self._widened(self.floor, self.ceiling)
            rng, stray = pt.random.uniform(*ends, size=size, rng=rng, return_next_rng=True)
            value = pt.switch(chance < self.share, stray, value)
        if self.resolution is not None:
            value = pt.round(value / self.resolution) * self.resolution
        return rng, value

    def kept_inside(self, value: Tensor) -> Tensor:
        value = value if self.low is None else pt.clip(value, self.low, self.high)
        return value if self.entry is None else pt.maximum(value, self.entry)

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

    def _partly_rounded(self, law: Law, value: Tensor, rows: tuple[np.ndarray, ...]) -> Tensor:
        """A step's probability costs several densities, so it is computed for the rounded rows alone."""

        def some(each: Tensor) -> Tensor:
            return each.squeeze() if all(each.broadcastable) else pt.broadcast_to(each, value.shape)[rows]

        exact = replace(self, resolution=None).terms(law, value)[0]
        return exact[rows].set(self.map(some).terms(law.map(some), some(value))[0])

    def _window(self) -> tuple[Tensor | None, Tensor | None]:
        """The times outside which an event would have left no row. None is an open end."""
        low, high = (None, None) if self.low is None else self._widened(self.low, self.high)
        if self.entry is not None:
            low = self.entry if low is None else pt.maximum(low, self.entry)
        return low, high

    def _widened(self, low: Any, high: Any) -> tuple[Tensor, Tensor]:
        """Limits on rounded values take in whatever rounds to them."""
        margin = 0.0 if self.resolution is None else self.resolution / 2
        return pt.sub(low, margin), pt.add(high, margin)

    def _uniform_density(self, value: Tensor) -> Tensor | None:
        if self.share is None:
            return None
        return ((value >= self.floor) & (value <= self.ceiling)) / pt.sub(self.ceiling, self.floor)

    def _uniform_mass(self, begin: Tensor | None, end: Tensor | None) -> Tensor | None:
        if self.share is None:
            return None
        floor, ceiling = self._widened(self.floor, self.ceiling)
        begin = floor if begin is None else pt.maximum(begin, floor)
        end = ceiling if end is None else pt.minimum(end, ceiling)
        return pt.maximum(end - begin, 0) / (ceiling - floor)

    def _mix(self, law: Law, genuine: Tensor, uniform: Tensor | None) -> Tensor:
        if (window := self._window())[0] is not None:
            kept = law.log_mass(*window)
            genuine = pt.switch(kept > _LEAST_LOG_WINDOW, genuine - kept, -np.inf)
        if self.share is None:
            return genuine
        # Factoring out the larger part keeps derivatives finite where the other is impossible.
        peak = disconnected_grad(pt.maximum(genuine, pt.log(self.share) + pt.log(uniform)))
        peak = pt.switch(pt.isinf(peak), 0.0, peak)
        stray = self.share * pt.exp(pt.log(uniform) - peak)
        return peak + pt.log((1 - self.share) * pt.exp(genuine - peak) + stray)
