"""The charts that cover one group's posterior, and whether draws that were made without them do."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from shiftfit.compiled.objective import Batch, Objective
from shiftfit.distributions import likelihoods, prior_shapes
from shiftfit.fitting import possible_starts, starts, verifying
from shiftfit.solvers import atlas, mixture, peaks, quadrature
from shiftfit.solvers.chart import Chart, Improper
from shiftfit.solvers.contaminated_atlas import charts_by_stretch

_WORTH_A_VISIT = np.log(100)  # a peak with a hundredth of the highest one's mass
_TOO_LOW = 10.0  # in log density, whatever its width, which is misjudged at a kink
_UNEVEN = 16  # times the mean weight; under a chart that fits, the heaviest point has 2 to 8
# Condensed values must give the density to within the last of these, at points that are not the second far down.
_POINTS_TO_VERIFY, _NEGLIGIBLE, _ENOUGH = 8, 10.0, 1e-5
_OUT_OF_RANGE, _SHARE_OUT, _POINTS_A_CHART = 1e100, 0.05, 1024


def charts(batch: Batch) -> Iterator[tuple[Batch, list[Chart] | Improper]]:
    """Each group as a batch of its own, condensed if that is exact, and its charts: none if none could be made."""
    possible_starts.move_inside(batch := batch.condensed())
    objective, others = batch.objective, starts.others(batch)
    is_plain = not objective.is_rough and objective.contaminated_axis is None
    summits = atlas.highest_peaks(batch.problem(), others) if is_plain else others
    are_condensed = set(batch.condensed_groups.tolist())
    for group in range(len(others)):
        found = _charts(one := batch.one(group), summits[group])
        if group in are_condensed and not _is_exact(one, found):
            found = _charts(one := one.exact(), atlas.highest_peaks(one.problem(), others[[group]])[0])
        yield one, found


def _is_exact(batch: Batch, found: list[Chart] | Improper) -> bool:
    if isinstance(found, Improper) or not found:
        return False
    points, logs = quadrature.weighted_points(batch.problem(), found, _POINTS_TO_VERIFY)
    return not len(verifying.restore_where_off(batch, points[None, logs > logs.max() - _NEGLIGIBLE], _ENOUGH))


def _charts(batch: Batch, summits: np.ndarray) -> list[Chart] | Improper:
    """With contaminants, `summits` are only starts."""
    problem, axis = batch.problem(for_points=True), batch.objective.contaminated_axis
    if batch.objective.is_rough:
        return _by_mixture(batch, [])
    if axis is None:
        found = atlas.find_atlas(problem, summits)
    else:
        found = charts_by_stretch(problem, axis, batch.event_limits()[0], summits[None])
    if isinstance(found, Improper) and not _can_be_improper(batch, found):
        found = _by_mixture(batch, [])
    is_doubtful = (
        not isinstance(found, Improper)
        and len(found) > 1
        and not prior_shapes.are_proper(batch.objective.model)
    )
    return (is_doubtful and _out_of_range(batch, found)) or found


def has_several_peaks(batch: Batch) -> bool:
    """One chart may cover them all well enough for a lattice, but a chain still crosses between them too seldom."""
    is_suspect = bool(batch.objective.uneven_priors)
    return is_suspect and len(atlas.highest_peaks(batch.problem(), starts.others(batch))[0]) > 1


def integrate(
    batch: Batch, order: int, charts: list[Chart], quantities: Any, fewest: int, tolerance: float
) -> tuple[list[Chart], quadrature.Integral]:
    """`quadrature.integrate` on the kernel of this order, and on other charts if these fall short."""
    problem, settings = batch.problem(order, for_points=True), (quantities, fewest, tolerance)
    integral = quadrature.integrate(problem, charts, *settings)
    # A very heavy point shows a region that the charts neglect, and then the error is not to be believed.
    is_uneven = integral.log_weights.max() - integral.log_evidence > np.log(_UNEVEN * len(charts))
    if (is_uneven or integral.error > tolerance) and (others := _by_mixture(batch, charts)):
        again = quadrature.integrate(problem, others, *settings)
        if is_uneven or again.error < integral.error:
            return others, again
    return charts, integral


def _by_mixture(batch: Batch, charts: list[Chart]) -> list[Chart]:
    if batch.objective.size > mixture.MOST_PARAMETERS:
        return []
    problem = batch.problem(for_points=True)
    return mixture.fit(problem, charts, atlas.highest_peaks(problem, starts.others(batch))[0])


def _out_of_range(batch: Batch, charts: Any) -> Improper | None:
    """Normals follow a mass that never falls away until the numbers overflow."""
    points, logs = quadrature.weighted_points(batch.problem(), charts, _POINTS_A_CHART)
    shares = np.exp(logs - np.logaddexp.reduce(logs)) @ (np.abs(points) > _OUT_OF_RANGE)
    return Improper(int(shares.argmax()), upwards=True) if shares.max() > _SHARE_OUT else None


def _can_be_improper(batch: Batch, seen: Improper) -> bool:
    """A gap or a width that vanishes holds endless mass only where exact values tie. Else it takes the priors."""
    objective, parameter = batch.objective, batch.parameters[0, seen.parameter]
    shrinks = not seen.upwards and (parameter["bounded"] or parameter["positive"])
    if shrinks and any(each.observation.resolution is None for each in objective.likelihoods):
        limits = batch.first_events().values
        if len(objective.likelihoods) > 1 or len(np.unique(limits)) < len(limits):
            return True
    # Where a line touches two values at once, the density rises along a gap although the mass does not.
    return not ((shrinks and parameter["coupled"]) or prior_shapes.are_proper(objective.model))


def missed_peak(model: pm.Model, size: int, draws: xr.Dataset) -> str:
    """A complaint, if a prior or contaminants give the posterior a peak that no draw is near."""
    is_continuous = all(rv.dtype.startswith("float") for rv in model.free_RVs)
    has_strays = any(each.observation.share is not None for each in likelihoods.find_all(model))
    is_suspect = has_strays or prior_shapes.may_have_peaks(model)
    if size > starts.MOST_WITH_PEAKS or not (is_continuous and is_suspect):
        return ""
    batch = Objective(model).batch()
    found = peaks.climb_from(batch.problem(), starts.others(batch), for_posterior=True)
    [masses] = np.nan_to_num(found.heights + found.widths, nan=-np.inf)
    matter = (masses > masses.max() - _WORTH_A_VISIT) & (found.heights[0] > found.heights.max() - _TOO_LOW)
    report = batch.report(found.points[:, matter])
    for rv in model.free_RVs:
        values, drawn = report[rv.name][0], draws[rv.name].values
        if len(missed := values[(values < drawn.min(axis=(0, 1))) | (values > drawn.max(axis=(0, 1)))]):
            return f'The posterior has another peak, where "{rv.name}" is {missed[0]:.4g}, that no chain reached.'
    return ""
