"""nutpie's NUTS on a C function, which its public interface does not offer."""

from types import SimpleNamespace
from typing import Any

import numba
import numpy as np

from shiftfit._compat.numba import c_function, key_of

_KNOWN_VERSIONS = ("0.16.",)  # no exception would tell of a change in the C signatures
_DOUBLES, _SIZE = numba.types.CPointer(numba.float64), numba.uint64
_LOG_DENSITY = numba.int64(_SIZE, _DOUBLES, _DOUBLES, _DOUBLES, numba.types.voidptr)
_EXPAND = numba.int64(_SIZE, _SIZE, _DOUBLES, _DOUBLES, numba.types.voidptr)
_STATISTICS = ("diverging", "depth", "n_steps", "step_size", "energy", "logp", "mean_tree_accept")
DIVERGED = 4  # what a log density returns where it has no finite value; otherwise 0


def is_as_expected() -> bool:
    """Whether this nutpie's internals are those that `sample` uses."""
    try:
        import nutpie

        _model(0, 0, np.zeros(1), 1, None)
        return nutpie.__version__.startswith(_KNOWN_VERSIONS) and bool(nutpie._lib.PyTrace.get_arrow_trace)
    except (ImportError, AttributeError, TypeError):
        return False


def sample(log_density: Any, user_data: np.ndarray, size: int, start: Any, **options: Any) -> dict[str, Any]:
    """The `position` and the statistics by chain and draw, warm-up included.

    `log_density(size, position, gradient, value, user_data)` is compiled. `start(seed)` gives a position.
    """
    import nutpie
    import pyarrow

    density = c_function(key_of(log_density), _LOG_DENSITY, lambda: (log_density, True))
    expand = c_function(key_of(_copy), _EXPAND, lambda: (_copy, True))
    # Blocking, nutpie would answer Ctrl-C with a short trace as if it were the result.
    model = _model(density, expand, user_data, size, start)
    sampler = nutpie.sample(model, blocking=False, return_raw_trace=True, **options)
    try:
        draws, statistics = sampler.wait().get_arrow_trace()
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    position = np.array([pyarrow.array(chain.column("position")).flatten() for chain in draws])
    columns = {name: np.array([pyarrow.array(s.column(name)) for s in statistics]) for name in _STATISTICS}
    return columns | {"position": position.reshape(len(draws), -1, size)}


def _model(log_density: int, expand: int, user_data: np.ndarray, size: int, start: Any) -> Any:
    from nutpie.compile_pymc import CompiledPyMCModel

    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=SimpleNamespace(address=log_density),
        compiled_expand_func=SimpleNamespace(address=expand),
        initial_point_func=start,
        user_data=user_data,
        n_expanded=size,
        shape_info=(["position"], [slice(0, size)], [(size,)]),
        _n_dim=size,
        _shapes={"position": (size,)},
        _coords={},
        **dict.fromkeys(["shared_data", "shared_var_keys", "logp_func", "expand_func"]),
    )


def _copy(size: int, expanded: int, position: Any, out: Any, user_data: Any) -> int:
    for i in range(size):
        out[i] = position[i]
    return 0
