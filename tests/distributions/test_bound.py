import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support import highest_shift, model_of, plain_mode, public, rouder, simulate

import shiftfit as sf
from shiftfit.graphs import evaluate

RT = simulate(40, alpha=250)
RT += 254 - RT.min()


@pytest.mark.parametrize(
    "prior", [pm.Uniform.dist(200, 400), pm.Normal.dist(300, 50), pm.Gamma.dist(mu=300, sigma=50)], ids=str
)
def test_plain_pymc_works_with_a_prior_that_reaches_past_the_minimum(prior):
    model = model_of(RT, alpha=prior)
    assert plain_mode(model)["alpha"] == pytest.approx(sf.find_map(model).posterior["alpha"].item(), abs=0.05)
    draws = pm.sample(300, chains=2, model=model, random_seed=1, quiet=True).posterior["alpha"]
    assert 200 < draws.mean() < draws.max() < 254


def test_the_priors_density_and_draws_stay_as_declared():
    model = model_of(RT, alpha=pm.Normal.dist(300, 50))
    assert evaluate(pm.logp(model["alpha"], 240.0))[0] == pytest.approx(stats.norm(300, 50).logpdf(240))
    assert stats.kstest(pm.draw(model["alpha"], 2000, random_seed=1), stats.norm(300, 50).cdf).pvalue > 0.001


@pytest.mark.parametrize("explicit", [False, True])
def test_each_shift_stays_below_its_own_groups_minimum(explicit):
    person, y = np.array([1, 0, 1, 2, 0, 2]), np.array([420.0, 310, 400, 530, 350, 500])
    with pm.Model(coords={"participant": list("abc")}) as model:
        if explicit:
            alpha = sf.Shift("alpha", pm.Normal.dist(450, 100), below=y, index=person, dims="participant")
        else:
            alpha = pm.Normal("alpha", 450, 100, dims="participant")
        sf.ShiftedWeibull(
            "rt", gamma=2, beta=100, alpha=alpha[person] + 0 if explicit else alpha[person], observed=y
        )
    np.testing.assert_allclose(highest_shift(model), [310, 400, 500])
    assert np.isfinite(list(model.point_logps().values())).all()


def test_the_bound_follows_set_data_and_a_copy_has_its_own():
    with pm.Model() as model:
        sf.ShiftedWeibull(
            "rt", gamma=2, beta=100, alpha=pm.Uniform("alpha", 200, 400), observed=pm.Data("y", RT)
        )
    copy = model.copy()
    pm.set_data({"y": RT[:20] + 30}, model=copy)
    assert highest_shift(copy) == pytest.approx(RT[:20].min() + 30)
    assert highest_shift(model) == pytest.approx(254)
    pm.set_data({"y": RT / 1000}, model=model)
    with pytest.raises(ValueError, match=r"starts at 200, but the smallest observation is 0\.254"):
        sf.find_map(model)


def test_a_shift_shared_by_two_likelihoods_stays_below_both():
    with pm.Model() as model:
        alpha = pm.Normal("alpha", 300, 50)
        sf.ShiftedWeibull("early", gamma=2, beta=100, alpha=alpha, observed=RT)
        sf.ShiftedWeibull("late", gamma=2, beta=100, alpha=alpha, observed=RT + 50)
    assert highest_shift(model) == pytest.approx(254)


def test_pymcs_model_tools_work_on_a_bounded_model():
    model = model_of(RT)
    fixed = sf.find_map(pm.do(model, {"gamma": 2.0}))
    assert fixed.posterior["alpha"].item() < 254
    posterior = sf.sample(model, draws=500, random_seed=1, progressbar=False)
    pm.compute_log_likelihood(posterior, model=model, progressbar=False)
    first = posterior.posterior.isel(chain=0, draw=0)
    expected = stats.weibull_min.logpdf(
        RT, first["gamma"].item(), first["alpha"].item(), first["beta"].item()
    )
    np.testing.assert_allclose(posterior.log_likelihood["rt"][0, 0], expected)
    for result in (posterior, sf.find_map(model)):
        predicted = pm.sample_posterior_predictive(result, model=model, random_seed=1, progressbar=False)
        assert predicted.posterior_predictive["rt"].mean() == pytest.approx(RT.mean(), abs=25)


@pytest.mark.parametrize(
    ("y", "priors", "message"),
    [
        ([300, np.nan, 400], {}, "missing value .* at position 1"),
        ([300, 350, np.inf], {}, "infinite value at position 2"),
        ([], {}, "no values"),
        ([300, 300, 300], {}, "no spread"),
        (["300", "slow"], {}, '"slow" at position 1'),
        (RT / 1000, {"alpha": pm.Uniform.dist(200, 400)}, "Are the data in seconds"),
        (RT / 1000, {"alpha": pm.Normal.dist(300, 30)}, "same unit"),
        (RT, {"beta": pm.HalfNormal.dist(0.3), "alpha": pm.Uniform.dist(0, 0.6)}, "same unit"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(y, priors, message):
    with pytest.raises(ValueError, match=message) as error:
        model_of(y, **priors)
    assert "\n" not in str(error.value)


@pytest.mark.slow
def test_plain_find_map_reaches_the_interior_mode_of_real_cells():
    cells = rouder().groupby(["participant", "digit"])["rt_ms"]
    listed = public("reference/rouder_cells_flat_priors.csv").query("tied_at_minimum == 1")
    with pm.Model() as model:
        priors = {"gamma": pm.TruncatedNormal("gamma", 2, 0.5, lower=0), "beta": pm.HalfNormal("beta", 300)}
        sf.ShiftedWeibull("rt", **priors, alpha=pm.Uniform("alpha", 0, 600), observed=pm.Data("y", RT))
    reached = []
    for key in listed[["participant", "digit"]].values[::5]:
        pm.set_data({"y": cells.get_group(tuple(key)).to_numpy(float)}, model=model)
        mode = sf.summary(sf.find_map(model))
        if mode["status"].iloc[0] == "ok" and len(reached) < 50:
            plain = plain_mode(model)
            assert np.isfinite(plain).all()
            reached.append(((plain - mode["map"]).abs() < 0.02 * mode["se"]).all())
    assert len(reached) == 50
    assert sum(reached) >= 49
