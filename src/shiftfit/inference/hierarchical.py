"""`hierarchical`: from a table of trials to the model, and from its posterior to a new participant."""

import warnings
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from shiftfit import families
from shiftfit.declarations import hierarchy, people, terms
from shiftfit.distributions import checks, classes
from shiftfit.distributions.observation import Observation
from shiftfit.inference import groups, screening
from shiftfit.inference.groups import Groups

# Rounding to less than this share of the sd matters only at a tied minimum.
_FINE_STEP = 0.05
_built: "weakref.WeakKeyDictionary[pm.Model, tuple[hierarchy.Design, pd.DataFrame]]" = (
    weakref.WeakKeyDictionary()
)


def hierarchical(
    data: Any,
    column: str,
    *,
    participant: str,
    effects: Mapping[str, str] | None = None,
    family: str = "weibull",
    priors: Mapping[str, Any] | None = None,
    censored: Any = None,
    interval_end: Any = None,
    within: tuple[float | None, float | None] | None = None,
    resolution: float | None = None,
    contaminants: bool | float = False,
) -> pm.Model:
    """A model in which each participant's parameters come from a population. Fit it with `sample`.

    Parameters
    ----------
    data, column, participant : a data frame, its column of times, and its column that names the people.
    effects : a formula for each parameter that conditions act on, as in ``{"beta": "C(distance) + length"}``.
        ``(C(distance) | participant)`` lets an effect vary by participant.
    priors : replaces the defaults of ``beta_population``, ``beta_sd``, ``beta_effect`` and so on, each with
        a ``.dist()``, its text or a fixed number.
    censored, interval_end, within, resolution, contaminants : as for `fit`.
    """
    law, effects = families.get(family), dict(effects or {})
    if unknown := set(effects) - set(law.LABELS):
        raise ValueError(f'The {family} has no parameter "{unknown.pop()}". It has: {", ".join(law.LABELS)}.')
    frame, column = groups.as_frame(data, column)
    names = list(
        dict.fromkeys(name for text in effects.values() for name in terms.columns_of(text, participant))
    )
    predictors = pd.DataFrame({name: groups.column_of(frame, name) for name in names}, frame.index)
    how = groups.how_observed(data, column, censored, interval_end, within, resolution)
    labels = groups.column_of(frame, participant).where(predictors.notna().all(axis=1))
    table = groups.split(
        pd.DataFrame({column: groups.column_of(frame, column), participant: labels}),
        column,
        [participant],
        how,
    )
    _check(table)
    # Integer labels became floats wherever a missing predictor blanked one.
    people_labels = (
        pd.Series(table.labels[participant])
        .astype(_label_type(groups.column_of(frame, participant)))
        .tolist()
    )

    order = np.argsort(table.rows)  # the trials keep the order of the user's table
    trials = predictors.iloc[table.rows[order]].reset_index(drop=True)
    trials = trials.apply(
        lambda each: each.cat.remove_unused_categories() if each.dtype == "category" else each
    )
    person = np.repeat(np.arange(len(table)), table.sizes)[order]
    cell = trials.groupby([person, *names], observed=True, sort=True).ngroup().to_numpy()
    first = np.unique(cell, return_index=True)[1]
    columns = {name: values[order] for name, values in table.columns.items()}
    both = table.columns["value"], table.columns.get("right", np.zeros(len(person)))
    samples, running = (np.split(each, table.edges[1:-1]) for each in both)
    facts = people.describe(samples, running, bool(contaminants))
    limits = _cell_limits(columns, cell, np.median(facts.sd)) if law.BOUNDED and not contaminants else None
    formulas = {name: terms.build(text, participant, trials) for name, text in effects.items()}
    matrices = {name: formula.matrix(trials.iloc[first]) for name, formula in formulas.items()}
    design = hierarchy.Design(
        law, participant, formulas, matrices, person[first], np.bincount(cell), limits, facts
    )
    chosen = hierarchy.default_priors(design, contaminants)
    if unknown := set(priors or ()) - set(chosen):
        raise ValueError(f'The model has no prior "{unknown.pop()}". It has: {", ".join(chosen)}.')

    described = trials.iloc[first].assign(**{participant: np.array(people_labels, object)[design.person]})
    texts = [
        ", ".join(f"{name} {row[name]}" for name in (participant, *names))
        for row in described.to_dict("records")
    ]
    named_rows = frame.index.is_unique and frame.index.nlevels == 1
    rows = frame.index[table.rows[order]] if named_rows else table.rows[order]
    total_sd = float(np.hypot(np.median(facts.sd), facts.mean.std()))
    with pm.Model(coords={participant: people_labels, "cell": texts, "trial": rows}, model=None) as model:
        declaring = hierarchy.Declaring(design, chosen | dict(priors or {}), total_sd)
        pm.Data("cell_index", cell, dims="trial")
        pm.Data("participant_index", person, dims="trial")
        parameters = {name: values[cell] for name, values in declaring.parameters().items()}
        if contaminants:
            parameters["contaminants"] = declaring.variable("contaminants")
        values = columns.pop("value")
        with classes.imposing(
            Observation(**{name: pt.as_tensor(_compact(each)) for name, each in columns.items()})
        ):
            name = f"{column}_" if column in model.named_vars or column in model.coords else str(column)
            classes.for_family(family)(name.replace("/", "_"), **parameters, observed=values, dims="trial")
    _built[model] = design, trials.drop_duplicates().sort_values(names) if names else trials.iloc[:1]
    return model


def _label_type(labels: pd.Series) -> Any:
    return labels.dtype if labels.dtype.kind in "iub" else object


def _compact(field: np.ndarray) -> np.ndarray:
    return field[0] if (field == field[0]).all() else field


def _check(table: Groups) -> None:
    for position in table.rows[np.isinf(table.columns["value"])][:1]:
        raise ValueError(checks.infinite(table.name, position))
    if (table.sizes > 0).sum() < 2:
        raise ValueError("A hierarchical model needs at least two participants with data. For one, use fit.")
    if "right" in table.columns and table.columns["right"].all():
        raise ValueError(checks.all_censored(table.name))
    if np.ptp(table.columns["value"]) == 0:
        raise ValueError(checks.no_spread(table.name, len(table.rows), table.columns["value"][0]))
    if left_out := table.left_out():
        warnings.warn(left_out, checks.DataWarning, stacklevel=3)


def _cell_limits(columns: dict[str, np.ndarray], cell: np.ndarray, sd: float) -> np.ndarray:
    """Each cell's bound on the shift. Coarsely rounded data with ties gain a resolution in `columns`."""
    limits = screening.event_limits(columns)
    lowest = np.full(cell.max() + 1, np.inf)
    np.minimum.at(lowest, cell, limits)
    if "resolution" not in columns:
        # Cells can share a shift, so a minimum also ties with that of another cell.
        _, codes, counts = np.unique(limits, return_inverse=True, return_counts=True)
        tied = np.bincount(cell, (limits == lowest[cell]) & (counts[codes] > 1) & np.isfinite(limits)) > 0
        if not tied.any():
            return lowest
        step = screening.step_of(columns["value"])
        if step < _FINE_STEP * sd:  # keeping the shift below that value's step removes the pole, at no cost
            return lowest - tied * step / 2
        columns["resolution"] = np.full(len(cell), step)
    return lowest + columns["resolution"][0] / 2


def predict(
    posterior: xr.DataTree, model: pm.Model, trials: pd.DataFrame | None = None, *, random_seed: Any = None
) -> xr.Dataset:
    """A new participant for each draw of a `hierarchical` model: their parameters, and one time a trial.

    `trials` has the columns that the effects use. By default it is each combination of them in the data.
    The times are those of the family itself: not trimmed, censored or contaminated.
    """
    if model not in _built:
        raise ValueError("predict takes the model that hierarchical returned.")
    design, usual = _built[model]
    trials = (
        usual
        if trials is None
        else pd.DataFrame({name: groups.column_of(trials, name) for name in usual}, trials.index)
    )
    draws, rng = posterior["posterior"].to_dataset(), np.random.default_rng(random_seed)
    shape = draws.sizes["chain"], draws.sizes["draw"]
    if np.prod(shape) * len(trials) > groups.MOST_ROWS:
        raise ValueError(
            f"{len(trials):,} trials for each draw is over the limit of {groups.MOST_ROWS:,} values."
        )

    def drawn(name: str) -> np.ndarray:
        if name not in draws:
            raise ValueError(f'The posterior has no "{name}". Is it of this model?')
        return draws[name].values.reshape(*shape, -1)

    parameters = {}
    for name in design.family.LABELS:
        logged = name not in design.family.REAL
        linear = np.log(drawn(f"{name}_population")) if logged else drawn(f"{name}_population")
        linear = linear + drawn(f"{name}_sd") * rng.normal(size=(*shape, 1)) + np.zeros(len(trials))
        if name in design.formulas:
            full, effects, varied = design.formulas[name].matrix(trials), drawn(f"{name}_effect"), 0
            for term in design.formulas[name].terms:
                own, effects = np.split(effects, [len(term.columns)], axis=-1)
                if term.varies:
                    deviations = drawn(f"{name}_effect_sd")[..., [varied]] * rng.normal(
                        size=(*shape, term.basis.shape[1])
                    )
                    own, varied = own + deviations @ term.basis.T, varied + 1
                linear += own @ (full[:, term.columns] - term.centre).T
        parameters[name] = np.exp(linear) if logged else linear
    times = pm.draw(
        classes.for_family(design.family.NAME).dist(**parameters), random_seed=rng, mode="FAST_COMPILE"
    )
    variables = {
        name: (("chain", "draw", "trial"), values)
        for name, values in (parameters | {model.observed_RVs[0].name: times}).items()
    }
    return xr.Dataset(
        variables, {name: ("trial", trials[name].to_numpy()) for name in trials if name not in variables}
    )
