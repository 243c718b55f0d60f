"""Numba with a safe cache, less compiling, and calls by address.

Numba's own cache misses a change in any function but the outermost, and fails for good on a damaged file.
"""

import copy
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, update_wrapper
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import pytensor
import pytensor.link.numba.cache  # makes compiled symbols unique across processes, as loading them needs
from llvmlite import binding, ir
from numba.core import caching, cgutils, codegen, compiler, compiler_lock, registry, serialize
from numba.extending import intrinsic

from shiftfit import files, waits
from shiftfit._compat import uncompiled
from shiftfit._compat.pytensor import despite_damaged_cache
from shiftfit.interrupts import interruptible

_PACKAGE = Path(__file__).parents[1]
_CONTEXT = registry.cpu_target
_functions: dict[str, tuple[Any, int]] = {}  # each keeps its machine code alive
# Seconds that a function runs uncompiled in one process, at most: about what compiling it takes.
_PATIENCE = 2.0
_is_busy = False
_COMPILING = "Compiling for this processor. That is done once, and kept for later runs."


class _Part(codegen.JITCodeLibrary):
    """Numba would optimise each function and make its machine code, and again in each that calls it."""

    _codegen: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized, self._codegen = True, copy.copy(self._codegen)
        self._codegen.set_env = lambda *_: None  # there is no machine code to give it to

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Whole(codegen.JITCodeLibrary):
    """Its parts are private to it, so LLVM can drop the arguments that they do not use."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr and function.name.startswith("_ZN8shiftfit"):
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


def _jit(function: Any, library: type, **options: Any) -> Any:
    class Pipeline(compiler.Compiler):
        def __init__(self, typing: Any, target: Any, _: Any, *others: Any) -> None:
            super().__init__(typing, target, own := library(target.codegen(), function.__qualname__), *others)
            own.enable_object_caching()

    return numba.njit(error_model="numpy", pipeline_class=Pipeline, **options)(function)


def inner(function: Any, allocates: bool = False) -> Any:
    """For a function that only compiled ones call. Reference counting costs as much as a kernel, so it is skipped."""
    compiled = _jit(function, _Part, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=allocates)
    template = compiled.get_call_template
    # Numba would compile it anew for each constant that it is called with.
    compiled.get_call_template = lambda types, keywords: template(
        tuple(map(numba.types.unliteral, types)), keywords
    )
    return compiled


allocating = partial(inner, allocates=True)


class _Cache(caching.NullCache):
    """One file for each compiled function, named by all that it depends on, with a checksum."""

    def __init__(self, key: str) -> None:
        self.key = key

    def _path(self, signature: Any) -> Path:
        machine = _CONTEXT.target_context.codegen().magic_tuple(), numba.__version__, sys.version
        name = sha256(f"{self.key} {signature} {machine}".encode()).hexdigest()
        return pytensor.config.base_compiledir / "shiftfit" / name

    def has(self, signature: Any) -> bool:
        return pytensor.config.numba__cache and self._path(signature).exists()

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


class _Outer:
    def __init__(self, seconds: Callable[..., float], function: Any) -> None:
        update_wrapper(self, function)
        self.compiled, self._seconds, self._spent = (
            _jit(function, _Whole, nogil=True, no_cfunc_wrapper=True),
            seconds,
            0.0,
        )
        self.compiled._cache = _Cache(key_of(function))

    def __call__(self, *arguments: Any) -> Any:
        if self.compiled.overloads:
            return self.compiled(*arguments)
        is_due, began = _is_busy or self._spent + self._seconds(*arguments) > _PATIENCE, time.thread_time()
        if is_due or not self._spent:
            signature = tuple(map(self.compiled.typeof_pyval, arguments))
            if (is_stored := self.compiled._cache.has(signature)) or is_due:
                with waits.doing("" if is_stored else _COMPILING):
                    self.compiled.compile(signature)
                return self.compiled(*arguments)
        result = uncompiled.run(self.compiled, *arguments)
        self._spent += time.thread_time() - began
        return result


def expect_much_work() -> None:
    """From now on every function is compiled when it is first called."""
    global _is_busy
    _is_busy = True


def outer(seconds: Callable[..., float]) -> Callable[[Any], Any]:
    """For a function that Python calls. It is compiled, and kept on disk, only when there is enough work for that.

    `seconds` says roughly how long it would take uncompiled, from its arguments.
    """
    return partial(_Outer, seconds)


def c_function(key: str, signature: Any, build: Callable[[], tuple[Any, bool]]) -> int:
    """The address of a C function. `build` gives its Python source function, and whether it may be stored."""

    def compiled() -> Any:
        function, storable = build()
        result = _jit(function, _Whole, no_cpython_wrapper=True).get_compile_result(signature)
        # Builds can differ in their last digits, so one that another process stored meanwhile comes first.
        if (earlier := _Cache(key).load_overload(signature, _CONTEXT.target_context)) is None and storable:
            _Cache(key).save_overload(signature, result)
        return earlier or result

    if key not in _functions:
        with compiler_lock.global_compiler_lock, interruptible():
            result = _Cache(key).load_overload(signature, _CONTEXT.target_context)
            with waits.doing("" if result else _COMPILING):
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


call_address.uncompiled = uncompiled.call_address


def linked_function(name: str, text: str) -> Any:
    """For compiled code to call, with a count and an address: a function in LLVM's text, which becomes part of it."""

    @intrinsic
    def call(typing: Any, count: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            library, module = _Part(context.codegen(), name), binding.parse_assembly(text)
            module.triple = builder.module.triple
            library.add_llvm_module(module)
            context.active_code_library.add_linking_library(library)
            pointer = ir.IntType(8).as_pointer()
            kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64), pointer])
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            builder.call(function, [arguments[0], builder.inttoptr(arguments[1], pointer)])

        return numba.void(numba.int64, address), generate

    return call


@intrinsic
def keep_alive(typing: Any, arrays: Any) -> Any:
    """Numba frees an array after its last use, and does not count the use of its address."""
    return numba.void(arrays), lambda *_: None


@intrinsic
def as_pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())

    return numba.types.voidptr(address), generate
