"""Weibull paper: percent failed against time, on axes that make a Weibull without a shift a straight line."""

from collections.abc import Callable, Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from shiftfit.messages import in_figures
from shiftfit.plots import drawing
from shiftfit.plots.empirical import Empirical
from shiftfit.results.fitted_laws import Cell

_DECADES = 10.0 ** np.arange(1, -10, -1)
# The roundest first. A tick is drawn where the earlier ones leave room for it.
_PERCENTS = [*_DECADES, 90, 50, 99, 99.9, 99.999, 30, 70]
_PERCENTS += [*(5 * _DECADES[1:]), *(2 * _DECADES), 80, 40, 95, 60]
_MANTISSAS = 1, 5, 2, 3, 7, 1.5
_NEARLY_LINEAR = 4  # the ratio of an axis's ends, below which evenly spaced ticks read better
_LINE, _CHARACTER = 0.24, 0.1  # inches that a label needs up the side, and for each character along the foot


def upright(probability: np.ndarray | float) -> np.ndarray:
    return np.log(-np.log1p(-np.clip(probability, 1e-300, 1 - 1e-16)))


def probability_at(height: np.ndarray) -> np.ndarray:
    return -np.expm1(-np.exp(height))


def failures(cell: Cell, data: Empirical) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the share failed by each. What truncation hides from the data is taken from the fit."""
    times, shares = data.steps()
    if cell.is_fitted and (window := cell.widest_window()) is not None:
        below, inside = np.median(cell.own_cdf(np.array(window)), axis=0)
        shares = below + (inside - below) * shares
    return times, shares


def rule(
    axes: Axes, times: tuple[float, float], heights: tuple[float, float], inches: tuple[float, float]
) -> None:
    """Set the limits, and as many round ticks as can be read in a panel of about this size."""
    axes.set(xscale="log", xlim=times, ylim=heights)
    axes.minorticks_off()
    room = _LINE / inches[1] * (heights[1] - heights[0])
    percents = _spaced(_PERCENTS, lambda each: float(upright(each / 100)), heights, room)
    axes.set_yticks(
        upright(np.array(percents) / 100),
        [f"{np.format_float_positional(p, 7, trim='-')}%" for p in percents],
    )
    ticks = _round_times(times, inches[0])
    axes.set_xticks(ticks, [in_figures(each, 8) for each in ticks])
    axes.grid(color=drawing.LIGHT_GREY, linewidth=0.5)
    axes.set_axisbelow(True)


def _round_times(ends: tuple[float, float], width: float) -> list[float]:
    low, high = np.log10(ends)
    candidates = list(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(*ends))
    if ends[1] > _NEARLY_LINEAR * ends[0]:
        powers = np.arange(np.floor(low), high)
        candidates = [mantissa * 10**power for mantissa in _MANTISSAS for power in powers]
    longest = max(len(in_figures(each, 8)) for each in candidates if ends[0] <= each <= ends[1])
    room = _CHARACTER * (longest + 1) / width * (high - low)
    if room > 1:  # not even every power of ten fits
        candidates = list(10 ** np.arange(np.ceil(low), high, np.ceil(room)))
    return _spaced([each for each in candidates if each > 0], np.log10, (low, high), room)


def _spaced(
    candidates: Iterable[float], place: Callable[[float], float], ends: tuple[float, float], room: float
) -> list[float]:
    chosen: list[float] = []
    for each in candidates:
        if ends[0] <= place(each) <= ends[1] and all(
            abs(place(each) - place(other)) >= room for other in chosen
        ):
            chosen.append(each)
    return sorted(chosen)
