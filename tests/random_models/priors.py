"""PyMC's continuous priors: how their numbers are drawn, and their densities up to a constant."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import interpolate, special, stats


@dataclass(frozen=True)
class Kind:
    """`numbers(centre, width, floor, rng)` gives PyMC's arguments, and the other functions take those."""

    numbers: Callable
    log_density: Callable
    in_scipy: Callable  # the same density, slowly, to test that one against
    locations: tuple = ()  # the arguments that move with the origin; a prior with none is positive
    support: Callable | None = None
    kinks: Callable = lambda **_: ()


@dataclass(frozen=True)
class Prior:
    kind: str
    numbers: dict

    @property
    def support(self):
        kind = KINDS[self.kind]
        if kind.support:
            return kind.support(**self.numbers)
        return (-np.inf if kind.locations else 0.0), np.inf

    @property
    def kinks(self):
        return tuple(KINDS[self.kind].kinks(**self.numbers))

    def log_density(self, x):
        """Only for values inside the support."""
        return KINDS[self.kind].log_density(x, **self.numbers)

    def numbers_from(self, origin):
        moved = KINDS[self.kind].locations
        return {name: each + origin if name in moved else each for name, each in self.numbers.items()}


def _normal(x, mu, sigma):
    return -0.5 * ((x - mu) / sigma) ** 2


def _ends(centre, width, floor, rng):
    lower = centre - width * rng.uniform(1, 2.5)
    if floor is not None:
        lower = floor or max(lower, centre * rng.uniform(0.02, 0.2))
    return {"lower": lower, "upper": centre + width * rng.uniform(1, 2.5)}


def _shape(centre, width):
    """That of a gamma distribution with this mean and sd, kept above 1 so that the prior has no pole."""
    return 1.1 + (centre / width) ** 2


def _knots(centre, width, floor, rng):
    knots = np.linspace(*_ends(centre, width, floor, rng).values(), 6)
    return {"x_points": knots, "pdf_points": np.array([0.1, 0.6, 1, 1, 0.6, 0.1]) * rng.uniform(0.3, 1.2, 6)}


def _two_normals(centre, width, floor, rng):
    weight, apart = rng.uniform(0.2, 0.8), min(width, 0.7 * centre) if floor is not None else width
    return {
        "w": np.array([weight, 1 - weight]),
        "mu": centre + apart * rng.uniform(0.4, 1.2, 2) * [-1, 1],
        "sigma": apart * rng.uniform(0.15, 0.5, 2),
    }


def _normal_with_potential(power):
    return Kind(
        lambda c, w, _, rng: {"mu": c, "sigma": 1.4 * w, "at": c + w * rng.normal(0, 0.4), "reach": 1.3 * w},
        lambda x, mu, sigma, at, reach: _normal(x, mu, sigma) - np.abs((x - at) / reach) ** power,
        lambda x, mu, sigma, at, reach: (
            stats.norm.logpdf(x, mu, sigma) + stats.gennorm.logpdf(x, power, at, reach)
        ),
        ("mu", "at"),
        kinks=lambda at, **_: [at] if power == 1 else [],
    )


POWER_OF_POTENTIAL = {"Normal with a smooth potential": 4, "Normal with a kinked potential": 1}
KINDS = {
    "Normal": Kind(
        lambda c, w, *_: {"mu": c, "sigma": w},
        _normal,
        lambda x, mu, sigma: stats.norm.logpdf(x, mu, sigma),
        ("mu",),
    ),
    "TruncatedNormal": Kind(
        lambda c, w, floor, _: {"mu": c, "sigma": w, "lower": c - 1.5 * w if floor is None else floor},
        lambda x, mu, sigma, lower: _normal(x, mu, sigma),
        lambda x, mu, sigma, lower: stats.truncnorm.logpdf(x, (lower - mu) / sigma, np.inf, mu, sigma),
        ("mu", "lower"),
        lambda lower, **_: (lower, np.inf),
    ),
    "Uniform": Kind(
        _ends,
        lambda x, **_: np.zeros_like(x),
        lambda x, lower, upper: stats.uniform.logpdf(x, lower, upper - lower),
        ("lower", "upper"),
        lambda lower, upper: (lower, upper),
    ),
    "HalfNormal": Kind(
        lambda c, w, *_: {"sigma": c + w},
        lambda x, sigma: _normal(x, 0, sigma),
        lambda x, sigma: stats.halfnorm.logpdf(x, 0, sigma),
    ),
    "LogNormal": Kind(
        lambda c, w, *_: {"mu": np.log(c), "sigma": np.log1p(w / c)},
        lambda x, mu, sigma: _normal(np.log(x), mu, sigma) - np.log(x),
        lambda x, mu, sigma: stats.lognorm.logpdf(x, sigma, 0, np.exp(mu)),
    ),
    "Gamma": Kind(
        lambda c, w, *_: {"alpha": _shape(c, w), "beta": _shape(c, w) / c},
        lambda x, alpha, beta: (alpha - 1) * np.log(x) - beta * x,
        lambda x, alpha, beta: stats.gamma.logpdf(x, alpha, 0, 1 / beta),
    ),
    "InverseGamma": Kind(
        lambda c, w, *_: {"alpha": _shape(c, w) + 1, "beta": _shape(c, w) * c},
        lambda x, alpha, beta: -(alpha + 1) * np.log(x) - beta / x,
        lambda x, alpha, beta: stats.invgamma.logpdf(x, alpha, 0, beta),
    ),
    "Exponential": Kind(
        lambda c, *_: {"lam": 1 / c},
        lambda x, lam: -lam * x,
        lambda x, lam: stats.expon.logpdf(x, 0, 1 / lam),
    ),
    "Weibull": Kind(
        lambda c, w, *_: {"alpha": 1.1 + 0.6 * c / w, "beta": c + 0.3 * w},
        lambda x, alpha, beta: (alpha - 1) * np.log(x) - (x / beta) ** alpha,
        lambda x, alpha, beta: stats.weibull_min.logpdf(x, alpha, 0, beta),
    ),
    "StudentT": Kind(
        lambda c, w, _, rng: {"nu": rng.uniform(2.2, 8), "mu": c, "sigma": w},
        lambda x, nu, mu, sigma: -(nu + 1) / 2 * np.log1p(((x - mu) / sigma) ** 2 / nu),
        lambda x, nu, mu, sigma: stats.t.logpdf(x, nu, mu, sigma),
        ("mu",),
    ),
    "Cauchy": Kind(
        lambda c, w, *_: {"alpha": c, "beta": 0.6 * w},
        lambda x, alpha, beta: -np.log1p(((x - alpha) / beta) ** 2),
        lambda x, alpha, beta: stats.cauchy.logpdf(x, alpha, beta),
        ("alpha",),
    ),
    "HalfCauchy": Kind(
        lambda c, *_: {"beta": c},
        lambda x, beta: -np.log1p((x / beta) ** 2),
        lambda x, beta: stats.halfcauchy.logpdf(x, 0, beta),
    ),
    "Logistic": Kind(
        lambda c, w, *_: {"mu": c, "s": 0.55 * w},
        lambda x, mu, s: -(x - mu) / s - 2 * np.logaddexp(0, -(x - mu) / s),
        lambda x, mu, s: stats.logistic.logpdf(x, mu, s),
        ("mu",),
    ),
    "Gumbel": Kind(
        lambda c, w, *_: {"mu": c - 0.3 * w, "beta": 0.8 * w},
        lambda x, mu, beta: -(x - mu) / beta - np.exp(-(x - mu) / beta),
        lambda x, mu, beta: stats.gumbel_r.logpdf(x, mu, beta),
        ("mu",),
    ),
    "SkewNormal": Kind(
        lambda c, w, _, rng: {"mu": c, "sigma": 1.3 * w, "alpha": rng.uniform(-3, 3)},
        lambda x, mu, sigma, alpha: _normal(x, mu, sigma) + special.log_ndtr(alpha * (x - mu) / sigma),
        lambda x, mu, sigma, alpha: stats.skewnorm.logpdf(x, alpha, mu, sigma),
        ("mu",),
    ),
    "Laplace": Kind(
        lambda c, w, *_: {"mu": c, "b": 0.7 * w},
        lambda x, mu, b: -np.abs(x - mu) / b,
        lambda x, mu, b: stats.laplace.logpdf(x, mu, b),
        ("mu",),
        kinks=lambda mu, **_: [mu],
    ),
    "AsymmetricLaplace": Kind(
        lambda c, w, _, rng: {"mu": c, "b": 1.4 / w, "kappa": rng.uniform(0.55, 1.8)},
        lambda x, mu, b, kappa: -b * np.maximum((x - mu) * kappa, (mu - x) / kappa),
        lambda x, mu, b, kappa: stats.laplace_asymmetric.logpdf(x, kappa, mu, 1 / b),
        ("mu",),
        kinks=lambda mu, **_: [mu],
    ),
    "Triangular": Kind(
        lambda c, w, floor, rng: _ends(c, 1.3 * w, floor, rng) | {"c": c},
        lambda x, lower, upper, c: np.log(np.minimum((x - lower) / (c - lower), (upper - x) / (upper - c))),
        lambda x, lower, upper, c: stats.triang.logpdf(
            x, (c - lower) / (upper - lower), lower, upper - lower
        ),
        ("lower", "upper", "c"),
        lambda lower, upper, c: (lower, upper),
        lambda c, **_: [c],
    ),
    "Rice": Kind(
        lambda c, w, *_: {"nu": c, "sigma": w},
        lambda x, nu, sigma: np.log(x * special.i0e(x * nu / sigma**2)) + _normal(x, nu, sigma),
        lambda x, nu, sigma: stats.rice.logpdf(x, nu / sigma, 0, sigma),
    ),
    "Interpolated": Kind(
        _knots,
        lambda x, x_points, pdf_points: np.log(np.interp(x, x_points, pdf_points)),
        lambda x, x_points, pdf_points: np.log(interpolate.make_interp_spline(x_points, pdf_points, k=1)(x)),
        ("x_points",),
        lambda x_points, **_: (x_points[0], x_points[-1]),
        lambda x_points, **_: x_points[1:-1],
    ),
    "NormalMixture": Kind(
        _two_normals,
        lambda x, w, mu, sigma: np.logaddexp(
            *(np.log(w[i] / sigma[i]) + _normal(x, mu[i], sigma[i]) for i in (0, 1))
        ),
        lambda x, w, mu, sigma: special.logsumexp(stats.norm.logpdf(x[:, None], mu, sigma), b=w, axis=1),
        ("mu",),
    ),
} | {name: _normal_with_potential(power) for name, power in POWER_OF_POTENTIAL.items()}

WITH_LOCATION = [name for name, kind in KINDS.items() if kind.locations]
POSITIVE = [name for name, kind in KINDS.items() if kind.support or not kind.locations]
# One of these can have other numbers for each element of a vector.
ELEMENTWISE = [name for name in WITH_LOCATION if name not in ("Interpolated", "NormalMixture")]
