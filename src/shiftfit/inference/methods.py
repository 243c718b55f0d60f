"""Each method, from an objective and a batch of groups to estimates with a status and its reason."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from shiftfit.distributions import bound
from shiftfit.inference import contaminated, minima, mode, nuts, quadrature, transport
from shiftfit.inference.fitted import Arrays, Fitted
from shiftfit.inference.objective import Objective
from shiftfit.inference.problem import Problem

MOST_INTEGRATED = 3
IMPROPER = "The posterior is improper: it does not fall away in every direction. Use proper priors."
LARGEST_R_HAT = 1.01
TUNE = 200  # enough, as the coordinates already suit the posterior

_MODE_REASONS = np.array(
    [
        "",
        "The highest point is on a limit of the prior; what is pinned there has no standard error.",
        "The density rises all the way to the smallest value, as for J-shaped data. The shift is that value, "
        "and the other parameters are fitted to the rest.",
        "The density has no peak: it keeps rising as a parameter runs away. "
        "Report the posterior, under priors that rule this out.",
    ],
    dtype=object,
)


def check_suits(objective: Objective, method: str) -> None:
    if method == "quadrature" and objective.size > MOST_INTEGRATED:
        raise ValueError(
            f'Quadrature covers up to {MOST_INTEGRATED} free parameters, not {objective.size}. Use method="nuts".'
        )
    # The likelihood levels off as the shift recedes, however far below its peak that is.
    if method != "map" and objective.all_flat and objective.size > 2:
        raise ValueError(
            "With flat priors on every parameter the posterior is improper. Use proper priors, such as the defaults."
        )


def warm_up(objective: Objective, method: str) -> None:
    """Compile or load all that a method needs, before the clock or the threads start."""
    for order in {"map": [2], "quadrature": [2, 0], "nuts": [2, 1]}[method]:
        objective.kernel(order).address  # noqa: B018
    if method == "nuts":
        nuts.load()


def modes(
    objective: Objective, problem: Problem, columns: Sequence[np.ndarray], single_peak: bool = False
) -> Fitted:
    plain = objective.scalar_shift is not None and set(objective.likelihoods[0].observation.present()) <= {
        "right"
    }
    effort = mode.SCAN_LIKELIHOOD if plain and objective.all_flat else mode.SCAN
    found = _find_modes(objective, problem, columns, mode.SINGLE_PEAK if single_peak else effort)
    status = found.status
    if objective.likelihoods and (status == mode.AT_MINIMUM).any():
        # With nothing left beside the minimum, the density grows without limit as the scale shrinks.
        limits = objective.event_limits(columns)
        others = np.isfinite(limits) & (limits > limits.min(axis=1, keepdims=True))
        nothing_left = (status == mode.AT_MINIMUM) & ~others.any(axis=1)
        status[nothing_left], found.point[nothing_left], found.root[nothing_left] = (
            mode.NO_MODE,
            np.nan,
            np.nan,
        )
    at_mode = objective.report(found.point[:, None], problem, columns)
    errors = _standard_errors(objective, found, problem, columns)
    for values in at_mode.values():
        values[status == mode.NO_MODE] = np.nan
    return Fitted(
        {"status": mode.STATUSES[status], "reason": _MODE_REASONS[status]},
        posterior={name: values[:, None] for name, values in at_mode.items()},
        estimates={name: np.stack([values[:, 0], errors[name]], axis=1) for name, values in at_mode.items()},
    )


def _is_contaminated(objective: Objective) -> bool:
    if objective.scalar_shift is None:
        return False
    [likelihood] = objective.likelihoods
    return (
        likelihood.law.family.BOUNDED
        and likelihood.observation.share is not None
        and not bound.is_bounded(objective.scalar_shift.rv)
    )


def _find_modes(
    objective: Objective, problem: Problem, columns: Sequence[np.ndarray], effort: int
) -> mode.Modes:
    if objective.scalar_shift is not None and _is_contaminated(objective):
        axis = objective.scalar_shift.place.start
        return contaminated.find_modes(objective.kernel(2), problem, axis, objective.event_limits(columns))
    return mode.find_modes(objective.kernel(2), problem, effort)


def _chart(
    objective: Objective, problem: Problem, columns: Sequence[np.ndarray]
) -> tuple[np.ndarray, int] | None:
    if _is_contaminated(objective):  # there are many peaks, so start on the highest
        p, point = problem.parameters, _find_modes(objective, problem, columns, mode.SCAN).point
        point = point + np.where(np.isnan(p["anchor"]), 0, 1e-3 * p["spread"])
        p["start"] = np.where((p["low"] < point) & (point < p["high"]), point, p["start"])
    return transport.chart(objective.kernel(2), problem)


def _of_minimum(
    objective: Objective,
    problem: Problem,
    columns: Sequence[np.ndarray],
    log_evidence: float | None,
    order: int,
) -> Arrays:
    if objective.scalar_shift is None or not bound.is_bounded(objective.scalar_shift.rv):
        return {}
    [limits] = objective.event_limits(columns)
    return {
        "elpd_of_minimum": np.array([minima.by_evidence(objective, problem, limits, log_evidence, order)])
    }


def _standard_errors(
    objective: Objective, found: mode.Modes, problem: Problem, columns: Sequence[np.ndarray]
) -> Arrays:
    searched = np.sqrt(np.einsum("gij,gij->gj", found.root, found.root))
    errors = {v.rv.name: searched[:, v.place].reshape(-1, *v.value.type.shape) for v in objective.variables}
    if objective.derived:  # by the delta method
        step = 1e-4
        up, down = (
            objective.report(found.point[:, None] + way * found.root, problem, columns)
            for way in (step, -step)
        )
        errors |= {
            name: np.linalg.norm(up[name] - down[name], axis=1) / (2 * step) for name in objective.derived
        }
    return {name: np.where(error > 0, error, np.nan) for name, error in errors.items()}


def integrals(
    objective: Objective,
    problem: Problem,
    columns: Sequence[np.ndarray],
    seed: np.random.SeedSequence,
    chains: int,
    draws: int,
) -> Fitted:
    """Quadrature for one group."""
    charted = _chart(objective, problem, columns)
    if charted is None:
        return Fitted.invalid([IMPROPER])
    group = problem.work[0], problem.ends, problem.parameters[0]
    evaluate = partial(transport.log_densities, objective.kernel(0).address, *group, *charted)
    shapes: dict[str, tuple[int, ...]] = {}

    def quantities(points: np.ndarray) -> np.ndarray:
        report = objective.report(points[None], problem, columns)
        shapes.update({name: values.shape[2:] for name, values in report.items()})
        return np.concatenate([values.reshape(len(points), -1).T for values in report.values()])

    rule = quadrature.rule_for(problem.parameters[0], charted[1])
    integral = quadrature.integrate(evaluate, quantities, rule, fewest=4 * chains * draws)
    error = integral.statistics[:, -1].max()
    exact = error <= quadrature.TOLERANCE
    reason = (
        ""
        if exact
        else f"Quadrature's error is still {error:.2g} posterior sds. The tails are very long: try tighter priors, or NUTS."
    )
    fitted = Fitted(_verdict(reason) | {"log_evidence": np.array([integral.log_evidence])})
    rows = iter(integral.statistics)
    for name, shape in shapes.items():
        fitted.estimates[name] = np.stack([next(rows) for _ in np.ndindex(shape)], axis=1).reshape(
            1, -1, *shape
        )
    if draws:
        rng = np.random.default_rng(seed)
        points = quadrature.independent_draws(evaluate, integral, chains * draws, rng)
        fitted.posterior = _as_chains(objective, points.reshape(chains, draws, -1), problem, columns)
        fitted.diagnostics |= _of_minimum(objective, problem, columns, integral.log_evidence, order=0)
    return fitted


def _as_chains(
    objective: Objective, points: np.ndarray, problem: Problem, columns: Sequence[np.ndarray]
) -> Arrays:
    report = objective.report(points.reshape(1, -1, objective.size), problem, columns)
    return {name: values.reshape(1, *points.shape[:2], *values.shape[2:]) for name, values in report.items()}


def _verdict(complaint: str) -> Arrays:
    return {
        "status": np.array(["unreliable" if complaint else "ok"], dtype=object),
        "reason": np.array([complaint], dtype=object),
    }


def draws(
    objective: Objective,
    problem: Problem,
    columns: Sequence[np.ndarray],
    seed: np.random.SeedSequence,
    **options: Any,
) -> Fitted:
    """NUTS for one group."""
    charted = _chart(objective, problem, columns)
    if charted is None:
        return Fitted.invalid([IMPROPER])
    # A run takes milliseconds, so one that diverges is repeated with smaller steps.
    for target in [options.pop("target_accept")] if "target_accept" in options else [0.85, 0.98]:
        points, statistics = nuts.run(
            objective.kernel(1), problem, *charted, seed, target_accept=target, **options
        )
        if not statistics["diverging"].any():
            break
    posterior = _as_chains(objective, points, problem, columns)
    diagnostics = judge_chains(
        [posterior[v.rv.name][0] for v in objective.variables], statistics["diverging"]
    )
    if objective.size <= quadrature.MOST_DIMENSIONS:
        diagnostics |= _of_minimum(objective, problem, columns, None, order=1)
    return Fitted(
        diagnostics, posterior, sample_stats={name: value[None] for name, value in statistics.items()}
    )


def judge_chains(variables: Sequence[np.ndarray], diverging: np.ndarray) -> Arrays:
    """The diagnostics of one group, from its draws as (chain, draw, ...)."""
    from arviz_stats.base import array_stats

    complaints = []
    if diverging.any():
        complaints.append(
            f"{diverging.sum()} of {diverging.size} draws diverged: raise target_accept, or tighten the priors."
        )
    if len(diverging) > 1:
        with np.errstate(all="ignore"):
            r_hat = np.max([np.max(array_stats.rhat(v, chain_axis=0, draw_axis=1)) for v in variables])
        if not r_hat <= LARGEST_R_HAT:
            complaints.append(f"R-hat is {r_hat:.3f}, so the chains disagree: take more draws.")
    return _verdict(" ".join(complaints)) | {"divergences": np.array([diverging.sum()])}
