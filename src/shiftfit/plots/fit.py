"""The data against the fitted distribution, cell by cell."""

from collections.abc import Mapping, Sequence
from typing import Any

import arviz_plots as azp
import numpy as np
import xarray as xr
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from shiftfit.messages import check_probability
from shiftfit.plots import drawing, fit_panels, places
from shiftfit.results.fitted_laws import Cell
from shiftfit.results.reader import Result

_MOST_CELLS, _MOST_DRAWS = 12, 1000  # as many as fill a page, and as make a smooth band


def plot_fit(
    result: xr.DataTree,
    mode: xr.DataTree | None = None,
    cells: str | Sequence[str] | None = None,
    *,
    kind: str = "quantiles",
    ci_prob: float = 0.89,
    model: Any = None,
    figure_kwargs: Mapping[str, Any] | None = None,
) -> azp.PlotCollection:
    """For each cell, the data against the fitted density and against the fitted quantiles.

    `result` is a posterior, drawn as its median with a band of probability `ci_prob`, or a mode. `cells`
    picks cells by label; the default is the first 12, shared among the likelihoods. Results of plain PyMC
    need their `model`. With ``kind="probability"`` the second panel is Weibull paper, of the time past the shift.
    """
    if kind not in ("quantiles", "probability"):
        raise ValueError(f'kind must be "quantiles" or "probability", not {kind!r}.')
    check_probability("ci_prob", ci_prob)
    if Result(result).is_mode and mode is not None:
        raise ValueError("Pass the posterior first, and the mode as mode=.")
    peak, fitted = drawing.as_mode(mode, model), Result(result, model).with_cells()
    found = places.of(fitted)
    shown = places.cells(found, places.chosen(found, cells, _MOST_CELLS))
    fits = [{"mode" if fitted[0].is_mode else "median": cell.thinned(_MOST_DRAWS)} for cell in shown]
    for fit, cell in zip(fits, _same_cells(peak.with_cells(), shown), strict=True) if peak else ():
        fit["mode"] = cell

    across = 1 if len(shown) <= 3 else 2
    size = (7.2, 2.5 * len(shown) + 0.7) if across == 1 else (11.0, 2.2 * -(-len(shown) // 2) + 0.7)
    coords = {"cell": [cell.label for cell in shown], "panel": ["density", "quantiles"]}
    layout = xr.DataArray(np.zeros((len(shown), 2)), coords, name="fit").to_dataset()
    plots = drawing.wrapped(layout, list(coords), 2 * across, drawing.figure_options(*size, figure_kwargs))
    for cell, fit, (left, right) in zip(shown, fits, plots.viz["plot"].values, strict=True):
        name = found[cell.label][0].time_label
        right.set_xlabel("fitted quantile")
        right.set_ylabel(name, **drawing.PLAIN)
        fit_panels.draw_cell(left, right, cell, fit, ci_prob, kind)
        left.set_xlabel(name, **drawing.PLAIN)
        left.set_ylabel("density")
        if len(found) > 1 or fitted[0].by:
            drawing.heading(left, cell.label)
    partial = cells is None and len(shown) < len(found)
    title = f"The first {len(shown)} of {len(found):,} cells. Pick others with cells=." if partial else None
    drawing.add_legend(plots.get_viz("figure"), _legend_entries(fits, ci_prob), title)
    return plots


def _same_cells(mode: list[Result], shown: list[Cell]) -> list[Cell]:
    found = places.of(mode)
    # fit and find_map name a lone cell differently.
    labels = list(found) if len(found) == len(shown) == 1 else [cell.label for cell in shown]
    if all(label in found for label in labels):
        same = places.cells(found, labels)
        if all(np.array_equal(one.values, other.values) for one, other in zip(shown, same, strict=True)):
            return same
    raise ValueError("The mode and the posterior were fitted to different data.")


def _legend_entries(fits: list[dict[str, Cell]], ci_prob: float) -> dict[str, Any]:
    drawn = {mark for fit in fits for mark, cell in fit.items() if cell.is_fitted}
    entries: dict[str, Any] = {"data": (Patch(color=drawing.LIGHT_GREY), Line2D([], [], **fit_panels.POINTS))}
    if "mode" in drawn:
        entries["mode (MAP)"] = Line2D([], [], **drawing.line_style("mode"))
    if "median" in drawn:
        entries["posterior median"] = Line2D([], [], **drawing.line_style("median"))
        entries[f"{100 * ci_prob:g}% band"] = Patch(**fit_panels.BAND)
    return entries
