"""The data against the fitted distribution, cell by cell."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import arviz_plots as azp
import numpy as np
import xarray as xr
from arviz_base import rc_context
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from shiftfit.results import contents, drawing, fit_panels, fitted_laws
from shiftfit.results.fitted_laws import Cell

_MOST_CELLS, _MOST_DRAWS = 12, 1000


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
    picks cells by label; the default is the first 12. Results of plain PyMC need their `model`.
    With ``kind="probability"`` the second panel is the Weibull probability plot.
    """
    if kind not in ("quantiles", "probability"):
        raise ValueError(f'kind must be "quantiles" or "probability", not {kind!r}.')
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
        right.set_xlabel("fitted quantile")
        right.set_ylabel(name, **drawing.PLAIN)
        fit_panels.draw_cell(left, right, cell, fit, ci_prob, kind)
        left.set_xlabel(name, **drawing.PLAIN)
        left.set_ylabel("density")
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


def _legend_entries(fits: list[dict[str, Cell]], ci_prob: float) -> dict[str, Any]:
    drawn = {mark for fit in fits for mark, cell in fit.items() if cell.is_fitted}
    entries: dict[str, Any] = {"data": (Patch(color=drawing.LIGHT_GREY), Line2D([], [], **fit_panels.POINTS))}
    if "mode" in drawn:
        entries["mode (MAP)"] = Line2D([], [], **drawing.line_style("mode"))
    if "median" in drawn:
        entries["posterior median"] = Line2D([], [], **drawing.line_style("median"))
        entries[f"{100 * ci_prob:g}% band"] = Patch(**fit_panels.BAND)
    return entries
