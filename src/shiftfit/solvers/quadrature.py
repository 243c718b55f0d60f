"""The posterior of one group by a lattice rule in the scores of its charts, refined until it is exact enough.

Several charts take turns. Each point is then weighted against all of them together, so they may overlap.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import grid, lattice, statistics
from shiftfit.solvers.chart import Chart, log_densities, scores_of
from shiftfit.solvers.lattice import Rule
from shiftfit.solvers.search_state import BETWEEN
from shiftfit.solvers.statistics import COPIES

TOLERANCE = 0.002  # the standard error of means and medians, in posterior sds
FEWEST_POINTS, MOST_POINTS = 2**12, 2**19  # enough for a nearly normal posterior, and about a second's work
_LAST_ROOM = 8  # times the points so far: from here on, the error can tell that the most will not do
_ROUGH_POINTS = 256
_POINTS_AN_AXIS = 8  # for the evidence alone, twice over or for long tails four times
_HEAVY = 8  # times the mean weight: such a point calls for long tails
_DOMINANT = 0.02  # of all weight: beside such a point, the copies' agreement means nothing

Atlas = Sequence[Chart]


class Integral(NamedTuple):
    statistics: np.ndarray  # (quantity, statistics.NAMES)
    log_evidence: float
    points: np.ndarray
    log_weights: np.ndarray
    weights: np.ndarray  # which add up to 1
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
    rule, done, count, parts = _rule_for(atlas), 0, first, []
    while True:
        points, logs = _on_lattice(problem, atlas, done, count, rule)
        parts.append((points, logs, quantities(points).T))
        integral = _summarise(rule, *(map(np.concatenate, zip(*parts, strict=True)) if done else parts[0]))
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
            rule, done, count, parts = rule._replace(long_tails=True), 0, first, []


def log_evidence(problem: Problem, atlas: Atlas, rough: bool = False) -> float:
    """The integral alone, to about 0.01 or if `rough` to 0.3, which takes far fewer points."""
    rule = _rule_for(atlas)
    count = _ROUGH_POINTS if rough else _POINTS_AN_AXIS ** max(rule.size, 3) * (4 if rule.long_tails else 2)
    return _log_mean(_on_lattice(problem, atlas, 0, count, rule)[1])[0]


def covers(problem: Problem, atlas: Atlas, points: np.ndarray) -> np.ndarray:
    """Whether the lattice visits each point about as often as the posterior does, or more."""
    visits = reduce(np.logaddexp, (_log_visits(problem, chart, points, _rule_for(atlas)) for chart in atlas))
    with np.errstate(invalid="ignore"):
        return grid.at_points(problem, points[None])[0] - visits < log_evidence(
            problem, atlas, True
        ) + np.log(_HEAVY)


def weighted_points(problem: Problem, atlas: Atlas, count: int) -> tuple[np.ndarray, np.ndarray]:
    """So many for each chart, and their log weights."""
    return _on_lattice(problem, atlas, 0, count, _rule_for(atlas))


def independent_draws(problem: Problem, atlas: Atlas, integral: Integral, count: int, seed: Any) -> Any:
    """Lattice points drawn by weight. One Metropolis step each takes them off the lattice, without bias."""
    log_weights, rule, rng = integral.log_weights, integral.rule, np.random.default_rng(seed)
    each, chosen = len(log_weights) // len(atlas), lattice.picked(integral.weights, rng.random(count))
    (places, charts), reach = _turns(chosen, len(atlas)), each ** (-1 / rule.size) / 2
    moved = lattice.cube(each, rule.size).take(places, axis=0) + rng.uniform(
        -reach, reach, (count, rule.size)
    )
    scores, log_spacing = lattice.scores_at(moved, *rule.tails)
    points, logs = _weighed(problem, atlas, charts, scores, log_spacing, rule)
    stay = ~(logs - log_weights[chosen] > -rng.exponential(size=count))
    points[stay] = integral.points[chosen[stay]]
    return points


def _rule_for(atlas: Atlas) -> Rule:
    states = atlas[0].states
    return Rule(len(states), len(atlas) == 1 and BETWEEN in states["kind"][:-1].tolist())


def _turns(points: np.ndarray, charts: int) -> tuple[np.ndarray, Any]:
    """The places in the lattice of the points with these numbers, and their charts. A turn takes one of each copy."""
    if charts == 1:
        return points, None
    turn, copy = np.divmod(points, COPIES)
    return turn // charts * COPIES + copy, turn % charts


def _on_lattice(
    problem: Problem, atlas: Atlas, begin: int, end: int, rule: Rule
) -> tuple[np.ndarray, np.ndarray]:
    scores, log_spacing = lattice.scores(begin, end, rule)
    places, charts = (
        _turns(np.arange((end - begin) * len(atlas)), len(atlas)) if len(atlas) > 1 else (slice(None), None)
    )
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
        if rivals := [other for other in atlas if other is not chart and _overlap(chart, other)]:
            rarity = _weighed(
                problem._replace(kernel=0), [chart], None, scores[rows], log_spacing[rows], rule
            )[1]
            visits = reduce(
                np.logaddexp, (_log_visits(problem, other, points[rows], rule) for other in rivals)
            )
            own -= np.logaddexp(0, visits + rarity)
        logs[rows] = own + np.log(len(atlas))
    return points, logs


def _overlap(first: Chart, second: Chart) -> bool:
    """Those of two stretches between contaminants do not."""
    one, other = (chart.states.take(chart.states["slot"].argsort()) for chart in (first, second))
    return bool(((one["low"] < other["high"]) & (other["low"] < one["high"])).all())


def _log_visits(problem: Problem, chart: Chart, points: np.ndarray, rule: Rule) -> np.ndarray:
    """The log density of a chart's lattice at some points."""
    scores = scores_of(chart, points)
    volumes = log_densities(problem._replace(kernel=0), chart, scores)[1]
    with np.errstate(invalid="ignore"):
        rarity = volumes + lattice.log_spacing_at(scores, rule)
    return np.where(rarity > -np.inf, -rarity, -np.inf)


def _log_mean(logs: np.ndarray) -> tuple[float, np.ndarray]:
    """And each one's share of the sum."""
    if (peak := logs.max()) == -np.inf:
        return -np.inf, np.full(len(logs), np.nan)
    total = (weights := np.exp(logs - peak)).sum()
    return float(peak + np.log(total / len(logs))), weights / total


def _summarise(rule: Rule, points: np.ndarray, log_weights: np.ndarray, values: np.ndarray) -> Integral:
    log_evidence, weights = _log_mean(log_weights)
    table = statistics.of(values.T, weights)
    if weights.max() > _DOMINANT:
        table[:, -1] = np.maximum(table[:, -1], 1.0)
    return Integral(table, log_evidence, points, log_weights, weights, rule)
