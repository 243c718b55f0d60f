"""A small job needs no compiling, and a long wait says what it is for."""

import os
import subprocess
import sys
import threading

import pandas as pd

from shiftfit import waits

JOBS = """
import sys, numpy as np, pandas as pd, shiftfit as sf
from shiftfit._compat import numba
numba._PATIENCE = float(sys.argv[2])
y = 300 + 100 * np.random.default_rng(1).weibull(1.4, 24)
tables = [
    sf.summary(sf.fit(y.round(-1))),
    sf.summary(sf.fit(np.minimum(y, 420), censored=y > 420, priors="flat")),
    sf.summary(sf.fit(np.r_[y, 40], contaminants=True)),
    sf.summary(result := sf.fit(y, method="quadrature", random_seed=1)),
    result["posterior"].to_dataset().to_dataframe(),
]
pd.to_pickle(tables, sys.argv[1])
"""


def test_uncompiled_solvers_give_the_same_numbers_and_store_nothing(tmp_path):
    empty = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'cache'}"}
    for name, patience, flags in (("uncompiled", "inf", empty), ("compiled", "-1", {})):
        subprocess.run(
            [sys.executable, "-c", JOBS, tmp_path / name, patience], env=os.environ | flags, check=True
        )
    assert not (tmp_path / "cache/shiftfit").exists()
    for pair in zip(*(pd.read_pickle(tmp_path / name) for name in ("uncompiled", "compiled")), strict=True):
        pd.testing.assert_frame_equal(*pair, check_exact=True)


def test_a_long_wait_names_its_innermost_activity_unless_silence_is_asked_for(monkeypatch):
    said, spoken = [], threading.Event()
    monkeypatch.setattr(waits, "_PATIENCE", 0.01)
    monkeypatch.setattr(waits, "print", lambda text, **_: (said.append(text), spoken.set()), raising=False)
    with waits.doing("Fitting.", show=False), waits.doing("Hidden."):
        assert not spoken.wait(0.3)
    with waits.doing(""), waits.doing("Compiling."):
        assert spoken.wait(30)
    assert said == ["shiftfit: Compiling."]
