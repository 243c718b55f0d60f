"""Every group's estimates with their intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import arviz_plots as azp
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from shiftfit.plots import drawing
from shiftfit.results.reader import Result
from shiftfit.results.summary import summary, with_interval

_MOST_LABELLED, _MOST_DRAWN = 60, 5000  # as many as fill a page, and as can be told apart at all
_OFF_THE_AXIS = 10  # times the farthest finite end
_DECADES_APART = 1000


def plot_groups(
    result: xr.DataTree,
    mode: xr.DataTree | None = None,
    var_names: str | Sequence[str] | None = None,
    *,
    ci_prob: float = 0.89,
    figure_kwargs: Mapping[str, Any] | None = None,
) -> azp.PlotCollection:
    """A panel for each parameter and a row for each group: a posterior's medians and intervals, or modes.

    Modes alone are drawn with their own intervals. Above 60 groups the rows lose their labels,
    and each panel is ranked by its own estimates.
    """
    drawing.as_mode(mode)
    results, fitted = [each for each in (result, mode) if each is not None], Result(result)
    if fitted.by:
        table = summary(*results, var_names=var_names, ci_prob=ci_prob)
        tables = {name: table.xs(name, level=-1) for name in table.index.unique(-1)}
    else:
        names, index = _along_a_dimension(fitted, var_names)
        tables = {n: summary(*results, var_names=n, ci_prob=ci_prob).set_axis(index) for n in names}
    first = next(iter(tables.values()))
    labelled, estimate = len(first) <= _MOST_LABELLED, "median" if "median" in first else "map"
    size = 2.4 * len(tables) + 1.2, (0.19 * len(first) + 1.5 if labelled else 5.0)
    figure = drawing.figure_options(*size, {"sharey": True} | dict(figure_kwargs or {}))
    plots = drawing.wrapped(xr.Dataset(dict.fromkeys(tables, 0.0)), ["__variable__"], len(tables), figure)
    for name, rows in tables.items():
        axes = plots.get_target(name, {})
        _draw_panel(axes, with_interval(rows if labelled else rows.sort_values(estimate), ci_prob), labelled)
        axes.set_xlabel(fitted.axis_label(name), **drawing.PLAIN)
    axes, rows_are = plots.get_target(next(iter(tables)), {}), ", ".join(first.index.names)
    if labelled:
        texts = [", ".join(map(str, row)) for row in first.index.to_frame().itertuples(index=False)]
        texts = [text if len(text) <= 40 else f"{text[:39]}…" for text in texts]
        axes.set_yticks(range(len(first)), texts, fontsize="small", **drawing.PLAIN)
        axes.set_ylim(len(first) - 0.4, -0.6)
    axes.set_ylabel(rows_are if labelled else f"{rows_are}: rank in each panel", **drawing.PLAIN)
    drawing.add_legend(plots.get_viz("figure"), _legend_entries(first, estimate, ci_prob))
    return plots


def _along_a_dimension(result: Result, var_names: Any) -> tuple[list[str], pd.Index]:
    """The vectors of a PyMC model that share a dimension: by default that of the people, or the longest."""
    draws, names = result.draws, result.variables(var_names)
    dims = {name: draws[name].dims[2] for name in names if draws[name].ndim == 3}
    if not dims or (var_names and (len(dims) < len(names) or len(set(dims.values())) > 1)):
        raise ValueError("plot_groups needs a result of fit with by=, or vectors along one dimension.")
    dim = max(dims.values(), key=lambda each: (each == result.participant_dim, draws.sizes[each]))
    if not var_names:
        names = [name for name in dict.fromkeys([*result.family.LABELS, *names]) if dims.get(name) == dim]
    return names, draws[dim].to_index().to_flat_index().rename(str(dim))


def _marker(mark: str, **more: Any) -> dict[str, Any]:
    return drawing.MARKS[mark] | {"linestyle": "", "markersize": 4} | more


def _draw_panel(axes: Axes, rows: pd.DataFrame, labelled: bool) -> None:
    rows = rows.assign(position=np.arange(len(rows))).iloc[:: -(-len(rows) // _MOST_DRAWN)]
    size = {} if labelled else {"markersize": 1.5}
    colour = drawing.GREY if labelled else "#BBBBBB"
    # An open end runs off the axis, whose limits the finite ends set.
    finite = rows[["low", "high"]].where(np.isfinite)
    reach = np.nan_to_num(np.fmax.reduce(np.abs(finite.values), axis=None))
    ends = rows[["low", "high"]].clip(-_OFF_THE_AXIS * reach, _OFF_THE_AXIS * reach)
    axes.hlines(rows["position"], ends["low"], ends["high"], color=colour, linewidth=1.2 if labelled else 0.5)
    if "median" in rows:
        axes.plot(rows["median"], rows["position"], **_marker("median", zorder=3, **size))
    if "map" in rows:
        for interior, some in rows.groupby(rows["status"] == "ok"):
            face = {} if interior else {"markerfacecolor": "white", "markersize": 4}
            axes.plot(some["map"], some["position"], **_marker("mode", **size | face))
    # One vague group must not squeeze the rest into a line. Few failures leave a scale open over many decades.
    points = rows.filter(["median", "map"]).stack().dropna()
    lowest = finite["low"].min()
    highest = finite["high"].max()
    if lowest > 0 and highest > _DECADES_APART * points.min() > 0 and lowest > points.min() / _DECADES_APART:
        axes.set(xscale="log", xlim=(lowest / 2, np.fmax(highest, points.max()) * 2))
    elif (len(points) > 4 or np.isinf(rows[["low", "high"]]).any(axis=None)) and finite.notna().any(
        axis=None
    ):
        low = np.fmin(points.min(), finite["low"].quantile(0.1))
        high = np.fmax(points.max(), finite["high"].quantile(0.9))
        left, right = axes.get_xlim()
        if high > low:  # a fixed value needs no room
            axes.set_xlim(max(left, low - (high - low) / 2), min(right, high + (high - low) / 2))


def _legend_entries(rows: pd.DataFrame, estimate: str, ci_prob: float) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    if "median" in rows:
        entries["median"] = Line2D([], [], **_marker("median"))
    if "map" in rows:
        entries["mode"] = Line2D([], [], **_marker("mode"))
        if rows["status"].isin(["at_bound", "at_minimum"]).any():
            entries["mode on an edge"] = Line2D([], [], **_marker("mode", markerfacecolor="white"))
    kind = "interval" if estimate == "median" or "lower" in rows else "normal interval"
    entries[f"{100 * ci_prob:g}% {kind}"] = Line2D([], [], color=drawing.GREY)
    if missing := rows[estimate].isna().sum():
        entries[f"{missing:,} without an estimate"] = drawing.note()
    return entries
