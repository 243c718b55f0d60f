"""Where a sample lies and how wide it is, for priors and starting points."""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit.distributions.observation import Observation


class Scales(NamedTuple):
    min: Tensor
    mean: Tensor
    sd: Tensor


def of(values: Tensor, observation: Observation, contaminated: bool = False) -> Scales:
    """Those of the values themselves, or rough ones of what censoring or contaminants hide."""
    if contaminated:
        ordered = pt.sort(values.ravel())
        first, middle, last = (ordered[(values.size - 1) * share // 10] for share in (2, 5, 8))
        sd = pt.switch(last > first, (last - first) / 1.6, mean_and_spread(values)[1])
        return Scales(first - sd, middle, sd)
    events = values if observation.right is None else pt.switch(observation.right > 0, np.inf, values)
    smallest, (mean, sd) = events.min(), mean_and_spread(events)
    if observation.right is None:
        return Scales(smallest, mean, sd)
    # Events are the early part of the distribution. At a shape of 2 the whole is this much wider.
    stretch = pt.sqrt((values >= smallest).sum() / (events < np.inf).sum())
    return Scales(smallest, smallest + stretch * (mean - smallest), stretch * sd)


def mean_and_spread(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and sd of the finite values. One value alone lends a tenth of its size as the spread."""
    known = values < np.inf
    count = known.sum()
    mean = pt.switch(known, values, 0.0).sum() / count
    sd = pt.sqrt(pt.sqr(pt.switch(known, values - mean, 0.0)).sum() / count)
    return mean, pt.switch(sd > 0, sd, pt.switch(pt.abs(mean) > 0, pt.abs(mean) / 10, 1.0))
