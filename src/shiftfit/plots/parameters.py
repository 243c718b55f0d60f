"""The posterior of the parameters, with the mode, the median and the mean marked."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import arviz_plots as azp
import numpy as np
import xarray as xr
from arviz_base import rcParams
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from shiftfit.data import labels
from shiftfit.messages import check_probability, in_words
from shiftfit.plots import drawing
from shiftfit.results.reader import LOWER_BOUND, Result

_MOST_GROUPS = 6  # of three parameters each, which fill a page
_LONG_TAIL = 15  # times the middle 80% of the draws: with one so long, a parameter is drawn in logs
_SAMPLE_DIMS = ("chain", "draw")


@dataclass(frozen=True)
class _Parameter:
    """One scalar: a variable, or an element of one."""

    name: str
    label: str
    draws: np.ndarray
    marks: dict[str, float]


def plot_posterior(
    posterior: xr.DataTree,
    mode: xr.DataTree | None = None,
    var_names: str | Sequence[str] | None = None,
    coords: Mapping[str, Any] | None = None,
    *,
    ci_prob: float = 0.89,
    model: Any = None,
    **options: Any,
) -> azp.PlotCollection:
    """Each parameter's posterior density and equal-tailed interval, with its mode, median and mean.

    `coords` picks elements or groups by label. `model` tells which parameter is which in a result of plain
    ``pm.sample``. Other options are those of ``az.plot_dist``.
    """
    check_probability("ci_prob", ci_prob)
    parameters = _parameters(Result(posterior, model), drawing.as_mode(mode), var_names, coords or {})
    _check_room(len(parameters), len(parameters))
    columns = min(len(parameters), options.setdefault("col_wrap", 2 if len(parameters) == 4 else 3))
    size = max(2.6 * columns, 4.0), 2.1 * -(-len(parameters) // columns) + 0.6
    visuals = {
        "dist": {"color": drawing.GREY},
        "credible_interval": {"color": drawing.GREY, "width": 4, "solid_capstyle": "butt"},
    } | dict.fromkeys(("point_estimate", "point_estimate_text", "title"), False)
    options = _options(options, size, visuals)
    plots = azp.plot_dist(_dataset(parameters), ci_prob=ci_prob, **{"ci_kind": "eti"} | options)
    for parameter in parameters:
        axes = plots.get_target(parameter.name, {})
        _mark_marginal(axes, parameter)
        axes.set_xlabel(parameter.label, **drawing.PLAIN)
    entries = _legend_entries(parameters, mode, markers=False)
    if options["visuals"]["credible_interval"] is not False:
        entries[f"{100 * ci_prob:g}% interval"] = Line2D([], [], color=drawing.GREY, linewidth=4)
    drawing.add_legend(plots.get_viz("figure"), entries)
    return plots


def plot_pair(
    posterior: xr.DataTree,
    mode: xr.DataTree | None = None,
    var_names: str | Sequence[str] | None = None,
    coords: Mapping[str, Any] | None = None,
    *,
    model: Any = None,
    **options: Any,
) -> azp.PlotCollection:
    """The draws of each pair of parameters, with the mode, the median and the mean in every panel.

    Arguments are as in `plot_posterior`. Other options are those of ``az.plot_pair``.
    """
    parameters = _parameters(Result(posterior, model), drawing.as_mode(mode), var_names, coords or {})
    count = len(parameters)
    if count < 2:
        raise ValueError(f'plot_pair needs two parameters that vary, but has only "{parameters[0].name}".')
    if fixed := {"marginal", "triangle"} & set(options):
        raise TypeError(f"plot_pair draws the lower triangle. For {fixed.pop()}=, use ArviZ's.")
    _check_room(count, count**2)
    visuals = {
        "dist": {"color": drawing.GREY},
        "scatter": {"color": "#999999", "alpha": 0.3, "size": 5, "rasterized": True},
        "xlabel": False,
        "ylabel": False,
    }
    data = {"posterior": _dataset(parameters)}
    if (statistics := Result(posterior).part("sample_stats")) and not Result(posterior).by:  # for divergences
        data["sample_stats"] = _pick(statistics, coords or {}).drop_vars(_SAMPLE_DIMS, errors="ignore")
    side = 1.9 * count + 0.8
    plots = azp.plot_pair(xr.DataTree.from_dict(data), **_options(options, (side, side), visuals))
    grid = plots.viz["plot"].values
    for row, upright in enumerate(parameters):
        _mark_marginal(grid[row, row], upright)
        for axes, across in zip(grid[row, :row], parameters, strict=False):
            _mark_joint(axes, across, upright)
            axes.sharey(grid[row, 0])
            axes.tick_params(labelleft=axes is grid[row, 0])
        grid[-1, row].set_xlabel(upright.label, **drawing.PLAIN)
        if row:
            grid[row, 0].set_ylabel(upright.label, **drawing.PLAIN)
    plots.get_viz("figure").align_labels()
    drawing.add_legend(plots.get_viz("figure"), _legend_entries(parameters, mode, markers=True))
    return plots


def _options(options: dict[str, Any], size: tuple[float, float], visuals: dict[str, Any]) -> dict[str, Any]:
    if options.get("backend", "matplotlib") != "matplotlib":
        raise ValueError("shiftfit draws with matplotlib. For another backend, use ArviZ's own plots.")
    return options | {
        "backend": "matplotlib",
        "figure_kwargs": drawing.figure_options(*size, options.get("figure_kwargs")),
        "visuals": visuals | options.get("visuals", {}),
    }


def _check_room(parameters: int, panels: int) -> None:
    if panels > (most := rcParams["plot.max_subplots"] or np.inf):
        raise ValueError(
            f"{parameters} parameters need {panels} panels, and ArviZ's plot.max_subplots is {most}. "
            "Pick some with var_names= or coords=."
        )


def _mark_marginal(axes: Axes, parameter: _Parameter) -> None:
    for mark, value in parameter.marks.items():
        axes.axvline(value, **drawing.line_style(mark))
    drawing.tidy(axes)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _mark_joint(axes: Axes, across: _Parameter, upright: _Parameter) -> None:
    for mark, x in across.marks.items():
        if mark in upright.marks:
            style: Any = drawing.MARKS[mark] | dict(linestyle="", markersize=6, markeredgewidth=1.6)
            axes.plot([x], [upright.marks[mark]], label=mark, zorder=3, **style)
    drawing.tidy(axes)


def _legend_entries(parameters: list[_Parameter], mode: xr.DataTree | None, markers: bool) -> dict[str, Any]:
    def handle(mark: str) -> Line2D:
        return Line2D([], [], **(drawing.MARKS[mark] if markers else drawing.line_style(mark)))

    entries = {}
    marked = ["mode" in parameter.marks for parameter in parameters]
    if any(marked):
        entries["mode (MAP)" if all(marked) else "mode (MAP), where there is one"] = handle("mode")
    elif mode is not None:
        entries["no mode"] = drawing.note()
    return entries | {mark: handle(mark) for mark in ("median", "mean")}


def _dataset(parameters: list[_Parameter]) -> xr.Dataset:
    variables = {parameter.name: (_SAMPLE_DIMS, parameter.draws) for parameter in parameters}
    chains, draws = parameters[0].draws.shape
    return xr.Dataset(variables, {"chain": np.arange(chains), "draw": np.arange(draws)})


def _parameters(posterior: Result, mode: Result | None, var_names: Any, coords: Any) -> list[_Parameter]:
    """The scalars that vary, among those asked for."""
    if posterior.is_mode:
        raise ValueError(
            "A mode is one point, with no posterior to draw. Pass the result of sample first and the mode as "
            "mode=, or show the mode alone with plot_fit or summary."
        )
    if not posterior.draws:
        raise ValueError("The result holds no draws. Either draws was 0, or its summary says why.")
    draws = _select(posterior, coords)[posterior.variables(var_names)]
    if np.any(posterior.diagnostics.get("status") == LOWER_BOUND):  # such draws stand only for bounds
        status = posterior.part("diagnostics")["status"]
        draws = draws.where(_pick(status.to_dataset(), coords)["status"] != LOWER_BOUND)
    if mode and list(mode.by) != list(posterior.by):
        raise ValueError("The two results are grouped by different columns.")
    if mode and not set(mode.draws) & set(posterior.draws):
        raise ValueError("The mode and the posterior share no variable. Are they of the same model?")
    at_mode = dict(_scalars(mode, _pick(mode.draws, coords))) if mode else {}
    # The labels come from whichever result knows the variables' roles. Two likelihoods can each have a shape.
    source = mode if mode and mode.roles and not posterior.roles else posterior.described()
    titles = {str(name): source.axis_label(str(name)) for name in posterior.draws}
    uses, parameters = Counter(titles.values()), []
    for (name, element), values in _scalars(posterior, draws):
        if np.isfinite(values).all() and np.ptp(values) > 0:  # not fixed, nor of a group that failed
            peak = at_mode[name, element].item() if (name, element) in at_mode else np.nan
            marks = {"mode": peak, "median": np.median(values), "mean": values.mean()}
            marks = {mark: float(value) for mark, value in marks.items() if np.isfinite(value)}
            # ArviZ keeps panels in a DataTree, where a slash is a path.
            key = (f"{name}[{element}]" if element else name).replace("/", "∕")
            title = titles[name] if uses[titles[name]] == 1 else f"{titles[name]}: {name}"
            low, high = np.quantile(values, [0.1, 0.9])
            if (
                values.min() > 0
                and values.max() - high > _LONG_TAIL * (high - low)
                and not re.search("shift|threshold", title)
            ):
                title, values = f"log₁₀ {title}", np.log10(values)
                marks = {mark: float(np.log10(value)) for mark, value in marks.items() if value > 0}
            parameters.append(_Parameter(key, f"{title}\n{element}".strip(), values, marks))
    if not parameters:
        raise ValueError("Nothing to draw: the chosen parameters are fixed, or could not be fitted.")
    return parameters


def _select(result: Result, coords: Mapping[str, Any]) -> xr.Dataset:
    for name, wanted in coords.items():
        if name not in result.draws.coords:
            known = ", ".join(map(str, result.draws.coords))
            raise ValueError(f'"{name}" is not in the result. It has: {known}.')
        held = result.draws[name]
        for label, found in [] if isinstance(wanted, slice) else labels.matches(held, wanted):
            if not found.any():
                raise ValueError(
                    f'"{name}" has no label {label!r}. Its first is {held.to_index().tolist()[0]!r}.'
                )
    draws = _pick(result.draws, coords)
    if result.by and not 0 < (count := draws.sizes[result.group_dim]) <= _MOST_GROUPS:
        example = {name: result.draws[name].to_index()[:1].tolist()[0] for name in result.by.values()}
        limit = f"That is {count} groups, and this figure shows 1 to {_MOST_GROUPS}."
        raise ValueError(f"{limit} Pick them with coords=, such as coords={example}.")
    return draws


def _pick(draws: xr.Dataset, coords: Mapping[str, Any]) -> xr.Dataset:
    """Like `sel`, but it keeps each dimension, and takes the `by` columns, which are not indexes."""
    for name, wanted in coords.items():
        if name not in draws.coords or (name in _SAMPLE_DIMS and draws.sizes[name] == 1):
            continue
        if isinstance(wanted, slice):
            draws = draws.sel({name: wanted})
        else:
            found = [each for _, each in labels.matches(draws[name], wanted)]
            draws = draws.isel({draws[name].dims[0]: np.flatnonzero(np.any(found, axis=0))})
    return draws


def _scalars(result: Result, draws: xr.Dataset) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    """For each element of each variable: the variable's name and the element's, then its draws."""
    groups = in_words({name: draws[name].values for name in result.by.values()})
    for name, array in draws.data_vars.items():
        array = array.transpose(*_SAMPLE_DIMS, ...)
        texts = [
            groups if d == result.group_dim else list(map(labels.as_text, array[d].to_index()))
            for d in array.dims[2:]
        ]
        for position in np.ndindex(array.shape[2:]):
            parts = [text[i] for text, i in zip(texts, position, strict=True)]
            yield (str(name), ", ".join(parts)), array.values[:, :, *position].astype(float)
