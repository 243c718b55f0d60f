import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from support import (
    PARAMETERS,
    ROOT,
    assert_matches_reference,
    cases,
    flat_model,
    model_of,
    plain_mode,
    public,
    reference_priors,
    simulate,
)

import shiftfit as sf
from shiftfit.declarations import choosing


def mode_of(model):
    return sf.summary(sf.find_map(model))


@cases("modes_with_flat_priors", lambda case: "status" in case and "right_censored" not in case)
def test_modes_with_flat_priors_match_the_reference(case):
    assert_matches_reference(mode_of(flat_model(case["x"])), case)


def test_two_values_are_too_few_for_flat_priors():
    with pytest.raises(ValueError, match="too few distinct values"):
        sf.find_map(flat_model([0.41, 0.58]))


@pytest.mark.parametrize(
    ("name", "query", "expected"),
    [
        ("hirose1996_epoxy", "case == 2", [4.529, 6.239, 22.092]),
        ("hirose1996_epoxy", "case == 3", [5.267, 5.051, 22.921]),
        ("hirose1996_epoxy", "case == 5", [4.811, 4.725, 23.523]),
        ("hirose1996_epoxy", "case > 0", [6.560, 7.158, 20.916]),
        ("hirose1996_epoxy", "case == 1", "no_mode"),
        ("hirose1996_epoxy", "case == 4", "no_mode"),
        ("cousineau2009", "value > 0", [2.80, 126.0, 274.8]),
        ("susquehanna_floods", "value > 0", [1.245, 0.173, 0.261]),
        ("mccool_bearings", "value > 0", "at_minimum"),
    ],
)
def test_published_estimates_are_reproduced(name, query, expected):
    table = mode_of(flat_model(public(f"data/lifetimes/{name}.csv").query(query)["value"]))
    assert set(table["status"]) == {expected if isinstance(expected, str) else "ok"}
    if not isinstance(expected, str):
        np.testing.assert_allclose(table["map"], expected, rtol=2e-3 if "cousineau" in name else 0, atol=1e-3)


@given(unit=st.integers(-6, 6), origin=st.floats(-1e3, 1e3), seed=st.integers(0, 5))
def test_unit_and_origin_change_nothing_under_flat_priors(unit, origin, seed):
    y, scale = simulate(40, seed=seed), 10.0**unit
    gamma, beta, alpha = mode_of(flat_model((y + origin) * scale))["map"]
    shape, shift, size = stats.weibull_min.fit(y, 2, loc=y.min() - 10, scale=100)
    np.testing.assert_allclose([gamma, beta / scale, alpha / scale - origin], [shape, size, shift], rtol=1e-3)


def test_the_corner_is_found_when_it_is_the_highest_point():
    y = np.array([303.0, 320, 370, 407])
    with pm.Model() as model:
        choosing.load(ROOT / "models/interval_prior.py")(y)
    table = mode_of(model)
    assert set(table["status"]) == {"at_bound"}
    # At a shape of 1 the Weibull is an exponential, whose scale is the mean time past the minimum.
    np.testing.assert_allclose(table["map"], [1, 47, 303])
    np.testing.assert_allclose(table["se"], [np.nan, 47 / 2, np.nan], rtol=1e-6)


def test_the_everyday_model_has_an_interior_mode_even_for_j_shaped_data():
    with pm.Model() as model:
        choosing.load(ROOT / "models/response_times.py")(simulate(30, gamma=0.8))
    table = mode_of(model)
    assert set(table["status"]) == {"ok"}
    assert ((plain_mode(model) - table["map"]).abs() < 0.1 * table["se"]).all()


def test_parameters_are_found_under_any_name_and_derived_ones_get_errors():
    y = simulate(60)
    with pm.Model() as model:
        onset, log_size, form = pm.Flat("beta"), pm.Flat("log_size"), pm.HalfFlat("alpha")
        sf.ShiftedWeibull(
            "t", gamma=form, beta=pm.Deterministic("size", pm.math.exp(log_size)), alpha=onset, observed=y
        )
    renamed = mode_of(model).loc[["alpha", "size", "beta"], ["map", "se"]]
    np.testing.assert_allclose(renamed, mode_of(flat_model(y))[["map", "se"]], rtol=1e-5)


def test_a_vector_of_shifts_matches_scipy_and_one_j_shaped_group_is_reported():
    def fitted(shapes):
        y = np.concatenate(
            [simulate(60, shape, alpha=300 + 50 * i, seed=i) for i, shape in enumerate(shapes)]
        )
        person = np.repeat([0, 1], 60)
        with pm.Model() as model:
            gamma, beta, alpha = pm.HalfFlat("gamma", shape=2), pm.HalfFlat("beta"), pm.Flat("alpha", shape=2)
            sf.ShiftedWeibull("rt", gamma=gamma[person], beta=beta, alpha=alpha[person], observed=y)
        return y, person, mode_of(model)

    y, person, table = fitted([2, 2.5])
    best = optimize.minimize(
        lambda p: -stats.weibull_min.logpdf(y, p[:2][person], p[3:][person], p[2]).sum(),
        [2, 2.5, 100, 295, 345],
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-11, "maxfev": 20000},
    )
    np.testing.assert_allclose(table["map"], best.x, rtol=1e-5)
    y, person, table = fitted([2, 0.6])
    assert set(table["status"]) == {"at_minimum"}
    assert table.loc["alpha[1]", "map"] == y[60:].min()
    assert table.loc["alpha[0]", "map"] < y.min()


def test_censoring_by_pymcs_wrapper_bounds_the_shift_by_events_alone():
    y = np.minimum(simulate(80), 400)
    with pm.Model() as model:
        dist = sf.ShiftedWeibull.dist(
            gamma=pm.HalfFlat("gamma"), beta=pm.HalfFlat("beta"), alpha=pm.Flat("alpha")
        )
        pm.Censored("rt", dist, lower=None, upper=400, observed=y)
    shape, shift, scale = stats.weibull_min.fit(
        stats.CensoredData.right_censored(y, y == 400), 2, loc=295, scale=100
    )
    np.testing.assert_allclose(mode_of(model)["map"], [shape, scale, shift], rtol=1e-4)


@cases("posteriors")
def test_posteriors_match_quadrature_within_monte_carlo_error(case):
    result = sf.sample(
        model_of(case["x"], **reference_priors(case)), draws=4000, random_seed=1, progressbar=False
    )
    table = sf.summary(result)
    assert set(table["status"]) == {"ok"}
    for name in PARAMETERS:
        assert abs(table.loc[name, "mean"] - case["mean"][name]) < 4 * table.loc[name, "mcse_mean"]
        assert table.loc[name, "sd"] == pytest.approx(case["sd"][name], rel=0.08)


def test_arviz_accepts_both_results_and_agrees_with_summary():
    model = model_of(simulate(50))
    mode, posterior = sf.find_map(model), sf.sample(model, random_seed=1, progressbar=False)
    ours, theirs = sf.summary(mode, posterior), az.summary(posterior, round_to="none")
    shared = ["mean", "sd", "eti89_lb", "eti89_ub", "ess_bulk", "r_hat", "mcse_mean"]
    np.testing.assert_allclose(ours[shared], theirs.loc[ours.index, shared].astype(float), rtol=1e-3)
    np.testing.assert_allclose(
        az.summary(mode, kind="stats", round_to="none").loc[ours.index, "mean"], ours["map"]
    )


def test_divergences_and_poor_r_hat_are_reported_with_the_bar_off():
    with pytest.warns(UserWarning, match="diverged.*R-hat"):
        sf.sample(model_of(simulate(8)), draws=100, target_accept=0.02, random_seed=1, progressbar=False)


def test_fitting_leaves_the_users_model_as_it_was():
    y = np.minimum(np.append(simulate(80).round(), [301, 301]), 400)
    with pm.Model() as model:
        dist = sf.ShiftedWeibull.dist(gamma=2, beta=100, alpha=pm.Uniform("alpha", 0, 600, initval=250))
        pm.Censored("rt", dist, lower=None, upper=400, observed=y)

    def state():
        return pytensor.dprint(model.basic_RVs, file="str"), model.value_vars, dict(model.rvs_to_transforms)

    before = state()
    with pytest.warns(sf.DataWarning, match="rounded to 1"):
        assert mode_of(model).loc["alpha", "map"] < 301.5
        sf.sample(model, random_seed=1, quiet=True)
    assert state() == before


@pytest.mark.parametrize("offset", [-80, 150])
def test_the_bound_follows_observe(offset):
    y = simulate(60)
    observed_anew = pm.observe(model_of(y), {"rt": y + offset})
    np.testing.assert_allclose(
        mode_of(observed_anew)["map"][PARAMETERS], mode_of(model_of(y + offset))["map"]
    )


def test_a_name_may_end_in_an_underscore():
    with pm.Model() as model:
        sf.ShiftedWeibull("rt", gamma=2, beta=pm.HalfFlat("lambda_"), alpha=290, observed=(y := simulate(60)))
    assert mode_of(model).loc["lambda_", "map"] == pytest.approx(np.sqrt(np.mean((y - 290) ** 2)))


def test_a_result_stores_the_scale_that_the_model_gives_each_trial():
    trial = np.arange(1.0, 201)
    y = simulate(200, beta=100 + 300 * np.exp(-trial / 80), seed=4)
    with pm.Model():
        beta = 100 + 300 * pm.math.exp(-trial / pm.LogNormal("pace", 4.4, 0.5))
        sf.ShiftedWeibull("rt", gamma=2, beta=beta, alpha=pm.Uniform("alpha", 0, 600), observed=y)
        result = sf.sample(draws=100, chains=1, random_seed=1, quiet=True)
    stored = result["family_parameters"]["beta"].values[..., result["observations"]["cell_index"].values]
    np.testing.assert_allclose(
        stored, 100 + 300 * np.exp(-trial / result["posterior"]["pace"].values[..., None])
    )
    assert np.isfinite(sf.loo(result).elpd)


def test_a_limit_of_trimming_may_itself_be_estimated():
    y = simulate(60)
    with pm.Model() as model:
        dist = sf.ShiftedWeibull.dist(gamma=2, beta=100, alpha=290)
        pm.Truncated("rt", dist, lower=None, upper=pm.Uniform("top", y.max(), 700), observed=y)
    table = mode_of(model)  # the narrower the window, the higher each value's density
    assert (table.loc["top", "map"], table.loc["top", "status"]) == (pytest.approx(y.max()), "at_bound")
