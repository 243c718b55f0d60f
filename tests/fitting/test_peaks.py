"""Kinks, second peaks and far origins, through the public calls. All data are simulated."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats
from support import fit_each, plain_mode, simulate

import shiftfit as sf
from shiftfit.fitting import statuses

QUIET = {"random_seed": 1, "progressbar": False}


def climb(log_density, start):
    options = {"maxfev": 20000, "xatol": 1e-7, "fatol": 1e-10}
    for _ in range(2):
        start = optimize.minimize(lambda p: -log_density(p), start, method="Nelder-Mead", options=options).x
    return start


def test_a_laplace_prior_has_its_mode_and_no_standard_error_on_its_kink():
    samples = 300 + 100 * np.random.default_rng(3).weibull(2, (8, 40))
    priors = {"gamma": "Laplace(2, 0.3)", "beta": "HalfNormal(300)", "alpha": "Uniform(0, 600)"}
    table = fit_each(samples, priors=priors)
    for y, (_, row) in zip(samples, table.iterrows(), strict=True):

        def height(p, y=y):
            return (
                stats.weibull_min.logpdf(y, p[0], p[2], p[1]).sum()
                - abs(p[0] - 2) / 0.3
                - (p[1] / 300) ** 2 / 2
            )

        right = climb(height, [2, 100, y.min() - 10])
        np.testing.assert_allclose(row["map"].to_numpy(float), right, rtol=1e-4)
        assert np.isnan(row["se", "gamma"]) == (abs(right[0] - 2) < 1e-5)
    assert table["se", "gamma"].isna().any() and (table["status"] == "ok").all(axis=None)
    assert table["lower"].notna().all(axis=None)


def test_a_kink_in_the_shifts_prior_is_not_taken_for_the_minimum():
    y = simulate(40)
    table = sf.summary(sf.fit(y, priors={"gamma": 2, "beta": "flat", "alpha": "Laplace(290, 0.5)"}))
    assert set(table["status"]) == {"ok"}
    np.testing.assert_allclose(table.loc[["beta", "alpha"], "map"], [np.sqrt(np.mean((y - 290) ** 2)), 290])


def test_a_triangular_prior_is_proper():
    y, shapes = simulate(60), np.linspace(1, 4, 3001)
    priors = {"gamma": "Triangular(lower=1, upper=4, c=1.72)", "beta": "Uniform(1, 300)", "alpha": 300}
    row = sf.summary(sf.fit(y, priors=priors, method="quadrature")).loc["gamma"]
    scales = np.linspace(50, 180, 261)[:, None]
    mass = np.exp(sum(stats.weibull_min.logpdf(each, shapes, 300, scales) for each in y) + 300).sum(axis=0)
    assert row["status"] == "ok"
    assert row["mean"] == pytest.approx(
        np.average(shapes, weights=mass * stats.triang.pdf(shapes, 0.24, 1, 3)), 1e-3
    )


def test_the_cusp_of_interval_censored_values_has_no_standard_error():
    y = np.floor(simulate(80, gamma=0.6, seed=5) / 20) * 20
    table = sf.summary(sf.fit(y, censored=["interval"] * 80, interval_end=y + 20, priors="flat"))

    def profile(shift):
        def height(p):
            return np.log(-np.diff(stats.weibull_min.sf([y, y + 20], p[0], shift, p[1]), axis=0)).sum()

        return height(climb(height, [0.6, 100]))

    assert profile(300) - 1e-3 > max(profile(299.9), profile(300.1))  # a smooth peak would not fall so fast
    assert table.loc["alpha", "map"] == pytest.approx(300)
    assert set(table["status"]) == {"at_minimum"}
    assert table["se"].isna().tolist() == [False, False, True]


def test_the_exgaussian_mode_is_the_highest_peak():
    rng = np.random.default_rng(0)
    samples = [np.repeat([400, 700], 30) + rng.normal(0, 30, 60) + rng.exponential(40, 60) for _ in range(4)]
    for y, found in zip(
        samples, fit_each(samples, family="exgaussian", priors="flat")["map"].values, strict=True
    ):

        def height(p, y=y):
            return stats.exponnorm.logpdf(y, p[1] / p[0], p[2], p[0]).sum()

        starts = (
            [0.08 * y.std(), 1.1 * y.std(), np.quantile(y, 0.05)],
            [0.9 * y.std(), 0.3 * y.std(), y.mean()],
        )
        peaks = [height(each) for each in (climb(height, start) for start in starts) if each[:2].min() > 1]
        corner = stats.expon.logpdf(y, y.min(), y.mean() - y.min()).sum()
        assert height(found) == pytest.approx(max(corner, *peaks), abs=0.01)


def test_times_since_1970_fit_like_any_others():
    y = 300 + 200 * np.random.default_rng(0).weibull(2, (50, 40))
    priors = {"gamma": "LogNormal(0.7, 0.3)", "beta": "HalfNormal(500)", "alpha": "Normal(min, 500)"}
    near, far = (
        fit_each(np.minimum(y, 520) + origin, censored=y.ravel() > 520, priors=priors)["map", "gamma"]
        for origin in (0, 1.7e12)
    )
    np.testing.assert_allclose(far, near, rtol=1e-3)


@pytest.mark.parametrize("method", ["quadrature", "nuts"])
def test_a_posterior_keeps_both_of_its_peaks(method):
    y = np.array([400.0, 430, 470, 520])

    def declare(y):
        alpha = pm.NormalMixture("alpha", w=[0.5, 0.5], mu=[200, 350], sigma=[3, 3])
        sf.ShiftedWeibull("rt", gamma=2, beta=pm.HalfNormal("beta", 300), alpha=alpha, observed=y)

    shifts, scales = np.linspace(180, 370, 761), np.linspace(1, 1500, 1500)[:, None]
    mass = np.prod([stats.weibull_min.pdf(each, 2, shifts, scales) for each in y], 0) * stats.norm.pdf(
        scales / 300
    )
    mass = mass.sum(axis=0) * (stats.norm.pdf(shifts, 200, 3) + stats.norm.pdf(shifts, 350, 3))
    result = sf.fit(y, model=declare, method=method, draws=4000, random_seed=1)
    assert set(sf.summary(result)["status"]) == {"ok"}
    assert (result["posterior"]["alpha"] < 275).mean() == pytest.approx(
        mass[:380].sum() / mass.sum(), abs=0.012
    )


def test_half_of_the_data_are_not_two_percent_of_contaminants():
    y = np.repeat([300, 800], 100) + 50 * np.random.default_rng(0).weibull(2, 200)
    priors = {"gamma": "InverseGamma(16, 32)", "beta": "Exponential(0.0025)", "alpha": "Normal(300, 1000)"}
    mode, posterior = (sf.fit(y, contaminants=0.02, priors=priors, method=m) for m in ("map", "quadrature"))
    row = sf.summary(mode, posterior).loc["alpha"]
    assert row["posterior_status"] == "ok"
    assert (row["map"], row["median"]) == pytest.approx(
        (y.min(), 300.7), abs=1
    )  # the second from a dense grid


@pytest.mark.slow
def test_a_large_model_is_unreliable_if_its_chains_miss_a_peak():
    y, person = simulate(24, alpha=400), np.repeat(range(6), 4)
    with pm.Model():
        beta = pm.NormalMixture("beta", [0.5, 0.5], mu=[90, 150], sigma=1, initval=90)
        sf.ShiftedWeibull(
            "rt", gamma=2, beta=beta, alpha=pm.Normal("alpha", 380, 50, shape=6)[person], observed=y
        )
        with pytest.warns(sf.SamplingWarning, match='another peak, where "beta" is 1(49|50)'):
            sf.sample(draws=300, chains=2, **QUIET)


def test_a_stuck_chain_is_named_and_more_draws_are_not_its_remedy():
    draws, calm = np.random.default_rng(0).normal(size=(4, 500)), np.zeros((4, 500), bool)
    for fault in (lambda each: each + 20, lambda each: each / 1000 + 1):
        stuck = np.vstack([draws[:2], fault(draws[2]), draws[3]])
        [reason] = statuses.of_chains({"alpha": stuck}, calm)["reason"]
        assert 'chain 2 is stuck apart from the others in "alpha"' in reason and "take more" not in reason
    [reason] = statuses.of_chains({"alpha": draws + np.array([[0], [0], [0.6], [0]])}, calm)["reason"]
    assert "take more draws" in reason


def test_an_unbounded_shift_in_seconds_is_sampled_and_not_crashed_on():
    person, ordered = np.repeat(range(6), 20), pm.distributions.transforms.ordered
    y = 0.3 + 0.01 * person + simulate(120, beta=0.002, alpha=0)
    with pm.Model(), pytest.warns(UserWarning):
        alpha = pm.Normal("alpha", np.linspace(0.5, 0.6, 6), 0.1, transform=ordered)
        sf.ShiftedWeibull("rt", gamma=3, beta=0.002, alpha=alpha[person], observed=y)
        draws = sf.sample(draws=200, chains=2, **QUIET)["posterior"]["alpha"]
    assert (draws.values[..., person] < y).all()


def test_plain_find_map_is_safe_on_the_model_of_the_readme():
    with pm.Model() as model:
        gamma, beta = pm.TruncatedNormal("gamma", 2, 0.5, lower=1), pm.HalfNormal("beta", 300)
        alpha = pm.Uniform("alpha", 0, 600)
        sf.ShiftedWeibull("rt", gamma=gamma, beta=beta, alpha=alpha, observed=pm.Data("y", simulate(60)))
    for seed, (n, shape) in enumerate([(60, 2), (60, 0.6), (10, 0.8), (200, 1), (5, 2), (30, 1.2)]):
        pm.set_data({"y": simulate(n, shape, seed=seed)}, model=model)
        np.testing.assert_allclose(plain_mode(model), sf.summary(sf.find_map(model))["map"], rtol=2e-3)


def test_a_second_hump_that_contaminants_explain_better_is_found():
    rng = np.random.default_rng(0)
    y = 300 + rng.normal(100, 20, 60) + (rng.random(60) < 0.25) * rng.uniform(50, 300)

    def log_density(point):
        gamma, beta, alpha, share = point
        if gamma < 1.2 or beta <= 0 or not 0 < share < 1:
            return -np.inf
        mixed = (1 - share) * stats.weibull_min.pdf(y, gamma, alpha, beta) + share / np.ptp(y)
        priors = (
            stats.norm.logpdf(gamma, 2, 3)
            + stats.norm.logpdf(beta, 0, 300)
            + stats.beta.logpdf(share, 1.5, 60)
        )
        return np.log(mixed).sum() + priors

    starts = [[shape, scale, 360, share] for shape, scale in ((1.3, 80), (3, 40)) for share in (0.02, 0.2)]
    expected = max((climb(log_density, start) for start in starts), key=log_density)
    priors = {
        "gamma": "TruncatedNormal(2, 3, lower=1.2)",
        "beta": "HalfNormal(300)",
        "alpha": "Uniform(0, 600)",
    }
    np.testing.assert_allclose(
        sf.summary(sf.fit(y, priors=priors, contaminants=True))["map"], expected, rtol=1e-4
    )


def test_a_cusp_between_two_nodes_of_the_scan_is_found():
    y = np.array([316, 316, 388, 416, 464, 480, 480.0])

    def log_density(point, alpha):
        law = stats.weibull_min(np.exp(point[0]), alpha, np.exp(point[1]))
        return (
            np.log(law.cdf(y + 2) - law.cdf(y - 2)).sum() + stats.norm.logpdf(point[0], 0.7, 0.5) - point[0]
        )

    shifts = [280, 290, 296, 302, 308, 312, 314, 315]
    heights = [log_density(climb(lambda p, a=a: log_density(p, a), [0, 4.5]), a) for a in shifts]
    priors = {"gamma": "LogNormal(0.7, 0.5)", "beta": "flat", "alpha": "Uniform(0, 600)"}
    table = sf.summary(sf.fit(y, priors=priors, resolution=4))
    assert shifts[np.argmax(heights)] == 314 == pytest.approx(table.loc["alpha", "map"], abs=1e-3)
    assert table["status"].iloc[0] == "at_minimum"
