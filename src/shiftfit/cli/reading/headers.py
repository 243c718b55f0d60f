"""Finding a table's header, and a column in it."""

import difflib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shiftfit.cli.reading.limits import Refusal

HEADER_WITHIN = 200  # rows
_MOST_UNNAMED = 8  # columns


def key(name: Any) -> str:
    """What is left of a name when letter case, width and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def position(names: Sequence[Any], name: str, path: Path) -> int:
    """Which of a file's columns the user means."""
    found = [i for i, each in enumerate(names) if str(each).strip() == name.strip()]
    found = found or [i for i, each in enumerate(names) if key(each) == key(name)]
    if len(found) > 1:
        raise Refusal(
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
        raise Refusal(f'Column "{name}" is not in {path.name}. {advice}')
    return found[0]


def width(row: Sequence[Any]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if str(cell).strip()), default=0)


def header_row(rows: Sequence[Sequence[Any]], column: str) -> int | None:
    """The fullest row that names the column, as a title or a note above the table may name it too."""
    naming = [i for i, row in enumerate(rows) if key(column) in map(key, row)]
    return max(naming, key=lambda i: sum(bool(str(cell).strip()) for cell in rows[i]), default=None)


def likely_header(rows: Sequence[Sequence[Any]]) -> Sequence[Any]:
    return max(
        rows, key=lambda row: len({cell for cell in row if str(cell).strip()[:1].isalpha()}), default=[]
    )


def columns_to_read(header: Sequence[Any]) -> list[int]:
    """Those with a name, and the first few without, where a row of totals may have its title."""
    named = [i for i, name in enumerate(header) if str(name).strip()]
    unnamed = [i for i, name in enumerate(header) if not str(name).strip()]
    return sorted(named + unnamed[:_MOST_UNNAMED])
