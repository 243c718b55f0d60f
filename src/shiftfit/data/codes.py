"""What a column of statuses says of each row: whether its event was seen or, if not, where that lies."""

import re
from typing import Any

import numpy as np
import pandas as pd

# An "event" was seen, at its value or within any interval that the row gives. One that is "none" is exact.
_WORDS = {
    "none": "none exact",
    "event": "f fail failed failure broken event observed uncensored dead died death",
    "right": "right r rc s c suspended suspension susp censored running working survived survivor alive",
    "left": "left l lc",
    "interval": "interval i ic",
}
KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_YES, _NO = {"1", "1.0", "true", "t", "yes", "y"}, {"0", "0.0", "false", "no", "n"}
OF_YES_AND_NO = {"censored": ("right", "event"), "event": ("event", "right")}
_OTHER = {"censored": "event", "event": "censored"}


def plain(label: Any) -> str:
    """So that "Right-censored" is "right"."""
    return re.sub(r"(?<=\w)[ _-]censored$", "", str(label).strip().lower())


def kinds_of(statuses: Any, option: str, is_strict: bool = True, rows: Any = None) -> np.ndarray:
    """One of `_WORDS` for each. `option` is "censored" or "event", and says what a yes means.

    A status that is not understood is an error if this `is_strict`, and otherwise has no kind.
    """
    statuses = np.asarray(statuses)
    codes, labels = pd.factorize(statuses.ravel(), use_na_sentinel=False)
    words = list(map(plain, labels))
    meanings = _meanings(set(words), option)
    kinds = np.array([meanings.get(word, "") for word in words], "U8")[codes]
    for at in np.flatnonzero(kinds == "")[: int(is_strict)]:
        place = f"at position {at}" if rows is None else f"in row {rows[at]}"
        is_doubtful = words[codes[at]] == "f"
        known = 'It takes 1 or 0, true or false, F or S, or "none", "right", "left" or "interval"'
        cause = 'That could mean "failed" or "false"' if is_doubtful else known
        remedy = f"Or name the code: --{option} COLUMN=CODE, or in Python {option}=data[column] == code."
        raise ValueError(f'{option} has "{statuses.flat[at]}" {place}. {cause}. {remedy}')
    return kinds.reshape(statuses.shape)


def check_direction(column: str, statuses: Any, option: str) -> str:
    """Ones and zeros do not say which way round they are meant, but their column's name may. Returns any doubt."""
    if not {plain(each) for each in pd.unique(np.asarray(statuses).ravel())} & _YES:
        return ""
    words = set(re.findall(r"[a-z]{2,}", column.lower()))
    named = {KINDS.get(word.removesuffix("s")) for word in words if len(word) > 3} - {None}
    meant, opposite = OF_YES_AND_NO[option]
    if named == {opposite} and not words & {"no", "not", "non", "never", "without"}:
        raise ValueError(
            f'"{column}" is given as {option}, but its name says the opposite. Give it as {_OTHER[option]}. '
            f"If 1 does mean {option}, write --{option} {column}=1, or in Python pass the column itself."
        )
    doubt = f'In "{column}", 1 was read as censored. If it means failed, as it often does, give it as event.'
    return doubt * (option == "censored" and "status" in words and meant not in named)


def _meanings(words: set[str], option: str) -> dict[str, str]:
    yes, no = OF_YES_AND_NO[option]
    meanings = KINDS | dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, no)
    if option == "event" and "right" not in map(KINDS.get, words):
        # Without a word for a suspension beside it, "none" is no event, and F may be R's false.
        meanings |= {"none": "right", "f": "right" if "t" in words else ""}
    return meanings
