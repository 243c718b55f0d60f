import arviz as az
import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from family_table import FAMILIES, in_scipy
from scipy import stats
from scipy.special import logsumexp
from support import cases, frame_of, model_of, reference_priors, simulate

import shiftfit as sf
from shiftfit.results import importance

QUADRATURE = {"method": "quadrature", "random_seed": 1, "progressbar": False}


@cases("leave_one_out")
@pytest.mark.parametrize("route", ["quadrature", "nuts", "sample", "vector"])
def test_leave_one_out_matches_exact_refits(case, route):
    y, priors = np.array(case["x"])[::-1], reference_priors(case)
    if route == "vector":
        with pm.Model():
            alpha = pm.Uniform("alpha", 0, 1, shape=2)[np.zeros(len(y), int)]
            sf.ShiftedWeibull(
                "rt",
                gamma=pm.LogNormal("gamma", np.log(2), 0.5),
                beta=pm.LogNormal("beta", np.log(0.3), 1),
                alpha=alpha,
                observed=y,
            )
            result = sf.sample(random_seed=1, quiet=True)
    elif route == "sample":
        result = sf.sample(model_of(y, **priors), random_seed=1, progressbar=False)
    else:
        result = sf.fit(y, priors=priors, method=route, draws=1000, random_seed=1)
    found = sf.loo(result)
    if route == "vector" and case["id"] == "early_minimum":  # only the shift is integrated out, and k says so
        assert found.pareto_k[-1] > 0.7
        assert found.warning
    else:
        assert found.elpd_i[-1] == pytest.approx(case["elpd_of_minimum"], abs=0.05)
        assert found.elpd == pytest.approx(case["elpd_loo"], abs=0.3)


def test_without_a_bound_loo_is_arvizs_own():
    y = in_scipy("exgaussian").rvs(60, random_state=1)
    result = sf.fit(y, family="exgaussian", **QUADRATURE)
    sigma, nu, mu = (result.posterior[name].values[..., None] for name in ("sigma", "nu", "mu"))
    data = az.from_dict(
        {"posterior": {"mu": mu}, "log_likelihood": {"y": stats.exponnorm.logpdf(y, nu / sigma, mu, sigma)}}
    )
    ours, theirs = sf.loo(result), az.loo(data, reff=1)
    np.testing.assert_allclose([ours.elpd, ours.se, ours.p], [theirs.elpd, theirs.se, theirs.p], rtol=1e-6)
    assert "elpd_loo" in str(ours)


@pytest.mark.parametrize("n", [800, pytest.param(20_000, marks=pytest.mark.slow)])
def test_compare_picks_the_generating_family(n):
    trials = frame_of([in_scipy(family).rvs(n, random_state=1) for family in FAMILIES])
    results = {
        family: sf.fit(trials, "rt", by="group", family=family, draws=200, **QUADRATURE)
        for family in FAMILIES
    }
    table = sf.compare(results, by_group=True)
    for group, family in enumerate(FAMILIES):
        row = table.loc[group, family]
        # The lognormal, Wald and gamma take many thousands of values to tell apart.
        assert row["rank"] == 0 or (n < 1000 and row["elpd_diff"] > -2 * row["dse"])
    np.testing.assert_allclose(
        sf.compare(results)["elpd"].sort_index(), table["elpd"].groupby("model").sum().sort_index()
    )


def test_results_of_different_data_and_modes_are_refused():
    y = simulate(40)
    base = sf.fit(y, **QUADRATURE)
    for other, message in [
        (sf.fit(y + 1, **QUADRATURE), "differ in their values"),
        (sf.fit(y, censored=y > 450, **QUADRATURE), "differ in their censoring"),
        (sf.fit(y), "not a mode"),
    ]:
        with pytest.raises(ValueError, match=message):
            sf.compare({"a": base, "b": other})


def test_pooled_and_grouped_fits_of_one_table_can_be_compared():
    trials = frame_of([simulate(60), simulate(60, alpha=450)]).sample(frac=1, random_state=1)
    table = sf.compare(
        {
            "pooled": sf.fit(trials, "rt", **QUADRATURE),
            "grouped": sf.fit(trials, "rt", by="group", **QUADRATURE),
        }
    )
    assert list(table.index) == ["grouped", "pooled"]


def test_a_posteriors_quantities_are_those_of_its_draws():
    result = sf.fit(simulate(40), **QUADRATURE)
    lives = stats.weibull_min.ppf(
        0.1, *(result.posterior[name].values.ravel() for name in ("gamma", "alpha", "beta"))
    )
    found = sf.quantities(result, quantiles=0.1, ci_prob=0.9).loc[
        "quantile(0.1)", ["eti90_lb", "median", "eti90_ub"]
    ]
    np.testing.assert_allclose(found, np.quantile(lives, [0.05, 0.5, 0.95]))


@pytest.mark.parametrize("draws", [100, 1000])
def test_the_smoothed_weights_are_arvizs(draws):
    rng = np.random.default_rng(0)
    logs = -(rng.standard_t(3, (60, draws)) ** 2) * rng.random((60, 1))
    logs[:5] = logs[:5].round(1)
    log_weights, k = array_stats.psislw(logs)
    expected = [logsumexp(log_weights + logs, axis=1), logsumexp(logs, axis=1, b=1 / draws), np.nan_to_num(k)]
    np.testing.assert_allclose(importance.scores(logs).T, expected, rtol=1e-9, atol=1e-12)
