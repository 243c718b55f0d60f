"""What the studies share: named truths and priors, and simulated samples."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm

from shiftfit import families
from shiftfit.declarations import files
from shiftfit.declarations.priors import FromPriors
from shiftfit.distributions import classes

MOST_VALUES = 50_000_000  # simulated or evaluated at once
_BYTES_A_VALUE = 80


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
            raise ValueError(
                f"A truth is a dictionary with a number for each of {', '.join(names)}, not {truth!r}."
            )
        for name, value in truth.items():
            if not (-np.inf if name in families.get(family).REAL else 0) < value < np.inf:
                raise ValueError(f"The true {name} cannot be {value}.")
    varying = [name for name in names if len({truth[name] for truth in listed}) > 1] or names
    labels = (
        truths
        if isinstance(truths, Mapping)
        else [", ".join(f"{n} = {t[n]:g}" for n in varying) for t in listed]
    )
    return {
        str(label): {name: float(truth[name]) for name in names}
        for label, truth in zip(labels, listed, strict=True)
    }


def named_priors(priors: Any, model: Any, family: str) -> dict[str, dict[str, Any]]:
    """The options of `fit` for each name. A prior is anything that `fit` takes as `priors` or as `model`."""
    if model is not None:
        if priors is not None:
            raise ValueError("Pass priors or model, not both.")
        priors = model
    if (
        not isinstance(priors, Mapping)
        or not priors
        or priors.keys() & {*families.get(family).LABELS, "contaminants"}
    ):
        priors = {"default" if priors is None else "flat" if priors == "flat" else "given": priors}
    options: dict[str, dict[str, Any]] = {}
    for name, prior in priors.items():
        is_file = isinstance(prior, Path) or (isinstance(prior, str) and prior != "flat")
        declared = files.load(prior) if is_file else prior
        options[str(name)] = (
            {"model": declared} if callable(declared) else {"priors": prior, "family": family}
        )
    return options


def declaration(options: Mapping[str, Any]) -> files.Declaration:
    return options.get("model") or FromPriors.choose(options["family"], options["priors"])


def simulate(
    family: str, truth: Mapping[str, float], shape: tuple[int, int], rng: np.random.Generator, **how: Any
) -> np.ndarray:
    dist = classes.for_family(family).dist(**truth, **how, shape=shape)
    return pm.draw(dist, random_seed=rng, mode="FAST_COMPILE")


def as_trials(samples: np.ndarray) -> dict[str, np.ndarray]:
    return {"sample": np.repeat(np.arange(len(samples)), samples.shape[1]), "y": samples.ravel()}
