"""The column of --censored or --event, as the kind of each row."""

import argparse
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from shiftfit.cli import cells
from shiftfit.cli.reading.special_cells import Coded
from shiftfit.data import codes

_MOST_NAMED = 6  # values, in one sentence
# Labels that show what a code of SPSS's stands for.
_LABELS = {"right": "right|censor|suspen|alive|surviv", "event": "event|fail|dead|died|death|uncensor"}


class Status(NamedTuple):
    option: str  # "censored" or "event"
    column: str
    values: list[str]  # those for which the option holds. Without any, the column's own codes speak.


def of_flags(flags: argparse.Namespace) -> Status | None:
    if flags.censored and flags.event:
        raise ValueError("Give --censored or --event, not both: each is the other's opposite.")
    if not (text := flags.censored or flags.event):
        return None
    column, equals, values = text.partition("=")
    return Status("event" if flags.event else "censored", column.strip(), values.split(",") if equals else [])


def as_text(column: pd.Series, status: Status, case: str | None, note: Callable[[str], None]) -> pd.Series:
    """Of one file, in words that `codes` knows, where they can be told."""
    if status.values:
        return _by_values(column, status, case, note)
    coded = [cell for cell in dict.fromkeys(cells.of_kind(column, Coded)) if not cell.missing_as]
    are_all_labelled = len(cells.of_kind(column, Coded)) == (cells.as_text(column) != "").sum()
    if not coded or (
        are_all_labelled and codes.kinds_of([each.label for each in coded], status.option, False).all()
    ):
        return cells.as_text(column)
    for cell, kind in zip(
        coded, codes.kinds_of([cell.code for cell in coded], status.option, False), strict=True
    ):
        code = cells.as_text(pd.Series([cell.code], dtype=object))[0]
        if any(
            re.match(words, str(cell.label), re.I)
            for other, words in _LABELS.items()
            if kind and other != kind
        ):
            raise ValueError(
                f'In "{column.name}", "{cell.label}" has the code {code}, which --{status.option} reads as the '
                f"opposite. Name the value, as in --{status.option} {column.name}=LABEL."
            )
        if kind == "right":
            note(f'In "{column.name}", "{cell.label}" has the code {code}, and was read as right-censored.')
    return cells.as_text(cells.as_codes(column))


def _by_values(column: pd.Series, status: Status, case: str | None, note: Callable[[str], None]) -> pd.Series:
    texts, holds = cells.as_text(column), cells.matching(column, status.values, case)
    others = [each for each in texts[~holds].unique() if each]
    listed = ", ".join(each[:30] for each in others[:_MOST_NAMED]) + " and more" * (len(others) > _MOST_NAMED)
    if not holds.any() and len(others) > 1:
        raise ValueError(f'No row has {" or ".join(status.values)} in "{column.name}". It has {listed}.')
    yes, no = codes.OF_YES_AND_NO[status.option]
    kinds = pd.Series(np.where(holds, yes, no), column.index)
    # A column that marks only some rows leaves the others empty. Beside another code, an empty cell says nothing.
    kinds = kinds.mask(~holds & (texts == "") & bool(others), "")
    own_kind = texts.isin([each for each in others if codes.plain(each) in ("left", "interval")])
    if len(others) > 1 or not holds.any():
        note(
            f'In "{column.name}", {listed or "nothing"} was read as {"censored" if no == "right" else "an event"}.'
        )
    return kinds.mask(own_kind, texts)
