"""How far a hierarchical model moves each person's estimate."""

import warnings
from typing import Any

import arviz_plots as azp
import numpy as np
import pandas as pd
import xarray as xr

from shiftfit.data.groups import Groups
from shiftfit.declarations import presets
from shiftfit.declarations.priors import FromPriors
from shiftfit.fitting.groups import fit_groups
from shiftfit.plots import drawing
from shiftfit.results.reader import Result
from shiftfit.results.summary import summary


def plot_shrinkage(result: xr.DataTree, *, figure_kwargs: Any = None) -> azp.PlotCollection:
    """For each person, a line from the median of their data alone to that in the hierarchical model.

    The estimate alone is that of `fit` with the same preset, on all of the person's trials together.
    """
    if (fitted := Result(result)).participant_dim is None or fitted.is_mode:
        raise ValueError("plot_shrinkage needs the posterior of a hierarchical model.")
    labels, draws, alone = fitted.family.LABELS, fitted.draws, _alone(fitted)
    names = [name for name in labels if draws[name].std() > 0]
    plots, entries = drawing.panels([""], names, (2.4, 3.4), figure_kwargs), {}
    person = dict(color=drawing.MARKS["median"]["color"], marker="o", markersize=3, linewidth=0.8, alpha=0.6)
    population = dict(color=drawing.MARKS["mode"]["color"], linestyle="--", zorder=3)
    for name, axes in zip(names, plots.viz["plot"].values[0], strict=True):
        pooled = draws[name].median(["chain", "draw"]).values
        pairs = np.array([alone.xs(name, level="parameter").reindex(range(len(pooled))), pooled])
        entries["a participant"], *_ = axes.plot([0, 1], pairs, **person)
        entries["the population"] = axes.axhline(draws[f"{name}_population"].median(), **population)
        axes.set(xlim=(-0.25, 1.25), ylabel=labels[name])
        axes.set_xticks([0, 1], ["alone", "hierarchical"])
    drawing.add_legend(plots.get_viz("figure"), entries)
    return plots


def _alone(result: Result) -> pd.Series:
    found_anew = ["floor", "ceiling", *["resolution"] * result.step_was_found]
    columns = {name: column for name, column in result.observations.items() if name not in found_anew}
    person = np.asarray(result.participants).astype(int)
    groups = Groups.of("value", columns, person, labels={"person": np.arange(person.max() + 1)})
    share = float(np.median(result.parameters.get("contaminants", 0)))
    priors = FromPriors.choose(result.family.NAME, None, share, presets.get(result.attrs.get("preset")))
    with warnings.catch_warnings():  # sample has said these of the same data
        warnings.simplefilter("ignore", UserWarning)
        return summary(fit_groups(groups, priors, "quadrature", {"chains": 1, "draws": 0}))["median"]
