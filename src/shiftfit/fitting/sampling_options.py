"""The options that `fit` and `sample` share, checked before any work is done."""

import inspect
from typing import Any

import numpy as np
import pymc as pm

from shiftfit.messages import check_count, check_draws, check_probability

OF_NUTS = {"draws", "chains", "tune", "target_accept", "cores"}  # which every sampler takes
_USUAL: Any = {"map": {}, "quadrature": {"chains": 2, "draws": 500}, "nuts": {"chains": 4, "draws": 1000}}
_FOR_LIVES, _MOST_FOR_LIVES = 40_000, 10_000  # over all groups, and for one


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


def draws_for_lives(groups: int) -> int:
    """For each chain. A bound on life lies in a long tail, where 1,000 draws leave it uncertain by a tenth."""
    return int(np.clip(_FOR_LIVES // groups, _USUAL["quadrature"]["draws"], _MOST_FOR_LIVES))


def of_sample(model: pm.Model, largest: int, given: dict[str, Any]) -> dict[str, Any]:
    """Those of `pm.sample`, with variables by name, and with every free one kept until the draws are checked."""
    options = checked("nuts", largest, **given)
    if not options.get("return_inferencedata", True):
        raise ValueError("sample always returns a DataTree. For return_inferencedata=False, call pm.sample.")
    if isinstance(options.get("initvals"), dict):
        options["initvals"] = {getattr(key, "name", key): value for key, value in options["initvals"].items()}
    if "var_names" in options:
        for name in set(options["var_names"]) - {each.name for each in model.unobserved_RVs}:
            raise ValueError(f'var_names has "{name}", which is neither a free variable nor a deterministic.')
        options["var_names"] = list({*options["var_names"], *(rv.name for rv in model.free_RVs)})
    return options


def for_nutpie(options: dict[str, Any]) -> dict[str, Any]:
    """Those of `pm.sample` that concern a run of NUTS, under nutpie's names."""
    for name in options.keys() - {*inspect.signature(pm.sample).parameters, "nuts", "target_accept"}:
        raise TypeError(f'sample has no option "{name}".')
    settings = {name: options[name] for name in options.keys() & OF_NUTS}
    settings |= {n.replace("max_treedepth", "maxdepth"): v for n, v in options.get("nuts", {}).items()}
    settings["progress_bar"] = bool(options.get("progressbar", True)) and not options.get("quiet")
    return settings | {"save_warmup": not options.get("discard_tuned_samples", True)}


def seed_of(random_seed: Any) -> np.random.SeedSequence:
    return np.random.SeedSequence(int(np.random.default_rng(random_seed).integers(2**63)))
