"""Times that are written as durations, or by mistake as dates."""

import re

import pandas as pd

from shiftfit.data.numbers import HOUR

# Python and pandas spell their own durations in these ways, so typed cells need no other path.
_CLOCK = r"\d+:[0-5]\d:[0-5]\d([.,]\d+)?"
_ISO = r"P(\d+D)?T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?|P\d+D"
_DURATION = rf"-?{_CLOCK}|-?\d+ days?(,? \+?{_CLOCK})?|-?({_ISO})"
_TWO_PARTS = r"-?\d+:\d\d([.,]\d+)?"
_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.](\d\d|\d{4}))([ T,].*)?"
    r"|\d\d?:\d\d(:\d\d)? ?[AaPp][Mm]"
)


def are_durations(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(_DURATION) & ~texts.isin(["PT", "-PT"])


def as_hours(texts: pd.Series) -> pd.Series:
    # pandas takes no more than two digits in each part of an ISO duration, so they are spelled out.
    spelled = texts.str.replace(r"(\d),(\d)", r"\1.\2", regex=True).str.replace("[PT]", "", regex=True)
    for letter, unit in {"D": "days", "H": "hours", "M": "minutes", "S": "seconds"}.items():
        spelled = spelled.str.replace(letter, f" {unit} ")
    return pd.to_timedelta(spelled) / HOUR


def fault_of(text: str) -> str | None:
    """What is wrong with a time that looks like a duration or a date, and the remedy."""
    if re.fullmatch(_TWO_PARTS, text):
        return "could be hours and minutes, or minutes and seconds. Write it as h:mm:ss, or as a number"
    if re.match(r"190[04]-0[12]-", text):  # where spreadsheets begin to count days
        return "is a date. If it is a duration of a day or more, format the column as [h]:mm:ss"
    if re.fullmatch(_DATE, text):
        return "is a date or a time of day. Subtract the start from it, to give the time that passed"
    return None
