"""Derivatives by the chain rule, carried forwards: a branch that is not taken can then never spoil them."""

import math
from collections.abc import Callable, Sequence

from shiftfit.vector.functions import exp, log, log_gamma_front, power
from shiftfit.vector.terms import REAL, Term, Unsupported, apply, as_term, equal, in_order, over_rows, select

_ZERO, _OF_ERF = as_term(0), 2 / math.sqrt(math.pi)
_LEVEL = ("constant", "input", "load", "held", "floor", "convert")


def _in_shape(result: Term, shape: Term, x: Term) -> Term:
    raise Unsupported("the incomplete gamma function's slope in its shape")


# The slope in each argument, from the result and the arguments.
_SLOPES: dict[str, tuple[Callable[..., Term], ...]] = {
    "add": (lambda *_: as_term(1), lambda *_: as_term(1)),
    "neg": (lambda *_: as_term(-1),),
    "mul": (lambda _, a, b: b, lambda _, a, b: a),
    "div": (lambda _, a, b: 1 / b, lambda y, a, b: -y * (1 / b)),
    "abs": (lambda _, x: select(x < 0, -1, select(x > 0, 1, 0)),),
    "sqrt": (lambda y, x: 0.5 / y,),
    "pow": (lambda _, a, b: b * power(a, b - 1), lambda y, a, b: select(equal(a, 0), 0, y * log(a))),
    "exp": (lambda y, x: y,),
    "expm1": (lambda _, x: exp(x),),
    "log": (lambda _, x: 1 / x,),
    "log1p": (lambda _, x: 1 / (1 + x),),
    "sin": (lambda _, x: apply("cos", x),),
    "cos": (lambda _, x: -apply("sin", x),),
    "erf": (lambda _, x: _OF_ERF * exp(-x * x),),
    "erfc": (lambda _, x: -_OF_ERF * exp(-x * x),),
    "erfcx": (lambda y, x: 2 * x * y - _OF_ERF,),
    "gammainc": (_in_shape, lambda _, shape, x: exp(log_gamma_front(shape, x)) * (1 / x)),
    "gammaincc": (_in_shape, lambda _, shape, x: -exp(log_gamma_front(shape, x)) * (1 / x)),
}


def slopes(terms: Sequence[Term], variable: Term) -> list[Term]:
    found = {variable: as_term(1)}
    for term in in_order(
        terms, lambda term: () if term.op in _LEVEL or term.kind != REAL else term.arguments
    ):
        moved = [found.get(each, _ZERO) for each in term.arguments]
        if term.kind == REAL and term.op not in _LEVEL and any(each is not _ZERO for each in moved):
            found[term] = _slope(term, moved)
    return [found.get(term, _ZERO) for term in terms]


def _slope(term: Term, moved: list[Term]) -> Term:
    if term.op == "select":
        return select(term.arguments[0], moved[1], moved[2])
    if term.op in ("sum", "min", "max"):
        each, length = term.arguments
        return over_rows(
            "sum", moved[0] if term.op == "sum" else select(equal(each, term), moved[0], 0), length
        )
    parts = zip(_SLOPES[term.op], moved, strict=True)
    return sum((slope(term, *term.arguments) * each for slope, each in parts if each is not _ZERO), _ZERO)
