"""Models with more than one shifted likelihood."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from support import simulate

import shiftfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::shiftfit.SamplingWarning")
GO, STOP = simulate(30, 2.5, 1, 1), 5 + np.random.default_rng(1).lognormal(0, 0.4, 40)
DRAWS = {"draws": 500, "tune": 300, "chains": 2, "cores": 1, "random_seed": 1, "quiet": True}
PULL = stats.norm(0.8, 0.05)  # a potential on the shift of "go"


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        alpha, mu = pm.Flat("alpha"), pm.Normal("mu")
        pm.Potential("pull", pm.logp(pm.Normal.dist(*PULL.args), alpha))
        pm.Normal("other", mu, observed=[0.1, -0.2])
        sf.ShiftedWeibull("go", gamma=2.5, beta=1, alpha=alpha, observed=GO)
        sf.ShiftedLogNormal("stop", mu=mu, sigma=0.4, alpha=pm.Normal("delay", 5, 1), observed=STOP)
    return model


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    """The mode and the posterior, reopened."""
    paths = [tmp_path_factory.mktemp("saved") / "result.nc" for _ in range(2)]
    sf.find_map(model).to_netcdf(paths[0])
    sf.sample(model, **DRAWS).to_netcdf(paths[1])
    yield [xr.load_datatree(path) for path in paths]
    plt.close("all")


def laws(result):
    alpha, mu, delay = (result["posterior"][name].values.reshape(-1, 1) for name in ("alpha", "mu", "delay"))
    return {"go": stats.weibull_min(2.5, alpha), "stop": stats.lognorm(0.4, delay, np.exp(mu))}


def assert_drawn(plots, mark, result):
    for name, law in laws(result).items():
        axes = plots.get_target(None, {"cell": name, "panel": "density"})
        [(at, density)] = [line.get_data() for line in axes.lines if line.get_label() == mark]
        assert axes.get_title("left") == axes.get_xlabel() == name
        np.testing.assert_allclose(density, np.median(law.pdf(at), axis=0), atol=1e-9)


def test_plot_fit_draws_each_with_its_own_family(saved):
    mode, posterior = saved
    assert_drawn(plots := sf.plot_fit(posterior, mode), "mode", mode)
    assert_drawn(plots, "median", posterior)
    assert sf.plot_fit(mode, cells="stop").viz["plot"].shape == (1, 2)


def test_plot_fit_draws_each_from_plain_pymc(model, saved):
    plain = xr.DataTree.from_dict({part: saved[1][part].dataset for part in ("posterior", "observed_data")})
    assert_drawn(sf.plot_fit(plain, model=model), "median", plain)


@pytest.mark.slow
def test_one_with_many_cells_does_not_crowd_out_another():
    with pm.Model():
        beta, person = pm.HalfNormal("beta", 2, shape=15), np.arange(len(GO)) % 15
        sf.ShiftedWeibull("go", gamma=2.5, beta=beta[person], alpha=1, observed=GO)
        sf.ShiftedWeibull("stop", gamma=2.5, beta=beta.mean(), alpha=5, observed=STOP)
        cells = sf.plot_fit(sf.find_map()).viz["plot"]["cell"].values
    assert list(cells) == [*(f"go, group {i}" for i in range(11)), "stop"]
    plt.close("all")


def test_quantities_are_those_of_each(saved):
    of_mode, of_posterior = map(sf.quantities, saved)
    for name, law in laws(saved[0]).items():
        assert of_mode.loc[(name, "mean"), "map"] == pytest.approx(law.mean().item())
        ends = np.quantile(laws(saved[1])[name].mean(), [0.055, 0.945])
        np.testing.assert_allclose(of_posterior.loc[(name, "mean"), ["eti89_lb", "eti89_ub"]], ends)
        np.testing.assert_allclose(of_mode.loc[(name, "mean"), ["lower", "upper"]], ends, atol=0.03)


def test_loo_scores_the_one_that_is_named_and_counts_a_potential(saved):
    shifts = np.linspace(0.3, 1.6, 5000)[:, None]
    each = stats.weibull_min.pdf(GO, 2.5, shifts)
    evidence = [(PULL.pdf(shifts[:, 0]) * np.delete(each, i, 1).prod(1)).sum() for i in [[], *range(len(GO))]]
    found, exact = sf.loo(saved[1], "go").elpd_i, np.log(evidence[0] / np.array(evidence[1:]))
    np.testing.assert_allclose(found, exact, atol=0.06)
    assert found[GO.argmin()] == pytest.approx(exact[GO.argmin()], abs=0.005)
    with pytest.raises(ValueError, match=r"go, stop\. Pick one with var_name="):
        sf.loo(saved[1])
    with pytest.raises(ValueError, match='"other" is not a shifted likelihood'):
        sf.loo(saved[1], "other")


@pytest.mark.slow
def test_loo_refuses_a_shift_that_two_share():
    with pm.Model():
        alpha = pm.Normal("alpha", 1, 1)
        for name, values in ("first", GO[:15]), ("second", GO[15:]):
            sf.ShiftedWeibull(name, gamma=2.5, beta=1, alpha=alpha, observed=values)
        posterior = sf.sample(**DRAWS)
    with pytest.raises(ValueError, match="no other likelihood shares"):
        sf.loo(posterior, "first")
