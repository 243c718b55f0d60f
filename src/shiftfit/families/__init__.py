"""One module a family. Each describes the time elapsed since the shift, in pure PyTensor."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, Protocol, cast


class Family(Protocol):
    """What a family's module defines. Its functions take the parameters in the order of `LABELS`.

    In a bounded family `elapsed` is positive and finite: the shift and the edges of the support are
    handled once, in `distributions`.
    """

    NAME: str
    TITLE: str  # the name of its PyMC class
    IN_WORDS: str  # its name in a sentence
    LABELS: dict[str, str]  # parameter: axis label. The last one is the shift.
    REAL: tuple[str, ...]  # parameters that may be negative; the others are positive
    SCALE: str  # the parameter that stretches the elapsed time, or empty if no one does
    IN_DATA_UNITS: tuple[str, ...]  # parameters of about the size of the data's spread
    DEFAULT_PRIORS: dict[str, str]  # as `fit` takes them. A bounded family's shift gets its preset's.
    PRESET_PRIORS: dict[str, dict[str, str]]  # those that differ under a preset
    BOUNDED: bool  # whether every value lies above the shift

    log_density: Callable[..., Any]  # (elapsed, *parameters)
    log_cdf: Callable[..., Any]  # (elapsed, *parameters)
    log_survival: Callable[..., Any]  # (elapsed, *parameters)
    quantile: Callable[..., Any]  # (probability, *parameters)
    draw: Callable[..., Any]  # (rng, size, *parameters) -> (next rng, elapsed)
    typical: Callable[..., Any]  # (*parameters) -> an elapsed time of high density
    moments: Callable[..., Any]  # (*parameters) -> the mean and sd of the elapsed time
    start: Callable[..., Any]  # (mean, sd) of the elapsed times -> parameters that roughly fit


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


@cache
def get(name: str) -> Family:
    if name not in names():
        raise ValueError(f'There is no family "{name}". Choose from: {", ".join(names())}.')
    return cast(Family, import_module(f"{__name__}.{name}"))


def shift_name(family: Family) -> str:
    return list(family.LABELS)[-1]
