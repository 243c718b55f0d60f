"""Whole processes, imports included, that begin with every cache empty."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from timing import ALIKE, LAWS, SAME, Row, fits_agree, quantiles, rng, timed

TITLE = "From empty caches"
_START = (
    "import time, numpy as np, pymc as pm; y = 300 + 100 * np.random.default_rng({seed}).weibull(2, 60)\n"
)
_THEIRS = """
with pm.Model():
    gamma, beta = pm.TruncatedNormal("gamma", 2, 0.5, lower=0), pm.HalfNormal("beta", 300)
    alpha = pm.Uniform("alpha", 0, y.min())
    pm.CustomDist("rt", gamma, beta, alpha, dist=lambda g, b, a, size: a + pm.Weibull.dist(g, b, size=size), observed=y)
    mode = pm.find_MAP(progressbar=False)
print(mode["gamma"], mode["beta"], mode["alpha"])"""
_OURS = """import shiftfit as sf
priors = {priors}
print(*sf.summary(sf.fit(y, priors=priors))["map"])"""
_THE_REST = """
began = time.perf_counter()
for values, options in [
    (y, dict(method="quadrature", priors=None if priors == "flat" else priors)),
    (y.round(), dict(resolution=1, priors=priors)),
    (y.clip(max=430), dict(censored=y > 430, priors=priors)),
    (y, dict(contaminants=True, priors=priors)),
    (y.round(), dict(resolution=1, family="exgaussian", method="quadrature")),
    (y, dict(method="nuts", priors=None if priors == "flat" else priors)),
]:
    sf.summary(sf.fit(values, **options))
print(time.perf_counter() - began)"""
_OWN = "dict(gamma=pm.TruncatedNormal.dist(2, 0.5, lower=0), beta=pm.HalfNormal.dist(300), alpha=pm.Uniform.dist(0, 600))"


def from_nothing(code):
    """The seconds that it took, and the numbers that it printed."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", code]
        seconds, done = timed(
            lambda: subprocess.run(command, env=environment, check=True, capture_output=True)
        )
    return seconds, np.array(done.stdout.split(), float)


def rows():
    start = _START.format(seed=rng.integers(2**32))
    for kind, priors in {"default": None, "flat": "'flat'", "own": _OWN}.items():
        first = start + _OURS.format(priors=priors)
        (theirs, expected), (ours, found), (_, more) = map(
            from_nothing, (start + _THEIRS, first, first + _THE_REST)
        )
        fitted = (quantiles(LAWS["weibull"](*each)) for each in (found, expected))
        agree = fits_agree(*fitted, 46, SAME if kind == "own" else ALIKE)
        yield Row(f"The first mode, {kind} priors", "`pm.find_MAP`", ours, theirs, agree)
        yield Row("Then six more kinds of fit, together", "The same", more[-1], theirs, agree)
