"""The bound where PyMC builds or rebuilds the model. All data are simulated."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support import highest_shift, model_of, simulate

import shiftfit as sf
from shiftfit.graphs import evaluate

RT = simulate(60)
X = np.random.default_rng(1).normal(size=60)


def inner(**options):
    return sf.ShiftedWeibull.dist(gamma=2, beta=100, alpha=pm.Normal("alpha", 400, 100), **options)


def test_pymcs_wrappers_bound_the_shift_and_stay_as_they_are():
    stopped = np.r_[RT.min() - 50, np.full(59, 420)]  # one unit was withdrawn before any event
    with pm.Model() as censored:
        pm.Censored("rt", inner(), upper=stopped, observed=np.minimum(RT, stopped))
    with pm.Model() as truncated:
        pm.Truncated("rt", inner(), upper=900, observed=RT)
    assert highest_shift(censored) == pytest.approx(RT[1:].min())
    assert highest_shift(truncated) == pytest.approx(RT.min())
    assert (pm.draw(censored["rt"], random_seed=1, mode="FAST_COMPILE") <= stopped).all()


@pytest.mark.parametrize("offset", [-80, 150])
def test_plain_pymc_sees_the_bound_of_what_was_observed_last(offset):
    with pm.Model() as unobserved:
        sf.ShiftedWeibull("rt", gamma=2, beta=100, alpha=pm.Uniform("alpha", 0, 600), shape=60)
    with pm.Model() as by_hand:
        alpha = sf.Shift("alpha", pm.Normal.dist(300, 100), below=RT - 10)
        sf.ShiftedWeibull("rt", gamma=2, beta=100, alpha=alpha + 10, observed=RT)
    for model, rest in ((unobserved, 0), (model_of(RT), 0), (by_hand, 10)):
        again = pm.observe(model, {"rt": RT + offset})
        assert highest_shift(again) == pytest.approx(RT.min() + offset - rest)
    assert highest_shift(by_hand.copy()) == pytest.approx(RT.min() - 10)


def test_a_step_that_was_found_in_old_data_is_forgotten():
    with pytest.warns(sf.DataWarning, match="rounded to 10"):
        model = model_of(np.r_[RT[2:].round(-1), 300, 300])
    again = pm.do(pm.observe(model, {"rt": RT}), {"gamma": 2.0, "beta": 100.0, "alpha": 290.0})
    np.testing.assert_allclose(
        evaluate(pm.logp(again["rt"], RT))[0], stats.weibull_min.logpdf(RT, 2, 290, 100)
    )


def test_a_stated_bound_that_cannot_be_renewed_is_an_error():
    with pm.Model() as model:
        root = sf.Shift("root", pm.Normal.dist(15, 5), below=np.sqrt(RT))
        sf.ShiftedWeibull("rt", gamma=2, beta=100, alpha=abs(root) * root, observed=RT)
    with pytest.raises(ValueError, match='bounds "root" by the old'):
        pm.observe(model, {"rt": RT + 100})


def test_the_bound_moves_to_another_variable_when_its_own_is_fixed():
    with pm.Model() as model:
        alpha = pm.Normal("a0", 300, 100) + pm.Normal("a1", 0, 50) * X
        sf.ShiftedWeibull("rt", gamma=2, beta=100, alpha=alpha, observed=RT)
    assert highest_shift(pm.do(model, {"a1": 20.0}), "a0") == pytest.approx((RT - 20 * X).min())
    steepest = ((RT - 250) / X)[X > 0].min()
    assert highest_shift(pm.do(model, {"a0": 250.0}), "a1") == pytest.approx(steepest)


def test_no_bound_outlives_its_likelihood():
    assert highest_shift(pm.do(model_of(RT), {"rt": RT})) == pytest.approx(600)


def test_an_intervention_may_contradict_the_data():
    fixed = pm.do(model_of(RT), {"alpha": 1000.0})
    assert pm.draw(fixed["rt"], random_seed=1, mode="FAST_COMPILE").min() > 1000


def test_a_model_with_no_shifted_part_is_left_alone():
    with pm.Model() as model:
        mu = pm.Normal("mu", 300, 100)
        pm.Censored("rt", pm.ExGaussian.dist(mu, 30, nu=50), upper=450, observed=np.minimum(RT, 450))
    assert isinstance(model["mu"].owner.op, pm.Normal.rv_type)
    assert model.rvs_to_transforms[mu] is None
