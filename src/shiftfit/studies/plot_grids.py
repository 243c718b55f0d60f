"""Contour plots of surfaces and of the expected posterior."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import Any

import arviz_plots as azp
import numpy as np
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes

from shiftfit import families
from shiftfit.results import drawing
from shiftfit.studies import design, surfaces

_LEVELS = np.linspace(0, 1, 11)
_MARKERS = {name: style | {"linestyle": "", "markersize": 6} for name, style in drawing.MARKS.items()}
_MARKERS["truth"] = {
    "color": "#009E73",
    "marker": "+",
    "markersize": 13,
    "markeredgewidth": 2,
    "linestyle": "",
}


def plot_surfaces(
    data: Any,
    priors: Any = None,
    *,
    family: str = "weibull",
    model: Any = None,
    var_names: Sequence[str] | None = None,
    fixed: Mapping[str, float] | None = None,
    limits: Mapping[str, tuple[float, float]] | None = None,
    points: int = 100,
    figure_kwargs: Mapping[str, Any] | None = None,
) -> azp.PlotCollection:
    """Prior, likelihood and posterior over two parameters, each relative to its own peak.

    Parameters
    ----------
    data : one sample, or a ``pm.Model``. A dictionary of either by name gives a row for each.
    priors, model : as for `fit`. A dictionary of them by name gives a row for each.
    var_names : the two parameters to show; by default the first two that are free.
    fixed : values for the others. One parameter that is neither shown nor fixed is integrated out.
    limits : the range of an axis; by default where the posterior lies.
    """
    samples = data if isinstance(data, Mapping) else {"": data}
    choices = design.named_priors(priors, model, family)
    rows = {}
    for (sample_name, sample), (prior_name, choice) in product(samples.items(), choices.items()):
        declared = (
            sample
            if isinstance(sample, pm.Model)
            else surfaces.declared_on(sample, design.declaration(choice))
        )
        title = ", ".join(filter(None, [str(sample_name), prior_name if len(choices) > 1 else ""]))
        rows[title] = surfaces.surfaces(declared, var_names, fixed or {}, limits or {}, points)

    plots = drawing.panels(list(rows), ["prior", "likelihood", "posterior"], (2.5, 2.3), figure_kwargs)
    for (title, found), row in zip(rows.items(), plots.viz["plot"].values, strict=True):
        for (name, logs), axes in zip(found.data_vars.items(), row, strict=True):
            if np.isinf(logs.max()):
                raise ValueError(f"The {name} is zero everywhere within these limits.")
            filled = _contours(
                axes, np.exp(logs - logs.max()), [str(logs[dim].attrs["label"]) for dim in logs.dims]
            )
            axes.set_title(f"{name}: {title}" if title else str(name), fontsize="medium", **drawing.PLAIN)
            if (logs == logs.max()).sum() <= 4:  # a flat top has no peak to mark
                peak = logs.isel(logs.argmax(...))
                [mark] = axes.plot(
                    *(peak[dim] for dim in logs.dims),
                    **_MARKERS["mode"],
                    markeredgecolor="white",
                    clip_on=False,
                )
    _colour_bar(plots, filled)
    held = [f"{name} fixed at {value:g}" for name, value in (fixed or {}).items()]
    drawing.add_legend(plots.get_viz("figure"), {"highest point": mark} | dict.fromkeys(held, drawing.note()))
    return plots


def plot_expected_posterior(
    expected: xr.Dataset | Mapping[str, xr.Dataset], *, figure_kwargs: Mapping[str, Any] | None = None
) -> azp.PlotCollection:
    """The projections of an `expected_posterior`, with its marks. A dictionary by name gives a row for each."""
    rows = {"": expected} if isinstance(expected, xr.Dataset) else expected
    pairs = list(combinations(next(iter(rows.values()))["density"].dims, 2))
    if not pairs:
        raise ValueError("A projection needs two free parameters.")
    plots = drawing.panels(
        list(rows), [" ".join(map(str, pair)) for pair in pairs], (2.6, 2.5), figure_kwargs
    )
    entries = {}
    for (title, found), row in zip(rows.items(), plots.viz["plot"].values, strict=True):
        labels = families.get(found.attrs["family"]).LABELS
        row[0].set_title(title, loc="left", fontsize="medium", fontweight="bold", **drawing.PLAIN)
        for pair, axes in zip(pairs, row, strict=True):
            projected = found["density"].sum([dim for dim in found["density"].dims if dim not in pair])
            filled = _contours(axes, projected / projected.max(), [labels[str(name)] for name in pair])
            for mark, style in _MARKERS.items():
                edge = {"markeredgecolor": "white"} if mark in ("mode", "median") else {}
                [entries[mark]] = axes.plot(
                    *found["marks"].sel(mark=mark, parameter=list(pair)), **style | edge, clip_on=False
                )
    _colour_bar(plots, filled)
    drawing.add_legend(plots.get_viz("figure"), entries)
    return plots


def _contours(axes: Axes, relative: Any, labels: Sequence[str]) -> Any:
    across, upright = (relative[dim] for dim in relative.dims)
    # The palest band is left white, and the darkest stays light enough for black marks.
    greys = [str(1 - 0.6 * level) for level in _LEVELS[:-1]]
    filled = axes.contourf(across, upright, relative.T, _LEVELS, colors=greys)
    axes.contour(across, upright, relative.T, [0.01], colors=drawing.GREY, linewidths=0.5)
    axes.set_xlabel(labels[0], **drawing.PLAIN)
    axes.set_ylabel(labels[1], **drawing.PLAIN)
    return filled


def _colour_bar(plots: azp.PlotCollection, filled: Any) -> None:
    axes = plots.viz["plot"].values
    label = "relative to the peak (line: 0.01)"
    plots.get_viz("figure").colorbar(
        filled, ax=axes.ravel().tolist(), label=label, shrink=len(axes) ** -0.6, aspect=25
    )
