"""The family's parameters at new values of the predictors, from what a result stores of its effects."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.data import tables
from shiftfit.data.labels import as_text, storable
from shiftfit.data.numbers import as_numbers
from shiftfit.declarations import terms
from shiftfit.results.reader import Result


class Conditions:
    """In a hierarchy, they are those of the population's median participant."""

    def __init__(self, result: Result, at: Any) -> None:
        if not (stored := result.part("effects")):
            raise ValueError("at needs a result of regression or hierarchical, whose predictors it sets.")
        self._family, suffix = result.family, "" if result.participants is None else "_population"
        fitted = pd.DataFrame({each.attrs["column"]: _as_fitted(each) for each in stored.values()})
        unknown = at.keys() - set(fitted) if isinstance(at, Mapping) else set()
        if isinstance(at, Mapping):
            at = pd.DataFrame(
                dict(zip(at, np.broadcast_arrays(*map(np.atleast_1d, at.values())), strict=True))
            )
        is_complete = isinstance(at, pd.DataFrame) and len(at) and {*at, *at.index.names} >= set(fitted)
        if not is_complete or unknown or fitted.empty:
            raise ValueError(f"at takes a data frame with a value for each predictor: {', '.join(fitted)}.")
        wanted = pd.DataFrame({name: _like(tables.column_of(at, name), fitted[name]) for name in fitted})
        self.labels = {str(name): storable(tables.column_of(at, name)) for name in fitted}
        self._intercepts = {name: f"{name}{suffix}" for name in self._family.LABELS}
        self._designs = {
            name: terms.replay(each["formula"], fitted, wanted)[each["columns"]].to_numpy(float)
            - each["centre"]
            for name, each in json.loads(stored.attrs["terms"]).items()
        }
        self.variables = [*self._intercepts.values(), *(f"{name}_effect" for name in self._designs)]
        result.variables(self.variables)

    def __len__(self) -> int:
        return len(next(iter(self.labels.values())))

    def parameters(self, row: int, variables: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """An effect has its elements along its last axis."""
        parameters = {name: variables[intercept] for name, intercept in self._intercepts.items()}
        for name, design in self._designs.items():
            change = variables[f"{name}_effect"] @ design[row]
            is_real = name in self._family.REAL
            parameters[name] = parameters[name] + change if is_real else parameters[name] * np.exp(change)
        return parameters


def _as_fitted(stored: Any) -> Any:
    return pd.Categorical(stored.values) if stored.attrs["is_factor"] else stored.values


def _like(given: pd.Series, fitted: pd.Series) -> Any:
    if fitted.dtype not in ("category", bool):
        return as_numbers(given, str(given.name))
    levels = {as_text(level): level for level in fitted.unique()}
    for level in set(map(as_text, given)) - set(levels):
        raise ValueError(f'"{given.name}" has no level "{level}". It has: {", ".join(list(levels)[:12])}.')
    return pd.Series([levels[as_text(each)] for each in given], dtype=fitted.dtype)
