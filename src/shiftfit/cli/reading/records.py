"""JSON: a list of records, one record a line, or an object that holds one such list."""

import json
from pathlib import Path

import pandas as pd

from shiftfit.cli.reading import limits
from shiftfit.cli.reading.text import decoded


def read(path: Path) -> pd.DataFrame:
    if path.suffix.lower() != ".json":
        limits.check_lines(path, is_table=False)
    first, end = json.JSONDecoder().raw_decode(text := decoded(path).strip())
    records = first if end == len(text) else [json.loads(line) for line in text.split("\n") if line.strip()]
    if isinstance(records, dict):
        lists = [
            each for each in records.values() if isinstance(each, list) and each and isinstance(each[0], dict)
        ]
        records = lists[0] if len(lists) == 1 else records
    limits.check_rows(path, len(records))
    return pd.DataFrame(records, dtype=object)
