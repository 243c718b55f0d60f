"""From the command's files and flags to the trials that are fitted, with an account of every row."""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.cli import cells, gaps, reading, statuses
from shiftfit.cli.reading import headers
from shiftfit.cli.reading.special_cells import NOT_CALCULATED
from shiftfit.cli.statuses import Status
from shiftfit.data import codes, tables
from shiftfit.declarations import presets

MOST_GROUPS = 1_000_000  # whose table is some hundred megabytes of text
_DECIMAL = {"point": ".", "comma": ","}
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
# Columns for why a row lacks a value and for its kind of censoring, under names that no flag can hold.
_GAP, _STATUS = "\0gap", "\0status"


@dataclass
class Trials:
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    options: dict[str, Any] = field(default_factory=dict)  # of `fit`
    read: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    tally: str = ""  # of events and censored units, once they are fitted
    # A column that was read as durations (True), and one that was read as numbers.
    written_as_durations: dict[bool, str] = field(default_factory=dict)

    def leave_out(self, where: Any, why: str) -> None:
        self.left_out[why] += int(np.sum(where))
        self.frame = self.frame[~np.asarray(where)]

    def leave_out_by_cause(self, causes: pd.Series) -> None:
        """`causes` has one for each row that goes."""
        self.left_out.update(causes.tolist())
        self.frame = self.frame.drop(causes.index)

    def note(self, text: str) -> None:
        if text and text not in self.notes:
            self.notes.append(text)

    def account(self) -> list[str]:
        times, left_out = self.frame[self.options["column"]], +self.left_out
        lines = [f"Read {self.read:,} rows, used {len(times):,} and left out {left_out.total():,}."]
        lines += [f"  {count:,} {why}" for why, count in left_out.items()]
        middle = f" median {times.median():g}," * (not self.options["counts"])
        spread = f"{times.name}: minimum {times.min():g},{middle} maximum {times.max():g}."
        return lines + list(filter(None, [self.tally, *self.notes[:10], spread * (len(times) > 0)]))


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
        _one_file(path, path.name if short else str(path), used, conditions, flags, trials, hints)
        for path in flags.files
    ]
    trials.frame = pd.concat(parts)
    if trials.frame.empty and conditions:
        raise ValueError(f"No row is left after --keep. {' '.join(hints[:1])}".strip())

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
            values = cells.as_numbers(texts, _DECIMAL.get(flags.decimal), lambda row: f"row {row}")
            trials.frame[name] = values if (values % 1).any() else values.astype(int)
        else:
            trials.frame[name], notes = cells.as_labels(texts, flags.case)
            trials.notes += notes
    trials.options = {"column": column, "preset": flags.preset} | _observation(trials, flags, status)
    if trials.frame.empty:
        raise ValueError(f"No row is left to fit. {' '.join(trials.account())}")
    if by and (count := trials.frame.groupby(by, observed=True).ngroups) > MOST_GROUPS:
        raise ValueError(f"--by gives {count:,} groups, and the limit is {MOST_GROUPS:,}.")
    trials.options["by"] = by
    return trials


def _one_file(
    path: Path,
    title: str,
    used: list[str],
    conditions: dict[str, list[str]],
    flags: argparse.Namespace,
    trials: Trials,
    hints: list[str],
) -> pd.DataFrame:
    """The `used` columns of the rows that meet the conditions. `hints` gains what to say if none does."""

    def where(row: Any) -> str:
        return f"row {row} of {path.name}"

    table = reading.read(
        path, flags.column, {"tab": "\t", "\\t": "\t"}.get(flags.separator, flags.separator), flags.sheet
    )
    blank, totals = _blank_and_totals(
        table, table.iloc[:, headers.position(list(table.columns), flags.column, path)]
    )
    if "file" not in map(headers.key, table.columns):
        table = table.assign(file=title)
    trials.read += len(table)
    trials.frame = pd.DataFrame(
        {
            name: table.iloc[:, headers.position(list(table.columns), name, path)]
            for name in [*used, *conditions]
        }
    )
    trials.leave_out(blank, "blank")
    trials.leave_out(totals[~blank], "with totals, at the foot of the table")
    for name, values in conditions.items():
        column = trials.frame[name]
        if not (wanted := cells.matching(column, values, flags.case)).any() and len(column):
            texts = cells.as_text(column).replace(NOT_CALCULATED, "a formula with no stored value")
            examples = ", ".join(each[:30] for each in texts.unique()[:6] if each)
            hints.append(f'"{name}" has values such as {examples}.')
        trials.leave_out_by_cause(gaps.causes(column[~wanted]))
        trials.leave_out(~wanted[trials.frame.index], f"without {name}={' or '.join(values)}")
    frame = pd.DataFrame({_GAP: pd.Series(index=trials.frame.index, dtype="str")})
    status = statuses.of_flags(flags)
    for name in used:
        gaps.refuse_errors(column := trials.frame[name], where)
        causes = gaps.causes(column)
        if status and name == status.column:
            frame[_STATUS] = statuses.as_text(column, status, flags.case, trials.note)
        if name in (flags.column, flags.interval_end, flags.entry):
            frame[name] = _times(column, title, where, flags, trials)
        else:
            frame[name] = _counts(column, where, flags) if name == flags.counts else cells.as_text(column)
        if name in (flags.interval_end, flags.entry, flags.cause) or (
            flags.interval_end and name == flags.column
        ):
            for cause in causes.unique():  # a row can do without these
                trials.note(f"Rows {cause} were read as having nothing there.")
        else:
            frame[_GAP] = frame[_GAP].fillna(causes)
    if presets.get(flags.preset).counts_units and not flags.counts:
        named = [
            table.columns[headers.position(list(table.columns), name, path)] for name in [*used, *conditions]
        ]
        trials.note(tables.unnamed_counts(table, {}, named))
    return frame.rename(index=lambda row: f"{row} of {title}") if len(flags.files) > 1 else frame


def _times(
    column: pd.Series, title: str, where: cells.Where, flags: argparse.Namespace, trials: Trials
) -> pd.Series:
    if flags.interval_end:  # an open end may be spelled out
        open_end = r"\+?(inf(inity)?|∞)" if column.name == flags.interval_end else r"[-−](inf(inity)?|∞)"
        is_open = cells.as_text(column).str.fullmatch(open_end, case=False)
        column = column.astype(object).mask(is_open, None) if is_open.any() else column
    times, are_durations = cells.as_times(column, _DECIMAL.get(flags.decimal), where)
    if are_durations:
        trials.note(f'"{column.name}" holds durations, which were read as hours.')
    if cells.have_units(times).any():
        (seen := trials.written_as_durations).setdefault(are_durations, f'"{column.name}" of {title}')
        if len(seen) > 1:
            raise ValueError(
                f"{seen[True]} holds durations, but {seen[False]} holds numbers. Write all times in one way."
            )
    return times.mask(is_open, np.inf) if column.name == flags.interval_end else times


def _counts(column: pd.Series, where: cells.Where, flags: argparse.Namespace) -> pd.Series:
    """Counts are whole, so the mark in 4,128 is not decimal."""
    texts = cells.as_text(column)
    is_grouped = texts.str.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+") & ~texts.str.fullmatch(r"\d+[.,]000")
    plain = column.astype(object).mask(is_grouped, texts.str.replace("[.,]", "", regex=True))
    counts, are_durations = cells.as_times(plain, _DECIMAL.get(flags.decimal), where)
    for row in counts.index[(counts < 0) | (counts % 1 > 0) | (are_durations & counts.notna())][:1]:
        raise ValueError(
            f'Column "{column.name}" has "{texts[row]}" in {where(row)}, which is no count of units.'
        )
    return counts


def _blank_and_totals(table: pd.DataFrame, times: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    blank = np.ones(len(table), bool)
    for i in range(table.shape[1]):
        blank[blank] = cells.as_text(table.iloc[blank, i]) == ""
    totals, filled = np.zeros(len(table), bool), np.flatnonzero(~blank)
    foot = [
        row
        for row in filled[-3:]
        if {headers.key(text).rstrip(":") for text in cells.as_text(table.iloc[row])} & _TOTALS
    ]
    if foot and foot[0] > filled[0]:
        # A stimulus may be the word "mean". A row of totals also holds the total, or lacks what trials have.
        numbers = pd.to_numeric(
            cells.as_text(cells.as_codes(times)).str.replace(",", "."), errors="coerce"
        ).to_numpy(float, na_value=np.nan)
        above = numbers[: foot[0]][~np.isnan(numbers[: foot[0]])]
        fewest = min((cells.as_text(table.iloc[row]) != "").sum() for row in filled[filled < foot[0]][-20:])
        for row in foot:
            summarises = (
                len(above) > 1 and np.isclose(numbers[row], [above.sum(), above.mean()], rtol=1e-3).any()
            )
            totals[row] = summarises or (cells.as_text(table.iloc[row]) != "").sum() < fewest
    return blank, totals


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
        running = codes.kinds_of(frame[_STATUS], status.option, is_strict=False) == "right"
        running &= frame[flags.counts] != 0 if flags.counts else True
        for row in frame.index[running & (frame[flags.column].isna() | nonpositive)][:1]:
            raise ValueError(
                f"Row {row} is censored but has no time. Put the deadline there: leaving it out would bias the fit."
            )
    gap = trials.frame.pop(_GAP)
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
        texts = trials.frame[_STATUS]
        trials.note(codes.check_direction(status.column, texts, status.option))
        trials.frame[_STATUS] = codes.kinds_of(texts, status.option, rows=texts.index)
        options["censored"] = _STATUS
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
