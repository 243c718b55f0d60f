"""Groups of many sizes in one batch, and large ones as a few weighted points."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import fit_each, frame_of, simulate, varied_samples

import shiftfit as sf
from shiftfit.compiled import condensing
from shiftfit.graphs import Ragged


@pytest.mark.parametrize("options", [{}, {"priors": "flat"}, {"contaminants": True}, {"resolution": 0.5}])
def test_a_groups_mode_does_not_depend_on_the_groups_beside_it(options):
    samples = varied_samples(12, seed=1)
    together = fit_each(samples, **options)
    for i in (0, 5, 11):
        alone = fit_each([samples[i]], **options)
        for column in ("map", "se", "lower", "status"):
            np.testing.assert_array_equal(alone[column].iloc[0], together[column].iloc[i])


@pytest.mark.parametrize("shape", [0.7, 2, 12])
def test_the_points_have_the_log_likelihood_of_the_values(shape):
    y = np.sort(simulate(5000, gamma=shape))
    points, weights = condensing.condensed(*(Ragged.of(each[None]) for each in (y, np.ones(len(y)))), y[1:2])
    assert len(points.values) < len(y) / 4
    for law in (
        stats.weibull_min(shape, 300, 100),
        stats.weibull_min(shape, y[0] - 1e-9, 90),
        stats.lognorm(0.5, 250, 150),
    ):
        assert weights.values @ law.logpdf(points.values) == pytest.approx(law.logpdf(y).sum(), abs=1e-5)


def test_a_large_censored_groups_mode_is_scipys():
    y, limit = simulate(4000), np.random.default_rng(1).uniform(280, 600, 4000)
    times, running = np.minimum(y, limit), y > limit

    def cost(point):
        law = stats.weibull_min(point[0], point[2], point[1])
        return -law.logpdf(times[~running]).sum() - law.logsf(times[running]).sum()

    expected = optimize.minimize(
        cost, [2, 100, 299], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-11}
    ).x
    np.testing.assert_allclose(
        sf.summary(sf.fit(times, censored=running, priors="flat"))["map"], expected, rtol=1e-6
    )


@pytest.mark.parametrize("method", ["map", "quadrature"])
def test_points_that_are_off_are_noticed_and_the_values_are_used(method, monkeypatch):
    def fitted():
        result = sf.fit(
            frame_of([simulate(400), simulate(30)]), "rt", by="group", method=method, random_seed=1
        )
        return sf.summary(result).select_dtypes(float)

    condensed = fitted()
    with monkeypatch.context() as patch:
        patch.setattr(condensing, "FEWEST", 10**9)
        exact = fitted()
    monkeypatch.setattr(condensing, "_SHARES", condensing._SHARES * 1.001)
    pd.testing.assert_frame_equal(fitted(), exact, check_exact=True)
    pd.testing.assert_frame_equal(condensed, exact, rtol=1e-5)
    assert not condensed.equals(exact)
