"""Slow, plain NumPy answers for the Weibull, which share no code with shiftfit."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy import special


@dataclass
class Priors:
    """Log densities up to a constant, the limits of γ, β and α, and the same priors for `fit`."""

    for_fit: object
    gamma: object = lambda x, y: 0 * x
    beta: object = lambda x, y: 0 * x
    alpha: object = lambda x, y: 0 * x
    limits: tuple = ((0, np.inf), (0, np.inf), (-np.inf, np.inf))


# The Weibull's default priors in release 0.1.0, which suit response times alone.
NARROW = {"gamma": "InverseGamma(16, 32)", "beta": "Exponential(0.62 / sd)", "alpha": "Normal(min, 5 * sd)"}
PRIORS = {
    "flat": Priors("flat"),
    "narrow": Priors(
        NARROW,
        lambda g, y: -17 * np.log(g) - 32 / g,
        lambda b, y: -0.62 * b / y.std(),
        lambda a, y: -((a - y.min()) ** 2) / (2 * (5 * y.std()) ** 2),
    ),
    "interval": Priors(
        {"gamma": pm.Uniform.dist(1, 4), "beta": pm.Uniform.dist(0, 200), "alpha": pm.Uniform.dist(200, 400)},
        limits=((1, 4), (0, 200), (200, 400)),
    ),
    "normal": Priors(
        {
            "gamma": pm.TruncatedNormal.dist(2.5, 0.5**0.5, lower=1),
            "beta": pm.TruncatedNormal.dist(125, 1250**0.5, lower=0),
            "alpha": pm.Uniform.dist(200, 400),
        },
        lambda g, y: -((g - 2.5) ** 2),
        lambda b, y: -((b - 125) ** 2) / 2500,
        limits=((1, np.inf), (0, np.inf), (200, 400)),
    ),
    "conflicting": Priors(
        {
            "gamma": pm.LogNormal.dist(1, 0.5),
            "beta": pm.HalfNormal.dist(300),
            "alpha": pm.Normal.dist(200, 40),
        },
        lambda g, y: -np.log(g) - 2 * (np.log(g) - 1) ** 2,
        lambda b, y: -(b**2) / 180_000,
        lambda a, y: -((a - 200) ** 2) / 3200,
    ),
}


def log_posterior(y, priors, gamma, beta, gap):
    log_elapsed = np.log((y - y.min()) + gap[..., None])
    sums = log_elapsed.sum(-1), special.logsumexp(gamma[..., None] * log_elapsed, axis=-1)
    return _from_sums(y, priors, gamma, beta, gap, *sums)


def _from_sums(y, priors, gamma, beta, gap, sum_of_logs, log_of_powers):
    with np.errstate(over="ignore"):
        hazard = np.exp(log_of_powers - gamma * np.log(beta))
    likelihood = len(y) * (np.log(gamma) - gamma * np.log(beta)) + (gamma - 1) * sum_of_logs - hazard
    return likelihood + priors.gamma(gamma, y) + priors.beta(beta, y) + priors.alpha(y.min() - gap, y)


def _golden(function, low, high, steps=32):
    """The maximum of a unimodal function, for many brackets at once."""
    a, b = high - 0.618034 * (high - low), low + 0.618034 * (high - low)
    at_a, at_b = function(a), function(b)
    for _ in range(steps):
        left = at_a >= at_b
        low, high = np.where(left, low, a), np.where(left, b, high)
        new = np.where(left, high - 0.618034 * (high - low), low + 0.618034 * (high - low))
        at_new = function(new)
        a, b = np.where(left, new, b), np.where(left, a, new)
        at_a, at_b = np.where(left, at_new, at_b), np.where(left, at_a, at_new)
    return np.maximum(at_a, at_b)


def highest_peak(y, priors):
    """The height of the highest peak of the profile over the shift, limits included, or -inf."""
    (gamma_low, gamma_high), (_, beta_high), (alpha_low, alpha_high) = priors.limits
    widest, narrowest = min(y.min() - alpha_low, 100 * y.std()), max(y.min() - alpha_high, 1e-11 * y.std())
    gap = np.concatenate(
        [np.geomspace(narrowest, widest / 1e5, 30)[:-1], np.geomspace(widest / 1e5, widest, 130)]
    )
    gap = gap[gap >= narrowest]
    log_elapsed = np.log((y - y.min()) + gap[:, None])
    top, total = log_elapsed.max(-1), log_elapsed.sum(-1)

    def best_over_scale(log_gamma):
        gamma = np.exp(log_gamma)
        powers = gamma * top + np.log(np.exp(gamma[:, None] * (log_elapsed - top[:, None])).sum(-1))
        centre = np.minimum((powers - np.log(len(y))) / gamma, np.log(beta_high))
        ends = centre - 5 / gamma, np.minimum(centre + 8 / gamma, np.log(beta_high))
        return _golden(
            lambda log_beta: _from_sums(y, priors, gamma, np.exp(log_beta), gap, total, powers), *ends
        )

    ends = (np.full(len(gap), np.log(end)) for end in (max(gamma_low, 0.03), min(gamma_high, 1000)))
    profile = _golden(best_over_scale, *ends)
    before = -np.inf if gamma_low >= 1 or alpha_high < y.min() else np.inf
    after = -np.inf if widest == y.min() - alpha_low else np.inf
    padded = np.concatenate([[before], profile, [after]])
    peaks = (profile > padded[:-2] + 1e-7) & (profile > padded[2:] + 1e-7)
    return profile.max() if before == after == -np.inf else profile[peaks].max(initial=-np.inf)


def grid_posterior(y, priors, points=161):
    """Means, sds and medians of γ, β and α, from a dense grid that is zoomed onto the posterior."""
    (gamma_low, gamma_high), (_, beta_high), (alpha_low, alpha_high) = priors.limits
    sd = y.std() or 50
    box = np.log(
        [
            [max(gamma_low, 0.1), min(gamma_high, 60)],
            [sd / 1e3, min(beta_high, 100 * sd)],
            [max(y.min() - alpha_high, 1e-22 * sd), min(y.min() - alpha_low, 100 * sd)],
        ]
    )
    box[2] = np.arcsinh(box[2] - np.log(sd))  # an axis that squeezes the long tail towards the minimum
    sheared = beta_high == np.inf
    if sheared:  # the ridge is too thin for a square grid, so the scale is measured from its best value
        box[1] = -3, 12
    for count in (61, 61, 81, points):
        edges = [np.linspace(*ends, count + 1) for ends in box]
        log_gamma, middle, squeezed = np.ix_(*((e[1:] + e[:-1]) / 2 for e in edges))
        gamma, gap = np.exp(log_gamma), sd * np.exp(np.sinh(squeezed))
        powers = special.logsumexp(gamma[..., None] * np.log(y - y.min() + gap[..., None]), axis=-1)
        beta = np.exp((powers - np.log(len(y)) + middle) / gamma if sheared else middle)
        volume = np.log(beta * gap * np.cosh(squeezed)) + (0 if sheared else log_gamma)
        log_mass = log_posterior(y, priors, gamma, beta, gap) + volume
        mass = np.exp(log_mass - special.logsumexp(log_mass))
        marginals = [mass.sum(tuple({0, 1, 2} - {axis})) for axis in range(3)]
        for axis, marginal in enumerate(marginals):
            kept = np.flatnonzero(marginal > 1e-10)
            box[axis] = edges[axis][[max(kept[0] - 2, 0), min(kept[-1] + 3, count)]]
    values = [np.broadcast_to(each, mass.shape) for each in (gamma, beta, y.min() - gap)]
    means = [(mass * each).sum() for each in values]
    sds = [np.sqrt((mass * (each - mean) ** 2).sum()) for each, mean in zip(values, means, strict=True)]
    if sheared:
        marginals[1], edges[1] = np.histogram(np.log(beta), 4000, weights=mass)
    middles = [np.interp(0.5, np.append(0, m.cumsum()), e) for m, e in zip(marginals, edges, strict=True)]
    return np.array([means, sds, [*np.exp(middles[:2]), y.min() - sd * np.exp(np.sinh(middles[2]))]])
