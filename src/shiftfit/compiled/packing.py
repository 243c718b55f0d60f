"""Gathering the rows that one term of a likelihood applies to, so that it is computed once for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable as Tensor

from shiftfit._compat.numba import inner, outer

_TRIAL = 64  # rows. Where so many have no tie, looking for ties among the rest would cost more than it saves.
_SLOTS_A_ROW = 4
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing


class _Pack(Op):
    __props__ = ()

    def make_node(self, wanted: Tensor, *columns: Tensor) -> Apply:
        return Apply(self, [wanted, *columns], [pt.dvector() for _ in range(1 + len(columns))])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        for output, value in zip(
            outputs, self.in_groups(np.array([len(inputs[1])]), *inputs)[1:], strict=True
        ):
            output[0] = value

    @staticmethod
    def in_groups(sizes: np.ndarray, wanted: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
        """How many rows each group keeps, how often each occurs, and their columns."""
        table = np.require(columns[0][None] if len(columns) == 1 else columns, float, "CW")
        kept, packed = np.empty_like(sizes), np.empty((1 + len(table), table.shape[1]))
        slots = np.full(1 << int(_SLOTS_A_ROW * sizes.max()).bit_length(), -1)
        _pack(
            table,
            table.view(np.uint64),
            np.full(table.shape[1], wanted),
            np.array(sizes),
            slots,
            kept,
            packed,
        )
        return [kept, *packed[:, : kept.sum()]]


def distinct_rows(wanted: Tensor, columns: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
    """The distinct wanted rows of some vectors, and how often each occurs."""
    counts, *rows = _Pack()(wanted, *columns)
    return rows, counts


@outer(lambda table, *_: 3e-6 * table.size)
def _pack(table: Any, bits: Any, wanted: Any, sizes: Any, slots: Any, kept: Any, packed: Any) -> None:
    """A slot of the hash table holds a place in `packed`. It is free if that belongs to an earlier group."""
    begin = end = 0
    for group in range(len(sizes)):
        first, seen, mask = end, 0, len(slots) - 1
        while mask > 2 * _SLOTS_A_ROW * sizes[group]:
            mask >>= 1
        for row in range(begin, begin + sizes[group]):
            if not wanted[row]:
                continue
            if not _TRIAL <= seen == end - first:
                slot = _hash(bits, row) & mask
                while slots[slot] >= first and not _is_same(table, row, packed, slots[slot]):
                    slot = (slot + 1) & mask
                if slots[slot] >= first:
                    packed[0, slots[slot]] += 1
                    seen += 1
                    continue
                slots[slot] = end
            packed[0, end] = 1
            for column in range(len(table)):
                packed[1 + column, end] = table[column, row]
            end, seen = end + 1, seen + 1
        begin, kept[group] = begin + sizes[group], end - first


@inner
def _hash(bits: np.ndarray, row: int) -> int:
    total = np.uint64(0)
    for column in range(len(bits)):
        total = (total + bits[column, row]) * _SCATTER
        total = (total ^ (total >> np.uint64(32))) * _SCATTER
    return np.int64(total >> np.uint64(32))


@inner
def _is_same(table: np.ndarray, row: int, packed: np.ndarray, place: int) -> bool:
    for column in range(len(table)):
        if table[column, row] != packed[1 + column, place]:
            return False
    return True
