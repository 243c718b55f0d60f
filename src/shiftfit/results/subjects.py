"""Whose lives a result describes: its cells, the systems that its causes make up, or new values of its predictors."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.results.conditions import Conditions
from shiftfit.results.fitted_laws import Arrays
from shiftfit.results.intervals import POINTS, Intervals
from shiftfit.results.lives import Life
from shiftfit.results.questions import Question
from shiftfit.results.reader import LOWER_BOUND, Result

SYSTEM, ALL = "system", "all"
_MOST_AGES = 256  # of one cell's survivors. Past that, neighbours are merged at their mean age.
_FEW_EVENTS = 10  # with fewer among suspensions, a region is too bent for the search of its farthest point
_VALUES_AT_ONCE = 500_000  # 4 MB for each step of a formula
Source = Callable[[np.ndarray], Arrays]  # the family's parameters in some cells, as (chain, draw, cell)


class Subjects(ABC):
    result: Result
    labels: Mapping[str, np.ndarray]
    only_bounded: np.ndarray  # true for each that has no estimate, as nothing failed

    def __len__(self) -> int:
        return len(self.only_bounded)

    def takes(self, question: Question) -> bool:
        return True

    def drawn(self, cells: np.ndarray) -> Arrays:
        return {name: each[..., cells] for name, each in self.result.parameters.items()}

    @abstractmethod
    def answers(self, question: Question, some: np.ndarray, source: Source) -> np.ndarray:
        """As (chain, draw, subject)."""

    def reach(self, question: Question, intervals: Intervals) -> np.ndarray:
        """The interval of a mode's answers, as (end, subject)."""
        return self._by_points(question, intervals, np.arange(len(self)))

    def _by_points(self, question: Question, intervals: Intervals, some: np.ndarray) -> np.ndarray:
        levels, ends = [(1 - intervals.ci_prob) / 2, (1 + intervals.ci_prob) / 2], []
        for piece in pieces(some, POINTS):
            low, high = np.quantile(self.answers(question, piece, intervals.spread_out)[0], levels, axis=0)
            [[mode]] = self.answers(question, piece, self.drawn)
            ends.append([np.minimum(low, mode), np.maximum(high, mode)])
        return np.concatenate(ends, axis=1)


class OfCells(Subjects):
    def __init__(self, result: Result) -> None:
        self.result, cells = result, np.array(result.cell_labels)
        is_labelled = len(cells) > 1 or result.is_one_of_several
        self.labels = result.group_labels or ({"cell": cells} if is_labelled else {})
        self.only_bounded = np.broadcast_to(result.diagnostics.get("status", "") == LOWER_BOUND, len(cells))

    def answers(self, question: Question, some: np.ndarray, source: Source) -> np.ndarray:
        if question.counts_failures and self.result.cause:
            return np.concatenate(
                [self.in_system(question, cell, source, blamed=True) for cell in some], axis=-1
            )
        return self._answer(question, source(some), some[None, None])

    def reach(self, question: Question, intervals: Intervals) -> np.ndarray:
        if question.counts_failures and self.result.cause:
            return super().reach(question, intervals)
        ends, tally = intervals.of_cells(partial(self._answer, question)), self.result.tally
        if tally and len(intervals.by_mass) == len(self):
            is_bent = (tally["n_events"] < _FEW_EVENTS) & (tally["n_right"] > 0) & intervals.are_layered
            if len(bent := np.flatnonzero(is_bent & intervals.by_mass)):
                ends[:, bent] = self._by_points(question, intervals, bent)
        return ends

    @cached_property
    def systems(self) -> list[np.ndarray]:
        """The cells of each group of the `by` columns other than the cause."""
        others = [each for name, each in self.labels.items() if name != self.result.cause]
        changes = np.any([each[1:] != each[:-1] for each in (*others, np.zeros(len(self)))], axis=0)
        return np.split(np.arange(len(self)), np.flatnonzero(changes) + 1)

    def in_system(self, question: Question, cell: Any, source: Source, blamed: bool) -> np.ndarray:
        """For the system that has this cell's cause. If that is `blamed`, only its own failures count."""
        members = self.systems[bisect_right(self.systems, cell, key=lambda each: each[0]) - 1]
        parameters = source(members)
        causes = [{name: each[..., [i]] for name, each in parameters.items()} for i in range(len(members))]
        life = Life(self.result.family.NAME, causes, cell - members[0] if blamed else None)
        return question.answer(life, partial(self.survivors, members[None, None, :1]))

    def survivors(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ages, units = self._survivors
        return ages[:, cells], units[:, cells]

    def _answer(self, question: Question, parameters: Arrays, cells: np.ndarray) -> np.ndarray:
        return question.answer(Life(self.result.family.NAME, [parameters]), partial(self.survivors, cells))

    @cached_property
    def _survivors(self) -> np.ndarray:
        """Ages and numbers as (age, cell), padded with no units."""
        result, columns = self.result, self.result.observations
        rows = pd.DataFrame(
            {"cell": result.cell_index, "age": columns["value"], "units": columns.get("count", 1.0)}
        )
        running = pd.Series(columns.get("right", 0.0), rows.index) > 0
        if result.cause:  # a unit that another cause has ended is no survivor
            running = running.groupby(result.rows).transform("all")
        rows = rows[running & (rows["units"] > 0)].groupby(["cell", "age"], as_index=False).sum()
        rank, size = rows.groupby("cell").cumcount(), rows.groupby("cell")["age"].transform("size")
        rows = rows.assign(place=np.minimum(rank, rank * _MOST_AGES // size), age=rows["age"] * rows["units"])
        rows = rows.groupby(["place", "cell"], as_index=False).sum()
        table = np.zeros((2, rows["place"].to_numpy().max(initial=0) + 1, len(self)))
        table[:, rows["place"], rows["cell"]] = rows["age"] / rows["units"], rows["units"]
        return table


class OfSystems(Subjects):
    """Each lasts until the first of its causes."""

    def __init__(self, cells: OfCells) -> None:
        self._cells, self.result, cause = cells, cells.result, str(cells.result.cause)
        self._first = np.array([each[0] for each in cells.systems])
        name = f"whole {SYSTEM}" if SYSTEM in cells.labels[cause].tolist() else SYSTEM
        self.labels = {key: each[self._first] for key, each in cells.labels.items()} | {
            cause: np.full(len(self._first), name, object)
        }
        self.only_bounded = cells.only_bounded[self._first]

    def answers(self, question: Question, some: np.ndarray, source: Source) -> np.ndarray:
        each = [self._cells.in_system(question, cell, source, blamed=False) for cell in self._first[some]]
        return np.concatenate(each, axis=-1)

    def reach(self, question: Question, intervals: Intervals) -> np.ndarray:
        ends = super().reach(question, intervals)
        if (is_alone := np.array([len(each) == 1 for each in self._cells.systems])).any():
            ends[:, is_alone] = self._cells.reach(question, intervals)[:, self._first[is_alone]]
        return ends


class OfAll(Subjects):
    """The failures in all of a model's cells together."""

    def __init__(self, cells: OfCells, names: Iterable[str]) -> None:
        self._cells, self.result, self.only_bounded = cells, cells.result, np.zeros(1, bool)
        self.labels = {name: np.array([ALL], object) for name in names}

    def takes(self, question: Question) -> bool:
        return question.counts_failures

    def answers(self, question: Question, some: np.ndarray, source: Source) -> np.ndarray:
        every = np.arange(len(self._cells))
        running = every[self._cells.survivors(every)[1].any(axis=0) | (every == 0)]
        each = (self._cells.answers(question, piece, source) for piece in pieces(running, POINTS))
        return reduce(np.add, (answers.sum(axis=-1, keepdims=True) for answers in each))


class AtConditions(Subjects):
    def __init__(self, result: Result, at: Any) -> None:
        self.result, self._conditions = result, Conditions(result, at)
        self.labels, self.only_bounded = self._conditions.labels, np.zeros(len(self._conditions), bool)

    def takes(self, question: Question) -> bool:
        return not question.counts_failures

    def answers(self, question: Question, some: np.ndarray, source: Source) -> np.ndarray:
        draws = {name: self.result.draws[name].values for name in self._conditions.variables}
        return np.stack([self._answer(question, row, draws) for row in some], axis=-1)

    def reach(self, question: Question, intervals: Intervals) -> np.ndarray:
        each = (partial(self._answer, question, row) for row in range(len(self)))
        return np.column_stack(
            [intervals.of_variables(self._conditions.variables, answer) for answer in each]
        )

    def _answer(self, question: Question, row: int, variables: Arrays) -> np.ndarray:
        return question.answer(
            Life(self.result.family.NAME, [self._conditions.parameters(row, variables)]), None
        )


def of(result: Result, at: Any) -> list[Subjects]:
    cells = OfCells(result)
    if at is not None:
        conditions = AtConditions(result, at)
        return [conditions, OfAll(cells, conditions.labels)]
    if result.cause:
        return [cells, OfSystems(cells)]
    return [OfAll(cells, cells.labels), cells] if result.has_effects and len(cells) > 1 else [cells]


def pieces(numbers: np.ndarray, values_of_each: int) -> list[np.ndarray]:
    return np.array_split(numbers, min(len(numbers), 1 + len(numbers) * values_of_each // _VALUES_AT_ONCE))
