"""Rough facts about each participant's own data, which scale the priors and guide the sampler."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from shiftfit import graphs
from shiftfit.data.groups import Groups
from shiftfit.distributions import scales
from shiftfit.distributions.observation import Observation
from shiftfit.families import Family

_BORROWED = 4  # values' worth of the typical spread, which steadies a person with few trials


@dataclass(frozen=True)
class People:
    events: np.ndarray
    min: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    @property
    def typical(self) -> dict[str, float]:
        """What the priors are scaled by."""
        medians = {name: float(np.median(getattr(self, name))) for name in ("min", "mean", "sd")}
        return medians | {"total_sd": float(np.hypot(medians["sd"], self.mean.std()))}

    @property
    def gap(self) -> np.ndarray:
        """How far below a person's minimum the shift lies, at a typical shape. NaN without events."""
        return np.where(self.events > 0, self.sd * scales.usual_gap(self.events.clip(1)), np.nan)


def describe(by_person: Groups, contaminated: bool) -> People:
    inputs = value, right, count = pt.dvector(), pt.dvector(), pt.dvector()
    measure = graphs.NumpyFunction(
        inputs, scales.of(value, Observation(right=right, count=count), contaminated)
    )
    values = by_person.columns["value"]
    running = by_person.columns.get("right", np.zeros(len(values)))
    events = by_person.events
    sizes, varied = np.full((3, len(events)), np.nan), np.zeros(len(events), bool)
    for person in np.flatnonzero(events):
        rows = slice(*by_person.edges[person : person + 2])
        sizes[:, person] = measure(values[rows], running[rows], by_person.counts[rows])
        varied[person] = np.ptp(values[rows][running[rows] == 0]) > 0
    typical_sd = np.median(sizes[2, varied]) if varied.any() else values.std()
    weight = np.where(varied, events - 1, 0)
    squares = weight * np.nan_to_num(sizes[2]) ** 2 + _BORROWED * typical_sd**2
    sizes[2] = np.sqrt(squares / (weight + _BORROWED))
    return People(events, *np.where(np.isnan(sizes), np.nanmedian(sizes, axis=1, keepdims=True), sizes))


def information(family: Family) -> dict[str, float]:
    """Fisher's information in one value of a typical shape and sd 1, on the log of each positive parameter."""
    mean = scales.GAP_IN_SDS if family.BOUNDED else scales.SDS_ABOVE_LOCATION
    typical = graphs.evaluate(*family.start(pt.constant(np.float64(mean)), pt.constant(np.float64(1))))
    probabilities = np.linspace(0.02, 0.98, 25)
    [elapsed] = graphs.evaluate(family.quantile(*map(pt.as_tensor, [probabilities, *typical])))
    *parameters, shift = (pt.as_tensor(np.full(len(elapsed), each)) for each in (*typical, 0.0))
    total = family.log_density(elapsed - shift, *parameters).sum()
    scores = graphs.evaluate(*pt.grad(total, [*parameters, shift]))
    named = zip(family.LABELS, scores, [*typical, 0.0], strict=True)
    return {name: np.mean((score * (1 if name in family.REAL else at)) ** 2) for name, score, at in named}
