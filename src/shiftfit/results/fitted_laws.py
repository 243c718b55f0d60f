"""A result's cells, and its family evaluated as numbers, without the model that was fitted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families
from shiftfit.distributions import likelihoods
from shiftfit.distributions.law import Law
from shiftfit.distributions.numeric import NumpyFunction
from shiftfit.distributions.observation import Observation
from shiftfit.inference import cells, record
from shiftfit.results import contents

Arrays = Mapping[str, np.ndarray]

_QUANTITIES: dict[str, Callable[[Law, Observation, Tensor], Tensor]] = {
    "log_likelihood": lambda law, observation, at: observation.log_likelihood(law, at),
    "log_cdf": lambda law, observation, at: observation.log_mass(law, None, at),
    "mean": lambda law, _, at: law.shift + law.family.moments(*law.parameters)[0],
    "sd": lambda law, _, at: law.family.moments(*law.parameters)[1],
    "survival": lambda law, _, at: pt.exp(law.log_survival(at)),
    "hazard": lambda law, _, at: pt.exp(law.log_density(at) - law.log_survival(at)),
    "quantile": lambda law, _, at: law.quantile(at),
}
_MOST_WINDOWS = 16


def evaluate(
    family: str, quantity: str, at: Any, parameters: Arrays, details: Arrays | None = None
) -> np.ndarray:
    """One of `_QUANTITIES`. All arrays broadcast together.

    `details` are fields of `Observation`. Without them, and without ``contaminants`` among the parameters,
    the log likelihood is the family's log density. The quantile is always the family's own.
    """
    how = dict(details or {})
    if "contaminants" in parameters and "floor" in how:
        how["share"] = parameters["contaminants"]
    own = [parameters[name] for name in families.get(family).LABELS]
    arrays = [np.asarray(each, dtype=float) for each in (at, *own, *how.values())]
    function = _function(family, quantity, tuple(how))
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    [found] = function(*(np.broadcast_to(each, shape).ravel() for each in arrays))
    # The edges of the support are masks, which would turn a missing estimate into a number.
    return np.where(np.isnan(sum(own)), np.nan, found.reshape(shape))


@cache
def _function(name: str, quantity: str, present: tuple[str, ...]) -> Callable[..., list[np.ndarray]]:
    family = families.get(name)
    at, own, how = pt.dvector(), [pt.dvector() for _ in family.LABELS], {f: pt.dvector() for f in present}
    output = _QUANTITIES[quantity](Law(family, own[:-1], own[-1]), Observation(**how), at)
    return NumpyFunction([at, *own, *how.values()], [output])


@dataclass(frozen=True)
class Cell:
    """Values that share their parameters. Each method returns an array of (draw, point)."""

    label: str
    family: str
    values: np.ndarray
    details: Arrays  # how each value was observed, by the fields of `Observation`
    parameters: Arrays  # one value a draw, with the chains end to end

    @property
    def is_fitted(self) -> bool:
        return all(np.isfinite(draws).all() for draws in self.parameters.values())

    def thinned(self, most: int) -> "Cell":
        kept = {name: draws[:: -(-len(draws) // most)] for name, draws in self.parameters.items()}
        return replace(self, parameters=kept)

    def log_likelihood(self) -> np.ndarray:
        return self._evaluate("log_likelihood", self.values, self.details)

    def density(self, at: np.ndarray) -> np.ndarray:
        """Of a kept value: after trimming and contamination, before rounding and censoring."""
        return self._over_windows("log_likelihood", at)

    def cdf(self, at: np.ndarray) -> np.ndarray:
        return self._over_windows("log_cdf", at)

    def quantile(self, probabilities: np.ndarray) -> np.ndarray:
        """The inverse of `cdf`."""
        if not {"low", "floor"} & set(self.details):
            return self._evaluate("quantile", probabilities)
        # A mixture has no formula. The grid is dense both where the family is and where the data are.
        own = self._evaluate("quantile", 1 / (1 + np.exp(-np.linspace(-14, 14, 150))))
        ends = np.concatenate([list(window.values()) for _, window in self._windows()])
        spread = np.ptp(self.values)
        near = np.linspace(self.values.min() - spread, self.values.max() + spread, 150)
        shared = np.concatenate([near, ends[np.isfinite(ends)]])
        grid = np.sort(np.hstack([own, np.tile(shared, (len(own), 1))]))
        return np.array([np.interp(probabilities, *row) for row in zip(self.cdf(grid), grid, strict=True)])

    def _evaluate(self, quantity: str, at: np.ndarray, details: Arrays | None = None) -> np.ndarray:
        columns = {name: draws[:, None] for name, draws in self.parameters.items()}
        return evaluate(self.family, quantity, at, columns, details)

    def _over_windows(self, quantity: str, at: np.ndarray) -> np.ndarray:
        parts = [weight * np.exp(self._evaluate(quantity, at, window)) for weight, window in self._windows()]
        return np.sum(parts, axis=0)

    def _windows(self) -> list[tuple[float, Arrays]]:
        """The limits of trimming and contamination that occur, each with its share of the values."""
        half_step = self.details.get("resolution", 0.0) / 2  # trimming keeps whatever rounds to a limit
        margins = {"low": -half_step, "high": half_step, "floor": 0.0, "ceiling": 0.0}
        limits = {name: self.details[name] + by for name, by in margins.items() if name in self.details}
        if not limits:
            return [(1.0, {})]
        rows, counts = np.unique(np.column_stack(list(limits.values())), axis=0, return_counts=True)
        if len(rows) > _MOST_WINDOWS:  # evenly spaced ones stand for the rest
            ranks = (np.arange(_MOST_WINDOWS) + 0.5) / _MOST_WINDOWS * counts.sum()
            rows, counts = rows[np.searchsorted(counts.cumsum(), ranks)], np.ones(_MOST_WINDOWS, int)
        shares = counts / counts.sum()
        return [(share, dict(zip(limits, row, strict=True))) for share, row in zip(shares, rows, strict=True)]


def with_cells(result: xr.DataTree, model: pm.Model | None = None) -> xr.DataTree:
    """The result, or for one of plain PyMC a copy that has gained the cells of its model."""
    if "family_parameters" in contents.as_result(result).children:
        return result
    if "shiftfit_format" not in result.attrs:
        model = model or pm.Model.get_context(error_if_none=False)
        if model is None:
            raise ValueError("A result of plain PyMC does not hold its likelihood. Pass model=.")
        found = likelihoods.find_all(model)
        if parts := cells.tabulate(model, found, result["posterior"].to_dataset()):
            attributes = record.attributes("map" if contents.is_mode(result) else "nuts", model, found)
            fitted_to = result.children.get("observed_data", xr.DataTree()).get(attributes["observed"])
            if fitted_to is not None and not np.array_equal(
                np.ravel(fitted_to.data), parts["observations"]["value"].values
            ):
                raise ValueError("The model's data are not those that the result was fitted to.")
            result = result.copy()
            for name, dataset in parts.items():
                result[name] = dataset
            result.attrs = result.attrs | attributes
            return result
    raise ValueError(
        "The result has no fitted distribution. That takes exactly one shifted likelihood, and a fit "
        "that did not fail and has draws, so not draws=0."
    )


def labels(result: xr.DataTree) -> list[str]:
    """A distinct label for each cell. Cells that differ only by a covariate are numbered."""
    texts = pd.Series(result["family_parameters"]["cell"].values).map(str)
    numbered = texts + " #" + (texts.groupby(texts).cumcount() + 1).map(str)
    return texts.where(~texts.duplicated(keep=False), numbered).tolist()


def read(result: xr.DataTree, positions: Iterable[int] | None = None) -> list[Cell]:
    """The cells at `positions` in `labels`, or all of them."""
    names = labels(result)
    columns = {str(name): array.values for name, array in result["observations"].data_vars.items()}
    values, index = columns.pop("value"), columns.pop("cell_index")
    order = np.argsort(index, kind="stable")
    starts = np.searchsorted(index[order], np.arange(len(names) + 1))  # passes over the unused rows, at -1
    draws = {
        str(name): array.transpose("chain", "draw", "cell").values
        for name, array in result["family_parameters"].data_vars.items()
    }
    found = []
    for position in range(len(names)) if positions is None else positions:
        rows = order[starts[position] : starts[position + 1]]
        details = {f.name: columns[f.name][rows] for f in fields(Observation) if f.name in columns}
        if (
            "resolution" in details and np.isnan(details["resolution"]).all()
        ):  # only other groups were rounded
            del details["resolution"]
        parameters = {name: array[..., position].ravel() for name, array in draws.items()}
        found.append(Cell(names[position], result.attrs["family"], values[rows], details, parameters))
    return found
