"""The one rule for ties. All data are simulated."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from support import fit_each, flat_model, frame_of, model_of, simulate

import shiftfit as sf
from shiftfit.data.ties import step_of
from shiftfit.graphs import evaluate

COARSE = np.ceil(simulate(60, gamma=1.2, beta=2, alpha=10))
PRIORS = {
    "gamma": pm.LogNormal.dist(0.5, 0.5),
    "beta": pm.HalfNormal.dist(5),
    "alpha": pm.Uniform.dist(0, 20),
}
seeds = st.integers(0, 1000)


@given(step=st.sampled_from([1, 0.001, 1e-4, 1 / 60, 5]), origin=st.floats(-100, 100), seed=seeds)
def test_the_step_of_rounded_data_is_found(step, origin, seed):
    values = np.random.default_rng(seed).integers(0, 2000, 30) * step + origin
    assert step_of(values) == pytest.approx(step, rel=1e-6)


@given(unit=st.sampled_from([1, 1e-3, 7.3]), seed=seeds)
@pytest.mark.parametrize(
    ("hertz", "both_ends"), [*((hertz, False) for hertz in (60, 64, 85, 120, 144)), (60, True), (75, True)]
)
def test_screen_frames_logged_in_whole_milliseconds_have_their_step(both_ends, hertz, unit, seed):
    frame, rng = 1000 / hertz, np.random.default_rng(seed)
    frames = np.round(simulate(200, 1.5, 150, 305, seed) / frame) * frame
    onset = rng.uniform(0, 1000, 200) * both_ends
    assert step_of((np.round(onset + frames) - np.round(onset)) * unit) == pytest.approx(
        frame * unit, rel=0.01
    )


def test_whole_milliseconds_are_not_taken_for_frames():
    rng = np.random.default_rng(1)
    samples = [300 + rng.choice([100, 1000]) * rng.weibull(2, rng.integers(15, 60)) for _ in range(3000)]
    assert np.mean([step_of(each.round()) != 1 for each in samples]) < 0.002


@given(seed=seeds)
def test_errors_of_arithmetic_hide_no_step(seed):
    rt, onset = (
        simulate(80, seed=seed).round() / 1000,
        np.random.default_rng(seed).uniform(0, 3600, 80).round(3),
    )
    for logged in (rt.astype(np.float32).astype(float), (onset + rt) - onset):
        assert step_of(logged) == pytest.approx(0.001, rel=1e-4)


@given(unit=st.floats(1e-6, 1e6))
@pytest.mark.parametrize(
    ("values", "step"),
    [([412, 412, 530], 2), ([300, 300, 500], 100), (np.repeat([400.5, 500.5, 600.5], [30, 40, 20]), 100)],
)
def test_a_step_from_few_distinct_values_follows_the_unit(values, step, unit):
    assert step_of(np.array(values) * unit) == pytest.approx(step * unit, rel=1e-6)


def test_a_group_is_not_changed_by_its_neighbour():
    inspected = np.repeat([100.0, 200, 300, 400, 500, 600], [40, 25, 15, 10, 6, 4])
    alone, beside = fit_each([inspected]), fit_each([inspected, [137.0, 251, 322, 408, 466]])
    assert alone["resolution", "gamma"][0] == 100
    pd.testing.assert_series_equal(beside.loc[0], alone.loc[0])


def test_a_declared_model_is_rounded_says_so_and_gives_plain_pymc_the_same_likelihood():
    with pytest.warns(sf.DataWarning, match="rounded to 1.*resolution=0"):
        model = flat_model(COARSE)
    table = sf.summary(sf.find_map(model))
    assert set(table["resolution"]) == {1}

    def log_likelihood(p):
        law = stats.weibull_min(p[0], p[2], p[1])
        return np.log(law.cdf(COARSE + 0.5) - law.cdf(COARSE - 0.5) + 1e-300).sum()

    best = optimize.minimize(lambda p: -log_likelihood(p), [1.5, 2, 10], method="Nelder-Mead", tol=1e-9)
    np.testing.assert_allclose(table["map"], best.x, rtol=1e-4)
    plain = model.compile_fn(model.datalogp, inputs=model.value_vars, mode="FAST_COMPILE")
    point = dict(zip([each.name for each in model.value_vars], np.log([1.5, 2, 1.25]), strict=True))
    assert plain(point) == pytest.approx(log_likelihood([1.5, 2, 11.5 - 1.25]))


@pytest.mark.filterwarnings("error::shiftfit.DataWarning")
def test_a_resolution_of_zero_turns_the_rule_off():
    y = np.append(whole := simulate(60).round(), whole.min())
    shape, shift, scale = stats.weibull_min.fit(y, 2, loc=290, scale=100)
    for result in (sf.find_map(flat_model(y, resolution=0)), sf.fit(y, priors="flat", resolution=0)):
        assert "resolution" not in sf.summary(result) and "resolution" not in result["observations"]
        np.testing.assert_allclose(sf.summary(result)["map"], [shape, scale, shift], rtol=1e-4)


@pytest.mark.slow
def test_a_collapse_onto_a_tied_minimum_is_reported_with_the_bar_off():
    with pytest.warns(sf.SamplingWarning, match="values tie"):
        result = sf.sample(
            model_of(COARSE, **PRIORS, resolution=0), draws=200, random_seed=1, progressbar=False
        )
    assert set(sf.summary(result)["status"]) == {"unreliable"}


@pytest.mark.filterwarnings("ignore::shiftfit.DataWarning")
def test_the_step_follows_set_data_and_observe():
    untied = simulate(60, gamma=1.5, beta=2, alpha=12)
    with pm.Model() as model:
        sf.ShiftedWeibull(
            "rt", gamma=1.5, beta=2, alpha=pm.Uniform("alpha", 0, 20), observed=pm.Data("y", COARSE)
        )
    for y, step in ((COARSE, 1), (COARSE / 2, 0.5), (untied, None)):
        pm.set_data({"y": y}, model=model)
        observed_anew = pm.observe(model_of(COARSE, **PRIORS), {"rt": y})
        for each in (model, observed_anew):
            assert sf.summary(sf.find_map(each)).iloc[0].get("resolution") == step


def test_each_shift_has_its_own_step_and_the_others_stay_exact():
    y, person = np.array([310.0, 310, 320, 350, 401.3, 422.9, 475.1]), np.array([0, 0, 0, 0, 1, 1, 1])
    with pm.Model() as model, pytest.warns(sf.DataWarning, match="1 of its 2 shifts"):
        alpha = pm.Uniform("alpha", 0, 600, shape=2)
        sf.ShiftedWeibull("rt", gamma=2, beta=100, alpha=alpha[person], observed=y)
    shifts = np.array([312.0, 380])  # the first is past its minimum, and inside that value's step
    law = stats.weibull_min(2, shifts[person], 100)
    [found] = evaluate(pm.logp(pm.do(model, {"alpha": shifts})["rt"], y))
    np.testing.assert_allclose(found, np.log(np.where(person, law.pdf(y), law.cdf(y + 5) - law.cdf(y - 5))))


@pytest.mark.filterwarnings("ignore::shiftfit.DataWarning")
def test_ties_are_found_inside_pymcs_wrapper_and_censored_ones_do_not_count():
    def declare(y):
        priors = {"gamma": pm.HalfFlat("gamma"), "beta": pm.HalfFlat("beta"), "alpha": pm.Flat("alpha")}
        pm.Censored("rt", sf.ShiftedWeibull.dist(**priors), lower=None, upper=450, observed=y)

    y = np.minimum(simulate(60), 450).round()
    samples = [y, np.append(y, y.min()), np.append(y, 451)]
    wrapped = fit_each(samples, model=declare)
    np.testing.assert_equal(wrapped["resolution", "gamma"].values, [np.nan, 1, np.nan])
    assert "451 at position 181, outside the limits of censoring" in wrapped["reason", "gamma"][2]
    stated = fit_each(samples[:2], priors="flat", censored=frame_of(samples[:2])["rt"].values == 450)
    np.testing.assert_allclose(wrapped["map"][:2], stated["map"], rtol=1e-6)
