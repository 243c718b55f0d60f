"""Lives, forecasts, thresholds and systems, against SciPy. Data are simulated unless they are read from a file."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from lifetimes.fleets import TWO_PARAMETERS, fleet, log_likelihood, maximum_likelihood, two_causes
from scipy import integrate, optimize, stats
from support import few_or_many, frame_of, public

import shiftfit as sf

FLEET = fleet()
FAILED = (FLEET["state"] == "F").to_numpy()
AS_IT_COMES = {"event": "state", "counts": "units"}


def expected_failures(survival, ages, units, period):
    return np.sum(units * (1 - survival(ages + period) / survival(ages)))


def ratio_bounds(scale_at, chance):
    """Of a quantity of the fleet. `scale_at(shape, value)` is the scale that gives it a value."""
    given = FLEET["hours"], FAILED, FLEET["units"]
    top = maximum_likelihood(*given[:2], units=given[2])[1]

    def excess(value):
        found = optimize.minimize_scalar(
            lambda g: -log_likelihood(g, scale_at(g, value), *given), bounds=(0.5, 5)
        )
        return 2 * (top + found.fun) - stats.chi2(1).ppf(chance)

    return excess


def test_remaining_life_and_the_forecast_are_scipys():
    result = sf.fit(FLEET, "hours", **AS_IT_COMES, **TWO_PARAMETERS)
    shape, scale = maximum_likelihood(FLEET["hours"], FAILED, units=FLEET["units"])[0]
    law, running = stats.weibull_min(shape, scale=scale), FLEET[~FAILED]
    found = sf.quantities(result, remaining_at=[1000, 30_000], failures_within=300)["map"]
    for age, tolerance in ((1000, 1e-5), (30_000, 0.01)):
        left = integrate.quad(lambda t, age=age: np.exp(law.logsf(age + t) - law.logsf(age)), 0, np.inf)[0]
        assert found[f"mean_remaining({age})"] == pytest.approx(left, rel=tolerance)
    assert found["median_remaining(1000)"] == pytest.approx(law.isf(law.sf(1000) / 2) - 1000, rel=1e-5)
    expected = expected_failures(law.sf, running["hours"], running["units"], 300)
    assert found["failures(300)"] == pytest.approx(expected, rel=1e-5)


def test_one_sided_bounds_are_where_the_likelihood_ratio_says():
    result = sf.fit(FLEET, "hours", **AS_IT_COMES, **TWO_PARAMETERS)
    table = sf.quantities(result, survival=1000, failures_within=300, bounds="lower", ci_prob=0.95)
    ages, units = FLEET["hours"][~FAILED], FLEET["units"][~FAILED]

    def scale_of_forecast(shape, count):
        def excess(scale):
            return expected_failures(stats.weibull_min(shape, scale=scale).sf, ages, units, 300) - count

        return optimize.brentq(excess, 900, 1e6)

    for name, side, open_end, scale_at in (
        ("quantile(0.1)", "lower", np.inf, lambda shape, life: life / (-np.log(0.9)) ** (1 / shape)),
        ("survival(1000)", "lower", 1.0, lambda shape, share: 1000 / (-np.log(share)) ** (1 / shape)),
        ("failures(300)", "upper", 0.0, scale_of_forecast),
    ):
        row = table.loc[name]
        assert ratio_bounds(scale_at, 0.9)(row[side]) == pytest.approx(0, abs=0.06)
        assert row["upper" if side == "lower" else "lower"] == open_end


def test_many_distinct_ages_give_the_same_forecast_for_each_group():
    rng = np.random.default_rng(0)
    life, age = 3000 * rng.weibull(2, 3000), rng.uniform(0, 2000, 3000)
    table = pd.DataFrame(
        {"hours": np.minimum(life, age), "failed": life < age, "site": np.arange(3000) % 3 > 0}
    )
    result = sf.fit(table, "hours", by="site", event="failed", **TWO_PARAMETERS)
    for site, running in table[~table["failed"]].groupby("site"):
        shape, scale, _ = sf.summary(result).loc[site, "map"]
        expected = expected_failures(stats.weibull_min(shape, scale=scale).sf, running["hours"], 1, 100)
        row = sf.quantities(result, failures_within=100).loc[site, "failures(100)"]
        assert row["map"] == pytest.approx(expected, rel=1e-4)
        assert 0.5 * expected < row["lower"] < expected < row["upper"] < 2 * expected


def weibayes(hours, units, shape, confidence):
    """The scale at which all would survive with the probability 1 - confidence."""
    return (np.sum(units * hours**shape) / -np.log1p(-confidence)) ** (1 / shape)


RUNNING = pd.DataFrame({"hours": [800.0, 1500], "units": [12, 5], "state": "S"})


@pytest.mark.parametrize("shape", [0.7, 3])
def test_no_failures_and_a_fixed_shape_give_the_classical_bound(shape):
    how = AS_IT_COMES | {"preset": "lifetimes", "priors": {"gamma": shape}, "random_seed": 1}
    scale = weibayes(RUNNING["hours"], RUNNING["units"], shape, 0.9)
    for method, low, tolerance in (("map", "lower", 0.02), ("quadrature", "lower90", 0.05)):
        result = sf.fit(RUNNING, "hours", method=method, **how)
        row = sf.quantities(result, bounds="lower", ci_prob=0.9).loc["quantile(0.1)"]
        assert row[low] == pytest.approx(scale * (-np.log(0.9)) ** (1 / shape), rel=tolerance)
        assert row.drop(low).isin([np.nan, np.inf]).all()
        table = sf.summary(result, ci_prob=0.8)
        assert set(table["status"]) == {"lower_bound"}
    assert list(table.loc["beta", ["eti80_lb", "eti80_ub"]]) == pytest.approx([scale, np.inf], rel=0.005)


def test_a_group_without_failures_is_bounded_beside_one_that_has_some():
    table = pd.concat([FLEET.assign(design="old"), RUNNING.assign(design="new")], ignore_index=True)
    how = AS_IT_COMES | {"preset": "lifetimes", "priors": {"gamma": 2}}
    both = sf.summary(sf.fit(table, "hours", by="design", **how), ci_prob=0.8)
    assert both.loc[("new", "beta"), "lower"] == pytest.approx(
        weibayes(RUNNING["hours"], RUNNING["units"], 2, 0.9), rel=0.03
    )
    pd.testing.assert_frame_equal(both.loc["old"], sf.summary(sf.fit(FLEET, "hours", **how), ci_prob=0.8))
    refused = sf.summary(sf.fit(table, "hours", by="design", **AS_IT_COMES)).loc["new"].iloc[0]
    assert refused["status"] == "invalid" and "fix the shape" in refused["reason"]


def test_no_failures_under_proper_priors_give_the_posterior_of_a_grid():
    with pm.Model():
        scale, shift = pm.LogNormal("beta", np.log(5000), 1), pm.Uniform("alpha", 0, 1000)
        sf.ShiftedWeibull(
            "hours", gamma=2, beta=scale, alpha=shift, observed=[1500.0], event=[False], counts=[17]
        )
        table = sf.summary(sf.sample(random_seed=1, quiet=True))
    scales, shifts = np.meshgrid(5000 * np.exp(np.linspace(-3, 6, 900)), np.linspace(2.5, 997.5, 200))
    weights = stats.norm.pdf(np.log(scales / 5000)) * np.exp(-17 * ((1500 - shifts) / scales) ** 2)
    expected = [np.average(each, weights=weights) for each in (scales, shifts)]
    rows = table.loc[["beta", "alpha"]]
    assert (abs(rows["mean"] - expected) < 4 * rows["mcse_mean"]).all()
    assert set(rows["status"]) == {"ok"} and "Nothing has failed" in rows["reason"].iloc[0]


@few_or_many(30, 500)
def test_a_threshold_is_seldom_found_where_there_is_none(count):
    rng = np.random.default_rng(13)
    for shape in (1, 2, 3.5, 6, 10, 20):
        verdicts = sf.compare_threshold(frame_of(100 * rng.weibull(shape, (count, 20))), "rt", by="group")[
            "verdict"
        ]
        print(shape, verdicts.value_counts(normalize=True).round(3).to_dict())
        assert np.mean(verdicts == "threshold") <= 0.1


def test_the_evidence_and_the_likelihood_ratio_are_those_of_a_grid():
    lives = 60 + 100 * np.random.default_rng(2).weibull(2, 50)
    priors = {"gamma": 2, "beta": "Uniform(20, 400)", "alpha": "Uniform(0, 200)"}
    [row] = sf.compare_threshold(lives, priors=priors).itertuples()
    scales, shifts = np.linspace(20, 400, 1500)[:, None], np.linspace(0, lives.min() - 1e-9, 1500)
    elapsed = lives[:, None] - shifts
    logs = np.log(2 * elapsed).sum(axis=0) - 100 * np.log(scales) - (elapsed**2).sum(axis=0) / scales**2
    marginal = np.exp(logs - logs.max()).sum(axis=0)
    assert row.evidence_ratio == pytest.approx(np.trapezoid(marginal, shifts) / 200 / marginal[0], rel=0.01)
    assert row.likelihood_ratio == pytest.approx(2 * (logs.max() - logs[:, 0].max()), abs=0.01)
    assert row.verdict == "threshold" and row.reason.startswith("There is a threshold")


def test_the_alloy_has_a_threshold():
    found = sf.compare_threshold(public("data/lifetimes/alloy_t7987.csv"), "value", censored="censored")
    assert list(found["verdict"]) == ["threshold"]


def test_each_cause_has_its_own_fit_and_the_system_lasts_until_the_first(tmp_path):
    table = two_causes()
    sf.fit(table, "hours", cause="mode", **TWO_PARAMETERS).to_netcdf(tmp_path / "saved.nc")
    result, laws = xr.load_datatree(tmp_path / "saved.nc"), []
    for cause in ("seal", "wear"):
        shape, scale = maximum_likelihood(table["hours"], table["mode"] == cause)[0]
        assert list(sf.summary(result).loc[cause, "map"]) == pytest.approx([shape, scale, 0], rel=1e-6)
        laws.append(stats.weibull_min(shape, scale=scale))

    def survival(hours):
        return laws[0].sf(hours) * laws[1].sf(hours)

    found = sf.quantities(result, survival=500, hazard=500, remaining_at=500, failures_within=100)
    survivors = table.loc[table["mode"] == "Suspended", "hours"]
    expected = {
        "survival(500)": survival(500),
        "hazard(500)": sum(law.pdf(500) / law.sf(500) for law in laws),
        "quantile(0.5)": optimize.brentq(lambda hours: survival(hours) - 0.5, 1, 2000),
        "mean": (mean := integrate.quad(survival, 0, 5000)[0]),
        "sd": (2 * integrate.quad(lambda t: t * survival(t), 0, 5000)[0] - mean**2) ** 0.5,
        "mean_remaining(500)": integrate.quad(survival, 500, 5000)[0] / survival(500),
        "failures(100)": expected_failures(survival, survivors, 1, 100),
    }
    assert found.loc["system", "map"][list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)
    of_wear = integrate.quad(lambda t: laws[1].pdf(t) * laws[0].sf(t), 900, 1000)[0] / survival(900)
    assert found.loc[("wear", "failures(100)"), "map"] == pytest.approx(len(survivors) * of_wear, rel=1e-4)


def test_with_one_failure_the_modes_bound_is_the_posteriors_and_a_mean_is_not_given():
    table = pd.DataFrame({"hours": [400.0, 1000], "state": ["F", "S"], "units": [1, 50]})
    how = AS_IT_COMES | {"preset": "lifetimes", "random_seed": 1}
    mode, posterior = (
        sf.quantities(sf.fit(table, "hours", method=method, **how), bounds="lower", ci_prob=0.9).loc[
            "quantile(0.1)"
        ]
        for method in ("map", "quadrature")
    )
    assert mode["lower"] == pytest.approx(posterior["lower90"], rel=0.07)
    assert np.isnan(posterior["mean"]) and np.isfinite(posterior["median"])
    assert np.isfinite(sf.compare_threshold(table, "hours", **AS_IT_COMES)["evidence_ratio"]).all()


@pytest.mark.slow
def test_a_systems_intervals_cover_its_true_reliability_and_b10():
    table = pd.concat([two_causes(60, seed).assign(plant=seed) for seed in range(400)], ignore_index=True)

    def survival(hours):
        return np.exp(-((hours / 2500) ** 0.8) - (hours / 800) ** 4)

    truths = {
        "survival(600)": survival(600),
        "quantile(0.1)": optimize.brentq(lambda t: survival(t) - 0.9, 1, 900),
    }
    for method, ends in (("map", ["lower", "upper"]), ("quadrature", ["eti90_lb", "eti90_ub"])):
        result = sf.fit(
            table,
            "hours",
            by="plant",
            cause="mode",
            preset="lifetimes",
            method=method,
            random_seed=1,
        )
        systems = sf.quantities(result, quantiles=0.1, survival=600, ci_prob=0.9).xs("system", level="mode")
        for name, truth in truths.items():
            low, high = systems.xs(name, level="quantity")[ends].to_numpy().T
            print(method, name, covered := np.mean((low < truth) & (truth < high)))
            assert covered >= 0.8


@pytest.mark.parametrize(
    ("causes", "options", "message"),
    [
        (["S", "W", "S"], {}, "could be a cause or a suspension"),
        (["left", "right", "none"], {}, "could be a cause or a suspension"),
        (["seal", None, "wear"], {"event": [True, True, False]}, "row 1 has nothing"),
        (["seal", "wear", ""], {"interval_end": [7, 6, np.nan]}, "time of each failure"),
    ],
)
def test_causes_that_cannot_be_told_apart_are_refused(causes, options, message):
    with pytest.raises(ValueError, match=message):
        sf.fit(pd.DataFrame({"hours": [5.0, 6, 8], "mode": causes}), "hours", cause="mode", **options)
