"""Declarations kept in files."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

Declaration = Callable[[Any], Any]


def load(path: str | Path) -> Declaration:
    """Run a Python file and return its function `declare(y)`."""
    if not Path(path).is_file():
        raise ValueError(f"There is no model file {path}.")
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        raise ValueError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    if not callable(names.get("declare")):
        raise ValueError(
            f"{path} must define declare(y), a function that states the priors and the likelihood."
        )
    return names["declare"]
