"""What people report of a fitted distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shiftfit.messages import check_probability
from shiftfit.results import questions, subjects
from shiftfit.results.intervals import Intervals
from shiftfit.results.questions import Question
from shiftfit.results.reader import Result
from shiftfit.results.summary import index_of, interval_names, leave_bounds, of_draws

_VALUES_AT_ONCE = 500_000  # 4 MB for each step of a formula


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
    has rows for the whole ``system`` too.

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
    return pd.concat(
        table(fitted, some, wanted, ci_prob, one_sided)
        for fitted in Result(result, model).with_cells()
        for some in subjects.of(fitted, at)
    )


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
    fitted: Result,
    some: subjects.Subjects,
    wanted: Mapping[str, Question],
    ci_prob: float,
    one_sided: bool,
    numbers: Any = None,
) -> pd.DataFrame:
    """For the subjects with these `numbers`, or all."""
    numbers = np.arange(len(some.only_bounded)) if numbers is None else numbers
    count, central = len(numbers), 2 * ci_prob - 1 if one_sided else ci_prob
    size, parts = fitted.draws.sizes["chain"] * fitted.draws.sizes["draw"] * count, []
    for piece in np.array_split(numbers, min(count, 1 + size // _VALUES_AT_ONCE)):
        values = np.stack([each.shown(some.answers(each, piece)) for each in wanted.values()], -1)
        parts.append({"map": values[0, 0]} if fitted.is_mode else of_draws(values, central))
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


def one_sided_names(ci_prob: float) -> tuple[str, str]:
    return f"lower{100 * ci_prob:g}", f"upper{100 * ci_prob:g}"
