"""From the command's files and flags to the trials that are fitted."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shiftfit import waits
from shiftfit.cli import cells, one_file, statuses
from shiftfit.cli.account import Trials
from shiftfit.cli.one_file import DECIMAL, GAP, STATUS
from shiftfit.cli.statuses import Status
from shiftfit.data import codes, tally

MOST_GROUPS = 1_000_000  # whose table is some hundred megabytes of text


@waits.doing("Reading the data.")
def load(flags: argparse.Namespace, labels: Sequence[str] = (), predictors: Sequence[str] = ()) -> Trials:
    """Columns take the names that the user typed. `labels` and `predictors` are needed besides --by."""
    column, by = flags.column, [name.strip() for name in ",".join(flags.by).split(",") if name.strip()]
    if column in (*by, *labels, *predictors):
        raise ValueError(f'"{column}" is the column of times, so it cannot also label or predict them.')
    if flags.preset and flags.allow_nonpositive:
        raise ValueError("--allow-nonpositive cannot go with a preset, under which times are above 0.")
    conditions, status = _conditions(flags.keep), statuses.of_flags(flags)
    extras = filter(
        None, [status and status.column, flags.interval_end, flags.entry, flags.counts, flags.cause]
    )
    used = list(dict.fromkeys([column, *by, *labels, *predictors, *extras]))
    trials, hints = Trials(), list[str]()
    if len({path.resolve() for path in flags.files}) < len(flags.files):
        raise ValueError("A file is named twice, and its trials would count twice.")
    short = len({path.name for path in flags.files}) == len(flags.files)
    parts = [
        one_file.read(path, path.name if short else str(path), used, conditions, flags, trials, hints)
        for path in flags.files
    ]
    trials.frame = pd.concat(parts)
    if trials.frame.empty and conditions:
        raise ValueError(f"No row is left after --keep. {' '.join(hints[:1])}".strip())

    units = trials.frame[flags.counts].sum() if flags.counts else 0
    _leave_out_unusable_times(trials, flags, status)
    for name in dict.fromkeys([*by, *labels, *predictors]):
        trials.leave_out(
            trials.frame[name].isin(cells.MISSING_LABELS), f'with nothing, NA or null in "{name}"'
        )
    for name in dict.fromkeys([*by, *labels, *predictors]):
        texts = trials.frame[name]
        # A predictor of numbers is continuous, unless they have leading zeros.
        if (
            name in predictors
            and name not in labels
            and texts.str.fullmatch(r"(?!0\d)[-+.,\d][-+.,\deE ]*").all()
        ):
            values = cells.as_numbers(texts, DECIMAL.get(flags.decimal), lambda row: f"row {row}")
            trials.frame[name] = values if (values % 1).any() else values.astype(int)
        else:
            trials.frame[name], notes = cells.as_labels(texts, flags.case)
            trials.notes += notes
    trials.options = {"column": column, "preset": flags.preset} | _observation(trials, flags, status)
    if flags.counts and (lost := int(units - trials.frame[flags.counts].sum())):
        trials.note(f"The rows without a time or a label stood for {tally.counted(lost, 'unit')}.")
    if trials.frame.empty:
        raise ValueError(f"No row is left to fit. {' '.join(trials.account())}")
    if by and (count := trials.frame.groupby(by, observed=True).ngroups) > MOST_GROUPS:
        raise ValueError(f"--by gives {count:,} groups, and the limit is {MOST_GROUPS:,}.")
    trials.options["by"] = by
    return trials


def _conditions(texts: Sequence[str]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f'--keep takes COLUMN=VALUE, not "{text}".')
        conditions.setdefault(name.strip(), []).append(value)
    return conditions


def _leave_out_unusable_times(trials: Trials, flags: argparse.Namespace, status: Status | None) -> None:
    frame = trials.frame
    missing = frame[flags.column].isna()
    nonpositive = (frame[flags.column] <= 0) & (not flags.allow_nonpositive and flags.preset != "lifetimes")
    if flags.interval_end:  # an interval may well start at 0, or have no start
        missing &= ~np.isfinite(frame[flags.interval_end])
        nonpositive &= ~(frame[flags.interval_end] > 0)
    if status:
        running = codes.kinds_of(frame[STATUS], status.option, is_strict=False) == "right"
        running &= frame[flags.counts] != 0 if flags.counts else True
        for row in frame.index[running & (frame[flags.column].isna() | nonpositive)][:1]:
            raise ValueError(
                f"Row {row} is censored but has no time. Put the deadline there: leaving it out would bias the fit."
            )
    gap = trials.frame.pop(GAP)
    trials.leave_out_by_cause(gap.dropna())
    missing, nonpositive = missing[gap.isna()], nonpositive[gap.isna()]
    trials.leave_out(missing, "with no time")
    trials.leave_out(
        nonpositive[~missing],
        "with a time of zero or less, taken as no response (--allow-nonpositive keeps them)",
    )


def _observation(trials: Trials, flags: argparse.Namespace, status: Status | None) -> dict[str, Any]:
    """The options of `fit` that say how the times were observed."""
    if flags.counts:
        trials.leave_out(trials.frame[flags.counts] == 0, "with a count of 0")
        for row in trials.frame.index[trials.frame[flags.counts].isna()][:1]:
            raise ValueError(f'Row {row} has nothing in "{flags.counts}". Write 1 there for a single unit.')
    options = {name: getattr(flags, name) for name in ("interval_end", "entry", "counts", "resolution")}
    if status:
        texts = trials.frame[STATUS]
        trials.note(codes.check_direction(status.column, texts, status.option))
        trials.frame[STATUS] = codes.kinds_of(texts, status.option, rows=texts.index)
        options["censored"] = STATUS
    if flags.cause:
        causes = trials.frame[flags.cause]
        trials.frame[flags.cause], notes = cells.as_labels(
            causes.mask(causes.isin(cells.MISSING_LABELS), ""), flags.case
        )
        trials.notes += notes
        options["cause"] = flags.cause
    return options | {"within": _window(flags.within), "contaminants": flags.contaminants}


def _window(text: str | None) -> tuple[float | None, float | None] | None:
    if text is None:
        return None
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(","))
    except ValueError:
        raise ValueError(f'--within takes LOW,HIGH, as in 200,3000 or ,3000, not "{text}".') from None
    return low, high
