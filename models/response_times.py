"""Everyday response times in milliseconds. For seconds, set MS to 0.001.

The prior on the shape falls to zero at 1, so the posterior has no pole and no corner: even plain
`pm.find_MAP` is safe. It rules out J-shaped data, which response times are not.
"""

import pymc as pm

import shiftfit as sf

MS = 1.0


def declare(y):
    # 1 plus a Weibull: zero at 1, most likely near 2, and below 3.6 with probability 0.95.
    gamma = sf.ShiftedWeibull("gamma", gamma=2, beta=1.5, alpha=1)
    beta = pm.Gamma("beta", 2, 1 / (200 * MS))
    alpha = pm.TruncatedNormal("alpha", 300 * MS, 200 * MS, lower=0)
    sf.ShiftedWeibull("rt", gamma=gamma, beta=beta, alpha=alpha, observed=y)
