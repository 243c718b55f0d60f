"""Every group's estimates with their intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import arviz_plots as azp
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from shiftfit import families
from shiftfit.results import contents, drawing
from shiftfit.results.summary import interval_names, normal_interval, summary

_MOST_LABELLED = 60
_MOST_DRAWN = 5000


def plot_groups(
    result: xr.DataTree,
    mode: xr.DataTree | None = None,
    var_names: str | Sequence[str] | None = None,
    *,
    ci_prob: float = 0.89,
    figure_kwargs: Mapping[str, Any] | None = None,
) -> azp.PlotCollection:
    """A panel for each parameter and a row for each group: a posterior's medians and intervals, or modes.

    Modes alone get the normal interval that their standard errors imply. Above 60 groups the rows lose their
    labels, and each panel is ranked by its own estimates.
    """
    results = [each for each in (result, drawing.checked_mode(mode)) if each is not None]
    if contents.by_columns(contents.as_result(result)):
        table = summary(*results, var_names=var_names, ci_prob=ci_prob)
        tables = {name: table.xs(name, level=-1) for name in table.index.unique(-1)}
    else:
        tables = _along_a_dimension(results, var_names, ci_prob)
    panels = {name: _with_intervals(rows, ci_prob) for name, rows in tables.items()}
    titles = [contents.axis_label(result, name) for name in panels]
    return draw(panels, titles, ", ".join(next(iter(tables.values())).index.names), ci_prob, figure_kwargs)


def _along_a_dimension(
    results: list[xr.DataTree], var_names: str | Sequence[str] | None, ci_prob: float
) -> dict[str, pd.DataFrame]:
    """The vectors of a PyMC model that share a dimension: by default that of the people, or the longest."""
    draws = results[0]["posterior"].dataset
    asked = [var_names] if isinstance(var_names, str) else var_names
    vectors = {
        str(name): array.dims[2]
        for name, array in draws.data_vars.items()
        if array.ndim == 3 and not str(name).endswith("_")
    }
    if not vectors or not set(asked or ()) <= set(vectors):
        raise ValueError(
            f"plot_groups needs a result of fit with by=, or vector variables. This one has: {', '.join(vectors) or 'none'}."
        )
    dim = (
        vectors[asked[0]]
        if asked
        else contents.participant_dim(results[0]) or max(vectors.values(), key=draws.sizes.__getitem__)
    )
    order = list(families.get(results[0].attrs.get("family") or "weibull").LABELS)
    names = asked or sorted(
        (name for name in vectors if vectors[name] == dim), key=lambda name: [*order, name].index(name)
    )
    if any(vectors[name] != dim for name in names):
        raise ValueError(f"The variables must all run along {dim}.")
    index = pd.Index(draws[dim].values, name=str(dim))
    return {name: summary(*results, var_names=[name], ci_prob=ci_prob).set_axis(index) for name in names}


def _with_intervals(rows: pd.DataFrame, ci_prob: float) -> pd.DataFrame:
    if "median" in rows:
        return rows.rename(columns=dict(zip(interval_names(ci_prob), ["low", "high"], strict=True)))
    low, high = normal_interval(rows, ci_prob)
    return rows.assign(low=low, high=high)


def draw(
    panels: Mapping[str, pd.DataFrame],
    titles: Sequence[str],
    rows_are: str,
    ci_prob: float,
    figure_kwargs: Mapping[str, Any] | None,
) -> azp.PlotCollection:
    """Each frame has a row a group, with `low`, `high`, and `median`, `map` or both."""
    first = next(iter(panels.values()))
    labelled = len(first) <= _MOST_LABELLED
    size = 2.4 * len(panels) + 1.2, (0.19 * len(first) + 1.5 if labelled else 5.0)
    plots = azp.PlotCollection.wrap(
        xr.Dataset({name: 0.0 for name in panels}),
        cols=["__variable__"],
        col_wrap=len(panels),
        backend="matplotlib",
        figure_kwargs=drawing.figure_options(*size, {"sharey": True} | dict(figure_kwargs or {})),
    )
    estimate = "median" if "median" in first else "map"
    for (name, rows), title in zip(panels.items(), titles, strict=True):
        axes = plots.get_target(name, {})
        drawing.tidy(axes)
        _draw_panel(axes, rows if labelled else rows.sort_values(estimate), labelled)
        axes.set_xlabel(title, **drawing.PLAIN)
    axes = plots.get_target(next(iter(panels)), {})
    if labelled:
        texts = [
            ", ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in first.index
        ]
        axes.set_yticks(
            range(len(first)),
            [t if len(t) <= 40 else f"{t[:39]}…" for t in texts],
            fontsize="small",
            **drawing.PLAIN,
        )
        axes.set_ylim(len(first) - 0.4, -0.6)
    axes.set_ylabel(rows_are if labelled else f"{rows_are}: rank in each panel", **drawing.PLAIN)
    drawing.add_legend(plots.get_viz("figure"), _legend_entries(first, estimate, ci_prob))
    return plots


def _marker(mark: str, **more: Any) -> dict[str, Any]:
    return drawing.MARKS[mark] | {"linestyle": "", "markersize": 4} | more


def _draw_panel(axes: Axes, rows: pd.DataFrame, labelled: bool) -> None:
    rows = rows.assign(position=np.arange(len(rows))).iloc[:: -(-len(rows) // _MOST_DRAWN)]
    size = {} if labelled else {"markersize": 1.5}
    colour = drawing.GREY if labelled else "#BBBBBB"
    axes.hlines(rows["position"], rows["low"], rows["high"], color=colour, linewidth=1.2 if labelled else 0.5)
    if "median" in rows:
        axes.plot(rows["median"], rows["position"], **_marker("median", zorder=3, **size))
    if "map" in rows:
        for interior, some in rows.groupby(rows["status"] == "ok"):
            face = {} if interior else {"markerfacecolor": "white", "markersize": 4}
            axes.plot(some["map"], some["position"], **_marker("mode", **size | face))
    # One vague group must not squeeze the rest into a line.
    points = rows.filter(["median", "map"]).stack().dropna()
    if len(points) > 4 and rows["low"].notna().any():
        low, high = (
            min(points.min(), rows["low"].quantile(0.1)),
            max(points.max(), rows["high"].quantile(0.9)),
        )
        left, right = axes.get_xlim()
        axes.set_xlim(max(left, low - (high - low) / 2), min(right, high + (high - low) / 2))


def _legend_entries(rows: pd.DataFrame, estimate: str, ci_prob: float) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    if "median" in rows:
        entries["median"] = Line2D([], [], **_marker("median"))
    if "map" in rows:
        entries["mode"] = Line2D([], [], **_marker("mode"))
        if rows["status"].isin(["at_bound", "at_minimum"]).any():
            entries["mode on an edge"] = Line2D([], [], **_marker("mode", markerfacecolor="white"))
    kind = "interval" if estimate == "median" else "normal interval"
    entries[f"{100 * ci_prob:g}% {kind}"] = Line2D([], [], color=drawing.GREY)
    if missing := rows[estimate].isna().sum():
        entries[f"{missing:,} without an estimate"] = drawing.note()
    return entries
