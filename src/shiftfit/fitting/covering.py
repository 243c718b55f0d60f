"""The charts that cover one group's posterior, and whether draws that were made without them do."""

import numpy as np
import pymc as pm
import xarray as xr

from shiftfit import graphs
from shiftfit.compiled.objective import Batch, Objective
from shiftfit.distributions import prior_shapes
from shiftfit.distributions.wrapped_prior import declared_prior
from shiftfit.fitting import possible_starts, starts
from shiftfit.solvers import atlas, peaks
from shiftfit.solvers.chart import Chart, Improper, find_chart
from shiftfit.solvers.contaminated_atlas import charts_by_stretch

_WORTH_A_VISIT = np.log(100)  # a peak with a hundredth of the highest one's mass


def charts(batch: Batch) -> list[Chart] | Improper:
    """Empty if none could be made."""
    possible_starts.move_inside(batch)
    problem, axis = batch.problem(), batch.objective.contaminated_axis
    with np.errstate(invalid="ignore"):
        if axis is None:
            found = atlas.find_atlas(problem, starts.others(batch))
        else:
            found = charts_by_stretch(problem, axis, batch.event_limits()[0], starts.others(batch))
    if isinstance(found, Improper) and not _can_be_improper(batch, found):
        return [chart] if isinstance(chart := find_chart(problem, is_local=True), Chart) else []
    return found


def _can_be_improper(batch: Batch, seen: Improper) -> bool:
    """Under proper priors that takes an infinite likelihood: a gap or a width that shrinks to nothing."""
    model, parameter = batch.objective.model, batch.parameters[0, seen.parameter]
    shrinks = not seen.upwards and (parameter["bounded"] or parameter["positive"])
    is_flat = any(graphs.is_flat(declared_prior(rv)) for rv in model.free_RVs)
    return bool(shrinks or is_flat or prior_shapes.may_have_peaks(model))


def missed_peak(model: pm.Model, size: int, draws: xr.Dataset) -> str:
    """A complaint, if a prior with several peaks gives the posterior one that no draw is near."""
    is_continuous = all(rv.dtype.startswith("float") for rv in model.free_RVs)
    if size > starts.MOST_WITH_PEAKS or not is_continuous or not prior_shapes.may_have_peaks(model):
        return ""
    batch = Objective(model).batch()
    with np.errstate(invalid="ignore"):
        points, [masses], _ = peaks.climb_from(batch.problem(), starts.others(batch), for_posterior=True)
    report = batch.report(points[:, masses > masses.max() - _WORTH_A_VISIT])
    for rv in model.free_RVs:
        values, drawn = report[rv.name][0], draws[rv.name].values
        if len(missed := values[(values < drawn.min(axis=(0, 1))) | (values > drawn.max(axis=(0, 1)))]):
            return f'The posterior has another peak, where "{rv.name}" is {missed[0]:.4g}, that no chain reached.'
    return ""
