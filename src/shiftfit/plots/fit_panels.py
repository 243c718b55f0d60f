"""The panels of `plot_fit` for one cell."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shiftfit import families
from shiftfit.data import tally
from shiftfit.plots import drawing, empirical, paper
from shiftfit.plots.empirical import Empirical
from shiftfit.results.fitted_laws import Cell

_MOST_POINTS = 300  # more would overlap
_FENCE = 2.5  # times the middle 80% of the values: farther out, one would squeeze the others into a corner
_SMALLEST_PANEL = 2.2, 1.9  # inches
BAND: dict[str, Any] = {"color": drawing.MARKS["median"]["color"], "alpha": 0.22, "linewidth": 0}
POINTS: dict[str, Any] = {"color": "#333333", "linestyle": "", "marker": "o", "markersize": 2.5}


def draw_cell(left: Axes, right: Axes, cell: Cell, fit: dict[str, Cell], ci_prob: float, kind: str) -> None:
    fitted = {mark: each for mark, each in fit.items() if each.is_fitted}
    notes = ["no mode" if mark == "mode" else "no posterior" for mark in fit if mark not in fitted]
    data = empirical.of_cell(cell) if np.isfinite(cell.values).any() else None
    if data is None or not len(data.points()[0]):
        notes, fitted = ["no values to draw", *notes], {}
        left.set(xticks=[], yticks=[])
    else:
        notes.insert(0, _sizes(cell))
        notes += _draw_density(left, cell, data, fitted, ci_prob)
    if data is not None and fitted:
        (_draw_quantiles if kind == "quantiles" else _draw_probabilities)(right, data, fitted, ci_prob)
    else:
        right.set_axis_off()
        right.text(0.5, 0.5, "no fitted quantiles", ha="center", c=drawing.GREY, transform=right.transAxes)
    _corner(left, "right", "\n".join(notes))


def _sizes(cell: Cell) -> str:
    counts = tally.of_all({"value": cell.values, **cell.details})
    events, units = counts["n_events"], counts["n_events"] + counts["n_right"]
    return f"n = {units:,}" + f": {tally.counted(events, 'event')}, {units - events:,} censored" * (
        events < units
    )


def _corner(axes: Axes, side: str, text: str) -> None:
    across = 0.98 if side == "right" else 0.02
    axes.text(across, 0.98, text, ha=side, va="top", fontsize="small", transform=axes.transAxes)


def _fences(values: np.ndarray) -> tuple[float, float]:
    # Not interpolated, so that even a small sample's outlier has no say.
    low, high = np.quantile(values, 0.1, method="higher"), np.quantile(values, 0.9, method="lower")
    reach = _FENCE * (high - low) if len(values) > 4 and high > low else np.inf
    return low - reach, high + reach


def _draw_density(axes: Axes, cell: Cell, data: Empirical, fitted: Any, ci_prob: float) -> list[str]:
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

    values = cell.values[np.isfinite(cell.values) & (cell.details.get("right", 0) == 0)]
    sides = {"down": values[values < grid[0]], "up": values[values > grid[-1]]}
    return [
        f"{len(off)} off the axis, {way} to {off.max() if way == 'up' else off.min():.6g}"
        for way, off in sides.items()
        if len(off)
    ]


def _draw_quantiles(axes: Axes, data: Empirical, fitted: dict[str, Cell], ci_prob: float) -> None:
    values, probabilities = data.points()
    lowest, highest = _fences(values)
    values, probabilities = thinned(values, probabilities)
    quantiles = {mark: each.quantile(probabilities) for mark, each in fitted.items()}
    expected = np.median(next(iter(quantiles.values())), axis=0)
    for mark, curves in quantiles.items():
        _draw_curve(axes, mark, expected, curves, ci_prob)
    # A long tail that the fit expects is no outlier.
    reach = np.ptp(expected) / 2
    below, above = values < min(lowest, expected[0] - reach), values > max(highest, expected[-1] + reach)
    inside = ~(below | above)
    axes.plot(expected[inside], values[inside], label="data", zorder=3, **POINTS)
    if spread := np.ptp(values[inside]):
        bottom, top = values[inside].min() - 0.1 * spread, values[inside].max() + 0.15 * spread
        axes.set_ylim(bottom, top)
    for off, edge, marker in zip((below, above), axes.get_ylim(), "v^", strict=True):
        if off.any():
            style: Any = POINTS | dict(marker=marker, markersize=6, clip_on=False, scaley=False)
            axes.plot(expected[off], np.full(off.sum(), edge), label="off the axis", **style)


def _draw_curve(axes: Axes, mark: str, at: np.ndarray, curves: np.ndarray, ci_prob: float) -> np.ndarray:
    """The mode's curve, or the posterior's pointwise median and band. Returns the upper edge."""
    low, middle, high = np.quantile(curves, [(1 - ci_prob) / 2, 0.5, (1 + ci_prob) / 2], axis=0)
    if mark != "mode":
        axes.fill_between(at, low, high, label="band", **BAND)
    axes.plot(at, middle, zorder=2 if mark == "mode" else 2.1, **drawing.line_style(mark))
    return high


def thinned(values: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the middle the points overlap; in the tails each one counts."""
    if len(values) <= _MOST_POINTS:
        return values, probabilities
    ranks = len(values) / (1 + np.exp(np.linspace(1, -1, _MOST_POINTS) * np.log(2 * len(values))))
    kept = np.unique(ranks.astype(int))
    return values[kept], probabilities[kept]


def _draw_probabilities(axes: Axes, data: Empirical, fitted: dict[str, Cell], ci_prob: float) -> None:
    """Weibull paper, on which a Weibull is a straight line against the time past its shift."""
    best = next(iter(fitted.values()))
    values, probabilities = thinned(*paper.failures(best, data))
    bounded = families.get(best.family).BOUNDED
    shift = np.median(best.parameters["alpha"]) if bounded else 0.0
    shown = values > shift
    if not shown.any():
        return
    past, heights = values[shown] - shift, paper.upright(probabilities[shown])
    margin = (past.max() / past.min()) ** 0.08 if np.ptp(past) else 1.3
    grid = np.geomspace(past.min() / margin, past.max() * margin, 200)
    for mark, each in fitted.items():
        _draw_curve(axes, mark, grid, paper.upright(each.own_cdf(shift + grid)), ci_prob)
    axes.plot(past, heights, label="data", zorder=3, **POINTS)
    paper.rule(axes, (grid[0], grid[-1]), (heights.min() - 0.7, heights.max() + 0.5), _SMALLEST_PANEL)
    axes.set_xlabel(axes.get_ylabel() + (f" past the shift, {shift:.4g}" if bounded else ""), **drawing.PLAIN)
    axes.set_ylabel("cumulative probability")
    if not shown.all():
        _corner(axes, "left", f"{(~shown).sum()} not past the shift")
