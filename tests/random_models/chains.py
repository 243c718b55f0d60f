"""The reference posterior: many Metropolis chains, tempered from a broad start and resampled on the way."""

from dataclasses import dataclass

import numpy as np
from random_models.space import Space

LEVELS = np.linspace(0, 1, 1001)
_RUNS = 4
_FREEDOM, _BREADTH = 4, 2.0  # of the Student distribution that the chains start from
_KEPT_SHARE = 0.6  # of the effective sample, at each rise in temperature


@dataclass(frozen=True)
class Posterior:
    quantiles: np.ndarray  # by independent run, free number and level
    chains: int  # in all runs together

    def cdf(self, row, value):
        """The probability below a value, and its standard error."""
        runs = np.array([np.interp(value, run[row], LEVELS) for run in self.quantiles])
        mean = runs.mean()
        # Four runs can agree by chance, so no chain is counted as more than four independent draws.
        return mean, np.sqrt(max(runs.var(ddof=1) / len(runs), mean * (1 - mean) / (4 * self.chains)))


def posterior(density, effort=0):
    """Each step of effort takes about four times as long."""
    space, chains, quantiles = Space.whole(density), 500 * 3**effort, []
    for run in range(_RUNS):
        rng = np.random.default_rng([effort, run])
        _, draws = temper(space, chains, moves=6 + 3 * effort, kept=24 + 12 * effort, rng=rng)
        quantiles.append(np.quantile(draws, LEVELS, axis=1).T)
    return Posterior(np.array(quantiles), _RUNS * chains)


def temper(space, chains, moves, kept, rng):
    """Points from the start and from every temperature, and `kept` draws from each chain at the last."""
    state = _BREADTH * rng.standard_t(_FREEDOM, (len(space.low), 4 * chains))
    target, heat, visited = space.log_posterior(state), 0.0, [state]
    while heat < 1:
        ratio = target - _log_start(state)
        rise = _next_rise(ratio, 1 - heat)
        heat = 1.0 if rise == 1 - heat else heat + rise
        weights = np.cumsum(np.exp(rise * (ratio - ratio.max())))
        chosen = np.searchsorted(weights, (rng.random() + np.arange(chains)) / chains * weights[-1])
        state, target = state[:, chosen], target[chosen]
        for move in range(moves):
            state, target = _metropolis(space, state, target, heat, move, rng)
        visited.append(state)
    draws = []
    for move in range(moves + kept):
        state, target = _metropolis(space, state, target, 1.0, move, rng)
        draws.append(state)
    return space.points(np.hstack(visited))[0], space.points(np.hstack(draws[moves:]))[0]


def _log_start(state):
    return -(_FREEDOM + 1) / 2 * np.log1p((state / _BREADTH) ** 2 / _FREEDOM).sum(axis=0)


def _next_rise(ratio, rise):
    ratio = ratio[np.isfinite(ratio)] - ratio.max()
    # The first draws may be so poor that no rise suits most of them.
    while rise > 1e-6:
        weights = np.exp(rise * ratio)
        if weights.sum() ** 2 / (weights**2).sum() >= _KEPT_SHARE * len(ratio):
            break
        rise *= 0.8
    return rise


def _metropolis(space, state, target, heat, move, rng):
    proposal, correction = (_difference if move % 3 else _independent)(state, rng)
    proposed = space.log_posterior(proposal)
    gain = heat * (proposed - target) + (1 - heat) * (_log_start(proposal) - _log_start(state))
    accepted = gain + correction > -rng.exponential(size=len(target))
    return np.where(accepted, proposal, state), np.where(accepted, proposed, target)


def _difference(state, rng):
    """A step along the difference of two other chains. A whole difference jumps from one peak to another."""
    size, chains = state.shape
    first, second = (np.arange(chains) + rng.integers(1, chains, (2, chains))) % chains
    length = np.where(rng.random(chains) < 0.2, 1.0, 10 ** rng.uniform(-1.3, 0, chains))
    moved = (rng.random(chains) < 0.7) | (rng.integers(size, size=chains) == np.arange(size)[:, None])
    return state + moved * length * (
        state[:, first] - state[:, second] + rng.normal(0, 1e-4, state.shape)
    ), 0.0


def _independent(state, rng):
    """A draw from a Student distribution as wide as the chains are."""
    size, chains = state.shape
    mean, root = state.mean(axis=1, keepdims=True), np.linalg.cholesky(np.cov(state) + 1e-10 * np.eye(size))
    new = rng.normal(size=state.shape) / np.sqrt(rng.chisquare(_FREEDOM, chains) / _FREEDOM)
    old = np.linalg.solve(root, state - mean)
    spans = [np.log1p((each**2).sum(axis=0) / _FREEDOM) for each in (new, old)]
    return mean + root @ new, (_FREEDOM + size) / 2 * (spans[0] - spans[1])
