"""From the text of an LLVM function to its machine code, in some hundredths of a second."""

from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import compiler_lock, registry

_engines: list[Any] = []  # each keeps its machine code alive


@cache
def _processor() -> tuple[str, str, str]:
    """Numba's own choice, so that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES hold for kernels too."""
    return registry.cpu_target.target_context.codegen().magic_tuple()


def lanes() -> int:
    """Doubles in the widest register, or in two where that is narrow, as on Arm."""
    return 8 if "+avx512f" in _processor()[2] else 4


def address_of(name: str, text: str) -> int:
    triple, processor, features = _processor()
    with compiler_lock.global_compiler_lock:
        module = binding.parse_assembly(text)
        module.triple = triple
        module.verify()
        target = binding.Target.from_triple(triple)
        # As in Numba: on x86 code for a JIT has fixed addresses.
        relocation = "static" if target.name.startswith("x86") else "default"
        machine = target.create_target_machine(processor, features, 2, relocation, jit=True)
        _engines.append(engine := binding.create_mcjit_compiler(module, machine))
        engine.finalize_object()
        return engine.get_function_address(name)
