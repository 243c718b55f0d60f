"""Cells that say why they have no value: a spreadsheet's errors, and SPSS's user-missing codes."""

import pandas as pd

from shiftfit.cli import cells
from shiftfit.cli.reading.special_cells import NOT_CALCULATED, Coded

# A spreadsheet exports its errors in its own language: here English, German, French, Spanish and Dutch.
_ERROR = (
    r"#[¡¿]?(DIV/0|VALUE|REF|NUM|NAME|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON|ERROR"
    r"|WERT|BEZUG|ZAHL|VALEUR|NOMBRE|NOM|VALOR|DEEL/0|WAARDE|VERW|GETAL|NAAM)[!?]"
    rf"|#GETTING_DATA|Err:[57]\d\d|{NOT_CALCULATED}"
)


def errors(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(_ERROR)


def in_words(texts: pd.Series) -> pd.Series:
    return texts.replace(NOT_CALCULATED, "a formula with no stored value")


def refuse_errors(column: pd.Series, where: cells.Where) -> None:
    texts = cells.as_text(column)
    for row in texts.index[errors(texts)][:1]:
        if texts[row] == NOT_CALCULATED:
            raise ValueError(
                f'Column "{column.name}" has a formula with no stored value in {where(row)}. '
                "Open the file in Excel or LibreOffice, recalculate it and save it."
            )
        raise ValueError(
            f'Column "{column.name}" has the spreadsheet error {texts[row]} in {where(row)}. '
            "Mend the formula, or empty the cell to leave the row out."
        )


def causes(column: pd.Series) -> pd.Series:
    """For the account: one for each row whose cell says why it is missing or broken."""
    texts = cells.as_text(column)
    named = in_words(texts[texts.str.upper().isin(cells.NOT_AVAILABLE) | errors(texts)])
    declared = cells.of_kind(column, Coded).map(lambda cell: cell.missing_as).dropna().astype("str")
    return "with " + declared.combine_first(named) + f' in "{column.name}"'
