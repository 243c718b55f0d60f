"""Every family, with every way of observing a value."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from family_table import FAMILIES, every_family, in_scipy
from observing import KINDS, observe
from scipy import optimize
from support import few_or_many, fit_each, varied_samples

import shiftfit as sf
from shiftfit.graphs import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def log_likelihood(family, parameters, rows, window):
    law, exact = FAMILIES[family].scipy(*parameters), (rows["low"] == rows["high"]).values
    with np.errstate(all="ignore"):
        terms = np.where(exact, law.logpdf(rows["low"]), np.log(law.sf(rows["low"]) - law.sf(rows["high"])))
        total = terms.sum() - (len(rows) * np.log(np.diff(law.cdf(window))[0]) if window else 0)
    return total if np.isfinite(total) else -1e300


QUICK = [(family, "exact") for family in FAMILIES]
QUICK += [("weibull", "right"), ("weibull", "mixed"), ("weibull", "trimmed"), ("gamma", "right")]


def pairs(kinds):
    marked = [
        pytest.param(f, k, marks=[] if (f, k) in QUICK else pytest.mark.slow) for f in FAMILIES for k in kinds
    ]
    return pytest.mark.parametrize(("family", "kind"), marked)


@pairs(KINDS)
def test_modes_with_flat_priors_match_a_scipy_search(family, kind):
    trials, options = observe(family, kind, 3, 3000 if kind == "trimmed" else 250)
    table = sf.summary(sf.fit(trials, "rt", by="group", family=family, priors="flat", **options))
    assert (table["status"] == "ok").sum() >= 6
    for group, rows in trials.groupby("group"):
        found, truth = table.loc[group], np.array(list(FAMILIES[family].truth.values()))
        if found["status"].iloc[0] != "ok":
            continue
        best = optimize.minimize(
            lambda ratio, rows=rows, truth=truth: (
                -log_likelihood(family, ratio * truth, rows, options.get("within"))
            ),
            np.ones(3),
            method="Nelder-Mead",
            options={"xatol": 1e-5, "fatol": 1e-7, "maxfev": 1500},
        )
        lead = log_likelihood(family, found["map"].values, rows, options.get("within")) + best.fun
        print(f"{family} {kind}: ahead of SciPy by {lead:.2g}")
        assert lead > -1e-6
        # Trimming can leave two peaks, of which SciPy's search finds the nearer.
        assert (np.abs(found["map"] - best.x * truth) < 0.02 * found["se"]).all() or (
            kind == "trimmed" and lead > 1e-3
        )


@pytest.mark.slow
@every_family
@pytest.mark.parametrize("kind", [*KINDS, "contaminated"])
def test_intervals_are_honest(family, kind):
    counts = {("weibull", "exact"): 1500, ("wald", "mixed"): 600}
    count = counts.get((family, kind), 60 if kind == "trimmed" else 200)
    trials, options = observe(family, kind, count, 80)
    how = {"method": "quadrature", "draws": 0}
    result = sf.fit(
        trials, "rt", by="group", family=family, random_seed=1, progressbar=False, **how, **options
    )
    table, truth = sf.summary(result, ci_prob=0.9).unstack(), pd.Series(FAMILIES[family].truth)
    covered = ((table["eti90_lb"][truth.index] < truth) & (truth < table["eti90_ub"][truth.index])).mean()
    print(family, kind, covered.round(2).tolist(), table["status"].iloc[:, 0].value_counts().to_dict())
    assert not (table["status"] == "invalid").any(axis=None)
    if (family, kind) == ("wald", "mixed") and 0.8 <= covered["mu"] < 0.86:
        pytest.xfail(
            f"A known shortfall: mu is covered {covered['mu']:.0%}, as the data limit it little from above."
        )
    assert covered.min() >= 0.9 - 3 * np.sqrt(0.09 / len(table))  # three Monte Carlo errors


@every_family
def test_the_unit_changes_nothing_and_quantities_match_scipy(family):
    y = in_scipy(family).rvs(200, random_state=1)
    mode, moved = sf.fit(y, family=family), sf.fit(y / 1000, family=family)
    law = FAMILIES[family].scipy(*sf.summary(mode)["map"])
    expected = [law.mean(), law.std(), law.ppf(0.1), law.sf(500), law.pdf(500) / law.sf(500)]
    np.testing.assert_allclose(
        sf.quantities(mode, quantiles=0.1, survival=500, hazard=500)["map"], expected, rtol=1e-7
    )
    np.testing.assert_allclose(1000 * sf.quantities(moved, quantiles=0.1)["map"], expected[:3], rtol=1e-6)


@few_or_many(1500, 100_000)
def test_a_clear_peak_of_the_weibulls_default_priors_is_the_highest(count, monkeypatch):
    rng = np.random.default_rng(1)
    samples = varied_samples(count, seed=1, largest=200)
    # Some have two humps, and some no shift.
    samples[::2] = [y + rng.uniform(0, 300) * (rng.random(len(y)) < rng.random()) for y in samples[::2]]
    samples[::3] = [y - 300 for y in samples[::3]]
    quick = fit_each(samples, checks=False)
    monkeypatch.setattr("shiftfit.declarations.priors.FromPriors.has_single_peak", False)
    scanned = fit_each(samples, checks=False)
    print(quick["status"].iloc[:, 0].value_counts().to_dict())
    assert quick["status"].equals(scanned["status"])
    assert not ((quick["map"] - scanned["map"]).abs() > 0.01 * quick["se"]).any(axis=None)


def test_pymcs_own_exgaussian_is_recognised():
    y = in_scipy("exgaussian").rvs(200, random_state=1)
    with pm.Model():
        pm.ExGaussian("rt", sigma=pm.HalfFlat("sigma"), nu=pm.HalfFlat("nu"), mu=pm.Flat("mu"), observed=y)
        theirs = sf.find_map()
    ours = sf.fit(y, family="exgaussian", priors="flat")
    np.testing.assert_allclose(sf.quantities(theirs)["map"], sf.quantities(ours)["map"], rtol=1e-6)


def test_a_window_far_in_a_tail_gives_no_spurious_density():
    # As the Wald's mean goes to 0 its trimmed density is a difference of huge logs.
    mu, lam = np.meshgrid(np.geomspace(1e-14, 100, 40), np.geomspace(1e-40, 1e3, 40))
    dist = sf.ShiftedWald.dist(mu=mu, lam=lam, alpha=100, within=(370, 580))
    [found] = evaluate(pm.logp(dist, 450.0))
    assert found.max() < np.log(1 / 80)  # a falling density 80 past the window's start can be no higher
