"""From a limit on each value of an expression to limits on a variable in it.

The expression must alternate between linear steps and rising links, and each of its values may move with only one
element of the variable. The way down through each step and link is written as a graph, so it follows `pm.Data`.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor

from shiftfit.graphs.asking import SELECTIONS, dependents, is_random, select_like, selected_from
from shiftfit.graphs.evaluating import evaluate, shape_of
from shiftfit.graphs.fingerprints import is_self_contained
from shiftfit.graphs.probing import Probe, scattered
from shiftfit.graphs.rewriting import rebuild

# Each link's inverse, and the ends of its range.
_LINKS: dict[type, tuple[Callable[[Tensor], Tensor], float, float]] = {
    scalar.Exp: (pt.log, 0.0, np.inf),
    scalar.Expm1: (pt.log1p, -1.0, np.inf),
    scalar.Log: (pt.exp, -np.inf, np.inf),
    scalar.Log1p: (pt.expm1, -np.inf, np.inf),
    scalar.Softplus: (lambda y: y + pt.log1mexp(-y), 0.0, np.inf),
    scalar.Sigmoid: (lambda y: pt.log(y) - pt.log1p(-y), 0.0, 1.0),
    scalar.Tanh: (pt.arctanh, -1.0, 1.0),
    scalar.Erf: (pt.erfinv, -1.0, 1.0),
}
_POWERS = {scalar.Sqr: 2.0, scalar.Sqrt: 0.5, scalar.Reciprocal: -1.0, scalar.TrueDiv: -1.0, scalar.Pow: None}
_SUMS = (scalar.Add, scalar.Sub, scalar.Neg, scalar.Cast, scalar.Identity, scalar.Switch, scalar.Second)
_REARRANGING = (*SELECTIONS, Reshape, Alloc, Join, MakeVector, IncSubtensor, AdvancedIncSubtensor, Sum, CumOp)
_PRODUCTS = ("Mul", "TrueDiv", "Dot", "StructuredDot")


class _NotInvertible(Exception):
    pass


class Inverse(NamedTuple):
    """Every tensor has an entry for each value."""

    edges: Callable[[Tensor], tuple[Tensor | None, Tensor | None]]  # from a limit to a floor and a ceiling
    pick: Callable[[Tensor], Tensor]  # each value's element, from anything of the variable's shape
    moves: Tensor  # whether it moves with any
    rises: bool  # whether all that move do so in the variable's direction
    is_intercept: bool  # whether it is only added to other terms, before and after any link


def invert(output: Tensor, variable: Tensor, elements: Any, itself: Tensor, probe: Probe) -> Inverse | None:
    """For `output < limit`, in a mask of `elements` or, with None, in all. The edges use `itself` for the others."""
    try:
        return _invert(output, variable, elements, itself, probe)
    except _NotInvertible:
        return None


def _invert(output: Tensor, variable: Tensor, elements: Any, itself: Tensor, probe: Probe) -> Inverse:
    [node] = rebuild([output], {}, lambda node, inputs: _as_links(node, inputs, variable, probe))
    moving = _moving(node, variable, elements, probe)
    steps: list[Callable[..., Any]] = []
    pick: Callable[[Tensor], Tensor] = pt.as_tensor
    moves, directions, is_intercept = pt.as_tensor(np.True_), {1}, True
    while True:
        source = _source(node, variable, moving)
        if selected_from(node) is source and moving[source].all():
            pick = _then(pick, partial(select_like, node))
        else:
            slope, offset, element = _line(node, source, moving, probe)
            signs, is_intercept = probe.signs(slope), is_intercept and (probe.values([slope])[0] == 1).all()
            its_slope, its_offset = rebuild([pick(slope), pick(offset)], {variable: itself})
            steps.append(_through_line(its_slope, its_offset, signs))
            moves = _folded(moves & pick(pt.neq(probe.fixed(slope), 0)))
            directions = {one * other for one in directions for other in signs}
            pick = _then(pick, partial(_take, element) if source.ndim else pt.as_tensor)
        if source is variable:
            break
        steps.append(_through_link(*_LINKS[type(source.owner.op.scalar_op)]))
        [node] = source.owner.inputs

    def edges(limit: Tensor) -> tuple[Tensor | None, Tensor | None]:
        both: Any = None, limit
        for step in steps:
            both = step(*both)
        return both

    return Inverse(edges, pick, moves, directions == {1}, bool(is_intercept))


def _then(outer: Callable[[Tensor], Tensor], inner: Callable[..., Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda each: outer(inner(each))


def _take(element: Tensor, source: Tensor) -> Tensor:
    return source.ravel()[element]


def _as_links(node: Any, inputs: list[Tensor], variable: Tensor, probe: Probe) -> Tensor | None:
    """Powers and quotients of what is positive, written with `exp` and `log`."""
    op = type(getattr(node.op, "scalar_op", None))
    if op is scalar.Erfc:
        return 1 - pt.erf(inputs[0])
    if op not in _POWERS:
        return None
    base, power = inputs if op is scalar.Pow else (inputs[-1], _POWERS[op])
    if variable not in ancestors([base, pt.as_tensor(power)]) or probe.signs(base) != {1}:
        return None
    raised = pt.exp(power * pt.log(base.astype("float64")))
    return inputs[0] * raised if op is scalar.TrueDiv else raised


def _moving(output: Tensor, variable: Tensor, elements: np.ndarray | None, probe: Probe) -> dict[Tensor, Any]:
    """Each tensor that moves with the elements, and which of its entries do."""
    changing = dependents([variable], [output])
    if any(each.dtype == "bool" for each in changing):
        raise _NotInvertible  # it picks among formulas
    floats = [each for each in changing if each.dtype.startswith("float")]
    marked = probe.fixed(variable) * (np.nan if elements is None else np.where(elements, np.nan, 1.0))
    values = probe.values(rebuild(floats, {variable: marked}, _both_branches))
    return {each: np.isnan(at) for each, at in zip(floats, values, strict=True) if np.isnan(at).any()}


def _both_branches(node: Any, inputs: list[Tensor]) -> Tensor | None:
    is_switch = isinstance(getattr(node.op, "scalar_op", None), scalar.Switch)
    return (0 * inputs[0] + inputs[1] + inputs[2]).astype(node.outputs[0].dtype) if is_switch else None


def _source(node: Tensor, variable: Tensor, moving: dict[Tensor, Any]) -> Tensor:
    """The one link, or the variable itself, that a node is linear in."""

    @cache
    def sources(each: Tensor) -> frozenset[Tensor]:
        if each is variable:
            return frozenset([each])
        op, moved = _operation(each), [one in moving for one in each.owner.inputs]
        if type(op) in _LINKS:
            return frozenset([each])
        is_product = type(op).__name__ in _PRODUCTS and sum(moved) == 1
        if not (isinstance(op, _SUMS + _REARRANGING) or is_product) or (op == scalar.true_div and moved[1]):
            raise _NotInvertible
        return frozenset().union(*(sources(one) for one in each.owner.inputs if one in moving))

    if node not in moving or len(found := sources(node)) != 1:
        raise _NotInvertible
    return next(iter(found))


def _operation(tensor: Tensor) -> Any:
    op = tensor.owner.op
    return op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)


def _line(node: Tensor, source: Tensor, moving: dict[Tensor, Any], probe: Probe) -> Sequence[Tensor]:
    """Such that `node = offset + slope * source.ravel()[element]`."""
    shape, mask = shape_of(probe.fixed(source)), moving[source]
    ones = pt.ones(shape, "float64") if mask.all() else pt.as_tensor(mask.astype(float))

    def change(direction: Tensor) -> Tensor:
        """The node with every term left out that does not move."""

        @cache
        def part(each: Tensor) -> Tensor:
            if each is source:
                return ones * direction
            op, inputs = _operation(each), list(each.owner.inputs)
            for i, one in enumerate(inputs):
                is_term = one.dtype.startswith("float") or isinstance(op, scalar.Add | scalar.Sub)
                is_term = i > 0 if isinstance(op, scalar.Switch) else is_term
                if one in moving:
                    inputs[i] = part(one)
                elif is_term and type(op).__name__ not in _PRODUCTS:
                    inputs[i] = pt.zeros(shape_of(probe.fixed(one)), one.dtype)
            return each.owner.op(*inputs)

        return part(node)

    slope = _folded(change(np.float64(1)))
    [offset] = rebuild([node], {source: 0 * ones if mask.all() else pt.switch(mask, 0.0, source)})
    numbers, fixed = pt.arange(ones.size).reshape(shape), probe.fixed(slope)
    element = pt.round(probe.fixed(change(numbers)) / pt.switch(pt.eq(fixed, 0), 1.0, fixed)).astype("int64")
    element, direction = _folded(pt.clip(element, 0, ones.size - 1)), scattered(shape, 0)
    seen, expected = probe.values([change(direction), slope * direction.ravel()[element]])
    if probe.has_branches(slope) or not np.allclose(seen, expected, atol=0):
        raise _NotInvertible  # a value moves with several elements, or with one that varies
    return slope, offset, element


def _folded(tensor: Tensor) -> Tensor:
    """As numbers, unless it can change. Every copy of the bound would otherwise carry its whole derivation."""
    can_change = is_random(tensor) or not is_self_contained([tensor])
    return tensor if can_change else pt.constant(evaluate(tensor)[0])


def _through_line(slope: Tensor, offset: Tensor, signs: set[int]) -> Callable[..., Any]:
    def back(edge: Tensor | None, sign: int, otherwise: float) -> list[Tensor]:
        if edge is None or sign not in signs:
            return []
        # What is masked is differentiated too, so it must stay finite.
        applies, finite = sign * slope > 0, ~pt.isinf(edge)
        solved = (pt.switch(finite, edge, 0.0) - offset) / pt.switch(applies, slope, 1.0)
        return [pt.switch(applies, pt.switch(finite, solved, sign * edge), np.float64(otherwise))]

    def step(floor: Tensor | None, ceiling: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        floors = back(floor, 1, -np.inf) + back(ceiling, -1, -np.inf)
        ceilings = back(ceiling, 1, np.inf) + back(floor, -1, np.inf)
        return _either(floors), _either(ceilings)

    return step


def _either(edges: Sequence[Tensor]) -> Tensor | None:
    """Of two edges, at most one applies to any value."""
    return pt.switch(pt.isinf(edges[0]), edges[1], edges[0]) if len(edges) == 2 else next(iter(edges), None)


def _through_link(inverse: Callable[[Tensor], Tensor], low: float, high: float) -> Callable[..., Any]:
    def back(edge: Tensor) -> Tensor:
        inside = (edge > low) & (edge < high)
        beyond = pt.switch(edge > low, np.float64("inf"), -np.inf)
        return pt.switch(inside, inverse(pt.switch(inside, edge, 0.5)), beyond)

    return lambda *edges: tuple(None if edge is None else back(edge) for edge in edges)
