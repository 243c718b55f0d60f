"""Reference cases, public data and independent estimators that tests share."""

import inspect
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import shiftfit as sf
from shiftfit.graphs import evaluate

ROOT = Path(__file__).parents[1]
HARD_CASES = json.loads((ROOT / "tests/data/hard_cases.json").read_text())
# Other people's data are not in the repository.
PUBLIC = Path(os.environ.get("SHIFTFIT_PUBLIC_DATA", ROOT.parent / "shared"))
PARAMETERS = ["gamma", "beta", "alpha"]
FIND_MAP_RETURNS_A_TREE = "return_inferencedata" in inspect.signature(pm.find_MAP).parameters  # from PyMC 6.4


def cases(section, keep=lambda case: True):
    return pytest.mark.parametrize("case", [c for c in HARD_CASES[section] if keep(c)], ids=lambda c: c["id"])


def public_path(name):
    if not (PUBLIC / name).exists():
        pytest.skip(f"{name} is not on this machine")
    return PUBLIC / name


def public(name):
    return pd.read_csv(public_path(name))


def rouder():
    return public("data/response_times/rouder2005_distance.csv").query("keep == 1")


def lifetimes(name):
    """A row for each unit."""
    table = public(f"data/lifetimes/{name}.csv")
    return table.loc[table.index.repeat(table["count"])].reset_index(drop=True)


def simulate(n, gamma=2.0, beta=100.0, alpha=300.0, seed=0):
    return alpha + beta * np.random.default_rng(seed).weibull(gamma, n)


def model_of(y, gamma=None, beta=None, alpha=None, **how):
    """A plain model that allows the pole, with any prior replaced by a `.dist()`."""
    defaults = [pm.TruncatedNormal.dist(2, 0.5, lower=0), pm.HalfNormal.dist(300), pm.Uniform.dist(0, 600)]
    with pm.Model() as model:
        priors = {
            name: model.register_rv(
                (default if given is None else given).owner.clone().default_output(), name
            )
            for name, given, default in zip(PARAMETERS, [gamma, beta, alpha], defaults, strict=True)
        }
        sf.ShiftedWeibull("rt", **priors, observed=y, **how)
    return model


def flat_model(y, **how):
    return model_of(y, pm.HalfFlat.dist(), pm.HalfFlat.dist(), pm.Flat.dist(), **how)


def highest_shift(model, name="alpha"):
    """Where the shift goes when its transformed value is pushed to either end."""
    rv = model[name]
    ends = [np.full(evaluate(rv.shape)[0], end) for end in (-40.0, 40.0)]
    return np.max(
        [
            evaluate(model.rvs_to_transforms[rv].backward(pm.math.constant(e), *rv.owner.inputs))[0]
            for e in ends
        ],
        axis=0,
    )


def plain_mode(model):
    """What `pm.find_MAP` gives for each free variable."""
    if not FIND_MAP_RETURNS_A_TREE:
        point = pm.find_MAP(model=model, progressbar=False)
        return pd.Series({rv.name: float(point[rv.name]) for rv in model.free_RVs})
    return sf.summary(pm.find_MAP(model=model, progressbar=False, jitter=False, return_inferencedata=True))[
        "map"
    ]


def assert_matches_reference(table, case, rtol=1e-5):
    expected = case.get("mode", {})
    assert table["status"].iloc[0] == case["status"]
    if not expected:
        assert table["map"].isna().all()
    for name, value in expected.items():
        assert table.loc[name, "map"] == pytest.approx(
            value, abs=rtol * expected["beta" if name == "alpha" else name], rel=0
        )
    for name, value in case.get("se", {}).items():
        assert table.loc[name, "se"] == pytest.approx(value, rel=1e-4)


def reference_priors(case):
    if case["id"] == "four_trials":
        return {
            "gamma": pm.Uniform.dist(1, 4),
            "beta": pm.Uniform.dist(0, 200),
            "alpha": pm.Uniform.dist(200, 400),
        }
    scale = 100 if "log 100" in case["priors"] else 0.3
    upper = min(case["x"]) if "min(x)" in case["priors"] else 1
    return {
        "gamma": pm.LogNormal.dist(np.log(2), 0.5),
        "beta": pm.LogNormal.dist(np.log(scale), 1),
        "alpha": pm.Uniform.dist(0, upper),
    }


def frame_of(samples):
    return pd.DataFrame(
        {
            "group": np.repeat(np.arange(len(samples)), [len(y) for y in samples]),
            "rt": np.concatenate(samples),
        }
    )


def fit_each(samples, ci_prob=0.89, **options):
    """The summary of `fit` on each sample, with a column for each statistic and parameter."""
    result = sf.fit(frame_of(samples), "rt", by="group", progressbar=False, **options)
    return sf.summary(result, ci_prob=ci_prob).unstack()


def varied_samples(count, seed, largest=500):
    rng = np.random.default_rng(seed)
    sizes, shapes = np.exp(rng.uniform(np.log([5, 0.6]), np.log([largest, 8]), (count, 2))).T
    return [300 + 100 * rng.weibull(shape, round(n)) for n, shape in zip(sizes, shapes, strict=True)]


def few_or_many(few, many):
    """Run a check small in the suite, and at full size in `make validate`."""
    return pytest.mark.parametrize("count", [few, pytest.param(many, marks=pytest.mark.slow)])
