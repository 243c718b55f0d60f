"""The posterior of one group by a lattice rule in the scores of its charts, refined until it is exact enough.

Several charts take turns. Each point is then weighted against all of them together, so they may overlap.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import grid
from shiftfit.solvers.chart import Chart, log_densities, scores_of

INTERVALS = (0.5, 0.8, 0.89, 0.9, 0.94, 0.95, 0.99)
_ENDS = [f"eti{100 * probability:g}_{end}" for probability in INTERVALS for end in ("lb", "ub")]
STATISTICS = ["mean", "sd", "median", *_ENDS, "error"]
TOLERANCE = 0.002  # the standard error of means and medians, in posterior sds
FEWEST_POINTS, MOST_POINTS = 2**12, 2**19  # enough for a nearly normal posterior, and about a second's work
_LAST_ROOM = 8  # times the points so far: from here on, the error can tell that the most will not do
_ROUGH_POINTS = 256
_POINTS_AN_AXIS = 8  # for the evidence alone, twice over or for long tails four times
# How scores spread over the lattice: their width in the middle, and how fast they grow towards its faces.
_USUAL_TAILS, _LONG_TAILS = (0.85, 0.25), (1.1, 0.55)
_HEAVY = 8  # times the mean weight: such a point calls for long tails
# Wide priors leave some posteriors without moments, strictly, for the sake of tails that no sampler would visit. So
# values beyond this probability count as lying at it. If they still hold the second share of a variance that
# outgrows the 99% interval, no mean or sd is given.
_FAR_TAIL, _OF_VARIANCE = 1e-6, 0.1
_DOMINANT = 0.02  # of all weight: beside such a point, the copies' agreement means nothing

# An extensible rank-1 lattice, from a random search for a small worst-case error at 2**10 to 2**17 points.
_GENERATOR = np.array([1, 174411, 73349, 116911, 240413])
MOST_DIMENSIONS = len(_GENERATOR)
# Copies of it at unrelated offsets give independent answers, whose spread measures the error.
_COPIES = 4
_OFFSETS = np.random.default_rng(0).random((_COPIES, len(_GENERATOR)))

# A quantile is read as the centre of a parabola through its neighbours, which evens out the lattice's steps.
_PROBABILITIES = np.array([0.5, *((1 + side * p) / 2 for p in INTERVALS for side in (-1, 1))])
_NEIGHBOURS = np.linspace(-1, 1, 17)
_REACH = np.minimum(_PROBABILITIES, 1 - _PROBABILITIES) / 4
_WINDOWS = _PROBABILITIES[:, None] + _REACH[:, None] * _NEIGHBOURS
_PARABOLA = np.linalg.pinv(np.vander(_NEIGHBOURS, 3))[-1]
_MEDIAN_PULL = np.cumsum(_PARABOLA) - _PARABOLA / 2 - 0.5


Atlas = Sequence[Chart]


class Rule(NamedTuple):
    size: int
    long_tails: bool  # which a parameter with two limits has, where the data reach one of them


class Integral(NamedTuple):
    statistics: np.ndarray  # (quantity, STATISTICS)
    log_evidence: float
    log_weights: np.ndarray
    rule: Rule

    @property
    def error(self) -> float:
        return float(self.statistics[:, -1].max())


def integrate(
    problem: Problem,
    atlas: Atlas,
    quantities: Callable[..., Any],
    fewest: int = 0,
    tolerance: float = TOLERANCE,
) -> Integral:
    """`quantities` turns points into rows of whatever is to be summarised."""
    first = int(np.clip(2 ** np.ceil(np.log2(max(fewest, 1))), FEWEST_POINTS, MOST_POINTS))
    rule, done, count, values, log_weights = _rule_for(atlas), 0, first, [], []
    while True:
        points, logs = _on_lattice(problem, atlas, done, count, rule)
        values.append(quantities(points))
        log_weights.append(logs)
        integral = _summarise(np.concatenate(values, axis=1), np.concatenate(log_weights), rule)
        # The error falls at best with the square of the number of points.
        room = MOST_POINTS / (count * len(atlas))
        is_hopeless = room <= 1 or (
            rule.long_tails and room <= _LAST_ROOM and integral.error > tolerance * room**2
        )
        if is_hopeless or not integral.error > tolerance:
            return integral
        done, count = count, 2 * count
        heaviest = integral.log_weights.max() - integral.log_evidence
        if not rule.long_tails and heaviest > np.log(_HEAVY * len(atlas)):
            rule, done, count, values, log_weights = rule._replace(long_tails=True), 0, first, [], []


def log_evidence(problem: Problem, atlas: Atlas, rough: bool = False) -> float:
    """The integral alone, to about 0.01 or if `rough` to 0.3, which takes far fewer points."""
    rule = _rule_for(atlas)
    count = _ROUGH_POINTS if rough else _POINTS_AN_AXIS ** max(rule.size, 3) * (4 if rule.long_tails else 2)
    logs = weighted_points(problem, atlas, count)[1]
    return float(np.logaddexp.reduce(logs) - np.log(len(logs)))


def covers(problem: Problem, atlas: Atlas, point: np.ndarray) -> bool:
    """Whether the lattice visits a point about as often as the posterior does, or more."""
    visits = [_log_visits(problem, chart, point[None], _rule_for(atlas)) for chart in atlas]
    log_weight = grid.at_points(problem, point[None, None]).item() - np.logaddexp.reduce(visits).item()
    return log_weight < log_evidence(problem, atlas, rough=True) + np.log(_HEAVY)


def weighted_points(problem: Problem, atlas: Atlas, count: int) -> tuple[np.ndarray, np.ndarray]:
    """So many for each chart, and their log weights."""
    return _on_lattice(problem, atlas, 0, count, _rule_for(atlas))


def independent_draws(problem: Problem, atlas: Atlas, integral: Integral, count: int, seed: Any) -> Any:
    """Lattice points drawn by weight. One Metropolis step each takes them off the lattice, without bias."""
    log_weights, rule, rng = integral.log_weights, integral.rule, np.random.default_rng(seed)
    cumulative, each = np.cumsum(np.exp(log_weights - log_weights.max())), len(log_weights) // len(atlas)
    chosen = np.searchsorted(cumulative, rng.random(count) * cumulative[-1])
    places, charts = (turns[chosen] for turns in _turns(each, len(atlas)))
    cube = _lattice(each, rule.size)[places]
    moved = (cube + (rng.random(cube.shape) - 0.5) * each ** (-1 / rule.size)) % 1
    points, logs = _weighed(problem, atlas, charts, *_scores(moved, rule), rule)
    stay = ~(logs - log_weights[chosen] > -rng.exponential(size=count))
    points[stay] = _weighed(problem, atlas, charts[stay], *_scores(cube[stay], rule), rule)[0]
    return points


def _rule_for(atlas: Atlas) -> Rule:
    others = atlas[0].states[:-1]
    return Rule(
        len(atlas[0].states), len(atlas) == 1 and bool(np.isfinite(others["high"] - others["low"]).any())
    )


def _turns(count: int, charts: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's place in the lattice, and its chart. A turn takes one point of each copy."""
    turn, copy = np.divmod(np.arange(count * charts), _COPIES)
    return turn // charts * _COPIES + copy, turn % charts


def _on_lattice(
    problem: Problem, atlas: Atlas, begin: int, end: int, rule: Rule
) -> tuple[np.ndarray, np.ndarray]:
    scores, log_spacing = _scores_of_lattice(begin, end, rule)
    places, charts = _turns(end - begin, len(atlas)) if len(atlas) > 1 else (slice(None), None)
    return _weighed(problem, atlas, charts, scores[places], log_spacing[places], rule)


def _weighed(
    problem: Problem, atlas: Atlas, charts: Any, scores: np.ndarray, log_spacing: np.ndarray, rule: Rule
) -> tuple[np.ndarray, np.ndarray]:
    """The points at some scores, each in its own chart, and their log weights."""
    if len(atlas) == 1:
        points, logs = log_densities(problem, atlas[0], scores)
        return points, logs + log_spacing
    points, logs = np.empty(scores.shape), np.empty(len(scores))
    for number, chart in enumerate(atlas):
        rows = charts == number
        points[rows], own = _weighed(problem, [chart], None, scores[rows], log_spacing[rows], rule)
        rarity = _weighed(problem._replace(kernel=0), [chart], None, scores[rows], log_spacing[rows], rule)[1]
        others = [_log_visits(problem, other, points[rows], rule) for other in atlas if other is not chart]
        logs[rows] = own - np.logaddexp(0, np.logaddexp.reduce(others) + rarity) + np.log(len(atlas))
    return points, logs


def _log_visits(problem: Problem, chart: Chart, points: np.ndarray, rule: Rule) -> np.ndarray:
    """The log density of a chart's lattice at some points."""
    scores, (width, growth) = scores_of(chart, points), _LONG_TAILS if rule.long_tails else _USUAL_TAILS
    volumes = log_densities(problem._replace(kernel=0), chart, scores)[1]
    with np.errstate(all="ignore"):  # a point far outside the chart lands on the cube's face
        spacing = _scores(1 / (1 + np.exp(-np.arcsinh(scores * growth / width) / growth)), rule)[1]
        return np.where(np.isfinite(volumes), -volumes - spacing, -np.inf)


@cache
def _lattice(count: int, size: int) -> np.ndarray:
    """The copies take turns, and the first half of the points is the next coarser rule."""
    if size > MOST_DIMENSIONS:
        return np.random.default_rng(0).random((count, size))
    position = np.zeros(1)
    while len(position) < count // _COPIES:
        position = np.concatenate([position, position + 0.5 / len(position)])
    return ((position[:, None, None] * _GENERATOR[:size] + _OFFSETS[:, :size]) % 1).reshape(count, size)


@cache
def _scores_of_lattice(begin: int, end: int, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    return _scores(_lattice(end, rule.size)[begin:], rule)


def _scores(cube: np.ndarray, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Scores with heavy tails, so that the integrand vanishes at the cube's faces, and log d score / d cube."""
    width, growth = _LONG_TAILS if rule.long_tails else _USUAL_TAILS
    angle = growth * np.log(cube / (1 - cube))
    return width / growth * np.sinh(angle), np.log(width * np.cosh(angle) / (cube * (1 - cube))).sum(axis=1)


@np.errstate(over="ignore", invalid="ignore")
def _summarise(values: np.ndarray, log_weights: np.ndarray, rule: Rule) -> Integral:
    peak = log_weights.max()
    weights = np.exp(log_weights - peak)
    log_evidence = peak + np.log(weights.mean())
    weights /= weights.sum()
    statistics = np.empty((len(values), len(STATISTICS)))
    for row, value in zip(statistics, values, strict=True):
        order = np.argsort(value)
        origin = value[order[len(order) // 2]]
        ranked = weights[order]
        cumulative = np.cumsum(ranked)
        low, high = (
            value[order[np.searchsorted(cumulative, [_FAR_TAIL, 1 - _FAR_TAIL]).clip(max=len(order) - 1)]]
            - origin
        )
        centred = (value - origin).clip(low, high)
        mean = np.einsum("i,i", weights, centred)
        sd = np.sqrt(np.einsum("i,i", weights, (centred - mean) ** 2))
        quantiles = np.interp(_WINDOWS, cumulative - ranked / 2, value[order] - origin)
        smoothed = np.clip(quantiles @ _PARABOLA, quantiles[:, 0], quantiles[:, -1])
        # Each point's pull on the mean and on the median, summed within each copy of the lattice.
        per_probability = np.ptp(quantiles[0]) / np.ptp(_WINDOWS[0])
        on_median = np.interp(centred, quantiles[0], _MEDIAN_PULL) * per_probability
        pulls = (np.array([centred - mean, on_median]) * weights).reshape(2, -1, _COPIES)
        of_mean, of_median = np.einsum("ijk->ik", pulls).std(axis=1, ddof=1) * np.sqrt(_COPIES)
        row[:] = origin + mean, sd, *(origin + smoothed), max(of_mean, of_median) / sd if sd > 0 else 0.0
        if not sd <= np.ptp(smoothed) and not _FAR_TAIL * max(-low, high) ** 2 < _OF_VARIANCE * sd**2:
            # The error is then the median's, in the sd of a normal that is as dense there.
            row[[0, 1, -1]] = np.nan, np.nan, of_median / per_probability * np.sqrt(2 * np.pi)
    if weights.max() > _DOMINANT:
        statistics[:, -1] = np.maximum(statistics[:, -1], 1.0)
    return Integral(statistics, float(log_evidence), log_weights, rule)
