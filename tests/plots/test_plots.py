import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support import FIND_MAP_RETURNS_A_TREE

import shiftfit as sf
from shiftfit.plots import empirical
from shiftfit.results.fitted_laws import cells_of
from shiftfit.results.reader import Result

NAMES = {"k": "γ (shape)", "s": "β (scale)", "t0": "α (shift)"}
RT = 300 + 100 * np.random.default_rng(1).weibull(2, 40)
PEOPLE = [r"$\nope$", "a/b"]  # not mathtext, and not a path
TRUTH = {"gamma": 2.0, "beta": 100.0, "alpha": 300.0}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def declare(y):
    with pm.Model() as model:
        k, s = pm.TruncatedNormal("k", 2, 1, lower=0), pm.HalfNormal("s", 300)
        sf.ShiftedWeibull("rt", gamma=k, beta=s, alpha=pm.Uniform("t0", 0, 600), observed=y)
    return model


@pytest.fixture(scope="module")
def fitted():
    with declare(RT):
        return sf.sample(draws=500, chains=2, random_seed=1, progressbar=False), sf.find_map()


@pytest.fixture(scope="module")
def people():
    """A model with a vector shift and a fixed shape, and its draws from plain PyMC."""
    person = np.arange(len(RT)) % 2
    with pm.Model(coords={"person": PEOPLE}) as model:
        beta, alpha = pm.HalfNormal("beta", 300), pm.Uniform("alpha", 0, 600, dims="person")
        gamma = pm.Deterministic("gamma", pm.math.constant(2.0))
        sf.ShiftedWeibull(r"$\rt$", gamma=gamma, beta=beta, alpha=alpha[person], observed=RT)
        return pm.sample(100, tune=100, chains=2, random_seed=1, quiet=True), model


@pytest.fixture(scope="module")
def without_mode():
    """A prior that rises without end, on the model of `fitted`."""
    with declare(RT) as model:
        pm.Potential("pull", model["s"] ** 2)
        mode = sf.find_map()
    assert set(sf.summary(mode)["status"]) == {"no_mode"}
    return mode


def groups(count, method="quadrature", **options):
    """A result of many groups, each a little later than the last. The second has no spread, and fails."""
    group = np.repeat(np.arange(count), len(RT))
    rt = np.where(group == 1, 400, np.tile(RT, count) + group)
    trials = {"person": group // 2, "level": np.where(group % 2, "hard", "easy"), "rt": rt}
    return sf.fit(trials, "rt", by=["person", "level"], method=method, draws=50, random_seed=1, **options)


def drawn(axes, label):
    [line] = [line for line in axes.lines if line.get_label() == label]
    return np.asarray(line.get_data(), dtype=float)


def words(plots):
    figure = plots.get_viz("figure")
    figure.canvas.draw()  # fails on text that is parsed as a formula
    return [text.get_text() for text in figure.findobj(plt.Text)]


def expected_marks(posterior, mode, name):
    draws = posterior["posterior"][name].values
    return {"mode": mode["posterior"][name].item(), "median": np.median(draws), "mean": draws.mean()}


def scipy_law(result):
    k, s, t0 = (result["posterior"][name].values.reshape(-1, 1) for name in NAMES)
    return stats.weibull_min(k, t0, s)


def test_each_density_is_marked_at_the_mode_median_and_mean(fitted):
    plots = sf.plot_posterior(*fitted)
    assert isinstance(plots, az.PlotCollection)
    for name, label in NAMES.items():
        axes = plots.get_target(name, {})
        assert axes.get_xlabel() == label
        for mark, value in expected_marks(*fitted, name).items():
            assert drawn(axes, mark)[0] == pytest.approx(value)
        interval = plots.get_viz("credible_interval", name).get_xdata()
        assert interval == pytest.approx(np.quantile(fitted[0]["posterior"][name], [0.055, 0.945]))
    assert {"mode (MAP)", "median", "mean", "89% interval"} <= set(words(plots))


def test_every_panel_of_the_pair_plot_is_marked(fitted):
    grid = sf.plot_pair(*fitted, visuals={"divergence": True}).viz["plot"].values
    marks = [expected_marks(*fitted, name) for name in NAMES]
    for row, column in zip(*np.tril_indices(3), strict=True):
        for mark in marks[0]:
            x, y = drawn(grid[row, column], mark)
            assert x == pytest.approx(marks[column][mark])
            assert row == column or y == pytest.approx(marks[row][mark])
    assert [axes.get_xlabel() for axes in grid[-1]] == list(NAMES.values())
    assert [axes.get_ylabel() for axes in grid[1:, 0]] == list(NAMES.values())[1:]


@pytest.mark.parametrize("plot", ["plot_posterior", "plot_pair", "plot_fit"])
def test_a_missing_mode_is_named_and_not_marked(fitted, without_mode, plot):
    plots = getattr(sf, plot)(fitted[0], without_mode)
    assert any("no mode" in text for text in words(plots))
    assert "mode" not in [line.get_label() for axes in plots.get_viz("figure").axes for line in axes.lines]


def test_a_missing_mode_alone_shows_the_data(without_mode):
    plots = sf.plot_fit(without_mode)
    assert "n = 40\nno mode" in words(plots)
    heights, edges, _ = plots.viz["plot"].values[0, 0].patches[0].get_data()
    assert heights == pytest.approx(np.histogram(RT, edges, density=True)[0])


def test_the_density_and_its_band_are_those_of_scipy(fitted):
    axes = sf.plot_fit(*fitted, ci_prob=0.8).get_target(None, {"panel": "density"})
    x, y = drawn(axes, "mode")
    assert y == pytest.approx(scipy_law(fitted[1]).pdf(x)[0])
    x, y = drawn(axes, "median")
    low, median, high = np.quantile(scipy_law(fitted[0]).pdf(x), [0.1, 0.5, 0.9], axis=0)
    assert y == pytest.approx(median)
    outline = axes.collections[0].get_paths()[0].vertices
    assert np.sort(outline[outline[:, 0] == x[100], 1]) == pytest.approx([low[100], high[100]])


def test_sorted_values_stand_against_the_quantiles_of_scipy(fitted):
    x, y = drawn(sf.plot_fit(fitted[1]).viz["plot"].values[0, 1], "data")
    assert x == pytest.approx(scipy_law(fitted[1]).ppf((np.arange(40) + 0.5) / 40)[0])
    assert y == pytest.approx(np.sort(RT))


def test_an_outlier_is_reported_and_leaves_the_axes_to_the_rest():
    plots = sf.plot_fit(sf.find_map(declare(np.append(RT[1:], 4282))))
    density, quantiles = plots.viz["plot"].values[0]
    assert max(density.get_xlim()[1], quantiles.get_ylim()[1]) < 1.2 * RT.max()
    assert any("1 off the axis, up to 4282" in text for text in words(plots))
    assert drawn(quantiles, "off the axis").shape == (2, 1)


def test_a_pole_leaves_the_histogram_visible():
    mode = sf.find_map(declare(300 + 100 * np.random.default_rng(0).weibull(0.5, 40)))
    axes = sf.plot_fit(mode).viz["plot"].values[0, 0]
    assert axes.get_ylim()[1] < 3 * axes.patches[0].get_data().values.max() < drawn(axes, "mode")[1].max()


@pytest.mark.skipif(not FIND_MAP_RETURNS_A_TREE, reason="this PyMC returns a mode as a dictionary")
def test_results_of_plain_pymc_are_drawn_with_their_model(fitted):
    with declare(RT) as model:
        mode = pm.find_MAP(progressbar=False, return_inferencedata=True, jitter=False)
        posterior = pm.sample(100, tune=200, chains=1, random_seed=1, quiet=True, nuts_sampler="pymc")
        in_context = sf.plot_fit(posterior, mode)
    x, y = drawn(in_context.viz["plot"].values[0, 0], "mode")
    assert y == pytest.approx(scipy_law(mode).pdf(x)[0])
    assert "family_parameters" not in posterior.children
    axes = sf.plot_posterior(posterior, mode, model=model).get_target("t0", {})
    assert axes.get_xlabel() == "α (shift)"
    assert drawn(axes, "mode")[0] == pytest.approx(mode["posterior"]["t0"].item())
    assert "α (shift)" in words(sf.plot_pair(posterior, fitted[1]))
    with pytest.raises(ValueError, match="Pass model="):
        sf.plot_fit(posterior)
    with pytest.raises(ValueError, match="not those that the result was fitted to"):
        sf.plot_fit(posterior, model=declare(RT + 1))


def test_elements_get_panels_and_fixed_parameters_none(people):
    posterior, _ = people
    assert sf.plot_pair(posterior).viz["plot"].shape == (3, 3)
    assert f"α (shift)\n{PEOPLE[0]}" in words(sf.plot_pair(posterior))
    assert f"α (shift)\n{PEOPLE[0]}" in words(sf.plot_posterior(posterior))
    [axes] = sf.plot_posterior(posterior, var_names="alpha", coords={"person": "a/b"}).get_viz("figure").axes
    assert drawn(axes, "mean")[0] == pytest.approx(posterior["posterior"]["alpha"].values[..., 1].mean())


def test_each_cell_shows_its_own_values(people):
    posterior, model = people
    assert f"person {PEOPLE[0]}" in words(sf.plot_fit(posterior, model=model))
    [(_, axes)] = sf.plot_fit(posterior, cells="person a/b", model=model).viz["plot"].values
    assert drawn(axes, "data")[1] == pytest.approx(np.sort(RT[1::2]))


def test_many_groups_show_twelve_cells_and_say_so():
    plots = sf.plot_fit(groups(200), groups(200, "map"))
    assert plots.viz["plot"].shape == (12, 2)
    assert {"n = 40", "n = 40\nno posterior\nno mode"} <= set(words(plots))
    assert any("12 of 200 cells" in text for text in words(plots))


def test_many_groups_are_picked_by_their_columns():
    posterior, mode = groups(20), groups(20, "map")
    with pytest.raises(ValueError, match=r"20 groups.*coords=\{'person': 0, 'level': 'easy'\}"):
        sf.plot_pair(posterior)
    plots = sf.plot_posterior(posterior, mode, "beta", {"person": [0, 3], "level": "hard"})
    [axes] = plots.get_viz("figure").axes  # the other group failed
    assert axes.get_xlabel() == "β (scale)\nperson 3, level hard"
    assert drawn(axes, "mode")[0] == pytest.approx(mode["posterior"]["beta"].values[0, 0, 7])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda posterior, mode: sf.plot_posterior(mode), "A mode is one point"),
        (lambda posterior, mode: sf.plot_pair(mode), "A mode is one point"),
        (lambda posterior, mode: sf.plot_pair(posterior, posterior), "this one is a posterior"),
        (lambda posterior, mode: sf.plot_pair(posterior, var_names="k"), "two parameters"),
        (lambda posterior, mode: sf.plot_posterior(posterior, var_names="x"), "It has: k, s, t0"),
        (lambda posterior, mode: sf.plot_posterior(groups(4), coords={"person": 9}), "no label 9"),
        (lambda posterior, mode: sf.plot_fit(mode, posterior), "posterior first"),
        (lambda posterior, mode: sf.plot_fit(posterior, cells="x"), 'no cell "x"'),
        (lambda posterior, mode: sf.plot_fit(posterior, groups(2, "map")), "different data"),
        (lambda posterior, mode: sf.plot_fit(posterior, ci_prob=89), "between 0 and 1"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(fitted, call, message):
    with pytest.raises(ValueError, match=message):
        call(*fitted)


def test_trimming_and_contaminants_shape_the_curves():
    inside = RT[(RT > 320) & (RT < 480)]
    priors = TRUTH | {"beta": "Normal(100, 1e-6)"}
    [cell] = cells_of(Result(sf.fit(inside, priors=priors, within=(320, 480), contaminants=0.1)))
    kept, stray = stats.truncweibull_min(2, 0.2, 1.8, 300, 100), stats.uniform(320, 160)
    x = np.linspace(301, 499, 20)
    assert cell.density(x)[0] == pytest.approx(0.9 * kept.pdf(x) + 0.1 * stray.pdf(x))
    [found] = cell.quantile(np.array([0.01, 0.5, 0.99]))
    assert 0.9 * kept.cdf(found) + 0.1 * stray.cdf(found) == pytest.approx([0.01, 0.5, 0.99], abs=1e-3)


def test_right_censored_data_are_drawn_as_kaplan_and_meier_would():
    right = np.arange(len(RT)) % 3 == 0
    result = groups(2, "map", censored=np.tile(right, 2))
    plots = sf.plot_fit(result, cells="person 0, level easy")
    assert "n = 40: 26 events, 14 censored" in words(plots)
    x, y = drawn(plots.viz["plot"].values[0, 1], "data")
    cdf = stats.ecdf(stats.CensoredData.right_censored(RT, right)).cdf
    gamma, beta, alpha = (result["posterior"][name].values[0, 0, 0] for name in TRUTH)
    assert y == pytest.approx(np.sort(RT[~right]))
    middle = (cdf.evaluate(y) + cdf.evaluate(y - 1e-9)) / 2
    assert stats.weibull_min.cdf(x, gamma, alpha, beta) == pytest.approx(middle, abs=1e-6)


def test_intervals_share_their_mass_where_they_overlap():
    found = empirical.estimate(np.array([-np.inf, 1, 2, 5]), np.array([1, 3, 4, np.inf]))
    assert found.mass == pytest.approx([0.25, 0.5, 0.25])
    assert np.ravel(found.points()) == pytest.approx([2.5, 0.5])
    assert found.histogram(np.array([2, 2.5, 4])) == pytest.approx([0.5, 0.25 / 1.5])


def test_a_scale_that_spans_many_powers_of_ten_is_drawn_in_logs():
    y = np.r_[3.0, 40, 95, np.full(500, 100.0)]
    result = sf.fit(y, censored=y == 100, method="quadrature", random_seed=1)
    axes = sf.plot_posterior(result).get_target("beta", {})
    [median] = [line.get_xdata()[0] for line in axes.lines if line.get_label() == "median"]
    assert axes.get_xlabel() == "log₁₀ β (scale)"
    assert 10**median == pytest.approx(np.median(result.posterior["beta"]))
