"""A graph of one group's numbers and columns, compiled into a loop over many groups."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from shiftfit._compat import llvm
from shiftfit.graphs import Ragged
from shiftfit.vector import assembly, terms, tracing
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

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], layouts: Sequence[int] = ()) -> None:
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

    def text(self, name: str) -> str:
        return self._text.replace("{name}", name) + _LOOP.format(name=name)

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


@cache
def _compiled(body: str) -> Any:
    address = llvm.address_of("all", body.replace("{name}", "all") + _LOOP.format(name="all"))
    return ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(address)
