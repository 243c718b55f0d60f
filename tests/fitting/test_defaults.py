"""The default priors and the presets: right for anyone's times. docs/priors.md has the figures of `make validate`."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from family_table import FAMILIES
from scipy import optimize, special, stats
from support import PARAMETERS, few_or_many, fit_each, frame_of, lifetimes, public, simulate

import shiftfit as sf
from shiftfit.declarations import expressions
from shiftfit.graphs import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ENDS = {"quadrature": ("eti90_lb", "eti90_ub"), "map": ("lower", "upper")}
SHAPES = {"weibull": ["gamma"], "gamma": ["gamma"], "lognormal": ["sigma"], "wald": ["lam"]}
# None of these populations had a part in choosing the priors. In the first of each pair the shape must be covered.
POPULATIONS = {
    "weibull": (
        [(0.5, 100, 0), (1, 100, 0), (2, 100, 0), (0.7, 100, 300), (2, 100, 300), (4, 100, 300)],
        [(4, 100, 0), (10, 100, 0), (25, 100, 0), (0.5, 100, 300), (10, 100, 300), (25, 100, 300)],
    ),
    "gamma": (
        [(0.5, 100, 0), (4, 100, 0), (0.7, 100, 300), (12, 100, 300)],
        [(400, 1, 0), (0.3, 100, 300), (100, 2, 300)],
    ),
    "lognormal": (
        [(4.6, 2, 0), (4.6, 0.5, 0), (4.6, 1.5, 300), (4.6, 0.3, 300)],
        [(4.6, 0.05, 0), (4.6, 2.5, 300), (4.6, 0.1, 300)],
    ),
    "wald": (
        [(100, 25, 0), (100, 400, 0), (100, 50, 300), (100, 1200, 300)],
        [(100, 40000, 0), (100, 10, 300), (100, 10000, 300)],
    ),
    "exgaussian": ([(15, 100, 100), (40, 100, 300), (80, 60, 600)], [(4, 100, 300), (100, 20, 1000)]),
}


def draw(family, truth, count, n):
    rng = np.random.default_rng([count, n, *np.int64(np.array(truth) * 100)])
    return FAMILIES[family].scipy(*truth).rvs((count, n), random_state=rng)


def coverage(family, truth, n, count=200, **options):
    """Of each parameter, B10 and B1 by both methods, with the lowest life and the share that `check` flags."""
    frame, law, rows = frame_of(draw(family, truth, count, n)), FAMILIES[family].scipy(*truth), {}
    true = dict(zip(FAMILIES[family].truth, truth, strict=True))
    true |= {f"quantile({p})": law.ppf(p) for p in (0.1, 0.01)}
    for method, (low, high) in ENDS.items():
        result = sf.fit(
            frame, "rt", by="group", family=family, method=method, random_seed=1, progressbar=False, **options
        )
        table, lives = (
            sf.summary(result, ci_prob=0.9),
            sf.quantities(result, quantiles=[0.1, 0.01], ci_prob=0.9),
        )
        assert table["status"].isin(["ok", "at_bound", "at_minimum"]).mean() >= 0.99
        ends = pd.concat([table[[low, high]].unstack(), lives[[low, high]].unstack()], axis=1)
        rows[method] = {
            name: ((ends[low, name] <= x) & (x <= ends[high, name])).mean() for name, x in true.items()
        }
        rows[method] |= {
            "least life": ends[low, "quantile(0.1)"].min(),
            "flagged": (table["check"] != "ok").mean(),
        }
    print(family, options, truth, n, *([round(float(x), 3) for x in row.values()] for row in rows.values()))
    return pd.DataFrame(rows)


def assert_the_modes_interval_is_as_good(covered, truth, may_fall_short=False):
    # An equal-tailed interval never holds a true shift of 0, and a mode's may.
    compared = covered.drop(["least life", "flagged", *["alpha"] * (truth[2] == 0)])
    gaps = compared["map"] - compared["quadrature"]
    if may_fall_short and gaps.abs().max() > 0.0501:
        pytest.xfail(f"The two cover more than 5 points apart: {gaps.round(3).to_dict()}")
    assert gaps.abs().max() <= 0.0501


def cells(family):
    for judges_shape, truths in zip((True, False), POPULATIONS[family], strict=True):
        for truth in truths:
            for n in (10, 50, 200):
                quick = family == "weibull" and n == 50 and truth in ((0.5, 100, 0), (10, 100, 0))
                yield pytest.param(family, truth, n, judges_shape, marks=[] if quick else pytest.mark.slow)


@pytest.mark.parametrize(
    ("family", "truth", "n", "judges_shape"), [c for f in POPULATIONS for c in cells(f)], ids=str
)
def test_default_intervals_hold_the_shape_and_the_b10_life(family, truth, n, judges_shape):
    covered = coverage(family, truth, n)
    assert not judges_shape or covered.loc[SHAPES.get(family, ["sigma", "nu"])].min(axis=None) >= 0.8
    assert covered.loc["quantile(0.1)"].min() >= 0.7
    assert covered.loc["least life"].min() >= 0
    # A known shortfall, in docs/priors.md: where the data hardly limit a parameter.
    is_vague = truth in ((100, 25, 0), (100, 10, 300), (100, 20, 1000)) or (n == 10 and not judges_shape)
    assert_the_modes_interval_is_as_good(covered, truth, may_fall_short=is_vague)


@pytest.mark.parametrize("n", [10, *(pytest.param(n, marks=pytest.mark.slow) for n in (50, 200))])
@pytest.mark.parametrize(
    "shape", [25, *(pytest.param(s, marks=pytest.mark.slow) for s in (0.5, 1, 2, 4, 10))]
)
def test_lifetimes_without_a_threshold_are_covered_at_any_shape(shape, n):
    covered = coverage("weibull", (shape, 100, 0), n, preset="lifetimes")
    assert covered.loc[["gamma", "quantile(0.1)", "quantile(0.01)"]].min(axis=None) >= 0.78
    assert_the_modes_interval_is_as_good(covered, (shape, 100, 0))


@few_or_many(300, 3000)
@pytest.mark.parametrize(("preset", "of_mode", "of_median"), [(None, 60, 65), ("response_times", 46, 42)])
def test_samples_of_eight_are_accurate_and_honest(preset, of_mode, of_median, count):
    errors, covered = [], []
    for shape in (1.5, 2, 2.5):
        truth, samples = np.array([shape, 100, 300]), list(simulate((count, 8), shape, seed=int(10 * shape)))
        mode, posterior = (
            fit_each(samples, 0.9, preset=preset, method=m, draws=0) for m in ("map", "quadrature")
        )
        estimates = mode["map"][PARAMETERS], posterior["median"][PARAMETERS]
        errors.append([np.sqrt(((each.values - truth) ** 2).sum(axis=1).mean()) for each in estimates])
        pairs = zip((posterior, mode), ENDS.values(), strict=True)
        covered.append(
            [
                ((t[low][PARAMETERS] < truth) & (truth < t[high][PARAMETERS])).mean()
                for t, (low, high) in pairs
            ]
        )
    print(np.round(errors, 1), np.round(covered, 3), sep="\n")
    assert (np.mean(errors, axis=0) <= [of_mode, of_median]).all()
    assert np.mean(covered, axis=0).min() >= 0.85


@few_or_many(30, 200)
@pytest.mark.parametrize("preset", [None, "lifetimes"])
@pytest.mark.parametrize("shape", [0.5, 1])
def test_one_failure_in_a_hundred_gives_the_shape_and_the_failures_to_come(shape, preset, count):
    law = stats.weibull_min(shape, scale=100)
    age, lives = law.ppf(0.01), law.rvs((count, 2000), random_state=int(10 * shape))
    frame = frame_of(np.minimum(lives, age)).assign(running=lives.ravel() > age)
    result = sf.fit(
        frame, "rt", by="group", censored="running", preset=preset, method="quadrature", random_seed=1
    )
    gamma, beta, alpha = (result.posterior[name].values.reshape(-1, count) for name in PARAMETERS)
    hazard = ((2 * age - alpha) / beta) ** gamma - ((age - alpha) / beta) ** gamma
    covered = []
    for draws, truth in ((gamma, shape), (hazard, law.logsf(age) - law.logsf(2 * age))):
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        covered.append(((low < truth) & (truth < high)).mean())
    mode = sf.summary(
        sf.fit(frame, "rt", by="group", censored="running", preset=preset), ci_prob=0.9
    ).unstack()
    covered.append(((mode["lower", "gamma"] < shape) & (shape < mode["upper", "gamma"])).mean())
    print(covered, sf.summary(result)["status"].value_counts().to_dict())
    assert min(covered) >= (0.8 if count >= 200 else 0.9 - 3 * np.sqrt(0.09 / count))
    assert alpha.min() >= 0


def documented_log_density(y, log_shape, log_scale, shift, for_mode):
    """That of docs/priors.md, in the logs of the shape and the scale."""
    first, sd, (gamma, beta) = y.min(), y.std(), (np.exp(log_shape), np.exp(log_scale))
    room, sliver = first + 2 * sd, 0.002 * first
    spike = (1 + sliver / room) / (1 + shift / sliver) ** 2 / (2 * first if for_mode else sliver)
    total = stats.t.logpdf(log_shape, 4, np.log(1.5), 1.1) + stats.t.logpdf(log_scale, 3, np.log(sd), 10)
    total = total + np.log(0.7 / room + 0.3 * spike) - for_mode * np.log1p(0.5 * sd / (first - shift))
    return total + sum(stats.weibull_min.logpdf(each, gamma, shift, beta) for each in y)


@pytest.mark.parametrize(("shape", "shift"), [(2, 300), (0.7, 300), (3, 0), (6, 20)])
def test_the_defaults_are_the_documented_ones(shape, shift):
    y = simulate(25, shape, alpha=shift, seed=3)
    peaks = [
        optimize.minimize(
            lambda p: -documented_log_density(y, p[0], p[1], y.min() * special.expit(p[2]), True),
            [np.log(shape), np.log(y.mean() - y.min() * special.expit(start)), start],
            method="Nelder-Mead",
            options={"xatol": 1e-7, "fatol": 1e-11, "maxfev": 5000},
        )
        for start in (-20, 0, 3)
    ]
    best = min(peaks, key=lambda peak: peak.fun).x
    expected = [*np.exp(best[:2]), y.min() * special.expit(best[2])]
    np.testing.assert_allclose(sf.summary(sf.fit(y))["map"], expected, rtol=1e-4, atol=1e-5)

    odds, log_shape, off = np.meshgrid(
        np.linspace(-16, 20, 145), np.linspace(-1.6, 3.4, 100), np.linspace(-1.3, 1.3, 27), indexing="ij"
    )
    alpha, gamma = y.min() * special.expit(odds), np.exp(log_shape)
    log_scale = (
        special.logsumexp(gamma[..., None] * np.log(y - alpha[..., None]), axis=-1) - np.log(25) + off
    ) / gamma
    logs = documented_log_density(y, log_shape, log_scale, alpha, False) + np.log(
        alpha * special.expit(-odds) / gamma
    )
    table = sf.summary(sf.fit(y, method="quadrature"))
    assert table["log_evidence"].iloc[0] == pytest.approx(
        special.logsumexp(logs) + np.log(0.25 * 5 / 99 * 0.1), abs=0.005
    )
    means = [
        np.average(each, weights=np.exp(logs - logs.max())) for each in (gamma, np.exp(log_scale), alpha)
    ]
    assert (np.abs(table["mean"] - means) < 0.01 * table["sd"]).all()


@pytest.mark.parametrize("text", ["exp(StudentT(4, 0.7, sigma=0.8))", "Threshold(0, 300, 50, none=0.3)"])
def test_the_two_forms_of_prior_draw_as_their_densities_say(text):
    prior, at = expressions.parse(text, {}), np.geomspace(1e-9, 400, 20_000)
    [logs] = evaluate(pm.logp(prior, at))
    cdf = np.cumsum(np.exp(logs) * np.gradient(at))
    draws = pm.draw(prior, 3000, random_seed=1, mode="FAST_COMPILE")
    assert stats.kstest(draws, lambda x: np.interp(x, at, cdf)).pvalue > 0.001


@pytest.mark.parametrize("origin", [-500, 1.7e9])
def test_times_that_were_not_counted_from_zero_fit_alike(origin):
    y = simulate(100)
    moved, farther = (sf.summary(sf.fit(y + each))["map"] - [0, 0, each] for each in (origin, 3 * origin))
    np.testing.assert_allclose(moved, farther, rtol=1e-4)
    np.testing.assert_allclose(moved, sf.summary(sf.fit(y))["map"], rtol=1e-3)


def test_a_mean_is_not_given_where_the_tail_is_too_heavy_to_have_one():
    y = np.r_[3.0, 40, 95, np.full(500, 100.0)]
    table = sf.summary(sf.fit(y, censored=y == 100, method="quadrature"))
    assert set(table["status"]) == {"ok"}
    assert list(table["mean"].isna()) == [False, True, False]
    assert table["median"].notna().all()


@pytest.mark.parametrize("method", ["map", "quadrature"])
def test_the_circuits_show_infant_mortality(method):
    units = lifetimes("integrated_circuits")
    table = sf.summary(sf.fit(units, "hours", censored=units["state"] == "S", method=method))
    assert (
        0.15 < table.loc["gamma", "map" if method == "map" else "median"] < 0.3
    )  # the likelihood peaks at 0.20


def test_lifetimes_have_no_threshold_unless_the_data_show_one():
    without = fit_each(list(simulate((100, 20), 10, 1000, 0)), preset="lifetimes")
    assert (without["map", "alpha"] == 0).mean() >= 0.95
    assert "no threshold" in without["reason", "alpha"].mode()[0]
    shown = sf.summary(sf.fit(simulate(200, 1.5), preset="lifetimes")).loc["alpha"]
    assert 280 < shown["lower"] < shown["map"] < shown["upper"] < 310


def test_an_early_failure_is_kept_and_is_not_called_a_guess():
    y = np.append(60, simulate(400, 2, 1500, 900))
    with pytest.warns(sf.DataWarning, match="early failure: 60") as warned:
        table = sf.summary(sf.fit(y, preset="lifetimes"))
    assert table.loc["alpha", "upper"] <= 60
    assert not any(
        word in str(each.message) for each in warned for word in ("guess", "participant", "contaminants")
    )
    with pytest.raises(ValueError, match="Row 1 has a time of 0"):
        sf.fit([5.0, 0, 7, 9], preset="lifetimes")
    assert sf.fit([5.0, 0, 7, 9], censored=[0, 1, 0, 0], preset="lifetimes").diagnostics["n"] == 4


@pytest.mark.parametrize("method", ["map", "quadrature"])
def test_raw_trials_lose_their_codes_and_strays_are_allowed_for_where_they_are(method, tmp_path):
    clean = simulate(300, 1.8, 200)
    samples = [clean, np.r_[clean, 0, -1, -999], np.r_[clean, 20, 70, 110], np.r_[clean, 60_000]]
    options = {"by": "group", "preset": "response_times", "method": method, "random_seed": 1}
    with pytest.warns(sf.DataWarning, match="3 with a time of zero or less"):
        result = sf.fit(frame_of(samples), "rt", **options)
    table, estimate = sf.summary(result).unstack(), "map" if method == "map" else "median"
    assert list(result.diagnostics["n_nonpositive"]) == [0, 3, 0, 0]
    assert list(table[estimate, "contaminants"] > 0) == [False, False, True, True]
    assert (table["check"] == "ok").all(axis=None)
    np.testing.assert_allclose(table[estimate, "alpha"], 300, atol=15)
    alone = sf.fit(frame_of([clean]), "rt", **options)
    numbers = sf.summary(alone).select_dtypes(float)
    pd.testing.assert_frame_equal(sf.summary(result).loc[numbers.index, numbers.columns], numbers)
    pd.testing.assert_frame_equal(sf.quantities(result).loc[0], sf.quantities(alone).loc[0])
    if method == "quadrature":
        assert np.isfinite(sf.loo(result).elpd)
    sf.plot_fit(result)
    sf.plot_groups(result)
    without = sf.summary(sf.fit(frame_of(samples), "rt", contaminants=False, **options)).unstack()
    assert list(without["check", "alpha"]) == ["ok", "ok", "early_values", "misfit"]


def test_a_censored_trial_with_a_code_for_its_time_is_refused():
    with pytest.raises(ValueError, match="put the deadline there"):
        sf.fit([400.0, 0, 500, 450], censored=[0, 1, 0, 0], preset="response_times")


@pytest.mark.parametrize("method", ["map", pytest.param("quadrature", marks=pytest.mark.slow)])
def test_every_raw_wagenmakers_cell_has_a_plausible_shift(method):
    trials = public("data/response_times/wagenmakers2008_speed_acc.csv").query("correct == 1")
    table = sf.summary(
        sf.fit(trials, "rt_s", by=["participant", "condition"], preset="response_times", method=method)
    )
    shifts = table.xs("alpha", level="parameter")["map" if method == "map" else "median"]
    print(shifts.min(), shifts.max(), table["status"].value_counts().to_dict())
    assert shifts.between(0.25, 0.52).all()


def test_a_narrow_window_is_not_taken_for_a_sliver_of_some_vast_distribution():
    samples = [y[(y > 330) & (y < 430)] for y in simulate((10, 120))]
    table = fit_each(samples, 0.99, within=(330, 430), method="quadrature", draws=0)
    assert (table["status"] == "ok").all(axis=None)
    assert (
        (table["eti99_lb"][PARAMETERS] < [2, 100, 300]) & (table["eti99_ub"][PARAMETERS] > [2, 100, 300])
    ).all(axis=None)
