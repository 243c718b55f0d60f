"""A lab's file as a table of cells. Rows keep the numbers that a spreadsheet shows."""

from pathlib import Path

import pandas as pd

from shiftfit.cli.reading import delimited, eprime, limits, parquet, records, spreadsheet, spss
from shiftfit.cli.reading.limits import Refusal


def read(path: Path, column: str, separator: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """`column` is one that the table must have, by which its header is found."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    limits.check_bytes(path, path.stat().st_size)
    eprime.refuse_raw_file(path)
    suffix = path.suffix.lower()
    try:
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            table = spreadsheet.read(path, column, sheet)
        elif suffix in (".parquet", ".pq"):
            table = _numbered(parquet.read(path))
        elif suffix in (".sav", ".zsav"):
            table = _numbered(spss.read(path))
        elif suffix in (".json", ".jsonl", ".ndjson"):
            table = _numbered(records.read(path))
        else:
            table = delimited.read(path, column, separator)
    except Refusal:
        raise
    except Exception as error:  # each library has errors of its own
        raise ValueError(f"{path.name} cannot be read as {suffix or 'text'}: {error}") from error
    limits.check_rows(path, len(table))
    if len(table) == 0:
        raise ValueError(f"{path.name} is empty: it has no rows.")
    return table


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
