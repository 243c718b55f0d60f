"""From the command's files and flags to the trials that are fitted, with an account of every row."""

import argparse
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.cli import cells, gaps, reading
from shiftfit.cli.reading import headers
from shiftfit.cli.reading.special_cells import NOT_CALCULATED, Coded
from shiftfit.data.options import KINDS

MOST_GROUPS = 1_000_000  # whose table is some hundred megabytes of text
_DECIMAL = {"point": ".", "comma": ","}
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
# Labels that show a 0/1 column to mark events, and not censoring.
_CONTRARY_LABELS = {
    "none": "right|censor|suspen|alive|surviv",
    "right": "event|fail|dead|died|death|uncensor",
}
_GAP = "\0gap"  # a column for why a row lacks a value, under a name that no flag can hold


@dataclass
class Trials:
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    options: dict[str, Any] = field(default_factory=dict)  # of `fit`
    read: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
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
        if text not in self.notes:
            self.notes.append(text)

    def account(self) -> list[str]:
        times, left_out = self.frame[self.options["column"]], +self.left_out
        lines = [f"Read {self.read:,} rows, used {len(times):,} and left out {left_out.total():,}."]
        lines += [f"  {count:,} {why}" for why, count in left_out.items()]
        spread = [
            f"{times.name}: minimum {times.min():g}, median {times.median():g}, maximum {times.max():g}."
        ]
        return lines + self.notes[:10] + spread * (len(times) > 0)


def load(flags: argparse.Namespace, labels: Sequence[str] = (), predictors: Sequence[str] = ()) -> Trials:
    """Columns take the names that the user typed. `labels` and `predictors` are needed besides --by."""
    column, by = flags.column, [name.strip() for name in ",".join(flags.by).split(",") if name.strip()]
    if column in (*by, *labels, *predictors):
        raise ValueError(f'"{column}" is the column of times, so it cannot also label or predict them.')
    if flags.preset and flags.allow_nonpositive:
        raise ValueError("--allow-nonpositive cannot go with a preset, under which times are above 0.")
    conditions = _conditions(flags.keep)
    extras = [name for name in (flags.censored, flags.interval_end) if name]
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

    _leave_out_unusable_times(trials, flags)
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
    trials.options = {"column": column, "within": _window(flags.within), "interval_end": flags.interval_end}
    trials.options |= {
        "censored": flags.censored,
        "resolution": flags.resolution,
        "contaminants": flags.contaminants,
        "preset": flags.preset,
    }
    if flags.censored:
        _check_censoring(trials.frame[flags.censored])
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
    for name in used:
        gaps.refuse_errors(column := trials.frame[name], where)
        causes = gaps.causes(column)
        if name in (flags.column, flags.interval_end):
            frame[name] = _times(column, title, where, flags, trials)
        else:
            frame[name] = _censoring(column, trials) if name == flags.censored else cells.as_text(column)
        if name == flags.interval_end:  # a row needs no end
            for cause in causes.unique():
                trials.note(f"Rows {cause} were read as having nothing there.")
        else:
            frame[_GAP] = frame[_GAP].fillna(causes)
    return frame.rename(index=lambda row: f"{row} of {title}") if len(flags.files) > 1 else frame


def _times(
    column: pd.Series, title: str, where: cells.Where, flags: argparse.Namespace, trials: Trials
) -> pd.Series:
    times, are_durations = cells.as_times(column, _DECIMAL.get(flags.decimal), where)
    if are_durations:
        trials.note(f'"{column.name}" holds durations, which were read as hours.')
    if cells.have_units(times).any():
        (seen := trials.written_as_durations).setdefault(are_durations, f'"{column.name}" of {title}')
        if len(seen) > 1:
            raise ValueError(
                f"{seen[True]} holds durations, but {seen[False]} holds numbers. Write all times in one way."
            )
    return times


def _censoring(column: pd.Series, trials: Trials) -> pd.Series:
    """SPSS's labels where they all name a kind of censoring, and otherwise its codes."""
    coded = [cell for cell in dict.fromkeys(cells.of_kind(column, Coded)) if not cell.missing_as]
    if all(str(cell.label).lower() in KINDS for cell in coded):
        return cells.as_text(column)
    for cell in coded:
        kind = KINDS.get(str(cell.code).lower())
        if kind in _CONTRARY_LABELS and re.match(_CONTRARY_LABELS[kind], str(cell.label), re.I):
            raise ValueError(
                f'In "{column.name}", "{cell.label}" has the code {int(kind == "right")}, but --censored takes 1 for a '
                "censored row and 0 for an event. Recode the column."
            )
        if kind == "right":
            trials.note(f'In "{column.name}", "{cell.label}" has the code 1, and was read as right-censored.')
    return cells.as_text(cells.as_codes(column))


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


def _leave_out_unusable_times(trials: Trials, flags: argparse.Namespace) -> None:
    frame = trials.frame
    missing, nonpositive = (
        frame[flags.column].isna(),
        (frame[flags.column] <= 0) & (not flags.allow_nonpositive and flags.preset != "lifetimes"),
    )
    if flags.interval_end:  # an interval may well start at 0
        nonpositive &= ~(frame[flags.interval_end] > 0)
    if flags.censored:
        running = frame[flags.censored].str.lower().map(KINDS) == "right"
        for row in frame.index[running & (missing | nonpositive)][:1]:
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


def _check_censoring(flags: pd.Series) -> None:
    for row in flags.index[~flags.str.lower().isin(KINDS)][:1]:
        raise ValueError(
            f'Column "{flags.name}" has "{flags[row]}" in row {row}. It takes 1 or 0, or none, right, left or interval.'
        )


def _window(text: str | None) -> tuple[float | None, float | None] | None:
    if text is None:
        return None
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(","))
    except ValueError:
        raise ValueError(f'--within takes LOW,HIGH, as in 200,3000 or ,3000, not "{text}".') from None
    return low, high
