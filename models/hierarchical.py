"""A plain hierarchical Weibull to copy and edit, for times in seconds. `sf.hierarchical` builds a faster one.

with pm.Model():
    declare(trials["rt"], trials["participant"], trials["condition"])
    posterior = sf.sample()
"""

import numpy as np
import pandas as pd
import pymc as pm

import shiftfit as sf


def declare(y, participant, condition):
    person, people = pd.factorize(participant, sort=True)
    level, levels = pd.factorize(condition, sort=True)
    pm.modelcontext(None).add_coords({"participant": people, "condition": levels})

    def population(name, centre, uncertainty, spread):
        return pm.Normal(f"{name}_mean", centre, uncertainty), pm.HalfNormal(f"{name}_sd", spread)

    # Centred, which suits a hundred trials a person or more.
    gamma = pm.LogNormal("gamma", *population("log_gamma", np.log(2), 0.3, 0.5), dims="participant")
    beta = pm.LogNormal("beta", *population("log_beta", np.log(0.25), 1, 0.5), dims="participant")
    # A plain normal. Truncating it at each person's minimum would be another model, and a wrong one.
    alpha = pm.Normal("alpha", *population("alpha", 0.3, 0.3, 0.2), dims="participant")
    effect = pm.ZeroSumNormal("log_beta_effect", 0.5, dims="condition")

    scale = beta[person] * pm.math.exp(effect)[level]
    sf.ShiftedWeibull("rt", gamma=gamma[person], beta=scale, alpha=alpha[person], observed=y)
