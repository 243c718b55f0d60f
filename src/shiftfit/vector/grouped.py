"""Any graph of one group's columns, run for many groups of any sizes in one pass."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.sort import SortOp

from shiftfit import graphs
from shiftfit.graphs import Ragged
from shiftfit.vector.over_groups import OverGroups
from shiftfit.vector.terms import Unsupported


class GroupedFunction:
    """Call it with a `Ragged` for each column. Without columns it is that of one group, which the graph holds.

    An output of open length comes as a `Ragged`. Any other has a first axis for the groups, which is of length 1
    if it does not depend on the columns. An op that has a method `in_groups` is run by that.
    """

    def __init__(self, columns: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._of_one = None if columns else graphs.NumpyFunction([], outputs)
        layouts = {each.type(): 0 for each in columns}
        outputs = (
            graphs.folded(graphs.rebuild(outputs, dict(zip(columns, layouts, strict=True))), list(layouts))
            if columns
            else []
        )
        self._stages: list[tuple[_Stage, Any]] = []
        made: dict[Any, list[Tensor]] = {}
        replaced: dict[Tensor, Tensor] = {}
        for node in toposort(outputs):
            is_sort = isinstance(node.op, SortOp) and node.outputs[0].type.shape == (None,)
            if is_sort or hasattr(node.op, "in_groups"):
                inputs = graphs.rebuild(node.inputs[:1] if is_sort else node.inputs, replaced)
                if (key := (node.op, *inputs)) not in made:
                    self._stages.append(
                        (_Stage(dict(layouts), inputs), _sorted if is_sort else node.op.in_groups)
                    )
                    made[key] = [each.type() for each in node.outputs]
                    layouts |= dict.fromkeys(made[key], len(self._stages))
                replaced |= zip(node.outputs, made[key], strict=True)
        self._last = _Stage(layouts, graphs.rebuild(outputs, replaced))

    def __call__(self, *columns: Ragged) -> list[Any]:
        if self._of_one is not None:
            return [each[None] for each in self._of_one()]
        for stage, function in self._stages:
            columns += tuple(function(*stage(columns)))
        return self._last(columns)


class FunctionOfDraws:
    """Call it with the columns and, for each variable, an array of (group, draw, ...).

    Outputs that depend on neither gain no axes.
    """

    def __init__(
        self, variables: Sequence[Tensor], columns: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        drawn, of_data = graphs.dependents(variables, outputs), graphs.dependents(columns, outputs)
        used = [each for node in toposort(outputs) if node.outputs[0] in drawn for each in node.inputs]
        parts = [each for each in dict.fromkeys([*outputs, *used]) if each in of_data and each not in drawn]
        self._is_by_size = not all(isinstance(each, Tensor) and None not in each.type.shape for each in parts)
        self._of_data = GroupedFunction(columns, parts) if parts and not self._is_by_size else None
        self._rest = graphs.batched_function(
            [*variables, *(columns if self._is_by_size else parts)], outputs, 2
        )
        self._ranks = [each.ndim for each in outputs]

    def __call__(self, columns: Sequence[Ragged], *draws: np.ndarray) -> list[np.ndarray]:
        if not self._is_by_size:
            return self._rest(
                *draws, *(each[:, None] for each in (self._of_data(*columns) if self._of_data else ()))
            )
        results: list[np.ndarray] = []
        for groups, rows in _by_size(columns):
            some = self._rest(*(each[groups] for each in draws), *(each[:, None] for each in rows))
            shapes = [each.shape[each.ndim - rank :] for each, rank in zip(some, self._ranks, strict=True)]
            results = results or [np.empty((*draws[0].shape[:2], *shape)) for shape in shapes]
            for result, each, shape in zip(results, some, shapes, strict=True):
                if result.shape[2:] != shape:
                    raise ValueError("A deterministic with an entry for each value needs groups of one size.")
                result[groups] = each
        return results


class _Stage:
    """Compiled if it can be. Otherwise NumPy runs it once for each size of group."""

    def __init__(self, layouts: dict[Tensor, int], outputs: Sequence[Tensor]) -> None:
        self._columns, self._outputs = list(layouts), outputs
        self._computed = [each for each in dict.fromkeys(outputs) if each.owner is not None]
        try:
            self._function: Any = self._computed and OverGroups(
                self._columns, self._computed, list(layouts.values())
            )
        except Unsupported:
            self._function = graphs.batched_function(self._columns, self._computed)

    def __call__(self, columns: Sequence[Ragged]) -> list[Any]:
        known: dict[Any, Any] = dict(zip(self._columns, columns, strict=True))
        if self._computed:
            results = (
                self._function(*columns)
                if isinstance(self._function, OverGroups)
                else self._in_numpy(columns)
            )
            known |= zip(self._computed, results, strict=True)
        return [each.data[None] if isinstance(each, Constant) else known[each] for each in self._outputs]

    def _in_numpy(self, columns: Sequence[Ragged]) -> Iterator[Any]:
        members, found = zip(
            *((groups, self._function(*rows)) for groups, rows in _by_size(columns)), strict=True
        )
        order = np.argsort(np.concatenate(members))
        for output, *parts in zip(self._computed, *found, strict=True):
            parts = [
                np.broadcast_to(each, (len(groups), *each.shape[each.ndim - output.ndim :]))
                for groups, each in zip(members, parts, strict=True)
            ]
            if None in output.type.shape:
                sizes = np.concatenate([np.full(len(each), each[0].size) for each in parts])
                yield Ragged(np.concatenate(parts, axis=None), sizes).take(order)
            else:
                yield np.concatenate(parts)[order]


def _by_size(columns: Sequence[Ragged]) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """The groups of each size, and their columns with a row a group."""
    kinds = np.unique([each.sizes for each in columns], axis=1, return_inverse=True)[1].ravel()
    for groups in np.split(np.argsort(kinds, kind="stable"), np.bincount(kinds).cumsum()[:-1]):
        yield (
            groups,
            [each.take(groups).values.reshape(len(groups), each.sizes[groups[0]]) for each in columns],
        )


def _sorted(column: Ragged) -> list[Ragged]:
    return [column.sorted()]
