"""What the figures share: their marks, their legend and their plain text."""

from collections.abc import Mapping
from typing import Any

import arviz_plots as azp
import numpy as np
import xarray as xr
from arviz_base import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from shiftfit.results.reader import Result

# Okabe and Ito's colours. Line and marker differ too, so the marks survive printing in grey.
MARKS: dict[str, dict[str, Any]] = {
    "mode": {"color": "#D55E00", "linestyle": "-", "marker": "D"},
    "median": {"color": "#0072B2", "linestyle": "--", "marker": "o"},
    "mean": {"color": "#000000", "linestyle": ":", "marker": "x"},
}
SERIES: list[dict[str, Any]] = [
    {"color": colour, "marker": marker, "linestyle": line}
    for colour, marker, line in zip(
        ["#D55E00", "#0072B2", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#882255"],
        "Dos^vP<>h",
        ["-", "--", ":"] * 3,
        strict=True,
    )
]
GREY, LIGHT_GREY = "#555555", "#D9D9D9"
# Labels come from people's data, where "$" is only a character.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def as_mode(tree: xr.DataTree | None, model: Any = None) -> Result | None:
    if tree is not None and not Result(tree).is_mode:
        raise ValueError("mode= takes a result of find_map, but this one is a posterior.")
    return None if tree is None else Result(tree, model)


def figure_options(width: float, height: float, given: Mapping[str, Any] | None) -> dict[str, Any]:
    return {"figsize": (width, height), "layout": "constrained"} | dict(given or {})


def line_style(mark: str) -> dict[str, Any]:
    return MARKS[mark] | {"marker": "", "linewidth": 1.6, "label": mark}


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):  # steps of 2.5 make long labels collide
        axis.set_major_locator(MaxNLocator(4 + (axis is axes.yaxis), steps=[1, 2, 5, 10], min_n_ticks=3))


def heading(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", fontsize="medium", fontweight="bold", **PLAIN)


def note() -> Line2D:
    """The handle of a legend entry that has only words."""
    return Line2D([], [], linestyle="")


def add_legend(figure: Figure, entries: Mapping[str, Any], title: str | None = None) -> None:
    """Above the panels, in as few rows as fit."""
    outside = figure.get_constrained_layout()
    for rows in range(1, len(entries) + 1):
        legend = figure.legend(
            list(entries.values()),
            list(entries),
            loc="outside upper center" if outside else "upper center",
            ncols=-(-len(entries) // rows),
            title=title,
            frameon=False,
            handlelength=2.6,
            columnspacing=1.4,
        )
        for text in legend.get_texts():
            text.set(**PLAIN)
        if rows == len(entries) or legend.get_window_extent().width <= figure.bbox.width:
            return
        legend.remove()


def wrapped(layout: xr.Dataset, dims: list[str], across: int, figure: dict[str, Any]) -> azp.PlotCollection:
    """Empty panels for the elements of a layout, so many to a row."""
    with rc_context({"plot.max_subplots": None}):
        plots = azp.PlotCollection.wrap(layout, dims, across, backend="matplotlib", figure_kwargs=figure)
    for axes in plots.get_viz("figure").axes:
        tidy(axes)
    return plots


def panels(rows: list[str], columns: list[str], size: Any, given: Any, **shared: Any) -> azp.PlotCollection:
    """A grid of empty panels, each of about this size in inches."""
    layout = xr.DataArray(np.zeros((len(rows), len(columns))), {"row": rows, "col": columns}, name="panel")
    width, height = size[0] * len(columns) + 0.6, size[1] * len(rows) + 0.6
    figure = figure_options(width, height, shared | dict(given or {}))
    return wrapped(layout.to_dataset(), ["row", "col"], len(columns), figure)
