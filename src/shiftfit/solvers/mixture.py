"""Another way to cover a posterior, where marches fail: normal charts, fitted in rounds to weighted points.

It needs no derivative, so cusps and walls do not trouble it. It takes a hundred times as long as a march.
"""

import numpy as np

from shiftfit.compiled.layout import Problem
from shiftfit.solvers import quadrature
from shiftfit.solvers.chart import Chart, coordinates_of, normal_chart

MOST_PARAMETERS = 8  # among more, too few points have any weight
_PARTS, _POINTS_A_PART, _RESAMPLED = 6, 2048, 3000
# Weights are flattened until there are so many effective points, so a round moves only part of the way.
_FEWEST_EFFECTIVE = 400
_MOST_ROUNDS, _PLAIN_ROUNDS, _REFITS = 20, 2, 12  # in all; with true weights; and steps of EM in each
_NARROWED = 0.6  # of a covariance, as the lattice spreads its scores wider than a normal's
_OF_THE_WHOLE = 0.01  # of the overall covariance, as one more point in each part, so that none collapses
_MOST_HALVINGS = 8


def fit(problem: Problem, atlas: list[Chart], peaks: np.ndarray) -> list[Chart]:
    """From any charts and peaks that are known. Empty if the weights never even out."""
    states, centres = coordinates_of(problem, peaks)
    units, rng = np.diag(states["unit"] ** 2), np.random.default_rng(0)
    seeds = [states["x"].copy(), *centres[:_PARTS]]  # the first is the usual start
    atlas, plain_rounds = [*atlas, *(normal_chart(states, seed, units) for seed in seeds)], 0
    for _ in range(_MOST_ROUNDS):
        points, logs = quadrature.weighted_points(problem, atlas, _POINTS_A_PART)
        x = coordinates_of(problem, points)[1]
        if (usable := np.isfinite(logs) & np.isfinite(x).all(axis=1)).sum() < 2 * _PARTS * x.shape[1]:
            return []
        weights, is_flattened = _flattened(logs[usable])
        chosen = np.searchsorted(np.cumsum(weights), (np.arange(_RESAMPLED) + 0.5) / _RESAMPLED)
        parts = _normal_parts(x[usable][chosen], rng)
        atlas = [normal_chart(states, mean, _NARROWED * covariance) for mean, covariance in parts]
        if (plain_rounds := plain_rounds + (not is_flattened)) == _PLAIN_ROUNDS:
            break
    else:
        return []
    for peak, centre in zip(peaks, centres, strict=True):  # one that holds little mass may have been lost
        charts = (normal_chart(states, centre, parts[0][1] / 4**k) for k in range(_MOST_HALVINGS))
        if not quadrature.covers(problem, atlas, peak[None])[0]:
            atlas += next(
                ([each] for each in charts if quadrature.covers(problem, [*atlas, each], peak[None])[0]), []
            )
    return atlas


def _flattened(logs: np.ndarray) -> tuple[np.ndarray, bool]:
    power = 1.0
    while True:
        weights = np.exp(power * (logs - logs.max()))
        weights /= weights.sum()
        if weights @ weights * min(_FEWEST_EFFECTIVE, len(logs) / 2) < 1:
            return weights, power < 1
        power *= 0.7


def _normal_parts(x: np.ndarray, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """The means and covariances of a mixture, by EM. The last part is the whole, which guards the tails."""
    whole = np.atleast_2d(np.cov(x.T))
    means, covariances = x[rng.choice(len(x), _PARTS)], np.array([whole / _PARTS] * _PARTS)
    for _ in range(_REFITS):
        roots = np.linalg.cholesky(covariances)
        scores = (x - means[:, None]) @ np.linalg.inv(roots).swapaxes(1, 2)
        logs = -(scores**2).sum(axis=2) / 2 - np.linalg.slogdet(roots)[1][:, None]
        shares = np.exp(logs - np.logaddexp.reduce(logs))
        counts = shares.sum(axis=1)[:, None] + 1
        means = (shares @ x + means) / counts
        away = x - means[:, None]
        covariances = ((shares[..., None] * away).swapaxes(1, 2) @ away + _OF_THE_WHOLE * whole) / counts[
            ..., None
        ]
    return [*zip(means, covariances, strict=True), (x.mean(axis=0), whole / _NARROWED)]
