"""The normal priors of Cousineau & Hélie (2013), for times in milliseconds.

These are the paper's "low" priors. Its "high" ones are centred on a shape of 2.5 and a scale of 125.
"""

import pymc as pm

import shiftfit as sf


def declare(y):
    # The paper gives variances, and PyMC takes standard deviations.
    gamma = pm.TruncatedNormal("gamma", 1.5, 0.5**0.5, lower=1)
    beta = pm.TruncatedNormal("beta", 75, 1250**0.5, lower=0)
    alpha = pm.Uniform("alpha", 200, 400)
    sf.ShiftedWeibull("rt", gamma=gamma, beta=beta, alpha=alpha, observed=y)
