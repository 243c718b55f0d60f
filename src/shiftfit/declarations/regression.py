"""`regression`: predictors on any parameter, without participants."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shiftfit import families, graphs
from shiftfit.data.options import OPTIONS
from shiftfit.declarations import cells, presets
from shiftfit.declarations.effects import Variables, replaced
from shiftfit.declarations.priors import is_flat, prior_on_share, with_flat
from shiftfit.distributions import scales
from shiftfit.messages import in_words

# In logs, for one sd of a predictor. A stress can change life a hundredfold, and seldom changes its shape much.
_ON_A_SCALE, _ON_A_SHAPE = "Normal(0, 3)", "Normal(0, 0.5)"
_MOVING_SHIFT, _ON_A_SHIFT = "Normal(min, 5 * sd)", "Normal(0, sd)"
_NO_GROWTH = 1e-6  # in logs, for coefficients up to 1: this much is the solver's rounding


@graphs.in_double_precision()
def regression(
    data: Any,
    column: str,
    *,
    effects: Mapping[str, str],
    family: str = "weibull",
    preset: str | None = None,
    priors: Any = None,
    censored: Any = None,
    event: Any = None,
    interval_end: Any = None,
    entry: Any = None,
    counts: Any = None,
    within: tuple[float | None, float | None] | None = None,
    resolution: float | None = None,
    contaminants: bool | float | None = None,
) -> pm.Model:
    """A model in which predictors move the family's parameters. Fit it with `find_map` or `sample`.

    Parameters
    ----------
    data, column : a data frame and its column of times.
    effects : a formula for each parameter that predictors act on, as in ``{"beta": "temperature + supplier"}``.
        They add to the log of a positive parameter, and to any other itself.
    priors : ``"flat"`` for maximum likelihood, or a dictionary as for `fit`, which may have ``beta_effect`` and so
        on. ``beta`` is the scale at the mean of each number and the average of each factor's levels.
    preset : as for `fit`, but it adds no contaminants.
    censored, event, interval_end, entry, counts, within, resolution, contaminants : as for `fit`.
    """
    if not effects:
        raise ValueError('A regression needs effects, such as {"beta": "temperature"}. Without any, use fit.')
    given = dict(
        zip(OPTIONS, (censored, event, interval_end, entry, counts, within, resolution), strict=True)
    )
    table = cells.lay_out(data, column, None, effects, family, presets.get(preset), given)
    law, shift = table.family, families.shift_name(table.family)
    defaults = _default_priors(table) | prior_on_share(contaminants)
    chosen = replaced(defaults, dict.fromkeys(defaults, "flat") if priors == "flat" else priors)
    sizes = scales.for_priors(pt.as_tensor(table.columns["value"]), table.observation, bool(contaminants))
    numbers = dict(zip(sizes, map(float, graphs.evaluate(*sizes.values())), strict=True))
    variables = Variables(
        with_flat(chosen, [*law.REAL, *(f"{name}_effect" for name in effects)]), numbers, shift
    )
    if law.SCALE in effects and is_flat(variables.priors[f"{law.SCALE}_effect"]):
        _check_has_maximum(table)

    with table.empty_model() as model:
        for name in (names := [*law.LABELS, *prior_on_share(contaminants)]):
            variables.add(name)
        parameters = {name: model[name] for name in names}
        for name, formula in table.formulas.items():
            by_term = zip(formula.terms, variables.coefficients(name, formula.terms), strict=True)
            change = pt.add(*(pt.dot(term.design(table.matrices[name]), each) for term, each in by_term))
            parameters[name] = (
                change + parameters[name] if name in law.REAL else pt.exp(change) * parameters[name]
            )
    table.observe(model, parameters)
    return model


def _default_priors(table: cells.Cells) -> dict[str, str]:
    law, priors = table.family, table.preset.priors(table.family)
    for name in table.formulas:
        if name == families.shift_name(law):
            priors |= {name: _MOVING_SHIFT, f"{name}_effect": _ON_A_SHIFT}
        else:
            priors[f"{name}_effect"] = _ON_A_SCALE if name in (law.SCALE, *law.IN_DATA_UNITS) else _ON_A_SHAPE
    return priors


def _check_has_maximum(table: cells.Cells) -> None:
    """There is none if the scale can grow in cells without an event, and stay as it is in those that have one."""
    name = table.family.SCALE
    designs = [term.design(table.matrices[name]) for term in table.formulas[name].terms]
    design = np.column_stack([np.ones(len(table.first)), *designs])
    has_events = np.bincount(table.cell, table.columns.get("right", np.zeros(len(table.cell))) == 0) > 0
    if np.linalg.matrix_rank(design[has_events]) == design.shape[1]:
        return
    from scipy.optimize import linprog

    seen, running = design[has_events], design[~has_events]
    limits = {"A_ub": -running, "b_ub": np.zeros(len(running)), "A_eq": seen, "b_eq": np.zeros(len(seen))}
    growth = running @ linprog(-running.sum(axis=0), **limits, bounds=(-1, 1)).x
    if growth.max() > _NO_GROWTH:
        [where] = in_words(table.predictors.iloc[table.first[~has_events][[growth.argmax()]]].to_dict("list"))
        raise ValueError(
            f"Nothing has failed at {where}, so the likelihood rises without end as life there grows. "
            f"Leave those rows out, or do without a flat prior on {name}_effect."
        )
