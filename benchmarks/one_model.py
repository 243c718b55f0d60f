"""One PyMC model: `sample` and `find_map` beside the same model written with CustomDist."""

import pymc as pm
from timing import Row, custom_dist_model, divergences, priors, smallest_ess, timed, weibull

import shiftfit as sf


def model_of(y):
    with pm.Model() as model:
        sf.ShiftedWeibull("rt", **priors(), observed=y)
    return model


def rows():
    for n in (16, 64, 256, 10_000):
        y = weibull(n)
        options = {"chains": 4, "progressbar": False, "quiet": True}
        model, peer = model_of(y), custom_dist_model(y)
        _, ours = timed(lambda: sf.sample(model, **options), repeats=2)
        _, theirs = timed(lambda: pm.sample(model=peer, **options))
        costs = [
            1000 * result.posterior.attrs["sampling_time"] / smallest_ess(result) for result in (ours, theirs)
        ]
        note = f"divergences {divergences(ours)} and {divergences(theirs)}"
        yield Row(f"`sample`, n = {n:,}: 1,000 effective draws", "`pm.sample`", *costs, note)
    for n in (64, 10_000):
        ours, _ = timed(lambda: sf.find_map(model_of(weibull(n))), repeats=5)
        plain = {"progressbar": False, "jitter": False, "return_inferencedata": True}
        y = weibull(n)
        theirs, _ = timed(lambda: pm.find_MAP(model=custom_dist_model(y), **plain), repeats=5)
        yield Row(f"`find_map`, n = {n:,}", "`pm.find_MAP`", ours, theirs)
