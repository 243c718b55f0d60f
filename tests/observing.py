"""Simulated samples of any family, observed in each way."""

import numpy as np
import pandas as pd
from family_table import in_scipy

KINDS = ["exact", "right", "mixed", "rounded", "trimmed"]


def observe(family, kind, count, n, seed=0):
    """Simulated groups, the options of `fit` for them, and the interval in which each event lay."""
    rng, truth = np.random.default_rng(seed), in_scipy(family)
    (early, late), options = truth.ppf([0.1, 0.8]), {}
    y = truth.ppf(rng.uniform(*((0.1, 0.8) if kind == "trimmed" else (0, 1)), count * n))
    low = high = y
    if kind == "right":
        low, high, options = np.minimum(y, late), np.where(y > late, np.inf, y), {"censored": y > late}
    elif kind == "mixed":
        kinds = np.select(
            [y < early, y > late, rng.random(len(y)) < 0.5], ["left", "right", "interval"], "none"
        )
        begin = np.floor(y / 25) * 25
        low = np.select([kinds == "left", kinds == "right", kinds == "interval"], [-np.inf, late, begin], y)
        high = np.select(
            [kinds == "left", kinds == "right", kinds == "interval"], [early, np.inf, begin + 25], y
        )
        options = {"censored": kinds, "interval_end": high}
    elif kind == "rounded":
        low, high, options = (np.round(y / 20) - 0.5) * 20, (np.round(y / 20) + 0.5) * 20, {"resolution": 20}
    elif kind == "trimmed":
        options = {"within": (early, late)}
    elif kind == "contaminated":
        low = high = np.where(rng.random(len(y)) < 0.04, rng.uniform(0, 1500, len(y)), y)
        options = {"contaminants": True, "within": (0, 1500)}
    value = low + 10 if kind == "rounded" else np.where(np.isfinite(low), low, high)
    return pd.DataFrame(
        {"group": np.repeat(np.arange(count), n), "rt": value, "low": low, "high": high}
    ), options
