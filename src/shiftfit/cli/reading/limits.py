"""How large a file may be."""

from pathlib import Path

MOST_BYTES, MOST_ROWS = 2_000_000_000, 20_000_000
_CHUNK = 2**20  # bytes


class Refusal(ValueError):
    """A reader's own message, which needs no more words around it."""


def check_bytes(path: Path, size: int, unit: str = "bytes") -> None:
    if size > MOST_BYTES:
        raise Refusal(f"{path.name} has {size:,} {unit}, and the limit is {MOST_BYTES:,}.")
    if size == 0:
        raise Refusal(f"{path.name} is empty: it has no {unit}.")


def check_rows(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise Refusal(f"{path.name} has {rows:,} rows or more, and the limit is {MOST_ROWS:,}.")


def check_lines(path: Path, *, is_table: bool) -> None:
    """Counts rows without decoding them. A table has a header, and may have line ends in quoted cells."""
    if path.stat().st_size <= MOST_ROWS:
        return
    feeds = returns = quotes = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            padding = b"\0" if b"\0" in chunk else b""  # in UTF-16, letters have these bytes too
            unfinished = not chunk.rstrip(b"\0").endswith((b"\n", b"\r"))
            if is_table:
                pieces = chunk.split(b'"')
                chunk = b"".join(pieces[quotes % 2 :: 2])
                quotes += len(pieces) - 1
            feeds += chunk.count(b"\n" + padding)
            returns += chunk.count(b"\r" + padding)
    check_rows(path, (feeds or returns) + unfinished - is_table)
