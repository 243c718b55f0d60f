"""Gathering the rows that one term of a likelihood applies to, so that it is computed once for each."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable as Tensor

from shiftfit._compat.numba import inner, outer
from shiftfit.graphs import Ragged, is_made_by

_TRIAL = 64  # rows. Where so many have no tie, looking for ties among the rest would cost more than it saves.
_SLOTS_A_ROW = 4
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing


class Pack(Op):
    """From each row's weight and some columns, to the distinct rows that have any, with their total weights."""

    __props__ = ()

    def make_node(self, weights: Tensor, *columns: Tensor) -> Apply:
        return Apply(self, [weights, *columns], [pt.dvector() for _ in range(1 + len(columns))])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        for output, value in zip(outputs, self.in_groups(*(each[None] for each in inputs)), strict=True):
            output[0] = value.values

    @staticmethod
    def in_groups(weights: Any, *given: Any) -> list[Ragged]:
        columns = list(map(Ragged.of, given))
        sizes, flats = np.array(columns[0].sizes), [each.values for each in columns]
        table = np.asarray(flats[0][None] if len(flats) == 1 else flats, float, order="C")
        table, weights = table.view(), np.array(Ragged.of(weights).values, float)
        table.flags.writeable = False  # as it may be anyway, which would be compiled apart
        kept, packed = np.empty_like(sizes), np.empty((1 + len(table), table.shape[1]))
        slots = np.zeros(1 << int(_SLOTS_A_ROW * sizes.max()).bit_length(), int)
        _pack(table, table.view(np.uint64), weights, sizes, slots, kept, packed)
        first = Ragged(packed[0, : kept.sum()], kept)
        return [first, *(Ragged(each[: len(first.values)], kept, first.edges) for each in packed[1:])]


def is_only_column(variable: Any) -> bool:
    return is_made_by(variable, Pack) and variable.owner.outputs[1:] == [variable]


@outer(lambda table, *_: 3e-6 * table.size)
def _pack(table: Any, bits: Any, weights: Any, sizes: Any, slots: Any, kept: Any, packed: Any) -> None:
    """A slot of the hash table holds a place in `packed`, counted from 1. It is free unless that is this group's."""
    begin = end = 0
    for group in range(len(sizes)):
        first, seen, mask = end, 0, len(slots) - 1
        while mask > 2 * _SLOTS_A_ROW * sizes[group]:
            mask >>= 1
        for row in range(begin, begin + sizes[group]):
            weight = weights[min(row, len(weights) - 1)]
            if weight == 0:
                continue
            if not _TRIAL <= seen == end - first:
                slot = _hash(bits, row) & mask
                while slots[slot] > first and not _is_same(table, row, packed, slots[slot] - 1):
                    slot = (slot + 1) & mask
                if slots[slot] > first:
                    packed[0, slots[slot] - 1] += weight
                    seen += 1
                    continue
                slots[slot] = end + 1
            packed[0, end] = weight
            for column in range(len(table)):
                packed[1 + column, end] = table[column, row]
            end, seen = end + 1, seen + 1
        begin, kept[group] = begin + sizes[group], end - first


@inner
def _hash(bits: np.ndarray, row: int) -> Any:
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
