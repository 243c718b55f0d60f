"""Whether what a status claims is so, by the reference."""

from typing import NamedTuple

import numpy as np
from random_models import peaks, reference
from random_models.density import Density
from random_models.space import Space

RIGHT, WRONG, FALSE_STATUS, NO_ANSWER, CRASH = "right", "wrong", "false status", "no answer", "crash"
UNJUDGED = "unjudged"  # an answer that the reference is too unsure of to confirm or refute
NEVER_ALLOWED = WRONG, FALSE_STATUS, CRASH

_HIGHER = 0.01  # in log density
_DWARFED = 8 - 0.1  # a peak this far below the pole's flank is ignored; the slack is for how an sd is defined
_SE_FACTOR = 1.5
_SIGMAS, _LEAST_TOLERANCE, _MOST_REFERENCE_ERROR = 4.5, 0.02, 0.015
_QUANTILES = {"eti89_lb": (0.055, "ess_tail"), "median": (0.5, "ess_bulk"), "eti89_ub": (0.945, "ess_tail")}
_EFFORTS = 0, 1, 2


class Verdict(NamedTuple):
    outcome: str
    status: str
    why: str = ""


def of_error(error):
    text = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    if not isinstance(error, ValueError) or isinstance(error, np.linalg.LinAlgError):
        return Verdict(CRASH, "raised", text)
    # Every prior is proper and no exact values tie, so every posterior is proper.
    return Verdict(FALSE_STATUS if "improper" in str(error) else NO_ANSWER, "raised", text)


def of_mode(case, table):
    status = table["status"].iloc[0]
    if status not in ("ok", "at_bound", "at_minimum", "no_mode"):
        return _unanswered(table)
    density = Density(case)
    point, errors = table["map"].to_numpy(float) - case.origins, table["se"].to_numpy(float)
    landscape = reference.landscape(case)
    verdict = _of_mode(density, landscape, status, point, errors)
    if verdict.outcome == RIGHT and status in ("ok", "at_bound"):
        return verdict
    # A longer search comes before any blame, and before agreeing that there is no peak.
    return _of_mode(density, landscape.joined(reference.landscape(case, 1)), status, point, errors)


def of_posterior(case, table):
    status = table["status"].iloc[0]
    if status == "invalid":
        return Verdict(FALSE_STATUS, status, _reason(table))
    if status != "ok":
        return _unanswered(table)
    if not np.isfinite(table[list(_QUANTILES)].to_numpy(float)).all():
        return Verdict(WRONG, status, "a quantile is missing")
    for effort in _EFFORTS:
        misses = list(_misses(case, table, reference.posterior(case, effort)))
        if not misses:
            return Verdict(RIGHT, status)
    excess, _, why = max(misses)
    if excess > 1:
        return Verdict(WRONG, status, why)
    unsure = [why for _, error, why in misses if error > _MOST_REFERENCE_ERROR]
    return Verdict(UNJUDGED, status, unsure[0]) if unsure else Verdict(RIGHT, status)


def _reason(table):
    return str(table["reason"].iloc[0]) if "reason" in table else ""


def _unanswered(table):
    outcome = FALSE_STATUS if "improper" in _reason(table) else NO_ANSWER
    return Verdict(outcome, table["status"].iloc[0], _reason(table))


def _misses(case, table, posterior):
    """Quantiles that shiftfit's own error does not excuse, each with its share of what both sides' errors do."""
    for row, name in enumerate(case.names):
        for column, (level, ess) in _QUANTILES.items():
            value = table.loc[name, column]
            own = np.sqrt(level * (1 - level) / np.nan_to_num(table.loc[name].get(ess, np.inf), nan=np.inf))
            ends = value - case.origins[row] + 2 * np.spacing(abs(value)) * np.array([-1, 1])
            (below, error), (above, _) = (posterior.cdf(row, end) for end in ends)
            off = max(below - level, level - above)
            if off > max(_SIGMAS * own, _LEAST_TOLERANCE):
                why = f"{column} of {name} is {value:.6g}, where the CDF is {below:.3f} ± {error:.3f}"
                yield off / max(_SIGMAS * np.hypot(own, error), _LEAST_TOLERANCE), error, why


def _of_mode(density, landscape, status, point, errors):
    if status == "no_mode":
        why = _against_rise(density, landscape)
        return Verdict(FALSE_STATUS if why else RIGHT, status, why)
    if not np.isfinite(point).all():
        return Verdict(WRONG, status, "the mode is missing")
    if status == "at_minimum":
        why = _against_minimum(density, landscape, point)
        return Verdict(FALSE_STATUS if why else RIGHT, status, why)
    if why := _against_peak(density, landscape, point):
        return Verdict(WRONG, status, why)
    if status == "at_bound" and not _is_on_a_limit(density, point):
        return Verdict(FALSE_STATUS, status, "nothing is on a limit")
    why = _against_errors(density, point, errors)
    return Verdict(WRONG if why else RIGHT, status, why)


def _a_peak(density, peak):
    place = ", ".join(f"{name} = {value:.6g}" for name, value in zip(density.names, peak[1], strict=True))
    return f"there is a peak at {place}"


def _rounding(density):
    """How far a reported time may be off for want of digits."""
    return 4 * np.spacing(density.case.origin + density.sample.values.max())


def _touching(density, point, times, share):
    """Which values' shifts are within a share of an sd of these times."""
    near = np.abs(density.gaps(point, times)) <= share * density.sd + _rounding(density)
    return near & bool(density.anchors)


def _near(density, point, row, places, share):
    slack = share * density.sizes[row] + (_rounding(density) if density.case.origins[row] else 0)
    return any(abs(point[row] - place) <= slack for place in places)


def _is_on_a_limit(density, point):
    limits = enumerate(zip(density.low, density.high, strict=True))
    edges = density.sample.begin, density.sample.end
    return any(_near(density, point, row, ends, 1e-4) for row, ends in limits) or any(
        _touching(density, point, times, 1e-4).any() for times in edges
    )


def _just_inside(density, point):
    """A point on a limit stands for the limit of the density there, which rounding must not put outside."""
    inside = np.clip(point, density.low + 1e-13 * density.sizes, density.high - 1e-13 * density.sizes)
    point = np.where(np.abs(inside - point) <= 1e-9 * density.sizes + _rounding(density), inside, point)
    lowered = np.isin(np.arange(len(point)), density.anchors) * density.sizes
    shares = [0, 1e-13, 1e-11, 1e-9, *(np.array([-0.25, 0.25, 1]) * _rounding(density) / density.sd)]
    return max((point - share * lowered for share in shares), key=density.at)


def _against_peak(density, landscape, point):
    point = _just_inside(density, point)
    height = density.at(point)
    if height == -np.inf:
        return "the density is 0 there"
    if peaks.is_pole(density, point):
        return "it is the pole"
    if landscape.peaks and (excess := landscape.peaks[0][0] - height) > _HIGHER:
        return f"{_a_peak(density, landscape.peaks[0])}, higher by {excess:.3g}"
    if any(
        np.abs((point - peak) / density.sizes).max() < 1e-5 and top - height <= _HIGHER
        for top, peak in landscape.peaks
    ):
        return ""
    gain = density.at(peaks.creep(density, point, np.random.default_rng(0), steps=30)) - height
    return f"it is no peak: small moves gain {gain:.3g}" if gain > _HIGHER else ""


def _against_rise(density, landscape):
    # A search also stops where a bounded family's scale has all but vanished, although the density still rises.
    true = [
        p for p in landscape.peaks if not (density.family.bounded and 0 < p[1][1] < 1e-5 * density.sizes[1])
    ]
    if true and true[0][0] > landscape.near_pole - _DWARFED:
        return _a_peak(density, true[0])
    return "" if landscape.rises_without_end else "there is no pole, and nothing runs away"


def _against_minimum(density, landscape, point):
    touching = _touching(density, point, density.sample.begin, 1e-6)
    if (touching & density.exact).any():
        return _against_rise(density, landscape)
    if (touching & density.between).any():
        return _against_peak(density, landscape, point)
    return "the shift does not touch the data"


def _against_errors(density, point, errors):
    given = [row for row, error in enumerate(errors) if not np.isnan(error)]
    for row in given:
        limits, kinks = (density.low[row], density.high[row]), density.priors[row].kinks
        if _near(density, point, row, limits, 1e-9) or _near(density, point, row, kinks, 1e-6):
            return f"{density.names[row]} is on a kink or a limit, but has a standard error"
        if not 0 < errors[row] < np.inf:
            return f"{density.names[row]} has a standard error of {errors[row]}"

    # An anchor that holds a shift on the data's edge follows that edge as the other numbers move.
    touching = _touching(density, point, density.sample.begin, 1e-9) & density.family.bounded
    edge = Space(
        density,
        density.low,
        density.high,
        np.where(touching, density.sample.begin - 1e-12 * density.sd, np.inf),
    )
    if len(density.shift.roles) == len(density.anchors) and (held := set(edge.rows) & set(given)):
        return f"{density.names[held.pop()]} is on a cusp, but has a standard error"
    given = [row for row in given if row not in edge.rows]
    if not given:
        return ""

    def height(points):
        for anchor in edge.rows:
            points[anchor] = edge.ceiling(anchor, points)
        return density(points)

    # A long step may cross a kink nearby, and a short one drown in rounding. Any one that agrees will do.
    point, found = _just_inside(density, point), []
    for share in (1e-3, 1e-2, 1e-4, 1e-5):
        found.append(curvature_errors(height, point, given, share * errors[given]))
        if (np.abs(np.log(found[-1] / errors[given])) <= np.log(_SE_FACTOR)).all():
            return ""
    names = ", ".join(density.names[row] for row in given)
    return f"the standard errors of {names} are {errors[given]}, and the curvature gives {found[0]}"


@np.errstate(invalid="ignore")
def curvature_errors(height, point, rows, steps):
    """Standard errors of these rows from central differences, with the other rows held still."""
    moves = np.eye(len(point))[:, rows] * steps
    hessian = 0.0
    for first, second in [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
        corners = point[:, None, None] + first * moves[:, :, None] + second * moves[:, None, :]
        hessian += first * second * height(corners.reshape(len(point), -1)).reshape(len(rows), -1) / 4
    if not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian).max() >= 0:
        return np.full(len(rows), np.nan)
    return steps * np.sqrt(np.diag(np.linalg.inv(-hessian)))
