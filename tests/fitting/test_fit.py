import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import ROOT, fit_each, frame_of, model_of, simulate

import shiftfit as sf
from shiftfit._compat import llvm
from shiftfit.graphs import evaluate

METHODS = ["map", "quadrature", "nuts"]
SAMPLES = [simulate(n, seed=n) for n in (12, 40, 40 + 1, 200)]


def readme_priors():
    return {
        "gamma": pm.TruncatedNormal.dist(2, 0.5, lower=0),
        "beta": pm.HalfNormal.dist(300),
        "alpha": pm.Uniform.dist(0, 600),
    }


def test_fit_and_find_map_agree_on_modes_errors_and_statuses():
    samples = [*SAMPLES, simulate(60, gamma=0.6)]
    table = sf.summary(sf.fit(frame_of(samples), "rt", by="group", priors=readme_priors()))
    for group, y in enumerate(samples):
        pd.testing.assert_frame_equal(table.loc[group], sf.summary(sf.find_map(model_of(y))), rtol=1e-6)
    assert table.loc[4, "status"].iloc[0] == "at_minimum"


@given(
    unit=st.floats(-6, 6),
    method=st.sampled_from(METHODS[:2]),
    rounded=st.booleans(),
    preset=st.sampled_from([None, "response_times", "lifetimes"]),
)
def test_the_unit_changes_nothing_under_any_preset(unit, preset, method, rounded):
    y, scale = (np.round(SAMPLES[3] / 20) * 20).clip(320) if rounded else SAMPLES[1], 10**unit
    estimate = "map" if method == "map" else "median"
    gamma, beta, alpha = sf.summary(sf.fit(y * scale, method=method, preset=preset))[estimate]
    np.testing.assert_allclose(
        [gamma, beta / scale, alpha / scale],
        sf.summary(sf.fit(y, method=method, preset=preset))[estimate],
        rtol=1e-5,
    )


def test_a_fixed_shift_gives_the_two_parameter_fit():
    priors = {"gamma": pm.HalfFlat.dist(), "beta": pm.HalfFlat.dist(), "alpha": 300}
    np.testing.assert_allclose(
        sf.summary(sf.fit([303, 320, 370, 407], priors=priors))["map"], [0.96607, 49.330, 300], rtol=1e-5
    )


@pytest.mark.parametrize(
    "middle", [lambda y: y.mean(), lambda y: float(np.mean(y))], ids=["symbolic", "numeric"]
)
def test_a_declaration_may_scale_its_priors_by_each_group(middle):
    def declare(y):
        gamma, beta = pm.TruncatedNormal("gamma", 2, 0.5, lower=0), pm.HalfNormal("beta", middle(y) / 10)
        sf.ShiftedWeibull("rt", gamma=gamma, beta=beta, alpha=pm.Uniform("alpha", 0, 600), observed=y)

    for y, found in zip(SAMPLES, fit_each(SAMPLES, model=declare)["map"].values, strict=True):
        expected = sf.summary(sf.find_map(model_of(y, beta=pm.HalfNormal.dist(y.mean() / 10))))["map"]
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_declaration_that_changes_between_calls_is_not_served_stale():
    def declare(y):
        sf.ShiftedWeibull("rt", gamma=2, beta=pm.HalfFlat("beta"), alpha=shift, observed=y)

    for shift in (250.0, 280.0):
        found = sf.summary(sf.fit(SAMPLES[1], model=declare)).loc["beta", "map"]
        assert found == pytest.approx(np.sqrt(((SAMPLES[1] - shift) ** 2).mean()))


def test_new_data_and_new_settings_of_a_prior_compile_nothing(monkeypatch):
    sf.fit(SAMPLES[0], priors=readme_priors())
    monkeypatch.setattr(llvm, "address_of", lambda *_: pytest.fail("compiled again"))
    assert set(
        sf.summary(sf.fit(SAMPLES[3], priors=readme_priors() | {"beta": pm.HalfNormal.dist(77)}))["status"]
    ) == {"ok"}


def test_a_rounded_value_has_the_probability_of_its_interval():
    x, truth = np.array([10.0, 11, 14, 40]), stats.weibull_min(1.5, 10.2, 2)
    [found] = evaluate(pm.logp(sf.ShiftedWeibull.dist(gamma=1.5, beta=2, alpha=10.2, resolution=1), x))
    np.testing.assert_allclose(found, np.log(truth.sf(x - 0.5) - truth.sf(x + 0.5)))


@pytest.mark.parametrize("method", METHODS)
def test_a_tied_minimum_is_fitted_as_rounded_and_recorded(method):
    tied = np.round(simulate(80, gamma=1.3, beta=2, alpha=10.6)) / 2
    result = sf.fit(frame_of([SAMPLES[1], tied]), "rt", by="group", method=method, random_seed=1)
    np.testing.assert_equal(result.diagnostics["resolution"].values, [np.nan, 0.5])
    declared = sf.summary(sf.fit(tied, resolution=0.5, method=method, random_seed=1))
    estimate = "map" if method == "map" else "mean"
    np.testing.assert_allclose(
        sf.summary(result).loc[1, estimate], declared[estimate], rtol=0.02 if method == "nuts" else 1e-6
    )


@pytest.mark.parametrize("method", METHODS)
def test_bad_groups_are_invalid_with_a_reason_and_every_row_is_counted(method):
    samples = [
        SAMPLES[1],
        [400.0] * 5,
        [300, np.inf, 350],
        [np.nan],
        [*SAMPLES[0], np.nan],
        SAMPLES[1] / 1000,
        [1.0, 2],
    ]
    frame = frame_of(samples).replace({"group": {6: np.nan}})
    with pytest.warns(UserWarning, match="2 with a missing value, 2 with a missing label"):
        result = sf.fit(
            frame, "rt", by="group", model=ROOT / "models/normal_priors.py", method=method, random_seed=1
        )
    groups = result.diagnostics
    assert list(groups["status"].values == "invalid") == [False, True, True, True, False, True]
    for reason, words in zip(
        groups["reason"].values[[1, 2, 3, 5]],
        ["no spread", "position 46", "no values", "seconds"],
        strict=True,
    ):
        assert words in reason
    assert groups["n"].sum() + groups["n_missing"].sum() + result.attrs["n_missing_labels"] == len(frame)
    assert sf.summary(result).loc[1].select_dtypes(float).isna().all(axis=None)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("by", [None, "who", ["who", "alpha", "a/b"]])
def test_results_keep_the_users_labels_and_open_again_whole(method, by, tmp_path):
    frame = pd.DataFrame(
        {"who": ["é", "007"] * 40, "alpha": [True] * 40 + [False] * 40, "a/b": 1.5, "rt": simulate(80)}
    )
    result = sf.fit(frame, "rt", by=by, method=method, draws=100, random_seed=1)
    result.to_netcdf(tmp_path / "result.nc")
    opened = az.from_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(opened, result)
    table = sf.summary(opened)
    pd.testing.assert_frame_equal(table, sf.summary(result))
    assert "beta ~ exp(StudentT" in opened.attrs["priors"]
    if by:
        assert list(table.index.unique("who")) == ["007", "é"]
    assert len(az.summary(opened, kind="stats")) == len(table)


@pytest.mark.parametrize("method", METHODS)
def test_the_same_seed_gives_the_same_result_on_any_number_of_cores(method):
    one, three = (
        sf.fit(frame_of(SAMPLES), "rt", by="group", method=method, random_seed=5, cores=c) for c in (1, 3)
    )
    xr.testing.assert_identical(one, three)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "rtt"}, 'Did you mean "rt"'),
        ({"method": "mle"}, "method must be"),
        ({"priors": {"shape": 2}}, 'no parameter "shape"'),
        ({"priors": {"alpha": 5000}}, "fixed at 5000"),
        ({"priors": {"gamma": "__import__('os')"}}, "cannot be used"),
        ({"resolution": -1}, "above 0"),
        ({"method": "nuts", "draws": 10**9}, "over the limit"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sf.fit(frame_of(SAMPLES), **{"column": "rt"} | options)


def test_plot_groups_draws_each_groups_median_and_interval():
    result = sf.fit(frame_of(SAMPLES), "rt", by="group", method="quadrature")
    axes, rows = (
        sf.plot_groups(result).get_target("beta", {}),
        sf.summary(result).xs("beta", level="parameter"),
    )
    np.testing.assert_allclose(axes.lines[0].get_xdata(), rows["median"])
    np.testing.assert_allclose(
        [segment[:, 0] for segment in axes.collections[0].get_segments()], rows[["eti89_lb", "eti89_ub"]]
    )


def test_a_series_of_censoring_is_matched_by_its_index():
    trials = pd.DataFrame({"rt": np.minimum(SAMPLES[1], 420), "late": SAMPLES[1] > 420})
    shuffled = sf.fit(trials.sort_values("rt"), "rt", censored=trials["late"])
    np.testing.assert_allclose(
        sf.summary(shuffled)["map"], sf.summary(sf.fit(trials, "rt", censored="late"))["map"]
    )


def test_summary_refuses_a_mode_and_a_posterior_of_different_data():
    with pytest.raises(ValueError, match="different data"):
        sf.summary(sf.fit(SAMPLES[1]), sf.fit(2 * SAMPLES[1], method="quadrature"))
