"""Arithmetic on single numbers, as a graph in which equal terms are one object.

A term that depends on `ROW` stands for a whole column. `over_rows` closes it into one number again.
"""

import operator
import struct
import threading
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

REAL, WHOLE, TRUTH, POINTER = "double", "i64", "i1", "ptr"  # as LLVM names them
LOOPS = ("sum", "min", "max", "each")
EMPTY = {"sum": 0.0, "min": np.inf, "max": -np.inf}  # what each gives without rows
_FOLDED: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "div": np.divide,
    "neg": operator.neg,
    "less": operator.lt,
    "at_most": operator.le,
    "equal": operator.eq,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "convert": lambda value: value,
    "held": lambda value: value,
    **{name: getattr(np, name) for name in ("abs", "exp", "expm1", "floor", "log", "log1p", "sqrt")},
}
_TYPES: dict[str, Any] = {REAL: float, WHOLE: int, TRUTH: bool}
_known: WeakValueDictionary[Any, "Term"] = WeakValueDictionary()
_interning = threading.Lock()


class Unsupported(Exception):
    """The graph has something that only PyTensor's own compiler can do."""


class Term:
    __slots__ = ("__weakref__", "arguments", "digest", "kind", "op", "value", "varies")
    op: str
    kind: str
    arguments: tuple["Term", ...]
    value: Any  # of a constant, or the name of an input
    varies: bool  # from row to row
    digest: int  # the same in every process, so that the order of operands is too

    def __add__(self, other: Any) -> "Term":
        other = as_term(other, self.kind)
        if _is(self, 0) or _is(other, 0):
            return self if _is(other, 0) else other
        return apply("add", *_in_order(self, other))

    def __mul__(self, other: Any) -> "Term":
        other = as_term(other, self.kind)
        for first, second in ((self, other), (other, self)):
            if _is(first, 0) or _is(second, 1):
                return first
            if _is(second, -1):
                return -first
            if first.op == "neg":
                return -(first.arguments[0] * second)
        return apply("mul", *_in_order(self, other))

    def __truediv__(self, other: Any) -> "Term":
        other = as_term(other)
        if _is(self, 0) or _is(other, 1):
            return self
        return self * (1 / other) if self.varies and not other.varies else apply("div", self, other)

    def __neg__(self) -> "Term":
        return self.arguments[0] if self.op == "neg" else self if _is(self, 0) else apply("neg", self)

    def __sub__(self, other: Any) -> "Term":
        return self + -as_term(other, self.kind)

    def __rsub__(self, other: Any) -> "Term":
        return -self + other

    def __rtruediv__(self, other: Any) -> "Term":
        return as_term(other) / self

    def __lt__(self, other: Any) -> "Term":
        return apply("less", self, as_term(other, self.kind), kind=TRUTH)

    def __le__(self, other: Any) -> "Term":
        return apply("at_most", self, as_term(other, self.kind), kind=TRUTH)

    def __gt__(self, other: Any) -> "Term":
        return as_term(other, self.kind) < self

    def __ge__(self, other: Any) -> "Term":
        return as_term(other, self.kind) <= self

    def __and__(self, other: Any) -> "Term":
        return _joined("and", self, as_term(other, self.kind))

    def __or__(self, other: Any) -> "Term":
        return _joined("or", self, as_term(other, self.kind))

    def __invert__(self) -> "Term":
        return self.arguments[0] if self.op == "not" else apply("not", self)

    def __abs__(self) -> "Term":
        return apply("abs", self)

    __radd__, __rmul__, __array_ufunc__ = __add__, __mul__, None


def _interned(op: str, kind: str, arguments: tuple[Term, ...], value: Any = None) -> Term:
    label = struct.pack("d", value) if isinstance(value, float) else str(value).encode()
    with _interning:
        if (term := _known.get(key := (op, kind, label, *map(id, arguments)))) is None:
            term = _known[key] = Term()
            term.op, term.kind, term.arguments, term.value = op, kind, arguments, value
            term.varies = op == "row" or (op not in LOOPS and any(each.varies for each in arguments))
            term.digest = hash((zlib.crc32(op.encode() + label), *(each.digest for each in arguments)))
    return term


ROW = _interned("row", WHOLE, ())


def as_term(value: Any, kind: str = REAL) -> Term:
    return value if isinstance(value, Term) else _interned("constant", kind, (), _TYPES[kind](value))


def named(name: str, kind: str) -> Term:
    """An argument of a function."""
    return _interned("input", kind, (), name)


def apply(op: str, *arguments: Term, kind: str | None = None) -> Term:
    kind = kind or arguments[0].kind
    if op in _FOLDED and all(each.op == "constant" for each in arguments):
        with np.errstate(all="ignore"):
            return as_term(_FOLDED[op](*(each.value for each in arguments)), kind)
    return _interned(op, kind, arguments)


def convert(term: Term, kind: str) -> Term:
    if term.op == "convert" and term.kind == REAL:
        term = term.arguments[0]
    if term.kind == kind:
        return term
    return ~equal(term, 0) if kind == TRUTH else apply("convert", term, kind=kind)


def equal(first: Term, second: Any) -> Term:
    return apply("equal", *_in_order(first, as_term(second, first.kind)), kind=TRUTH)


def select(condition: Term, chosen: Any, otherwise: Any) -> Term:
    kind = next((each.kind for each in (chosen, otherwise) if isinstance(each, Term)), REAL)
    if condition.op == "not":
        return select(~condition, otherwise, chosen)
    branches = [as_term(chosen, kind), as_term(otherwise, kind)]
    for side, branch in enumerate(branches):
        if branch.op == "select" and branch.arguments[0] is condition:
            branches[side] = branch.arguments[1 + side]
    if condition.op == "constant" or branches[0] is branches[1]:
        return branches[not condition.value]
    return apply("select", condition, *branches, kind=kind)


def load(pointer: Term, index: Any, kind: str = REAL) -> Term:
    return apply("load", pointer, as_term(index, WHOLE), kind=kind)


def offset(pointer: Term, index: Any) -> Term:
    return apply("offset", pointer, as_term(index, WHOLE))


def store(pointer: Term, index: Any, value: Term) -> Term:
    return apply("store", pointer, as_term(index, WHOLE), convert(value, REAL))


def over_rows(op: str, term: Term, length: Term) -> Term:
    """One of `LOOPS`, of which "each" carries out a `store` for every row."""
    return term if op == "sum" and _is(term, 0) else apply(op, term, length)


def repeat(name: str, step: Callable[..., tuple[Term, ...]], wanted: Term, *first: Term) -> Term:
    """The first of some states, after as many steps as each lane needs. A step first says whether to go on."""
    states = [_interned("state", REAL, (ROW,) * wanted.varies, f"{name}{i}") for i in range(len(first))]
    return apply("repeat", wanted, *first, *states, *step(*states), kind=REAL)


def across(term: Term, inputs: Mapping[Term, Term]) -> Term:
    """With some inputs replaced by columns. The lanes then hold rows of those, and its own loops take a row at a time."""

    def one_at_a_time(op: str, each: Term, length: Term) -> Term:
        def step(total: Term, row: Term) -> tuple[Term, ...]:
            new = rewritten([each], {"step": lambda: apply("first_lane", row, kind=WHOLE)})[0]
            better = (new < total) if op == "min" else (total < new)
            return (
                row + 1 < convert(length, REAL),
                total + new if op == "sum" else select(better, new, total),
                row + 1,
            )

        return repeat(f"{op}{each.digest}", step, ROW + length > ROW, as_term(EMPTY[op]), as_term(0))

    [term] = rewritten([term], {"row": lambda: _interned("step", WHOLE, ())})
    [term] = rewritten([term], {op: partial(one_at_a_time, op) for op in EMPTY}, inputs)
    return term


def in_order(roots: Iterable[Term], needs: Callable[[Term], Iterable[Term]] | None = None) -> list[Term]:
    """These and all that they need, each after what it needs."""
    ordered, seen = [], set()
    waiting = [(root, False) for root in reversed(list(roots))]
    while waiting:
        term, is_ready = waiting.pop()
        if is_ready:
            ordered.append(term)
        elif term not in seen:
            seen.add(term)
            waiting.append((term, True))
            waiting += [(each, False) for each in (needs(term) if needs else term.arguments)]
    return ordered


def rewritten(
    roots: list[Term], rules: Mapping[str, Callable[..., Term]], replaced: Mapping[Term, Term] | None = None
) -> list[Term]:
    """With each op that has a rule replaced by what that makes of its arguments."""
    new = dict(replaced or {})
    for term in in_order(roots, lambda term: () if term in new else term.arguments):
        arguments = tuple(new.get(each, each) for each in term.arguments)
        if term.op in rules:
            new[term] = rules[term.op](*arguments)
        elif arguments != term.arguments and term not in new:
            new[term] = _interned(term.op, term.kind, arguments, term.value)
    return [new.get(root, root) for root in roots]


def at_row(term: Term, row: Term) -> Term:
    fixed = [
        each
        for each in in_order([term], lambda each: each.arguments if each.varies else ())
        if not each.varies
    ]
    return rewritten([term], {}, {each: each for each in fixed} | {ROW: row})[0]


def _is(term: Term, number: float) -> bool:
    return term.op == "constant" and term.value == number


def _in_order(first: Term, second: Term) -> tuple[Term, Term]:
    return (first, second) if first.digest <= second.digest else (second, first)


def _joined(op: str, first: Term, second: Term) -> Term:
    for known, other in ((first, second), (second, first)) if first.kind == TRUTH else ():
        if known.op == "constant":
            return other if known.value == (op == "and") else known
    return apply(op, *_in_order(first, second))
