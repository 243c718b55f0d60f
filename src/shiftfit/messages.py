"""What is said to the user: warnings, the names of groups, and refusals of an argument out of range."""

import contextlib
import warnings
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

MOST_DRAWS = 500_000_000  # of each parameter, over all groups and chains: 4 GB


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior."""


class DataWarning(UserWarning):
    """Some rows were not used, or need a look."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, unless there is nothing to say."""
    if message:
        ours = str(Path(__file__).parent), contextlib.__file__.removesuffix(".py")
        warnings.warn(message, category, stacklevel=2, skip_file_prefixes=ours)


def in_words(labels: Mapping[str, Any]) -> list[str]:
    """Each group as "participant 3, digit 7", from each column's labels."""
    named = [[f"{name} {label}" for label in pd.Series(each).tolist()] for name, each in labels.items()]
    return (named[0] if len(named) == 1 else list(map(", ".join, zip(*named, strict=True)))) or ["all"]


def in_figures(number: float, digits: int = 4) -> str:
    """For reading: 3,903 and 0.2002, and powers of ten only for the very large and the very small."""
    if not np.isfinite(number):
        return "–" if np.isnan(number) else "∞" if number > 0 else "-∞"
    if number and not 1e-5 < abs(number) < 1e9:
        return f"{number:.{min(digits, 3)}g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    decimals = max(digits - 1 - int(np.floor(np.log10(abs(number) or 1))), 0)
    return f"{number:,.{decimals}f}".rstrip("0").rstrip(".") if decimals else f"{number:,.0f}"


def check_count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_probability(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value}.")


def check_draws(draws: int, groups: int) -> None:
    if draws * groups > MOST_DRAWS:
        raise ValueError(f"{draws:,} draws of {groups:,} groups is over the limit of {MOST_DRAWS:,}.")
