"""A result's cells, and its family evaluated as numbers, without the model that was fitted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families, graphs
from shiftfit.data import ties
from shiftfit.data.groups import Groups
from shiftfit.distributions.law import Law
from shiftfit.distributions.observation import Observation
from shiftfit.results.reader import Result
from shiftfit.vector.over_groups import OverGroups

Arrays = Mapping[str, np.ndarray]

_QUANTITIES: dict[str, Callable[[Law, Observation, Tensor], Tensor]] = {
    "log_likelihood": lambda law, observation, at: observation.log_likelihood(law, at),
    "log_cdf": lambda law, observation, at: observation.log_mass(law, None, at),
    "mean": lambda law, _, at: law.shift + law.family.moments(*law.parameters)[0],
    "sd": lambda law, _, at: law.family.moments(*law.parameters)[1],
    "cumulative_hazard": lambda law, _, at: -law.log_survival(at),
    "hazard": lambda law, _, at: pt.exp(law.log_density(at) - law.log_survival(at)),
    "quantile": lambda law, _, at: law.quantile(at),
}
_WORTH_COMPILING = 30_000  # values
_MOST_WINDOWS = 16  # of trimming, in one cell's curve; evenly spaced ones stand for the rest
_GRID, _LOG_ODDS = 150, 14  # points at which a mixture's CDF is inverted, out to one in a million


def evaluate(family: str, quantity: str, at: Any, parameters: Arrays, details: Any = None) -> np.ndarray:
    """One of `_QUANTITIES`. All arrays broadcast together.

    `details` are fields of `Observation`. Without them, and without ``contaminants`` among the parameters,
    the log likelihood is the family's log density. The quantile is always the family's own.
    """
    own = _as_inputs(family, parameters, details := details or {})
    arrays = [np.asarray(each, dtype=float) for each in (at, *details.values(), *own.values())]
    function = _function(family, quantity, tuple(details), "share" in own)
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    [values] = function(*(np.broadcast_to(each, shape).ravel() for each in arrays))
    # The edges of the support are masks, which would turn a missing estimate into a number.
    return np.where(np.isnan(sum(own.values())), np.nan, values.reshape(shape))


def of_each_value(
    family: str, quantity: str, groups: Groups, parameters: Arrays, at: Any = None
) -> np.ndarray:
    """Under its own group's parameters, and as it was observed: at the value itself, or `at` a time for each."""
    details = {
        name: column for name, column in ties.without_zero_step(groups.columns).items() if name != "value"
    }
    at, own = groups.columns["value"] if at is None else at, _as_inputs(family, parameters, details)
    if len(at) < _WORTH_COMPILING:
        results = evaluate(
            family, quantity, at, {n: groups.spread(each) for n, each in parameters.items()}, details
        )
    else:
        function = _compiled(family, quantity, tuple(details), "share" in own, over_draws=False)
        results = function(*map(groups.ragged, (at, *details.values())), *own.values())[0].values
    if not (is_fitted := np.isfinite(sum(parameters.values()))).all():
        results[groups.spread(~is_fitted)] = np.nan
    return results


def at_each_draw(family: str, columns: Arrays, cells: np.ndarray, draws: Arrays) -> np.ndarray:
    """The log likelihood of some values, as (value, draw). `draws` has each parameter as (cell, draw)."""
    own, details = _as_inputs(family, draws, columns), tuple(name for name in columns if name != "value")
    function = _compiled(family, "log_likelihood", details, "share" in own, over_draws=True)
    views = (graphs.Ragged.of(each).views(cells) for each in own.values())
    return function(*(columns[name] for name in ("value", *details)), *views)[0].values.reshape(
        len(cells), -1
    )


def _as_inputs(family: str, parameters: Arrays, details: Arrays) -> dict[str, np.ndarray]:
    share = (
        {"share": parameters["contaminants"]} if "contaminants" in parameters and "floor" in details else {}
    )
    return {name: parameters[name] for name in families.get(family).LABELS} | share


def _graph(
    name: str, quantity: str, details: tuple[str, ...], has_share: bool, ranks: tuple[int, int]
) -> Any:
    """The inputs and the output. The first rank is that of the time and its details, the second of the parameters."""
    family = families.get(name)
    observed = [pt.tensor(dtype="float64", shape=(None,) * ranks[0]) for _ in range(1 + len(details))]
    own = [
        pt.tensor(dtype="float64", shape=(None,) * ranks[1]) for _ in range(len(family.LABELS) + has_share)
    ]
    *parameters, shift = own[: len(family.LABELS)]
    observation = Observation(
        share=own[-1] if has_share else None, **dict(zip(details, observed[1:], strict=True))
    )
    law = Law(family, parameters, shift)
    return [*observed, *own], [
        observation.exact_or_rounded(lambda each: _QUANTITIES[quantity](law, each, observed[0]))
    ]


@cache
@graphs.in_double_precision()
def _function(name: str, quantity: str, details: tuple[str, ...], has_share: bool) -> graphs.NumpyFunction:
    return graphs.NumpyFunction(*_graph(name, quantity, details, has_share, (1, 1)))


@cache
@graphs.in_double_precision()
def _compiled(
    name: str, quantity: str, details: tuple[str, ...], has_share: bool, over_draws: bool
) -> OverGroups:
    return OverGroups(*_graph(name, quantity, details, has_share, (0, 1) if over_draws else (1, 0)))


@dataclass(frozen=True)
class Cell:
    """Values that share their parameters. Each method returns an array of (draw, point)."""

    label: str
    family: str
    positions: np.ndarray  # among the result's observations
    values: np.ndarray
    details: Arrays  # how each value was observed, by the fields of `Observation`
    parameters: Arrays  # one value a draw, with the chains end to end

    @property
    def is_fitted(self) -> bool:
        return all(np.isfinite(draws).all() for draws in self.parameters.values())

    def thinned(self, most: int) -> "Cell":
        kept = {name: draws[:: -(-len(draws) // most)] for name, draws in self.parameters.items()}
        return replace(self, parameters=kept)

    def density(self, at: np.ndarray) -> np.ndarray:
        """Of a kept value: after trimming and contamination, before rounding and censoring."""
        return self._over_windows("log_likelihood", at)

    def cdf(self, at: np.ndarray) -> np.ndarray:
        return self._over_windows("log_cdf", at)

    def own_cdf(self, at: np.ndarray) -> np.ndarray:
        """Without truncation."""
        strays = {name: self.details[name][0] for name in self.details.keys() & {"floor", "ceiling"}}
        return np.exp(self._evaluate("log_cdf", at, strays))

    def widest_window(self) -> tuple[float, float] | None:
        """The times outside which no event could have been seen, if there are any."""
        if not self.details.keys() & {"low", "entry"}:
            return None
        low = np.maximum(self.details.get("low", -np.inf), self.details.get("entry", -np.inf))
        return float(low.min()), float(np.max(self.details.get("high", np.inf)))

    def quantile(self, probabilities: np.ndarray) -> np.ndarray:
        """The inverse of `cdf`."""
        if not {"low", "floor", "entry"} & set(self.details):
            return self._evaluate("quantile", probabilities)
        # A mixture has no formula. The grid is dense both where the family is and where the data are.
        own = self._evaluate("quantile", 1 / (1 + np.exp(-np.linspace(-_LOG_ODDS, _LOG_ODDS, _GRID))))
        ends = np.concatenate([list(window.values()) for _, window in self._windows()])
        spread = np.ptp(self.values)
        near = np.linspace(self.values.min() - spread, self.values.max() + spread, _GRID)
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
        half_step = self.details.get("resolution", 0.0) / 2  # a limit takes in whatever rounds to it
        margins = {"low": -half_step, "high": half_step, "floor": -half_step, "ceiling": half_step}
        limits = {name: self.details[name] + by for name, by in margins.items() if name in self.details}
        if "entry" in self.details:  # the data's own estimate starts from the youngest age that was watched
            limits["entry"] = np.full(len(self.values), self.details["entry"].min())
        if not limits:
            return [(1.0, {})]
        rows, counts = np.unique(np.column_stack(list(limits.values())), axis=0, return_counts=True)
        if len(rows) > _MOST_WINDOWS:
            ranks = (np.arange(_MOST_WINDOWS) + 0.5) / _MOST_WINDOWS * counts.sum()
            rows, counts = rows[np.searchsorted(counts.cumsum(), ranks)], np.ones(_MOST_WINDOWS, int)
        shares = counts / counts.sum()
        return [(share, dict(zip(limits, row, strict=True))) for share, row in zip(shares, rows, strict=True)]


def cells_of(result: Result, numbers: Iterable[int] | None = None) -> list[Cell]:
    """Those with these numbers, or all."""
    groups, cells = Groups.of("", result.observations, result.cell_index, len(result.cell_labels)), []
    for i in range(len(groups)) if numbers is None else numbers:
        rows = slice(*groups.edges[i : i + 2])
        details = ties.without_zero_step({name: column[rows] for name, column in groups.columns.items()})
        draws = {name: each[..., i].ravel() for name, each in result.parameters.items()}
        label, values = result.cell_labels[i], details.pop("value")
        cells.append(Cell(label, result.family.NAME, groups.rows[rows], values, details, draws))
    return cells
