"""The paper's closing question, by simulation: is the mode a good estimate in each family?"""

import pandas as pd

import shiftfit as sf

TRUTHS = {
    "weibull": {"gamma": 1.8, "beta": 215, "alpha": 300},
    "lognormal": {"mu": 5, "sigma": 0.57, "alpha": 300},
    "wald": {"mu": 190, "lam": 570, "alpha": 300},
    "gamma": {"gamma": 3, "beta": 64, "alpha": 300},
    "exgaussian": {"sigma": 40, "nu": 102, "mu": 390},
}

OPTIONS = {"estimators": ["mode", "median"], "replications": 500, "random_seed": 1}

papers = [{"gamma": gamma, "beta": 100, "alpha": 300} for gamma in (1.5, 2, 2.5)]
studies = {
    str(preset): sf.recovery(papers, [8, 32, 128], preset=preset, **OPTIONS)
    for preset in (None, "response_times")
}
studies["flat"] = sf.recovery(papers, [8, 32, 128], "flat", **OPTIONS | {"estimators": "mode"})
overall = pd.concat(studies, names=["priors"]).xs("all", level="parameter")[["rmse", "coverage"]]
print(overall.groupby(["n", "priors", "estimator"]).mean().round(2).to_string())

rows = {}
for family, truth in TRUTHS.items():
    study = sf.recovery(truth, [16, 128], family=family, preset="response_times", **OPTIONS)
    shift = study.xs(list(truth)[-1], level="parameter").droplevel(["truth", "prior"])
    rows[family] = shift[["rmse", "rmse_se", "coverage"]].unstack(sort=False)
print(pd.concat(rows).round(2).to_string())
