"""A table's cells as labels and as numbers."""

import math
import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd

from shiftfit.cli import durations
from shiftfit.cli.reading.headers import key
from shiftfit.cli.reading.special_cells import Coded, Merged

# A spreadsheet's errors that mean a missing value. SPSS exports its own as #NULL!.
NOT_AVAILABLE = ["#N/A", "#NV", "#N/D", "#N/B", "#NULL!"]
_MISSING = {
    "",
    "null",
    "none",
    "na",
    "n/a",
    "nan",
    "nat",
    "<na>",
    "undefined",
    *map(str.lower, NOT_AVAILABLE),
}
_MISSING |= {".", "-", "--", "–", "[]"}
# A label in lower case may be a condition, as in a cue of "none".
MISSING_LABELS = ["", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None"]
# Names a row for a message, from its index.
Where = Callable[[Any], str]


def of_kind(cells: pd.Series, kind: type) -> pd.Series:
    if cells.dtype != object:
        return cells.iloc[:0].astype(object)
    return cells[np.array([isinstance(cell, kind) for cell in cells.tolist()], bool)]


def as_codes(cells: pd.Series) -> pd.Series:
    """With SPSS's codes in place of their labels, and nothing where they are declared missing."""
    if of_kind(cells, Coded).empty:
        return cells
    codes = [(None if cell.missing_as else cell.code) if isinstance(cell, Coded) else cell for cell in cells]
    return pd.Series(codes, cells.index, object, cells.name)


def as_text(cells: pd.Series) -> pd.Series:
    """As typed, but for stray spaces. A whole number has no decimal point, and an empty cell is ""."""

    texts = (
        cells.fillna("")
        if cells.dtype == "str"
        else pd.Series(list(map(_text, cells.tolist())), cells.index, "str", cells.name)
    )
    return _normalized(texts, "NFC").str.strip()


def _normalized(texts: pd.Series, form: Literal["NFC", "NFKC"]) -> pd.Series:
    """pandas normalises cell by cell, which would be most of the time that a large file takes to read."""
    return texts if texts.str.isascii().all() else texts.str.normalize(form)


def _text(cell: Any) -> str:
    if isinstance(cell, Merged):
        cell = cell.value
    elif isinstance(cell, Coded):
        cell = cell.label or cell.code
    if cell is None or cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def as_times(cells: pd.Series, decimal: str | None, where: Where) -> tuple[pd.Series, bool]:
    """Numbers, and whether they are the hours of durations."""
    for row in of_kind(cells, Merged).index[:1]:
        raise ValueError(
            f'Column "{cells.name}" has a merged cell that reaches into {where(row)}, so it is not clear how '
            "often its time counts. Unmerge it, and give each row its own time or none."
        )
    texts = as_text(cells := as_codes(cells))
    timed = durations.are_durations(texts)
    if not timed.any():
        return as_numbers(cells, decimal, where), False
    numbers = as_numbers(cells[~timed], decimal, where)
    for row in numbers.index[have_units(numbers)][:1]:
        raise ValueError(
            f'Column "{cells.name}" has the number {texts[row]} in {where(row)}, and the duration '
            f'"{texts[timed].iloc[0]}" in {where(timed.idxmax())}. Write all its times in one way.'
        )
    return pd.concat([numbers, durations.as_hours(texts[timed])]).reindex(cells.index), True


def have_units(times: pd.Series) -> pd.Series:
    """Zero and infinity are the same in any unit."""
    return np.isfinite(times) & (times != 0)


def as_numbers(cells: pd.Series, decimal: str | None, where: Where) -> pd.Series:
    """NaN where a cell is missing. Any other text is an error."""
    texts = as_text(cells)
    # PsychoPy writes a lone response as a list.
    cleaned = _normalized(texts, "NFKC").str.replace("−", "-").str.replace(r"^\[(.+)\]$", r"\1", regex=True)
    cleaned = cleaned.mask(cleaned.str.lower().isin(_MISSING), "")
    cleaned = cleaned.mask(
        cleaned.str.fullmatch(r"\d{1,3}([ '’]\d{3})+([.,]\d+)?"), cleaned.str.replace("[ '’]", "", regex=True)
    )
    # A cell that the file stores as a number has a point, whatever the text beside it uses.
    typed = _stored_as_text(cells)
    mark = decimal or _decimal_mark(cleaned[typed], where)
    other = "," if mark == "." else "."
    grouped = typed & cleaned.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?")
    cleaned = cleaned.mask(grouped, cleaned.str.replace(other, "")).str.replace(",", ".")
    valid = cleaned.str.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
    for row in cells.index[~valid & (cleaned != "")][:1]:
        fault = durations.fault_of(texts[row]) or "is not a number"
        raise ValueError(f'Column "{cells.name}" has "{texts[row][:60]}" in {where(row)}, which {fault}.')
    return cleaned.where(valid).astype(float)


def _stored_as_text(cells: pd.Series) -> pd.Series:
    if cells.dtype == "str" or pd.api.types.is_numeric_dtype(cells):
        return pd.Series(cells.dtype == "str", cells.index)
    return pd.Series([isinstance(cell, str) for cell in cells.tolist()], cells.index, bool)


def _decimal_mark(texts: pd.Series, where: Where) -> str:
    """Which of point and comma is decimal. "1,204" alone does not tell, and neither does "1.204" beside "850"."""
    marked = {mark: texts[texts.str.contains(mark, regex=False)] for mark in ".,"}
    thousands = {
        mark: some.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}\{mark}\d{{3}}") for mark, some in marked.items()
    }
    sure = [
        m for m, some in marked.items() if (~thousands[m] & some.str.fullmatch(rf"[^{m}]*\{m}[^.,]*")).any()
    ]
    for mark, doubtful in thousands.items():
        settled = len(sure) == 1 or (mark == "." and not sure and not texts.str.fullmatch(r"\d{3}").any())
        if doubtful.any() and not settled:
            row = doubtful.idxmax()
            raise ValueError(
                f'"{texts[row]}" in {where(row)} could have a decimal mark or a thousands mark. '
                "Say which is decimal with --decimal point or --decimal comma."
            )
    return sure[0] if sure else "."


def as_labels(texts: pd.Series, case: str | None) -> tuple[pd.Series, list[str]]:
    """Categories in natural order, and a note for each spelling that was taken for a slip of letter case."""
    counts = texts[texts != ""].value_counts()
    usual: dict[str, str] = {}
    merged = {}
    for label, count in counts.items() if case != "keep" else ():
        if (first := usual.setdefault(key(label).rstrip("."), str(label))) == label:
            continue
        if case is None and count > 1 and 4 * count > counts[first]:
            raise ValueError(
                f'Column "{texts.name}" has both "{first}" and "{label}". '
                "Pass --case ignore if they are the same, or --case keep."
            )
        merged[label] = first
    order = sorted(counts.index.drop(list(merged)), key=_natural)
    labels = texts.replace(merged).where(texts != "").astype(pd.CategoricalDtype(order))
    return labels, [f'In "{texts.name}", "{slip}" was read as "{label}".' for slip, label in merged.items()]


def _natural(label: str) -> tuple[Any, ...]:
    """2 before 10, and p2 before p10."""
    if re.fullmatch(r"-?\d+\.?\d*", label):
        return 0, float(label), label
    return (
        1,
        [part.rjust(20, "0") if part.isdigit() else part for part in re.split(r"(\d+)", label.casefold())],
        label,
    )


def matching(cells: pd.Series, values: list[str], case: str | None) -> pd.Series:
    """Where a column has one of these values, as a label or as SPSS's code. 1.0 is 1, but 007 is not 7."""

    def plain(text: str) -> str:
        return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.strip() if case == "keep" else key(text))

    wanted, texts = set(map(plain, values)), as_text(cells)
    found = texts.isin([text for text in texts.unique() if plain(text) in wanted])
    as_labels(texts[found], case)  # refuses two common spellings
    coded = {cell for cell in of_kind(cells, Coded) if not cell.code_is_a_label}
    by_code = [cell for cell in coded if plain(_text(cell.code)) in wanted]
    return found | cells.isin(by_code) if by_code else found
