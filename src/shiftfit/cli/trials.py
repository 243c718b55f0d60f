"""From the command's files and flags to the trials that are fitted, with an account of every row."""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.cli import cells, reading

MOST_GROUPS = 1_000_000
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass
class Trials:
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    options: dict[str, Any] = field(default_factory=dict)  # of `fit`
    read: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def leave_out(self, where: Any, why: str) -> None:
        self.left_out[why] += int(np.sum(where))
        self.frame = self.frame[~np.asarray(where)]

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
    column, by = flags.column, [name.strip() for name in flags.by.split(",") if name.strip()]
    if column in (*by, *labels, *predictors):
        raise ValueError(f'"{column}" is the column of times, so it cannot also label or predict them.')
    conditions = _conditions(flags.keep)
    extras = [name for name in (flags.censored, flags.interval_end) if name]
    names = list(dict.fromkeys([column, *by, *labels, *predictors, *conditions, *extras]))
    trials = Trials()
    if len({path.resolve() for path in flags.files}) < len(flags.files):
        raise ValueError("A file is named twice, and its trials would count twice.")
    short = len({path.name for path in flags.files}) == len(flags.files)
    parts = [
        _one_file(path, path.name if short else str(path), names, conditions, flags, trials)
        for path in flags.files
    ]
    trials.frame = pd.concat(parts)
    if trials.frame.empty and conditions:
        raise ValueError(f"No row is left after --keep. {' '.join(trials.notes[:1])}".strip())
    trials.notes.clear()

    trials.leave_out(trials.frame[column].isna(), "with no time")
    if not flags.allow_nonpositive:
        trials.leave_out(
            trials.frame[column] <= 0,
            "with a time of zero or less, taken as no response (--allow-nonpositive keeps them)",
        )
    for name in dict.fromkeys([*by, *labels, *predictors]):
        trials.leave_out(trials.frame[name] == "", f'with nothing in "{name}"')
        trials.frame[name], notes = cells.as_labels(trials.frame[name], flags.case)
        trials.notes += notes
    for name in set(predictors) - set(labels):
        trials.frame[name] = _as_predictor(trials.frame[name])
    trials.options = {"column": column, "within": _window(flags.within), "interval_end": flags.interval_end}
    trials.options |= {
        "censored": flags.censored,
        "resolution": flags.resolution,
        "contaminants": flags.contaminants,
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
    names: list[str],
    conditions: dict[str, list[str]],
    flags: argparse.Namespace,
    trials: Trials,
) -> pd.DataFrame:
    table = reading.read(
        path, flags.column, {"tab": "\t", "\\t": "\t"}.get(flags.separator, flags.separator), flags.sheet
    )
    blank, totals = _blank_and_totals(table)
    if "file" not in map(reading.key, table.columns):
        table = table.assign(file=title)
    trials.read += len(table)
    trials.frame = pd.DataFrame(
        {name: table.iloc[:, reading.position(list(table.columns), name, path)] for name in names}
    )
    trials.leave_out(blank, "blank")
    trials.leave_out(totals[~blank], "with totals, at the foot of the table")
    for name, values in conditions.items():
        texts = cells.as_text(trials.frame[name])
        if not (wanted := cells.matching(texts, values, flags.case)).any() and len(texts):
            trials.notes.append(
                f'"{name}" has values such as {", ".join(each[:30] for each in texts.unique()[:6] if each)}.'
            )
        trials.leave_out(~wanted, f"without {name}={' or '.join(values)}")
    decimal = {"point": ".", "comma": ","}.get(flags.decimal)
    frame = pd.DataFrame(
        {
            name: cells.as_numbers(each, decimal, lambda row: f"row {row} of {path.name}")
            if name in (flags.column, flags.interval_end)
            else cells.as_text(each)
            for name, each in trials.frame.items()
        }
    )
    return frame.rename(index=lambda row: f"{row} of {title}") if len(flags.files) > 1 else frame


def _blank_and_totals(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    blank = np.ones(len(table), bool)
    for i in range(table.shape[1]):
        blank[blank] = cells.as_text(table.iloc[blank, i]) == ""
    totals = np.zeros(len(table), bool)
    for row in np.flatnonzero(~blank)[::-1][:3]:
        words = {
            i: word
            for i, cell in enumerate(table.iloc[row])
            if (word := reading.key(cell).rstrip(":")) in _TOTALS
        }
        # A condition may be called "sum", but then more than one trial has it.
        totals[row] = any(
            (cells.as_text(table.iloc[:, i]).str.lower().str.rstrip(":") == word).sum() == 1
            for i, word in words.items()
        )
        if not totals[row]:
            break
    return blank, totals


def _conditions(texts: Sequence[str]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f'--keep takes COLUMN=VALUE, not "{text}".')
        conditions.setdefault(name.strip(), []).append(value)
    return conditions


def _as_predictor(labels: pd.Series) -> pd.Series:
    """Numbers where every label is one, so that a formula can take them as continuous."""
    texts = labels.cat.categories.str.replace(",", ".")
    if not texts.str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?").all():
        return labels
    return pd.Series(pd.to_numeric(texts)[labels.cat.codes], labels.index)


def _check_censoring(flags: pd.Series) -> None:
    from shiftfit.distributions.options import KINDS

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
