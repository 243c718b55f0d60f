"""A case's reference answers, kept on disk for as long as the case and the code behind them stay the same."""

import hashlib
import os
import pickle
import sys
from pathlib import Path

import numpy as np
from random_models import chains, peaks
from random_models.density import Density

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("SHIFTFIT_REFERENCES", HERE.parents[1] / "output/random_models"))
_SHARED_SOURCES = ["priors", "families", "samples", "shifts", "density", "space", "chains"]


def landscape(case, effort=0):
    return _cached(peaks.landscape, case, effort, [*_SHARED_SOURCES, "peaks"])


def posterior(case, effort=0):
    return _cached(chains.posterior, case, effort, _SHARED_SOURCES)


def _cached(compute, case, effort, sources):
    with np.printoptions(
        floatmode="unique", threshold=sys.maxsize, suppress=False, linewidth=100, legacy=False
    ):
        digest = hashlib.sha256(repr(case).encode())
    for name in sources:
        digest.update((HERE / f"{name}.py").read_bytes())
    path = (
        CACHE
        / f"{case.form.number}-{case.variant}-{compute.__name__}-{effort}-{digest.hexdigest()[:12]}.pickle"
    )
    if path.exists():
        return pickle.loads(path.read_bytes())
    result = compute(Density(case), effort)
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(pickle.dumps(result))
    partial.replace(path)
    return result
