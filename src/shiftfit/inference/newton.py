"""Newton's method within limits, and the profile that it traces along one parameter."""

import math

import numpy as np

from shiftfit.inference.surface import LINEAR, Surface, difference_hessian, inner, value_and_slopes

_LONGEST_LOG_STEP = 2.0


@inner
def climb(s: Surface, tolerance: float) -> float:
    """Go to a local maximum over the parameters that are not held. Its height, or NaN if none is reached.

    The search has converged when the curvature is negative and the next step is below `tolerance`, in
    standard errors and in logs. That last step is taken without another evaluation.
    """
    p = s.p
    value = value_and_slopes(s)
    for _ in range(200):
        if value == -np.inf:
            return np.nan
        if not s.exact_hessian:
            difference_hessian(s, tolerance > 0.01)
        damping = _find_step(s)
        gain, longest, reach = 0.0, 0.0, 1.0
        for i in range(len(p)):
            q = p[i]
            q.previous = q.x
            if q.active:
                gain += q.slope * q.step
                if q.kind != LINEAR:
                    longest = max(longest, abs(q.step))
                if q.step != 0:
                    reach = min(reach, ((q.ceiling if q.step > 0 else q.floor) - q.x) / q.step)
        if not gain >= 0:
            return np.nan
        if damping == 0 and gain < tolerance**2 and longest < 30 * tolerance and reach == 1:
            _move(s, 1.0)
            return value + gain / 2
        if damping > 0 and gain < 1e-24:
            return np.nan  # a saddle, or a flat ridge
        # Just past a limit, so that the clipped step lands exactly on it.
        length = min(reach * (1 + 1e-9) + 1e-15, 1.0, _LONGEST_LOG_STEP / longest)
        lowest = value - 1e-13 * (100 + abs(value))
        for _ in range(50):
            _move(s, length)
            value = value_and_slopes(s)
            if value >= lowest:
                break
            length /= 3
        else:
            _move(s, 0.0)
            return np.nan
    return np.nan


@inner
def settle(s: Surface, axis: int, position: float, tolerance: float) -> tuple[float, float, float]:
    """Move one parameter and maximise over the others: the profile's height, slope and curvature."""
    p = s.p
    distance = position - p[axis].x
    for i in range(len(p)):
        p[i].x = (
            min(max(p[i].x + p[i].tangent * distance, p[i].floor), p[i].ceiling) if not p[i].held else p[i].x
        )
    p[axis].x, p[axis].held = position, True
    height = climb(s, tolerance)
    p[axis].held = False
    slope, curvature = p[axis].slope, s.hessian[axis, axis]
    for i in range(len(p)):
        if p[i].active:
            slope += s.hessian[axis, i] * p[i].step
        p[i].step = s.hessian[axis, i]
    solve(s)
    for i in range(len(p)):
        p[i].tangent = p[i].step
        if p[i].active:
            curvature += s.hessian[axis, i] * p[i].step
    return height, slope, curvature


@inner
def solve(s: Surface) -> None:
    """Replace the steps by their product with the inverse of minus the active Hessian."""
    p, factor = s.p, s.factor
    for i in range(len(p)):
        total = p[i].step if p[i].active else 0.0
        for j in range(i):
            total -= factor[i, j] * p[j].step
        p[i].step = total / factor[i, i]
    solve_transposed(s)


@inner
def solve_transposed(s: Surface) -> None:
    p, factor = s.p, s.factor
    for i in range(len(p) - 1, -1, -1):
        total = p[i].step
        for j in range(i + 1, len(p)):
            total -= factor[j, i] * p[j].step
        p[i].step = total / factor[i, i]


@inner
def _move(s: Surface, length: float) -> None:
    for i in range(len(s.p)):
        q = s.p[i]
        if q.active:
            q.x = min(max(q.previous + length * q.step, q.floor), q.ceiling)


@inner
def _find_step(s: Surface) -> float:
    """Newton's step in the parameters that are free to move. Returns the damping that it needed."""
    p = s.p
    for i in range(len(p)):
        p[i].active = not p[i].held
        p[i].step = p[i].slope
    _deactivate_blocked(s)
    while True:
        damping = 0.0
        while not _factorise(s, damping) and damping < 1e30:
            damping = max(4 * damping, 1e-3)
        for i in range(len(p)):
            p[i].step = p[i].slope
        solve(s)
        if not _deactivate_blocked(s):
            return damping


@inner
def _deactivate_blocked(s: Surface) -> bool:
    found = False
    for i in range(len(s.p)):
        q = s.p[i]
        if q.active and ((q.x <= q.floor and q.step < 0) or (q.x >= q.ceiling and q.step > 0)):
            q.active, found = False, True
    return found


@inner
def _factorise(s: Surface, damping: float) -> bool:
    """Cholesky's factor, with rows of the identity for inactive parameters. False if there is none."""
    p, factor = s.p, s.factor
    for i in range(len(p)):
        for j in range(i + 1):
            if not (p[i].active and p[j].active):
                factor[i, j] = 1.0 if i == j else 0.0
                continue
            total = -s.hessian[i, j]
            if i == j:
                total += damping * (abs(total) + abs(p[i].slope) / p[i].unit + 1e-30)
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            if i > j:
                factor[i, j] = total / factor[j, j]
            elif total > 0:
                factor[i, i] = math.sqrt(total)
            else:
                factor[i, i] = np.nan
                return False
    return True
