"""A user's table as groups of values. Every row is either used or counted."""

import difflib
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.data import codes, options
from shiftfit.data.groups import Groups, is_trimmed
from shiftfit.data.labels import storable
from shiftfit.data.numbers import as_numbers, is_duration
from shiftfit.messages import warn

MOST_ROWS, MOST_GROUPS = 200_000_000, 5_000_000  # those rows take about 16 GB
_OF_COUNTS = re.compile(
    r"((unit|item|part|failure) )?(counts?|qty|quantity)|n|num|number|freq|frequency|weights?|units"
    r"|(n|no|num|number|count|qty|quantity|#) (of |in )?(units|items|parts|failures|failed|state|group)"
)


def as_frame(data: Any, column: Any) -> tuple[pd.DataFrame, Any]:
    if not isinstance(data, pd.DataFrame) and hasattr(data, "columns") and hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, pd.DataFrame | Mapping):
        frame = pd.DataFrame(data, copy=False)
        if column is None and frame.shape[1] != 1:
            raise ValueError(f"Name the column to fit. The data have: {', '.join(map(str, frame.columns))}.")
        return frame, frame.columns[0] if column is None else column
    if np.ndim(data) != 1:
        raise ValueError("data must be a 1-D array or a data frame. For many samples, use a frame and by=.")
    series = pd.Series(data, copy=False)
    name = column or (series.name if isinstance(series.name, str) else "y")
    return series.to_frame(name), name


def column_of(frame: pd.DataFrame, name: Any) -> pd.Series:
    if not isinstance(name, Hashable):
        raise ValueError(f"Expected a column's name, not a {type(name).__name__}. Add it to the data.")
    if name in frame.columns:
        if isinstance(found := frame[name], pd.DataFrame):
            raise ValueError(f'The data have {found.shape[1]} columns named "{name}".')
        return found
    if name is not None and name in frame.index.names:
        return pd.Series(frame.index.get_level_values(name), frame.index)
    near = difflib.get_close_matches(str(name), map(str, frame.columns), n=1, cutoff=0)  # type: ignore[arg-type]
    raise ValueError(f'Column "{name}" is not in the data.' + (f' Did you mean "{near[0]}"?' if near else ""))


def split(
    data: Any,
    column: Any,
    by: Sequence[Any],
    given: Mapping[str, Any],
    usable: Any = True,
    nonpositive: str = "keep",
) -> Groups:
    """`given` has the `options.OPTIONS`, each of which may name a column. Rows not `usable` count as unlabelled."""
    frame, column = as_frame(data, column)
    if len(frame) > MOST_ROWS:
        raise ValueError(f"The data have {len(frame):,} rows, and the limit is {MOST_ROWS:,}.")
    times = column_of(frame, column)
    by_row = {name: _by_row(data, frame, each) for name, each in given.items()}
    options.check_units(times, by_row)
    columns = options.fields_of(as_numbers(times, str(column), missing=True), by_row)
    for option in ("censored", "event"):
        if isinstance(given.get(option), str):
            warn(codes.check_direction(given[option], by_row[option], option))
    group, labels = _grouped(frame, by, usable)
    count = len(next(iter(labels.values()))) if labels else 1
    if not 0 < count <= MOST_GROUPS:
        raise ValueError(f"by= gives {count:,} groups with labels, and there must be 1 to {MOST_GROUPS:,}.")

    unlabelled, left_out = int(np.count_nonzero(group < 0)), {}
    causes = {"n_missing": np.isnan(columns["value"])}
    causes |= {"n_without_units": columns["count"] == 0} if "count" in columns else {}
    if nonpositive != "keep":
        used = (group >= 0) & ~causes.get("n_without_units", np.False_)
        causes["n_nonpositive"] = _nonpositive(columns, used, frame.index, nonpositive == "refuse")
    causes |= {"n_trimmed": is_trimmed(columns)} if "low" in columns else {}
    for cause, applies in causes.items():
        of_rows = group[rows := np.flatnonzero(np.broadcast_to(applies, group.shape))]
        left_out[cause], group[rows] = np.bincount(of_rows[of_rows >= 0], minlength=count), -1
    account = {"row_labels": frame.index, "labels": labels, "left_out": left_out, "unlabelled": unlabelled}
    return Groups.of(str(column), columns, group, count, unit="hours" * is_duration(times), **account)


def remarks(groups: Groups) -> str:
    """What the user should know of how the table was read."""
    in_hours = f'"{groups.name}" holds durations, which were read as hours.' * bool(groups.unit)
    return f"{in_hours} {_rows_left_out(groups)}".strip()


def unnamed_counts(frame: pd.DataFrame, given: Mapping[str, Any], used: Sequence[Any]) -> str:
    """A sentence if a column that is not `used`, or named by an option, looks like the number of units in each row."""
    used = [*used, *(each for each in given.values() if isinstance(each, str))]
    for name, column in frame.items() if given.get("counts") is None else ():
        if _OF_COUNTS.fullmatch(" ".join(re.findall(r"[^\W_]+|#", str(name).lower()))) and name not in used:
            numbers = pd.to_numeric(column, errors="coerce").astype(float).dropna().to_numpy()
            is_serial = len(numbers) > 3 and (np.diff(numbers) == 1).mean() > 0.8
            if (numbers > 1).any() and ((numbers >= 0) & (numbers % 1 == 0)).all() and not is_serial:
                remedy = f'If it is, write --counts {name}, or in Python counts="{name}".'
                return f'"{name}" looks like a count of units, but each row was taken as one. {remedy}'
    return ""


def _rows_left_out(groups: Groups) -> str:
    counts = {
        "with a missing value": np.sum(groups.left_out.get("n_missing", 0)),
        "with a time of zero or less, taken as no response": np.sum(groups.left_out.get("n_nonpositive", 0)),
        "with a count of 0": np.sum(groups.left_out.get("n_without_units", 0)),
        "with a missing label": groups.unlabelled,
        "outside within=": np.sum(groups.left_out.get("n_trimmed", 0)),
    }
    causes = [f"{count:,} {why}" for why, count in counts.items() if count]
    return f"Rows left out: {', '.join(causes)}." if causes else ""


def _nonpositive(columns: Mapping[str, Any], used: np.ndarray, rows: pd.Index, are_lives: bool) -> np.ndarray:
    """Where a time is a code. An interval may well start at 0, and a life may round to it or be censored there."""
    values, running = columns["value"], np.asarray(columns.get("right", False))
    wrong = used & (values <= 0) & ~((values == 0) & (columns.get("interval_end", 0) > 0))
    if are_lives:
        wrong &= ~((values == 0) & (running | (columns.get("resolution", 0) > 0)))
        remedy = "A life must be above 0. For a unit that failed at once, give the time of that test as left-censored."
    else:
        remedy = "It is censored, so put the deadline there: leaving it out would bias the fit."
    for at in np.flatnonzero(wrong & (are_lives | running))[:1]:
        raise ValueError(f"Row {rows[at]} has a time of {values[at]:g}. {remedy}")
    return wrong


def _by_row(data: Any, frame: pd.DataFrame, option: Any) -> Any:
    if isinstance(option, str):
        return column_of(frame, option)
    indexed = isinstance(option, pd.Series) and isinstance(data, pd.Series | pd.DataFrame)
    if not indexed or option.index.equals(frame.index):
        return option
    if not (option.index.is_unique and frame.index.isin(option.index).all()):
        raise ValueError(
            "A Series that says how values were observed must have the data's index. Or pass a name or an array."
        )
    return option.loc[frame.index]


def _grouped(frame: pd.DataFrame, by: Sequence[Any], usable: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each row's group, or -1 where a label is missing, and the groups' labels in sorted order."""
    group, labels = np.broadcast_to(np.where(usable, 0, -1), len(frame)), dict[str, np.ndarray]()
    for name in dict.fromkeys(by):
        own, distinct = factorize(column_of(frame, name))
        if not labels and usable is True:  # then all of them occur
            group, pairs = own, np.arange(len(distinct))
        else:
            combined = np.where((group < 0) | (own < 0), -1, group * len(distinct) + own)
            group, pairs = _ranks(combined)
        if len(pairs) and pairs[0] < 0:
            group, pairs = group - 1, pairs[1:]
        labels = {earlier: values[pairs // len(distinct)] for earlier, values in labels.items()}
        labels[str(name)] = storable(distinct)[pairs % max(len(distinct), 1)]
    return group if labels else group.copy(), labels


def factorize(labels: pd.Series) -> tuple[np.ndarray, pd.Index]:
    if not isinstance(labels.dtype, np.dtype) or labels.dtype == object:
        try:
            return pd.factorize(labels, sort=True)
        except TypeError:  # labels of mixed types may have no order but that of their appearance
            return pd.factorize(labels)
    numbers, distinct = _ranks(labels.to_numpy())
    return numbers, pd.Index(distinct)


def _ranks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trials of a group mostly lie together, so only the first label of each run is looked up."""
    starts = np.flatnonzero(np.concatenate([[len(values) > 0], values[1:] != values[:-1]]))
    numbers, distinct = pd.factorize(values[starts], sort=True)
    return np.repeat(numbers, np.diff(starts, append=len(values))), distinct
