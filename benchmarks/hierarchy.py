"""`hierarchical` beside the same model written with CustomDist, on public data where it is at hand."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from timing import Row, divergences, rng, shifted, smallest_ess, timed

import shiftfit as sf

DATA = (
    Path(os.environ.get("SHIFTFIT_PUBLIC_DATA", Path(__file__).parents[2] / "shared")) / "data/response_times"
)
REPORTED = [f"{name}{end}" for name in ("gamma", "beta", "alpha") for end in ("", "_population", "_sd")] + [
    "beta_effect"
]


def simulated(trials_a_cell):
    person, level = (each.ravel() for each in np.mgrid[:50, :3, :trials_a_cell][:2])
    scale = rng.lognormal(-1.4, 0.3, 50)[person] * np.exp(0.1 * (level - 1))
    rt = rng.normal(0.37, 0.05, 50)[person] + scale * rng.weibull(rng.lognormal(0.55, 0.15, 50)[person])
    return pd.DataFrame({"participant": person, "level": level, "rt": rt})


def studies():
    if not DATA.exists():
        return {"simulated": simulated(110)}
    rouder = pd.read_csv(DATA / "rouder2005_distance.csv").query("keep == 1")
    freeman = pd.read_csv(DATA / "freeman2010_lexdec_naming.csv").query("correct == 1")
    return {
        "Rouder et al.": rouder.assign(rt=rouder["rt_ms"] / 1000, level=rouder["distance"]),
        "Freeman et al.": freeman.assign(rt=freeman["rt_s"], level=freeman["stimulus"]),
    }


def ours(trials):
    return sf.hierarchical(trials, "rt", participant="participant", effects={"beta": "C(level)"})


def by_hand(trials):
    person, level = (pd.factorize(trials[name], sort=True)[0] for name in ("participant", "level"))
    each = trials.groupby("participant")["rt"]
    lowest, sd, total_sd = each.min().values, each.std().median(), trials["rt"].std()
    with pm.Model() as model:
        shape = pm.math.log(pm.InverseGamma("gamma_population", 16, 32)), pm.HalfNormal("gamma_sd", 0.5)
        scale = pm.math.log(pm.Exponential("beta_population", 0.62 / sd)), pm.HalfNormal("beta_sd", 0.5)
        shift = (
            pm.Normal("alpha_population", np.median(lowest), 5 * total_sd),
            pm.HalfNormal("alpha_sd", total_sd),
        )
        gamma, beta = (
            pm.LogNormal(name, *p, shape=len(lowest)) for name, p in (("gamma", shape), ("beta", scale))
        )
        below = pm.distributions.transforms.Interval(
            bounds_fn=lambda *_: (None, pm.math.constant(lowest - 0.0005))
        )
        alpha = pm.Normal("alpha", *shift, shape=len(lowest), default_transform=below, initval=lowest - 0.03)
        effect = pm.ZeroSumNormal("beta_effect", 0.5, shape=int(level.max()) + 1)
        parameters = gamma[person], beta[person] * pm.math.exp(effect)[level], alpha[person]
        pm.CustomDist("rt", *parameters, dist=shifted, observed=trials["rt"].values)
    return model


def gradient_time(model):
    gradient, point = model.compile_dlogp(), model.initial_point()
    return timed(lambda: gradient(point), 200)[0]


def rows():
    for name, trials in studies().items():
        results = [
            timed(run)[1]
            for run in (
                lambda: sf.sample(ours(trials), chains=2, quiet=True),
                lambda: pm.sample(model=by_hand(trials), chains=2, quiet=True),
            )
        ]
        costs = [
            1000 * result.posterior.attrs["sampling_time"] / smallest_ess(result, REPORTED)
            for result in results
        ]
        note = "divergences {} and {}".format(*map(divergences, results))
        yield Row(f"Hierarchical, {name}: 1,000 effective draws", "`pm.sample`", *costs, note)
    small, large = simulated(100), simulated(1000)
    times = [gradient_time(ours(trials)) for trials in (small, large)]
    yield Row(
        "Hierarchical: one gradient, 150,000 trials",
        "CustomDist",
        times[1],
        gradient_time(by_hand(large)),
        f"{times[1] / times[0]:.1f} × that of 15,000",
    )
