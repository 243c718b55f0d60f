"""`hierarchical` beside the same model written with CustomDist, on public data where it is at hand."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from timing import (
    Row,
    divergences,
    in_turns,
    posteriors_agree,
    rng,
    shifted,
    smallest_ess,
    timed,
)

import shiftfit as sf

TITLE = "Hierarchies"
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
    return {"Rouder et al.": rouder.assign(rt=rouder["rt_ms"] / 1000, level=rouder["distance"])}


def ours(trials):
    return sf.hierarchical(trials, "rt", participant="participant", effects={"beta": "C(level)"})


def by_hand(trials):
    person, level = (pd.factorize(trials[name], sort=True)[0] for name in ("participant", "level"))
    each = trials.groupby("participant")["rt"]
    lowest, sd, total_sd = each.min().values, each.std().median(), trials["rt"].std()
    with pm.Model() as model:
        shape = (
            pm.math.log(pm.LogNormal("gamma_population", np.log(1.5), 1.2)),
            pm.HalfNormal("gamma_sd", 0.5),
        )
        scale = (
            pm.math.log(pm.LogNormal("beta_population", np.log(sd), 10, initval=2 * sd)),
            pm.HalfNormal("beta_sd", 0.5),
        )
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


def gradients(trials):
    """They agree if their likelihoods do, at one point."""
    models = ours(trials), by_hand(trials)
    calls = [partial(model.compile_dlogp(), model.initial_point()) for model in models]
    (first, _), (second, _) = in_turns(*calls, repeats=40)
    values, point = trials["rt"].to_numpy(), {"gamma": 1.7, "beta": 0.25, "alpha": trials["rt"].min() - 0.01}
    logs = sf.ShiftedWeibull.dist(**point), pm.CustomDist.dist(*point.values(), dist=shifted)
    return first, second, np.isclose(*(pm.logp(each, values).sum().eval() for each in logs), rtol=1e-9)


def rows():
    for name, trials in studies().items():
        result, peers = timed(lambda: sf.sample(ours(trials), chains=2, quiet=True))[1], []
        for adaptation in ("diag", "low_rank"):
            # Moved by nutpie's usual second, the shifts would start so far off that no chain reaches the posterior.
            settings = {
                "nuts_sampler": "nutpie",
                "compile_kwargs": {"jitter_rvs": set()},
                "nuts": {"adaptation": adaptation},
            }
            peer = timed(lambda: pm.sample(model=by_hand(trials), chains=2, quiet=True, **settings))[1]
            costs = [
                1000 * each.posterior.attrs["sampling_time"] / smallest_ess(each, REPORTED)
                for each in (result, peer)
            ]
            agree = posteriors_agree(
                result, peer, [each for each in REPORTED if each.endswith(("population", "sd"))], 0.5
            )
            note = f"The better of its adaptations, {adaptation}. Divergences: {divergences(result)} and {divergences(peer)}"
            peers.append(Row(f"{name}: 1,000 effective draws", "`CustomDist`, nutpie", *costs, agree, note))
        yield min(peers, key=lambda row: (not row.agree, row.theirs))
    yield Row("One gradient, 150,000 trials", "`CustomDist`", *gradients(simulated(1000)))
