"""SPSS files, with their value labels and user-missing codes."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from shiftfit.cli.reading import limits
from shiftfit.cli.reading.special_cells import Coded

_DURATION_FORMATS = ("TIME", "DTIME", "MTIME")


def read(path: Path) -> pd.DataFrame:
    import pyreadstat

    # A file need not state its number of rows.
    limits.check_rows(path, pyreadstat.read_sav(path, metadataonly=True)[1].number_rows or 0)
    table, about = pyreadstat.read_sav(path, user_missing=True, row_limit=limits.MOST_ROWS + 1)
    limits.check_rows(path, len(table))
    formats = about.original_variable_types
    durations = [name for name in table if (formats[name] or "").startswith(_DURATION_FORMATS)]
    if durations:  # pyreadstat makes them times of day, and drops the whole days
        table[durations] = pyreadstat.read_sav(
            path, user_missing=True, usecols=durations, disable_datetime_conversion=True
        )[0]
    for name in table:
        labels, missing = about.variable_value_labels.get(name, {}), about.missing_ranges.get(name, [])
        if labels or missing or name in durations:
            table[name] = _coded(table[name], labels, missing, name in durations)
    return table


def _coded(codes: pd.Series, labels: dict[Any, str], missing: list[Any], are_seconds: bool) -> pd.Series:
    label_texts = set(labels.values())

    def cell(code: Any) -> Any:
        value = str(timedelta(seconds=code)).zfill(len("00:00:00")) if are_seconds else code
        label = labels.get(code)
        missing_as = _missing_as(code, label, missing)
        if label is None and missing_as is None:
            return value
        return Coded(value, label, missing_as, _spelled(code) in label_texts)

    return codes.astype(object).map({code: cell(code) for code in codes.dropna().unique()}).astype(object)


def _missing_as(code: Any, label: str | None, missing: list[dict[str, Any]]) -> str | None:
    for span in missing:
        if span["lo"] <= code <= span["hi"]:
            if label:
                return f'the user-missing code {_spelled(code)} ("{label}")'
            if span["lo"] == span["hi"]:
                return f"the user-missing code {_spelled(code)}"
            return f"a user-missing code from {_spelled(span['lo'])} to {_spelled(span['hi'])}"
    return None


def _spelled(code: Any) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"
