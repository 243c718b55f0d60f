"""The modes of a batch of groups, with their standard errors and statuses."""

import numpy as np

from shiftfit.compiled import constraints
from shiftfit.compiled.objective import Batch, has_flat_priors
from shiftfit.distributions import bound, prior_shapes
from shiftfit.fitting import possible_starts, regions, starts, verifying
from shiftfit.graphs import Ragged
from shiftfit.results.writer import Arrays, Fitted
from shiftfit.solvers import contaminated_mode, highest, mode

_REASONS = [  # in the order of mode.STATUSES
    "",
    "The highest point is on a limit of the prior; what is pinned there has no standard error.",
    "The density rises all the way to the smallest value, as for J-shaped data. The shift is that value, "
    "and the other parameters are fitted to the rest.",
    "The density has no peak: it rises without limit as the shift nears the data, as for J-shaped data. "
    "Report the posterior.",
    "The density has no peak: it keeps rising as a parameter runs away. "
    "Report the posterior, under priors that rule this out.",
    "The search failed, by two methods. There may be a mode, or the data and priors may not tell some "
    "parameters apart. Report the posterior.",
]
_ON_A_CUSP = "The peak is a cusp at the lower edge of the smallest value's interval, so the shift has no standard error."
_ON_A_KINK = "The peak is on a kink of the density; what stands on it has no standard error."
_TOUCHING = 1e-6  # in sds of the data
NO_THRESHOLD = "The shift is 0, its lower limit: the data show no threshold."
_ROUNDINGS = 8  # a search keeps a few of these inside a limit
_STEP = 1e-4  # in standard errors, for the slope of a derived quantity


def modes(
    batch: Batch,
    with_intervals: bool = False,
    single_peak: bool = False,
    is_preset: bool = False,
    with_cells: bool = False,
) -> Fitted:
    objective, batch = batch.objective, batch.condensed()
    plain = objective.scalar_shift and set(objective.likelihoods[0].observation.present()) <= {
        "right",
        "count",
    }
    effort = mode.SCAN_LIKELIHOOD if plain and has_flat_priors(objective.model) else mode.SCAN
    found = search(batch, effort := mode.SINGLE_PEAK if single_peak else effort, is_preset)
    if len(off := verifying.restore_where_off(batch, found.point[:, None])):
        found.put(off, search(batch.take(off), effort, is_preset), np.ones(len(off), bool))
    status, point, root, on_kink, _ = found
    if objective.likelihoods and (status == mode.AT_MINIMUM).any():
        # With nothing left beside the minimum, the density grows without limit as the scale shrinks.
        limits = batch.event_limits()
        latest = Ragged(np.where(limits.values < np.inf, limits.values, -np.inf), limits.sizes).reduce(
            np.maximum
        )
        status[(status == mode.AT_MINIMUM) & ~(latest > limits.reduce(np.minimum))] = mode.RUNAWAY
    missing = status > mode.AT_MINIMUM
    point[missing], root[missing] = np.nan, np.nan
    at_mode = batch.report(point[:, None])
    for values in at_mode.values():
        values[missing] = np.nan
    reasons = np.array(_REASONS, object)[status]
    if not constraints.are_all_limits(objective.model):
        reasons[status == mode.FAILED] = constraints.ACROSS_VARIABLES
    if len(kinked := np.flatnonzero(on_kink.any(axis=1) & (status <= mode.AT_BOUND))):
        reasons[kinked] = [f"{reason} {_ON_A_KINK}".strip() for reason in reasons[kinked]]
        on_cusp = kinked[batch.take(kinked).distance_to_cusp(point[kinked]) < _TOUCHING]
        status[on_cusp], reasons[on_cusp] = mode.AT_MINIMUM, _ON_A_CUSP
        # Holding a gap does not hold its variable on a prior's kink, as the edge moves with the others.
        root[(on_kink & batch.parameters["coupled"]).any(axis=1) & (status <= mode.AT_BOUND)] = 0.0
    errors = _standard_errors(batch, point, root)
    if (shift := objective.scalar_shift) is not None:
        values, anchors = at_mode[shift.rv.name][:, 0], batch.parameters["anchor"][:, shift.place.start]
        at_zero = (status == mode.AT_BOUND) & (np.abs(values) <= _ROUNDINGS * bound.ROUNDING * anchors)
        values[at_zero] = 0.0
        reasons[at_zero & ((root != 0).any(axis=1).sum(axis=1) == objective.size - 1)] = NO_THRESHOLD
    around = regions.around(batch, point, with_cells) if with_intervals else {}
    return around | {
        "diagnostics": {"status": mode.STATUSES[status], "reason": reasons},
        "estimates": {
            name: np.stack([values[:, 0], errors[name]], axis=1) for name, values in at_mode.items()
        },
        "posterior": {name: values[:, None] for name, values in at_mode.items()},
    }


def search(batch: Batch, effort: int, is_preset: bool = False) -> mode.Modes:
    if (batch.objective.uneven_priors and not is_preset) or not starts.is_plain(batch):
        possible_starts.move_inside(batch)
    problem, others = batch.problem(), starts.for_mode(batch, is_preset)
    if (axis := batch.objective.contaminated_axis) is not None:
        limits = batch.event_limits().sorted()
        return contaminated_mode.find_modes(problem, axis, limits.values, limits.edges, others)
    is_smooth = others is None and not batch.objective.likelihoods[0].observation.present().keys() - {"count"}
    found = highest.improve(
        problem, mode.find_modes(problem, effort, is_smooth), others, batch.objective.is_rough
    )
    if (place := batch.objective.axis_with_cusp) is not None:
        groups, beside = starts.beside_cusps(batch, place, found.point, found.merit)
        some = highest.improve(problem.take(groups), mode.Modes(*(each[groups] for each in found)), beside)
        found.put(groups, some, np.ones(len(groups), bool))
    if others is not None and not prior_shapes.are_proper(batch.objective.model):
        highest.unmask_runaways(problem, found)
    return found


def _standard_errors(batch: Batch, point: np.ndarray, root: np.ndarray) -> Arrays:
    searched, objective = np.sqrt(np.einsum("gij,gij->gj", root, root)), batch.objective
    errors = {v.rv.name: searched[:, v.place].reshape(-1, *v.shape) for v in objective.variables}
    if objective.derived:  # by the delta method
        up, down = (batch.report(point[:, None] + step * root) for step in (_STEP, -_STEP))
        for name in objective.derived:
            change = np.linalg.norm(up[name] - down[name], axis=1)
            # What is pinned through a transform still moves by its rounding.
            errors[name] = (
                change / (2 * _STEP) * (change > _ROUNDINGS * bound.ROUNDING * np.abs(up[name][:, 0]))
            )
    return {name: np.where(error > 0, error, np.nan) for name, error in errors.items()}
