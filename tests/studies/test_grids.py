import numpy as np
import paper
import pytest
from scipy import integrate, stats
from support import flat_model, model_of, simulate

import shiftfit as sf
from shiftfit.declarations import classes
from shiftfit.studies import surfaces

FOUR = np.array([303.0, 320, 370, 407])
BOX = {"gamma": (0.5, 4), "beta": (20, 200)}


def likelihood(gamma, beta, alpha, y=FOUR):
    return stats.weibull_min.pdf(y, *(np.asarray(each)[..., None] for each in (gamma, alpha, beta))).prod(
        axis=-1
    )


def assert_proportional(logs, expected, tolerance):
    np.testing.assert_allclose(np.exp(logs - logs.max()), expected / expected.max(), atol=tolerance)


def test_surfaces_with_a_fixed_shift_match_scipy():
    found = surfaces.surfaces(model_of(FOUR), None, {"alpha": 300}, BOX, 12)
    gamma, beta = np.meshgrid(found["gamma"], found["beta"], indexing="ij")
    prior = stats.norm.pdf(gamma, 2, 0.5) * stats.halfnorm.pdf(beta, scale=300)
    for name, expected in {
        "prior": prior,
        "likelihood": likelihood(gamma, beta, 300),
        "posterior": prior * likelihood(gamma, beta, 300),
    }.items():
        assert_proportional(found[name], expected, 1e-10)


def test_a_third_parameter_is_integrated_out():
    found = surfaces.surfaces(model_of(FOUR), ["gamma", "beta"], {}, BOX, 8)
    gamma, beta = np.meshgrid(found["gamma"], found["beta"], indexing="ij")
    expected, _ = integrate.quad_vec(
        lambda root: 2 * root * likelihood(gamma, beta, 303 - root**2), 1e-6, 303**0.5
    )
    assert_proportional(found["likelihood"], expected, 0.005)


def test_the_plot_marks_the_peak_of_the_four_trial_likelihood():
    [row] = sf.plot_surfaces(FOUR, "flat", fixed={"alpha": 300}, limits=BOX).viz["plot"].values
    np.testing.assert_allclose(row[1].lines[0].get_xydata()[0], [0.96607, 49.330], rtol=0.02)


def test_the_shift_can_be_an_axis_even_with_flat_priors():
    found = surfaces.surfaces(flat_model(y := simulate(50)), ["alpha", "gamma"], {"beta": 100}, {}, 20)
    alpha, gamma = np.meshgrid(found["alpha"], found["gamma"], indexing="ij")
    assert_proportional(found["posterior"], likelihood(gamma, 100, alpha, y), 1e-9)


def test_the_expected_posterior_is_the_average_of_normalised_posteriors():
    found = sf.expected_posterior(
        paper.LOW, 8, paper.interval_prior(), replications=5, points=9, random_seed=1
    )
    samples = classes.simulate("weibull", paper.LOW, (5, 8), np.random.default_rng(1))
    nodes = np.meshgrid(found["gamma"], found["beta"], found["alpha"], indexing="ij")
    expected = sum(each / each.sum() for each in (likelihood(*nodes, y) for y in samples)) / 5
    np.testing.assert_allclose(found["density"] / found["density"].sum(), expected, atol=1e-12)
    np.testing.assert_allclose(found["marks"].sel(mark="mean"), [(expected * axis).sum() for axis in nodes])
    marks = sf.plot_expected_posterior(found).viz["plot"].values[0, 0].lines
    assert list(marks[-1].get_xydata()[0]) == [1.5, 75]


def test_open_ended_priors_get_a_grid_around_the_posteriors():
    found = sf.expected_posterior(paper.LOW, 200, replications=30, points=20, random_seed=1)
    np.testing.assert_allclose(found["marks"].sel(mark="median"), [1.5, 75, 300], rtol=0.06)


def test_a_grid_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="GB"):
        sf.expected_posterior(paper.LOW, 8, points=5000)
