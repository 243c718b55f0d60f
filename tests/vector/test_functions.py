"""The functions that run on lanes, beside arbitrary precision."""

import re

import mpmath
import numpy as np
import pytensor.tensor as pt
import pytest
from llvmlite import binding
from scipy import special

from shiftfit._compat import llvm
from shiftfit.graphs import Ragged
from shiftfit.vector.over_groups import OverGroups, _whole

RNG = np.random.default_rng(0)
POSITIVE = np.r_[
    np.exp(RNG.uniform(-744, 709, 150)), np.exp(RNG.normal(0, 2, 250)), 1 + RNG.normal(0, 1e-8, 9)
]
SIGNED = np.r_[
    RNG.uniform(-745, 709, 150), RNG.normal(0, 2, 200), np.geomspace(1e-300, 1, 20) * RNG.normal(size=20)
]
ODD = np.array(
    [np.nan, np.inf, -np.inf, 0.0, -1.0, 5e-324, 1e-310, -1e-310, 709.78, 709.79, -745.1, -745.2, 1.7e308]
)


def erfcx(x):
    return mpmath.erfc(x) * mpmath.exp(x * x) if x < 1e8 else 1 / (x * mpmath.sqrt(mpmath.pi))


# For PyTensor, for mpmath and for the odd values; where it is tried; and the largest error in roundings.
FUNCTIONS = {
    "exp": (pt.exp, mpmath.exp, np.exp, SIGNED, 1.5),
    "expm1": (pt.expm1, mpmath.expm1, np.expm1, SIGNED, 3),
    "log": (pt.log, mpmath.log, np.log, POSITIVE, 2),
    "log1p": (pt.log1p, mpmath.log1p, np.log1p, np.r_[POSITIVE, -POSITIVE[POSITIVE < 1]], 2),
    "erfcx": (pt.erfcx, erfcx, special.erfcx, np.r_[POSITIVE[POSITIVE < 1e300], -RNG.random(30)], 6),
    "erf": (pt.erf, mpmath.erf, special.erf, SIGNED, 6),
}


def on_lanes(function, *columns, slopes_in=()):
    inputs = [pt.dvector() for _ in columns]
    output = function(*inputs)
    compiled = OverGroups(inputs, [output.sum() if slopes_in else output], slopes_in=slopes_in)
    return compiled(*(Ragged.of(np.array(each, float)[None]) for each in columns))[-1].values


def exactly(function, *columns):
    with mpmath.workdps(40):
        return np.array([float(function(*map(mpmath.mpf, row))) for row in zip(*columns, strict=True)])


@pytest.mark.parametrize("lanes", [4, 8])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_right_to_a_few_roundings_and_at_odd_values(name, lanes, monkeypatch):
    monkeypatch.setattr(llvm, "lanes", lambda: lanes)
    function, precise, in_numpy, x, roundings = FUNCTIONS[name]
    found = on_lanes(function, np.r_[x, ODD])
    np.testing.assert_allclose(found[: len(x)], exactly(precise, x), rtol=roundings * 2.0**-52, atol=5e-324)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found[len(x) :], in_numpy(ODD), rtol=1e-14, atol=1e-308)


def test_the_log_of_the_gamma_function_and_its_slope_are_right_on_both_sides_of_zero():
    x = np.r_[POSITIVE[(POSITIVE > 1e-300) & (POSITIVE < 1e300)], -RNG.uniform(0, 30, 40)]
    np.testing.assert_allclose(on_lanes(pt.gammaln, x), special.gammaln(x), rtol=2e-14, atol=2e-14)
    np.testing.assert_allclose(on_lanes(pt.gammaln, x, slopes_in=[0]), special.psi(x), rtol=1e-12, atol=1e-14)


def test_the_incomplete_gamma_function_keeps_its_precision_far_into_both_tails():
    shape = np.exp(RNG.uniform(np.log(0.01), np.log(3e4), 300))
    x = np.where(
        shape < 30,
        shape * np.exp(RNG.normal(0, 2, 300)),
        np.abs(shape + np.sqrt(shape) * RNG.normal(0, 8, 300)),
    )
    lower = exactly(lambda k, x: mpmath.gammainc(k, 0, x, regularized=True) if x < k else np.nan, shape, x)
    upper = exactly(lambda k, x: mpmath.gammainc(k, x, regularized=True) if x >= k else np.nan, shape, x)
    for function, near, far in ((pt.gammainc, lower, upper), (pt.gammaincc, upper, lower)):
        expected = np.where(np.isnan(near), 1 - far, near)
        np.testing.assert_allclose(on_lanes(function, shape, x), expected, rtol=2e-11, atol=1e-300)
    huge = 1e12 + 1e6 * np.linspace(-4, 4, 9)
    np.testing.assert_allclose(
        on_lanes(pt.gammainc, [1e12] * 9, huge), special.gammainc(1e12, huge), rtol=1e-8
    )
    assert on_lanes(pt.gammaincc, [2, 2, 2e4, 2e4], [0, np.inf, 0, np.inf]).tolist() == [1, 0, 1, 0]


def test_a_lanes_result_does_not_depend_on_its_neighbours():
    shape, x = np.exp(RNG.normal(1, 2, (2, 50)))
    np.testing.assert_array_equal(
        on_lanes(pt.gammaincc, shape, x), on_lanes(pt.gammaincc, shape[::-1], x[::-1])[::-1]
    )


@pytest.mark.parametrize(
    ("triple", "processor", "instruction"),
    [
        ("aarch64-unknown-linux-gnu", "generic", r"fmla\s+v\d+\.2d"),
        ("arm64-apple-darwin", "apple-m1", r"fmla\.2d"),
        ("x86_64-pc-windows-msvc", "haswell", r"vfmadd\d+pd.*ymm"),
        ("x86_64-unknown-linux-gnu", "x86-64", r"mulpd"),
    ],
)
def test_the_same_text_gives_vector_instructions_on_other_processors(
    triple, processor, instruction, monkeypatch
):
    monkeypatch.setattr(llvm, "lanes", lambda: 4)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    x = pt.dvector()
    module = binding.parse_assembly(_whole("sum", OverGroups([x], [(pt.exp(x) * pt.log(x)).sum()])._text))
    module.triple = triple
    try:
        machine = binding.Target.from_triple(triple).create_target_machine(processor)
    except RuntimeError:
        pytest.skip("this build of LLVM has no such target")
    assert re.search(instruction, machine.emit_assembly(module))
