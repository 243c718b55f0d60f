"""Rough facts about each participant's own data, which scale the priors and guide the sampler."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from shiftfit.distributions import graphs, scales
from shiftfit.distributions.numeric import NumpyFunction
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
    def gap(self) -> np.ndarray:
        """How far below a person's minimum the shift lies, at a typical shape. NaN without events."""
        return np.where(self.events > 0, 2 * self.sd * np.maximum(self.events, 1) ** -0.55, np.nan)


def describe(samples: Sequence[np.ndarray], censored: Sequence[np.ndarray], contaminated: bool) -> People:
    """From each person's values, and which of them are right-censored."""
    values, right = pt.dvector(), pt.dvector()
    measure = NumpyFunction([values, right], scales.of(values, Observation(right=right), contaminated))
    events = np.array([(each == 0).sum() for each in censored])
    found = np.full((3, len(samples)), np.nan)
    varied = np.zeros(len(samples), bool)
    for person in np.flatnonzero(events).tolist():
        found[:, person] = measure(samples[person], censored[person])
        varied[person] = np.ptp(samples[person][censored[person] == 0]) > 0
    typical_sd = np.median(found[2, varied]) if varied.any() else np.concatenate(samples).std()
    own = np.where(varied, events - 1, 0)
    found[2] = np.sqrt((own * np.nan_to_num(found[2]) ** 2 + _BORROWED * typical_sd**2) / (own + _BORROWED))
    return People(events, *np.where(np.isnan(found), np.nanmedian(found, axis=1, keepdims=True), found))


def information(family: Family) -> dict[str, float]:
    """Fisher's information in one value of a typical shape, on the log of each positive parameter.

    That on the shift is for data of sd 1.
    """
    names = list(family.LABELS)
    own = graphs.evaluate(*family.start(pt.constant(2.0 if family.BOUNDED else 0.8), pt.constant(1.0)))
    [elapsed] = graphs.evaluate(
        family.quantile(pt.as_tensor(np.linspace(0.02, 0.98, 25)), *map(pt.as_tensor, own))
    )

    def log_density(name: str, step: float) -> np.ndarray:
        moved = [
            v if n != name else v + step if n in family.REAL else v * np.exp(step)
            for n, v in zip(names, own, strict=False)
        ]
        return graphs.evaluate(
            family.log_density(pt.as_tensor(elapsed - step * (name == names[-1])), *map(pt.as_tensor, moved))
        )[0]

    return {
        name: float(np.mean(((log_density(name, 1e-4) - log_density(name, -1e-4)) / 2e-4) ** 2))
        for name in names
    }
