"""`find_map` and `sample`: the mode and the posterior of one PyMC model."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from shiftfit import graphs, waits
from shiftfit.compiled.objective import Batch, Objective, has_flat_priors
from shiftfit.data import checks
from shiftfit.declarations import presets
from shiftfit.declarations.preparing import Prepared, prepared_copy
from shiftfit.distributions import likelihoods
from shiftfit.fitting import (
    covering,
    judging,
    judging_models,
    loo_of_minima,
    modes,
    posteriors,
    pymc_sampler,
    regions,
    sampling_options,
    statuses,
)
from shiftfit.fitting.sampling_options import seed_of
from shiftfit.interrupts import interruptible, keeping
from shiftfit.messages import SamplingWarning, warn
from shiftfit.results import cells, writer
from shiftfit.results.parts import part_name
from shiftfit.solvers import lattice

_MOST_FOR_A_MODE = 2000  # parameters, as the Hessian is dense


@interruptible()
@graphs.in_double_precision()
@waits.doing("Finding the mode.")
def find_map(model: pm.Model | None = None) -> xr.DataTree:
    """The model's mode: its highest interior peak, in the declared parameters and without a Jacobian.

    The result holds the mode as a posterior of one draw, so ArviZ and ``pm.sample_posterior_predictive``
    accept it. `summary` shows it with its interval, its check, and its status: ``ok``, ``at_bound``,
    ``at_minimum``, ``no_mode`` or ``failed``.
    """
    model, prepared = prepared_copy(pm.modelcontext(model))
    objective = Objective(model)
    if objective.size > _MOST_FOR_A_MODE:
        raise ValueError(f"{objective.size} parameters are over the limit of {_MOST_FOR_A_MODE}. Use sample.")
    if has_flat_priors(model) and len(prepared) == 1:
        checks.refuse(checks.too_few_for_flat_priors(prepared[0].sample, objective.size))
    tree, diagnostics = _labelled(
        modes.modes(_batch(objective), with_intervals=True, with_cells=True), model, "map"
    )
    writer.label_region(tree, regions.labels(objective))
    _complete(tree, diagnostics, model, prepared, (tree["posterior"].to_dataset(), diagnostics), method="map")
    return tree


@interruptible()
@graphs.in_double_precision()
def sample(model: pm.Model | None = None, **options: Any) -> xr.DataTree:
    """Draws from the model's posterior by NUTS, checked. Options are those of ``pm.sample``.

    Divergences, an R-hat above 1.01 and a collapse onto a tied minimum raise a `SamplingWarning`, and give
    the result the status ``unreliable``. The attribute ``sampler`` says what ran: see docs/methods.md.
    """
    if isinstance(model, int):
        raise TypeError(f"The first argument is the model. Write sample(draws={model}).")
    with waits.doing(
        "Compiling the model, and then sampling.",
        options.get("progressbar", True) and not options.get("quiet"),
    ):
        return _sample(model, options)


def _sample(model: pm.Model | None, options: dict[str, Any]) -> xr.DataTree:
    declared, shown = pm.modelcontext(model), options.get("var_names")
    model, prepared = prepared_copy(declared)
    sizes = [int(np.prod(graphs.evaluate(*graphs.shape_of(rv)))) for rv in model.free_RVs]
    options = sampling_options.of_sample(model, max(sizes, default=1), options)
    statuses.check_suits(model, sum(sizes) if prepared else 0, "nuts")

    small = all(rv.dtype.startswith("float") for rv in model.free_RVs)
    small &= sum(sizes) <= lattice.MOST_DIMENSIONS and bool(prepared)
    charted = _charted(model, options) if small and not pymc_sampler.is_asked_for(options) else None
    if charted is not None:
        (tree, diagnostics, mode), sampler = charted, posteriors.sampler_name()
    else:  # where no chart was found, PyMC's sampler shows what is wrong
        tree = pymc_sampler.sample(_for_step(declared, prepared) if "step" in options else model, options)
        mode, sampler = None, f"pm.sample, {tree['posterior'].attrs.get('inference_library', 'pymc')}"
    with keeping(tree), waits.doing(judging.CHECKING):
        draws = tree["posterior"].to_dataset()
        if charted is None:
            searched = {rv.name: draws[rv.name].values for rv in model.free_RVs}
            diagnostics = statuses.of_chains(searched, pymc_sampler.diverging(tree))
            if prepared and (complaint := covering.missed_peak(model, sum(sizes), draws)):
                statuses.add_reason(diagnostics, 0, complaint, "unreliable")
        elif diagnostics["reason"][0] == posteriors.FROM_LATTICE:
            sampler = "quadrature"
        for sentence in [text for each in prepared for text in _collapses(model, each, draws)][:1]:
            statuses.add_reason(diagnostics, 0, sentence, "unreliable")
        warn(diagnostics["reason"][0] * (diagnostics["status"][0] != "ok"), SamplingWarning)
        _complete(tree, diagnostics, model, prepared, mode, method="nuts", sampler=sampler)
        for number, each in enumerate(() if "elpd_of_minimum" in diagnostics else prepared):
            is_stored = part_name("observations", number, len(prepared)) in tree.children
            if is_stored and (minima := loo_of_minima.by_integration(model, each.likelihood, draws)):
                writer.add_minima(tree, part_name("minima", number, len(prepared)), *minima)
        if "log_likelihood" not in tree.children and options.get("idata_kwargs", {}).get("log_likelihood"):
            pm.compute_log_likelihood(tree, model=model, progressbar=False)
    if shown is not None:
        tree["posterior"] = tree["posterior"].to_dataset()[list(shown)]
    return tree


def _batch(objective: Objective) -> Batch:
    checks.refuse((batch := objective.batch()).complaints())
    return batch


def _labelled(fitted: writer.Fitted, model: pm.Model, method: str) -> tuple[xr.DataTree, writer.Arrays]:
    diagnostics = fitted.pop("diagnostics")
    return xr.DataTree.from_dict(writer.datasets(fitted, model, method)), diagnostics


def _charted(model: pm.Model, options: dict[str, Any]) -> tuple[xr.DataTree, writer.Arrays, Any] | None:
    """The draws, their diagnostics, and the mode for the check."""
    settings, batch = sampling_options.for_nutpie(options), _batch(Objective(model))
    starts = {name: each for name, each in options.get("initvals", {}).items() if not isinstance(each, str)}
    start = np.full((1, 1, batch.objective.size), np.nan)
    for each in batch.objective.variables:
        start[..., each.place] = np.nan if each.transform else np.ravel(starts.get(each.rv.name, np.nan))
    batch.start_at(batch.problem().declared(start)[0])
    posteriors.load(batch.objective, "nuts")
    began = time.perf_counter()
    fitted = posteriors.nuts_posterior(batch, seed_of(options.get("random_seed")), **settings)
    if "posterior" not in fitted:
        return None
    seconds, (tree, diagnostics) = time.perf_counter() - began, _labelled(fitted, model, "nuts")
    tree["posterior"].attrs["sampling_time"] = seconds
    mode, of_mode = _labelled(modes.modes(batch), model, "map")
    return tree, diagnostics, (mode["posterior"].to_dataset(), of_mode)


def _for_step(declared: pm.Model, prepared: Sequence[Prepared]) -> pm.Model:
    """A step method was built on the user's own model, which must then say all that its copy does."""
    for own, each in zip(likelihoods.find_all(declared), prepared, strict=True):
        if each.steps.any() and own.observation.resolution is None:
            raise ValueError(f'With step=, state the resolution= of "{own.rv.name}", whose minimum is tied.')
    return declared


def _collapses(model: pm.Model, prepared: Prepared, draws: xr.Dataset) -> Iterable[str]:
    likelihood, _, by_shift, _, shape = prepared

    def draws_of(group: int) -> np.ndarray:
        first = by_shift.rows[by_shift.edges[[group]]]
        return cells.draws_of(model, [likelihood.law.shift], draws, shape, first)

    return statuses.collapses(likelihood, by_shift, draws_of).values()


def _complete(
    tree: xr.DataTree,
    diagnostics: writer.Arrays,
    model: pm.Model,
    prepared: list[Prepared],
    mode: Any,
    **attrs: str,
) -> None:
    """Add what was found in the data, and all that tables and plots need."""
    if prepared and not any(each.sample.events.any() for each in prepared):
        statuses.note_no_events(diagnostics, np.ones(1, bool), are_bounds=False)
    warn(judging_models.add_checks(diagnostics, model, prepared, tree["posterior"].to_dataset(), mode))
    if step := max((each.steps.max() for each in prepared), default=0):
        diagnostics["resolution"] = np.array([step])
    writer.add_parts(tree, writer.datasets({"diagnostics": diagnostics}, model, attrs["method"]))
    preset = presets.of_model(model).name
    writer.add_model(tree, model, **attrs | ({"preset": preset} if preset else {}))
