"""The interval prior of Cousineau & Hélie (2013), for times in milliseconds.

The shape cannot fall below 1, so there is no pole. In small samples the mode is often the corner γ = 1,
α = min(y), which `find_map` reports as `at_bound`.
"""

import pymc as pm

import shiftfit as sf


def declare(y):
    gamma = pm.Uniform("gamma", 1, 4)
    beta = pm.Uniform("beta", 0, 200)
    alpha = pm.Uniform("alpha", 200, 400)
    sf.ShiftedWeibull("rt", gamma=gamma, beta=beta, alpha=alpha, observed=y)
