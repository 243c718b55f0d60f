"""Numba with a safe cache, and calls by address.

Numba's own cache misses a change in any function but the outermost, and fails for good on a damaged file.
"""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import pytensor
import pytensor.link.numba.cache  # makes compiled symbols unique across processes, as loading them needs
from llvmlite import ir
from numba.core import caching, compiler, compiler_lock, registry, serialize
from numba.extending import intrinsic

from shiftfit import files
from shiftfit._compat.pytensor import despite_damaged_cache
from shiftfit.interrupts import interruptible

_PACKAGE = Path(__file__).parents[1]
_CONTEXT = registry.cpu_target
_functions: dict[str, tuple[Any, int]] = {}  # each keeps its machine code alive
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True}


def inner(function: Any) -> Any:
    """For a function that allocates nothing. It skips reference counting, which costs as much as a kernel."""
    compiled = numba.njit(_nrt=False, no_cfunc_wrapper=True, **_OPTIONS)(function)
    template = compiled.get_call_template
    # Numba would compile it anew for each constant that it is called with.
    compiled.get_call_template = lambda types, keywords: template(
        tuple(map(numba.types.unliteral, types)), keywords
    )
    return compiled


class _Cache(caching.NullCache):
    """One file for each compiled function, named by all that it depends on, with a checksum."""

    def __init__(self, key: str) -> None:
        self.key = key

    def _path(self, signature: Any) -> Path:
        machine = _CONTEXT.target_context.codegen().magic_tuple(), numba.__version__, sys.version
        name = sha256(f"{self.key} {signature} {machine}".encode()).hexdigest()
        return pytensor.config.base_compiledir / "shiftfit" / name

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError):
            stored = self._path(signature).read_bytes()
            if pytensor.config.numba__cache and sha256(stored[32:]).digest() == stored[:32]:
                return compiler.CompileResult._rebuild(context, *pickle.loads(stored[32:]))

    def save_overload(self, signature: Any, result: Any) -> None:
        if pytensor.config.numba__cache and not result.library.has_dynamic_globals:
            with suppress(OSError):  # a full or read-only disk costs only time
                stored = serialize.dumps(result._reduce())
                files.write(self._path(signature), sha256(stored).digest() + stored)


@cache
def source_digest(*patterns: str) -> str:
    """Of these files of shiftfit, and of those that all compiled code depends on."""
    patterns += "compiled/layout.py", "_compat/numba.py"
    paths = [path for pattern in patterns for path in _PACKAGE.glob(pattern)]
    return sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


def key_of(function: Any) -> str:
    """Changes with any file of the function's package."""
    package = function.__module__.split(".")[1]
    return f"{function.__module__} {function.__name__} {source_digest(f'{package}/*.py')}"


def outer(function: Any) -> Any:
    """Compile a function that Python calls, and keep it on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _Cache(key_of(function))
    return compiled


def c_function(key: str, signature: Any, build: Callable[[], tuple[Any, bool]]) -> int:
    """The address of a C function. `build` gives its Python source function, and whether it may be stored."""

    def compiled() -> Any:
        function, storable = build()
        [result] = numba.njit(signature, **_OPTIONS)(function).overloads.values()
        # Builds can differ in their last digits, so one that another process stored meanwhile comes first.
        if (earlier := _Cache(key).load_overload(signature, _CONTEXT.target_context)) is None and storable:
            _Cache(key).save_overload(signature, result)
        return earlier or result

    if key not in _functions:
        with compiler_lock.global_compiler_lock, interruptible():
            result = _Cache(key).load_overload(signature, _CONTEXT.target_context)
            result = result or despite_damaged_cache(compiled)
            address = result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)
            _functions.setdefault(key, (result, address))
    return _functions[key][1]


@intrinsic
def call_address(typing: Any, address: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Call a C function of four pointers, all given as integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        function = builder.inttoptr(arguments[0], ir.FunctionType(ir.VoidType(), [pointer] * 4).as_pointer())
        builder.call(function, [builder.inttoptr(each, pointer) for each in arguments[1:]])

    return numba.void(address, first, second, third, fourth), generate


@intrinsic
def as_pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())

    return numba.types.voidptr(address), generate
