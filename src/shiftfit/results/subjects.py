"""Whose lives a result describes: its cells, the systems that its causes make up, or new values of its predictors."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from shiftfit.results.conditions import Conditions
from shiftfit.results.fitted_laws import Arrays
from shiftfit.results.intervals import Intervals
from shiftfit.results.lives import Life
from shiftfit.results.questions import Question
from shiftfit.results.reader import LOWER_BOUND, Result

SYSTEM = "system"
_MOST_AGES = 256  # of one cell's survivors. Past that, neighbours are merged at their mean age.
_OF_A_REGION = 2048  # points that stand for each cause's mode, in the interval of a system


class Subjects(Protocol):
    labels: Mapping[str, np.ndarray]
    only_bounded: np.ndarray  # true for each that has no estimate, as nothing failed

    def answers(self, question: Question, some: np.ndarray) -> np.ndarray:
        """As (chain, draw, subject)."""

    def reach(self, question: Question, intervals: Intervals) -> np.ndarray:
        """The interval of a mode's answers, as (end, subject)."""


class OfCells:
    def __init__(self, result: Result) -> None:
        self.result, cells = result, np.array(result.cell_labels)
        is_labelled = len(cells) > 1 or result.is_one_of_several
        self.labels: Mapping[str, np.ndarray] = result.group_labels or (
            {"cell": cells} if is_labelled else {}
        )
        self.only_bounded = np.broadcast_to(result.diagnostics.get("status", "") == LOWER_BOUND, len(cells))

    def answers(self, question: Question, some: np.ndarray) -> np.ndarray:
        parameters = {name: each[..., some] for name, each in self.result.parameters.items()}
        return self._answer(question, parameters, some[None, None])

    def reach(self, question: Question, intervals: Intervals) -> np.ndarray:
        return intervals.of_cells(partial(self._answer, question))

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
        table = np.zeros((2, rows["place"].to_numpy().max(initial=0) + 1, len(result.cell_labels)))
        table[:, rows["place"], rows["cell"]] = rows["age"] / rows["units"], rows["units"]
        return table


class OfSystems:
    """One for each group of the other `by` columns. It lasts until the first of its causes."""

    def __init__(self, cells: OfCells) -> None:
        self._cells, self._result, labels = cells, cells.result, dict(cells.labels)
        causes = labels.pop(cause := str(self._result.cause))
        changes = np.any(
            [each[1:] != each[:-1] for each in (*labels.values(), np.zeros(len(causes)))], axis=0
        )
        self.members = np.split(np.arange(len(causes)), np.flatnonzero(changes) + 1)
        first = [each[0] for each in self.members]
        name = f"whole {SYSTEM}" if SYSTEM in causes.tolist() else SYSTEM
        self.labels: Mapping[str, np.ndarray] = {key: each[first] for key, each in labels.items()} | {
            cause: np.full(len(first), name, object)
        }
        self.only_bounded = cells.only_bounded[first]

    def answers(self, question: Question, some: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [self._answer(question, self._result.parameters, each) for each in some], axis=-1
        )

    def reach(self, question: Question, intervals: Intervals) -> np.ndarray:
        spread, every = intervals.spread_out(_OF_A_REGION), np.arange(len(self.members))
        answers = np.concatenate([self._answer(question, spread, each)[0] for each in every], axis=-1)
        low, high = np.quantile(answers, [(1 - intervals.ci_prob) / 2, (1 + intervals.ci_prob) / 2], axis=0)
        [[mode]] = self.answers(question, every)
        return np.array([np.minimum(low, mode), np.maximum(high, mode)])

    def _answer(self, question: Question, parameters: Arrays, system: Any) -> np.ndarray:
        members = self.members[system]
        causes = [{name: each[..., [cell]] for name, each in parameters.items()} for cell in members]
        survivors = partial(self._cells.survivors, members[None, None, :1])
        return question.answer(Life(self._result.family.NAME, causes), survivors)


class AtConditions:
    def __init__(self, result: Result, at: Any) -> None:
        self._result, self._conditions = result, Conditions(result, at)
        self.labels: Mapping[str, np.ndarray] = self._conditions.labels
        self.only_bounded = np.zeros(len(self._conditions), bool)

    def answers(self, question: Question, some: np.ndarray) -> np.ndarray:
        draws = {name: self._result.draws[name].values for name in self._conditions.variables}
        return np.stack([self._answer(question, row, draws) for row in some], axis=-1)

    def reach(self, question: Question, intervals: Intervals) -> np.ndarray:
        names, rows = self._conditions.variables, range(len(self._conditions))
        return np.column_stack(
            [intervals.of_variables(names, partial(self._answer, question, row)) for row in rows]
        )

    def _answer(self, question: Question, row: int, variables: Arrays) -> np.ndarray:
        life = Life(self._result.family.NAME, [self._conditions.parameters(row, variables)])
        return question.answer(life, _no_survivors)


def of(result: Result, at: Any) -> list[Subjects]:
    if at is not None:
        return [AtConditions(result, at)]
    cells = OfCells(result)
    return [cells, *([OfSystems(cells)] if result.cause else [])]


def _no_survivors() -> Any:
    raise ValueError("failures_within counts among the table's own survivors, so it cannot go with at.")
