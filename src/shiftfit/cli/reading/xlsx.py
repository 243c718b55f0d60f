"""Two changes to an Excel workbook before calamine reads it.

calamine gives a formula without a value as an empty cell, and it takes memory for the whole rectangle
around a sheet's cells. The XML is searched, as parsing it in Python would take many times as long.
"""

import io
import re
import zipfile
from itertools import product
from pathlib import Path
from string import ascii_uppercase

from shiftfit.cli.reading.special_cells import NOT_CALCULATED

_COLUMNS = [bytes(name) for size in (1, 2, 3) for name in product(ascii_uppercase.encode(), repeat=size)]
_MOST_EMPTY_COLUMNS = 26
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_FORMULA_CELL = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)c\b(?P<attributes>[^>]*)(?<!/)>\s*"
    rb"<(?P=prefix)f\b[^>]*(?:/>|>[^<]*</(?P=prefix)f>)\s*"
    rb"(?P<stored><(?P=prefix)v\s*/>|<(?P=prefix)v>(?P<value>0?)</(?P=prefix)v>)?\s*</(?P=prefix)c>"
)
_FILLED_COLUMN = re.compile(rb' r="([A-Z]{1,3})\d+"[^>]*(?<!/)>')
_CELL_WITHOUT_ADDRESS = re.compile(rb'<(?:\w+:)?c(?=[\s>/])(?![^>]* r=")')
_ADDRESS = re.compile(rb'(<(?:\w+:)?(?:c|mergeCell)\b[^>]*? (?:r|ref)=")([A-Z]{1,3})(\d+)(?::[A-Z]+(\d+))?')


def prepared(path: Path) -> io.BytesIO | None:
    """A copy in memory, if anything had to change."""
    with zipfile.ZipFile(path) as archive:
        names, changed = archive.namelist(), {}
        # XlsxWriter stores 0 for every formula, and asks for them to be calculated on opening.
        zeros_are_placeholders = any(
            b'fullCalcOnLoad="1"' in archive.read(name) for name in names if name.endswith("workbook.xml")
        )
        for name in filter(re.compile(r".*worksheets/[^/]+\.xml$").match, names):
            sheet = archive.read(name)
            if (new := _without_empty_columns(_with_formulas_marked(sheet, zeros_are_placeholders))) != sheet:
                changed[name] = new
        if not changed:
            return None
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
            for name in names:
                target.writestr(name, changed.pop(name) if name in changed else archive.read(name))
    copy.seek(0)
    return copy


def _with_formulas_marked(sheet: bytes, zeros_are_placeholders: bool) -> bytes:
    def marked(cell: re.Match[bytes]) -> bytes:
        is_empty_text = cell["stored"] and b't="str"' in cell["attributes"]  # as from =IF(A2, B2, "")
        if not zeros_are_placeholders if cell["value"] else is_empty_text:
            return cell[0]
        prefix, attributes = cell["prefix"].decode(), re.sub(r' t="\w+"', "", cell["attributes"].decode())
        return f'<{prefix}c{attributes} t="str"><{prefix}v>{NOT_CALCULATED}</{prefix}v></{prefix}c>'.encode()

    return _FORMULA_CELL.sub(marked, sheet) if _FORMULA.search(sheet) else sheet


def _without_empty_columns(sheet: bytes) -> bytes:
    """Moves the columns together, if many are empty. No message names a column by its letters."""
    filled = sorted(set(_FILLED_COLUMN.findall(sheet)), key=lambda name: (len(name), name))
    if not filled or _COLUMNS.index(filled[-1]) < len(filled) + _MOST_EMPTY_COLUMNS:
        return sheet
    if _CELL_WITHOUT_ADDRESS.search(sheet):  # it follows the cell before it, and could land on another
        return sheet
    moved, spare = dict(zip(filled, _COLUMNS, strict=False)), _COLUMNS[len(filled)]

    def readdressed(address: re.Match[bytes]) -> bytes:
        before, column, top, bottom = address.groups()
        column = moved.get(column, spare)
        return before + column + top + (b":" + column + bottom if bottom else b"")

    return _ADDRESS.sub(readdressed, sheet)
