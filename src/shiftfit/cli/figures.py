"""The figures that a run of `shiftfit fit` draws."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import shiftfit as sf
from shiftfit import waits
from shiftfit.cli import answers, report_tables
from shiftfit.results.reader import Result

NAMES = ("weibull", "fit", "groups", "shrinkage", "posterior", "pair")
_CELLS_SHOWN, _MOST_PAIRED = 12, 6  # a page of cells, and the parameters that ArviZ has panels for


@waits.doing("Drawing the figures.")
def draw(results: dict[str, xr.DataTree], summary: pd.DataFrame, flags: Any, at: Any) -> dict[str, Any]:
    import matplotlib

    matplotlib.use("Agg")
    from shiftfit.plots.weibull_lines import MOST_CELLS

    (*others, tree), ci_prob = results.values(), flags.ci_prob
    result, both, plots = Result(tree), {"mode": others[0] if others else None, "ci_prob": ci_prob}, {}
    if result.parameters and answers.are_lives(flags):
        plots["weibull"] = sf.plot_weibull(tree, at=at, bounds=flags.bounds, ci_prob=ci_prob)
    if not result.has_events:  # the other figures would draw estimates, and there are none
        return plots
    if result.parameters and not ("weibull" in plots and len(result.cell_labels) <= MOST_CELLS):
        cells = None
        if result.by:  # some of those that need a look come first
            labels = np.array(result.cell_labels)
            doubtful = report_tables.needs_a_look(summary[:: len(summary) // len(labels)])
            doubtful, half = doubtful & (result.diagnostics["n"] > 0), _CELLS_SHOWN // 2
            cells = [*labels[doubtful][:half], *labels[~doubtful], *labels[doubtful][half:]][:_CELLS_SHOWN]
        plots["fit"] = sf.plot_fit(tree, cells=cells, **both)
    if result.by or result.participant_dim:
        plots["groups"] = sf.plot_groups(tree, **both)
    if result.is_mode or result.by or not result.draws:
        return plots
    if result.participant_dim:
        return plots | {"shrinkage": sf.plot_shrinkage(tree)}
    plots["posterior"] = sf.plot_posterior(tree, **both)
    if 1 < (summary["sd"] != 0).sum() <= _MOST_PAIRED and not result.has_effects:
        plots["pair"] = sf.plot_pair(tree, mode=both["mode"])
    return plots
