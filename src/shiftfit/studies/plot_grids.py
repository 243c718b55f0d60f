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
from shiftfit.data.numbers import as_numbers
from shiftfit.declarations.choosing import model_of
from shiftfit.plots import drawing
from shiftfit.studies import design, surfaces

_LEVELS = np.linspace(0, 1, 11)
_MARKERS = {name: style | {"linestyle": "", "markersize": 6} for name, style in drawing.MARKS.items()}
_MARKERS["truth"] = dict(color="#009E73", marker="+", markersize=13, markeredgewidth=2, linestyle="")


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
        declared = sample if isinstance(sample, pm.Model) else model_of(choice, as_numbers(sample, "y"))
        title = ", ".join(filter(None, [str(sample_name), prior_name if len(choices) > 1 else ""]))
        rows[title] = surfaces.surfaces(declared, var_names, fixed or {}, limits or {}, points)

    plots = drawing.panels(list(rows), ["prior", "likelihood", "posterior"], (2.5, 2.3), figure_kwargs)
    for (title, dataset), row in zip(rows.items(), plots.viz["plot"].values, strict=True):
        for (name, logs), axes in zip(dataset.data_vars.items(), row, strict=True):
            if np.isinf(logs.max()):
                raise ValueError(f"The {name} is zero everywhere within these limits.")
            labels = [str(logs[dim].attrs["label"]) for dim in logs.dims]
            filled = _contours(axes, np.exp(logs - logs.max()), labels)
            axes.set_title(f"{name}: {title}" if title else str(name), fontsize="medium", **drawing.PLAIN)
            if (logs == logs.max()).sum() <= 4:  # a flat top has no peak to mark
                peak = logs.isel(logs.argmax(...))
                mark = _mark(axes, "mode", [peak[dim] for dim in logs.dims])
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
    plots = drawing.panels(list(rows), [" ".join(map(str, p)) for p in pairs], (2.6, 2.5), figure_kwargs)
    entries = {}
    for (title, dataset), row in zip(rows.items(), plots.viz["plot"].values, strict=True):
        labels = families.get(dataset.attrs["family"]).LABELS
        drawing.heading(row[0], title)
        for pair, axes in zip(pairs, row, strict=True):
            projected = dataset["density"].sum([dim for dim in dataset["density"].dims if dim not in pair])
            filled = _contours(axes, projected / projected.max(), [labels[str(name)] for name in pair])
            for mark in _MARKERS:
                entries[mark] = _mark(axes, mark, dataset["marks"].sel(mark=mark, parameter=list(pair)))
    _colour_bar(plots, filled)
    drawing.add_legend(plots.get_viz("figure"), entries)
    return plots


def _mark(axes: Axes, mark: str, point: Any) -> Any:
    edge: Any = {"markeredgecolor": "white"} if mark in ("mode", "median") else {}
    return axes.plot(*point, **_MARKERS[mark] | edge, clip_on=False)[0]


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
    axes, label = plots.viz["plot"].values, "relative to the peak (line: 0.01)"
    figure = plots.get_viz("figure")
    figure.colorbar(filled, ax=list(axes.flat), label=label, shrink=len(axes) ** -0.6, aspect=25)
