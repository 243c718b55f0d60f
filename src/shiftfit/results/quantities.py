"""What people report of a fitted distribution."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shiftfit.messages import check_probability
from shiftfit.results.fitted_laws import evaluate
from shiftfit.results.intervals import Intervals
from shiftfit.results.reader import Result
from shiftfit.results.summary import index_of, of_draws

_VALUES_AT_ONCE = 500_000  # 4 MB for each step of a formula


def quantities(
    result: xr.DataTree,
    *,
    quantiles: float | Sequence[float] = (0.1, 0.5, 0.9),
    survival: float | Sequence[float] = (),
    hazard: float | Sequence[float] = (),
    ci_prob: float = 0.89,
    model: Any = None,
) -> pd.DataFrame:
    """The distribution's mean and sd, its quantiles, and its survival and hazard at given times.

    The B10 life is the 0.1 quantile. All describe the family itself: before trimming, censoring and
    contaminants. From a posterior each has a ``mean``, ``sd``, ``median`` and interval; from a mode, ``map``,
    ``lower`` and ``upper``.
    """
    check_probability("ci_prob", ci_prob)
    for probability in np.atleast_1d(quantiles):
        check_probability("A quantile", probability)
    wanted = {"mean": ("mean", 0.0), "sd": ("sd", 0.0)}
    for name, places in (("quantile", quantiles), ("survival", survival), ("hazard", hazard)):
        wanted |= {f"{name}({at:g})": (name, at) for at in np.atleast_1d(places)}

    return pd.concat([_table(each, wanted, ci_prob) for each in Result(result, model).with_cells()])


def _table(fitted: Result, wanted: dict[str, tuple[str, float]], ci_prob: float) -> pd.DataFrame:
    draws, cells, parts = next(iter(fitted.parameters.values())), len(fitted.cell_labels), []
    for some in np.array_split(np.arange(cells), min(cells, 1 + draws.size // _VALUES_AT_ONCE)):
        parameters = {name: each[..., some] for name, each in fitted.parameters.items()}
        values = np.stack([evaluate(fitted.family.NAME, *each, parameters) for each in wanted.values()], -1)
        parts.append({"map": values[0, 0]} if fitted.is_mode else of_draws(values, ci_prob))
    is_labelled = cells > 1 or fitted.is_one_of_several
    labels = fitted.group_labels or ({"cell": np.array(fitted.cell_labels)} if is_labelled else {})
    columns = {name: np.concatenate([part[name] for part in parts]).ravel() for name in parts[0]}
    if fitted.part("region"):
        intervals = Intervals(fitted, ci_prob)
        ends = np.stack(
            [_interval(intervals, fitted.family.NAME, *each) for each in wanted.values()], axis=-1
        )
        columns |= {"lower": ends[0].ravel(), "upper": ends[1].ravel()}
    return pd.DataFrame(columns, index_of(labels, list(wanted), "quantity"))


def _interval(intervals: Intervals, family: str, quantity: str, at: float) -> np.ndarray:
    if quantity == "survival":  # which flattens out at 0 and at 1, as its log does not
        return np.exp(-_interval(intervals, family, "cumulative_hazard", at)[::-1])
    return intervals.of_cells(partial(evaluate, family, quantity, at))
