"""`fit` against independent computation."""

import numpy as np
import pymc as pm
import pytest
from oracles import PRIORS, grid_posterior, highest_peak, log_posterior
from scipy import stats
from support import (
    HARD_CASES,
    PARAMETERS,
    assert_matches_reference,
    cases,
    few_or_many,
    fit_each,
    public,
    reference_priors,
    rouder,
    simulate,
    varied_samples,
)

import shiftfit as sf


@cases("modes_with_flat_priors", lambda case: "mode" in case or "status" in case)
def test_modes_with_flat_priors_match_the_reference(case):
    censored = case.get("right_censored", [])
    y = np.array(case["x"] + censored)
    table = sf.summary(sf.fit(y, priors="flat", censored=np.arange(len(y)) >= len(case["x"])))
    assert_matches_reference(table, case, rtol=1e-3 if case["id"] == "rounded_int" else 1e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [("n2", "too few distinct"), ("constant", "no spread"), ("has_inf", "infinite value at position 40")],
)
def test_hopeless_samples_are_refused_with_the_cause(name, message):
    [case] = [case for case in HARD_CASES["modes_with_flat_priors"] if case["id"] == name]
    with pytest.raises(ValueError, match=message):
        sf.fit(np.array(case["x"], float), priors="flat")


def test_every_untied_rouder_cell_has_the_reference_status_and_mode():
    expected = (
        public("reference/rouder_cells_flat_priors.csv")
        .set_index(["participant", "digit"])
        .query("tied_at_minimum == 1")
    )
    found = (
        sf.summary(sf.fit(rouder(), "rt_ms", by=["participant", "digit"], priors="flat"))
        .unstack()
        .loc[expected.index]
    )
    assert list(found["status", "gamma"]) == list(expected["status"])
    known = expected["gamma"].notna()
    np.testing.assert_allclose(found["map"][PARAMETERS][known], expected[PARAMETERS][known], rtol=1e-5)


@few_or_many(25, 400)
@pytest.mark.parametrize("name", PRIORS)
def test_no_mode_is_beaten_by_a_profile_search(name, count):
    samples = varied_samples(count, seed=[count, len(name), ord(name[0])])
    table = fit_each(samples, priors=PRIORS[name].for_fit)
    for y, (gamma, beta, alpha), status in zip(
        samples, table["map"][PARAMETERS].values, table["status", "gamma"], strict=True
    ):
        best = highest_peak(y, PRIORS[name])
        if status in ("ok", "at_bound"):
            ours = log_posterior(y, PRIORS[name], gamma, beta, np.maximum(y.min() - alpha, 1e-300))
            assert ours > best - 1e-6
        else:
            assert best == -np.inf, status
    print(table["status", "gamma"].value_counts().to_dict())


def test_the_higher_of_two_interior_peaks_is_found():
    y = np.array(
        [337.33, 390.16, 346.16, 401.62, 419.28, 392.41, 413.17, 405.03, 353.15, 344.72, 339.57, 396.8]
    )
    y = np.append(y, [356.88, 373.35, 419.78, 405.97])
    gamma, beta, alpha = sf.summary(sf.fit(y, priors="flat"))["map"].values
    assert (
        log_posterior(y, PRIORS["flat"], gamma, beta, np.array(y.min() - alpha))
        > highest_peak(y, PRIORS["flat"]) - 1e-6
    )
    assert gamma > 3  # the lower peak is near 1.7


@few_or_many(4, 60)
@pytest.mark.parametrize("name", ["narrow", "interval", "normal", "conflicting"])
def test_quadrature_matches_a_grid_and_nuts_matches_quadrature(name, count):
    samples = varied_samples(count, seed=count, largest=200)
    if name == "interval":
        samples.append(np.array([350.0]))
    exact = fit_each(samples, priors=PRIORS[name].for_fit, method="quadrature")
    assert (exact["status"] == "ok").all(axis=None)
    worst = 0
    for y, (_, row) in zip(samples, exact.iterrows(), strict=True):
        mean, sd, median = grid_posterior(y, PRIORS[name], points=141 if count < 10 else 201)
        errors = (np.array([row["mean"][PARAMETERS], row["median"][PARAMETERS]], float) - [mean, median]) / sd
        worst = max(worst, np.abs(errors).max())
    sampled = fit_each(samples, priors=PRIORS[name].for_fit, method="nuts", random_seed=1)
    z = ((sampled["mean"] - exact["mean"]) / sampled["mcse_mean"]).values
    print(f"worst error {worst:.4f} sd; NUTS z: sd {z.std():.2f}, largest {np.abs(z).max():.1f}")
    assert worst < 0.01
    assert np.abs(z).max() < 4.5


@cases("posteriors")
def test_quadrature_matches_the_reference_posteriors(case):
    table = sf.summary(sf.fit(case["x"], priors=reference_priors(case), method="quadrature"))
    for statistic in case.keys() & {"mean", "sd", "median"}:
        for name in PARAMETERS:
            assert table.loc[name, statistic] == pytest.approx(
                case[statistic][name], abs=0.01 * case["sd"][name]
            )


@cases("leave_one_out")
def test_the_log_evidence_matches_the_reference(case):
    table = sf.summary(sf.fit(case["x"], priors=reference_priors(case), method="quadrature"))
    assert table["log_evidence"].iloc[0] == pytest.approx(case["log_evidence"], abs=0.002)


def test_one_free_parameter_gives_the_conjugate_posterior():
    y = simulate(5, gamma=1)
    result = sf.fit(
        y,
        priors={"gamma": 1, "beta": pm.InverseGamma.dist(3, 200), "alpha": 300},
        method="quadrature",
        draws=4000,
        random_seed=1,
    )
    truth, table = stats.invgamma(8, scale=200 + (y - 300).sum()), sf.summary(result, ci_prob=0.9)
    found = table.loc["beta", ["mean", "sd", "median", "eti90_lb", "eti90_ub"]].astype(float)
    np.testing.assert_allclose(found, [truth.mean(), truth.std(), *truth.ppf([0.5, 0.05, 0.95])], rtol=1e-3)
    draws = result.posterior["beta"].values.ravel()
    assert stats.kstest(draws, truth.cdf).pvalue > 0.001
    assert len(np.unique(draws)) > 0.99 * len(draws)
    assert list(table.loc[["gamma", "alpha"], "mean"]) == [1, 300]


@few_or_many(500, 3000)
@pytest.mark.parametrize("method", ["quadrature", "nuts"])
def test_simulation_based_calibration(method, count):
    count //= 5 if method == "nuts" else 1
    rng = np.random.default_rng(count)
    truth = {
        "gamma": rng.lognormal(1, 0.5, count),
        "beta": np.abs(rng.normal(0, 300, count)),
        "alpha": rng.normal(200, 40, count),
    }
    samples = [
        alpha + beta * rng.weibull(gamma, 12) for gamma, beta, alpha in zip(*truth.values(), strict=True)
    ]
    frame = {"group": np.repeat(np.arange(count), 12), "rt": np.concatenate(samples)}
    result = sf.fit(
        frame,
        "rt",
        by="group",
        priors=PRIORS["conflicting"].for_fit,
        method=method,
        random_seed=1,
        progressbar=False,
    )
    for name, values in truth.items():
        p = stats.kstest((result.posterior[name] < values).mean(["chain", "draw"]), "uniform").pvalue
        print(f"{name}: p = {p:.3f}")
        assert p > 0.003


@pytest.mark.parametrize("shape", [0.6, 5])
@pytest.mark.parametrize(("method", "estimate"), [("map", "map"), ("quadrature", "median")])
def test_the_default_priors_yield_to_a_thousand_values(shape, method, estimate):
    found = fit_each(list(simulate((20, 1000), shape)), method=method)[estimate, "gamma"]
    print(found.mean())
    assert found.mean() == pytest.approx(shape, rel=0.1)


@pytest.mark.parametrize(("n", "shape"), [(100_000, 2), (3000, 0.3)])
def test_quadrature_covers_huge_and_sharply_j_shaped_samples(n, shape):
    table = sf.summary(sf.fit(simulate(n, shape, alpha=0), method="quadrature", draws=0))
    assert set(table["status"]) == {"ok"}
    assert (np.abs(table["mean"] - [shape, 100, 0]) < 4 * table["sd"]).all()


@pytest.mark.parametrize("priors", ["flat", {"gamma": 1, "beta": "HalfFlat()", "alpha": "Uniform(0, 600)"}])
def test_an_improper_posterior_is_refused(priors):
    with pytest.raises(ValueError, match="improper"):
        sf.fit(simulate(50 if priors == "flat" else 1), priors=priors, method="quadrature")
