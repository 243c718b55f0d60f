"""A file's bytes as text."""

import math
from pathlib import Path

import charset_normalizer

from shiftfit.cli.reading.limits import Refusal


def decoded(path: Path) -> str:
    readings = charset_normalizer.from_path(
        path,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    if not readings:
        raise Refusal(f"{path.name} is not text. Save it as UTF-8, or give it the extension of its format.")
    # The library ranks by likeness to prose, which says little of a table.
    return str(max(readings, key=lambda reading: "utf_8" in reading.could_be_from_charset))
