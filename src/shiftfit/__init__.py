"""Modes and posteriors of shifted distributions, for response times and lifetimes."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"
FORMAT = 1  # of saved results

# PyMC and ArviZ take seconds to import, so each name loads its module on first use.
_NAMES = {
    "declarations.bambi": "bambi_family",
    "declarations.classes": "ExGaussian ShiftedGamma ShiftedLogNormal ShiftedWald ShiftedWeibull",
    "declarations.hierarchical": "hierarchical",
    "declarations.prediction": "predict",
    "declarations.regression": "regression",
    "declarations.shift": "Shift",
    "fitting.fit": "fit",
    "fitting.models": "find_map sample",
    "fitting.threshold": "compare_threshold",
    "messages": "DataWarning SamplingWarning",
    "plots.fit": "plot_fit",
    "plots.groups": "plot_groups",
    "plots.parameters": "plot_pair plot_posterior",
    "plots.shrinkage": "plot_shrinkage",
    "plots.weibull": "plot_weibull",
    "results.leave_one_out": "compare loo",
    "results.quantities": "quantities",
    "results.summary": "summary",
    "studies.expected": "expected_posterior",
    "studies.plot_grids": "plot_expected_posterior plot_surfaces",
    "studies.plot_recovery": "plot_recovery",
    "studies.recovery": "recovery",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'shiftfit' has no attribute {name!r}")
    return getattr(import_module(f"shiftfit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
