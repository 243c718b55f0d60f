"""Modes and posteriors of shifted distributions, for response times and lifetimes."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"
FORMAT = 1  # of saved results

# PyMC and ArviZ take seconds to import, so each name loads its module on first use.
_MODULES = {
    "DataWarning": "distributions.checks",
    "ExGaussian": "distributions.classes",
    "SamplingWarning": "distributions.checks",
    "Shift": "distributions.bound",
    "ShiftedGamma": "distributions.classes",
    "ShiftedLogNormal": "distributions.classes",
    "ShiftedWald": "distributions.classes",
    "ShiftedWeibull": "distributions.classes",
    "bambi_family": "declarations.bambi",
    "compare": "results.leave_one_out",
    "expected_posterior": "studies.expected",
    "find_map": "inference.single",
    "fit": "inference.many",
    "hierarchical": "inference.hierarchical",
    "loo": "results.leave_one_out",
    "plot_expected_posterior": "studies.plot_grids",
    "plot_fit": "results.plot_fit",
    "plot_groups": "results.plot_groups",
    "plot_pair": "results.plot_parameters",
    "plot_posterior": "results.plot_parameters",
    "plot_recovery": "studies.plot_recovery",
    "plot_shrinkage": "results.plot_shrinkage",
    "plot_surfaces": "studies.plot_grids",
    "predict": "inference.hierarchical",
    "quantities": "results.quantities",
    "recovery": "studies.recovery",
    "sample": "inference.single",
    "summary": "results.summary",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'shiftfit' has no attribute {name!r}")
    return getattr(import_module(f"shiftfit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
