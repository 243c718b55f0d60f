"""Running a function that was written for Numba in plain Python, with the same arithmetic to the last bit.

Python raises where compiled code gives an infinity or NaN. So each function gets a twin whose numbers are NumPy's.
"""

import ctypes
import dis
import math
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_OF_FOUR_POINTERS = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


def run(function: Any, *arguments: Any) -> Any:
    records: list[tuple[np.ndarray, np.ndarray]] = []
    with np.errstate(all="ignore"):
        result = _twin(function)(*(_unpacked(each, records) for each in arguments))
    for array, objects in records:
        array.flat = np.array([tuple(vars(each).values()) for each in objects.flat], array.dtype)
    return result


def call_address(address: int, *pointers: int) -> None:
    _OF_FOUR_POINTERS(int(address))(*map(int, pointers))


def _unpacked(value: Any, records: list[tuple[np.ndarray, np.ndarray]]) -> Any:
    """Records become objects, whose fields are ten times as quick to reach. `records` receives each pair."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(_unpacked(each, records) for each in value)
    if not (isinstance(value, np.ndarray) and value.dtype.names):
        return _number(value)
    objects = np.empty(value.shape, object)
    objects.flat = [SimpleNamespace(**dict(zip(value.dtype.names, each, strict=True))) for each in value.flat]
    records.append((value, objects))
    return objects


def _number(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_number, value))
    if isinstance(value, CodeType):
        return value.replace(co_consts=_number(value.co_consts))
    return np.float64(value) if isinstance(value, float) else value


def _without_errors(name: str) -> Callable[..., Any]:
    """The system's function, as in compiled code. NumPy's own can differ in the last digit."""

    def call(*numbers: float) -> Any:
        try:
            return _number(getattr(math, name)(*numbers))
        except (ValueError, OverflowError):
            return getattr(np, name)(*numbers)

    return call


_ARITHMETIC = "acos asinh copysign erfc exp expm1 floor isfinite isnan log log1p sqrt"
_MATH = SimpleNamespace(
    pi=np.float64(math.pi), **{name: _without_errors(name) for name in _ARITHMETIC.split()}
)


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := _stand_in(getattr(self._module, name)))
        return found


def _stand_in(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _MATH if value is math else _Module(value) if value.__name__.startswith("shiftfit") else value
    return _twin(value) if hasattr(value, "py_func") else getattr(value, "uncompiled", _number(value))


@cache
def _twin(compiled: Any) -> Callable[..., Any]:
    function = compiled.py_func
    loaded = {each.argval for each in dis.get_instructions(function) if each.opname == "LOAD_GLOBAL"}
    used = function.__globals__.keys() & {*loaded, "__builtins__"}
    return FunctionType(
        _number(function.__code__), {name: _stand_in(function.__globals__[name]) for name in used}
    )
