"""The posterior of each group, by quadrature or by NUTS in the same chart."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor

from shiftfit._compat import nutpie
from shiftfit._compat.pymc import copy_model
from shiftfit.compiled.objective import Batch, Objective
from shiftfit.fitting import covering, loo_of_minimum, pymc_sampler, sampling_options, statuses
from shiftfit.results.writer import Arrays, Fitted, put
from shiftfit.solvers import mixture, nuts, quadrature
from shiftfit.solvers.chart import Chart, Improper

_TUNE = 200  # enough, as the chart already suits the posterior
_TARGETS = (0.85, 0.98)  # a run takes milliseconds, so one that diverges is repeated with smaller steps
_POINTS_A_DRAW = 4  # so that few draws come from the same point of the lattice
_FOR_DRAWS = 0.01  # in posterior sds: an integral this exact gives draws that are as good as 10,000 of NUTS
_SLUGGISH = 0.2  # effective draws in the tails, for each draw; a good chart gives 0.6
FROM_LATTICE = "NUTS could not cover this posterior, so its draws are independent ones from quadrature."


def load(objective: Objective, method: str) -> None:
    """Compile or load the kernels that a method calls, before a clock or the threads start."""
    for order in {"map": [2], "quadrature": [2, 0], "nuts": [2, 1]}[method]:
        objective.kernels.address(order)
    if method != "map":
        objective.kernels.for_points()


def sampler_name() -> str:
    return "charted nutpie" if nutpie.is_as_expected() else "pm.sample, pymc"


def by_quadrature(batch: Batch, seeds: Sequence[Any], chains: int, draws: int) -> Fitted:
    fitted = statuses.invalid([""] * len(seeds))
    for group, (one, atlas) in enumerate(covering.charts(batch)):
        put(fitted, slice(group, group + 1), _integrated(one, atlas, seeds[group], chains, draws))
    if "posterior" in fitted:
        fitted["diagnostics"] |= loo_of_minimum.by_evidence(batch, 0, fitted["diagnostics"]["log_evidence"])
    return fitted


def _integrated(batch: Batch, atlas: list[Chart] | Improper, seed: Any, chains: int, draws: int) -> Fitted:
    if isinstance(atlas, Improper) or not atlas:
        return statuses.uncharted(batch.objective.model, bool(atlas))
    problem, shapes = batch.problem(order=0), {}

    def quantities(points: np.ndarray) -> np.ndarray:
        report = batch.report(points[None])
        shapes.update({name: values.shape[2:] for name, values in report.items()})
        return np.concatenate([values.reshape(len(points), -1).T for values in report.values()])

    fewest = _POINTS_A_DRAW * chains * draws
    atlas, integral = covering.integrate(batch, 0, atlas, quantities, fewest, quadrature.TOLERANCE)
    complaint = (
        f"Quadrature's error is still {integral.error:.2g} posterior sds. Try tighter priors, or NUTS."
    )
    diagnostics = statuses.verdict("" if integral.error <= quadrature.TOLERANCE else complaint)
    fitted, rows = (
        {"diagnostics": diagnostics | {"log_evidence": np.array([integral.log_evidence])}, "estimates": {}},
        integral.statistics,
    )
    for name, shape in shapes.items():
        fitted["estimates"][name], rows = rows[: prod(shape)].T.reshape(1, -1, *shape), rows[prod(shape) :]
    if draws:
        points = quadrature.independent_draws(problem, atlas, integral, chains * draws, seed)
        fitted["posterior"] = _as_chains(batch, points.reshape(chains, draws, -1))
    return fitted


def nuts_posterior(batch: Batch, seed: np.random.SeedSequence, **options: Any) -> Fitted:
    """The options are those of `nutpie.sample`."""
    [(batch, atlas)] = covering.charts(batch)
    if isinstance(atlas, Improper) or not atlas:
        return statuses.uncharted(batch.objective.model, bool(atlas))
    number, shape = int(seed.generate_state(1)[0]), (options["chains"], options["draws"])
    has_peaks = len(atlas) > 1 or covering.has_several_peaks(batch)
    fitted = _from_lattice(batch, atlas, shape, number) if has_peaks else None
    if fitted is None:
        fitted = (_charted if nutpie.is_as_expected() else _by_pymc)(batch, atlas[0], number, **options)
        searched = {each.rv.name: fitted["posterior"][each.rv.name][0] for each in batch.objective.variables}
        [diverging] = fitted["sample_stats"]["diverging"]
        diagnostics = fitted["diagnostics"] = statuses.of_chains(searched, diverging)
        if len(atlas) > 1:
            statuses.add_reason(diagnostics, 0, statuses.SEVERAL_PEAKS, "unreliable")
        elif "target_accept" not in options and (diagnostics["status"][0] != "ok" or _is_sluggish(searched)):
            fitted = _from_lattice(batch, atlas, shape, number) or fitted
    fitted["diagnostics"] |= loo_of_minimum.by_evidence(batch, 1)
    return fitted


def _is_sluggish(draws: Arrays) -> bool:
    """In a chart that fits, draws are nearly independent. In one that does not, a chain can miss a tail unawares."""
    from arviz_stats.base import array_stats

    chains = np.concatenate([each.reshape(*each.shape[:2], -1) for each in draws.values()], axis=2)
    effective = array_stats.ess(np.moveaxis(chains, 2, 0), method="tail", prob=(0.05, 0.95))
    return bool(effective.min() < _SLUGGISH * chains[..., 0].size)


def _from_lattice(batch: Batch, atlas: list[Chart], shape: tuple[int, int], seed: int) -> Fitted | None:
    """Draws by quadrature in place of those of NUTS, if that is exact enough."""
    if batch.objective.size > mixture.MOST_PARAMETERS:
        return None
    fewest = _POINTS_A_DRAW * prod(shape)
    atlas, integral = covering.integrate(batch, 1, atlas, np.transpose, fewest, _FOR_DRAWS)
    if not integral.error <= _FOR_DRAWS:
        return None
    points = quadrature.independent_draws(batch.problem(1, True), atlas, integral, prod(shape), seed)
    statuses.add_reason(diagnostics := statuses.verdict(""), 0, FROM_LATTICE)
    return {
        "diagnostics": diagnostics | {"divergences": np.array([0])},
        "posterior": _as_chains(batch, points.reshape(*shape, -1)),
        "sample_stats": {"diverging": np.zeros((1, *shape), bool)},
    }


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


def _as_chains(batch: Batch, points: np.ndarray) -> Arrays:
    report = batch.report(points.reshape(1, -1, batch.objective.size))
    return {name: values.reshape(1, *points.shape[:2], *values.shape[2:]) for name, values in report.items()}
