"""The checks of a PyMC model. With one cell they are those of a group; with many, the cells are judged together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from shiftfit import graphs
from shiftfit.checking import distance, findings, prior_tails
from shiftfit.checking.findings import Findings
from shiftfit.compiled.objective import has_flat_priors
from shiftfit.data.groups import Groups
from shiftfit.declarations import presets
from shiftfit.declarations.preparing import Prepared
from shiftfit.families import Family
from shiftfit.fitting import judging, strays
from shiftfit.fitting.solving import Run
from shiftfit.results import cells
from shiftfit.results.writer import Arrays

# At a draw from the posterior, A² is distributed as if the parameters were known: these are about its 0.5% points.
_MISFIT, _MISFIT_AT_EDGE = 4.5, 1.6
_DRAWS = 7  # of which the middle one counts
_MOST_NAMED = 3  # shifts, in one reason


def add_checks(
    diagnostics: Arrays, model: pm.Model, prepared: Sequence[Prepared], draws: xr.Dataset, mode: Any
) -> str:
    """Returns a warning, if one is due.

    `mode` is the model's mode with its diagnostics, where that is at hand. It may be the draws themselves.
    """
    found, preset = Findings(1), presets.of_model(model)
    is_mode = mode is not None and mode[1] is diagnostics
    in_cells = [_in_cells(model, each, draws) for each in prepared]
    if not prepared or any(each is None for each in in_cells):
        return ""
    cases = [(each, *cell) for each, cell in zip(prepared, in_cells, strict=True) if cell is not None]
    at_minimum = mode is not None and mode[1]["status"][0] == "at_minimum"
    if is_mode and len(prepared) == len(model.observed_RVs):
        diagnostics["log_likelihood"] = np.array([sum(_log_likelihood(*each, at_minimum) for each in cases)])

    if len(cases) == len(cases[0][1]) == 1:
        found = _as_one_group(model, cases[0][0], cases[0][1], mode, at_minimum, preset)
    else:
        # A mode fits each cell a little too well, and over many small cells that would add up to a misfit.
        fitted = sum(draws[rv.name].size for rv in model.free_RVs) * is_mode
        for each, by_cell, parameters in cases:
            _add_misfit(
                found,
                each.likelihood.law.family,
                by_cell,
                parameters,
                preset,
                fitted**2 / by_cell.units.sum(),
            )
            _add_early_values(found, each, preset)
    if len(cases) > 1 or len(cases[0][1]) > 1 or mode is None:
        for name, score in prior_tails.conflicts(model, draws).items():
            found.add(0, findings.PRIOR_CONFLICT, findings.of_prior_tail(name, score))
    return found.write(diagnostics)


def _in_cells(model: pm.Model, prepared: Prepared, draws: xr.Dataset) -> tuple[Groups, Arrays] | None:
    """The values by cell, and a few draws as (draw, cell). None if how they were observed is itself estimated."""
    likelihood, shape = prepared.likelihood, prepared.shape
    if likelihood.observation.present().keys() - {*likelihood.columns, "share"}:
        return None
    columns = map(np.ravel, np.broadcast_arrays(*graphs.evaluate(*likelihood.columns.values())))
    cell, first, _ = cells.find(model, likelihood, shape)
    count = min(_DRAWS, draws.sizes["draw"])
    few = draws.isel(chain=[0], draw=np.linspace(0, draws.sizes["draw"] - 1, count).astype(int))
    values = cells.draws_of(model, list(likelihood.roles.values()), few, shape, first)[:, 0]
    named = dict(zip(likelihood.columns, columns, strict=True))
    by_cell = Groups.of(likelihood.rv.name, named, cell, row_labels=prepared.by_shift.row_labels)
    return by_cell, dict(zip(likelihood.roles, values, strict=True))


def _log_likelihood(prepared: Prepared, by_cell: Groups, parameters: Arrays, at_minimum: bool) -> float:
    mode = {role: each[0] for role, each in parameters.items()}
    on_minimum = at_minimum & (mode.get("alpha", np.nan) == by_cell.reduce(np.minimum, by_cell.limits))
    return judging.log_likelihood(prepared.likelihood.law.family, by_cell, mode, on_minimum).sum()


def _as_one_group(
    model: pm.Model, prepared: Prepared, group: Groups, mode: Any, at_minimum: bool, preset: presets.Preset
) -> Findings:
    likelihood, own = prepared.likelihood, None
    is_free = has_flat_priors(model) and all(map(graphs.is_random, likelihood.roles.values()))
    if mode is not None and not is_free and (in_cell := _in_cells(model, prepared, mode[0])):
        own = {role: each[0] for role, each in in_cell[1].items()}
    contaminated = np.array([likelihood.observation.share is not None])
    fit = judging.Fit(
        likelihood, _stated(prepared), group, np.ones(1, bool), contaminated, own, np.array([at_minimum])
    )
    return judging.judge(fit, preset, Run())


def _stated(prepared: Prepared) -> Groups:
    by_shift = prepared.by_shift
    is_exact = prepared.likelihood.step_is_stated and "resolution" not in by_shift.columns
    return by_shift.adding(resolution=np.zeros(len(by_shift.rows))) if is_exact else by_shift


def _add_misfit(
    found: Findings, family: Family, by_cell: Groups, parameters: Arrays, preset: Any, slack: float
) -> None:
    draws = [dict(zip(parameters, each, strict=True)) for each in zip(*parameters.values(), strict=True)]
    measured = [distance.measure(family.NAME, by_cell, each, pooled=True) for each in draws]
    middle = sorted(measured, key=lambda each: each.overall[0])[len(measured) // 2]
    at_edge = bool(np.median([each.at_edge[0] for each in measured]) > _MISFIT_AT_EDGE + slack)
    if at_edge or middle.overall[0] > _MISFIT + slack:
        found.add(0, findings.MISFIT, findings.of_misfit(family, middle, 0, at_edge, preset, in_cells=True))


def _add_early_values(found: Findings, prepared: Prepared, preset: presets.Preset) -> None:
    likelihood, by_shift = prepared.likelihood, _stated(prepared)
    if likelihood.has_bounded_shift:
        family, everywhere = likelihood.law.family, np.ones(len(by_shift), bool)
        # Each shift is another chance of a false alarm.
        odd = strays.find(by_shift, family.NAME, Run(), everywhere, ~everywhere, np.log(len(by_shift)))
        early = list(by_shift.where(odd.holding_down).items())
        found.early_values += int(by_shift.total(odd.holding_down).sum())
        for group, positions in early[:_MOST_NAMED]:
            sentence = findings.of_early_values(family, by_shift, positions, odd.shift[:, group], preset)
            found.add(0, findings.EARLY_VALUES, sentence)
        if len(early) > _MOST_NAMED:
            found.add(
                0, findings.EARLY_VALUES, f"{len(early) - _MOST_NAMED} more shifts hang on early values."
            )
