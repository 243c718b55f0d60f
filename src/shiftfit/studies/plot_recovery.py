"""The figure of a recovery study."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import arviz_plots as azp
import numpy as np
import pandas as pd
from matplotlib.ticker import NullLocator

from shiftfit.plots import drawing

_MEASURES = {"bias": "bias", "efficiency": "efficiency (sd)", "rmse": "RMSE"}


def plot_recovery(
    table: pd.DataFrame, parameter: str = "all", *, figure_kwargs: Mapping[str, Any] | None = None
) -> azp.PlotCollection:
    """Bias, efficiency and RMSE against the sample size, with a row for each truth.

    With one sample size the truths lie along the axis instead. Bars reach two Monte Carlo errors each way, and
    a hollow point rests on fewer than 95% of its samples, as the rest gave no estimate.
    """
    if parameter not in (known := table.index.unique("parameter")):
        raise ValueError(f'There is no parameter "{parameter}". Choose from: {", ".join(known)}.')
    rows = table.xs(parameter, level="parameter").reset_index()
    by_size, truths = rows["n"].nunique() > 1, list(rows["truth"].unique())
    rows["x"] = rows["n"] if by_size else rows["truth"].map(truths.index)
    rows["panel"] = rows["truth"] if by_size else f"n = {rows['n'].iloc[0]}"
    rows["whole"] = rows["no_mode"] + rows["failed"] + rows["invalid"] <= 0.05
    varying = [name for name in ("prior", "estimator") if rows[name].nunique() > 1] or ["estimator"]
    rows["line"] = rows[varying].agg(", ".join, axis=1)
    styles = dict(zip(rows["line"].unique(), cycle(drawing.SERIES), strict=False))

    titles, entries = list(rows["panel"].unique()), {}
    plots = drawing.panels(titles, list(_MEASURES), (2.6, 2.3), figure_kwargs, sharey="row")
    for (title, panel), row in zip(rows.groupby("panel", sort=False), plots.viz["plot"].values, strict=True):
        drawing.heading(row[0], title)
        for (measure, label), axes in zip(_MEASURES.items(), row, strict=True):
            for k, (name, line) in enumerate(
                panel.sort_values("x", kind="stable").groupby("line", sort=False)
            ):
                x = line["x"] + (0 if by_size else 0.06 * (k - (len(styles) - 1) / 2))
                style = styles[name] | {"markersize": 4, "linewidth": 1.2}
                entries[name] = axes.errorbar(x, line[measure], 2 * line[f"{measure}_se"], **style)
                hollow = style | {"linestyle": "", "markerfacecolor": "white", "zorder": 4}
                axes.plot(x[~line["whole"]], line[measure][~line["whole"]], **hollow)
            axes.set_ylabel(label if parameter == "all" else f"{label} of {parameter}")
            axes.tick_params(labelleft=True)
            axes.axhline(0, color=drawing.LIGHT_GREY, linewidth=0.8, zorder=0)
            if by_size:
                sizes = np.unique(rows["n"])
                apart = np.log(sizes[-1] / sizes[0]) / 8
                ticks = [int(sizes[0])]
                for size in sizes:
                    ticks += [int(size)] if np.log(size / ticks[-1]) > apart * 1.2 else []
                axes.set(xscale="log", xlabel="sample size")
                axes.set_xticks(ticks, map(str, ticks))
                axes.xaxis.set_minor_locator(NullLocator())
            else:
                axes.set_xticks(
                    range(len(truths)), truths, fontsize="small", rotation=20, ha="right", **drawing.PLAIN
                )
    if not rows["whole"].all():
        entries["hollow: over 5% without an estimate"] = drawing.note()
    drawing.add_legend(plots.get_viz("figure"), entries, ", ".join(varying))
    return plots
