"""The options that `fit` and `sample` share, checked before any work is done."""

from typing import Any

import numpy as np

from shiftfit.messages import check_count, check_draws, check_probability

OF_NUTS = {"draws", "chains", "tune", "target_accept", "cores"}  # which every sampler takes
_USUAL: Any = {"map": {}, "quadrature": {"chains": 2, "draws": 500}, "nuts": {"chains": 4, "draws": 1000}}


def checked(method: str, groups: int, **given: Any) -> dict[str, Any]:
    """With the defaults filled in, and without those that are None."""
    if method not in _USUAL:
        raise ValueError(f'method must be "map", "quadrature" or "nuts", not {method!r}.')
    options = _USUAL[method] | {name: each for name, each in given.items() if each is not None}
    for name, least in {"chains": 1, "cores": 1, "tune": 0, "draws": int(method == "nuts")}.items():
        check_count(name, options.get(name, least), least)
    check_probability("target_accept", options.get("target_accept", 0.5))
    check_draws(options.get("chains", 1) * options.get("draws", 1), groups)
    return options


def seed_of(random_seed: Any) -> np.random.SeedSequence:
    return np.random.SeedSequence(int(np.random.default_rng(random_seed).integers(2**63)))
