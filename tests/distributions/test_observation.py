import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize, stats
from support import PARAMETERS, few_or_many, fit_each, flat_model, model_of, public, simulate

import shiftfit as sf
from shiftfit.graphs import evaluate

LAW = stats.weibull_min(2, 300, 100)


def dist(**how):
    return sf.ShiftedWeibull.dist(gamma=2, beta=100, alpha=300, **how)


def test_each_kind_of_observation_has_the_likelihood_of_its_definition():
    x = np.array([350.0, 400, 320, 360, 150])
    how = {
        "censored": ["none", "Right", "left", "interval", "none"],
        "interval_end": [np.nan, np.nan, np.nan, 390, np.nan],
    }
    genuine = np.array(
        [LAW.pdf(350), LAW.cdf(500) - LAW.cdf(400), LAW.cdf(320), LAW.cdf(390) - LAW.cdf(360), 0]
    ) / LAW.cdf(500)
    [found] = evaluate(pm.logp(dist(**how, within=(100, 500), contaminants=0.1), x))
    np.testing.assert_allclose(np.exp(found), 0.9 * genuine + 0.1 * np.array([1, 100, 220, 30, 1]) / 400)


def test_draws_are_trimmed_and_contaminated_like_the_data():
    draws = pm.draw(dist(within=(100, 420), contaminants=0.2, size=3000), random_seed=1, mode="FAST_COMPILE")
    assert (
        stats.kstest(draws, lambda x: 0.8 * LAW.cdf(x) / LAW.cdf(420) + 0.2 * (x - 100) / 320).pvalue > 0.001
    )


def test_the_alloy_has_its_published_estimates_and_errors_through_both_interfaces():
    alloy = public("data/lifetimes/alloy_t7987.csv")
    fitted = sf.fit(alloy, "value", censored="censored", priors="flat")
    for result in (fitted, sf.find_map(flat_model(alloy["value"], censored=alloy["censored"]))):
        expected = [[1.3202, 0.1565], [93.2642, 9.4082], [92.9928, 1.9516]]
        np.testing.assert_allclose(sf.summary(result)[["map", "se"]], expected, atol=2e-4)


def test_only_events_bound_the_shift():
    y = np.append(simulate(40), [50, 120])
    with_early = sf.summary(sf.fit(y, censored=y < 200))
    np.testing.assert_allclose(with_early["map"], sf.summary(sf.fit(y[:40]))["map"], rtol=1e-6)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"censored": [0, 2, 1]}, '"2" at position 1'),
        ({"censored": [0, np.nan, 1]}, '"nan" at position 1'),
        ({"censored": [True]}, "one entry for each"),
        ({"censored": ["none", "interval", "none"]}, "need interval_end"),
        ({"interval_end": [np.nan, 340, np.nan]}, "starts at 350 but ends at 340"),
        ({"within": (500, 200)}, "from low to high"),
    ],
)
def test_bad_descriptions_are_named_in_a_model_and_in_fit(how, message):
    for call in (model_of, sf.fit):
        with pytest.raises(ValueError, match=message):
            call(np.array([320.0, 350, 400]), **how)


def test_censored_values_alone_are_refused_without_proper_priors():
    for call in (flat_model, sf.fit):
        with pytest.raises(ValueError, match="Every value"):
            call(np.array([320.0, 350, 400]), censored=[True] * 3)


def test_values_outside_the_window_are_counted_by_fit_and_refused_by_a_model():
    y = simulate(200)
    with pytest.warns(UserWarning, match=f"{(y > 450).sum()} outside"):
        result = sf.fit(y, within=(None, 450))
    assert result.diagnostics["n_trimmed"] == (y > 450).sum()
    with pytest.raises(ValueError, match="outside the limits"):
        model_of(y, within=(None, 450))


def test_isolated_early_values_are_named_with_the_remedy():
    trials = pd.DataFrame({"rt": simulate(120), "who": np.repeat(["a", "b"], 60)}, index=range(1000, 1120))
    trials.loc[[1070, 1075], "rt"] = [5, 40]
    with pytest.warns(UserWarning, match="1 of 2 groups"):
        reasons = sf.summary(sf.fit(trials, "rt", by="who"))["reason"]
    assert set(reasons["a"]) == {""}
    assert "5 (row 1070) and 40 (row 1075)" in reasons["b"].iloc[0]
    with pytest.warns(UserWarning, match=r"5 \(row 10\).*contaminants"):
        sf.find_map(model_of(trials["rt"][60:]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@few_or_many(6, 60)
def test_fast_guesses_do_not_move_the_shift_of_a_contaminated_fit(count):
    clean = list(simulate((count, 200), 1.7, 200, seed=count))
    dirty = [np.append(y, np.random.default_rng(i).uniform(5, 200, 4)) for i, y in enumerate(clean)]
    for method, estimate in (("map", "map"), ("nuts", "median")):
        expected = fit_each(clean, method=method, random_seed=1)[estimate]
        found = fit_each(dirty, method=method, contaminants=True, random_seed=1)
        moved = (found[estimate, "alpha"] - expected["alpha"]).abs() / expected["beta"]
        print(
            method,
            f"largest move {moved.max():.3f}, mean {moved.mean():.3f}",
            found["status", "alpha"].value_counts().to_dict(),
        )
        # In a rare clean sample the first values straggle, and cannot be told from guesses.
        print(f"{(moved < 0.1).sum()} of {count} moved less than 0.1")
        assert (moved < 0.1).mean() >= 0.95


@few_or_many(2, 40)
def test_no_start_finds_a_higher_contaminated_peak(count):
    priors = {"gamma": "Uniform(1, 10)", "beta": "HalfFlat()", "alpha": "Flat()"}
    rng = np.random.default_rng(count)
    samples = [
        np.append(simulate(n, seed=n), rng.uniform(0, 330, n // 10)) for n in rng.integers(30, 400, count)
    ]
    table = fit_each(samples, priors=priors, contaminants=0.1)["map"][PARAMETERS]
    for y, found in zip(samples, table.values, strict=True):

        def loss(p, y=y):
            return -np.log(0.9 * stats.weibull_min.pdf(y, p[0], p[2], p[1]) + 0.1 / np.ptp(y)).sum()

        starts = [[2, y.mean() - shift + 10, shift] for shift in (0, 200, 280, 295, 305, 315, 325)]
        best = min(
            optimize.minimize(loss, s, method="Nelder-Mead", bounds=[(1, 10), (1, None), (None, None)]).fun
            for s in starts
        )
        assert loss(found - [0, 0, 1e-9]) < best + 1e-5


def test_staggered_censoring_matches_scipy():
    life, stop = simulate(120), simulate(120, beta=130, seed=1).round(-1)
    y, running = np.minimum(life, stop), life > stop
    shape, shift, scale = stats.weibull_min.fit(
        stats.CensoredData.right_censored(y, running), 2, loc=295, scale=100
    )
    np.testing.assert_allclose(
        sf.summary(sf.fit(y, censored=running, priors="flat"))["map"], [shape, scale, shift], rtol=1e-4
    )
