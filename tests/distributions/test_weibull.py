import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc import testing
from scipy import stats
from support import cases

import shiftfit as sf
from shiftfit.graphs import evaluate

DOMAINS = {
    "gamma": testing.Domain([0, 0.5, 1, 2.5, np.inf]),
    "beta": testing.Rplusbig,
    "alpha": testing.Runif,
}


def scipy_weibull(gamma, beta, alpha):
    return stats.weibull_min(gamma, alpha, beta)


def test_pymcs_own_checks_agree_with_scipy():
    values = testing.Domain([-np.inf, -2.1, 0.03, 0.7, 2.3, 30, np.inf])
    domains = DOMAINS | {"alpha": testing.Domain([-np.inf, -1, 0.2, 2, np.inf])}
    for check, name in (
        (testing.check_logp, "logpdf"),
        (testing.check_logcdf, "logcdf"),
        (testing.check_logccdf, "logsf"),
    ):
        check(
            sf.ShiftedWeibull,
            values,
            domains,
            lambda value, f=name, **p: getattr(scipy_weibull(**p), f)(value),
        )
    testing.check_icdf(sf.ShiftedWeibull, domains, lambda q, **p: scipy_weibull(**p).ppf(q))


@cases("points")
def test_values_and_gradients_hold_at_edges_and_in_tails(case):
    parameters = {
        name: pt.constant(float(case[name]), dtype="float64") + 0 for name in ("gamma", "beta", "alpha")
    }
    dist = sf.ShiftedWeibull.dist(**parameters)
    if "lower" in case:
        dist = pm.Truncated.dist(dist, lower=case["lower"])
    value = getattr(pm, case["quantity"].split(",")[0])(dist, np.float64(case["x"]))
    found, *gradient = evaluate(value, *pt.grad(value, list(parameters.values())))
    assert found == pytest.approx(float(case["value"]), rel=1e-10)
    if "gradient" in case:
        np.testing.assert_allclose(gradient, list(case["gradient"].values()), rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("mode", ["NUMBA", "CVM", "JAX"])
def test_every_back_end_agrees_with_scipy(mode):
    theta, x = pt.dvector("theta"), np.array([0.5, 1.0001, 2.0, 61.0])
    dist = sf.ShiftedWeibull.dist(gamma=theta[0], beta=theta[1], alpha=theta[2])
    outputs = [pm.logp(dist, x), pm.logcdf(dist, x), pm.logccdf(dist, x)]
    *found, gradient = pm.compile([theta], [*outputs, pt.grad(outputs[2].sum(), theta)], mode=mode)(
        [2.0, 2.0, 1.0]
    )
    truth = scipy_weibull(2, 2, 1)
    np.testing.assert_allclose(found, [truth.logpdf(x), truth.logcdf(x), truth.logsf(x)], atol=1e-12)
    assert gradient[2] == pytest.approx(np.maximum(x - 1, 0).sum() / 2)
    draws = pm.draw(sf.ShiftedWeibull.dist(gamma=2, beta=2, alpha=1, size=2000), random_seed=1, mode=mode)
    assert stats.kstest(np.asarray(draws), truth.cdf).pvalue > 0.001


def test_draws_are_independent_along_a_vector_shift():
    draws = pm.draw(sf.ShiftedWeibull.dist(gamma=2, beta=1, alpha=[0, 10]), 2000, random_seed=1)
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.08
    assert stats.kstest(draws[:, 1], scipy_weibull(2, 1, 10).cdf).pvalue > 0.001


def test_a_latent_variable_has_dims_and_starts_inside_its_support():
    with pm.Model(coords={"unit": ["a", "b"]}) as model:
        sf.ShiftedWeibull("life", gamma=2, beta=3, alpha=50, dims="unit")
    assert model.initial_point()["life_interval__"].shape == (2,)
    assert model.point_logps(round_vals=8)["life"] == pytest.approx(
        2 * (scipy_weibull(2, 3, 50).logpdf(53) + np.log(3))
    )


def test_it_works_inside_censored_truncated_and_mixture():
    def dist(alpha=1):
        return sf.ShiftedWeibull.dist(gamma=1.5, beta=2, alpha=alpha)

    first, second = scipy_weibull(1.5, 2, 1), scipy_weibull(1.5, 2, 3)
    censored, truncated, mixed = evaluate(
        pm.logp(pm.Censored.dist(dist(), lower=2, upper=5), [2, 3, 5]),
        pm.logp(pm.Truncated.dist(dist(), lower=2, upper=5), 3),
        pm.logp(pm.Mixture.dist([0.3, 0.7], [dist(), dist(3)]), [2, 4]),
    )
    np.testing.assert_allclose(censored, [first.logcdf(2), first.logpdf(3), first.logsf(5)])
    assert truncated == pytest.approx(np.log(first.pdf(3) / (first.cdf(5) - first.cdf(2))))
    np.testing.assert_allclose(mixed, np.log(0.3 * first.pdf([2, 4]) + 0.7 * second.pdf([2, 4])))
    draws = pm.draw(pm.Truncated.dist(dist(), lower=2, upper=5, size=500), random_seed=1)
    assert draws.min() >= 2 and draws.max() <= 5


def test_parameters_must_be_named():
    with pytest.raises(TypeError, match="by keyword"):
        sf.ShiftedWeibull.dist(2, 100, 300)
