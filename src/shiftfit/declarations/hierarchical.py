"""`hierarchical`: from a table of trials to the model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from shiftfit import families, graphs
from shiftfit.data import checks, tables, ties
from shiftfit.data.groups import Columns, Groups
from shiftfit.declarations import classes, people, population, preparing, presets, terms
from shiftfit.declarations.priors import prior_on_share
from shiftfit.distributions import likelihoods
from shiftfit.messages import in_words, warn


@graphs.in_double_precision()
def hierarchical(
    data: Any,
    column: str,
    *,
    participant: str,
    effects: Mapping[str, str] | None = None,
    family: str = "weibull",
    preset: str | None = None,
    priors: Mapping[str, Any] | None = None,
    censored: Any = None,
    interval_end: Any = None,
    within: tuple[float | None, float | None] | None = None,
    resolution: float | None = None,
    contaminants: bool | float | None = None,
) -> pm.Model:
    """A model in which each participant's parameters come from a population. Fit it with `sample`.

    Parameters
    ----------
    data, column, participant : a data frame, its column of times, and its column that names the people.
    effects : a formula for each parameter that conditions act on, as in ``{"beta": "C(distance) + length"}``.
        ``(C(distance) | participant)`` lets an effect vary by participant.
    priors : replaces the defaults of ``beta_population``, ``beta_sd``, ``beta_effect`` and so on, each with
        a ``.dist()``, its text or a fixed number.
    preset : as for `fit`, but it adds no contaminants.
    censored, interval_end, within, resolution, contaminants : as for `fit`.
    """
    law, known, effects = families.get(family), presets.get(preset), dict(effects or {})
    if unknown := set(effects) - set(law.LABELS):
        raise ValueError(f'The {family} has no parameter "{unknown.pop()}". It has: {", ".join(law.LABELS)}.')
    frame, column = tables.as_frame(data, column)
    names = list(dict.fromkeys(n for text in effects.values() for n in terms.columns_of(text, participant)))
    predictors = pd.DataFrame({name: tables.column_of(frame, name) for name in names}, frame.index)
    given = censored, interval_end, within, resolution
    usable = predictors.notna().all(axis=1).to_numpy()
    by_person = tables.split(frame, column, [participant], given, usable, known.nonpositive)
    if np.count_nonzero(by_person.sizes) < 2:
        raise ValueError("A hierarchical model needs at least two participants with data. For one, use fit.")
    checks.refuse(checks.complaints(replace(by_person, sizes=np.array([len(by_person.rows)]), left_out={})))
    warn(tables.rows_left_out(by_person))

    rows, columns = np.sort(by_person.rows), by_person.in_given_order()
    person = by_person.spread(np.arange(len(by_person)))[np.argsort(by_person.rows)]
    trials = predictors.iloc[rows].reset_index(drop=True)
    trials = trials.apply(lambda c: c.cat.remove_unused_categories() if c.dtype == "category" else c)
    cell = trials.groupby([person, *names], observed=True, sort=True).ngroup().to_numpy()
    first = np.unique(cell, return_index=True)[1]
    formulas = {name: terms.build(text, participant, trials) for name, text in effects.items()}
    matrices = {name: formula.matrix(trials.iloc[first]) for name, formula in formulas.items()}
    chosen = population.default_priors(law, formulas, known) | prior_on_share(contaminants)
    if unknown := set(priors or ()) - set(chosen):
        raise ValueError(f'The model has no prior "{unknown.pop()}". It has: {", ".join(chosen)}.')
    limits = None
    if law.BOUNDED and not contaminants:
        shift = _distinct(person[first], matrices.get(families.shift_name(law), person[first]))
        limits = _limits(columns, cell, shift)
    design = population.Design(
        law,
        participant,
        formulas,
        matrices,
        person[first],
        np.bincount(cell),
        limits,
        people.describe(by_person, bool(contaminants)),
        _between(formulas, matrices, person[first]),
        chosen | dict(priors or {}),
    )

    labels = pd.Series(by_person.labels[participant]).tolist()
    cells = {participant: np.array(labels, object)[design.person]} | trials.iloc[first].to_dict("list")
    named_rows = frame.index.is_unique and frame.index.nlevels == 1
    coords = {"cell": in_words(cells), "trial": frame.index[rows] if named_rows else rows}
    with pm.Model(coords={participant: labels} | coords, model=None) as model:
        # A tag stays with its variable in every copy of the model.
        usual = trials.drop_duplicates().sort_values(names) if names else trials.iloc[:1]
        tag = pm.Data("cell_index", cell, dims="trial").tag
        tag.design, tag.preset = (design, usual), known
        pm.Data("participant_index", person, dims="trial")
        declaring = population.Declaring(design)
        parameters = {name: values[cell] for name, values in declaring.parameters().items()}
        if contaminants:
            parameters["contaminants"] = declaring.variable("contaminants")
        name = f"{column}_" if column in model.named_vars or column in model.coords else str(column)
        values = columns.pop("value").view(preparing.Unprepared)
        classes.for_family(family)(name.replace("/", "_"), **parameters, observed=values, dims="trial")
    fields = {name: np.array(each[0]) if (each == each[0]).all() else each for name, each in columns.items()}
    preparing.prepare(model, preparing.adding(likelihoods.find_all(model)[0], fields))
    return model


def _distinct(*columns: np.ndarray) -> np.ndarray:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]


def _between(formulas: Any, matrices: Columns, person: np.ndarray) -> set[tuple[str, str]]:
    between = set()
    for name, term in ((name, term) for name, formula in formulas.items() for term in formula.terms):
        if _distinct(person, matrices[name][:, term.columns]).max() == _distinct(person).max():
            if term.varies:
                raise ValueError(f'"{term.name}" is constant within each participant, so it cannot vary.')
            between.add((name, term.name))
    return between


def _limits(columns: Columns, cell: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Each cell's bound on the shift, with the rounding that the likelihood will have."""
    steps = ties.steps(Groups.of("", columns, shift[cell]))[shift[cell]]
    by_cell = Groups.of("", {"resolution": steps} | columns, cell)
    return by_cell.reduce(np.minimum, by_cell.rounded_limits)
