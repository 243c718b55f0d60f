"""The posterior of one group, by quadrature or by NUTS in the same chart."""

from typing import Any

import numpy as np
import pytensor

from shiftfit._compat import nutpie
from shiftfit._compat.pymc import copy_model
from shiftfit.compiled import constraints
from shiftfit.compiled.objective import Batch, Objective
from shiftfit.fitting import loo_of_minimum, modes, possible_starts, pymc_sampler, sampling_options, statuses
from shiftfit.results.writer import Arrays, Fitted
from shiftfit.solvers import mode, nuts, quadrature
from shiftfit.solvers.chart import Chart, find_chart

_TUNE = 200  # enough, as the chart already suits the posterior
_TARGETS = (0.85, 0.98)  # a run takes milliseconds, so one that diverges is repeated with smaller steps
_POINTS_A_DRAW = 4  # so that few draws come from the same point of the lattice
_OFF_THE_KINK = 1e-3  # in sds of the data: how far below a contaminated mode the chart starts


def load(objective: Objective, method: str) -> None:
    """Compile or load the kernels that a method calls, before a clock or the threads start."""
    for order in {"map": [2], "quadrature": [2, 0], "nuts": [2, 1]}[method]:
        objective.kernels.address(order)


def sampler_name() -> str:
    return "charted nutpie" if nutpie.is_as_expected() else "pm.sample, pymc"


def quadrature_posterior(batch: Batch, seed: Any, chains: int, draws: int) -> Fitted:
    if (chart := _chart(batch)) is None:
        return _without_chart(batch)
    problem, shapes = batch.problem(order=0), {}

    def quantities(points: np.ndarray) -> np.ndarray:
        report = batch.report(points[None])
        shapes.update({name: values.shape[2:] for name, values in report.items()})
        return np.concatenate([values.reshape(len(points), -1).T for values in report.values()])

    integral = quadrature.integrate(problem, chart, quantities, fewest=_POINTS_A_DRAW * chains * draws)
    error = integral.statistics[:, -1].max()
    complaint = f"Quadrature's error is still {error:.2g} posterior sds. Try tighter priors, or NUTS."
    diagnostics = statuses.verdict("" if error <= quadrature.TOLERANCE else complaint)
    rows = iter(integral.statistics)
    estimates = {n: np.stack([next(rows) for _ in np.ndindex(shape)], axis=1) for n, shape in shapes.items()}
    fitted = {
        "diagnostics": diagnostics | {"log_evidence": np.array([integral.log_evidence])},
        "estimates": {name: each.reshape(1, -1, *shapes[name]) for name, each in estimates.items()},
    }
    if draws:
        points = quadrature.independent_draws(problem, chart, integral, chains * draws, seed)
        fitted["posterior"] = _as_chains(batch, points.reshape(chains, draws, -1))
        fitted["diagnostics"] |= loo_of_minimum.by_evidence(batch, 0, integral.log_evidence)
    return fitted


def nuts_posterior(batch: Batch, seed: np.random.SeedSequence, **options: Any) -> Fitted:
    """The options are those of `nutpie.sample`."""
    if (chart := _chart(batch)) is None:
        return _without_chart(batch)
    number = int(seed.generate_state(1)[0])
    fitted = (_charted if nutpie.is_as_expected() else _by_pymc)(batch, chart, number, **options)
    searched = [fitted["posterior"][variable.rv.name][0] for variable in batch.objective.variables]
    diagnostics = statuses.of_chains(searched, fitted["sample_stats"]["diverging"][0])
    return {"diagnostics": diagnostics | loo_of_minimum.by_evidence(batch, 1)} | fitted


def _charted(batch: Batch, chart: Chart, seed: int, save_warmup: bool = False, **options: Any) -> Fitted:
    tune = max(options.get("tune", _TUNE), 1)  # nutpie cannot do without
    options = {"progress_bar": False} | options | {"tune": tune, "seed": seed}
    for target in [options.pop("target_accept")] if "target_accept" in options else _TARGETS:
        points, statistics = nuts.sample(batch.problem(1), chart, target_accept=target, **options)
        if not statistics["diverging"][:, tune:].any():
            break
    fitted = {}
    for prefix, kept in [("", slice(tune, None)), ("warmup_", slice(tune))][: 1 + save_warmup]:
        fitted[f"{prefix}posterior"] = _as_chains(batch, points[:, kept])
        fitted[f"{prefix}sample_stats"] = {name: values[None, :, kept] for name, values in statistics.items()}
    return fitted


def _by_pymc(batch: Batch, _: Chart, seed: int, **options: Any) -> Fitted:
    """The way out where nutpie's internals have changed: right, but slow."""
    data = zip(batch.objective.placeholders, batch.columns, strict=True)
    model = copy_model(batch.objective.model, {each: pytensor.shared(column[0]) for each, column in data})
    settings = {name: options[name] for name in options.keys() & sampling_options.OF_NUTS}
    settings |= {"nuts_sampler": "pymc", "random_seed": seed, "cores": 1, "quiet": True}
    tree = pymc_sampler.sample(model, settings)
    diverging = pymc_sampler.diverging(tree)
    # PyMC does not report the parameters that are fixed.
    fixed = _as_chains(batch, np.tile(batch.parameters["start"], (*diverging.shape, 1)))
    drawn = {str(name): array.values[None] for name, array in tree["posterior"].data_vars.items()}
    return {"posterior": fixed | drawn, "sample_stats": {"diverging": diverging[None]}}


def _chart(batch: Batch) -> Chart | None:
    if modes.contaminated_axis(batch.objective) is None:
        chart = find_chart(batch.problem())
        return find_chart(batch.problem()) if chart is None and possible_starts.move_inside(batch, [0]) else chart
    # There are many peaks, so start on the highest. If that is the foot of a pole, start clear of it.
    usual = batch.parameters["start"].copy()
    gaps = np.where(np.isnan(batch.parameters["anchor"]), 0, _OFF_THE_KINK * batch.parameters["spread"])
    for start in (modes.search(batch, mode.SCAN).point + gaps, usual):
        batch.start_at(start)
        if (chart := find_chart(batch.problem())) is not None:
            return chart
    return None


def _without_chart(batch: Batch) -> Fitted:
    is_walled = not constraints.are_all_limits(batch.objective.model)
    return statuses.invalid([constraints.ACROSS_VARIABLES if is_walled else statuses.IMPROPER])


def _as_chains(batch: Batch, points: np.ndarray) -> Arrays:
    report = batch.report(points.reshape(1, -1, batch.objective.size))
    return {name: values.reshape(1, *points.shape[:2], *values.shape[2:]) for name, values in report.items()}
