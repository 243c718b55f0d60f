"""What people report of a fitted distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shiftfit import waits
from shiftfit.messages import check_probability
from shiftfit.results import questions, subjects
from shiftfit.results.intervals import Intervals
from shiftfit.results.questions import Question
from shiftfit.results.reader import Result
from shiftfit.results.summary import index_of, interval_names, leave_bounds, of_draws

# Where one of at least so many draws holds this share of their variance, the tail is too heavy for a mean.
_ENOUGH_DRAWS, _OF_ONE_DRAW = 100, 0.5


@waits.doing("Working out the quantities.")
def quantities(
    result: xr.DataTree,
    *,
    quantiles: float | Sequence[float] = (0.1, 0.5, 0.9),
    survival: float | Sequence[float] = (),
    hazard: float | Sequence[float] = (),
    remaining_at: float | Sequence[float] = (),
    failures_within: float | Sequence[float] = (),
    at: Any = None,
    bounds: str = "two-sided",
    ci_prob: float = 0.89,
    model: Any = None,
) -> pd.DataFrame:
    """The distribution's mean and sd, and whatever else is asked for, in each cell.

    All describe the family itself: before trimming, censoring and contaminants. From a posterior each has a
    ``mean``, ``sd``, ``median`` and interval; from a mode, ``map``, ``lower`` and ``upper``. A fit with `cause`
    has rows for the whole ``system`` too, and a model with effects has the failures in ``all`` its cells.

    Parameters
    ----------
    quantiles : probabilities. The B10 life is the 0.1 quantile.
    survival, hazard : times. The survival is the reliability.
    remaining_at : ages, for the mean and the median of the life that is left to a unit which has reached each.
    failures_within : periods, for the failures to expect in each among the data's right-censored units.
    at : a data frame of predictors, in place of the cells of a `regression` or a `hierarchical` model.
    bounds : ``"lower"`` gives one-sided bounds on life, which are upper bounds on hazards and failures. A
        posterior's are then named ``lower89`` and ``upper89``.
    """
    one_sided = check_bounds(bounds, ci_prob)
    wanted = questions.asked(quantiles, survival, hazard, remaining_at, failures_within)
    tables = []
    for fitted in Result(result, model).with_cells():
        if one_sided and fitted.is_mode and not fitted.part("region"):
            raise ValueError("This mode has no intervals, and so no bounds. Fit it with its checks.")
        for some in subjects.of(fitted, at):
            if taken := {name: each for name, each in wanted.items() if some.takes(each)}:
                tables.append(table(some, taken, ci_prob, one_sided))
    return pd.concat(tables)


def check_bounds(bounds: str, ci_prob: float) -> bool:
    """Whether they are one-sided."""
    check_probability("ci_prob", ci_prob)
    if bounds not in ("two-sided", "lower"):
        raise ValueError(f'bounds must be "two-sided" or "lower", not {bounds!r}.')
    if bounds == "lower" and not ci_prob > 0.5:
        raise ValueError(f"A lower bound needs a ci_prob above 0.5, not {ci_prob}.")
    return bounds == "lower"


@np.errstate(all="ignore")
def table(
    some: subjects.Subjects,
    wanted: Mapping[str, Question],
    ci_prob: float,
    one_sided: bool,
    numbers: Any = None,
) -> pd.DataFrame:
    """For the subjects with these `numbers`, or all."""
    fitted, numbers = some.result, np.arange(len(some)) if numbers is None else numbers
    count, central, parts = len(numbers), 2 * ci_prob - 1 if one_sided else ci_prob, []
    for piece in subjects.pieces(numbers, fitted.draws.sizes["chain"] * fitted.draws.sizes["draw"]):
        values = np.stack([each.shown(some.answers(each, piece, some.drawn)) for each in wanted.values()], -1)
        parts.append({"map": values[0, 0]} if fitted.is_mode else _of_draws(values, central))
    columns = {name: np.concatenate([part[name] for part in parts]).ravel() for name in parts[0]}
    if fitted.part("region"):
        intervals = Intervals(fitted, central)
        ends = np.stack(
            [np.sort(each.shown(some.reach(each, intervals)), axis=0) for each in wanted.values()], -1
        )
        columns |= {"lower": ends[0, numbers].ravel(), "upper": ends[1, numbers].ravel()}
    longest = np.tile([each.longest for each in wanted.values()], count)
    only_bounded = np.repeat(some.only_bounded[numbers], len(wanted))
    leave_bounds(columns, longest, central, only_bounded | one_sided, only_bounded)
    names = dict(zip(interval_names(central), one_sided_names(ci_prob), strict=True)) if one_sided else {}
    labels = {name: each[numbers] for name, each in some.labels.items()}
    return pd.DataFrame(columns, index_of(labels, list(wanted), "quantity")).rename(columns=names)


def _of_draws(values: np.ndarray, ci_prob: float) -> dict[str, np.ndarray]:
    statistics = of_draws(values, ci_prob)
    squares = (values - statistics["mean"]) ** 2
    is_light = squares.max(axis=(0, 1)) <= _OF_ONE_DRAW * squares.sum(axis=(0, 1))
    is_light = (is_light & np.isfinite(statistics["sd"])) | (squares[..., 0, 0].size < _ENOUGH_DRAWS)
    return statistics | {name: np.where(is_light, statistics[name], np.nan) for name in ("mean", "sd")}


def one_sided_names(ci_prob: float) -> tuple[str, str]:
    return f"lower{100 * ci_prob:g}", f"upper{100 * ci_prob:g}"
