"""The interval that comes with a mode."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from family_table import FAMILIES, every_family, in_scipy
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from support import PARAMETERS, fit_each, flat_model, frame_of, lifetimes, model_of, simulate, varied_samples

import shiftfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NO_THRESHOLD = {"gamma": "flat", "beta": "flat", "alpha": 0}


def signed_root(log_likelihood, mode, complete, start):
    """Of the likelihood ratio, at the best of the parameters that `complete` makes from two free ones."""

    def loss(free):
        with np.errstate(all="ignore"):
            return np.nan_to_num(
                log_likelihood(mode) - log_likelihood(complete(free * start)), nan=1e9, posinf=1e9
            )

    options = {"xatol": 1e-5, "fatol": 1e-7}
    tries = (
        optimize.minimize(loss, first, method="Nelder-Mead", options=options)
        for first in ([1, 1], [0.9, 1.3])
    )
    return np.sqrt(2 * min(each.fun for each in tries))


@every_family
@pytest.mark.parametrize(
    ("n", "ci_prob"),
    [
        (150, 0.9),
        pytest.param(80, 0.8, marks=pytest.mark.slow),
        pytest.param(600, 0.99, marks=pytest.mark.slow),
    ],
)
def test_under_flat_priors_it_is_the_likelihood_ratio_interval(family, n, ci_prob):
    y, law = in_scipy(family).rvs(n, random_state=2), FAMILIES[family].scipy
    result = sf.fit(y, family=family, priors="flat")
    table, life = (
        sf.summary(result, ci_prob=ci_prob),
        sf.quantities(result, quantiles=0.1, ci_prob=ci_prob).iloc[-1],
    )
    mode, roots = table["map"].values, []

    def log_likelihood(parameters):
        return law(*parameters).logpdf(y).sum()

    assert table["log_likelihood"].iloc[0] == pytest.approx(log_likelihood(mode))
    for end in ("lower", "upper"):
        for i, value in enumerate(table[end]):
            roots.append(
                signed_root(
                    log_likelihood,
                    mode,
                    lambda free, i=i, value=value: np.insert(free, i, value),
                    np.delete(mode, i),
                )
            )
        roots.append(
            signed_root(
                log_likelihood,
                mode,
                lambda free, end=end: [*free, life[end] - law(*free, 0).ppf(0.1)],
                mode[:2],
            )
        )
    print(family, np.round(roots, 3))
    np.testing.assert_allclose(roots, stats.norm.ppf((1 + ci_prob) / 2), rtol=0.02)


def test_the_bearing_cage_has_its_published_bounds():
    units = lifetimes("bearing_cage")
    result = sf.fit(units, "hours", censored=units["event"] != "Failed", priors=NO_THRESHOLD)
    life = sf.quantities(result, quantiles=0.1, ci_prob=0.9).iloc[-1]
    np.testing.assert_allclose(life[["map", "lower", "upper"]], [3903, 2238, 14428], rtol=0.005)
    assert sf.summary(result)["log_likelihood"].iloc[0] == pytest.approx(-76.437, abs=0.001)


def test_one_free_parameter_has_its_textbook_intervals():
    y = simulate(6, gamma=1, alpha=0)
    exposure, fixed = y.sum(), {"gamma": 1, "alpha": 0}
    flat = sf.summary(sf.fit(y, priors=fixed | {"beta": "flat"}), ci_prob=0.95)
    ends = flat.loc["beta", ["lower", "upper"]].to_numpy(float)
    np.testing.assert_allclose(2 * (6 * np.log(ends / y.mean()) + exposure / ends - 6), 3.8415, rtol=0.005)
    assert list(flat.loc["gamma", ["lower", "upper"]]) == [1, 1]
    conjugate = sf.summary(sf.fit(y, priors=fixed | {"beta": "InverseGamma(3, 200)"}), ci_prob=0.95)
    expected = stats.invgamma(9, scale=200 + exposure).interval(0.95)
    np.testing.assert_allclose(conjugate.loc["beta", ["lower", "upper"]].to_numpy(float), expected, rtol=0.02)


def test_a_likelihood_that_levels_off_leaves_an_end_open():
    y = simulate(15, 5, seed=2)
    result = sf.fit(y, priors="flat")
    table, gumbel = sf.summary(result, ci_prob=0.95), stats.gumbel_l.logpdf(y, *stats.gumbel_l.fit(y)).sum()
    assert table["log_likelihood"].iloc[0] - gumbel < 1.92
    assert [*table["upper"][:2], table.loc["alpha", "lower"]] == [np.inf, np.inf, -np.inf]
    median = sf.quantities(result, quantiles=0.5, ci_prob=0.95).iloc[-1]
    assert np.quantile(y, 0.1) < median["lower"] < median["upper"] < np.quantile(y, 0.9)


@pytest.mark.parametrize(
    ("priors", "shape", "status"),
    [("flat", 0.6, "at_minimum"), ({"gamma": "Uniform(1, 4)", "alpha": "Uniform(0, 600)"}, 1.05, "at_bound")],
)
def test_a_mode_on_an_edge_has_an_honest_interval(priors, shape, status):
    table, truth = fit_each(list(simulate((300, 40), shape)), 0.9, priors=priors), np.array([shape, 100, 300])
    covered = ((table["lower"][PARAMETERS] <= truth) & (truth <= table["upper"][PARAMETERS])).mean()
    print(covered.values)
    assert (table["status", "alpha"] == status).mean() > 0.3
    assert table[["lower", "upper"]].notna().all(axis=None)
    assert covered.min() >= 0.8


@given(
    seed=st.integers(0, 1000),
    priors=st.sampled_from([None, "flat"]),
    probabilities=st.tuples(st.floats(0.3, 0.7), st.floats(0.75, 0.995)),
)
def test_intervals_hold_the_mode_and_grow_with_their_probability(seed, priors, probabilities):
    [y] = varied_samples(1, seed)
    result = sf.fit(y, priors=priors)
    narrow, wide = (
        pd.concat([sf.summary(result, ci_prob=p), sf.quantities(result, ci_prob=p, survival=380)])
        for p in probabilities
    )
    if narrow["status"].iloc[0] == "no_mode":
        assert narrow[["lower", "upper"]].isna().all(axis=None)
    else:
        ends = np.array([wide["lower"], narrow["lower"], narrow["map"], narrow["upper"], wide["upper"]])
        assert (ends[:-1] <= ends[1:] + 1e-9).all()
        assert wide.loc["alpha", "upper"] <= y.min()


def test_a_model_with_groups_and_derived_quantities_has_the_posteriors_intervals():
    person, x = np.repeat(range(3), 50), np.tile([0, 1], 75)
    y = np.array([300, 340, 380])[person] + 100 * 1.3**x * np.random.default_rng(1).weibull(1.6, 150)
    with pm.Model():
        alpha, effect = pm.Normal("alpha", 350, 100, shape=3), pm.Normal("effect", 0, 1)
        gamma, beta = pm.Uniform("gamma", 1, 4), pm.HalfNormal("beta", 300)
        pm.Deterministic("later", alpha[1:] - alpha[0])
        pm.Deterministic("ratio", pm.math.exp(effect))
        sf.ShiftedWeibull(
            "rt", gamma=gamma, beta=beta * pm.math.exp(effect * x), alpha=alpha[person], observed=y
        )
        mode, posterior = sf.find_map(), sf.sample(random_seed=1, draws=2000, quiet=True)
    for table in (sf.summary(mode, posterior), sf.quantities(mode).join(sf.quantities(posterior))):
        errors = table[["lower", "upper"]].values - table[["eti89_lb", "eti89_ub"]].values
        print(np.abs(errors / table[["sd"]].values).max())
        assert (np.abs(errors) < 0.4 * table[["sd"]].values).all()


def test_a_model_of_many_shifts_is_covered_too():
    shifts, person = np.linspace(250, 400, 40), np.repeat(range(40), 30)
    y = shifts[person] + 100 * np.random.default_rng(1).weibull(2, 1200)
    with pm.Model():
        alpha = pm.Normal("alpha", 300, 200, shape=40)[person]
        sf.ShiftedWeibull("rt", gamma=2, beta=pm.HalfNormal("beta", 300), alpha=alpha, observed=y)
        table = sf.summary(sf.find_map(), var_names="alpha", ci_prob=0.9)
    assert 0.78 <= ((table["lower"] < shifts) & (shifts < table["upper"])).mean() < 1


def test_fit_and_find_map_give_the_same_intervals_and_a_saved_result_keeps_them(tmp_path):
    y = simulate(60)
    by_model, by_table = sf.find_map(flat_model(y)), sf.fit(y, priors="flat")
    pd.testing.assert_frame_equal(sf.summary(by_model), sf.summary(by_table), rtol=1e-4)
    pd.testing.assert_frame_equal(sf.quantities(by_model), sf.quantities(by_table), rtol=1e-4)
    sf.find_map(model_of(y)).to_netcdf(tmp_path / "mode.nc")
    opened, fresh = xr.load_datatree(tmp_path / "mode.nc"), sf.find_map(model_of(y))
    pd.testing.assert_frame_equal(sf.quantities(opened, ci_prob=0.6), sf.quantities(fresh, ci_prob=0.6))


def test_without_checks_a_fit_is_the_mode_alone():
    frame = frame_of(list(simulate((3, 30))))
    bare, whole = (sf.summary(sf.fit(frame, "rt", by="group", checks=each)) for each in (False, True))
    pd.testing.assert_frame_equal(bare, whole[["meaning", "map", "se", "status", "reason"]])


def test_plot_groups_draws_each_modes_own_interval():
    result = sf.fit(frame_of(list(simulate((4, 30)))), "rt", by="group")
    lines = sf.plot_groups(result).get_target("alpha", {}).collections[0].get_segments()
    expected = sf.summary(result).xs("alpha", level="parameter")[["lower", "upper"]]
    np.testing.assert_allclose([line[:, 0] for line in lines], expected)
