"""What the studies share: named truths and priors, and simulated samples."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shiftfit import families
from shiftfit.data.groups import Groups
from shiftfit.declarations import choosing, classes, presets

MOST_VALUES = 50_000_000  # simulated or evaluated at once
_BYTES_A_VALUE = 80  # with the copies that a fit makes


def check_size(values: int, what: str) -> None:
    if values > MOST_VALUES:
        raise ValueError(
            f"{what} is {values:,} values, which would take about {values * _BYTES_A_VALUE / 1e9:,.1f} GB. "
            f"The limit is {MOST_VALUES:,} values."
        )


def named_truths(truths: Any, family: str) -> dict[str, dict[str, float]]:
    """From one truth, a list of them, or a dictionary of them by name."""
    names = list(families.get(family).LABELS)
    if isinstance(truths, Mapping) and truths.keys() & set(names):
        truths = [truths]
    listed = list(truths.values() if isinstance(truths, Mapping) else truths)
    for truth in listed or [None]:
        if not isinstance(truth, Mapping) or set(truth) != set(names):
            raise ValueError(f"A truth is a dictionary with each of {', '.join(names)}, not {truth!r}.")
        for name, value in truth.items():
            if not (-np.inf if name in families.get(family).REAL else 0) < value < np.inf:
                raise ValueError(f"The true {name} cannot be {value}.")
    varying = [name for name in names if len({truth[name] for truth in listed}) > 1] or names
    names_of_truths = [", ".join(f"{name} = {truth[name]:g}" for name in varying) for truth in listed]
    labels = map(str, truths if isinstance(truths, Mapping) else names_of_truths)
    return {label: {n: float(truth[n]) for n in names} for label, truth in zip(labels, listed, strict=True)}


def named_priors(
    priors: Any, model: Any, family: str, preset: str | None = None
) -> dict[str, choosing.Declaration]:
    """A prior is anything that `fit` takes as `priors` or as `model`."""
    if model is not None and priors is not None:
        raise ValueError("Pass priors or model, not both.")
    priors, parameters = priors if model is None else model, {*families.get(family).LABELS, "contaminants"}
    if not isinstance(priors, Mapping) or not priors or priors.keys() & parameters:
        priors = {"default" if priors is None else "flat" if priors == "flat" else "given": priors}
    declarations = {}
    for name, prior in priors.items():
        prior = choosing.load(prior) if isinstance(prior, Path | str) and prior != "flat" else prior
        declarations[str(name)] = (
            prior if callable(prior) else choosing.choose(family, prior, preset=presets.get(preset))
        )
    return declarations


def simulate(family: str, truth: Any, shape: tuple[int, int], rng: np.random.Generator) -> Groups:
    """So many samples of such a size."""
    values, numbers = classes.simulate(family, truth, shape, rng).ravel(), np.arange(shape[0])
    return Groups.of("y", {"value": values}, np.repeat(numbers, shape[1]), labels={"sample": numbers})
