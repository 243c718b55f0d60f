import gc
import os

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
gc.set_threshold(200_000)  # compiling leaves millions of objects, which each full collection would walk
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """So that what is printed does not depend on how busy the machine is."""
    monkeypatch.setattr("shiftfit.waits._PATIENCE", 3600.0)
