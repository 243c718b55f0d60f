"""Modes and posteriors of shifted distributions, for response times and lifetimes."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# PyMC and ArviZ take seconds to import, so each name loads its module on first use.
_MODULES = {
    "Shift": "distributions.bound",
    "DataWarning": "distributions.checks",
    "SamplingWarning": "distributions.checks",
    "ExGaussian": "distributions.classes",
    "ShiftedGamma": "distributions.classes",
    "ShiftedLogNormal": "distributions.classes",
    "ShiftedWald": "distributions.classes",
    "compare": "results.leave_one_out",
    "bambi_family": "declarations.bambi",
    "hierarchical": "inference.hierarchical",
    "plot_shrinkage": "results.plot_shrinkage",
    "predict": "inference.hierarchical",
    "loo": "results.leave_one_out",
    "quantities": "results.quantities",
    "ShiftedWeibull": "distributions.classes",
    "find_map": "inference.single",
    "fit": "inference.many",
    "plot_fit": "results.plot_fit",
    "plot_groups": "results.plot_groups",
    "plot_pair": "results.plot_parameters",
    "plot_posterior": "results.plot_parameters",
    "sample": "inference.single",
    "expected_posterior": "studies.expected",
    "plot_expected_posterior": "studies.plot_grids",
    "plot_recovery": "studies.plot_recovery",
    "plot_surfaces": "studies.plot_grids",
    "recovery": "studies.recovery",
    "summary": "results.summary",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'shiftfit' has no attribute {name!r}")
    return getattr(import_module(f"shiftfit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
