"""PyTensor's Numba back end, and changing a graph in place."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import pytensor
from numba.core.caching import NullCache


def to_numba(inputs: Sequence[Any], outputs: Sequence[Any]) -> tuple[Any, bool]:
    """A graph as a Numba function, and whether it is safe on disk: one that calls back into Python is not."""
    function = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn
    return function, not isinstance(function._cache, NullCache)


def despite_damaged_cache[T](compile_and_run: Callable[[], T]) -> T:
    """PyTensor stops at a cache file that was cut short. Without their indexes, such files are rewritten."""
    try:
        return compile_and_run()
    except (EOFError, pickle.UnpicklingError):
        for index in (pytensor.config.base_compiledir / "numba").glob("*.nbi"):
            index.unlink(missing_ok=True)
        return compile_and_run()


def redefine(variable: Any, new: Any) -> None:
    """Make a variable the output that `new` is, so that all that was built on it stays valid."""
    variable.owner, variable.index = new.owner, new.index
    new.owner.outputs[new.index] = variable
