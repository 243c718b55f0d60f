"""The columns that a command uses, from one file: as times, counts, statuses and text."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.cli import cells, gaps, reading, statuses
from shiftfit.cli.account import Trials
from shiftfit.cli.reading import headers
from shiftfit.data import tables
from shiftfit.declarations import presets

DECIMAL = {"point": ".", "comma": ","}
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
# Columns for why a row lacks a value and for its kind of censoring, under names that no flag can hold.
GAP, STATUS = "\0gap", "\0status"


def read(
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
    positions = {name: headers.position(list(table.columns), name, path) for name in [*used, *conditions]}
    trials.frame = pd.DataFrame({name: table.iloc[:, at] for name, at in positions.items()})
    trials.leave_out(blank, "blank")
    trials.leave_out(totals[~blank], "with totals, at the foot of the table")
    for name, values in conditions.items():
        column = trials.frame[name]
        if not (wanted := cells.matching(column, values, flags.case)).any() and len(column):
            texts = gaps.in_words(cells.as_text(column))
            examples = ", ".join(each[:30] for each in texts.unique()[:6] if each)
            hints.append(f'"{name}" has values such as {examples}.')
        trials.leave_out_by_cause(gaps.causes(column[~wanted]))
        trials.leave_out(~wanted[trials.frame.index], f"without {name}={' or '.join(values)}")
    frame = pd.DataFrame({GAP: pd.Series(index=trials.frame.index, dtype="str")})
    status = statuses.of_flags(flags)
    for name in used:
        gaps.refuse_errors(column := trials.frame[name], where)
        causes = gaps.causes(column)
        if status and name == status.column:
            frame[STATUS] = statuses.as_text(column, status, flags.case, trials.note)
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
            frame[GAP] = frame[GAP].fillna(causes)
    if presets.get(flags.preset).counts_units and not flags.counts:
        trials.note(tables.unnamed_counts(table, {}, [table.columns[at] for at in positions.values()]))
    return frame.rename(index=lambda row: f"{row} of {title}") if len(flags.files) > 1 else frame


def _times(
    column: pd.Series, title: str, where: cells.Where, flags: argparse.Namespace, trials: Trials
) -> pd.Series:
    if flags.interval_end:  # an open end may be spelled out
        open_end = r"\+?(inf(inity)?|∞)" if column.name == flags.interval_end else r"[-−](inf(inity)?|∞)"
        is_open = cells.as_text(column).str.fullmatch(open_end, case=False)
        column = column.astype(object).mask(is_open, None) if is_open.any() else column
    times, are_durations = cells.as_times(column, DECIMAL.get(flags.decimal), where)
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
    counts, are_durations = cells.as_times(plain, DECIMAL.get(flags.decimal), where)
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
