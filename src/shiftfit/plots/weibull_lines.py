"""What `plot_weibull` draws for each cell, system or set of conditions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.data import tally
from shiftfit.messages import in_figures, in_words
from shiftfit.plots import empirical, paper, places
from shiftfit.plots.fit_panels import thinned
from shiftfit.results import quantities, questions, subjects
from shiftfit.results.fitted_laws import Cell, cells_of, evaluate
from shiftfit.results.reader import Result
from shiftfit.results.summary import interval_names

# On the paper, of the points of each curve. They are closer where a system's bends.
HEIGHTS = np.concatenate([np.arange(-22, -8, 2.5), np.arange(-7.5, -3, 0.5), np.arange(-3, 2.6, 0.25)])
MOST_CELLS = 8
_B10 = 0.1
_LONGEST_LABEL = 50
_NO_THRESHOLD = 0.02  # of the first value: a posterior's shift below this is its prior's spike at 0
_TINY = 1e-300


@dataclass(eq=False)
class Line:
    text: str
    fit: np.ndarray  # the time at each of `HEIGHTS`, and its bounds
    low: np.ndarray
    high: np.ndarray
    only_bounded: bool
    is_derived: bool  # it has no failures of its own
    times: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the failures
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))
    suspensions: np.ndarray = field(default_factory=lambda: np.empty(0))
    units: np.ndarray = field(default_factory=lambda: np.empty(0))  # at each of those

    @property
    def guide(self) -> np.ndarray:
        """The curve that the axes must show."""
        return self.low if self.only_bounded else self.fit


def of(fitted: list[Result], wanted: Any, at: Any, ci_prob: float, one_sided: bool) -> tuple[list[Line], int]:
    """The lines, and how many cells were left out unasked."""
    found = places.of(fitted)
    labels = places.chosen(found, wanted, MOST_CELLS)
    if len(labels) > MOST_CELLS:
        raise ValueError(f"plot_weibull overlays up to {MOST_CELLS} cells, not {len(labels)}.")
    curves, lines = partial(_curves, ci_prob=ci_prob, one_sided=one_sided), list[Line]()
    is_pooled = wanted is None and len(found) > MOST_CELLS and fitted[0].has_effects
    for result in fitted:
        own, of_cells = [label for label in labels if found[label][0] is result], subjects.OfCells(result)
        numbered = zip((found[label][1] for label in own), places.cells(found, own), strict=True)
        cells = dict([_pooled(result)] if is_pooled else numbered)
        for line, (number, cell) in zip(curves(of_cells, list(cells)), cells.items(), strict=True):
            lines.append(_with_data(line, result, cell, number, len(found) > 1))
        if result.cause:
            systems = subjects.OfSystems(of_cells)
            whole = [i for i, members in enumerate(of_cells.systems) if cells.keys() >= set(members)]
            for line, system in zip(curves(systems, whole), whole, strict=True):
                ages, units = of_cells.survivors(of_cells.systems[system][0])
                line.suspensions, line.units = ages[units * ages > 0], units[units * ages > 0]
                lines.append(
                    _named(line, in_words(systems.labels)[system].replace(f"{result.cause} ", "the "))
                )
        if at is not None:
            conditions = subjects.AtConditions(result, at)
            named = zip(curves(conditions, range(len(conditions))), in_words(conditions.labels), strict=True)
            lines += [_named(line, f"at {name}") for line, name in named]
    return lines, (len(found) - len(labels)) * (wanted is None and not is_pooled)


def _pooled(result: Result) -> tuple[int, Cell]:
    """The cell of middling life, with every unit moved there: to the age by which as many would have failed."""
    family, columns = result.family.NAME, dict(result.observations)
    medians = {name: np.median(result.parameters[name], axis=(0, 1)) for name in result.family.LABELS}
    number = int(np.argsort(evaluate(family, "quantile", 0.5, medians))[len(result.cell_labels) // 2])
    own, there = (
        {name: each[where] for name, each in medians.items()} for where in (result.cell_index, number)
    )
    for name in columns.keys() & {"value", "interval_end", "entry", "low", "high"}:
        share = -np.expm1(-evaluate(family, "cumulative_hazard", columns[name], own))
        columns[name] = np.where(
            np.isinf(columns[name]), columns[name], evaluate(family, "quantile", share, there)
        )
    [cell] = cells_of(result, [number])
    label = re.sub(r"\d+\.\d{4,}", lambda found: in_figures(float(found[0])), cell.label)
    details = {
        name: each
        for name, each in columns.items()
        if name not in ("value", "resolution", "floor", "ceiling")
    }
    return number, replace(cell, label=f"all, as if at {label}", values=columns["value"], details=details)


def _curves(some: subjects.Subjects, numbers: Sequence[int], ci_prob: float, one_sided: bool) -> list[Line]:
    if not numbers:
        return []
    shares = [*paper.probability_at(HEIGHTS), _B10]
    wanted = {str(i): questions.quantile_at(share) for i, share in enumerate(shares)}
    table = quantities.table(some, wanted, ci_prob, one_sided, np.array(numbers))
    ends = quantities.one_sided_names(ci_prob) if one_sided else interval_names(ci_prob)
    columns = ["map", "lower", "upper"] if some.result.is_mode else ["median", *ends]
    lines = []
    for number, values in zip(
        numbers, table.reindex(columns=columns).values.reshape(len(numbers), -1, 3), strict=True
    ):
        fit, low, high = np.maximum(values[:-1].T, _TINY)
        is_derived = not isinstance(some, subjects.OfCells)
        lines.append(Line(_b10(*values[-1]), fit, low, high, bool(some.only_bounded[number]), is_derived))
    return lines


def _b10(estimate: float, low: float, high: float) -> str:
    if np.isnan(estimate):
        return "no fit" if np.isnan(low) else f"B10 at least {in_figures(low)}"
    ends = f"at least {in_figures(low)}" if high == np.inf else f"{in_figures(low)} to {in_figures(high)}"
    return f"B10 {in_figures(estimate)}" + f" ({ends})" * (not np.isnan(low))


def _named(line: Line, name: str) -> Line:
    name = (
        name
        if len(name) <= _LONGEST_LABEL
        else f"{name[: _LONGEST_LABEL // 2]}…{name[-_LONGEST_LABEL // 2 :]}"
    )
    return replace(line, text=f"{name}: {line.text}")


def _with_data(line: Line, result: Result, cell: Cell, number: int, is_one_of_several: bool) -> Line:
    counts = tally.of_all({"value": cell.values, **cell.details})
    failed = f"{counts['n_events']:,} of {counts['n_events'] + counts['n_right']:,} failed"
    estimates = _estimates(result, cell, number, line.only_bounded) if cell.is_fitted else ""
    line.text = "; ".join(filter(None, [estimates, line.text, failed]))
    if len(cell.values):
        times, shares = thinned(*paper.failures(cell, empirical.of_cell(cell)))
        line.times, line.shares = times[times > 0], shares[times > 0]
        line.text += f", {np.sum(times <= 0)} at or below 0 not drawn" * bool(np.any(times <= 0))
    if not result.cause:
        running = (cell.details.get("right", 0) > 0) & (cell.values > 0)
        units = pd.Series(cell.details.get("count", 1.0), cell.values)[running].groupby(level=0).sum()
        line.suspensions, line.units = thinned(units.index[units > 0].to_numpy(), units[units > 0].to_numpy())
    return _named(line, cell.label) if is_one_of_several else line


def _estimates(result: Result, cell: Cell, number: int, only_bounded: bool) -> str:
    medians = {name: np.median(cell.parameters[name]) for name in result.family.LABELS}
    if result.attrs.get("method") == "quadrature":  # whose own are exact, and are those of the table
        exact = result.estimates.sel(statistic="median")
        medians |= {
            role: exact[name].values.flat[number] for name, role in result.roles.items() if role in medians
        }
    if only_bounded:
        del medians[result.family.SCALE]
    first = cell.values.min(initial=np.inf, where=(cell.details.get("right", 0) == 0) & (cell.values > 0))
    if result.family.BOUNDED and 0 <= medians["alpha"] < _NO_THRESHOLD * min(
        first, cell.values.max(initial=0)
    ):
        del medians["alpha"]
    return ", ".join(
        f"{result.role_in_words(name)} {in_figures(value, 3)}" for name, value in medians.items()
    )
