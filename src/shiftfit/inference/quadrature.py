"""The posterior of one group by a lattice rule in the scores of `transport`, refined until it is exact enough."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

INTERVALS = (0.5, 0.8, 0.89, 0.9, 0.94, 0.95, 0.99)
STATISTICS = [
    "mean",
    "sd",
    "median",
    *(f"eti{100 * p:g}_{end}" for p in INTERVALS for end in ("lb", "ub")),
    "error",
]
TOLERANCE = 0.002  # the standard error of means and medians, in posterior sds
FEWEST_POINTS, MOST_POINTS = 2**12, 2**19

# An extensible rank-1 lattice, from a random search for a small worst-case error at 2**10 to 2**17 points.
_GENERATOR = np.array([1, 174411, 73349, 116911, 240413])
MOST_DIMENSIONS = len(_GENERATOR)
# Copies of it at unrelated offsets give independent answers, whose spread measures the error.
_COPIES = 4
_OFFSETS = np.random.default_rng(0).random((_COPIES, len(_GENERATOR)))

# A quantile is read as the centre of a parabola through its neighbours, which evens out the lattice's steps.
_PROBABILITIES = np.array([0.5, *((1 + side * p) / 2 for p in INTERVALS for side in (-1, 1))])
_NEIGHBOURS = np.linspace(-1, 1, 17)
_WINDOWS = (
    _PROBABILITIES[:, None] + 0.25 * np.minimum(_PROBABILITIES, 1 - _PROBABILITIES)[:, None] * _NEIGHBOURS
)
_PARABOLA = np.linalg.pinv(np.vander(_NEIGHBOURS, 3))[-1]
_MEDIAN_PULL = np.cumsum(_PARABOLA) - _PARABOLA / 2 - 0.5

# Scores -> the parameters there, and their log density in terms of the scores.
Evaluate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Rule(NamedTuple):
    size: int
    long_tails: bool  # which a parameter with two limits has, where the data reach one of them


def rule_for(parameters: np.ndarray, axis: int) -> Rule:
    others = np.delete(parameters, axis)
    return Rule(len(parameters), bool(np.isfinite(others["high"] - others["low"]).any()))


class Integral(NamedTuple):
    statistics: np.ndarray  # (quantity, STATISTICS)
    log_evidence: float
    log_weights: np.ndarray
    rule: Rule


def integrate(
    evaluate: Evaluate, quantities: Callable[[np.ndarray], np.ndarray], rule: Rule, fewest: int
) -> Integral:
    """`quantities` turns points into rows of whatever is to be summarised."""
    count, done = FEWEST_POINTS, 0
    while count < min(fewest, MOST_POINTS):
        count *= 2
    values, log_weights = [], []
    while True:
        scores, log_spacing = _scores_of_lattice(done, count, rule)
        points, log_density = evaluate(scores)
        values.append(quantities(points))
        log_weights.append(log_density + log_spacing)
        integral = _summarise(np.concatenate(values, axis=1), np.concatenate(log_weights), rule)
        if count >= MOST_POINTS or not integral.statistics[:, -1].max() > TOLERANCE:
            return integral
        if not rule.long_tails and integral.log_weights.max() - integral.log_evidence > np.log(8):
            return integrate(
                evaluate, quantities, rule._replace(long_tails=True), fewest
            )  # a few points weigh too much
        done, count = count, 2 * count


def log_evidence(evaluate: Evaluate, rule: Rule) -> float:
    """The integral alone, to about 0.01, which takes far fewer points."""
    scores, log_spacing = _scores_of_lattice(0, 8 ** max(rule.size, 3) * (4 if rule.long_tails else 2), rule)
    return float(np.logaddexp.reduce(evaluate(scores)[1] + log_spacing) - np.log(len(scores)))


def independent_draws(
    evaluate: Evaluate, integral: Integral, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Lattice points drawn by weight. One Metropolis step each takes them off the lattice, without bias."""
    log_weights, rule, size = integral.log_weights, integral.rule, integral.rule.size
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    chosen = np.searchsorted(cumulative, rng.random(count) * cumulative[-1])
    cube = _lattice(len(log_weights), size)[chosen]
    moved = (cube + (rng.random((count, size)) - 0.5) * len(log_weights) ** (-1 / size)) % 1
    scores, log_spacing = _scores(moved, rule)
    points, log_density = evaluate(scores)
    stay = ~(log_density + log_spacing - log_weights[chosen] > -rng.exponential(size=count))
    points[stay] = evaluate(_scores(cube[stay], rule)[0])[0]
    return points


@cache
def _lattice(count: int, size: int) -> np.ndarray:
    """The copies take turns, and the first half of the points is the next coarser rule."""
    position = np.zeros(1)
    while len(position) < count // _COPIES:
        position = np.concatenate([position, position + 0.5 / len(position)])
    return ((position[:, None, None] * _GENERATOR[:size] + _OFFSETS[:, :size]) % 1).reshape(count, size)


@cache
def _scores_of_lattice(begin: int, end: int, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    return _scores(_lattice(end, rule.size)[begin:], rule)


def _scores(cube: np.ndarray, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Scores with heavy tails, so that the integrand vanishes at the cube's faces, and log d score / d cube."""
    width, growth = (1.1, 0.55) if rule.long_tails else (0.85, 0.25)
    angle = growth * np.log(cube / (1 - cube))
    return width / growth * np.sinh(angle), np.log(width * np.cosh(angle) / (cube * (1 - cube))).sum(axis=1)


def _summarise(values: np.ndarray, log_weights: np.ndarray, rule: Rule) -> Integral:
    peak = log_weights.max()
    weights = np.exp(log_weights - peak)
    log_evidence = peak + np.log(weights.mean())
    weights /= weights.sum()
    statistics = np.empty((len(values), len(STATISTICS)))
    for row, value in zip(statistics, values, strict=True):
        order = np.argsort(value)
        origin = value[order[len(order) // 2]]
        centred = np.where(weights > 0, value - origin, 0.0)
        mean = np.einsum("i,i", weights, centred)
        sd = np.sqrt(np.einsum("i,i", weights, (centred - mean) ** 2))
        ranked = weights[order]
        quantiles = np.interp(_WINDOWS, np.cumsum(ranked) - ranked / 2, value[order] - origin)
        smoothed = np.clip(quantiles @ _PARABOLA, quantiles[:, 0], quantiles[:, -1])
        # Each point's pull on the mean and on the median, summed within each copy of the lattice.
        on_median = (
            np.interp(centred, quantiles[0], _MEDIAN_PULL) * np.ptp(quantiles[0]) / np.ptp(_WINDOWS[0])
        )
        pulls = (np.array([centred - mean, on_median]) * weights).reshape(2, -1, _COPIES)
        error = (
            np.einsum("ijk->ik", pulls).std(axis=1, ddof=1).max() * np.sqrt(_COPIES) / sd if sd > 0 else 0.0
        )
        row[:] = origin + mean, sd, *(origin + smoothed), error
    if weights.max() > 0.02:  # so few points carry the weight that their agreement means nothing
        statistics[:, -1] = np.maximum(statistics[:, -1], 1.0)
    return Integral(statistics, float(log_evidence), log_weights, rule)
