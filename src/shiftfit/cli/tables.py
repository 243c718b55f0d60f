"""Reading a table of trials, and choosing its rows."""

import difflib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd


def read(path: Path) -> pd.DataFrame:
    """Every cell as text, indexed by its line in the file."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False, skip_blank_lines=False)
    table.index += 2
    return table


def find_column(table: pd.DataFrame, name: str, path: Path) -> str:
    if name in table:
        return name
    near = difflib.get_close_matches(name, list(table.columns), n=1, cutoff=0.3)
    raise ValueError(
        f'Column "{name}" is not in {path.name}.' + (f' Did you mean "{near[0]}"?' if near else "")
    )


def keep(table: pd.DataFrame, conditions: Sequence[str], path: Path) -> pd.DataFrame:
    for condition in conditions:
        name, equals, value = condition.partition("=")
        if not equals:
            raise ValueError(f'--keep takes COLUMN=VALUE, not "{condition}".')
        table = table[table[find_column(table, name, path)] == value]
        if table.empty:
            raise ValueError(f"No row is left after --keep {condition}.")
    return table


def numbers(cells: pd.Series) -> pd.Series:
    values = pd.to_numeric(cells, errors="coerce")
    for line in cells.index[values.isna()][:1]:
        raise ValueError(f'Column "{cells.name}" has "{cells[line]}" on line {line}, which is not a number.')
    return values
