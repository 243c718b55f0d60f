"""How far a hierarchical model moves each person's estimate."""

import warnings
from collections.abc import Mapping
from typing import Any

import arviz_plots as azp
import numpy as np
import pandas as pd
import xarray as xr

from shiftfit import families
from shiftfit.inference.many import fit
from shiftfit.results import contents, drawing
from shiftfit.results.summary import summary


def plot_shrinkage(
    result: xr.DataTree, *, figure_kwargs: Mapping[str, Any] | None = None
) -> azp.PlotCollection:
    """For each person, a line from the median of their data alone to that in the hierarchical model.

    The estimate alone is that of `fit` with default priors, on all of the person's trials together.
    """
    if contents.participant_dim(contents.as_result(result)) is None or contents.is_mode(result):
        raise ValueError("plot_shrinkage needs the posterior of a hierarchical model.")
    labels, draws = families.get(result.attrs["family"]).LABELS, result["posterior"].dataset
    alone = _alone(result)
    names = [name for name in labels if draws[name].std() > 0]
    plots = drawing.panels([""], names, (2.4, 3.4), figure_kwargs)
    entries = {}
    for name, axes in zip(names, plots.viz["plot"].values[0], strict=True):
        pooled = draws[name].median(["chain", "draw"]).values
        pairs = np.array([alone.xs(name, level="parameter").reindex(range(len(pooled))), pooled])
        entries["a participant"], *_ = axes.plot(
            [0, 1],
            pairs,
            color=drawing.MARKS["median"]["color"],
            marker="o",
            markersize=3,
            linewidth=0.8,
            alpha=0.6,
        )
        population = draws[f"{name}_population"]
        entries["the population"] = axes.axhline(
            population.median(), color=drawing.MARKS["mode"]["color"], linestyle="--", zorder=3
        )
        axes.set(xlim=(-0.25, 1.25), ylabel=labels[name])
        axes.set_xticks([0, 1], ["alone", "hierarchical"])
    drawing.add_legend(plots.get_viz("figure"), entries)
    return plots


def _alone(result: xr.DataTree) -> pd.Series:
    trials = (
        result["observations"]
        .to_dataset()
        .to_dataframe()
        .assign(person=result["constant_data"]["participant_index"].data)
    )
    options: dict[str, Any] = {
        "family": result.attrs["family"],
        "method": "quadrature",
        "draws": 0,
        "progressbar": False,
    }
    masks = {"right": trials.get("right", 0) > 0, "left": trials.get("left", 0) > 0}
    if "interval_end" in trials:
        masks["interval"], options["interval_end"] = trials["interval_end"] > trials["value"], "interval_end"
    options["censored"] = np.select(
        [np.broadcast_to(mask, len(trials)) for mask in masks.values()], list(masks), "none"
    )
    if "resolution" in trials:
        options["resolution"] = trials["resolution"].iloc[0]
    if "low" in trials:
        options["within"] = trials["low"].iloc[0], trials["high"].iloc[0]
    if "contaminants" in result["family_parameters"]:
        options["contaminants"] = float(np.median(result["family_parameters"]["contaminants"].data))
    with warnings.catch_warnings():  # sample has said these of the same data
        warnings.simplefilter("ignore", UserWarning)
        return summary(fit(trials, "value", by="person", **options))["median"]
