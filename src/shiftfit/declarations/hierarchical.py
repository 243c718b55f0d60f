"""`hierarchical`: from a table of trials to the model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from shiftfit import families, graphs
from shiftfit.data import ties
from shiftfit.data.groups import Columns, Groups
from shiftfit.data.options import OPTIONS
from shiftfit.declarations import cells, people, population, presets
from shiftfit.declarations.effects import replaced
from shiftfit.declarations.priors import prior_on_share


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
    event: Any = None,
    interval_end: Any = None,
    entry: Any = None,
    counts: Any = None,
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
    censored, event, interval_end, entry, counts, within, resolution, contaminants : as for `fit`.
    """
    given = dict(
        zip(OPTIONS, (censored, event, interval_end, entry, counts, within, resolution), strict=True)
    )
    table = cells.lay_out(data, column, participant, effects or {}, family, presets.get(preset), given)
    law, person = table.family, table.person[table.first]
    defaults = population.default_priors(
        law, table.formulas, table.preset, set(priors or ())
    ) | prior_on_share(contaminants)
    limits = None
    if law.BOUNDED and not contaminants:
        shift = _distinct(person, table.matrices.get(families.shift_name(law), person))
        limits = _limits(table.columns, table.cell, shift)
    design = population.Design(
        law,
        participant,
        table.formulas,
        table.matrices,
        person,
        np.bincount(table.cell, table.columns.get("count")),
        limits,
        people.describe(table.by_person, bool(contaminants)),
        _between(table.formulas, table.matrices, person),
        replaced(defaults, priors),
    )
    with table.empty_model() as model:
        names = list(table.predictors)
        usual = table.predictors.drop_duplicates().sort_values(names) if names else table.predictors.iloc[:1]
        model["cell_index"].tag.design = design, usual
        pm.Data("participant_index", table.person, dims="trial")
        declaring = population.Declaring(design)
        parameters = declaring.parameters()
        if contaminants:
            parameters["contaminants"] = declaring.variables.add("contaminants")
    table.observe(model, parameters)
    return model


def _distinct(*columns: np.ndarray) -> np.ndarray:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]


def _between(formulas: Any, matrices: Any, person: np.ndarray) -> set[tuple[str, str]]:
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
