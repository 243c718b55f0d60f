import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from support import ROOT, rouder

import shiftfit as sf
from shiftfit.declarations import choosing, terms

pytestmark = pytest.mark.filterwarnings("ignore::shiftfit.DataWarning")
BOTH = {"beta": "condition", "alpha": "condition"}
QUIET = {"random_seed": 1, "quiet": True}


def study(trials, people=20, on_scale=0.1, on_shift=0.0, seed=0):
    """A simulated study in seconds. The effects are those of "hard"; "easy" has their negatives."""
    rng = np.random.default_rng(seed)
    person, hard = (each.ravel() for each in np.mgrid[:people, :2, :trials][:2])
    gamma, beta, alpha = (
        rng.lognormal(np.log(1.8), 0.15, people),
        rng.lognormal(np.log(0.2), 0.25, people),
        rng.normal(0.35, 0.04, people),
    )
    sign = 2 * hard - 1
    rt = alpha[person] + on_shift * sign + beta[person] * np.exp(on_scale * sign) * rng.weibull(gamma[person])
    return pd.DataFrame(
        {"who": [f"p{i:02}" for i in person], "condition": np.where(hard, "hard", "easy"), "rt": rt}
    )


def truth_of(on_scale, on_shift):
    population = {"gamma_population": 1.8, "beta_population": 0.2, "alpha_population": 0.35}
    spread = {"gamma_sd": 0.15, "beta_sd": 0.25, "alpha_sd": 0.04}
    return pd.Series(
        population
        | spread
        | {"beta_effect[condition hard]": on_scale, "alpha_effect[condition hard]": on_shift}
    )


@pytest.fixture(scope="module")
def fitted():
    trials = study(60, on_scale=0, on_shift=0.03)
    model = sf.hierarchical(trials, "rt", participant="who", effects=BOTH)
    return trials, model, sf.sample(model, **QUIET)


@pytest.mark.xdist_group("fitted")
class TestAnEffectOnTheShift:
    def test_it_is_found_there_and_not_on_the_scale(self, fitted):
        table, truth = sf.summary(fitted[2]), truth_of(0, 0.03)
        assert set(table["status"]) == {"ok"}
        assert ((table["mean"] - truth).abs() / table["sd"]).max() < 3
        assert table.loc["alpha_effect[condition hard]", "eti89_lb"] > 0.02

    def test_every_cells_bound_holds_in_every_draw(self, fitted):
        trials, _, result = fitted
        highest = result.family_parameters["alpha"].max(["chain", "draw"]).to_series()
        lowest = trials.groupby(["who", "condition"])["rt"].min()
        assert list(highest.index) == [f"who {who}, condition {condition}" for who, condition in lowest.index]
        assert (highest.values < lowest.values).all()
        first = result.posterior["alpha"][..., 0] + result.posterior["alpha_effect"][..., 0]
        np.testing.assert_allclose(result.family_parameters["alpha"][..., 0], first)

    def test_loo_and_the_plots_work(self, fitted):
        trials, _, result = fitted
        pooled = sf.fit(trials, "rt", method="quadrature", random_seed=1)
        assert sf.compare({"hierarchical": result, "pooled": pooled}).index[0] == "hierarchical"
        medians = result.posterior["gamma"].median(["chain", "draw"])
        np.testing.assert_allclose(
            sf.plot_groups(result).get_target("gamma", {}).lines[0].get_xdata(), medians
        )
        alone, together = np.array(
            [line.get_ydata() for line in sf.plot_shrinkage(result).viz["plot"].values[0, 0].lines[:-1]]
        ).T
        np.testing.assert_allclose(together, medians)
        assert together.std() < alone.std()
        assert sf.plot_fit(result, cells="who p03, condition easy").viz["plot"].shape == (1, 2)

    def test_a_copy_of_the_model_predicts_the_same(self, fitted):
        _, model, result = fitted
        xr.testing.assert_identical(
            *(sf.predict(result, each, random_seed=1) for each in (model, model.copy()))
        )

    def test_a_new_participant_comes_from_the_population(self, fitted):
        _, model, result = fitted
        new = sf.predict(result, model, pd.DataFrame({"condition": ["hard", "easy"]}), random_seed=1)
        assert (new["alpha"][..., 0] - new["alpha"][..., 1]).mean() == pytest.approx(0.06, abs=0.01)
        fresh = study(1, people=3000, on_scale=0, on_shift=0.03, seed=5).query("condition == 'hard'")["rt"]
        assert stats.ks_2samp(new["rt"][..., 0].values.ravel(), fresh).statistic < 0.12
        with pytest.raises(ValueError, match="level 'odd'"):
            sf.predict(result, model, pd.DataFrame({"condition": ["odd"]}))


@pytest.mark.filterwarnings("ignore::shiftfit.SamplingWarning")
def test_compare_takes_a_hierarchy_and_a_fit_of_the_same_whole_milliseconds():
    trials = study(50, people=6, on_scale=0).round(3)
    for cell in (
        "who == 'p00'",
        "who == 'p01' and condition == 'hard'",
        "who == 'p02' and condition == 'easy'",
    ):
        lowest = trials.query(cell)["rt"].nsmallest(2)
        trials.loc[lowest.index, "rt"] = lowest.min()
    together = sf.sample(sf.hierarchical(trials, "rt", participant="who"), draws=300, chains=2, **QUIET)
    apart = sf.fit(trials, "rt", by=["who", "condition"], method="quadrature", random_seed=1)
    rounded = [set(trials.index[each.observations["resolution"].values > 0]) for each in (together, apart)]
    assert set() < rounded[0] != rounded[1]
    # Left as it is, each value that only one of them rounds would move the difference by log(0.001).
    assert sf.compare({"together": together, "apart": apart})["elpd_diff"].min() > -25
    with pytest.raises(ValueError, match="differ in their rounding"):
        sf.compare(
            {"together": together, "stated": sf.fit(trials, "rt", resolution=0.001, method="quadrature")}
        )


def test_the_guided_coordinates_leave_the_model_as_declared():
    trials = study(5, people=3)
    model = sf.hierarchical(trials, "rt", participant="who", effects=BOTH)
    point = (
        np.random.default_rng(1).normal(size=sum(value.size for value in model.initial_point().values())) / 2
    )
    names, sizes = zip(*((name, value.size) for name, value in model.initial_point().items()), strict=True)
    outputs = [
        *model.replace_rvs_by_values(model.free_RVs),
        model.logp(jacobian=True) - model.logp(jacobian=False),
        model.datalogp,
    ]
    function = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")
    shapes = [value.shape for value in model.initial_point().values()]

    def at(point):
        return function(
            {
                n: x.reshape(s)
                for n, x, s in zip(names, np.split(point, np.cumsum(sizes)[:-1]), shapes, strict=True)
            }
        )

    def flat(point):
        return np.hstack(at(point)[:-2])

    jacobian = [(flat(point + 1e-6 * step) - flat(point - 1e-6 * step)) / 2e-6 for step in np.eye(len(point))]
    assert at(point)[-2] == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-5)
    prior = pm.draw(
        [model["alpha"], model["alpha_population"], model["alpha_sd"]],
        400,
        random_seed=1,
        mode="FAST_COMPILE",
    )
    assert stats.kstest((prior[0][:, 0] - prior[1]) / prior[2], "norm").pvalue > 0.001


def awkward_study():
    """One person with one trial, an empty cell, an unused level, tied minima and both kinds of predictor."""
    trials = (
        study(8, people=6).round(3).query("not (who == 'p01' and condition == 'hard')").drop(range(1, 16))
    )
    trials.loc[trials.query("who == 'p02'")["rt"].nsmallest(3).index, "rt"] = 0.3
    trials["condition"] = pd.Categorical(trials["condition"], ["easy", "hard", "never"])
    return trials.assign(age=trials["who"].str[1:].astype(int) * 7.0 + 20, length=np.arange(len(trials)) % 5)


@pytest.mark.parametrize(
    "options",
    [
        {
            "effects": {
                "beta": "condition * center(length) + age + (condition | who)",
                "alpha": "length + age",
                "gamma": "C(length)",
            }
        },
        {"family": "lognormal", "effects": {"mu": "condition"}, "censored": "slow"},
        {"family": "wald", "within": (0.2, 0.8), "resolution": 0.001},
        {"family": "gamma", "contaminants": True},
        {
            "family": "exgaussian",
            "effects": {"mu": "(condition | who)"},
            "priors": {"sigma_sd": 0, "nu_sd": pm.Exponential.dist(3)},
        },
        {"priors": {"alpha_population": 0, "alpha_sd": 0}},
    ],
)
def test_awkward_designs_start_at_a_valid_point(options):
    trials = awkward_study().assign(slow=lambda trials: (trials["rt"] > 0.7) | (trials["who"] == "p05"))
    model = sf.hierarchical(trials, "rt", participant="who", **options)
    density = model.compile_logp(mode="FAST_COMPILE")
    start, rng = model.initial_point(), np.random.default_rng(1)
    for _ in range(5):
        assert np.isfinite(
            density({name: value + rng.uniform(-1, 1, value.shape) for name, value in start.items()})
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effects": {"scale": "condition"}}, 'no parameter "scale"'),
        ({"effects": {"beta": "conditon"}}, 'Did you mean "condition"'),
        ({"effects": {"beta": "rt ~ condition"}}, "right-hand side"),
        ({"effects": {"beta": "(age | who)"}}, "constant within each participant"),
        ({"effects": {"beta": "age + I(2 * age)"}}, "repeats earlier terms"),
        ({"priors": {"beta": 1}}, "beta_population"),
    ],
)
def test_bad_designs_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sf.hierarchical(awkward_study(), "rt", participant="who", **options)


def test_levels_are_deviations_that_sum_to_zero_even_when_unbalanced():
    frame = pd.DataFrame({"a": list("xxxyyzzzz") * 2, "b": [1] * 9 + [2] * 9, "c": np.arange(18.0) ** 2})
    main, _, slope, interaction = terms.build("a * C(b) + c", "who", frame).terms
    assert (main.labels, slope.labels, interaction.labels[0]) == (["a x", "a y", "a z"], ["c"], "a x:b 1")
    np.testing.assert_allclose(main.basis.sum(axis=0), 0, atol=1e-12)
    assert (main.basis.shape[1], interaction.basis.shape[1]) == (2, 2)


@pytest.mark.slow
def test_a_degenerate_joint_mode_is_reported():
    trials = study(4, people=5)
    assert set(sf.summary(sf.find_map(sf.hierarchical(trials, "rt", participant="who")))["status"]) == {
        "no_mode"
    }


@pytest.mark.slow
def test_the_plain_version_recovers_the_effect():
    trials = study(100, people=10)
    with pm.Model():
        choosing.load(ROOT / "models/hierarchical.py")(trials["rt"], trials["who"], trials["condition"])
        row = sf.summary(sf.sample(draws=400, chains=2, **QUIET)).loc["log_beta_effect[hard]"]
    assert row["mean"] == pytest.approx(0.1, abs=3 * row["sd"])


@pytest.mark.slow
def test_the_rouder_data_agree_with_an_independent_fit():
    trials = rouder().assign(rt=lambda trials: trials["rt_ms"] / 1000)
    table = sf.summary(
        sf.sample(
            sf.hierarchical(trials, "rt", participant="participant", effects={"beta": "C(distance)"}), **QUIET
        )
    )
    expected = pd.Series({"alpha_population": 0.369, "alpha_sd": 0.049, "gamma_population": 1.74})
    expected = pd.concat(
        [expected, pd.Series([0.118, -0.013, -0.105], [f"beta_effect[distance {i}]" for i in (1, 2, 3)])]
    )
    print(table.loc[expected.index, ["mean", "sd"]], table["r_hat"].max(), table["divergences"].max())
    assert set(table["status"]) == {"ok"}
    np.testing.assert_allclose(table.loc[expected.index, "mean"], expected, atol=0.002, rtol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("trials", [10, 100])
def test_simulated_studies_have_honest_intervals(trials):
    covered, divergent, truth = [], 0, truth_of(0.1, 0.01)
    for seed in range(8):
        model = sf.hierarchical(
            study(trials, on_shift=0.01, seed=seed), "rt", participant="who", effects=BOTH
        )
        table = sf.summary(sf.sample(model, draws=500, chains=2, **QUIET), ci_prob=0.9).loc[truth.index]
        covered.append((table["eti90_lb"] < truth) & (truth < table["eti90_ub"]))
        divergent += table["divergences"].iloc[0]
    print(
        f"coverage {np.mean(covered):.2f}; by parameter {np.mean(covered, axis=0)}; {divergent} divergences"
    )
    assert np.mean(covered) > 0.8


@pytest.mark.slow
def test_bambi_bounds_a_common_shift_itself_and_each_persons_by_the_recipe():
    bmb = pytest.importorskip("bambi")
    trials = study(40, people=4)
    person = pd.factorize(trials["who"], sort=True)[0]
    shape = bmb.Prior("InverseGamma", alpha=16, beta=32)

    def shift(name, dims):
        return sf.Shift(name, pm.Normal.dist(0.3, 0.1), below=trials["rt"], index=person, dims=dims)

    priors = {"gamma": shape, "alpha": {"who": bmb.Prior("Shift", dist=shift)}}
    model = bmb.Model(
        bmb.Formula("rt ~ condition", "alpha ~ 0 + who"), trials, family=sf.bambi_family(), priors=priors
    )
    draws = model.fit(300, chains=2, inference_method="nutpie", random_seed=1, progressbar=False).posterior
    assert (draws["alpha_who"].max(["chain", "draw"]).values < trials.groupby("who")["rt"].min().values).all()
    assert draws["condition"].mean() == pytest.approx(0.2, abs=3 * draws["condition"].std().item())
    for family, others in {
        "weibull": ["gamma"],
        "gamma": ["gamma"],
        "lognormal": ["sigma"],
        "wald": ["lam"],
    }.items():
        priors = dict.fromkeys(others, shape) | {"alpha": bmb.Prior("Normal", mu=1, sigma=1)}
        common = bmb.Model("rt ~ condition", trials, family=sf.bambi_family(family), priors=priors)
        common.build()
        assert np.isfinite(
            common.backend.model.compile_logp(mode="FAST_COMPILE")(common.backend.model.initial_point())
        )
