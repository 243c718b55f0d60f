"""Writing files: whole or not at all, and never over an input."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from shiftfit import files

_SIGNED_NUMBER = re.compile(r"[+-]\d*\.?\d+")


def check(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse before any work is done what would fail, or destroy something, after it."""
    paths = [path for path in outputs if path is not None]
    for i, path in enumerate(paths):
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file to write.")
        if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
            raise ValueError(f"{path} is an input, and will not be overwritten. Choose another name.")
        if path.resolve() in [each.resolve() for each in paths[:i]]:
            raise ValueError(f"{path} is named for two outputs.")
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(f"{path} cannot be written: {folder} is not a folder that you may write to.")


def write(path: Path, content: bytes | memoryview) -> None:
    """Everything is made in memory first: HDF5 crashes the interpreter when it meets a full disk."""
    try:
        files.write(path, content)
    except OSError as error:
        raise OSError(f"{path} could not be written: {error.strerror or error}.") from error


def png(plots: Any, **options: Any) -> bytes:
    plots.get_viz("figure").savefig(buffer := io.BytesIO(), format="png", **options)
    return buffer.getvalue()


def flat(table: pd.DataFrame, taken: Any = ()) -> pd.DataFrame:
    """With the index as columns. A --by column that is called "n" or "status", say, gains an underscore."""
    *by, last = table.index.names
    names = [f"{name}_" if name in [*table.columns, *taken, last] else name for name in by]
    return table.rename_axis([*names, last]).reset_index()


def write_csv(table: pd.DataFrame, path: Path) -> None:
    table = table.rename(columns=_inert)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(_inert)
    # The byte-order mark is what makes Excel read accents rightly.
    text = table.to_csv(index=False, lineterminator="\n")
    write(path, text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def _inert(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if risky and not _SIGNED_NUMBER.fullmatch(cell) else cell
