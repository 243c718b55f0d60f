"""`check`: silent where the model is right, and naming the cause where it is not."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from family_table import FAMILIES, every_family
from observing import KINDS, observe
from oracles import NARROW
from scipy import stats
from support import few_or_many, fit_each, frame_of, lifetimes, model_of, public, rouder, simulate

import shiftfit as sf
from shiftfit.checking import distance
from shiftfit.data.groups import Groups

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TWO_HUMPS = np.append(simulate(150), simulate(100, alpha=650, seed=1))


def checks(samples, **options):
    return fit_each(list(samples), **options)["check"].iloc[:, 0]


def test_the_distance_of_exact_values_is_anderson_and_darlings():
    samples = [simulate(n, gamma, seed=n) for n, gamma in ((200, 2), (200, 2.4), (1000, 1.8))]
    groups = Groups.of("y", {"value": np.concatenate(samples)}, frame_of(samples)["group"].values)
    known = {"gamma": np.full(3, 2.0), "beta": np.full(3, 100.0), "alpha": np.full(3, 300.0)}
    settings = {"known_params": {"c": 2, "loc": 300, "scale": 100}, "n_mc_samples": 2}
    expected = [stats.goodness_of_fit(stats.weibull_min, y, **settings).statistic for y in samples]
    np.testing.assert_allclose(distance.measure("weibull", groups, known).overall, expected, rtol=0.06)


@pytest.mark.parametrize(
    ("family", "kind", "count"),
    [
        *(("weibull", kind, 300) for kind in ("exact", "right", "mixed", "rounded")),
        *(
            pytest.param(f, k, 200 if f == "exgaussian" else 1000, marks=pytest.mark.slow)
            for f in FAMILIES
            for k in KINDS
        ),
        *(pytest.param(f, "contaminated", 200, marks=pytest.mark.slow) for f in FAMILIES),
    ],
)
def test_samples_of_the_family_itself_are_seldom_flagged(family, kind, count):
    trials, options = observe(family, kind, count, 80)
    found = sf.fit(trials, "rt", by="group", family=family, progressbar=False, **options).diagnostics["check"]
    print(family, kind, found.to_series().value_counts(normalize=True).round(3).to_dict())
    assert (found != "ok").mean() <= 0.02


@few_or_many(300, 2000)
@pytest.mark.parametrize(
    ("preset", "shapes", "shift"),
    [
        (None, [0.5, 1, 2, 4, 10, 25], 0),
        (None, [0.5, 2, 25], 300),
        ("lifetimes", [0.5, 2, 25], 0),
        ("response_times", [1.5, 2, 2.5], 300),
    ],
)
def test_no_shape_or_size_is_flagged_more_than_once_in_fifty(preset, shapes, shift, count):
    samples = [simulate((count, n), shape, alpha=shift, seed=n) for shape in shapes for n in (10, 50, 200)]
    rates = np.array([(checks(each, preset=preset) != "ok").mean() for each in samples])
    print(preset, shift, rates.round(3))
    assert (rates.max() if count >= 2000 else rates.mean()) <= 0.02


@every_family
def test_two_humps_are_a_misfit_of_every_family(family):
    with pytest.warns(sf.DataWarning, match=r"does not fit.*% of the values.*Compare other families"):
        assert set(sf.summary(sf.fit(TWO_HUMPS, family=family))["check"]) == {"misfit"}


@pytest.mark.parametrize(
    "options",
    [
        {"method": "quadrature"},
        {"method": "nuts", "random_seed": 1},
        {"priors": "flat"},
        {"resolution": 10},
        {"within": (250, 900)},
        {"contaminants": 0.02},
        {"censored": TWO_HUMPS > 760},
        {"censored": np.where(np.arange(250) % 2, "interval", "none"), "interval_end": TWO_HUMPS + 20},
    ],
    ids=lambda options: " ".join(options),
)
def test_a_misfit_is_found_by_any_method_however_values_were_observed(options):
    assert "does not fit" in sf.summary(sf.fit(TWO_HUMPS, **options))["reason"].iloc[0]


def test_a_gradual_rise_is_a_misfit_at_the_leading_edge_and_says_its_size():
    y = stats.exponnorm(3, 400, 40).rvs(1500, random_state=1)
    table = sf.summary(sf.fit(y))
    expected, observed = (
        float(part.split("%")[0].split()[-1]) for part in table["reason"].iloc[0].split("holds")
    )
    gamma, beta, alpha = table["map"]
    assert "at the leading edge" in table["reason"].iloc[0]
    assert observed == pytest.approx(
        100 * (y < stats.weibull_min.ppf(expected / 100, gamma, alpha, beta)).mean(), rel=0.1
    )


def test_rouders_people_misfit_the_weibull():
    found = sf.fit(rouder(), "rt_ms", by="participant").diagnostics["check"].to_series()
    print(found.value_counts().to_dict())
    assert (found != "ok").mean() >= 0.9


@pytest.mark.parametrize("priors", [None, NARROW])
def test_one_early_trial_among_slow_ones_is_named_with_what_it_does(priors):
    y = np.append(simulate(400, 2, 1500, 900), 60)
    row = sf.summary(sf.fit(y, priors=priors)).loc["alpha"]
    assert row["check"] == "early_values"
    assert "60 (row 400)" in row["reason"] and "does not fit" not in row["reason"]
    assert float(row["reason"].split("would be about ")[1].split(",")[0]) == pytest.approx(900, abs=100)


def test_raw_wagenmakers_cells_say_why_their_shifts_are_low():
    trials = public("data/response_times/wagenmakers2008_speed_acc.csv").query("correct == 1")
    shifts = sf.summary(sf.fit(trials, "rt_s", by=["participant", "condition"], priors=NARROW)).xs(
        "alpha", level=-1
    )
    assert set(shifts.query("map < 0.15")["check"]) == {"early_values"}


def test_the_narrow_priors_fight_the_circuits():
    units = lifetimes("integrated_circuits")
    table = sf.summary(sf.fit(units, "hours", censored=units["state"] == "S", priors=NARROW))
    assert set(table["check"]) == {"prior_conflict"}


@pytest.mark.parametrize(
    ("shape", "n", "failed", "least"),
    [(0.5, 50, 1, 0.9), (10, 50, 1, 0.7), (20, 20, 1, 0.35), (0.5, 2000, 0.01, 0.8)],
)
def test_the_narrow_priors_fight_other_shapes(shape, n, failed, least):
    lives, age = simulate((200, n), shape, 1000, 0), stats.weibull_min.ppf(failed, shape, scale=1000)
    found = checks(np.minimum(lives, age), priors=NARROW, censored=lives.ravel() > age)
    print(shape, n, found.value_counts(normalize=True).to_dict())
    assert (found == "prior_conflict").mean() >= least


@pytest.mark.parametrize("method", ["map", "quadrature"])
def test_a_wrong_fixed_value_fights_the_data_and_is_no_misfit(method):
    row = sf.summary(sf.fit(simulate(200, 1.3), priors={"alpha": 0}, method=method)).iloc[0]
    assert row["check"] == "prior_conflict"
    assert "fixed values" in row["reason"] and "does not fit" not in row["reason"]


def test_a_model_gets_the_checks_of_fit_and_a_finding_is_said_once():
    model = model_of(simulate(100, 1.2), gamma=pm.TruncatedNormal.dist(4, 0.1, lower=0))
    table = sf.summary(sf.find_map(model), sf.sample(model, random_seed=1, quiet=True))
    assert set(table["check"]) == {"prior_conflict"}
    assert table["reason"].iloc[0].count("fight") == 1


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("none", "ok"),
        ("two humps", "misfit"),
        pytest.param("guess", "early_values", marks=pytest.mark.slow),
        pytest.param("prior", "prior_conflict", marks=pytest.mark.slow),
    ],
)
def test_a_hierarchy_is_checked(fault, expected):
    rng, person = np.random.default_rng(4), np.repeat(range(10), 60)
    rt = (
        rng.normal(350, 30, 10)[person]
        + 150 * rng.weibull(2, 600)
        + 400 * (fault == "two humps") * (rng.random(600) < 0.4)
    )
    rt[7] = 30 if fault == "guess" else rt[7]
    priors = {
        "alpha_population": "Normal(100, 10)" if fault == "prior" else "Normal(300, 300)",
        "alpha_sd": "HalfNormal(40)",
    }
    model = sf.hierarchical(pd.DataFrame({"who": person, "rt": rt}), "rt", participant="who", priors=priors)
    row = sf.summary(sf.sample(model, random_seed=1, draws=300, chains=2, quiet=True)).iloc[0]
    assert row["check"] == expected, row["reason"]


def test_compare_shows_each_results_status_and_check():
    frame = frame_of([stats.lognorm(0.8, 300, 100).rvs(1500, random_state=1), simulate(30)])
    options = {"by": "group", "method": "quadrature", "random_seed": 1}
    results = {name: sf.fit(frame, "rt", family=name, **options) for name in ("weibull", "lognormal")}
    assert sf.compare(results)[["status", "check"]].T.to_dict("list") == {
        "lognormal": ["ok", "ok"],
        "weibull": ["ok", "misfit"],
    }
    assert list(sf.compare(results, by_group=True)["check"]) == ["misfit", "ok", "ok", "ok"]
