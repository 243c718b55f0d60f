"""Values in groups: the form that a table and a declared model both take before they are checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from shiftfit import graphs
from shiftfit.distributions.observation import Observation

Columns = dict[str, np.ndarray]  # "value", then fields of `Observation`
_CENSORING = ("right", "left", "interval_end")


@dataclass(frozen=True)
class Groups:
    name: str
    columns: Columns  # group after group
    sizes: np.ndarray
    rows: np.ndarray  # each value's place in the user's data
    row_labels: Any = None  # of all of the user's rows
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)  # each `by` column's label for each group
    left_out: Mapping[str, np.ndarray] = field(default_factory=dict)  # how many rows of each group, by cause
    unlabelled: int = 0
    unit: str = ""  # of the values, where they were durations

    @classmethod
    def of(cls, name: str, columns: Any, codes: np.ndarray, count: int = 0, **more: Any) -> "Groups":
        """`codes` has each row's group, or -1 to leave it out. A column may be one number for all rows."""
        if is_in_order := len(codes) and codes[0] >= 0 and (codes[1:] >= codes[:-1]).all():
            rows, sizes = (
                np.arange(len(codes)),
                np.diff(np.searchsorted(codes, np.arange(max(count, codes[-1] + 1) + 1))),
            )
        else:
            rows = np.flatnonzero(codes >= 0)
            used = codes[rows]
            # NumPy sorts small numbers by their digits, in one pass.
            rows = rows[np.argsort(used.astype(np.min_scalar_type(used.max(initial=0))), kind="stable")]
            sizes = np.bincount(used, minlength=count)
        given = {key: np.asarray(column, float) for key, column in columns.items()}
        ordered = {
            key: (each.copy() if is_in_order else each[rows])
            if each.ndim
            else np.broadcast_to(each, len(rows))
            for key, each in given.items()
        }
        return cls(name, ordered, sizes, rows, **more)

    def __len__(self) -> int:
        return len(self.sizes)

    def adding(self, **columns: np.ndarray) -> "Groups":
        return replace(self, columns=self.columns | columns)

    def with_columns(self, columns: Columns) -> "Groups":
        return replace(self, columns=columns)

    def keeping(self, values: np.ndarray) -> "Groups":
        """The same groups, with only the values where this is true."""
        columns = {n: c[values] for n, c in self.columns.items()}
        sizes = self.reduce(np.add, values).astype(int)
        return Groups(self.name, columns, sizes, self.rows[values], self.row_labels)

    def subset(self, members: np.ndarray) -> "Groups":
        """Only the groups where this is true."""
        return (
            self if members.all() else replace(self.keeping(self.spread(members)), sizes=self.sizes[members])
        )

    @cached_property
    def edges(self) -> np.ndarray:
        return np.append(0, self.sizes.cumsum())

    @cached_property
    def limits(self) -> np.ndarray:
        """The time by which each event is known to have happened, rounding aside."""
        return observed("event_limit", self.columns, _CENSORING)

    @property
    def rounded_limits(self) -> np.ndarray:
        return observed("event_limit", self.columns, (*_CENSORING, "resolution"))

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The times between which each event lay. If all are exact, the two are one array."""
        begin = end = self.columns["value"]
        if self.columns.keys() & {*_CENSORING, "resolution"}:
            end = self.rounded_limits
            begin = np.where(is_exact(self.columns), 2 * begin - end, begin)
        return (np.where(self.columns["left"] > 0, -np.inf, begin) if "left" in self.columns else begin), end

    @property
    def counts(self) -> np.ndarray:
        """How many units each value stands for."""
        return self.columns.get("count", np.broadcast_to(1.0, len(self.rows)))

    @cached_property
    def units(self) -> np.ndarray:
        return self.total(1.0).astype(int) if "count" in self.columns else self.sizes

    @cached_property
    def events(self) -> np.ndarray:
        """How many of each group's units are not right-censored."""
        return self.total(self.limits < np.inf) if "right" in self.columns else self.units

    def total(self, values: Any) -> np.ndarray:
        """The sum over each group's units."""
        return self.reduce(np.add, values * self.columns["count"] if "count" in self.columns else values)

    def spread(self, each_group: np.ndarray) -> np.ndarray:
        """A group's number for each of its values."""
        return np.repeat(each_group, self.sizes)

    def reduce(self, ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
        """One number a group. It is 0 for an empty group."""
        return self.ragged(values).reduce(ufunc)

    def ragged(self, values: np.ndarray | None = None) -> graphs.Ragged:
        return graphs.Ragged(self.columns["value"] if values is None else values, self.sizes, self.edges)

    def any(self, values: np.ndarray) -> np.ndarray:
        return self.reduce(np.add, values) > 0

    def where(self, values: np.ndarray) -> dict[int, np.ndarray]:
        """For each group in which it holds for some values, their positions."""
        positions = np.flatnonzero(values)
        groups, firsts = np.unique(np.searchsorted(self.edges, positions, "right") - 1, return_index=True)
        return dict(zip(groups.tolist(), np.split(positions, firsts[1:]), strict=False))

    def is_shared(self, name: str) -> bool:
        """Whether a limit or a step is one number in each group, so that work on it need not be repeated."""
        column = self.columns[name]
        return name not in _CENSORING and np.array_equal(column, self.spread(self.reduce(np.minimum, column)))

    def first(self, where: np.ndarray) -> dict[int, int]:
        """For each group in which it holds for some value, the position of the first."""
        positions = np.flatnonzero(where)[::-1]
        return dict(zip(np.searchsorted(self.edges, positions, "right") - 1, positions, strict=True))

    def lowest(self, values: np.ndarray) -> dict[int, int]:
        """The position of each group's smallest finite value."""
        return self.first(np.isfinite(values) & (values == self.spread(self.reduce(np.minimum, values))))

    def in_given_order(self) -> Columns:
        order = np.argsort(self.rows)
        return {name: column[order] for name, column in self.columns.items()}


def observed(method: str, columns: Mapping[str, Any], fields: tuple[str, ...]) -> np.ndarray:
    """What a method of `Observation` says of each value, given those of these fields that the columns have."""
    fields = tuple(name for name in fields if name in columns)
    arrays = np.broadcast_arrays(columns["value"], *(columns[name] for name in fields))
    return _function(method, fields)(*arrays)[0] if fields else columns["value"]


@cache
def _function(method: str, fields: tuple[str, ...]) -> graphs.NumpyFunction:
    value, observation = pt.dvector(), {name: pt.dvector() for name in fields}
    answer = getattr(Observation(**observation), method)(value)
    return graphs.NumpyFunction([value, *observation.values()], [answer])


def is_exact(columns: Columns) -> np.ndarray:
    """True for each value that is not censored."""
    censored = any(name in columns for name in _CENSORING)
    return observed("kind_of", columns, _CENSORING) == 0 if censored else np.ones(len(columns["value"]), bool)


def is_trimmed(columns: Mapping[str, Any]) -> np.ndarray:
    return observed("is_trimmed", columns, (*_CENSORING, "low", "high"))
