"""Where else to start a search, so that no peak is missed. A start sets some parameters, and is NaN in the rest."""

from collections import ChainMap
from itertools import compress, product
from math import prod

import numpy as np

from shiftfit import graphs
from shiftfit.compiled.objective import Batch
from shiftfit.solvers import peaks

_MOST_DISPERSED, MOST_WITH_PEAKS = 8, 60  # parameters: each start is a climb in all of them
_OFF_IN_LOGS, _OFF_IN_UNITS = 2.0, 1.5  # how far a start is moved
_INSIDE = 0.05  # of the way to a limit, or in sds below a value
_NODES = np.sinh(np.linspace(-9, 9, 301)) / 4  # in units from the start, where a prior is read: 6% apart
_MOST_PEAKS, _MOST_COMBINED = 4, 64  # of one prior; and starts, where several priors have some
_SHARES_PASSED = (0, 0.02, 0.05, 0.1, 0.25, 0.5)  # of the values, by a shift among contaminants
_BESIDE_A_CUSP, _ONTO_A_CUSP = 0.99, 0.3  # a share of its gap, and more than the log density gains from there
_NEARLY_NONE = 1e-3  # of a part of the ex-Gaussian, which has a corner where that vanishes


def for_mode(batch: Batch, is_preset: bool = False) -> np.ndarray | None:
    """Those of `others` that can lead higher than the usual search. docs/solvers.md has the evidence."""
    objective, parameters = batch.objective, batch.parameters
    fields = {name for each in objective.likelihoods for name in each.observation.present()}
    if not (is_plain(batch) and _has_edges(batch)):
        if not is_preset or _has_edges(batch) or fields - {"resolution"}:
            return others(batch)
        [sigma, *_], [*_, mu], [narrow, _] = _moved(parameters, -1), _moved(parameters, 1), _narrow(batch)
        return np.stack([sigma, mu, narrow], axis=1)  # of the ex-Gaussian
    # The scan along one shift finds every peak, but for those of a prior and of contaminants.
    starts = [*others(batch).swapaxes(0, 1)] if objective.uneven_priors and not is_preset else []
    if "share" in fields and not starts:
        is_shift = ~np.isnan(parameters["anchor"][0])
        starts = [each for way in (-1, 1) for each in compress(_moved(parameters, way), ~is_shift)]
    return np.stack(starts, axis=1) if starts else None


def beside_cusps(
    batch: Batch, place: int, modes: np.ndarray, merits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The groups whose density, at the lower edge of a rounded value, is about as high as at the mode, and a start there.

    A J-shaped density has a cusp at that edge, which can lie between two nodes of the scan.
    """
    parameters = batch.parameters
    start = _setting(parameters, {place: _BESIDE_A_CUSP * (parameters["anchor"][:, place] - batch.cusps())})[
        :, None
    ]
    found = peaks.climb_from(batch.problem().starting_at(modes), start, for_posterior=False, stays=place)
    groups = np.flatnonzero(~(found.heights[:, 0] < merits - _ONTO_A_CUSP) | (found.heights[:, 0] == -np.inf))
    return groups, start[groups]


def is_plain(batch: Batch) -> bool:
    """Whether each of the family's parameters is one number, and the shift is a variable or is fixed."""
    objective = batch.objective
    is_fixed = not graphs.is_random(*(each.law.shift for each in objective.likelihoods))
    return (objective.scalar_shift is not None or is_fixed) and len(objective.role_names) > 2


def others(batch: Batch) -> np.ndarray:
    """As (group, start, parameter). The first is the usual start."""
    size = batch.objective.size
    starts = [_setting(batch.parameters, {}), *(_dispersed(batch) if size <= _MOST_DISPERSED else ())]
    starts += [*_at_peaks_of_priors(batch), *_among_strays(batch)] if size <= MOST_WITH_PEAKS else []
    return np.stack(starts, axis=1)


def _has_edges(batch: Batch) -> bool:
    return all(each.law.family.BOUNDED for each in batch.objective.likelihoods)


def _among_strays(batch: Batch) -> list[np.ndarray]:
    """Each of several shifts that contaminants have freed, below some of the early values."""
    parameters, objective = batch.parameters, batch.objective
    has_strays = [each.observation.share is not None for each in objective.likelihoods] == [True]
    if not (has_strays and _has_edges(batch)) or objective.contaminated_axis is not None:
        return []
    events = batch.event_limits().sorted()
    limits = events.at(np.outer(_SHARES_PASSED, events.sizes - 1).astype(int))
    gaps = parameters["anchor"] + _INSIDE * parameters["spread"] - limits[..., None]
    shifts = np.flatnonzero(~np.isnan(parameters["anchor"][0])).tolist()
    return [*gaps, *(_setting(parameters, {i: each[:, i]}) for i in shifts for each in gaps)]


def _setting(parameters: np.ndarray, values: dict[int, np.ndarray]) -> np.ndarray:
    start = np.full(parameters.shape, np.nan)
    for i, each in values.items():
        start[:, i] = each
    return start


def _units(parameters: np.ndarray) -> np.ndarray:
    size = np.where(parameters["start"] == 0, 1.0, np.abs(parameters["start"]))
    return np.where(np.isnan(parameters["anchor"]), size, parameters["spread"])


@np.errstate(invalid="ignore")
def _dispersed(batch: Batch) -> list[np.ndarray]:
    parameters = batch.parameters
    high, usual = parameters["high"], parameters["start"]
    far = np.where(parameters["bounded"] & (high < np.inf), high - _INSIDE * (high - usual), np.nan)
    receded = [_setting(parameters, {i: each}) for i, each in enumerate(far.T) if not np.isnan(each).all()]
    return [*_moved(parameters, -1), *_moved(parameters, 1), *receded, *_narrow(batch)]


@np.errstate(invalid="ignore")
def _moved(parameters: np.ndarray, way: int) -> list[np.ndarray]:
    low, high, usual = parameters["low"], parameters["high"], parameters["start"]
    moved = np.where(
        low >= 0, usual * np.exp(way * _OFF_IN_LOGS), usual + way * _OFF_IN_UNITS * _units(parameters)
    )
    moved = np.fmin(np.fmax(moved, low + _INSIDE * (usual - low)), high - _INSIDE * (high - usual))
    return [_setting(parameters, {i: each}) for i, each in enumerate(moved.T)]


def _narrow(batch: Batch) -> list[np.ndarray]:
    widths = [] if _has_edges(batch) else np.flatnonzero(batch.parameters["positive"][0]).tolist()
    low, usual = batch.parameters["low"], batch.parameters["start"]
    return [_setting(batch.parameters, {i: low[:, i] + _NEARLY_NONE * (usual - low)[:, i]}) for i in widths]


def _at_peaks_of_priors(batch: Batch) -> list[np.ndarray]:
    variables, every = batch.objective.variables, range(batch.objective.size)
    options = [
        _choices(batch, v, i) for v in batch.objective.uneven_priors for i in every[variables[v].place]
    ]
    if prod(len(each) + 1 for each in options) > _MOST_COMBINED:
        return [_setting(batch.parameters, each) for own in options for each in own]
    combined = product(*([{}, *each] for each in options))
    return [_setting(batch.parameters, dict(ChainMap(*chosen))) for chosen in combined][1:]


def _choices(batch: Batch, variable: int, i: int) -> list[dict[int, np.ndarray]]:
    """Settings that put one parameter on a peak of its prior."""
    usual, variables = batch.parameters["start"], batch.objective.variables
    if not batch.parameters["coupled"][:, i].any():
        return [{i: each} for each in _peaks_of_prior(batch, variable, i, usual)]
    # A gap stands for one value only while the variables that move its edge stay, so they are set too.
    rv = variables[variable].rv
    movers = [rv, *graphs.nearest(rv.owner.inputs, [each.rv for each in variables])]
    held = [j for each in variables if each.rv in movers for j in range(usual.shape[1])[each.place]]
    climbed = peaks.climb_from(batch.problem(), np.full_like(usual, np.nan)[:, None], True).points[:, 0]
    return [
        {j: point[:, j] for j in held} | {i: each}
        for point in (usual, climbed)
        for each in _peaks_of_prior(batch, variable, i, point)
    ]


def _peaks_of_prior(batch: Batch, variable: int, i: int, others: np.ndarray) -> list[np.ndarray]:
    """The highest few along one parameter, for each group. NaN where a group has fewer."""
    own = batch.parameters[:, [i]]
    nodes = own["start"] + _units(own) * _NODES
    points = np.repeat(others[:, None], len(_NODES), axis=1)
    points[..., i] = nodes
    logs = np.where((own["low"] < nodes) & (nodes < own["high"]), batch.log_prior(variable, points), np.nan)
    logs = np.pad(np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf), [(0, 0), (1, 1)], constant_values=-np.inf)
    heights = np.where(
        (logs[:, 1:-1] > logs[:, :-2]) & (logs[:, 1:-1] >= logs[:, 2:]), logs[:, 1:-1], -np.inf
    )
    highest = np.argsort(-heights, axis=1)[:, :_MOST_PEAKS]
    places = np.take_along_axis(np.where(heights > -np.inf, nodes, np.nan), highest, axis=1)
    return [each for each in places.T if not np.isnan(each).all()]
