"""Graphs on lanes and over groups, beside PyTensor's own evaluation and derivatives of them."""

import mpmath
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from family_table import FAMILIES, every_family
from hypothesis import given
from hypothesis import strategies as st

from shiftfit import families
from shiftfit.compiled.packing import Pack
from shiftfit.graphs import NumpyFunction, Ragged
from shiftfit.vector.grouped import FunctionOfDraws, GroupedFunction
from shiftfit.vector.over_groups import OverGroups

Y, A, B = pt.dvector(), pt.dscalar(), pt.dscalar()
GRAPHS = {
    "moments": ((Y - Y.mean()) ** 2).sum() / Y.size * A + (Y * B).max(),
    "indexing": (pt.stack([A, B, A * B])[(Y > 0).astype("int64") - 1] * Y).sum() + Y[-1] * pt.sin(A),
    "product": pt.sigmoid(pt.dot(Y[:, None] ** np.arange(2.0), pt.stack([A, B]))).sum(),
    "mixture": pt.logsumexp(pt.stack([-900 * A**2, -1000 * B])) + pt.softplus(Y * A).sum(),
    "choices": pt.switch(pt.all(Y < 1) | (A > 5), pt.clip(Y, -A, B), pt.abs(Y) ** A).sum(),
}
OF_GROUPS = [Y.std(), Y - Y.min(), pt.sort(Y)[Y.size // 2], pt.stack([Y.max(), Y[0]]), pt.as_tensor(7.0)]
OF_GROUPS_IN_NUMPY = [pt.cumsum(Y), pt.tanh(Y).sum()]
samples = st.lists(st.lists(st.integers(-5, 30), min_size=1, max_size=70), min_size=1, max_size=6)


def ragged(groups):
    return Ragged(np.concatenate(groups).astype(float), np.array(list(map(len, groups))))


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_slopes_are_pytensors(name):
    groups = [np.random.default_rng(n).normal(size=n) for n in (1, 3, 8, 9, 37)]
    found = OverGroups([Y, A, B], [GRAPHS[name]], slopes_in=[1, 2])(
        ragged(groups), np.full(5, 1.3), np.full(5, 0.8)
    )
    expected = pm.compile([Y, A, B], [GRAPHS[name], *pt.grad(GRAPHS[name], [A, B])], mode="FAST_COMPILE")
    np.testing.assert_allclose(np.transpose(found), [expected(y, 1.3, 0.8) for y in groups], rtol=1e-12)


@every_family
def test_every_family_holds_far_into_both_tails(family):
    *own, _ = FAMILIES[family].truth.values()
    at, row = np.array([*FAMILIES[family].far, 30.0, 400.0]), FAMILIES[family]
    for formula, exact in (("log_cdf", row.exact_cdf), ("log_survival", lambda *a: 1 - row.exact_cdf(*a))):
        compiled = OverGroups(
            [Y, A, B], [getattr(families.get(family), formula)(Y, A, B).sum()], slopes_in=[0, 1, 2]
        )
        value, slope, *others = compiled(ragged(at[:, None]), *np.repeat([own], 4, axis=0).T)
        for x, *found in zip(at, value, slope.values, *others, strict=True):
            with mpmath.workdps(520):
                point, step = [mpmath.mpf(each) for each in (x, *own)], mpmath.mpf(10) ** -15
                moved = [[each * (1 + step * (i == j)) for j, each in enumerate(point)] for i in range(3)]
                here = mpmath.log(exact(*point))
                slopes = [
                    (mpmath.log(exact(*each)) - here) / (p * step)
                    for each, p in zip(moved, point, strict=True)
                ]
            np.testing.assert_allclose(found, np.array([here, *slopes], float), rtol=1e-6, atol=1e-100)


@pytest.mark.parametrize("outputs", [OF_GROUPS, OF_GROUPS + OF_GROUPS_IN_NUMPY], ids=["compiled", "by size"])
def test_groups_of_any_sizes_get_what_each_would_alone(outputs):
    together, alone = GroupedFunction([Y], outputs), NumpyFunction([Y], outputs)

    @given(samples)
    def check(groups):
        results = together(ragged(groups))
        for i, y in enumerate(groups):
            for found, expected in zip(results, alone(y), strict=True):
                np.testing.assert_allclose(found[min(i, len(found) - 1)], expected, atol=1e-12)

    check()


@pytest.mark.parametrize("output", [A * Y.min(), pt.exp(A - Y).mean()], ids=["of a summary", "of each value"])
def test_a_function_of_draws_sees_each_groups_own_values(output):
    groups, draws = [[1, 2], [5, 3, 4], [7, 6]], np.arange(6.0).reshape(3, 2)
    [found] = FunctionOfDraws([A], [Y], [output])([ragged(groups)], draws)
    one = NumpyFunction([A, Y], [output])
    np.testing.assert_allclose(
        found, [[one(a, y)[0] for a in row] for row, y in zip(draws, groups, strict=True)]
    )


@given(samples)
def test_tied_values_become_one_with_their_total_weight(groups):
    values = ragged(groups)
    weights, distinct = Pack.in_groups(Ragged(values.values % 3, values.sizes), values)
    for i, y in enumerate(groups):
        expected = {value: y.count(value) * (value % 3) for value in y if value % 3}
        assert (
            len(distinct[i]) == len(expected) and dict(zip(distinct[i], weights[i], strict=True)) == expected
        )
