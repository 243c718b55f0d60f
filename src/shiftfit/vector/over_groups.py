"""A graph of one group's numbers and columns, compiled into a loop over many groups."""

import ctypes
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from typing import Any

import numpy as np

from shiftfit._compat import llvm
from shiftfit._compat.numba import keep_alive, linked_function
from shiftfit.graphs import Ragged
from shiftfit.vector import assembly, derivatives, terms, tracing
from shiftfit.vector.terms import POINTER, ROW, WHOLE, Unsupported, load, offset, store

_GROUP, _TABLE = terms.named("group", WHOLE), terms.named("table", POINTER)
_LOOP = """
define void @{name}(i64 %count, ptr %table) {{
entry:
  br label %test
test:
  %group = phi i64 [0, %entry], [%next, %body]
  %goes_on = icmp slt i64 %group, %count
  br i1 %goes_on, label %body, label %done
body:
  call void @{name}_one(i64 %group, ptr %table)
  %next = add i64 %group, 1
  br label %test
done:
  ret void
}}"""


class OverGroups:
    """Each input is a scalar or a vector. `layouts` numbers the vectors, alike where they are as long as each other.

    The machine code takes the number of groups and a table of addresses: of each input; of each layout's begins and
    ends; of the outputs of fixed size, a row a group; and of each other output, and its begins.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        layouts: Sequence[int] = (),
        slopes_in: Sequence[int] = (),
    ) -> None:
        """`slopes_in` numbers inputs, for each of which one more output is the slope of the first, a sum over rows."""
        vectors = [i for i, each in enumerate(inputs) if each.ndim]
        self._layouts = dict(zip(vectors, layouts or [0] * len(vectors), strict=True))
        self._examples = {layout: i for i, layout in self._layouts.items()}
        table = (load(_TABLE, i, POINTER) for i in range(10**6))
        sources = [next(table) for _ in inputs]
        spans = {layout: [load(next(table), _GROUP, WHOLE) for _ in "be"] for layout in self._examples}
        lengths = {layout: end - begin for layout, (begin, end) in spans.items()}
        known = {
            each: tracing.single(load(source, _GROUP)) for each, source in zip(inputs, sources, strict=True)
        }
        for i, layout in self._layouts.items():
            known[inputs[i]] = tracing.in_memory(offset(sources[i], spans[layout][0]), [lengths[layout]])
        traced = tracing.trace(outputs, known)
        traced += [_slope(traced[0].elements.item(), known[inputs[i]]) for i in slopes_in]
        self._count = len(inputs)

        fixed = [term for each in traced if each.axis is None for term in each.elements.flat]
        row = offset(next(table), _GROUP * len(fixed))
        stores, self._width = [store(row, i, term) for i, term in enumerate(fixed)], len(fixed)
        self._shapes: list[Any] = []  # of an output of fixed size, and otherwise its layout
        for each in traced:
            alike = [layout for layout, length in lengths.items() if length is each.length]
            self._shapes.append(each.elements.shape if each.axis is None else alike and alike[0])
            if each.axis is not None:
                if not alike or each.elements.ndim > 1:
                    raise Unsupported("an output of a length of its own")
                column = offset(next(table), load(next(table), _GROUP, WHOLE))
                stores.append(
                    terms.over_rows("each", store(column, ROW, each.elements.item()), lengths[alike[0]])
                )
        self._text = assembly.function("{name}_one", [_GROUP, _TABLE], stores, llvm.lanes())

    def for_numba(self) -> tuple[str, dict[str, Any], str]:
        """The source of `loop(edges, *inputs)` for one layout and scalar or long outputs, its globals, and a key."""
        name, inputs = (
            f"shiftfit_{sha256(self._text.encode()).hexdigest()}",
            [f"x{i}" for i in range(self._count)],
        )
        long = [f"y{i}" for i, shape in enumerate(self._shapes) if shape != ()]
        arrays = [*inputs, "edges", "ends", "fixed", *(each for output in long for each in (output, "edges"))]
        columns = (f"fixed[:, {i}].copy()" for i in range(self._width))
        lines = [
            f"def loop(edges, {', '.join(inputs)}):",
            *(f"{each} = np.ascontiguousarray({each})" for each in ("edges", *inputs)),
            f"ends, fixed = edges[1:], np.empty((len(edges) - 1, {self._width}))",
            *(f"{each} = np.empty(edges[-1])" for each in long),
            f"table = np.array([{', '.join(f'{each}.ctypes.data' for each in arrays)}])",
            "call(len(ends), table.ctypes.data)",
            f"keep((table, {', '.join(arrays)}))",
            f"return {', '.join(next(columns) if shape == () else f'y{i}' for i, shape in enumerate(self._shapes))}",
        ]
        names = {"np": np, "call": linked_function(name, _whole(name, self._text)), "keep": keep_alive}
        return (source := "\n    ".join(lines)), names, sha256(f"{name} {source}".encode()).hexdigest()

    def __call__(self, *inputs: Any) -> list[Any]:
        """Each is an array with a number for each group, or a `Ragged` or its `views`. So is each output."""
        count = len(getattr(inputs[0], "sizes", inputs[0]))
        arrays = [np.ascontiguousarray(getattr(each, "values", each), float) for each in inputs]
        for example in self._examples.values():
            arrays += [np.ascontiguousarray(each, np.int64) for each in inputs[example].spans]
        arrays.append(fixed := np.empty((count, self._width)))
        results, used = list[Any](), 0
        for shape in self._shapes:
            if isinstance(shape, tuple):
                results.append(fixed[:, used : (used := used + int(np.prod(shape)))].reshape(count, *shape))
            else:
                sizes = inputs[self._examples[shape]].sizes
                results.append(Ragged(np.empty(sizes.sum()), sizes))
                arrays += [results[-1].values, results[-1].edges]
        table = np.array([each.ctypes.data for each in arrays], np.int64)
        _compiled(self._text)(count, table.ctypes.data)
        return results


def _slope(total: terms.Term, source: tracing.Traced) -> tracing.Traced:
    [variable] = source.elements.flat
    [slope] = derivatives.slopes([total.arguments[0] if variable.varies else total], variable)
    return source._replace(elements=tracing.single(slope, source.elements.ndim).elements)


def _whole(name: str, body: str) -> str:
    return body.replace("{name}", name) + _LOOP.format(name=name)


@cache
def _compiled(body: str) -> Any:
    address = llvm.address_of("all", _whole("all", body))
    return ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(address)
