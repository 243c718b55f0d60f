"""The elementary and special functions, without tables and without calls, so that they run on all lanes at once.

Only where a number is subnormal, infinite or out of the domain are exp and log left to the system's library.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from operator import mul
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from shiftfit.vector.terms import REAL, WHOLE, Term, apply, as_term, equal, repeat, select

_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # a whole multiple of this is exact
_LN2_LOW = 1.9082149292705877e-10  # the rest of log 2
_ROUNDER = 1.5 * 2**52  # adding this leaves the nearest whole number in the last bits
_NORMAL, _NOTHING = 708.0, -746.0  # exp is a normal number within the one of 0, and is 0 below the other
_ERFCX_CENTRE, _ERFCX_DEGREE = 4.0, 24
_STIRLING_FROM = 10  # where seven terms of his series are exact
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]
# From this shape on, the incomplete gamma function is Temme's expansion, with these terms (DLMF 8.12).
_TEMME_FROM = 1e4
_TEMME = (
    [-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515, -571 / 261273600],
    [-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860],
    [25 / 6048, -139 / 51840],
)
_SERIES_PAST_SHAPE, _CONVERGED = 3, 4e-15  # nearer than the first, the continued fraction would be slow

exp, expm1, log1p, sqrt, erfcx = (partial(apply, name) for name in ("exp", "expm1", "log1p", "sqrt", "erfcx"))


def log(x: Term) -> Term:
    """PyMC's densities count on PyTensor to rewrite the logs of these sums."""
    parts = _summands(x)
    if all(each.op == "exp" for each in parts):
        logs = [each.arguments[0] for each in parts]
        if len(logs) == 1:
            return logs[0]
        peak = apply("held", select(abs(peak := reduce(maximum, logs)) < np.inf, peak, 0))
        return peak + apply("log", reduce(Term.__add__, (exp(each - peak) for each in logs)))
    if len(parts) == 2 and as_term(1) in parts:
        return log1p(parts[parts[0] is as_term(1)])
    return apply("log", x)


def maximum(first: Term, second: Any) -> Term:
    second = as_term(second)
    return select((first < second) | ~equal(second, second), second, first)


def minimum(first: Term, second: Any) -> Term:
    second = as_term(second)
    return select((second < first) | ~equal(second, second), second, first)


def power(base: Term, exponent: Term) -> Term:
    if exponent.op != "constant" or exponent.value not in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4):
        return apply("pow", base, exponent)
    whole, half = divmod(abs(exponent.value), 1)
    product = reduce(mul, [base] * int(whole), sqrt(base) if half else as_term(1))
    return 1 / product if exponent.value < 0 else product


def sigmoid(x: Term) -> Term:
    odds = exp(-_outward(x))
    return select(x < 0, odds, 1) / (1 + odds)


def softplus(x: Term) -> Term:
    return select(x < 0, 0, x) + log1p(exp(-_outward(x)))


def log1mexp(x: Term) -> Term:
    return select(x > -math.log(2), log(-expm1(x)), log1p(-exp(x)))


def gammaln(x: Term) -> Term:
    """Its derivatives follow from this form."""
    mirrored = select(x < 0, 1 - x, x)
    is_small = mirrored < _STIRLING_FROM
    z = select(is_small, mirrored + _STIRLING_FROM, mirrored)
    stirling = (z - 0.5) * (log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + _stirling_tail(z)
    value = select(
        is_small, stirling - log(reduce(mul, (mirrored + i for i in range(_STIRLING_FROM)))), stirling
    )
    sine = apply("sin", math.pi * (x - apply("floor", x)))
    return select(x < 0, math.log(math.pi) - log(sine) - value, value)


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """Two chains of Horner's rule, which the processor works through side by side."""
    square = x * x
    even, odd = (
        reduce(lambda total, each: total * square + each, coefficients[start::2][::-1], as_term(0))
        for start in (0, 1)
    )
    return even + x * odd


def _exp_in_parts(x: Term) -> tuple[Term, Term, Term]:
    """exp(x) is (1 + the first) times the second, a power of 2, unless the third is true."""
    rounded = x * (1 / math.log(2)) + (_ROUNDER + 1023)
    exponent = rounded - (_ROUNDER + 1023)
    rest = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    taylor = tuple(1 / math.factorial(n) for n in range(2, 18))
    growth = rest + rest * rest * polynomial(rest, _economised(taylor, -0.35, 0.35, 11))
    return growth, _real(_shifted("left", _bits(rounded), 52)), ~(abs(x) < _NORMAL) & ~(x < _NOTHING)


def _exp(x: Term) -> Term:
    growth, scale, is_odd = _exp_in_parts(x)
    return apply("system_exp", select(x < _NOTHING, 0, scale + scale * growth), is_odd, x)


def _expm1(x: Term) -> Term:
    growth, scale, _ = _exp_in_parts(x)
    return select(abs(x) < _NORMAL, scale * growth + (scale - 1), _exp(x) - 1)


def _log(x: Term) -> Term:
    """x is a power of 2 times (1 + s) / (1 - s), whose log is twice the inverse hyperbolic tangent of s."""
    root = _bits_of(math.sqrt(0.5))
    bits = _bits(x) + (_bits_of(1.0) - root)
    exponent = _real(_shifted("right", bits, 52) | _bits_of(2.0**52)) - (2.0**52 + 1023)
    mantissa = _real((bits & (2**52 - 1)) + root)
    s = (mantissa - 1) / (mantissa + 1)
    series = polynomial(s * s, _economised(tuple(2 / n for n in range(3, 31, 2)), 0.0, 0.0295, 7))
    value = exponent * math.log(2) + ((mantissa - 1) + s * (s * s * series - (mantissa - 1)))
    return apply("system_log", value, ~((x >= np.finfo(float).tiny) & (x < np.inf)), x)


def _log1p(x: Term) -> Term:
    rounded = 1 + x
    correction = (x - (rounded - 1)) * (1 / rounded)
    return _log(rounded) + select(abs(correction) < 1, correction, 0)


def _erfcx(x: Term) -> Term:
    near = 1 - 2 * _ERFCX_CENTRE / (abs(x) + _ERFCX_CENTRE)
    outer = polynomial(near, _erfcx_coefficients()) / (abs(x) + 0.5)
    return select(x < 0, 2 * _exp(x * x) - outer, outer)


def _erfc(x: Term) -> Term:
    tail = _erfcx(abs(x)) * _exp(-x * x)
    return select(x < 0, 2 - tail, tail)


def _erf(x: Term) -> Term:
    taylor = [2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(13)]
    return select(abs(x) < 0.5, x * polynomial(x * x, taylor), select(x < 0, -1, 1) * (1 - _erfc(abs(x))))


def log_gamma_front(shape: Term, x: Term) -> Term:
    """log(x ** shape * exp(-x) / Γ(shape)), without the cancellation of its terms at a large shape."""
    stirling = log(shape / (2 * math.pi)) / 2 - _stirling_tail(shape) - shape * _deviance(shape, x)
    return select(shape < _STIRLING_FROM, shape * log(x) - x - gammaln(shape), stirling)


def _incomplete_gamma(is_upper: bool, shape: Term, x: Term) -> Term:
    is_large, is_early = shape > _TEMME_FROM, x < shape + _SERIES_PAST_SHAPE
    front = exp(log_gamma_front(shape, x))

    def series(total: Term, term: Term, n: Term) -> tuple[Term, ...]:
        """Four terms, for one division."""
        scale, last_two = term * x / (n * (n + 1) * ((n + 2) * (n + 3))), (n + 2) * (n + 3)
        total += scale * ((n + 1 + x) * last_two + x * x * (n + 3 + x))
        term = scale * (x * x * x)
        return term > _CONVERGED * total, total, term, n + 4

    def fraction(value: Term, *before: Term) -> tuple[Term, ...]:
        """Four steps of Wallis's recurrence for a numerator and a denominator, which are then divided by the second."""
        (above, below, n), now = before, (value, as_term(1))
        for i in range(4):
            partial_numerator, denominator = (n + i) * (shape - n - i), x - shape + 1 + 2 * (n + i)
            later = (
                denominator * now[0] + partial_numerator * above,
                denominator * now[1] + partial_numerator * below,
            )
            (above, below), now = now, later
        scale = 1 / now[1]
        new = now[0] * scale
        return abs(new - value) > _CONVERGED * new, new, above * scale, below * scale, n + 4

    # Farther out nothing is left of the front, and the recurrence would overflow.
    first, is_late = 1 / (x + 1 - shape), ~is_early & ~is_large & (front > 0)
    lower = front / shape * repeat("series", series, is_early & ~is_large, as_term(1), as_term(1), shape + 1)
    upper = front * repeat("fraction", fraction, is_late, first, as_term(0), first, as_term(1))
    usual = select(is_early, 1 - lower, upper) if is_upper else select(is_early, lower, 1 - upper)

    deviance, sign = abs(_deviance(shape, x)), 1 if is_upper else -1
    eta = select(x < shape, -1, 1) * sqrt(2 * minimum(deviance, 1))
    terms = [polynomial(eta, each) for each in _TEMME]
    correction = (terms[0] + (terms[1] + terms[2] / shape) / shape) * exp(-shape * deviance)
    temme = apply("erfc", sign * eta * sqrt(shape / 2)) / 2 + sign * correction / sqrt(2 * math.pi * shape)
    return select(equal(x, np.inf), float(not is_upper), select(is_large, temme, usual))


def _deviance(shape: Term, x: Term) -> Term:
    excess = (x - shape) / shape
    return excess - select(excess < -0.5, log(x / shape), log1p(excess))


def _stirling_tail(z: Term) -> Term:
    return polynomial((1 / z) * (1 / z), _STIRLING) * (1 / z)


def _outward(x: Term) -> Term:
    """As abs, but with a slope at 0."""
    return select(x < 0, -x, x)


def _summands(x: Term) -> list[Term]:
    return [part for each in x.arguments for part in _summands(each)] if x.op == "add" else [x]


@cache
def _economised(taylor: tuple[float, ...], low: float, high: float, terms: int) -> list[float]:
    """A shorter polynomial that is as good between two limits."""
    dropped = Polynomial(taylor).convert([low, high], Chebyshev)
    dropped.coef[:terms] = 0
    return (Polynomial(taylor) - dropped.convert(kind=Polynomial)).coef[:terms].tolist()


@cache
def _erfcx_coefficients() -> list[float]:
    """(x + 1/2) erfcx(x) is smooth in a variable that takes all x >= 0 to between -1 and 1."""
    angles = (np.arange(4096) + 0.5) * np.pi / 4096  # so many that SciPy's roundings average out
    x = _ERFCX_CENTRE / np.tan(angles / 2) ** 2
    values = (x + 0.5) * special.erfcx(x) - 0.5
    series = [2 * math.fsum(values * np.cos(n * angles)) / len(x) for n in range(_ERFCX_DEGREE + 1)]
    return Chebyshev([series[0] / 2 + 0.5, *series[1:]]).convert(kind=Polynomial).coef.tolist()


def _bits_of(number: float) -> int:
    return int(np.float64(number).view(np.int64))


def _shifted(way: str, bits: Term, places: int) -> Term:
    return apply(way, bits, as_term(places, WHOLE))


_bits, _real = partial(apply, "bitcast", kind=WHOLE), partial(apply, "bitcast", kind=REAL)
# Ops that are differentiated whole, and written out only afterwards. The first table's are written in the second's.
INCOMPLETE_GAMMAS = {
    "gammainc": partial(_incomplete_gamma, False),
    "gammaincc": partial(_incomplete_gamma, True),
}
WRITTEN_OUT: dict[str, Callable[..., Term]] = {
    "held": lambda x: x,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "erf": _erf,
    "erfc": _erfc,
    "erfcx": _erfcx,
}
