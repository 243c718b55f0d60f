import mpmath
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from family_table import FAMILIES, every_family, in_scipy
from scipy import stats

from shiftfit import families
from shiftfit.declarations import classes
from shiftfit.graphs import NumpyFunction, evaluate

PROBABILITIES = np.array([1e-9, 0.01, 0.3, 0.5, 0.9, 1 - 1e-9])


def dist_of(family, **more):
    return classes.for_family(family).dist(**FAMILIES[family].truth, **more)


def test_every_family_has_a_row():
    assert set(FAMILIES) == set(families.names())


@every_family
def test_formulas_and_draws_match_scipy(family):
    truth, dist = in_scipy(family), dist_of(family)
    x = np.append(truth.ppf(PROBABILITIES), 250)
    found = evaluate(pm.logp(dist, x), pm.logcdf(dist, x), pm.logccdf(dist, x))
    np.testing.assert_allclose(found, [truth.logpdf(x), truth.logcdf(x), truth.logsf(x)], rtol=1e-6)
    np.testing.assert_allclose(evaluate(pm.icdf(dist, PROBABILITIES))[0], x[:-1], rtol=1e-7)
    draws = pm.draw(dist_of(family, size=3000), random_seed=1, mode="FAST_COMPILE")
    assert stats.kstest(draws, truth.cdf).pvalue > 0.001


@every_family
def test_values_and_gradients_hold_far_into_both_tails(family):
    *own, _ = FAMILIES[family].truth.values()
    at, inputs, module = pt.dscalar(), [pt.dscalar(), pt.dscalar()], families.get(family)
    for formula, exact in (
        (module.log_cdf, FAMILIES[family].exact_cdf),
        (module.log_survival, lambda *a: 1 - FAMILIES[family].exact_cdf(*a)),
    ):
        value = formula(at, *inputs)
        function = NumpyFunction([at, *inputs], [value, *pt.grad(value, [at, *inputs])])
        for x in [*FAMILIES[family].far, 30.0, 400.0]:
            with mpmath.workdps(520):
                point, step = [mpmath.mpf(each) for each in (x, *own)], mpmath.mpf(10) ** -15
                expected = [mpmath.log(exact(*point))]
                for i in range(3):
                    moved = [each * (1 + step * (i == j)) for j, each in enumerate(point)]
                    expected.append((mpmath.log(exact(*moved)) - expected[0]) / (point[i] * step))
            np.testing.assert_allclose(function(x, *own), np.array(expected, float), rtol=1e-6, atol=1e-100)


@every_family
@pytest.mark.parametrize("mode", ["CVM", "JAX"])
def test_other_back_ends_agree_with_scipy(family, mode):
    x, dist, truth = pt.dvector(), dist_of(family), in_scipy(family)
    at = truth.ppf([0.01, 0.5, 0.99])
    found = pm.compile([x], [pm.logp(dist, x), pm.logccdf(dist, x)], mode=mode)(at)
    np.testing.assert_allclose(found, [truth.logpdf(at), truth.logsf(at)], rtol=1e-6)
