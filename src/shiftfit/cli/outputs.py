"""Writing files: whole or not at all, and never over an input."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

_SIGNED_NUMBER = re.compile(r"[+-]\d*\.?\d+")


def check(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse before any work is done what would fail, or destroy something, after it."""
    paths = [path for path in outputs if path is not None]
    for i, path in enumerate(paths):
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file to write.")
        if any(
            each is not None and each.exists() and path.exists() and path.samefile(each) for each in inputs
        ):
            raise ValueError(f"{path} is an input, and will not be overwritten. Choose another name.")
        if path.resolve() in [each.resolve() for each in paths[:i]]:
            raise ValueError(f"{path} is named for two outputs.")
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(f"{path} cannot be written: {folder} is not a folder that you may write to.")


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A scratch name to write to, which becomes `path` only if all goes well."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """With the index as columns. A --by column that is called "n" or "status", say, gains an underscore."""
    *by, last = table.index.names
    return table.rename_axis(
        [*(f"{name}_" if name in [*table.columns, last] else name for name in by), last]
    ).reset_index()


def write_csv(table: pd.DataFrame, path: Path) -> None:
    table = table.rename(columns=_inert)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(_inert)
    # The byte-order mark is what makes Excel read accents rightly.
    text = table.to_csv(index=False, lineterminator="\n")
    with whole(path) as scratch:
        scratch.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig")


def _inert(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    risky = (
        isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not _SIGNED_NUMBER.fullmatch(cell)
    )
    return f"'{cell}" if risky else cell
