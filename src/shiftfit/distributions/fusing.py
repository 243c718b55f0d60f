"""The sum of a likelihood and its gradient as one compiled loop, in any function that PyMC compiles.

A log likelihood is marked where it is made. If it is then only summed, a rewrite puts the loop in its place.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from shiftfit import graphs
from shiftfit._compat import pytensor as back_end
from shiftfit._compat.pymc import check_parameters
from shiftfit.graphs import Ragged
from shiftfit.vector.over_groups import OverGroups

_FEWEST_VALUES = 40  # for fewer, the priors take most of the time
_FEWEST_IN_A_CELL = 3  # on average, or else it is quicker to take several cells at a time


class Summable(Op):
    """Passes on its first input: the log likelihood of the second, under a form with the others."""

    __props__ = ("form",)
    view_map = {0: [0]}  # noqa: RUF012

    def __init__(self, form: Any) -> None:
        self.form = form

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, inputs, [inputs[0].type()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = inputs[0]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i == 0] for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [*cotangents, *(DisconnectedType()() for _ in inputs[1:])]


class Fused(Op):
    """The log likelihood of each cell, and its slope in each input that is `moving`.

    Its inputs are the cells' edges among the rows, each row's weight and value, and those of the form. One that is
    `by_row` has an entry for each row, and any other for each cell.
    """

    __props__ = ("form", "by_row", "moving")

    def __init__(self, form: Any, by_row: tuple[bool, ...], moving: tuple[int, ...]) -> None:
        self.form, self.by_row, self.moving = form, by_row, moving
        back_end.compile_by_own_source(Fused)  # only now, as that imports for a while

    def __reduce__(self) -> Any:
        return Fused, (self.form, self.by_row, self.moving)

    def for_numba(self) -> Any:
        return _loop(self).for_numba()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(
            self, list(map(pt.as_tensor, inputs)), [pt.dvector() for _ in range(1 + len(self.moving))]
        )

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        edges, *arrays = inputs
        given = (
            Ragged(each, np.diff(edges), edges) if by_row else each
            for each, by_row in zip(arrays, self.by_row, strict=True)
        )
        for output, result in zip(outputs, _loop(self)(*given), strict=True):
            output[0] = np.ascontiguousarray(getattr(result, "values", result))

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        slopes = [
            DisconnectedType()(),
            *(grad_not_implemented(self, i, each) for i, each in enumerate(inputs[1:], 1)),
        ]
        if all(isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            for i, slope in zip(self.moving, outputs[1:], strict=True):
                slopes[1 + i] = slope * (cotangents[0][0] if self.by_row[i] else cotangents[0])
            return slopes
        blanks = [each.type() for each in inputs]
        known = {
            o: c for o, c in zip(self.written_out(*blanks), cotangents, strict=True) if isinstance(c, Tensor)
        }
        found = pt.grad(
            None, [blanks[1 + i] for i in self.moving], known_grads=known, disconnected_inputs="ignore"
        )
        for i, slope in zip(
            self.moving, graphs.rebuild(found, dict(zip(blanks, inputs, strict=True))), strict=True
        ):
            slopes[1 + i] = slope
        return slopes

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i > 0] * len(node.outputs) for i in range(len(node.inputs))]

    def written_out(self, edges: Tensor, *inputs: Tensor) -> list[Tensor]:
        """The same outputs in PyTensor's own operations, for second derivatives and for other back ends."""
        blanks, rows = [each.type() for each in inputs], pt.arange(inputs[0].shape[0])
        cell = pt.searchsorted(edges, rows, side="right") - 1
        terms = _terms(
            self.form,
            *(each if by_row else each[cell] for each, by_row in zip(blanks, self.by_row, strict=True)),
        )
        slopes = pt.grad(terms.sum(), [blanks[i] for i in self.moving], disconnected_inputs="ignore")
        return graphs.rebuild(
            [pt.zeros(edges.shape[0] - 1, "float64")[cell].inc(terms), *slopes],
            dict(zip(blanks, inputs, strict=True)),
        )


def marked(terms: Tensor, form: Any, value: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    if (
        terms.ndim == value.ndim == 1
        and graphs.is_data(value)
        and graphs.evaluate(value)[0].size >= _FEWEST_VALUES
    ):
        return Summable(form)(terms, value, *inputs)
    return terms


def _terms(form: Any, weights: Tensor, value: Tensor, *inputs: Tensor) -> Tensor:
    law, observation = form.unpack(inputs)
    return weights * observation.counted(
        observation.exact_or_rounded(lambda each: each.log_likelihood(law, value))
    )


@cache
@graphs.in_double_precision()
def _loop(op: Fused) -> OverGroups:
    inputs = [pt.dvector() if by_row else pt.dscalar() for by_row in op.by_row]
    return OverGroups(inputs, [_terms(op.form, *inputs).sum()], slopes_in=op.moving)


@register_canonicalize
@node_rewriter([Sum])
def _fuse(graph: Any, node: Apply) -> list[Tensor] | None:
    if not graphs.is_made_by(terms := node.inputs[0], Summable) or node.outputs[0].ndim:
        return None
    form, given = terms.owner.op.form, [each.astype("float64") for each in terms.owner.inputs[1:]]
    if any(each.ndim > 1 for each in given) or not graphs.is_data(given[0]):
        return None
    law, _ = form.unpack(given[1:])
    moving = [
        i for i, each in enumerate(given) if 0 < i <= len(law.family.LABELS) or not graphs.is_data(each)
    ]
    moving = [i for i in moving if not graphs.is_constant(given[i])]
    edges, inputs, by_row = _in_cells(given, moving) or _in_rows(given)
    totals, *_ = Fused(form, by_row, tuple(1 + i for i in moving))(edges, *inputs, return_list=True)
    law, observation = form.unpack(inputs[2:])
    total = check_parameters(
        totals.sum(), *law.conditions(), *observation.conditions(), msg=law.what_must_hold()
    )
    return [total.astype(node.outputs[0].dtype)]


def _in_rows(given: list[Tensor]) -> tuple[Any, list[Tensor], tuple[bool, ...]]:
    """As one cell, in which parameters may differ by row."""
    by_row = (False, True, *(not all(each.broadcastable) for each in given[1:]))
    lengths = (given[0].shape if is_long else 1 for is_long in by_row[1:])  # the loop itself checks none
    inputs = [pt.ones(1, "float64"), *map(pt.specify_shape, map(pt.flatten, given), lengths)]
    return pt.stack([0, given[0].shape[0]]).astype("int64"), inputs, by_row


def _in_cells(given: list[Tensor], moving: list[int]) -> tuple[Any, list[Tensor], tuple[bool, ...]] | None:
    """The distinct rows of each cell, whose values share their parameters. None if that cannot be, or gains nothing."""
    columns = {i: each for i, each in enumerate(given) if i not in moving and not all(each.broadcastable)}
    keys = graphs.row_keys([given[i] for i in moving])
    if keys is None or not graphs.is_constant(*columns.values()):
        return None
    # The value comes last, so that neighbouring rows were observed alike.
    table = pd.DataFrame(dict(zip(columns, graphs.evaluate(*columns.values()), strict=True))).iloc[:, ::-1]
    cell = (
        pd.DataFrame(np.column_stack([np.zeros(len(table)), *keys]))
        .groupby(list(range(1 + len(keys))), dropna=False)
        .ngroup()
    )
    if (cell.max() + 1) * _FEWEST_IN_A_CELL > len(table):
        return None
    kinds = table.groupby([cell, *table], dropna=False).ngroup()
    _, rows, counts = np.unique(kinds, return_index=True, return_counts=True)
    edges = np.searchsorted(cell.to_numpy()[rows], np.arange(cell.max() + 2))
    inputs, by_row, firsts = [pt.as_tensor(counts.astype(float))], [True], rows[edges[:-1]]
    for i, each in enumerate(given):
        column = table[i].to_numpy() if i in columns else None
        by_row.append(column is not None and not (i and np.array_equal(column, column[firsts][cell])))
        own = (
            graphs.at_rows(each, firsts)
            if column is None
            else pt.as_tensor(column[rows if by_row[-1] else firsts])
        )
        inputs.append(own if by_row[-1] else pt.broadcast_to(own, firsts.shape))
    return edges, inputs, tuple(by_row)


@node_rewriter([Summable])
def _unmark(graph: Any, node: Apply) -> list[Tensor]:
    return node.inputs[:1]


@node_rewriter([Fused])
def _write_out(graph: Any, node: Apply) -> list[Tensor]:
    return node.op.written_out(*node.inputs)


# Both come after PyTensor's canonical forms, at 1, and before its stable ones, at 1.5.
optdb.register(
    "shiftfit_unmark", in2out(_unmark), "fast_run", "fast_compile", "minimum_compile", position=1.3
)
optdb.register("shiftfit_write_out", in2out(_write_out), "jax", "pytorch", "mlx", position=1.31)
back_end.vectorize_as(Summable, lambda node, *inputs: inputs[:1])
back_end.vectorize_as(
    Fused, lambda node, *inputs: graphs.vectorized(node.op.written_out, node.inputs, inputs)
)
