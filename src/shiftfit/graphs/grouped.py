"""A graph of one group's columns, run for many groups of any sizes in one pass."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Op, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.shape import Reshape, Shape
from pytensor.tensor.sort import SortOp
from pytensor.tensor.subtensor import Subtensor

from shiftfit.graphs.asking import dependents
from shiftfit.graphs.evaluating import NumpyFunction, batched_function, folded, perform
from shiftfit.graphs.ragged import Ragged
from shiftfit.graphs.rewriting import rebuild

_UFUNCS = {
    "Add": np.add,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "AND": np.logical_and,
    "OR": np.logical_or,
}


class GroupedFunction:
    """Call it with a `Ragged` for each column.

    An output of open length comes as a `Ragged`. Any other has a first axis for the groups, which is of length 1
    if it does not depend on the columns.
    """

    def __init__(self, columns: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        roots, sizes = [pt.dvector() for _ in columns], pt.lvector()
        outputs = (
            folded(rebuild(outputs, dict(zip(columns, roots, strict=True))), roots) if columns else outputs
        )
        flat = _Flattening(sizes, {root: _Long(root.type(), sizes) for root in roots})
        inputs = [sizes, *(flat.known[root].values for root in roots)]
        for node in toposort(outputs) if columns else ():
            flat.add(node)
        results = [flat.known.get(each, each[None]) for each in outputs]
        self._is_long = [isinstance(each, _Long) for each in results]
        parts = [part for each in results for part in (each[:2] if isinstance(each, _Long) else [each])]
        self._function = NumpyFunction(inputs, folded(parts, inputs) if columns else parts, copies=False)

    def __call__(self, *columns: Ragged) -> list[Any]:
        parts = iter(self._function(columns[0].sizes if columns else [], *(each.values for each in columns)))
        return [Ragged(next(parts), next(parts)) if is_long else next(parts) for is_long in self._is_long]


class FunctionOfDraws:
    """Call it with the columns and, for each variable, an array of (group, draw, ...).

    Outputs that depend on neither gain no axes.
    """

    def __init__(
        self, variables: Sequence[Tensor], columns: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        drawn, of_data = dependents(variables, outputs), dependents(columns, outputs)
        used = [
            *outputs,
            *(each for node in toposort(outputs) if node.outputs[0] in drawn for each in node.inputs),
        ]
        parts = [each for each in dict.fromkeys(used) if each in of_data and each not in drawn]
        is_by_size = not all(isinstance(each, Tensor) and None not in each.type.shape for each in parts)
        self._of_data = None if is_by_size else GroupedFunction(columns if parts else [], parts)
        self._rest = batched_function([*variables, *(columns if is_by_size else parts)], outputs, axes=2)
        self._ranks, self._needs_data = [each.ndim for each in outputs], bool(parts)

    def __call__(self, columns: Sequence[Ragged], *draws: np.ndarray) -> list[np.ndarray]:
        if self._of_data is not None:
            parts = self._of_data(*columns) if self._needs_data else []
            return self._rest(*draws, *(each[:, None] for each in parts))
        sizes, results = columns[0].sizes, list[np.ndarray]()
        for groups in (np.flatnonzero(sizes == size) for size in np.unique(sizes)):
            given = [each.take(groups).values.reshape(len(groups), 1, -1) for each in columns]
            some = self._rest(*(each[groups] for each in draws), *given)
            shapes = [each.shape[each.ndim - rank :] for each, rank in zip(some, self._ranks, strict=True)]
            results = results or [np.empty((len(sizes), draws[0].shape[1], *shape)) for shape in shapes]
            for result, each in zip(results, some, strict=True):
                if result.shape[2:] != each.shape[each.ndim - result.ndim + 2 :]:
                    raise ValueError("A deterministic with an entry for each value needs groups of one size.")
                result[groups] = each
        return results


class _Long(NamedTuple):
    values: Tensor
    sizes: Tensor
    shapes: Tensor | None = None  # a row for each group, of what is no vector


class _Call(Op):
    """Of a function of NumPy's arrays. Its settings are part of its identity, so equal calls are made once."""

    __props__ = ("function", "settings", "types")

    def __init__(self, function: Callable[..., Any], types: Sequence[Any], *settings: Any) -> None:
        self.function, self.types, self.settings = function, tuple(types), settings

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [each() for each in self.types])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        results = self.function(*self.settings, *inputs)
        for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            output[0] = result


def _vector(dtype: str) -> Any:
    return pt.TensorType(dtype, (None,))


class _Flattening:
    """`known` has each variable that depends on the columns: as a `_Long`, or with an axis for the groups."""

    def __init__(self, sizes: Tensor, known: dict[Any, Any]) -> None:
        self.sizes, self.known = sizes, known

    def add(self, node: Apply) -> None:
        given = [self.known.get(each) for each in node.inputs]
        if all(each is None for each in given):
            return
        if any(isinstance(each, _Long) for each in given) or any(map(_is_open, node.outputs)):
            results = self._at_once(node, given) or self._one_by_one(node, given)
        else:
            results = _vectorised(node, given) or self._one_by_one(node, given)
        self.known.update(zip(node.outputs, results, strict=True))

    def _at_once(self, node: Apply, given: list[Any]) -> list[Any] | None:
        op, first, output = node.op, given[0], node.outputs[0]
        if any(getattr(each, "ndim", 0) > 1 for each in (*node.inputs, *node.outputs)):
            return None
        if (isinstance(op, Elemwise) or hasattr(op, "in_groups")) and _is_open(output):
            sizes = next((each.sizes for each in given if isinstance(each, _Long)), self.sizes)
            flat = list(map(partial(_in_step, sizes), node.inputs, given))
            if isinstance(op, Elemwise):
                return [_Long(each, sizes) for each in op.make_node(*flat).outputs]
            sizes, *values = _Call(op.in_groups, [sizes.type, *(each.type for each in node.outputs)])(
                sizes, *flat
            )
            return [_Long(each, sizes) for each in values]
        if not isinstance(first, _Long):
            return None
        if isinstance(op, ViewOp | Reshape) and _is_open(output):
            return [first]
        if isinstance(op, Shape):
            return [first.sizes[:, None]]
        if (
            isinstance(op, CAReduce)
            and not output.ndim
            and (ufunc := _UFUNCS.get(type(op.scalar_op).__name__))
        ):
            return [_Call(_reduced, [_vector(output.dtype)], ufunc, output.dtype)(*first[:2])]
        if isinstance(op, SortOp) and output.dtype == "float64":
            return [first._replace(values=_Call(_sorted, [pt.dvector])(*first[:2]))]
        if isinstance(op, Subtensor) and not output.ndim:
            place = pt.as_tensor(node.inputs[1]) if given[1] is None else given[1]
            return [_Call(_picked, [_vector(output.dtype)])(*first[:2], place)]
        return None

    def _one_by_one(self, node: Apply, given: list[Any]) -> list[Any]:
        """Right for any op, at some microseconds a group."""
        inputs, types = [], []
        for old, new in zip(node.inputs, given, strict=True):
            inputs += (
                [old]
                if new is None
                else [new.values, new.sizes, _shapes(new)]
                if isinstance(new, _Long)
                else [new]
            )
        for each in node.outputs:
            whole = [_vector(each.dtype), pt.lvector, pt.lmatrix]
            types += (
                whole
                if _is_open(each)
                else [pt.TensorType(each.dtype, (None, *getattr(each.type, "shape", ())))]
            )
        kinds = tuple(None if each is None else isinstance(each, _Long) for each in given)
        parts = iter(_Call(_for_each_group, types, node, kinds).make_node(self.sizes, *inputs).outputs)
        return [
            _Long(next(parts), next(parts), next(parts)) if _is_open(each) else next(parts)
            for each in node.outputs
        ]


def _is_open(variable: Any) -> bool:
    return None in getattr(variable.type, "shape", ())


def _shapes(long: _Long) -> Tensor:
    return long.sizes[:, None] if long.shapes is None else long.shapes


def _in_step(sizes: Tensor, old: Tensor, new: Any) -> Tensor:
    """An operand with an entry for each value, or one for all."""
    if new is None or isinstance(new, _Long):
        return old if new is None else new.values
    return _Call(np.repeat, [_vector(new.dtype)])(new, sizes)


def _vectorised(node: Apply, given: list[Any]) -> list[Tensor] | None:
    if type(node.op).__name__ in ("ScalarFromTensor", "TensorFromScalar"):
        return given
    if not all(
        isinstance(old, Tensor) for old, new in zip(node.inputs, given, strict=True) if new is not None
    ):
        return None
    blanks = [
        each.type() if isinstance(each, Tensor) and new is not None else each
        for each, new in zip(node.inputs, given, strict=True)
    ]
    replaced = {blank: new for blank, new in zip(blanks, given, strict=True) if new is not None}
    return vectorize_graph(node.op.make_node(*blanks).outputs, replaced)


def _reduced(ufunc: np.ufunc, dtype: str, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return Ragged(values, sizes).reduce(ufunc, dtype)


def _sorted(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return Ragged(values, sizes).sorted().values


def _picked(values: np.ndarray, sizes: np.ndarray, places: np.ndarray) -> np.ndarray:
    if ((places >= sizes) | (places < -sizes)).any():
        raise ValueError("The declaration picks a value past the end of a group.")
    return Ragged(values, sizes).at(places % sizes)


def _for_each_group(
    node: Apply, kinds: tuple[bool | None, ...], sizes: np.ndarray, *arrays: np.ndarray
) -> Any:
    inputs, parts = [], iter(arrays)
    for is_long in kinds:
        if is_long:
            ragged, shapes = Ragged(next(parts), next(parts)), next(parts)
            inputs.append([ragged[group].reshape(shape) for group, shape in enumerate(shapes)])
        else:
            inputs.append(
                [next(parts)] * len(sizes) if is_long is None else list(map(np.asarray, next(parts)))
            )
    results = []
    for output, *each in zip(
        node.outputs, *(perform(node, list(own)) for own in zip(*inputs, strict=True)), strict=True
    ):
        if _is_open(output):
            results += [
                np.concatenate(each, axis=None),
                *(np.array(list(map(f, each))) for f in (np.size, np.shape)),
            ]
        else:
            results.append(np.array(each))
    return results if len(results) > 1 else results[0]
