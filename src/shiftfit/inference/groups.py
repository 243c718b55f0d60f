"""A user's table as groups of values. Every row is either used or counted."""

import difflib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.distributions import checks, options

MOST_ROWS, MOST_GROUPS = 200_000_000, 5_000_000


@dataclass
class Groups:
    name: str
    labels: dict[str, np.ndarray]  # each `by` column's label for each group
    edges: np.ndarray  # group g has the used rows from edges[g] to edges[g + 1]
    columns: dict[str, np.ndarray]  # "value", and the fields of `Observation` that were given
    rows: np.ndarray  # each used row's place in the user's table
    row_labels: pd.Index
    counts: dict[str, np.ndarray]  # n, and the rows of each group that were left out
    unlabelled: int

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def sizes(self) -> np.ndarray:
        return self.counts["n"]

    def reduce(self, ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
        """One number a group. It is 0 for an empty group."""
        filled = self.sizes > 0
        found = ufunc.reduceat(values, self.edges[:-1][filled], dtype=float)
        result = np.zeros(len(self))
        result[filled] = found
        return result

    def left_out(self) -> str:
        counts = {
            "with a missing value": self.counts["n_missing"].sum(),
            "with a missing label": self.unlabelled,
            "outside within=": np.sum(self.counts.get("n_trimmed", 0)),
        }
        found = [f"{count:,} {why}" for why, count in counts.items() if count]
        return f"Rows left out: {', '.join(found)}." if found else ""

    def rows_of(self, equal_groups: np.ndarray) -> np.ndarray:
        return self.edges[equal_groups, None] + np.arange(self.sizes[equal_groups[0]])

    def of(self, group: int | np.integer, column: str = "value") -> np.ndarray:
        return self.columns[column][self.edges[group] : self.edges[group + 1]]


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
        raise ValueError(
            f"Expected the name of a column, not a {type(name).__name__}. Add it to the data as a column."
        )
    if name in frame.columns:
        if isinstance(found := frame[name], pd.DataFrame):
            raise ValueError(f'The data have {found.shape[1]} columns named "{name}".')
        return found
    if name is not None and name in frame.index.names:
        return pd.Series(frame.index.get_level_values(name), frame.index)
    near = difflib.get_close_matches(str(name), map(str, frame.columns), n=1, cutoff=0)  # type: ignore[arg-type]
    raise ValueError(f'Column "{name}" is not in the data.' + (f' Did you mean "{near[0]}"?' if near else ""))


def values_of(frame: pd.DataFrame, column: Any) -> np.ndarray:
    return checks.as_numbers(column_of(frame, column), str(column), finite=False, missing=True)


def how_observed(data: Any, column: Any, *given: Any) -> dict[str, Any]:
    """The fields of `Observation` for `censored`, `interval_end`, `within` and `resolution`."""
    frame, column = as_frame(data, column)

    def by_row(option: Any) -> Any:
        if isinstance(option, str):
            return column_of(frame, option)
        if (
            isinstance(option, pd.Series)
            and isinstance(data, pd.Series | pd.DataFrame)
            and not option.index.equals(data.index)
        ):
            if not (option.index.is_unique and data.index.isin(option.index).all()):
                raise ValueError(
                    "A Series of censoring must have the index of the data. Or name a column, or pass an array."
                )
            return option.loc[data.index]
        return option

    return options.observation_fields(values_of(frame, column), *map(by_row, given))


def split(frame: pd.DataFrame, column: Any, by: Sequence[Any], how: Mapping[str, Any]) -> Groups:
    """`how` holds fields of `Observation`, each a number or an array as long as the frame."""
    if len(frame) > MOST_ROWS:
        raise ValueError(f"The data have {len(frame):,} rows, and the limit is {MOST_ROWS:,}.")
    values = values_of(frame, column)
    codes, labels = _codes(frame, by)
    count = len(next(iter(labels.values()))) if labels else 1
    if not 0 < count <= MOST_GROUPS:
        raise ValueError(f"by= gives {count:,} groups with labels, and there must be 1 to {MOST_GROUPS:,}.")

    used = codes >= 0
    unlabelled, left_out = int((~used).sum()), {"n_missing": np.isnan(values)}
    if "low" in how:
        # A censored value only limits its event, which may still lie inside.
        early, late = np.maximum(values, how.get("interval_end", -np.inf)) < how["low"], values > how["high"]
        left_out["n_trimmed"] = early & ~how.get("right", np.False_) | late & ~how.get("left", np.False_)
    counts = {}
    for name, mask in left_out.items():
        counts[name] = np.bincount(codes[used & mask], minlength=count)
        used &= ~mask
    rows = np.flatnonzero(used)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    sizes = np.bincount(codes[rows], minlength=count)
    columns = {"value": values[rows]}
    for name, field in how.items():
        columns[name] = (
            np.asarray(field, float)[rows] if np.ndim(field) else np.broadcast_to(float(field), len(rows))
        )
    edges = np.concatenate([[0], np.cumsum(sizes)])
    return Groups(str(column), labels, edges, columns, rows, frame.index, {"n": sizes} | counts, unlabelled)


def _codes(frame: pd.DataFrame, by: Sequence[Any]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each row's group, or -1 where a label is missing, and the groups' labels in sorted order."""
    codes = np.zeros(len(frame), np.int64)
    labels: dict[str, np.ndarray] = {}
    for name in dict.fromkeys(by):
        own, distinct = _factorize(column_of(frame, name))
        combined = np.where((codes < 0) | (own < 0), -1, codes * len(distinct) + own)
        codes, pairs = pd.factorize(combined, sort=True) if labels else (own, np.arange(len(distinct)))
        if len(pairs) and pairs[0] < 0:
            codes, pairs = codes - 1, pairs[1:]
        labels = {earlier: values[pairs // len(distinct)] for earlier, values in labels.items()}
        labels[str(name)] = _storable(distinct)[pairs % max(len(distinct), 1)]
    return codes, labels


def _factorize(labels: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Trials of a group mostly lie together, so only the first label of each run is looked up."""
    if not isinstance(labels.dtype, np.dtype) or labels.dtype == object:
        return pd.factorize(labels, sort=True)
    values = labels.to_numpy()
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    codes, distinct = pd.factorize(labels.iloc[starts], sort=True)
    return np.repeat(codes, np.diff(starts, append=len(values))), distinct


def _storable(labels: pd.Index) -> np.ndarray:
    """Labels as numbers, dates or text, which netCDF can hold."""
    values = pd.Index(np.asarray(labels)).infer_objects()
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM":
        return values.to_numpy()
    texts = np.array([str(label) for label in values], dtype=object)
    return (
        texts if len(set(texts)) == len(texts) else np.array([repr(label) for label in values], dtype=object)
    )
