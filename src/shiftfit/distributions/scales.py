"""Where a sample lies and how wide it is, for priors and starting points."""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.distributions.observation import Observation

SDS_ABOVE_LOCATION = 0.8  # how far above an unbounded family's location the mean typically lies
GAP_IN_SDS, _GAP_FADING = 2.0, 0.55
_SDS_IN_THE_MIDDLE = 1.6  # from the 0.2 to the 0.8 quantile: 1.68 in a normal, and less with a skew
# Times this far from 0, as dates are, were not counted from it. They get an origin the second far below them.
_SDS_TO_NO_ZERO, _SDS_TO_ORIGIN = 1000, 100


class Scales(NamedTuple):
    min: Tensor
    mean: Tensor
    sd: Tensor


def of(values: Tensor, observation: Observation, contaminated: bool = False) -> Scales:
    """Those of the values themselves, or rough ones of what censoring or contaminants hide."""
    counts = None if observation.count is None else observation.count + pt.zeros_like(values)
    if contaminated:
        first, middle, last = _deciles(values.ravel(), (2, 5, 8), counts)
        usual = mean_and_spread(values, counts=counts)[1]
        sd = pt.switch(last > first, (last - first) / _SDS_IN_THE_MIDDLE, usual)
        return Scales(first - sd, middle, sd)
    if observation.right is None:
        return Scales(values.min(), *mean_and_spread(values, finite=True, counts=counts))
    # Where no event was seen, the ages reached are all that there is to go by.
    events = pt.switch((observation.right > 0) & ~pt.all(observation.right > 0), np.inf, values)
    smallest, (mean, sd) = events.min(), mean_and_spread(events, counts=counts)
    # Events are the early part of the distribution. At a shape of 2 the whole is this much wider.
    stretch = pt.sqrt(_total(values >= smallest, counts) / _total(events < np.inf, counts))
    return Scales(smallest, smallest + stretch * (mean - smallest), stretch * sd)


def for_priors(values: Tensor, observation: Observation, contaminated: bool) -> dict[str, Tensor]:
    """With `first`, by which an event has happened, and `origin`, the lowest shift: 0 for positive times."""
    scales = of(values, observation, contaminated)
    first = scales.min + scales.sd if contaminated else observation.event_limit(values).min()
    first = pt.switch(first < np.inf, first, values.max())
    from_zero = (values.min() >= 0) & (first > 0) & (first < _SDS_TO_NO_ZERO * scales.sd)
    origin = pt.switch(from_zero, 0.0, first - _SDS_TO_ORIGIN * scales.sd)
    return scales._asdict() | {"first": first, "origin": origin}


def usual_gap(events: Any) -> Any:
    """How many sds below the least of so many events the shift lies, at a typical shape."""
    return GAP_IN_SDS / events**_GAP_FADING


def mean_and_spread(
    values: Tensor, finite: bool = False, counts: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and sd of the finite values. One value alone lends a tenth of its size as the spread."""
    known = values < np.inf
    count = values.size if finite and counts is None else _total(known, counts)

    def average(each: Tensor) -> Tensor:
        return _total(each if finite else pt.switch(known, each, 0.0), counts) / count

    mean = average(values)
    sd = pt.sqrt(average(pt.sqr(values - mean)))
    return mean, pt.switch(sd > 0, sd, pt.switch(pt.abs(mean) > 0, pt.abs(mean) / 10, 1.0))


def _total(each: Tensor, counts: Tensor | None) -> Tensor:
    return (each if counts is None else each * counts).sum()


def _deciles(values: Tensor, tenths: tuple[int, ...], counts: Tensor | None) -> list[Tensor]:
    ordered = pt.sort(values)
    if counts is None:
        return [ordered[(values.size - 1) * each // 10] for each in tenths]
    passed = counts.ravel()[pt.argsort(values)].cumsum()
    return [ordered[(passed <= (passed[-1] - 1) * each // 10).sum()] for each in tenths]
