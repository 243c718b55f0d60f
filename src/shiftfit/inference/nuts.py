"""nutpie's NUTS on a compiled kernel, in the scores of `transport`, where the posterior is nearly normal."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numba import types

from shiftfit.inference import transport
from shiftfit.inference.problem import PARAMETER, Problem
from shiftfit.inference.surface import as_pointer, call_kernel

if TYPE_CHECKING:
    from shiftfit.inference.kernel import Kernel

_DOUBLES = types.CPointer(types.float64)
_STATISTICS = ("diverging", "depth", "n_steps", "step_size", "energy", "logp", "mean_tree_accept")


def run(
    kernel: "Kernel",
    problem: Problem,
    spline: np.ndarray,
    axis: int,
    seed: np.random.SeedSequence,
    **options: Any,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """One group's draws as (chain, draw, parameter), and the sampler's statistics as (chain, draw)."""
    [work], [parameters], size = problem.work, problem.parameters, problem.parameters.shape[1]
    addresses = [array.ctypes.data for array in (work, problem.ends, parameters, spline)]
    nutpie, log_density, copy_scores = load()
    model = nutpie.compile_pymc.CompiledPyMCModel(
        dims={},
        compiled_logp_func=log_density,
        compiled_expand_func=copy_scores,
        initial_point_func=lambda chain_seed: np.random.default_rng(chain_seed).uniform(-2, 2, size),
        user_data=np.array([kernel.address, *addresses, len(spline), axis], dtype=np.int64),
        n_expanded=size,
        shape_info=(["scores"], [slice(0, size)], [(size,)]),
        _n_dim=size,
        _shapes={"scores": (size,)},
        _coords={},
        **dict.fromkeys(["shared_data", "shared_var_keys", "logp_func", "expand_func"]),
    )
    # Blocking, nutpie would answer Ctrl-C with a short trace as if it were the result.
    number = int(seed.generate_state(1)[0])
    sampler = nutpie.sample(model, seed=number, blocking=False, return_raw_trace=True, **options)
    try:
        draws, statistics = sampler.wait().get_arrow_trace()
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    scores = _column(draws, "scores").reshape(len(draws), -1, size)[:, options["tune"] :]
    flat = np.ascontiguousarray(scores.reshape(-1, size))
    points, _ = transport.log_densities(0, work, problem.ends, parameters, spline, axis, flat)
    return points.reshape(scores.shape), {
        name: _column(statistics, name)[:, options["tune"] :] for name in _STATISTICS
    }


def _column(chains: list[Any], name: str) -> np.ndarray:
    import pyarrow

    arrays = [pyarrow.array(chain.column(name)) for chain in chains]
    return np.stack(
        [(a.flatten() if hasattr(a, "flatten") else a).to_numpy(zero_copy_only=False) for a in arrays]
    )


@cache
def load() -> tuple[Any, Any, Any]:
    """nutpie, which takes seconds to import, and the two functions that it calls."""
    import nutpie.compile_pymc

    log_density = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
    expand = types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)
    return (
        nutpie,
        numba.cfunc(log_density, cache=True, error_model="numpy")(_log_density),
        numba.cfunc(expand, cache=True)(_copy_scores),
    )


def _log_density(dimension: int, position: Any, gradient: Any, value: Any, user_data: Any) -> int:
    size = np.int64(dimension)
    kernel, work, ends, parameters, knots, knot_count, axis = numba.carray(user_data, 7, np.int64)
    p = numba.carray(as_pointer(parameters), size, PARAMETER)
    spline = numba.carray(as_pointer(knots), (knot_count, size + size * size), np.float64)
    scores, slopes = numba.carray(position, size), numba.carray(gradient, size)
    space = np.empty(2 + 6 * size + size * size)  # its own, as chains share the user data
    point, terms, out = space[: 3 * size + 1], space[3 * size + 1 : 5 * size + 1], space[5 * size + 1 :]
    value[0] = transport.place(spline, axis, p, scores, point, terms)
    if math.isfinite(value[0]):
        call_kernel(kernel, point.ctypes.data, work, ends, out.ctypes.data)
        value[0] += out[0]
        transport.pull_back(spline, axis, scores, terms, out, slopes)
    total = value[0]
    for i in range(size):
        total += slopes[i]
    return 0 if math.isfinite(total) else 4  # nutpie counts a positive code as a divergence


def _copy_scores(dimension: int, expanded: int, position: Any, out: Any, user_data: Any) -> int:
    for i in range(dimension):
        out[i] = position[i]
    return 0
