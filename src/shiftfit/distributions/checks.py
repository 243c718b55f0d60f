"""Checks of the user's values, and the sentences that name what is wrong with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior."""


class DataWarning(UserWarning):
    """Some rows were not used, or need a look."""


MOST_DRAWS = 500_000_000  # of each parameter, over all groups and chains
_deferred = ContextVar("deferred", default=False)


@contextmanager
def deferring() -> Iterator[None]:
    """Declare a model on placeholder data, whose checks the caller makes for each group."""
    token = _deferred.set(True)
    try:
        yield
    finally:
        _deferred.reset(token)


def deferred() -> bool:
    return _deferred.get()


def as_numbers(values: Any, name: str, *, finite: bool = True, missing: bool = False) -> np.ndarray:
    """The values as floats. By default NaN and infinity are refused, with their position."""
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    elif hasattr(values, "isna") and values.isna().to_numpy().any():
        values = values.astype(object).where(values.notna(), np.nan)
    array = np.asarray(values)
    if array.dtype.kind in "bcmM":
        raise ValueError(f'"{name}" must hold real numbers, not {array.dtype} values.')
    try:
        numbers = array.astype(float, copy=False)
    except (TypeError, ValueError):
        position, text = next((i, item) for i, item in enumerate(array.ravel()) if not _is_number(item))
        raise ValueError(
            f'"{name}" has text where a number should be: "{text}" at position {position}.'
        ) from None
    if numbers.size == 0:
        raise ValueError(f'"{name}" has no values.')
    if not missing and np.isnan(numbers).any():
        position = np.flatnonzero(np.isnan(numbers))[0]
        raise ValueError(f'"{name}" has a missing value (NaN) at position {position}. Remove it first.')
    if finite and np.isinf(numbers).any():
        raise ValueError(infinite(name, np.flatnonzero(np.isinf(numbers))[0]))
    return numbers


def _is_number(item: Any) -> bool:
    try:
        return np.asarray(item, dtype=float).ndim == 0
    except (TypeError, ValueError):
        return False


def as_index(index: Any) -> np.ndarray:
    array = np.asarray(index)
    if array.dtype.kind not in "iu" or (array < 0).any():
        raise ValueError("index must hold positions from 0 up, such as those that pandas.factorize gives.")
    return array


def count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def draws_fit(draws: int, groups: int) -> None:
    if draws * groups > MOST_DRAWS:
        raise ValueError(
            f"{draws:,} draws of {groups:,} groups is over the limit of {MOST_DRAWS:,}. Ask for fewer draws."
        )


def infinite(name: str, position: Any) -> str:
    return f'"{name}" has an infinite value at position {position}.'


def no_spread(name: str, count: int, value: float) -> str:
    return f'"{name}" has no spread: all {count} values are {value:g}.'


def all_censored(name: str) -> str:
    return f'Every value of "{name}" is right-censored, so nothing locates the distribution.'


def too_few(name: str, distinct: int, needed: int) -> str:
    return (
        f'"{name}" has too few distinct values for flat priors: {distinct}, for {needed} parameters. '
        "Use proper priors."
    )


def no_room(name: str, lower: float, bound: float) -> str:
    hint = "Are the data in seconds?" if lower > 20 * bound > 0 else "The shift must lie below every value."
    return f'The prior on "{name}" starts at {lower:g}, but the smallest observation is {bound:g}. {hint}'


def wrong_unit(name: str, low: float, high: float, what: str, size: float) -> str:
    return (
        f'The prior on "{name}" lies between about {low:.2g} and {high:.2g}, but {what} {size:.3g}. '
        "Are the prior and the data in the same unit, such as seconds or milliseconds?"
    )


def fixed_too_high(shift: float, bound: float) -> str:
    return f"The shift is fixed at {shift:g}, but it must lie below the smallest observation, {bound:g}."
