"""The reference for modes: SciPy's search from many starts, with each end tested for being a peak."""

from dataclasses import dataclass

import numpy as np
from random_models import chains
from random_models.space import FARTHEST, Space
from scipy import optimize

NEAR_POLE = 0.001  # the gap, in sds of the data, at which a pole's height is read
_SETTLED = 1e-5  # a gain in log density below this is none
_ROUNDS = 10
_ALONG_A_MOVE = np.concatenate([[0], np.geomspace(1e-4, 0.05, 8), np.linspace(0.1, 1, 10)])


@dataclass(frozen=True)
class Landscape:
    peaks: list  # of (log density, point), the highest first
    rises_without_end: bool  # whether a search ran into a pole, or away
    near_pole: float  # the best log density beside a pole
    unsettled: int  # how many searches ended neither way

    def joined(self, other):
        return Landscape(
            sorted(self.peaks + other.peaks, key=lambda peak: -peak[0]),
            self.rises_without_end or other.rises_without_end,
            max(self.near_pole, other.near_pole),
            self.unsettled + other.unsettled,
        )


def landscape(density, effort=0):
    rng = np.random.default_rng(effort)
    peaks, poles, seen, unsettled = [], [], [], 0
    for start in _starts(density, effort, rng):
        end, point = _search(density, start, seen, rng)
        if end == "peak":
            peaks.append((density.at(point), point))
        elif end == "pole":
            poles.append(point)
        unsettled += end == "unsettled"
    peaks.sort(key=lambda peak: -peak[0])
    # A pole's height matters only beside a peak.
    near_pole = max((_beside(density, pole) for pole in poles if peaks), default=-np.inf)
    return Landscape(peaks, bool(poles), near_pole, unsettled)


def is_pole(density, point):
    """Whether the density is on its way to infinity: at an exact value, or as a spike on one among contaminants."""
    shares = np.abs(point[:2]) / density.sizes[:2]
    if not density.family.bounded:
        return shares.max() < 1e-5
    if any(share < 1e-7 and low == 0 for share, low in zip(shares, density.low, strict=False)):
        return True
    gaps = density.gaps(point, density.sample.begin)[density.exact]
    gap = gaps[gaps > 0].min(initial=np.inf) / density.sd
    if not density.anchors:
        return False
    if density.names[0] == "gamma":
        return point[0] < 1 and gap < 1e-5
    return gap < 1e-8


def creep(density, point, rng, steps=1):
    """Where small moves lead, along each of which the density never falls. So no valley is crossed."""
    for _ in range(steps):
        space = Space.around(density, point)
        origin = space.coordinates(point)
        plain = _best_move(density, point, 0.03 * density.sizes, rng)
        along_edges = space.point(_best_move(space.height, origin, np.full(len(point), 0.3), rng))
        point = max([point, plain, along_edges], key=density.at)
    return point


def _best_move(height, origin, reach, rng, count=400):
    moved = rng.random((len(origin), count)) < rng.uniform(0.2, 1.2, count)  # the rest stay on their kinks
    moves = moved * reach[:, None] * rng.normal(size=moved.shape) * 10 ** rng.uniform(-5, 0, count)
    best = np.argsort(-height(origin[:, None] + moves))[:8]
    paths = origin[:, None, None] + moves[:, best, None] * _ALONG_A_MOVE
    heights = height(paths.reshape(len(origin), -1)).reshape(len(best), -1)
    rising = np.flatnonzero((heights >= np.maximum.accumulate(heights, axis=1) - 1e-10).all(axis=1))
    return origin + moves[:, best[rising[0]]] if len(rising) else origin


def _starts(density, effort, rng):
    """The best points of the posterior and of a scatter, in slices of every free number and beside the data."""
    whole = Space.whole(density)
    scatter, draws = chains.temper(whole, 300 * 3**effort, moves=4, kept=6, rng=rng)
    points = np.hstack([draws, scatter])
    heights = density(points)
    points, heights = points[:, np.isfinite(heights)], heights[np.isfinite(heights)]
    levels = np.r_[0.002, np.linspace(0, 1, 4 + 4 * effort)[1:-1], 0.998]
    slices = [np.digitize(row, np.quantile(drawn, levels)) for row, drawn in zip(points, draws, strict=True)]
    if density.family.bounded and density.anchors:
        gaps = density.sample.begin[:, None] - density.shifts(points)
        slices.append(
            np.minimum((gaps < 0).sum(axis=0), 10 + 10 * effort)
        )  # how many edges the shift has passed
    chosen = {
        np.where(labels == label, heights, -np.inf).argmax() for labels in slices for label in set(labels)
    }
    chosen = sorted(chosen, key=lambda index: -heights[index])
    starts = [points[:, index] for index in [*chosen, *rng.integers(len(heights), size=4 + 20 * effort)]]
    return starts + [edge for start in starts[: 3 + 10 * effort] for edge in _on_edges(density, start)]


def _on_edges(density, point):
    """Starts in the corners, which hold peaks but almost no probability."""
    space = Space.around(density, point)
    for anchor in space.rows:
        coordinates = space.coordinates(point)
        coordinates[anchor] = 7
        yield space.point(coordinates)
        if density.names[0] == "gamma":
            near = space.point(coordinates)
            near[0] = np.clip(0.9, density.low[0] + 1e-3, density.high[0] - 1e-3)
            yield near
    if not density.family.bounded and density.anchors:  # with no normal part, the ex-Gaussian has a bound
        corner = point.copy()
        corner[0] = density.low[0] + 1e-3 * density.sizes[0]
        bounded = Space(density, density.low, density.high, density.sample.end - 3 * corner[0])
        for anchor in bounded.rows:
            corner[anchor] = np.squeeze(bounded.ceiling(anchor, corner[:, None]))
        yield corner


def _search(density, point, seen, rng):
    if density.at(point) == -np.inf:
        return "outside", point
    for _ in range(_ROUNDS):
        space = Space.around(density, point)
        point = max([point, _climb(space, point)], key=density.at)
        if is_pole(density, point):
            return "pole", point
        if any(np.abs((point - other) / density.sizes).max() < 1e-4 for other in seen):
            return "seen", point
        reached, height = point, density.at(point)
        point = creep(density, point, rng)
        if density.at(point) < height + _SETTLED:
            point = creep(density, _simplex(Space.around(density, point), point), rng, steps=2)
            if density.at(point) < height + _SETTLED:
                seen.append(reached)
                return "pole" if is_pole(density, point) else "peak", point
    return "unsettled", point


def _climb(space, point, stops_at_pole=True):
    """L-BFGS-B in growing boxes, as one long step could pass a shallow peak on the way to the pole."""
    size = len(point)
    stencil = 1e-5 * np.hstack([np.zeros((size, 1)), np.eye(size), -np.eye(size)])

    def descent(coordinates):
        heights = space.height(coordinates[:, None] + stencil)
        if not np.isfinite(heights).all():
            return worst, np.zeros(size)
        return -heights[0], (heights[1 + size :] - heights[1 : 1 + size]) / 2e-5

    coordinates = space.coordinates(point)
    worst = 100 - space.height(coordinates[:, None])[0]
    for reach in (0.7, 1.5, 4, 2 * FARTHEST):
        start, box = coordinates, np.clip(coordinates[:, None] + [-reach, reach], -FARTHEST, FARTHEST)
        options = {"ftol": 1e-13, "gtol": 1e-7, "maxfun": 150}
        coordinates = optimize.minimize(
            descent, start, jac=True, method="L-BFGS-B", bounds=box, options=options
        ).x
        if np.abs(coordinates - start).max() < 0.99 * reach:
            break
        if stops_at_pole and is_pole(space.density, space.point(coordinates)):
            break
    return space.point(coordinates)


@np.errstate(invalid="ignore")
def _simplex(space, point):
    """Nelder-Mead follows the ridges on which a gradient stalls."""
    start = space.coordinates(point)
    simplex = start + 0.02 * np.vstack([np.zeros(len(start)), np.eye(len(start))])
    result = optimize.minimize(
        lambda coordinates: -space.height(np.clip(coordinates, -FARTHEST, FARTHEST)[:, None])[0],
        start,
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "xatol": np.inf, "fatol": 1e-8, "maxfev": 400},
    )
    return max([point, space.point(np.clip(result.x, -FARTHEST, FARTHEST))], key=space.density.at)


def _beside(density, pole):
    space = Space.around(density, pole, margin=NEAR_POLE * density.sd)
    if density.at(space.point(space.coordinates(pole))) == -np.inf:
        return -np.inf
    return density.at(_climb(space, pole, stops_at_pole=False))
