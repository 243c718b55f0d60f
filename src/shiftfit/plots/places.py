"""Picking a result's cells by their labels."""

from difflib import get_close_matches
from itertools import groupby
from typing import Any

import numpy as np

from shiftfit.results.fitted_laws import Cell, cells_of
from shiftfit.results.reader import Result

Places = dict[str, tuple[Result, int]]  # by a cell's label: its likelihood, and its number there


def of(likelihoods: list[Result]) -> Places:
    return {label: (each, i) for each in likelihoods for i, label in enumerate(each.cell_labels)}


def chosen(places: Places, cells: Any, most: int) -> list[str]:
    labels = list(places)
    if cells is None:  # the likelihoods take turns, so that none crowds out another
        first = set(sorted(labels, key=lambda label: places[label][1])[:most])
        return [label for label in labels if label in first]
    wanted = list(dict.fromkeys(map(str, [cells] if np.isscalar(cells) else cells)))
    if not wanted:
        raise ValueError("cells= is empty. Name at least one cell, or leave it out.")
    for label in wanted:
        if label not in places:
            examples = ", ".join(f'"{each}"' for each in get_close_matches(label, labels) or labels[:3])
            raise ValueError(f'There is no cell "{label}". Cells have labels such as {examples}.')
    return wanted


def cells(places: Places, labels: list[str]) -> list[Cell]:
    runs = groupby((places[label] for label in labels), key=lambda place: place[0])
    return [cell for result, run in runs for cell in cells_of(result, [number for _, number in run])]
