"""Text with a separator between its cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import batched, chain, islice
from pathlib import Path

import pandas as pd

from shiftfit.cli.reading import headers, limits
from shiftfit.cli.reading.limits import Refusal
from shiftfit.cli.reading.text import decoded

_SEPARATORS = ["\t", ";", ",", "|", " "]
_CELLS_AT_ONCE = 500_000  # as Python's strings, which take several times the room of Arrow's
_TIME = re.compile(r'[\s"]*(-?\.?\d[\d.,:eE+-]*|\[[\d.]+\])[\s"]*')


def read(path: Path, column: str, separator: str | None) -> pd.DataFrame:
    limits.check_lines(path, is_table=True)
    content = decoded(path).replace("\0", "").encode()
    csv.field_size_limit(limits.MOST_BYTES)
    separator, above, header = _layout(content, column, separator, path)
    header = header[: headers.width(header)]
    rows = _checked_rows(content, separator, above, header, headers.position(header, column, path), path)
    kept = headers.columns_to_read(header)
    if len(kept) < len(header):
        rows = ([row[i] for i in kept] for row in rows)
    table = _table(rows, len(kept), path).set_axis([header[i] for i in kept], axis=1)
    return table.set_axis(pd.RangeIndex(len(table)) + above + 2)


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _layout(content: bytes, column: str, separator: str | None, path: Path) -> tuple[str, int, list[str]]:
    """The separator, the number of rows above the header, and the header."""
    tops = {
        each: list(
            islice(csv.reader(_lines(content), delimiter=each, skipinitialspace=True), headers.HEADER_WITHIN)
        )
        for each in ([separator] if separator else _SEPARATORS)
    }
    above = {
        each: row for each, rows in tops.items() if (row := headers.header_row(rows, column)) is not None
    }
    widths = {each: headers.width(tops[each][row]) for each, row in above.items()}
    if any(width > 1 for each, width in widths.items() if each != " "):
        widths.pop(" ", None)
    if not widths:
        likely = [headers.likely_header(rows) for each, rows in tops.items() if each != " " or separator]
        headers.position(max(likely, key=len), column, path)
    separator = max(widths, key=lambda each: widths[each])
    return separator, above[separator], tops[separator][above[separator]]


def _checked_rows(
    content: bytes, separator: str, above: int, header: list[str], time_at: int, path: Path
) -> Iterator[list[str]]:
    """The rows below the header, each as wide as it."""
    width, reader = len(header), csv.reader(_lines(content), delimiter=separator, skipinitialspace=True)
    lines, lines_taken, start = _lines(content), 0, 0  # these follow the reader, for rows of several lines
    for number, row in enumerate(reader, 1):
        end = reader.line_num
        if end - start > 1:
            spanned = list(islice(lines, start - lines_taken, end - lines_taken))
            lines_taken = end
            if number > above and _swallows_rows(spanned, row, separator, width, time_at):
                raise Refusal(
                    f"Row {number} of {path.name} opens a quotation mark that takes the rows below it into one "
                    f'cell, down to line {end}. Remove the mark, or write a cell such as "Hello as """Hello". '
                    "If it really is one cell, save the table as .xlsx."
                )
        start = end
        if number <= above + 1:
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise Refusal(
                    f'Row {number} of {path.name} has more cells than its header. Is there a "{separator}" inside a '
                    "value, such as a decimal comma? Quote the value, or name the separator with --separator."
                )
            row = row[:width] + [""] * (width - len(row))
        yield row


def _swallows_rows(lines: list[str], row: list[str], separator: str, width: int, time_at: int) -> bool:
    """Whether the lines of one row are rows of their own, and not a cell with line ends in it."""
    try:
        # Spaces may pad a closing mark.
        unpadded = lines if separator == " " else [re.sub('" +', '"', line) for line in lines]
        list(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # the mark is never closed, or is closed in the middle of a cell
        return True

    def has_time(cells: list[str]) -> bool:
        return time_at < len(cells) and bool(_TIME.fullmatch(cells[time_at]))

    unquoted = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=csv.QUOTE_NONE)
    like_rows = [cells for cells in unquoted if len(cells) >= min(len(row), width)]
    times = sum(has_time(cells) for cells in like_rows if headers.width(cells) <= width)
    if len(like_rows) > 1 and times > has_time(row):
        return True
    # Rows without a time show only by their shape, which two lines of prose may have by chance.
    return len(lines) > 2 and all(len(cells) == width for cells in like_rows) and len(like_rows) == len(lines)


def _table(rows: Iterator[list[str]], width: int, path: Path) -> pd.DataFrame:
    parts, count = [], 0
    for cells in batched(chain.from_iterable(rows), width * (_CELLS_AT_ONCE // width + 1)):
        parts.append(pd.DataFrame({i: pd.array(cells[i::width], "str") for i in range(width)}))
        limits.check_rows(path, count := count + len(parts[-1]))
    return pd.concat(parts) if parts else pd.DataFrame(columns=range(width))
