"""Cells that are more than a text or a number."""

from dataclasses import dataclass
from typing import Any

# Stands for a formula that has no stored value, in the manner of a spreadsheet's own errors.
NOT_CALCULATED = "#UNCALCULATED!"


@dataclass(frozen=True)
class Merged:
    """A row of a merged cell, other than its first."""

    value: Any


@dataclass(frozen=True)
class Coded:
    """A value of SPSS that has a label, or is declared missing."""

    code: Any
    label: str | None
    missing_as: str | None  # the declaration, in words
    code_is_a_label: bool  # of another code, as where 1 is "2" and 2 is "4"
