"""Vectors of different lengths, end to end."""

from typing import Any, NamedTuple

import numpy as np


class Views(NamedTuple):
    """Some of those vectors, any number of times over, without a copy."""

    values: np.ndarray
    sizes: np.ndarray
    spans: tuple[np.ndarray, np.ndarray]


class Ragged:
    def __init__(self, values: np.ndarray, sizes: np.ndarray, edges: np.ndarray | None = None) -> None:
        self.values, self.sizes = values, sizes
        self.edges = np.concatenate([[0], sizes.cumsum()]) if edges is None else edges

    @classmethod
    def of(cls, rows: "np.ndarray | Ragged") -> "Ragged":
        """From an array with a row for each group."""
        return (
            rows
            if isinstance(rows, Ragged)
            else cls(rows.ravel(), np.full(len(rows), size := rows[0].size), np.arange(len(rows) + 1) * size)
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, group: Any) -> np.ndarray:
        return self.values[self.edges[group] : self.edges[group + 1]]

    @property
    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        return self.edges[:-1], self.edges[1:]

    def positions(self, groups: Any) -> slice | np.ndarray:
        """Of the values of some groups."""
        groups = np.flatnonzero(groups) if np.asarray(groups).dtype == bool else np.asarray(groups)
        if len(groups) and (groups[1:] - groups[:-1] == 1).all():
            return slice(self.edges[groups[0]], self.edges[groups[-1] + 1])
        sizes = self.sizes[groups]
        return np.repeat(self.edges[groups + 1] - sizes.cumsum(), sizes) + np.arange(sizes.sum())

    def take(self, groups: Any) -> "Ragged":
        return Ragged(self.values[self.positions(groups)], self.sizes[groups])

    def views(self, groups: np.ndarray) -> "Views":
        return Views(self.values, self.sizes[groups], (self.edges[groups], self.edges[groups + 1]))

    def reduce(self, ufunc: np.ufunc, dtype: Any = float) -> np.ndarray:
        """One number a group. It is 0 for an empty group, unless the function has an identity of its own."""
        if self.sizes.all():
            return ufunc.reduceat(self.values, self.edges[:-1], dtype=dtype)
        reduced, filled = np.full(len(self), ufunc.identity or 0, dtype), self.sizes > 0
        reduced[filled] = ufunc.reduceat(self.values, self.edges[:-1][filled], dtype=dtype)
        return reduced

    def sorted(self) -> "Ragged":
        """Groups within a factor of two in size are padded to one size, as NumPy sorts rows very fast."""
        values, classes = np.empty(len(self.values)), np.frexp(self.sizes)[1]
        for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
            positions, sizes = self.positions(members), self.sizes[members]
            is_value = np.arange(sizes.max()) < sizes[:, None]
            padded = np.full(is_value.shape, np.inf)
            padded[is_value] = self.values[positions]
            padded.sort()
            values[positions] = padded[is_value]
        return Ragged(values, self.sizes, self.edges)

    def at(self, places: np.ndarray) -> np.ndarray:
        """For places within each group, as (..., group)."""
        return self.values[self.edges[:-1] + places]
