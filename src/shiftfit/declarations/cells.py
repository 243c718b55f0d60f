"""A table laid out for a model with effects: what `regression` and `hierarchical` both start from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from shiftfit import families
from shiftfit.data import checks, tables
from shiftfit.data.groups import Columns, Groups
from shiftfit.declarations import classes, preparing, terms
from shiftfit.declarations.presets import Preset
from shiftfit.distributions import likelihoods
from shiftfit.distributions.observation import Observation
from shiftfit.families import Family
from shiftfit.messages import in_words, warn


@dataclass(frozen=True)
class Cells:
    """A cell is the rows that have one participant, and the same value of every predictor."""

    family: Family
    preset: Preset
    by_person: Groups  # without participants, one group
    columns: Columns  # of the rows that are used, in the table's order, as are the next three
    person: np.ndarray
    cell: np.ndarray
    predictors: pd.DataFrame
    first: np.ndarray  # each cell's first row
    formulas: Mapping[str, terms.Formula]
    matrices: Mapping[str, np.ndarray]  # each formula's full matrix, a row a cell

    @property
    def observation(self) -> Observation:
        return Observation(**self._fields).map(pt.as_tensor)

    @property
    def _fields(self) -> Columns:
        fields = {name: each for name, each in self.columns.items() if name != "value"}
        return {name: np.array(each[0]) if (each == each[0]).all() else each for name, each in fields.items()}

    def empty_model(self) -> pm.Model:
        people = {name: pd.Series(labels).tolist() for name, labels in self.by_person.labels.items()}
        named = {name: np.array(labels, object)[self.person[self.first]] for name, labels in people.items()}
        cells = in_words(named | self.predictors.iloc[self.first].to_dict("list"))
        index, rows = self.by_person.row_labels, np.sort(self.by_person.rows)
        trials = index[rows] if index.is_unique and index.nlevels == 1 else rows
        with pm.Model(coords=people | {"cell": cells, "trial": trials}, model=None) as model:
            # A tag stays with its variable in every copy of the model.
            tag = pm.Data("cell_index", self.cell, dims="trial").tag
        tag.preset, tag.unit, tag.effects = self.preset, self.by_person.unit, (self.formulas, self.predictors)
        return model

    def observe(self, model: pm.Model, parameters: Mapping[str, Any]) -> None:
        """Each parameter is one number, or has one for each cell."""
        column, values = self.by_person.name, self.columns["value"].view(preparing.Unprepared)
        name = f"{column}_" if column in model.named_vars or column in model.coords else column
        by_row = {key: each[self.cell] if np.ndim(each) else each for key, each in parameters.items()}
        with model:
            classes.for_family(self.family.NAME)(
                name.replace("/", "_"), **by_row, observed=values, dims="trial"
            )
        preparing.prepare(model, preparing.adding(likelihoods.find_all(model)[0], self._fields))


def lay_out(
    data: Any,
    column: Any,
    participant: str | None,
    effects: Mapping[str, str],
    family: str,
    preset: Preset,
    given: Mapping[str, Any],
) -> Cells:
    """`given` has the options that say how the values were observed."""
    law, by = families.get(family), [] if participant is None else [participant]
    if unknown := set(effects) - set(law.LABELS):
        raise ValueError(f'The {family} has no parameter "{unknown.pop()}". It has: {", ".join(law.LABELS)}.')
    frame, column = tables.as_frame(data, column)
    names = list(dict.fromkeys(n for text in effects.values() for n in terms.columns_of(text, participant)))
    predictors = pd.DataFrame({name: tables.column_of(frame, name) for name in names}, frame.index)
    usable = predictors.notna().all(axis=1).to_numpy()
    by_person = tables.split(frame, column, by, given, usable, preset.nonpositive)
    if by and np.count_nonzero(by_person.sizes) < 2:
        raise ValueError("A hierarchical model needs at least two participants with data. For one, use fit.")
    checks.refuse(checks.complaints(replace(by_person, sizes=np.array([len(by_person.rows)]), left_out={})))
    if not by_person.events.any():
        raise ValueError(
            checks.without_events(by_person.name, "For a lower bound, use fit with a fixed shape.")
        )
    warn(tables.remarks(by_person))
    if preset.counts_units:
        warn(tables.unnamed_counts(frame, given, [column, *by, *names]))

    columns = by_person.in_given_order()
    person = by_person.spread(np.arange(len(by_person)))[np.argsort(by_person.rows)]
    used = predictors.iloc[np.sort(by_person.rows)].reset_index(drop=True)
    used = used.apply(lambda c: c.cat.remove_unused_categories() if c.dtype == "category" else c)
    cell = used.groupby([person, *names], observed=True, sort=True).ngroup().to_numpy()
    first = np.unique(cell, return_index=True)[1]
    formulas = {n: terms.build(text, participant, used, columns.get("count")) for n, text in effects.items()}
    matrices = {name: formula.matrix(used.iloc[first]) for name, formula in formulas.items()}
    return Cells(law, preset, by_person, columns, person, cell, used, first, formulas, matrices)
