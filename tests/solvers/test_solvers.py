"""The solvers on kernels written by hand, whose answers are known in closed form."""

import math

import numba
import numpy as np
import pytest
from scipy import special, stats

from shiftfit.compiled import layout
from shiftfit.solvers import (
    atlas,
    contaminated_mode,
    grid,
    highest,
    mixture,
    mode,
    nuts,
    quadrature,
    statistics,
)
from shiftfit.solvers.chart import Improper, find_chart, log_densities, scores_of

FREE = {"low": -np.inf, "high": np.inf, "start": 0.0, "anchor": np.nan, "spread": 1.0, "cutoff": -np.inf}
GAP = FREE | {"low": 0.0, "start": 0.5, "anchor": 10.0, "bounded": True}
MEAN, COVARIANCE = np.array([3.0, -200.0]), np.array([[4.0, 54.0], [54.0, 900.0]])
NORMAL = [*MEAN, *np.linalg.inv(COVARIANCE).ravel()]
kernel = numba.cfunc(layout.SIGNATURE, error_model="numpy")


@kernel
def normal(point, work, spans, out):
    """Work: the mean, then the precision."""
    x, y = point[0] - work[0], point[1] - work[1]
    out[1], out[2] = -work[2] * x - work[3] * y, -work[4] * x - work[5] * y
    out[0] = (out[1] * x + out[2] * y) / 2
    for i in range(4):
        out[3 + i] = -work[2 + i]


@kernel
def banana(point, work, spans, out):
    """Minus Rosenbrock's function, with its gradient alone."""
    x, y = point[0], point[1]
    out[0] = -((1 - x) ** 2) - 100 * (y - x * x) ** 2
    out[1], out[2] = 2 * (1 - x) + 400 * x * (y - x * x), -200 * (y - x * x)


@kernel
def ridge(point, work, spans, out):
    """gap ** a * exp(-b gap), times a standard normal about log(gap). Without its minimum a is 0."""
    gap, a = point[0], work[0] if point[4] < point[2] else 0.0
    off = point[1] - (math.log(gap) if gap > 0 else 0.0)
    out[0] = (a * math.log(gap) if a else 0.0) - work[1] * gap - off * off / 2
    out[1], out[2] = (a + off) / gap - work[1], -off


@kernel
def two_peaks(point, work, spans, out):
    """In the log of the gap: a bump at -1, and one of height `work[0]` at 3."""
    x = math.log(point[0])
    near, far = math.exp(-((x + 1) ** 2)), work[0] * math.exp(-((x - 3) ** 2))
    out[0] = math.log(near + far)
    out[1] = -2 * (near * (x + 1) + far * (x - 3)) / (near + far) / point[0]


@kernel
def about_a_shift(point, work, spans, out):
    """A parabola in the shift itself, whatever its anchor."""
    off = point[1] - point[0] - work[0]
    out[0], out[1] = -off * off / 2, off


@kernel
def tent(point, work, spans, out):
    """A standard normal about (1, 2), times exp(-work[2] |work[0] x + work[1] y|)."""
    across = work[0] * point[0] + work[1] * point[1]
    pull = math.copysign(work[2], across)
    out[0] = -((point[0] - 1) ** 2 + (point[1] - 2) ** 2) / 2 - pull * across
    out[1], out[2] = 1 - point[0] - pull * work[0], 2 - point[1] - pull * work[1]


@kernel
def islands(point, work, spans, out):
    """Unit normals about the origin and, `work[0]` times as high, about (30, -40)."""
    near, far = -(point[0] ** 2 + point[1] ** 2) / 2, -((point[0] - 30) ** 2 + (point[1] + 40) ** 2) / 2
    out[0] = np.logaddexp(near, far + math.log(work[0]))
    share = 1 - math.exp(near - out[0])
    out[1], out[2] = 30 * share - point[0], -40 * share - point[1]


@kernel
def level_ridge(point, work, spans, out):
    out[0] = -((point[0] + point[1] - 1) ** 2) / 2
    out[1] = out[2] = 1 - point[0] - point[1]


def problem(function, works, *parameters):
    records = np.zeros((len(works), len(parameters)), layout.PARAMETER)
    for i, fields in enumerate(parameters):
        for name, value in fields.items():
            records[name][:, i] = value
    work = layout.pack_work(list(np.array(works, float).T), [], len(works))[:2]
    return layout.Problem(function.address, function is normal, *work, records)


def modes(*arguments):
    found = mode.find_modes(problem(*arguments), mode.SCAN)
    return list(mode.STATUSES[found.status]), found.point, found.root


def test_a_normals_mode_and_covariance_are_found():
    statuses, [point], [root] = modes(normal, [NORMAL], FREE, FREE)
    assert statuses == ["ok"]
    np.testing.assert_allclose(point, MEAN)
    np.testing.assert_allclose(root.T @ root, COVARIANCE)


def test_a_limit_pins_one_parameter_and_leaves_the_other_its_conditional_mode():
    statuses, [point], [root] = modes(normal, [NORMAL], FREE | {"high": 1.0}, FREE)
    assert statuses == ["at_bound"]
    np.testing.assert_allclose(point, [1, -200 + 54 / 4 * (1 - 3)])
    np.testing.assert_allclose(root.T @ root, [[0, 0], [0, 900 - 54**2 / 4]])


def test_rosenbrocks_valley_is_followed_with_differences_for_a_hessian():
    statuses, [point], [root] = modes(banana, [[0]], FREE | {"start": -1.2}, FREE | {"start": 1.0})
    assert statuses == ["ok"]
    np.testing.assert_allclose(point, [1, 1], atol=1e-6)
    np.testing.assert_allclose(root.T @ root, np.linalg.inv([[802, -400], [-400, 200]]), rtol=1e-4)


def test_a_profile_tells_a_peak_from_a_pole_and_a_runaway():
    statuses, points, _ = modes(ridge, [[3, 2], [-0.5, 2], [1, 0]], GAP, FREE)
    assert statuses == ["ok", "at_minimum", "no_mode"]
    np.testing.assert_allclose(points[:2], [[1.5, np.log(1.5)], [0, 0]], atol=1e-7)


def test_the_higher_of_two_peaks_is_found_from_the_same_start():
    statuses, points, _ = modes(two_peaks, [[0.5], [2]], GAP)
    assert statuses == ["ok", "ok"]
    np.testing.assert_allclose(np.log(points[:, 0]), [-1, 3], atol=1e-5)


def test_with_contaminants_the_shift_may_pass_some_values():
    lifted = GAP | {"low": -np.inf, "anchor": 0.0, "bounded": False}
    limits = np.tile(np.arange(100.0), 2), np.array([0, 100, 200])
    found = contaminated_mode.find_modes(problem(about_a_shift, [[-3.0], [27.4]], lifted), 0, *limits)
    np.testing.assert_allclose(-found.point[:, 0], [-3, 27.4])


def test_quadrature_gives_a_gammas_moments_quantiles_and_evidence():
    skewed, truth = problem(ridge, [[3, 2]], GAP, FREE), stats.gamma(4, scale=0.5)
    integral = quadrature.integrate(skewed, chart := [find_chart(skewed)], np.transpose)
    gap, other = (dict(zip(statistics.NAMES, row, strict=True)) for row in integral.statistics)
    found = [gap[name] for name in ("mean", "sd", "median", "eti90_lb", "eti90_ub")]
    np.testing.assert_allclose(found, [truth.mean(), truth.std(), *truth.ppf([0.5, 0.05, 0.95])], atol=0.005)
    assert other["mean"] == pytest.approx(special.digamma(4) - np.log(2), abs=0.005)
    evidence = np.log(special.gamma(4) / 2**4 * np.sqrt(2 * np.pi))
    assert integral.log_evidence == pytest.approx(evidence, abs=0.001)
    assert quadrature.log_evidence(skewed, chart) == pytest.approx(evidence, abs=0.01)
    draws = quadrature.independent_draws(skewed, chart, integral, 1000, seed=1)
    assert stats.kstest(draws[:, 0], truth.cdf).pvalue > 0.001


def test_nuts_draws_from_a_correlated_normal():
    correlated = problem(normal, [NORMAL], FREE, FREE)
    options = {"draws": 2000, "tune": 200, "chains": 2, "seed": 1, "progress_bar": False}
    points, statistics = nuts.sample(correlated, find_chart(correlated), **options)
    draws = points[:, 200:].reshape(-1, 2)
    assert not statistics["diverging"][:, 200:].any()
    assert (np.abs(draws.mean(axis=0) - MEAN) < 0.1 * np.sqrt(np.diag(COVARIANCE))).all()
    np.testing.assert_allclose(np.cov(draws.T), COVARIANCE, rtol=0.15)


@pytest.mark.parametrize("work", [[1, 0], [-1.5, 2]], ids=["far out", "at the minimum"])
def test_an_improper_density_has_no_chart(work):
    assert isinstance(find_chart(problem(ridge, [work], GAP, FREE)), Improper)


def test_a_grid_is_in_terms_of_the_shift_and_is_empty_past_its_bound():
    [logs] = grid.log_densities(problem(ridge, [[3, 2]], GAP, FREE), np.array([[9.0, 1.0], [11.0, 0.0]]))
    np.testing.assert_allclose(logs, [-2 - 0.5, -np.inf])


def best(problem, starts=None):
    return highest.improve(problem, mode.find_modes(problem, mode.SCAN), starts)


def test_a_peak_on_a_kink_is_found_and_only_the_other_parameter_has_an_error():
    found = mode.find_modes(problem(tent, [[1, 0, 3], [1, 0, 0.4]], FREE | {"start": -2}, FREE), mode.SCAN)
    assert list(mode.STATUSES[found.status]) == ["ok", "ok"]
    np.testing.assert_allclose(
        found.point, [[0, 2], [0.6, 2]], atol=1e-7
    )  # a Laplace prior thresholds softly
    np.testing.assert_allclose(np.linalg.norm(found.root, axis=1), [[0, 1], [1, 1]], atol=1e-5)


def test_a_kink_across_the_axes_is_followed():
    found = best(problem(tent, [[1, 1, 5]], FREE | {"start": -9}, FREE))
    assert mode.STATUSES[found.status] == "ok"
    np.testing.assert_allclose(found.point, [[-0.5, 0.5]], atol=1e-3)  # the projection of (1, 2) on the kink


def test_a_level_ridge_is_a_failure_and_not_a_runaway():
    assert (
        mode.STATUSES[best(problem(level_ridge, [[0]], FREE | {"start": 3}, FREE | {"start": 3})).status]
        == "failed"
    )


STARTS = np.array([[[np.nan, np.nan], [28.0, -38.0]]])


def test_the_higher_of_two_peaks_is_the_mode():
    points = [best(problem(islands, [[height]], FREE, FREE), STARTS).point[0] for height in (0.9, 1.1)]
    np.testing.assert_allclose(points, [[0, 0], [30, -40]], atol=1e-6)


@pytest.mark.parametrize("by_mixture", [False, True])
def test_separate_peaks_get_their_own_weights(by_mixture):
    two = problem(islands, [[0.25]], FREE | {"start": 1}, FREE | {"start": 1})
    charts = (
        mixture.fit(two, [], *atlas.highest_peaks(two, STARTS))
        if by_mixture
        else atlas.find_atlas(two, *atlas.highest_peaks(two, STARTS))
    )
    integral = quadrature.integrate(two, charts, np.transpose)
    assert integral.log_evidence == pytest.approx(np.log(2 * np.pi * 1.25), abs=0.005)
    np.testing.assert_allclose(integral.statistics[:, 0], [6, -8], atol=0.1)
    draws = quadrature.independent_draws(two, charts, integral, 4000, seed=1)[:, 0]
    assert stats.kstest(draws, lambda x: 0.8 * stats.norm.cdf(x) + 0.2 * stats.norm.cdf(x, 30)).pvalue > 0.001


def test_a_chart_can_be_read_backwards():
    skewed, scores = problem(ridge, [[2.0, 1.5]], GAP, FREE), np.random.default_rng(0).normal(size=(50, 2))
    chart = find_chart(skewed)
    np.testing.assert_allclose(scores_of(chart, log_densities(skewed, chart, scores)[0]), scores, atol=1e-6)
    assert np.isnan(scores_of(chart, np.array([[-1.0, 0.0]]))).any()  # beyond a limit
