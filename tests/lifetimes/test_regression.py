"""Predictors without participants, against SciPy. All data are simulated."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from lifetimes.fleets import highest, log_likelihood
from scipy import optimize, stats

import shiftfit as sf
from shiftfit.declarations import terms

ARRHENIUS = "I(1000 / (celsius + 273.15)) + supplier"
IN_USE = pd.DataFrame({"celsius": [40, 40], "supplier": ["a", "b"]})
FLAT = {"gamma": "flat", "beta": "flat", "beta_effect": "flat", "alpha": 0}


def design(table):
    return np.column_stack(
        [np.ones(len(table)), 1000 / (table["celsius"] + 273.15), table["supplier"] == "b"]
    )


def accelerated_test(seed=0):
    table = pd.DataFrame({"celsius": np.repeat([80, 110, 140], 30), "supplier": ["a", "b"] * 45})
    life = np.exp(design(table) @ [-6, 5, 0.5]) * np.random.default_rng(seed).weibull(2.2, 90)
    return table.assign(hours=np.minimum(life, 3000), failed=life < 3000)


TEST = accelerated_test()


def height(shape, *coefficients):
    return log_likelihood(shape, np.exp(design(TEST) @ coefficients), TEST["hours"], TEST["failed"])


def regression(table=TEST, formula=ARRHENIUS, **options):
    return sf.regression(
        table, "hours", effects={"beta": formula}, event="failed", preset="lifetimes", **options
    )


@pytest.fixture(scope="module")
def saved_mode(tmp_path_factory):
    sf.find_map(regression(priors=FLAT)).to_netcdf(path := tmp_path_factory.mktemp("mode") / "mode.nc")
    return xr.load_datatree(path)


@pytest.mark.xdist_group("regression")
def test_a_saved_mode_gives_scipys_life_and_bounds_at_the_conditions_of_use(saved_mode):
    (shape, *coefficients), top = highest(height, [2.2, -6, 5, 0.5])
    table = sf.summary(saved_mode)
    assert list(table["map"].iloc[[0, 3]]) == pytest.approx([shape, coefficients[1]], rel=1e-5)
    assert list(table["meaning"].unique()) == ["shape", "scale", "threshold", "scale: effect", "scale: ratio"]
    lives = sf.quantities(saved_mode, quantiles=0.1, at=IN_USE, ci_prob=0.9).xs(
        "quantile(0.1)", level="quantity"
    )
    expected = stats.weibull_min(shape, scale=np.exp(design(IN_USE) @ coefficients)).ppf(0.1)
    assert list(lives["map"]) == pytest.approx(expected, rel=1e-4)

    def given_life(x, life):
        log_scale = np.log(life) - np.log(-np.log(0.9)) / x[0]
        return -height(x[0], log_scale - x[1] * design(IN_USE)[0, 1], *x[1:])

    for bound in lives.loc[(40, "a"), ["lower", "upper"]]:
        profile = optimize.minimize(given_life, [shape, *coefficients[1:]], (bound,), "Nelder-Mead")
        assert 2 * (top + profile.fun) == pytest.approx(stats.chi2(1).ppf(0.9), abs=0.15)


@pytest.mark.xdist_group("regression")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"celsius": 40, "supplier": "c"}}, 'no level "c"'),
        ({"at": {"celsius": 40}}, "each predictor: celsius, supplier"),
        ({"at": {"celsius": -273.15, "supplier": "a"}}, "not finite"),
        ({"at": {"celsius": 40, "supplier": "a", "volts": 3}}, "each predictor: celsius, supplier"),
    ],
)
def test_conditions_that_cannot_be_answered_are_named(saved_mode, options, message):
    with pytest.raises(ValueError, match=message):
        sf.quantities(saved_mode, **options)


@pytest.mark.xdist_group("regression")
def test_a_saved_formula_cannot_run_code(saved_mode, tmp_path):
    altered = saved_mode.copy(deep=True)
    stored = json.loads(altered["effects"].attrs["terms"])
    stored["beta"]["formula"] = f"I(celsius + open({str(tmp_path / 'ran')!r}, 'w').write('x'))"
    altered["effects"].attrs["terms"] = json.dumps(stored)
    with pytest.raises(ValueError, match="is not run from a result"):
        sf.quantities(altered, at=IN_USE)
    assert not (tmp_path / "ran").exists()


def test_the_default_posterior_covers_the_truth_and_agrees_with_its_own_cells():
    posterior = sf.sample(regression(), random_seed=1, quiet=True)
    assert set(sf.summary(posterior)["status"]) == {"ok"}
    truth = stats.weibull_min(2.2, scale=np.exp(design(IN_USE) @ [-6, 5, 0.5])).median()
    medians = sf.quantities(posterior, at=IN_USE, ci_prob=0.95).xs("quantile(0.5)", level="quantity")
    assert ((medians["eti95_lb"] < truth) & (truth < medians["eti95_ub"])).all()
    in_a_cell = sf.quantities(posterior).loc["celsius 110, supplier b"]
    np.testing.assert_allclose(sf.quantities(posterior, at={"celsius": 110, "supplier": "b"}), in_a_cell)


def test_predictors_on_the_shape_and_the_shift_give_scipys_mode():
    rng, x = np.random.default_rng(4), np.tile([0.0, 1, 2, 3], 100)
    table = pd.DataFrame({"x": x, "hours": 200 + 30 * x + 100 * rng.weibull(2.5 * np.exp(0.1 * x))})
    mode = sf.find_map(sf.regression(table, "hours", effects={"gamma": "x", "alpha": "x"}, priors="flat"))

    def of(shape, scale, shift, on_shape, on_shift):
        shapes, shifts = shape * np.exp(on_shape * (x - 1.5)), shift + on_shift * (x - 1.5)
        return log_likelihood(shapes, scale, table["hours"], True, shift=shifts)

    found = sf.summary(mode).loc[["gamma", "beta", "alpha", "gamma_effect[x]", "alpha_effect[x]"], "map"]
    expected = highest(of, [2.9, 100, 245, 0.1, 30])[0]
    assert list(found) == pytest.approx(expected, rel=1e-4)
    row = sf.quantities(mode, at={"x": 5}).loc[5, "quantile(0.5)"]
    law = stats.weibull_min(
        expected[0] * np.exp(3.5 * expected[3]), expected[2] + 3.5 * expected[4], expected[1]
    )
    assert row["lower"] < row["map"] == pytest.approx(law.median(), rel=1e-4)


def test_what_needs_participants_or_failures_is_refused():
    with pytest.raises(ValueError, match="need hierarchical"):
        regression(formula="(celsius | supplier)")
    with pytest.raises(ValueError, match=r"Every value .* is right-censored"):
        regression(TEST.assign(failed=False))
    with pytest.raises(ValueError, match="at needs a result of regression"):
        sf.quantities(sf.fit(TEST["hours"], checks=False), at=IN_USE)


@pytest.mark.parametrize("coding", [(0, 1), (1, 0)])
def test_a_level_without_failures_has_no_maximum_likelihood(coding):
    table = TEST.assign(failed=TEST["failed"] & (TEST["supplier"] == "a"))
    with pytest.raises(ValueError, match=r"Nothing has failed at .* supplier b"):
        regression(table, priors=FLAT)
    with pm.Model():
        x = np.where(table["supplier"] == "a", *coding).astype(float)
        scale = pm.math.exp(pm.Flat("intercept", initval=7.0) + pm.Flat("effect") * x)
        how = {"observed": table["hours"], "event": table["failed"]}
        sf.ShiftedWeibull("hours", gamma=pm.HalfFlat("gamma"), beta=scale, alpha=0, **how)
        assert sf.summary(sf.find_map())["status"].iloc[0] in ("no_mode", "failed")


@pytest.mark.xdist_group("regression")
def test_the_failures_of_all_cells_add_up(saved_mode):
    table = sf.quantities(saved_mode, failures_within=500).xs("failures(500)", level="quantity")
    (shape, *coefficients), running = highest(height, [2.2, -6, 5, 0.5])[0], TEST[~TEST["failed"]]
    law = stats.weibull_min(shape, scale=np.exp(design(running) @ coefficients))
    total = table.loc["all"]
    assert total["map"] == pytest.approx(np.sum(1 - law.sf(3500) / law.sf(3000)), rel=1e-4)
    cells = table.drop("all").sum()
    assert cells["lower"] < total["lower"] < total["map"] < total["upper"] < cells["upper"]


def test_a_narrow_type_of_integer_does_not_overflow_in_a_formula():
    formula = terms.build("I(celsius**2)", None, narrow := TEST.astype({"celsius": "uint8"}))
    assert set(formula.matrix(narrow)[:, 1]) == {80**2, 110**2, 140**2}


def test_lots_of_lives_get_no_thresholds_unless_asked():
    model = sf.hierarchical(TEST, "hours", participant="celsius", event="failed", preset="lifetimes")
    assert not [rv.name for rv in model.free_RVs if "alpha" in rv.name]
