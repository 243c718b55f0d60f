"""`predict`: a new participant of a hierarchical model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from shiftfit import graphs
from shiftfit.data import tables
from shiftfit.declarations import classes, population
from shiftfit.distributions import pooling


@graphs.in_double_precision()
def predict(
    posterior: xr.DataTree, model: pm.Model, trials: pd.DataFrame | None = None, *, random_seed: Any = None
) -> xr.Dataset:
    """A new participant for each draw of a `hierarchical` model: their parameters, and one time a trial.

    `trials` has the columns that the effects use. By default it is each combination of them in the data.
    The times are those of the family itself: not trimmed, censored or contaminated.
    """
    if "cell_index" not in model.named_vars or not hasattr(model["cell_index"].tag, "design"):
        raise ValueError("predict takes a model of hierarchical, or a copy of one.")
    design, usual = model["cell_index"].tag.design
    trials = usual if trials is None else trials
    trials = pd.DataFrame({name: tables.column_of(trials, name) for name in usual}, trials.index)
    draws, rng = posterior["posterior"].dataset, np.random.default_rng(random_seed)
    shape = draws.sizes["chain"], draws.sizes["draw"], len(trials)
    if np.prod(shape) > tables.MOST_ROWS:
        raise ValueError(f"{len(trials):,} trials a draw is over the limit of {tables.MOST_ROWS:,} values.")

    # The model is declared again, with every trial a cell of its first person.
    matrices = {name: formula.matrix(trials) for name, formula in design.formulas.items()}
    cells = {"matrices": matrices, "person": np.zeros(len(trials), int), "sizes": np.ones(len(trials))}
    with pm.Model(model=None, coords={design.participant: model.coords[design.participant]}) as newcomer:
        in_cells = population.Declaring(replace(design, **cells, limits=None, between=set())).parameters()
    inputs = {}

    def drawn(node: Any, arguments: list[Any]) -> Any:
        """The population's variables come from the posterior, and the person's own from that population."""
        rv = node.outputs[-1]
        if isinstance(node.op, pooling.GuidedRV):
            score = pt.tensor(shape=(1, *rv.type.shape[1:]))
            inputs[score] = rng.normal(size=shape[:2] + score.type.shape)
            mean, sd = pooling.mean_and_sd(arguments[0])
            return mean + sd * pt.broadcast_to(score, rv.type.shape)
        if rv not in newcomer.free_RVs:
            return None
        if rv.name not in draws:
            raise ValueError(f'The posterior has no "{rv.name}". Is it of this model?')
        inputs[value := rv.type()] = draws[rv.name].values
        return value

    outputs = graphs.rebuild(list(in_cells.values()), {}, drawn)
    values = graphs.batched_function(list(inputs), outputs, axes=2)(*inputs.values())
    parameters = {name: each + np.zeros(shape) for name, each in zip(in_cells, values, strict=True)}
    times = classes.simulate(design.family.NAME, parameters, shape, rng)
    named = parameters | {model.observed_RVs[0].name: times}
    coords = {name: ("trial", trials[name].to_numpy()) for name in trials if name not in named}
    return xr.Dataset({name: (("chain", "draw", "trial"), each) for name, each in named.items()}, coords)
