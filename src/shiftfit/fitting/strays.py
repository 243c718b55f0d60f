"""The rule for strays: values at either end that the family explains far worse than a few contaminants would."""

from typing import NamedTuple

import numpy as np

from shiftfit import families
from shiftfit.data import outlying, ties
from shiftfit.data.groups import Groups
from shiftfit.fitting import reference
from shiftfit.fitting.solving import Run
from shiftfit.results.fitted_laws import evaluate, of_each_value
from shiftfit.results.writer import Arrays

# Allowing for strays must gain this in log likelihood, and the second over the number of events. Clean samples of any
# family do so at most about once in 100 times.
_GAIN, _IN_SMALL_SAMPLES = 4.0, 35.0
_HELD_DOWN = 1 / 3  # of the way from the shift to the median: a smaller move is a misfit at the leading edge


class Strays(NamedTuple):
    early: np.ndarray  # for each value
    late: np.ndarray
    holding_down: np.ndarray  # the early ones of the groups whose shift they move far
    shift: np.ndarray  # for each group that has early ones: with them, and without
    without: Arrays  # all of its parameters without them


def find(
    groups: Groups,
    family: str,
    run: Run,
    early_in: np.ndarray,
    late_in: np.ndarray,
    caution: float = 0.0,
    whole: Arrays | None = None,
) -> Strays:
    """`early_in` and `late_in` say in which groups to look.

    `caution` adds to the gain that is needed. `whole` is the reference fit, if that is at hand.
    """
    early, late = outlying.suspects(groups)
    early_in = early_in & groups.any(early)
    late_in = (late_in | early_in) & groups.any(late)  # a lapse would hide the guesses
    names, shift = families.get(family).LABELS, families.shift_name(families.get(family))
    without = {name: np.full(len(groups), np.nan) for name in names}
    marks = np.zeros((3, len(early)), bool)
    strays = Strays(marks[0], marks[1], marks[2], np.full((2, len(groups)), np.nan), without)
    if not (members := early_in | late_in).any():
        return strays
    rows, some = np.flatnonzero(groups.spread(members)), groups.subset(members)
    early, late, early_in, late_in = early[rows], late[rows], early_in[members], late_in[members]

    timely = some.keeping(~late)
    whole = {name: whole[name][members] for name in names} if whole else reference.fit(some, family, run)
    trimmed = reference.fit(timely, family, run, late_in)
    strays.late[rows] = late & _are_strays(some, family, whole, trimmed, late, caution)
    trimmed = {name: np.where(late_in, trimmed[name], whole[name]) for name in whole}
    core = reference.fit(some.keeping(~late & ~early), family, run, early_in)
    strays.early[rows[~late]] = early[~late] & _are_strays(
        timely, family, trimmed, core, early[~late], caution
    )
    for name in names:
        without[name][members] = core[name]
    strays.shift[:, members] = trimmed[shift], core[shift]
    events = some.events / some.units  # under censoring, the median of these
    to_median = evaluate(family, "quantile", events / 2, core) - core[shift]
    strays.holding_down[rows] = strays.early[rows] & some.spread(
        abs(core[shift] - trimmed[shift]) > _HELD_DOWN * to_median
    )
    return strays


def _are_strays(
    groups: Groups, family: str, plain: Arrays, without: Arrays, suspects: np.ndarray, caution: float
) -> np.ndarray:
    """True for each value that is more likely stray than not, where allowing for strays gains enough."""
    if (steps := ties.steps(groups)).any():
        groups = groups.adding(resolution=groups.spread(steps))
    values, share = groups.columns["value"], groups.total(suspects) / groups.units
    ends = (
        groups.reduce(np.minimum, values),
        groups.reduce(np.maximum, np.where(suspects, groups.limits, values)),
    )
    mixed = groups.adding(floor=groups.spread(ends[0]), ceiling=groups.spread(ends[1]))
    allowing = of_each_value(family, "log_likelihood", mixed, without | {"contaminants": share})
    with np.errstate(invalid="ignore", divide="ignore"):
        gained = groups.total(allowing - of_each_value(family, "log_likelihood", groups, plain))
        needed = _GAIN + caution + _IN_SMALL_SAMPLES / groups.events
        return groups.spread(gained > needed) & (
            of_each_value(family, "log_likelihood", groups, without) < allowing - np.log(2)
        )
