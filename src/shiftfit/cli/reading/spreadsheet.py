"""A workbook's sheet that has the column."""

import zipfile
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineSheet, CellError, SheetTypeEnum, load_workbook

from shiftfit.cli.reading import headers, limits, ods, xlsx
from shiftfit.cli.reading.limits import Refusal
from shiftfit.cli.reading.special_cells import Merged


def read(path: Path, column: str, sheet_name: str | None) -> pd.DataFrame:
    parts = []
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            limits.check_bytes(path, sum(part.file_size for part in archive.infolist()), "bytes unpacked")
            parts = archive.namelist()
    is_ods = "content.xml" in parts
    copy = xlsx.prepared(path) if parts and not is_ods else None
    # Given a path, calamine would trust the extension.
    with copy or path.open("rb") as file, load_workbook(file) as book:
        names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        chosen = [
            name for name in names if sheet_name is None or headers.key(name) == headers.key(sheet_name)
        ]
        if not chosen:
            raise Refusal(f'{path.name} has no sheet "{sheet_name}". It has: {", ".join(names)}.')
        sheets = [book.get_sheet_by_name(name, load_merged_cells=not is_ods) for name in chosen]
    sheet, above = _with_column(sheets, column, path)
    limits.check_rows(path, sheet.total_height - above)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in (
        ods.merged_ranges(path, sheet.name) if is_ods else sheet.merged_cell_ranges
    ):
        _fill_down(rows, left, top, bottom, above)
    header = [_plain(cell) for cell in rows[above]]
    kept = headers.columns_to_read(header)
    table = pd.DataFrame({i: [_plain(row[i]) for row in rows[above + 1 :]] for i in kept}, dtype=object)
    return table.set_axis([header[i] for i in kept], axis=1).set_axis(pd.RangeIndex(above + 2, len(rows) + 1))


def _with_column(sheets: list[CalamineSheet], column: str, path: Path) -> tuple[CalamineSheet, int]:
    """The sheet, and the number of rows above its header."""
    tops = [
        [
            list(map(_plain, row))
            for row in sheet.to_python(skip_empty_area=False, nrows=headers.HEADER_WITHIN)
        ]
        for sheet in sheets
    ]
    having = [
        (sheet, row)
        for sheet, rows in zip(sheets, tops, strict=True)
        if (row := headers.header_row(rows, column)) is not None
    ]
    if not having:
        headers.position([cell for rows in tops for cell in headers.likely_header(rows)], column, path)
    if len(having) > 1:
        names = ", ".join(sheet.name for sheet, _ in having)
        raise Refusal(f'Several sheets of {path.name} have "{column}": {names}. Choose one with --sheet.')
    return having[0]


def _plain(cell: Any) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _fill_down(rows: list[list[Any]], column: int, top: int, bottom: int, header_at: int) -> None:
    """Gives a merged cell's value to its other rows."""
    if top >= len(rows) or column >= len(rows[top]) or (value := _plain(rows[top][column])) == "":
        return
    if top > header_at:
        for row in rows[top + 1 : bottom + 1]:
            if row[column] == "":
                row[column] = Merged(value)
    elif bottom >= header_at:  # a name in a header of several rows
        rows[header_at][column] = value
