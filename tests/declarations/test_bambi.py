"""Bambi's formulas on the shift. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from pymc.initial_point import make_initial_point_expression

import shiftfit as sf
from shiftfit.graphs import NumpyFunction, evaluate

bmb = pytest.importorskip("bambi")


def study(people, trials):
    rng, who = np.random.default_rng(0), np.repeat(range(people), trials)
    hard, x = np.arange(people * trials) % 2, rng.normal(size=people * trials)
    rt = rng.normal(0.3, 0.04, people)[who] + 0.02 * hard + 0.15 * rng.weibull(1.7, len(who))
    columns = {"id": who.astype(str), "item": (np.arange(len(who)) // 2 % 5).astype(str), "x": x, "rt": rt}
    return pd.DataFrame(columns | {"condition": np.where(hard, "hard", "easy")})


def normal(mu, sigma):
    return bmb.Prior("Normal", mu=mu, sigma=sigma)


SHAPE = bmb.Prior("LogNormal", mu=0.7, sigma=0.5)


@pytest.mark.parametrize(
    ("response", "shift"),
    [
        ("rt", "condition * x + (1|id)"),
        ("rt", "0 + id + x"),
        ("rt", "bs(x, df=4) + (condition|id) + (1|item)"),
        ("censored(rt, state)", "condition + (1|id)"),
        ("truncated(rt, 0.1, 2)", "x + (1|id)"),
    ],
)
def test_any_formula_keeps_the_shift_below_the_events_and_lets_it_reach_them(response, shift):
    trials = study(4, 20)
    trials["state"] = np.where(trials["rt"].rank() % 4 == 1, "right", "none")  # the fastest too
    events = trials["rt"].where((trials["state"] == "none") | ("censored" not in response), np.inf).to_numpy()
    formula = bmb.Formula(f"{response} ~ 1", f"alpha ~ {shift}")
    (built := bmb.Model(formula, trials, family=sf.bambi_family(), priors={"gamma": SHAPE})).build()
    model, rng = built.backend.model, np.random.default_rng(1)
    shifts = NumpyFunction(model.value_vars, model.replace_rvs_by_values([model["alpha"]]))
    starts = evaluate(
        *make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies={},
            return_transformed=True,
        )
    )
    pairs = list(zip(starts, ("interval" in each.name for each in model.value_vars), strict=True))
    points = [
        [each + rng.normal(0, 3, each.shape) + 300 * rng.random() * is_bounded for each, is_bounded in pairs]
        for _ in range(200)
    ]
    room = np.array([(events - shifts(*point)[0]).min() for point in points])
    assert -1e-9 < room.min() < 1e-6


@pytest.mark.slow
def test_a_persons_shift_samples_cleanly_and_agrees_with_hierarchical():
    trials = study(12, 60)
    between = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=0.1))
    of_shift = {"Intercept": normal(0.3, 0.2), "condition": normal(0, 0.1), "1|id": between}
    priors = {"gamma": SHAPE, "Intercept": normal(-2, 1), "alpha": of_shift}
    formula = bmb.Formula("rt ~ 1", "alpha ~ condition + (1|id)")
    model = bmb.Model(formula, trials, family=sf.bambi_family(), priors=priors)
    fitted = model.fit(chains=2, cores=1, random_seed=1, progressbar=False)
    assert fitted["sample_stats"]["diverging"].mean() < 0.005

    alike = {"gamma_population": "LogNormal(0.7, 0.5)", "beta_population": "LogNormal(-2, 1)"}
    alike |= {
        "gamma_sd": 0,
        "beta_sd": 0,
        "alpha_population": "Normal(0.3, 0.2)",
        "alpha_sd": "HalfNormal(0.1)",
    }
    own = sf.hierarchical(trials, "rt", participant="id", effects={"alpha": "condition"}, priors=alike)
    ours, theirs = sf.sample(own, random_seed=1, quiet=True)["posterior"], fitted["posterior"]
    pairs = [
        (theirs["gamma"], ours["gamma_population"]),
        (np.exp(theirs["Intercept"]), ours["beta_population"]),
        (theirs["alpha_Intercept"] + theirs["alpha_condition"] / 2, ours["alpha_population"]),
        (theirs["alpha_condition"], 2 * ours["alpha_effect"].sel(alpha_term="condition hard")),
        (theirs["alpha_1|id_sigma"], ours["alpha_sd"]),
    ]
    for one, other in pairs:
        print(f"{one.mean():.4f} ± {one.std():.4f} against {other.mean():.4f} ± {other.std():.4f}")
        assert one.mean().item() == pytest.approx(other.mean().item(), abs=0.2 * other.std().item())
        assert one.std().item() == pytest.approx(other.std().item(), rel=0.15)
    print("divergent:", fitted["sample_stats"]["diverging"].mean().item())
