"""The data against the fitted distribution, cell by cell."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import arviz_plots as azp
import numpy as np
import xarray as xr
from arviz_base import rc_context
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from shiftfit import families
from shiftfit.results import contents, drawing, empirical, fitted_laws
from shiftfit.results.fitted_laws import Cell

_MOST_CELLS, _MOST_DRAWS, _MOST_POINTS = 12, 1000, 300
_BAND: dict[str, Any] = {"color": drawing.MARKS["median"]["color"], "alpha": 0.22, "linewidth": 0}
_POINTS: dict[str, Any] = {"color": "#333333", "linestyle": "", "marker": "o", "markersize": 2.5}


def plot_fit(
    result: xr.DataTree,
    mode: xr.DataTree | None = None,
    cells: str | Sequence[str] | None = None,
    *,
    ci_prob: float = 0.89,
    model: Any = None,
    figure_kwargs: Mapping[str, Any] | None = None,
) -> azp.PlotCollection:
    """For each cell, the data against the fitted density and against the fitted quantiles.

    `result` is a posterior, drawn as its median with a band of probability `ci_prob`, or a mode. `cells`
    picks cells by label; the default is the first 12. Results of plain PyMC need their `model`.
    """
    drawing.check_probability(ci_prob)
    if contents.is_mode(contents.as_result(result)) and mode is not None:
        raise ValueError("Pass the posterior first, and the mode as mode=.")
    mode = drawing.checked_mode(mode)
    result = fitted_laws.with_cells(result, model)
    labels = fitted_laws.labels(result)
    shown = fitted_laws.read(result, _positions(labels, cells))
    fits = [{"mode" if contents.is_mode(result) else "median": cell.thinned(_MOST_DRAWS)} for cell in shown]
    if mode is not None:
        for fit, cell in zip(fits, _same_cells(fitted_laws.with_cells(mode, model), shown), strict=True):
            fit["mode"] = cell

    plots = _panels([cell.label for cell in shown], figure_kwargs)
    name = result.attrs.get("observed") or "value"
    for cell, fit, (left, right) in zip(shown, fits, plots.viz["plot"].values, strict=True):
        _draw_cell(left, right, cell, fit, ci_prob)
        left.set_xlabel(name, **drawing.PLAIN)
        left.set_ylabel("density")
        right.set_xlabel("fitted quantile")
        right.set_ylabel(name, **drawing.PLAIN)
        if len(labels) > 1 or contents.group_dim(result):
            left.set_title(cell.label, loc="left", fontsize="medium", fontweight="bold", **drawing.PLAIN)
    partial = cells is None and len(shown) < len(labels)
    title = f"The first {len(shown)} of {len(labels):,} cells. Pick others with cells=." if partial else None
    drawing.add_legend(plots.get_viz("figure"), _legend_entries(fits, ci_prob), title)
    return plots


def _positions(labels: list[str], cells: Any) -> list[int]:
    if cells is None:
        return list(range(min(len(labels), _MOST_CELLS)))
    wanted = list(dict.fromkeys(map(str, [cells] if np.isscalar(cells) else cells)))
    if not wanted:
        raise ValueError("cells= is empty. Name at least one cell, or leave it out.")
    for label in wanted:
        if label not in labels:
            examples = ", ".join(f'"{each}"' for each in get_close_matches(label, labels) or labels[:3])
            raise ValueError(f'There is no cell "{label}". Cells have labels such as {examples}.')
    return [labels.index(label) for label in wanted]


def _same_cells(mode: xr.DataTree, shown: list[Cell]) -> list[Cell]:
    labels = fitted_laws.labels(mode)
    if len(labels) == len(shown) == 1:  # fit and find_map name a lone cell differently
        labels = [shown[0].label]
    if all(cell.label in labels for cell in shown):
        found = fitted_laws.read(mode, [labels.index(cell.label) for cell in shown])
        if all(
            np.array_equal(ours.values, theirs.values, equal_nan=True)
            for ours, theirs in zip(shown, found, strict=True)
        ):
            return found
    raise ValueError("The mode and the posterior were fitted to different data.")


def _panels(labels: list[str], figure_kwargs: Mapping[str, Any] | None) -> azp.PlotCollection:
    across = 1 if len(labels) <= 3 else 2
    size = (7.2, 2.5 * len(labels) + 0.7) if across == 1 else (11.0, 2.2 * -(-len(labels) // 2) + 0.7)
    layout = xr.Dataset(
        {"fit": (("cell", "panel"), np.zeros((len(labels), 2)))},
        {"cell": labels, "panel": ["density", "quantiles"]},
    )
    with rc_context({"plot.max_subplots": None}):  # beyond the default, each cell was asked for by name
        return azp.PlotCollection.wrap(
            layout,
            cols=["cell", "panel"],
            col_wrap=2 * across,
            backend="matplotlib",
            figure_kwargs=drawing.figure_options(*size, figure_kwargs),
        )


def _draw_cell(left: Axes, right: Axes, cell: Cell, fit: dict[str, Cell], ci_prob: float) -> None:
    fitted = {mark: each for mark, each in fit.items() if each.is_fitted}
    notes = ["no mode" if mark == "mode" else "no posterior" for mark in fit if mark not in fitted]
    usable = np.isfinite(cell.values)
    low, high = (ends[usable] for ends in empirical.limits(cell.values, cell.details))
    data = empirical.estimate(low, high) if usable.any() else None
    if data is None or not len(data.points()[0]):
        notes, fitted = ["no values to draw", *notes], {}
        left.set(xticks=[], yticks=[])
    else:
        censored = int((low < high).sum())
        notes.insert(0, f"n = {len(low):,}" + (f", {censored:,} censored" if censored else ""))
        notes += _draw_density(left, cell, data, fitted, ci_prob)
        drawing.tidy(left)
    if data is not None and fitted:
        _draw_quantiles(right, data, fitted, ci_prob)
        drawing.tidy(right)
    else:
        right.set_axis_off()
        right.text(
            0.5, 0.5, "no fitted quantiles", ha="center", color=drawing.GREY, transform=right.transAxes
        )
    left.text(0.98, 0.98, "\n".join(notes), ha="right", va="top", fontsize="small", transform=left.transAxes)


def _fences(values: np.ndarray) -> tuple[float, float]:
    """Beyond these a value would squeeze the others into a corner."""
    # Not interpolated, so that even a small sample's outlier has no say.
    low, high = np.quantile(values, 0.1, method="higher"), np.quantile(values, 0.9, method="lower")
    reach = 2.5 * (high - low) if len(values) > 4 and high > low else np.inf
    return low - reach, high + reach


def _draw_density(
    axes: Axes, cell: Cell, data: empirical.Empirical, fitted: dict[str, Cell], ci_prob: float
) -> list[str]:
    """Returns a note on each side where values are off the axis."""
    ends = np.concatenate([data.low, data.high])
    ends = ends[np.isfinite(ends)]
    values = cell.values[np.isfinite(cell.values)]
    lowest, highest = _fences(values if np.ptp(values) else ends)
    inside = ends[(ends >= lowest) & (ends <= highest)]
    inside = inside if len(inside) else ends
    step = float(np.max(cell.details.get("resolution", 0.0)))
    begin, end = inside.min() - step / 2, inside.max() + step / 2
    if begin == end:
        begin, end = np.array([-0.05, 0.05]) * (abs(begin) or 1.0) + begin
    edges = np.linspace(begin, end, int(np.clip(2 * len(values) ** 0.4, 4, 50)) + 1)
    heights = data.histogram(edges, step)
    axes.stairs(heights, edges, fill=True, color=drawing.LIGHT_GREY, label="data")

    span = end - begin
    grid = np.linspace(begin - 0.15 * span, end + 0.08 * span, 300)
    top = heights.max()
    for mark, each in fitted.items():
        at = grid
        if mark == "mode":  # the density may jump at the shift
            [shift] = each.parameters[families.shift_name(families.get(each.family))]
            at = np.union1d(grid, np.clip([shift, shift + 1e-4 * span], grid[0], grid[-1]))
        peak = _draw_curve(axes, mark, at, each.density(at), ci_prob).max()
        top = max(top, min(peak, 2 * heights.max()))  # a J-shaped density has no top
    axes.set(xlim=(grid[0], grid[-1]), ylim=(0, 1.2 * top or 1.0))
    axes.ticklabel_format(axis="y", scilimits=(-5, 5))

    sides = {"down": values[values < grid[0]], "up": values[values > grid[-1]]}
    return [
        f"{len(off)} off the axis, {way} to {off.max() if way == 'up' else off.min():.6g}"
        for way, off in sides.items()
        if len(off)
    ]


def _draw_quantiles(axes: Axes, data: empirical.Empirical, fitted: dict[str, Cell], ci_prob: float) -> None:
    values, probabilities = data.points()
    lowest, highest = _fences(values)
    if len(values) > _MOST_POINTS:  # in the middle the points overlap; in the tails each one counts
        ranks = len(values) / (1 + np.exp(np.linspace(1, -1, _MOST_POINTS) * np.log(2 * len(values))))
        kept = np.unique(ranks.astype(int))
        values, probabilities = values[kept], probabilities[kept]
    quantiles = {mark: each.quantile(probabilities) for mark, each in fitted.items()}
    expected = np.median(next(iter(quantiles.values())), axis=0)
    for mark, curves in quantiles.items():
        _draw_curve(axes, mark, expected, curves, ci_prob)
    # A long tail that the fit expects is no outlier.
    reach = np.ptp(expected) / 2
    below, above = values < min(lowest, expected[0] - reach), values > max(highest, expected[-1] + reach)
    inside = ~(below | above)
    axes.plot(expected[inside], values[inside], label="data", zorder=3, **_POINTS)
    if spread := np.ptp(values[inside]):
        bottom, top = values[inside].min() - 0.1 * spread, values[inside].max() + 0.15 * spread
        axes.set_ylim(bottom, top)
    for off, edge, marker in zip((below, above), axes.get_ylim(), "v^", strict=True):
        if off.any():
            style: dict[str, Any] = _POINTS | {
                "marker": marker,
                "markersize": 6,
                "clip_on": False,
                "scaley": False,
            }
            axes.plot(expected[off], np.full(off.sum(), edge), label="off the axis", **style)


def _draw_curve(axes: Axes, mark: str, at: np.ndarray, curves: np.ndarray, ci_prob: float) -> np.ndarray:
    """The mode's curve, or the posterior's pointwise median and band. Returns the upper edge."""
    low, middle, high = np.quantile(curves, [(1 - ci_prob) / 2, 0.5, (1 + ci_prob) / 2], axis=0)
    if mark != "mode":
        axes.fill_between(at, low, high, label="band", **_BAND)
    axes.plot(at, middle, zorder=2 if mark == "mode" else 2.1, **drawing.line_style(mark))
    return high


def _legend_entries(fits: list[dict[str, Cell]], ci_prob: float) -> dict[str, Any]:
    drawn = {mark for fit in fits for mark, cell in fit.items() if cell.is_fitted}
    entries: dict[str, Any] = {"data": (Patch(color=drawing.LIGHT_GREY), Line2D([], [], **_POINTS))}
    if "mode" in drawn:
        entries["mode (MAP)"] = Line2D([], [], **drawing.line_style("mode"))
    if "median" in drawn:
        entries["posterior median"] = Line2D([], [], **drawing.line_style("median"))
        entries[f"{100 * ci_prob:g}% band"] = Patch(**_BAND)
    return entries
