"""Parquet files."""

from pathlib import Path

import pandas as pd

from shiftfit.cli.reading import limits


def read(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    limits.check_rows(path, pyarrow.parquet.read_metadata(path).num_rows)
    table = pd.read_parquet(path, dtype_backend="pyarrow")
    return table.reset_index(drop=not any(table.index.names))
