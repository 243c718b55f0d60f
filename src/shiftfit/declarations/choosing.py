"""A declaration from what the user gave: priors, a function `declare(y)`, or the file of one."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pymc as pm

from shiftfit.declarations.presets import DEFAULT, Preset
from shiftfit.declarations.priors import FromPriors
from shiftfit.distributions.observation import Observation

Declaration = FromPriors | Callable[[Any], Any]


def choose(
    family: str, priors: Any = None, model: Any = None, contaminants: Any = None, preset: Preset = DEFAULT
) -> Declaration:
    if model is None:
        return FromPriors.choose(family, priors, contaminants, preset)
    if priors is not None or family != "weibull" or contaminants:
        raise ValueError("A model states its own family, priors and contaminants. Do not pass both.")
    if not (isinstance(model, str | Path) or callable(model)) or hasattr(model, "free_RVs"):
        raise ValueError(
            "model must be a function declare(y) or its file. A pm.Model takes find_map or sample."
        )
    return model if callable(model) else load(model)


def model_of(declaration: Declaration, y: Any, observation: Observation | None = None) -> pm.Model:
    with pm.Model(model=None) as model:
        if isinstance(declaration, FromPriors):
            declaration.declare(y, observation or Observation())
        else:
            declaration(y)
    return model


def load(path: str | Path) -> Callable[..., Any]:
    """Run a Python file and return its function `declare(y)`."""
    if not Path(path).is_file():
        raise ValueError(f"There is no model file {path}.")
    try:
        declare = runpy.run_path(str(path)).get("declare")
    except Exception as error:
        raise ValueError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    if not callable(declare):
        raise ValueError(f"{path} must define declare(y), which states the priors and the likelihood.")
    return declare
