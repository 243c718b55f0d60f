"""`plot_weibull`: the failures, the fit and its bounds on Weibull paper, with the estimates."""

from collections.abc import Mapping, Sequence
from typing import Any

import arviz_plots as azp
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from shiftfit.plots import drawing, paper, weibull_lines
from shiftfit.plots.weibull_lines import HEIGHTS, Line
from shiftfit.results.quantities import check_bounds
from shiftfit.results.reader import Result

_WIDTH, _PANEL, _A_ROW = 8.0, 4.6, 0.22  # inches: of the figure, of its panel's height, and of a legend's row
_MOST_BANDS = 3  # more would hide one another
_MARGIN, _FARTHEST = 0.06, 20.0  # a share of the axis; and how many times past the data a fit is followed
_USUAL_SHARES = 0.01, 0.3  # which are shown if they are within reach, as they take in the B10 life
_WIDEST_MARK = 2.0  # in points, that a suspension gains for standing for many units


def plot_weibull(
    result: xr.DataTree,
    cells: str | Sequence[str] | None = None,
    *,
    at: Any = None,
    bounds: str = "two-sided",
    ci_prob: float = 0.89,
    model: Any = None,
    figure_kwargs: Mapping[str, Any] | None = None,
) -> azp.PlotCollection:
    """Percent failed against time, for a mode or a posterior, with its groups overlaid.

    `cells` picks up to 8 by label; the default is the first 8, or for a regression with more, all units moved to
    one of them. `at` adds a line at other values of the predictors. It, `bounds` and `ci_prob` are as for `quantities`.
    """
    one_sided, fitted = check_bounds(bounds, ci_prob), Result(result, model).with_cells()
    lines, left_out = weibull_lines.of(fitted, cells, at, ci_prob, one_sided)
    rows = len(lines) + bool(left_out)
    figure = drawing.figure_options(_WIDTH, _PANEL + 0.9 + _A_ROW * rows, figure_kwargs)
    plots = drawing.wrapped(xr.Dataset({"weibull": 0.0}), ["__variable__"], 1, figure)
    axes, (width, height) = plots.get_target("weibull", {}), plots.get_viz("figure").get_size_inches()
    times, heights = _limits(lines)
    paper.rule(axes, times, heights, (width - 1, max(height - 0.9 - _A_ROW * rows, 1)))
    banded = [line for line in lines if line.is_derived] if len(lines) > _MOST_BANDS else lines
    entries, suspended = {}, [line for line in lines if len(line.suspensions)]
    for line, style in zip(lines, _styles(lines), strict=True):
        entries[line.text] = _draw(axes, line, style, line in banded[:_MOST_BANDS], times)
        if line in suspended:
            _draw_suspensions(axes, line, style["color"], suspended.index(line))
    axes.set_xlabel(fitted[0].time_label, **drawing.PLAIN)
    axes.set_ylabel("percent failed")
    if left_out:
        entries[f"{left_out:,} more are not drawn. Pick others with cells=."] = drawing.note()
    _add_legends(axes, entries, _key(fitted[0], lines, bool(banded), one_sided, ci_prob))
    return plots


def _styles(lines: list[Line]) -> list[dict[str, Any]]:
    """Black is kept for the first line that has no data of its own."""
    black, *others = sorted(
        drawing.SERIES[1::-1] + drawing.SERIES[2:], key=lambda each: each["color"] != "#000000"
    )
    first = next((line for line in lines if line.is_derived), None)
    coloured = [line for line in lines if line is not first]
    return [black if line is first else others[coloured.index(line) % len(others)] for line in lines]


def _limits(lines: list[Line]) -> tuple[tuple[float, float], tuple[float, float]]:
    seen = np.concatenate([np.concatenate([line.times, line.suspensions]) for line in lines])
    points = paper.upright(np.concatenate([line.shares for line in lines]))
    usual = paper.upright(np.array(_USUAL_SHARES))
    ends, heights = [seen.min(), seen.max()] if len(seen) else [], list(points if len(points) else usual)
    for line in (each for each in lines if np.isfinite(each.guide).any()):
        wanted = np.exp(np.interp([min(heights), max(usual[1], *heights)], HEIGHTS, np.log(line.guide)))
        is_followed = len(line.times) or (line.is_derived and len(line.suspensions))
        reached = wanted.clip(seen.min(), seen.max() * _FARTHEST) if is_followed else wanted
        ends += list(reached)
        heights.append(
            min(np.interp(np.log(reached[1]), np.log(line.guide), HEIGHTS), max(usual[1], *heights))
        )
    low, high = np.log([min(ends), max(ends)]) if ends else (0.0, 1.0)
    margin = _MARGIN * (high - low) or 0.1
    foot = 0.3 + 0.03 * np.ptp(heights) * (1 + sum(len(line.suspensions) > 0 for line in lines))
    return (np.exp(low - margin), np.exp(high + margin)), (min(heights) - foot, max(heights) + 0.4)


def _draw(axes: Axes, line: Line, style: dict[str, Any], banded: bool, times: tuple[float, float]) -> Line2D:
    colour, stroke = style["color"], dict[str, Any](linestyle="-", linewidth=2.2 if line.is_derived else 1.4)
    low, high = (ends.clip(times[0] / 1e6, times[1] * 1e6) for ends in (line.low, line.high))
    is_open = not np.isfinite(line.high).any()
    if banded and not is_open:
        axes.fill_betweenx(HEIGHTS, low, high, color=colour, alpha=0.15, linewidth=0, label="bounds")
    elif banded or np.isnan(line.fit).all():
        axes.plot(low, HEIGHTS, color=colour, linestyle="--", linewidth=1.2, label="bounds")
    axes.plot(line.fit, HEIGHTS, color=colour, label="fit", **stroke)
    marks = {"marker": style["marker"] * bool(len(line.times)), "markersize": 4.5, "color": colour}
    axes.plot(line.times, paper.upright(line.shares), linestyle="", label="failures", zorder=3, **marks)
    stroke["linestyle"] = "--" if np.isnan(line.fit).all() else "-"
    return Line2D([], [], **marks, **stroke)


def _draw_suspensions(axes: Axes, line: Line, colour: str, row: int) -> None:
    widths = 0.7 + _WIDEST_MARK * np.log(line.units) / max(np.log(line.units.max()), np.log(100))
    foot = 0.008 + 0.024 * row
    place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "label": "suspensions"}
    axes.vlines(line.suspensions, foot, foot + 0.02, color=colour, linewidths=widths, **place)


def _key(result: Result, lines: list[Line], banded: bool, one_sided: bool, ci_prob: float) -> dict[str, Any]:
    grey, key = dict[str, Any](color=drawing.GREY), dict[str, Any]()
    if any(len(line.times) for line in lines):
        key["failures"] = Line2D([], [], marker="o", linestyle="", markersize=4.5, **grey)
    if any(len(line.suspensions) for line in lines):
        key["suspensions"] = Line2D([], [], marker="|", linestyle="", markersize=7, **grey)
    if any(np.isfinite(line.fit).any() for line in lines):
        key["best fit" if result.is_mode else "fit (posterior median)"] = Line2D([], [], **grey)
    if banded and not one_sided and any(np.isfinite(line.high).any() for line in lines):
        key[f"{100 * ci_prob:g}% bounds"] = Patch(alpha=0.15, linewidth=0, **grey)
    if (banded and one_sided) or any(line.only_bounded for line in lines):
        level = ci_prob if one_sided else (1 + ci_prob) / 2
        key[f"{100 * level:g}% lower bound on life"] = Line2D([], [], linestyle="--", **grey)
    return key


def _add_legends(axes: Axes, estimates: Mapping[str, Any], key: Mapping[str, Any]) -> None:
    above: dict[str, Any] = {
        "loc": "lower right",
        "bbox_to_anchor": (1, 1),
        "borderaxespad": 0,
        "ncols": len(key),
    }
    axes.legend(list(key.values()), list(key), fontsize="small", frameon=False, columnspacing=1, **above)
    figure: Any = axes.figure
    place = "outside lower left" if figure.get_constrained_layout() else "lower left"
    legend = figure.legend(
        list(estimates.values()), list(estimates), loc=place, frameon=False, fontsize="small"
    )
    for text in legend.get_texts():
        text.set(**drawing.PLAIN)
