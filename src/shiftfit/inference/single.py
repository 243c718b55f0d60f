"""The mode and the posterior of one PyMC model."""

import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from shiftfit.distributions import bound, checks, describing, graphs, likelihoods
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.distributions.pooling import GuidedRV
from shiftfit.inference import cells, isolated, methods, minima, record
from shiftfit.inference.fitted import Fitted
from shiftfit.inference.objective import Objective

_MOST_PARAMETERS_FOR_A_MODE = 2000  # the Hessian is dense
_MOST_PARAMETERS_CHARTED = 5
_CHARTED_OPTIONS = {
    "draws",
    "tune",
    "chains",
    "cores",
    "random_seed",
    "progressbar",
    "target_accept",
    "quiet",
}


def find_map(model: pm.Model | None = None) -> xr.DataTree:
    """The model's mode: its highest interior peak, in the declared parameters and without a Jacobian.

    The result holds the mode as a posterior of one draw, so ArviZ and ``pm.sample_posterior_predictive``
    accept it. `summary` shows it with its standard errors and its status: ``ok``, ``at_bound``,
    ``at_minimum`` or ``no_mode``.
    """
    model = pm.modelcontext(model)
    found = likelihoods.prepare(model)
    objective = Objective(model, found)
    if objective.size > _MOST_PARAMETERS_FOR_A_MODE:
        raise ValueError(
            f"find_map takes up to {_MOST_PARAMETERS_FOR_A_MODE} parameters, not {objective.size}. Use sample."
        )
    if objective.all_flat and len(found) == 1:
        distinct = len(np.unique(graphs.evaluate(found[0].values)[0]))
        if distinct < objective.size:
            raise ValueError(checks.too_few(found[0].rv.name, distinct, objective.size))
    fitted = methods.modes(objective, objective.problem(), [])
    parts = record.label(fitted, model, record.Labels(), record.STATISTICS["map"])
    return _complete(xr.DataTree.from_dict(parts | _data_of(model)), model, found, "map")


def sample(model: pm.Model | None = None, **options: Any) -> xr.DataTree:
    """Draws from the model's posterior by NUTS, checked. Options are those of ``pm.sample``.

    Divergences, an R-hat above 1.01 and a collapse onto a tied minimum raise a `SamplingWarning`, and give
    the result the status ``unreliable``.
    """
    if isinstance(model, int):
        raise TypeError(f"The first argument is the model. Write sample(draws={model}).")
    model = pm.modelcontext(model)
    found = likelihoods.prepare(model)
    options = {"draws": 1000, "chains": 4} | {
        name: value for name, value in options.items() if value is not None
    }
    each = checks.count("draws", options["draws"]) * checks.count("chains", options["chains"])
    if each > 100_000:  # finding the shapes takes a moment
        checks.draws_fit(each, max(int(np.prod(shape)) for shape in model.eval_rv_shapes().values()))
    result = _sample_charted(model, found, options)
    if result is None:
        result = _sample_with_pymc(model, options)
    diagnostics = result["diagnostics"]
    if collapse := _collapse(model, found, result["posterior"].dataset):
        diagnostics["status"], diagnostics["reason"] = (
            "unreliable",
            f"{collapse} {diagnostics['reason'].item()}".strip(),
        )
    if reason := diagnostics["reason"].item():
        warnings.warn(reason, checks.SamplingWarning, stacklevel=2)
    return _complete(result, model, found, "nuts")


def _sample_charted(
    model: pm.Model, found: Sequence[Likelihood], options: dict[str, Any]
) -> xr.DataTree | None:
    """Sample a small model in coordinates fitted to its posterior. None if that does not apply."""
    scalars = all(rv.ndim == 0 and rv.dtype == "float64" for rv in model.free_RVs)
    if not (
        found
        and scalars
        and len(model.free_RVs) <= _MOST_PARAMETERS_CHARTED
        and set(options) <= _CHARTED_OPTIONS
    ):
        return None
    objective = Objective(model, found)
    methods.check_suits(objective, "nuts")
    problem = objective.problem()
    methods.warm_up(objective, "nuts")
    settings = {
        name: options[name] for name in ("draws", "chains", "cores", "target_accept") if name in options
    }
    seed = np.random.SeedSequence(np.random.default_rng(options.get("random_seed")).integers(2**63))
    show = bool(options.get("progressbar", True)) and not options.get("quiet")
    began = time.perf_counter()
    fitted = methods.draws(
        objective, problem, [], seed, tune=options.get("tune", methods.TUNE), progress_bar=show, **settings
    )
    if not fitted.posterior:
        return None  # PyMC's sampler shows what is wrong
    parts = record.label(fitted, model, record.Labels())
    parts["posterior"].attrs["sampling_time"] = time.perf_counter() - began
    return xr.DataTree.from_dict(parts | _data_of(model))


def _sample_with_pymc(model: pm.Model, options: dict[str, Any]) -> xr.DataTree:
    continuous = all(rv.dtype.startswith("float") for rv in model.free_RVs)
    by_pymc = {"step", "init", "trace", "callback", "nuts_sampler", "nuts", "backend"} & set(options)
    if continuous and not by_pymc and isinstance(options.get("initvals", {}), dict):
        # Guided coordinates have already taken out the correlations that a low-rank mass matrix would learn.
        guided = any(isinstance(rv.owner.op, GuidedRV) for rv in model.free_RVs)
        nuts = {"adaptation": "diag" if guided else "low_rank"}
        options = {"nuts_sampler": "nutpie", "nuts": nuts, "target_accept": 0.9} | options
    result = pm.sample(model=model, **{"compute_convergence_checks": False} | options)
    variables = [
        result["posterior"][rv.name].values for rv in model.free_RVs if rv.name in result["posterior"]
    ]
    statistics = result["sample_stats"]
    diverging = (
        statistics["diverging"].values
        if "diverging" in statistics
        else np.zeros(variables[0].shape[:2], bool)
    )
    fitted = Fitted(methods.judge_chains(variables, diverging))
    result["diagnostics"] = record.label(fitted, model, record.Labels())["diagnostics"]
    return result


def _collapse(model: pm.Model, found: Sequence[Likelihood], posterior: xr.Dataset) -> str:
    """A sentence if the draws of a shift have sunk onto a minimum that several values share."""
    for likelihood in found:
        rv = graphs.selected_from(likelihood.law.shift)
        if not bound.is_bounded(rv) or rv.name not in posterior or graphs.is_random(*rv.owner.inputs[3:]):
            continue
        limit, bounds, spread = graphs.evaluate(likelihood.event_limit, *rv.owner.inputs[3:])
        sunk = (bounds - posterior[rv.name].values < 1e-9 * spread + 1e-15 * np.abs(bounds)).mean(
            axis=(0, 1)
        ) > 0.05
        for minimum in np.broadcast_to(bounds, sunk.shape)[sunk]:
            if (ties := int((limit == minimum).sum())) > 1:
                return (
                    f'"{rv.name}" collapsed onto the minimum, {minimum:g}, where {ties} values tie and make the '
                    "posterior improper. Declare the step that the values were rounded to, with resolution=."
                )
    return ""


def _data_of(model: pm.Model) -> dict[str, xr.Dataset]:
    coords, dims = coords_and_dims_for_inferencedata(model)
    parts = {}
    for part, arrays in (
        ("observed_data", find_observations(model)),
        ("constant_data", find_constants(model)),
    ):
        variables = {}
        for name, array in arrays.items():
            own = [
                dim or f"{name}_dim_{i}" for i, dim in enumerate(dims.get(name) or [None] * np.ndim(array))
            ]
            labels = {dim: coords.get(dim, np.arange(n)) for dim, n in zip(own, np.shape(array), strict=True)}
            variables[name] = xr.DataArray(array, dims=own, coords=labels)
        if variables:
            parts[part] = xr.Dataset(variables)
    return parts


def _complete(result: xr.DataTree, model: pm.Model, found: Sequence[Likelihood], method: str) -> xr.DataTree:
    result.attrs |= record.attributes(method, model, found) | {"priors": describing.describe_all(model)}
    posterior = result["posterior"].to_dataset()
    bounded = len(found) == 1 and found[0].bounds_shift and graphs.is_random(found[0].law.shift)
    try:
        for name, dataset in cells.tabulate(model, found, posterior).items():
            result[name] = dataset
        needs_minima = bounded and method == "nuts" and "elpd_of_minimum" not in result["diagnostics"]
        if needs_minima and (integrated := minima.by_integration(model, found[0], posterior)) is not None:
            result["minima"] = integrated
    except Exception as error:  # a model can be anything, and hours of draws must not be lost over an extra
        warnings.warn(
            f"The result is whole, but plot_fit or loo will not work on it: {error!r}", stacklevel=3
        )
    if bounded:
        _flag_early_values(result, found[0])
    return result


def _flag_early_values(result: xr.DataTree, likelihood: Likelihood) -> None:
    [limits] = graphs.evaluate(likelihood.event_limit.ravel())
    shifts = np.zeros(len(limits), int)
    if "family_parameters" in result.children:  # cells with equal shifts share their early values
        _, shifts = np.unique(result["family_parameters"]["alpha"].data[0, 0], return_inverse=True)
        shifts = shifts[result["observations"]["cell_index"].data]
    order = np.argsort(shifts, kind="stable")
    early = isolated.early_values(limits[order], np.append(0, np.bincount(shifts).cumsum()))
    observed = result["observed_data"].dataset[likelihood.rv.name]
    rows = observed[observed.dims[0]].values if observed.ndim == 1 else np.arange(len(limits))
    if sentences := [
        isolated.sentence(limits[order[each]], list(rows[order[each]])) for each in early.values()
    ]:
        more = [f"So do {len(sentences) - 3} more shifts."] if len(sentences) > 3 else []
        complaint = " ".join(sentences[:3] + more)
        result["diagnostics"]["reason"] = f"{result['diagnostics']['reason'].item()} {complaint}".strip()
        warnings.warn(complaint, checks.DataWarning, stacklevel=4)
