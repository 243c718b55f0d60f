"""Draws from `pm.sample`, for a model that is too large for a chart or when the user asks for it."""

import threading
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from shiftfit import graphs
from shiftfit._compat.pytensor import despite_damaged_cache
from shiftfit.distributions.pooling import GuidedRV
from shiftfit.interrupts import interruptible, keeping

_TARGET_ACCEPT = 0.9  # above PyMC's 0.8, as the curvature changes fast where a shift nears its bound
_NO_START = "All initialization points failed"  # in the error of nutpie
_one_at_a_time = threading.Lock()


def is_asked_for(options: dict[str, Any]) -> bool:
    """Whether the options name one of PyMC's samplers or back ends, or need what only its own sampler does."""
    named = any(map(options.get, ("nuts_sampler", "step", "backend", "compile_kwargs", "callback")))
    per_chain = not isinstance(options.get("initvals", {}), dict)
    return named or per_chain or "trace" in options or options.get("init", "auto") != "auto"


def sample(model: pm.Model, options: dict[str, Any]) -> xr.DataTree:
    continuous = all(rv.dtype.startswith("float") for rv in model.free_RVs)
    if options.get("nuts_sampler") == "nutpie" or (continuous and not is_asked_for(options)):
        # Guided coordinates have already taken out the correlations that a low-rank mass matrix would learn.
        guided = any(graphs.is_made_by(rv, GuidedRV) for rv in model.free_RVs)
        target = {} if "target_accept" in options else {"target_accept": _TARGET_ACCEPT}
        nuts = {"adaptation": "diag" if guided else "low_rank"} | target | options.get("nuts", {})
        options = options | {"nuts_sampler": "nutpie", "nuts": nuts}
    tree, options = None, {"compute_convergence_checks": False} | options
    try:
        with _one_at_a_time, interruptible():  # pm.sample answers Ctrl-C with whatever it has
            tree = despite_damaged_cache(lambda: _from_a_possible_start(model, options))
            if not _is_drawn(tree, model).all():
                raise KeyboardInterrupt
    except KeyboardInterrupt:
        if tree is None or not (lengths := _is_drawn(tree, model).sum(axis=1)).any():
            raise
        long = np.flatnonzero(2 * lengths >= lengths.max())  # some chains may not have begun
        kept = {"chain": long, "draw": slice(lengths[long].min())}
        finished = {part: tree[part].dataset.isel(kept) for part in ("posterior", "sample_stats")}
        with keeping(xr.DataTree.from_dict(finished)):
            raise
    return tree


def _from_a_possible_start(model: pm.Model, options: dict[str, Any]) -> xr.DataTree:
    """nutpie moves each start by up to 1, which takes an unbounded shift in seconds past the data."""
    try:
        return pm.sample(model=model, **options)
    except RuntimeError as error:
        if _NO_START not in str(error):
            raise
    # This names the variable, if the start itself is impossible.
    model.check_start_vals(model.initial_point())
    unmoved = options.get("compile_kwargs", {}) | {"jitter_rvs": set()}
    return pm.sample(model=model, **options | {"compile_kwargs": unmoved})


def diverging(tree: xr.DataTree) -> np.ndarray:
    """By chain and draw. Only a Hamiltonian sampler can."""
    statistics = tree["sample_stats"].dataset
    never = np.zeros((statistics.sizes["chain"], statistics.sizes["draw"]), bool)
    return statistics["diverging"].values if "diverging" in statistics else never


def _is_drawn(tree: xr.DataTree, model: pm.Model) -> np.ndarray:
    """By chain and draw. nutpie pads what it did not finish with NaN."""
    values = tree["posterior"].dataset[model.free_RVs[0].name].values
    return ~np.isnan(values).all(axis=tuple(range(2, values.ndim)))
