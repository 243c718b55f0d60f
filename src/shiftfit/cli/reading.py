"""A lab's file as a table of text. Rows keep the numbers that a spreadsheet shows."""

import csv
import difflib
import io
import json
import unicodedata
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd

MOST_BYTES, MOST_ROWS = 2_000_000_000, 20_000_000
_HEADER_WITHIN = 200  # rows
_SEPARATORS = ["\t", ";", ",", "|", " "]
_SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods"}


def read(path: Path, column: str, separator: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """`column` is one that the table must have, by which its header is found."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    _check_size(path, path.stat().st_size, MOST_BYTES, "bytes")
    suffix = path.suffix.lower()
    try:
        if suffix in _SPREADSHEETS:
            table = _spreadsheet(path, column, sheet)
        elif suffix in (".parquet", ".pq"):
            import pyarrow.parquet

            _check_size(path, pyarrow.parquet.read_metadata(path).num_rows, MOST_ROWS, "rows")
            table = pd.read_parquet(path, dtype_backend="pyarrow")
            table = _numbered(table.reset_index(drop=not any(table.index.names)))
        elif suffix in (".sav", ".zsav"):
            table = _numbered(pd.read_spss(path))
        elif suffix in (".json", ".jsonl", ".ndjson"):
            table = _numbered(_records(_text(path)))
        else:
            table = _delimited(path, column, separator)
    except _Refusal:
        raise
    except Exception as error:  # each library has errors of its own
        raise ValueError(f"{path.name} cannot be read as {suffix or 'text'}: {error}") from error
    _check_size(path, len(table), MOST_ROWS, "rows")
    return table


class _Refusal(ValueError):
    pass


def key(name: Any) -> str:
    """What is left of a name when letter case, width and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def position(names: Sequence[Any], name: str, path: Path) -> int:
    """Which of a file's columns the user means."""
    found = [i for i, each in enumerate(names) if str(each).strip() == name.strip()]
    found = found or [i for i, each in enumerate(names) if key(each) == key(name)]
    if len(found) > 1:
        raise _Refusal(
            f'{path.name} has {len(found)} columns called "{name}". Rename one, or type its exact letter case.'
        )
    if not found:
        spelled = {key(each): str(each).strip() for each in names if key(each)}
        near = [each for each in spelled if key(name) in each] + difflib.get_close_matches(
            key(name), spelled, cutoff=0.5
        )
        quoted = [f'"{spelled[each][:60]}"' for each in dict.fromkeys(near or spelled)]
        advice = (
            f"Did you mean {' or '.join(quoted[:3])}?"
            if near
            else f"It has {', '.join(quoted[:12]) or 'no columns'}."
        )
        raise _Refusal(f'Column "{name}" is not in {path.name}. {advice}')
    return found[0]


def _check_size(path: Path, size: int, most: int, unit: str) -> None:
    if size > most:
        raise _Refusal(f"{path.name} has {size:,} {unit}, and the limit is {most:,}.")
    if size == 0:
        raise _Refusal(f"{path.name} is empty: it has no {unit}.")


def _text(path: Path) -> str:
    found = charset_normalizer.from_path(
        path, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=1
    ).best()
    if found is None:
        raise _Refusal(f"{path.name} is not text. Save it as UTF-8, or give it the extension of its format.")
    return str(found)


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _records(text: str) -> pd.DataFrame:
    """A list of records, one record a line, or an object that holds one such list."""
    first, end = json.JSONDecoder().raw_decode(text := text.strip())
    records = first if end == len(text) else [json.loads(line) for line in text.split("\n") if line.strip()]
    if isinstance(records, dict):
        lists = [
            each for each in records.values() if isinstance(each, list) and each and isinstance(each[0], dict)
        ]
        records = lists[0] if len(lists) == 1 else records
    return pd.DataFrame(records, dtype=object)


def _width(row: Sequence[Any]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if str(cell).strip()), default=0)


def _header_row(rows: Sequence[Sequence[Any]], column: str) -> int | None:
    """The fullest row that names the column, as a title or a note above the table may name it too."""
    naming = [i for i, row in enumerate(rows) if key(column) in map(key, row)]
    return max(naming, key=lambda i: sum(bool(str(cell).strip()) for cell in rows[i]), default=None)


def _likely_header(rows: Sequence[Sequence[Any]]) -> Sequence[Any]:
    return max(
        rows, key=lambda row: len({cell for cell in row if str(cell).strip()[:1].isalpha()}), default=[]
    )


def _delimited(path: Path, column: str, separator: str | None) -> pd.DataFrame:
    text = _text(path).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    _check_size(path, text.count("\n") + bool(text), 2 * MOST_ROWS, "lines")
    csv.field_size_limit(MOST_BYTES)
    stream, tried = io.StringIO(text), {}
    for each in [separator] if separator else _SEPARATORS:
        stream.seek(0)
        tried[each] = list(islice(csv.reader(stream, delimiter=each, skipinitialspace=True), _HEADER_WITHIN))
    headers = {each: row for each, rows in tried.items() if (row := _header_row(rows, column)) is not None}
    if (
        len(headers) > 1
        and " " in headers
        and any(_width(tried[each][row]) > 1 for each, row in headers.items() if each != " ")
    ):
        del headers[" "]
    if not headers:
        likely = [_likely_header(rows) for each, rows in tried.items() if each != " " or separator]
        position(max(likely, key=len), column, path)
    separator = max(headers, key=lambda each: _width(tried[each][headers[each]]))
    skipped, stream = headers[separator], io.StringIO(text)
    next(islice(csv.reader(stream, delimiter=separator, skipinitialspace=True), skipped, skipped), None)
    names = range(max(map(len, tried[separator][skipped:])) + 8)  # spare columns catch rows that are too long
    cells = pd.read_csv(
        stream,
        sep=separator,
        names=names,
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    table = _below_header(cells, skipped + 1)
    width = _width(list(table.columns))
    for row in table.index[(table.iloc[:, width:].apply(lambda spare: spare.str.strip()) != "").any(axis=1)][
        :1
    ]:
        raise _Refusal(
            f'Row {row} of {path.name} has more cells than its header. Is there a "{separator}" inside a value, '
            "such as a decimal comma? Quote the value, or name the separator with --separator."
        )
    return table.iloc[:, :width]


def _below_header(cells: pd.DataFrame, header_number: int) -> pd.DataFrame:
    return (
        cells.iloc[1:]
        .set_axis(list(cells.iloc[0]), axis=1)
        .set_axis(pd.RangeIndex(len(cells) - 1) + header_number + 1)
    )


def _spreadsheet(path: Path, column: str, sheet: str | None) -> pd.DataFrame:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_size(
                path, sum(part.file_size for part in archive.infolist()), MOST_BYTES, "bytes unpacked"
            )
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    chosen = {name: cells for name, cells in sheets.items() if sheet is None or key(name) == key(sheet)}
    if not chosen:
        raise _Refusal(f'{path.name} has no sheet "{sheet}". It has: {", ".join(sheets)}.')
    tops = {name: cells.head(_HEADER_WITHIN).values.tolist() for name, cells in chosen.items()}
    headers = {name: row for name, rows in tops.items() if (row := _header_row(rows, column)) is not None}
    if not headers:
        position([cell for rows in tops.values() for cell in _likely_header(rows)], column, path)
    if len(headers) > 1:
        raise _Refusal(
            f'Several sheets of {path.name} have "{column}": {", ".join(headers)}. Choose one with --sheet.'
        )
    [(name, row)] = headers.items()
    return _below_header(chosen[name].iloc[row:], row + 1)
