"""One PyMC model: `sample` and `find_map` beside the same model written with CustomDist."""

from copy import deepcopy

import numpy as np
import pymc as pm
from timing import (
    PARAMETERS,
    Row,
    custom_dist_model,
    declared,
    divergences,
    in_turns,
    posteriors_agree,
    smallest_ess,
    timed,
    weibull,
)

import shiftfit as sf

TITLE = "One PyMC model"


def model_of(y):
    with pm.Model() as model:
        sf.ShiftedWeibull("rt", **declared(), observed=y)
    return model


def rows():
    options = {"chains": 4, "quiet": True}
    plain = options | {"nuts_sampler": "nutpie", "nuts": {"adaptation": "low_rank", "target_accept": 0.9}}
    for n in (64, 10_000):
        y = weibull(n)
        runs = {"`sample`": timed(lambda: sf.sample(model_of(y), **options), repeats=2)[1]}
        runs["`pm.sample` of our distribution"] = timed(
            lambda: pm.sample(model=model_of(y), **deepcopy(plain))
        )[1]
        theirs = timed(lambda: pm.sample(model=custom_dist_model(y), **deepcopy(plain)))[1]
        for name, ours in runs.items():
            costs = [
                1000 * each.posterior.attrs["sampling_time"] / smallest_ess(each) for each in (ours, theirs)
            ]
            agree, note = (
                posteriors_agree(ours, theirs, PARAMETERS),
                f"Divergences: {divergences(ours)} and {divergences(theirs)}",
            )
            yield Row(
                f"{name}, n = {n:,}: 1,000 effective draws", "`CustomDist`, nutpie", *costs, agree, note
            )
    for n in (64, 10_000):
        y, settings = weibull(n), {"progressbar": False, "jitter": False, "return_inferencedata": True}
        (ours, found), (theirs, expected) = in_turns(
            lambda: sf.summary(sf.find_map(model_of(y))),
            lambda: pm.find_MAP(model=custom_dist_model(y), **settings),
        )
        modes = found["map"][PARAMETERS], [expected.posterior[name].item() for name in PARAMETERS]
        agree = bool((np.abs(np.subtract(*modes)) < 0.05 * found["se"][PARAMETERS]).all())
        yield Row(f"`find_map`, n = {n:,}", "`pm.find_MAP`", ours, theirs, agree)
