"""PyTensor's Numba back end, and changing a graph in place."""

import pickle
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pytensor
from numba.core.caching import NullCache
from pytensor.graph.replace import _vectorize_node
from pytensor.link.numba.cache import compile_numba_function_src


def to_numba(inputs: Sequence[Any], outputs: Sequence[Any]) -> tuple[Any, bool]:
    """A graph as a Numba function, and whether it is safe on disk: one that calls back into Python is not."""
    function = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn
    return function, not isinstance(function._cache, NullCache)


@cache
def compile_by_own_source(kind: type) -> None:
    """Ops of this kind have `for_numba`, which gives the source of a function `loop`, its globals, and a key."""
    from pytensor.link.numba.dispatch import basic

    @basic.register_funcify_and_cache_key(kind)
    def funcify(op: Any, **_: Any) -> tuple[Any, str]:
        source, names, key = op.for_numba()
        return basic.numba_njit(compile_numba_function_src(source, "loop", names)), key


def vectorize_as(kind: type, function: Callable[..., Sequence[Any]]) -> None:
    """`function` takes a node and its batched inputs, and gives the outputs."""
    _vectorize_node.register(kind)(lambda op, node, *inputs: list(function(node, *inputs)))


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
