"""The mode of each group, its status and its covariance."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shiftfit.inference import profile
from shiftfit.inference.newton import climb, solve_transposed
from shiftfit.inference.problem import Problem
from shiftfit.inference.surface import LINEAR, WALL, Surface, inner, make_surface, natural, outer

if TYPE_CHECKING:
    from shiftfit.inference.kernel import Kernel

STATUSES = np.array(["ok", "at_bound", "at_minimum", "no_mode"], dtype=object)
OK, AT_BOUND, AT_MINIMUM, NO_MODE = range(4)
# How hard to search: along the whole shift; the same, without priors; only if Newton's method finds no
# interior peak; or not at all.
SCAN, SCAN_LIKELIHOOD, SINGLE_PEAK, CLIMB_ONLY = range(4)

# Where the profile is visited: the log of the gap below the minimum, in sds of the data.
_LOG_GAPS = np.array([-WALL - 1, -16, -9, -6, -4.3, -3, -2, -1.2, -0.5, 0.3, 1.2, 2.2, 3.5, 5, 7, 9, 11, 14])
# In a larger model only the shifts that slide to their minimum are scanned.
_MOST_FULLY_SCANNED = 30
_TOLERANCE = 1e-5


class Modes(NamedTuple):
    status: np.ndarray
    point: np.ndarray
    pinned: np.ndarray
    root: np.ndarray  # root.T @ root is the covariance
    log_density: np.ndarray


def find_modes(kernel: "Kernel", problem: Problem, effort: int) -> Modes:
    groups, size = problem.parameters.shape
    modes = Modes(
        np.empty(groups, np.int64),
        np.full((groups, size), np.nan),
        np.zeros((groups, size), bool),
        np.full((groups, size, size), np.nan),
        np.full(groups, np.nan),
    )
    arrays = problem.work, problem.ends, problem.parameters.copy()
    _find_modes(kernel.address, kernel.order == 2, *arrays, effort, _LOG_GAPS, *modes)
    return modes


@outer
def _find_modes(
    kernel: int,
    exact: bool,
    work: np.ndarray,
    ends: np.ndarray,
    parameters: Any,
    effort: int,
    log_gaps: np.ndarray,
    status: np.ndarray,
    point: np.ndarray,
    pinned: np.ndarray,
    root: np.ndarray,
    log_density: np.ndarray,
) -> None:
    nodes = np.empty(len(log_gaps))
    trail = np.empty((len(nodes) + 3, profile.STATE + 2 * parameters.shape[1]))
    for group in range(len(parameters)):
        s = make_surface(kernel, exact, False, ends, work[group], parameters[group])
        status[group], log_density[group] = _search(s, effort, log_gaps, nodes, trail)
        if status[group] != NO_MODE:
            status[group] = _describe(s, status[group], point[group], pinned[group], root[group])


@inner
def _search(
    s: Surface, effort: int, log_gaps: np.ndarray, nodes: np.ndarray, trail: np.ndarray
) -> tuple[int, float]:
    p = s.p
    shifts = 0
    for i in range(len(p)):
        shifts += p[i].bounded
    if shifts > 1 or effort >= SINGLE_PEAK:
        for i in range(len(p)):
            trail[0, i] = p[i].x
        height = _climb_short_of_poles(s)
        if effort == CLIMB_ONLY:
            return NO_MODE, height
        if effort == SINGLE_PEAK and not math.isnan(height) and _all_active(s):
            return OK, height
        if shifts <= 1:
            for i in range(len(p)):
                p[i].x = trail[0, i]
        else:
            # One pole would distort what the groups share, and so the other groups' scans.
            for i in range(len(p)):
                if p[i].bounded and not p[i].active:
                    _sit_on_minimum(s, i, True)

    status = OK
    for i in range(len(p)):
        q = p[i]
        if not q.bounded or (len(p) > _MOST_FULLY_SCANNED and not q.held):
            continue
        if q.held:
            _sit_on_minimum(s, i, False)
        for k in range(len(nodes)):
            nodes[k] = math.log(q.spread) + log_gaps[k]
        outcome = profile.search(s, i, nodes, trail, effort == SCAN_LIKELIHOOD)
        if outcome == profile.RUNAWAY:
            return NO_MODE, np.nan
        if outcome == profile.POLE:
            _sit_on_minimum(s, i, True)
        q.held = outcome != profile.PEAK
        if outcome == profile.POLE or outcome == profile.CUSP:
            status = AT_MINIMUM
    height = climb(s, _TOLERANCE)
    return NO_MODE if math.isnan(height) else status, height


@inner
def _climb_short_of_poles(s: Surface) -> float:
    """Climb with every shift kept a little below its minimum."""
    for way in (1, -1):
        for i in range(len(s.p)):
            if s.p[i].bounded and s.p[i].low == 0:
                s.p[i].floor += way * (WALL - 7)
        if way == 1:
            height = climb(s, _TOLERANCE)
    return height


@inner
def _all_active(s: Surface) -> bool:
    for i in range(len(s.p)):
        if not s.p[i].active or (s.p[i].bounded and s.p[i].x > math.log(s.p[i].spread) + 5):
            return False
    return True


@inner
def _sit_on_minimum(s: Surface, i: int, sit: bool) -> None:
    """Put a shift on its smallest value and leave that value out, or undo it."""
    q = s.p[i]
    q.held = sit
    q.x = -np.inf if sit else math.log(q.start)
    s.point[2 * len(s.p) + i] = q.anchor if sit else q.cutoff


@inner
def _describe(s: Surface, status: int, point: np.ndarray, pinned: np.ndarray, root: np.ndarray) -> int:
    p = s.p
    for i in range(len(p)):
        q = p[i]
        if q.active or q.held:
            continue
        # A wall is not a limit of the prior, but the density may level off at a limit of 0.
        at_wall = q.kind != LINEAR and (q.low == 0 if q.x <= q.floor else q.high == np.inf)
        if at_wall and not (q.x <= q.floor and abs(q.slope) < 1e-6 and not q.positive):
            return NO_MODE
    for i in range(len(p)):
        q = p[i]
        pinned[i] = not q.active
        point[i] = q.low if q.x <= q.floor else q.high if q.x >= q.ceiling else natural(q, q.x)[0]
        if pinned[i] and status == OK:
            status = AT_BOUND
        for j in range(len(p)):
            p[j].step = 1.0 if i == j and q.active else 0.0
        solve_transposed(s)
        for j in range(len(p)):
            root[i, j] = p[j].step * p[j].rate
    return status
