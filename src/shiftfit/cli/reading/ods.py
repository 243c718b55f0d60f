"""The merged cells of an OpenDocument sheet, which calamine does not report."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def merged_ranges(path: Path, sheet: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The first and last (row, column) of the left edge of each."""
    with zipfile.ZipFile(path) as archive:
        if b"number-rows-spanned" not in archive.read("content.xml"):
            return
        row, chosen = 0, False
        for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                row, chosen = 0, element.get(f"{_TABLE}name") == sheet
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                column = 0
                for cell in element if chosen else ():
                    if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                        yield (row, column), (row + height - 1, column)
                    column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                row += int(element.get(f"{_TABLE}number-rows-repeated", 1))
                element.clear()
