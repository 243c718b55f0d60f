"""A PyTensor graph as terms. A short tensor has a term for each element, and a long axis has one for all its rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import add, and_, ge, gt, invert, le, lt, mul, neg, or_, sub, truediv
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise

from shiftfit.vector import functions, terms
from shiftfit.vector.functions import log, maximum, minimum
from shiftfit.vector.terms import REAL, ROW, TRUTH, WHOLE, Term, Unsupported, apply, convert, equal, select

MOST_ELEMENTS = 32  # of a tensor that is written out element by element


class Traced(NamedTuple):
    elements: np.ndarray  # of terms. The long axis, if there is one, has length 1 here.
    axis: int | None = None
    length: Any = None  # of that axis, as a term


def single(term: Term, ndim: int = 0) -> Traced:
    return Traced(np.full((1,) * ndim, term, object))


def in_memory(pointer: Term, shape: Sequence[int | Term]) -> Traced:
    """An array in C order. Only the first length may be a term."""
    if not shape or (isinstance(shape[0], int) and shape[0] <= MOST_ELEMENTS):
        return Traced(_map(partial(terms.load, pointer), _numbered(shape)))
    within = _numbered((1, *shape[1:]))
    elements = _map(lambda place: terms.load(pointer, ROW * within.size + place), within)
    return Traced(elements, 0, terms.as_term(shape[0], WHOLE))


def trace(outputs: Sequence[Any], inputs: Mapping[Any, Traced]) -> list[Traced]:
    known = dict(inputs)

    def of(variable: Any) -> Traced:
        if variable not in known:
            if not isinstance(variable, Constant) or np.size(variable.data) > MOST_ELEMENTS:
                raise Unsupported(variable)
            known[variable] = Traced(
                _map(partial(_constant, kind=_kind_of(variable)), np.asarray(variable.data))
            )
        return known[variable]

    for node in toposort(outputs, blockers=list(inputs)):
        given = list(map(of, node.inputs))
        if isinstance(node.op, OpFromGraph):
            results = trace(node.op.inner_outputs, dict(zip(node.op.inner_inputs, given, strict=True)))
        else:
            core = getattr(node.op, "core_op", node.op)
            rule = (
                _elemwise if isinstance(core, Elemwise) else _reduced if isinstance(core, CAReduce) else None
            )
            if (rule := rule or _RULES.get(type(core).__name__)) is None or not _is_pytensors(core):
                raise Unsupported(node.op)
            results = [rule(node, *given)]
        for output, result in zip(node.outputs, results, strict=True):
            known[output] = result._replace(
                elements=_map(partial(convert, kind=_kind_of(output)), result.elements)
            )
    return list(map(of, outputs))


def _is_pytensors(op: Any) -> bool:
    return type(op).__module__.startswith("pytensor.")


def _kind_of(variable: Any) -> str:
    if (dtype := getattr(variable, "dtype", "complex")).startswith("complex"):
        raise Unsupported(variable)
    return TRUTH if dtype == "bool" else REAL


def _constant(value: Any, kind: str) -> Term:
    return terms.as_term(value, kind)


def _map(function: Callable[..., Term], *arrays: np.ndarray) -> np.ndarray:
    arrays = np.broadcast_arrays(*arrays) if len(arrays) > 1 else arrays
    mapped = np.empty(arrays[0].shape, object)
    mapped.flat[:] = list(map(function, *(each.flat for each in arrays)))
    return mapped


def _numbered(shape: Any) -> np.ndarray:
    if (size := int(np.prod(shape))) > MOST_ELEMENTS**2:
        raise Unsupported(shape)
    return np.arange(size).reshape(shape)


def _row_of(traced: Traced, row: Term) -> np.ndarray:
    """Its elements in one row. The model has been evaluated, so the limits only keep the reading safe."""
    last = convert(traced.length, REAL) - 1
    place = convert(maximum(minimum(select(row < 0, row + last + 1, row), last), 0), WHOLE)
    return _map(partial(terms.at_row, row=place), traced.elements)


def _written_out(traced: Traced, length: int) -> Traced:
    if traced.axis is None or length > MOST_ELEMENTS:
        raise Unsupported(length)
    return Traced(np.concatenate([_row_of(traced, terms.as_term(i)) for i in range(length)], traced.axis))


def _aligned(*given: Traced) -> tuple[list[np.ndarray], int | None, Term | None]:
    """Their elements, ready to broadcast, and the long axis that is left."""
    shape = np.broadcast_shapes(*(each.elements.shape for each in given))
    given = tuple(
        _written_out(each, shape[each.axis]) if each.axis is not None and shape[each.axis] > 1 else each
        for each in given
    )
    long = {each.axis: each.length for each in given if each.axis is not None}
    if len(long) > 1:
        raise Unsupported("two long axes")
    axis, length = next(iter(long.items()), (None, None))
    return [each.elements for each in given], axis, length


def _of_reals(function: Callable[..., Term]) -> Callable[..., Term]:
    return lambda *given: function(*(convert(each, REAL) for each in given))


def _of_truths(function: Callable[..., Term]) -> Callable[..., Term]:
    def checked(*given: Term) -> Term:
        if any(each.kind != TRUTH for each in given):
            raise Unsupported("bitwise arithmetic")
        return function(*given)

    return checked


_OF_REALS: dict[str, Callable[..., Term]] = {
    "Add": lambda *given: reduce(add, given),
    "Mul": lambda *given: reduce(mul, given),
    "Sub": sub,
    "TrueDiv": truediv,
    "Neg": neg,
    "Abs": abs,
    "Sqr": lambda x: x * x,
    "Reciprocal": lambda x: 1 / x,
    "Pow": functions.power,
    "Sign": lambda x: select(x < 0, -1, select(x > 0, 1, apply("held", x))),
    "Maximum": maximum,
    "Minimum": minimum,
    "Clip": lambda x, low, high: select(x < low, low, select(x > high, high, x)),
    "LT": lt,
    "LE": le,
    "GT": gt,
    "GE": ge,
    "EQ": equal,
    "NEQ": lambda first, second: ~equal(first, second),
    "IsInf": lambda x: equal(abs(x), np.inf),
    "IsNan": lambda x: ~equal(x, x),
    "Log": log,
    "Log2": lambda x: log(x) / np.log(2),
    "Log10": lambda x: log(x) / np.log(10),
    "Log1mexp": functions.log1mexp,
    "Sigmoid": functions.sigmoid,
    "Softplus": functions.softplus,
    "GammaLn": functions.gammaln,
    "Gamma": lambda x: (
        select(x < 0, select(apply("sin", np.pi * x) < 0, -1, 1), 1) * functions.exp(functions.gammaln(x))
    ),
    "IntDiv": lambda first, second: apply("floor", apply("div", first, second)),
    **{
        name: partial(apply, name.lower())
        for name in "Exp Expm1 Log1p Sqrt Floor Sin Cos Erf Erfc Erfcx GammaInc GammaIncC".split()  # noqa: SIM905
    },
}
_SCALAR_OPS: dict[str, Any] = {name: _of_reals(function) for name, function in _OF_REALS.items()} | {
    "AND": _of_truths(and_),
    "OR": _of_truths(or_),
    "Invert": _of_truths(invert),
    "Identity": lambda x: x,
    "Second": lambda _, x: x,
    "Switch": lambda test, *sides: select(convert(test, TRUTH), *(convert(each, REAL) for each in sides)),
}


def _scalar_function(node: Any) -> Callable[..., Term]:
    op = node.op.scalar_op
    if type(op).__name__ == "Cast":
        is_cut = "int" in node.outputs[0].dtype and "float" in node.inputs[0].dtype
        return (lambda x: convert(convert(x, WHOLE), REAL)) if is_cut else (lambda x: x)
    if type(op).__name__ not in _SCALAR_OPS or not _is_pytensors(op):
        raise Unsupported(op)
    return _SCALAR_OPS[type(op).__name__]


def _elemwise(node: Any, *given: Traced) -> Traced:
    elements, axis, length = _aligned(*given)
    return Traced(_map(_scalar_function(node), *elements), axis, length)


def _reduced(node: Any, traced: Traced) -> Traced:
    axes = range(traced.elements.ndim) if node.op.axis is None else node.op.axis
    name = type(node.op.scalar_op).__name__
    if name in ("AND", "OR"):
        traced = traced._replace(elements=_map(partial(convert, kind=TRUTH), traced.elements))
    return _reduced_by(_scalar_function(node), name, traced, list(axes))


def _reduced_by(function: Callable[..., Term], name: str, traced: Traced, axes: list[int]) -> Traced:
    moved = np.moveaxis(traced.elements, axes, range(len(axes)))
    loop = {"Add": "sum", "Maximum": "max", "OR": "max", "Minimum": "min", "AND": "min"}.get(name)
    if not moved.size or (traced.axis in axes and loop is None):
        raise Unsupported(name)
    elements = reduce(partial(_map, function), moved.reshape(-1, 1, *moved.shape[len(axes) :]))[0, ...]
    if traced.axis is None:
        return Traced(elements)
    if traced.axis not in axes:
        return Traced(elements, traced.axis - sum(axis < traced.axis for axis in axes), traced.length)
    totals = _map(lambda each: terms.over_rows(str(loop), convert(each, REAL), traced.length), elements)
    return Traced(_map(lambda total: total > 0, totals) if name in ("AND", "OR") else totals)


def _shuffled(node: Any, traced: Traced) -> Traced:
    order = list(node.op.new_order)
    if traced.axis is not None and traced.axis not in order:
        traced = _written_out(traced, 1)
    kept = [axis for axis in order if axis != "x"]
    moved = traced.elements.transpose(
        kept + [axis for axis in range(traced.elements.ndim) if axis not in kept]
    )
    elements = moved.reshape([1 if axis == "x" else traced.elements.shape[axis] for axis in order])
    return Traced(elements, None if traced.axis is None else order.index(traced.axis), traced.length)


def _product(node: Any, left: Traced, right: Traced) -> Traced:
    if left.elements.ndim != 2 or right.elements.ndim != 2:
        raise Unsupported(node.op)
    left = left._replace(elements=left.elements[:, :, None])
    right = Traced(right.elements[None], None if right.axis is None else right.axis + 1, right.length)
    elements, axis, length = _aligned(left, right)
    return _reduced_by(
        _SCALAR_OPS["Add"], "Add", Traced(_map(_SCALAR_OPS["Mul"], *elements), axis, length), [1]
    )


def _numbers(traced: Traced) -> np.ndarray:
    if traced.axis is not None or any(each.op != "constant" for each in traced.elements.flat):
        raise Unsupported("an index or a length that is not constant")
    return np.array([int(each.value) for each in traced.elements.flat]).reshape(traced.elements.shape)


def _picked(node: Any, source: Traced, *indices: Traced) -> Traced:
    """`source[index]` along its first axis, for any index. Along others, only for constants."""
    if any("int" not in each.dtype for each in node.inputs[1:]):
        raise Unsupported("a mask as an index")
    is_fixed = all(each.op == "constant" for index in indices for each in index.elements.flat)
    if tuple(node.op.idx_list) != (0,) or (is_fixed and source.axis is None and indices[0].axis is None):
        return _rearranged(node, source, *indices)
    [index], rest = indices, source.elements.shape[1:]
    if source.axis not in (0, None):
        raise Unsupported("a long axis that is not the first")

    def pick(row: Term) -> np.ndarray:
        if source.axis == 0:
            return _row_of(source, row)[0, ...]
        row, chosen = select(row < 0, row + len(source.elements), row), source.elements[0, ...]
        for i in range(1, len(source.elements)):
            chosen = _map(partial(select, equal(row, i)), source.elements[i, ...], chosen)
        return chosen

    picked = np.stack([pick(row) for row in index.elements.flat])
    return index._replace(elements=picked.reshape(index.elements.shape + rest))


def _rearranged(node: Any, source: Traced, *indices: Traced) -> Traced:
    """By the op itself, on the elements' places."""
    keeps_rows = source.axis == 0 and getattr(node.op, "idx_list", [None])[0] == slice(None)
    if source.axis is not None and not keeps_rows:
        raise Unsupported(node.op)
    places: list[list[Any]] = [[None]]
    node.op.perform(
        node, [_numbered(source.elements.shape), *(_numbers(each)[()] for each in indices)], places
    )
    return source._replace(elements=_map(source.elements.ravel().__getitem__, places[0][0]))


def _reshaped(node: Any, source: Traced, shape: Traced) -> Traced:
    return source if source.elements.ndim == shape.elements.size == 1 else _rearranged(node, source, shape)


def _shape(node: Any, traced: Traced) -> Traced:
    lengths = [traced.length if i == traced.axis else n for i, n in enumerate(traced.elements.shape)]
    return Traced(_map(terms.as_term, np.fromiter(lengths, object)))


def _filled(node: Any, value: Traced, *shape: Traced) -> Traced:
    lengths = [each.elements.item() for each in shape]
    long = [i for i, each in enumerate(lengths) if each.op != "constant" or each.value > MOST_ELEMENTS]
    if len(long) > 1:
        raise Unsupported("two long axes")
    blank = _numbered([1 if i in long else int(each.value) for i, each in enumerate(lengths)])
    added = blank.ndim - value.elements.ndim
    value = Traced(
        value.elements[(None,) * added + (...,)],
        None if value.axis is None else value.axis + added,
        value.length,
    )
    like = Traced(_map(terms.as_term, blank), *((long[0], convert(lengths[long[0]], WHOLE)) if long else ()))
    elements, axis, length = _aligned(like, value)
    return Traced(np.broadcast_arrays(*elements)[1], axis, length)


def _joined(node: Any, *parts: Traced) -> Traced:
    if any(each.axis is not None for each in parts) or not hasattr(node.op, "axis"):
        raise Unsupported(node.op)
    return Traced(np.concatenate([each.elements for each in parts], node.op.axis))


def _held(node: Any, traced: Traced) -> Traced:
    return traced._replace(elements=_map(partial(apply, "held"), traced.elements))


_UNCHANGED = ("ViewOp", "SpecifyShape", "TensorFromScalar", "ScalarFromTensor", "Assert", "CheckAndRaise")
_RULES: dict[str, Callable[..., Traced]] = {
    **dict.fromkeys(_UNCHANGED, lambda _, traced, *conditions: traced),
    **dict.fromkeys(("DisconnectedGrad", "ZeroGrad"), _held),
    **dict.fromkeys(("Subtensor", "AdvancedSubtensor"), _picked),
    "DimShuffle": _shuffled,
    "Dot": _product,
    "Reshape": _reshaped,
    "Shape": _shape,
    "Shape_i": lambda node, traced: single(_shape(node, traced).elements[node.op.i]),
    "MakeVector": lambda _, *parts: Traced(np.fromiter((each.elements.item() for each in parts), object)),
    "Alloc": _filled,
    "Join": _joined,
}
