"""PyMC's priors and potentials, against modes and means that are found with SciPy's densities."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats
from support import simulate

import shiftfit as sf

pytestmark = pytest.mark.filterwarnings(
    "error:Numba will use object mode to run (?!_PolyaGamma)", "ignore:No safe default"
)
SHAPE, Y = 2.5, simulate(60, 2.5, 0.8, 0.7, seed=1)
KNOTS, HEIGHTS = np.array([0, 0.1, 0.4, 1.5, 2, 3]), np.array([0, 0, 1, 4, 0, 0])
FEW_DRAWS = {"draws": 500, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


def mixed(*parts):
    return lambda x: np.mean([each.pdf(x) for each in parts], axis=0)


# By PyMC's name: its arguments, and the density up to a factor. No kink is near a mode.
PRIORS = {
    "Interpolated": ((KNOTS, HEIGHTS), lambda x: np.interp(x, KNOTS, HEIGHTS)),
    "LogitNormal": ((0, 1), lambda x: stats.norm.pdf(special.logit(x)) / (x * (1 - x))),
    "Rice": ((1, 0.5), stats.rice(2, scale=0.5).pdf),
    "VonMises": ((1, 3), stats.vonmises(3, 1).pdf),
    "AsymmetricLaplace": ((1.2, 2, 1), stats.laplace_asymmetric(1.2, 2).pdf),
    "Beta": ((2, 2), stats.beta(2, 2).pdf),
    "Cauchy": ((2, 1), stats.cauchy(2).pdf),
    "ChiSquared": ((3,), stats.chi2(3).pdf),
    "ExGaussian": ((1, 1), stats.exponnorm(2, 1).pdf),
    "Exponential": ((2,), stats.expon(scale=0.5).pdf),
    "Flat": ((), np.ones_like),
    "Gamma": ((2, 1), stats.gamma(2).pdf),
    "Gumbel": ((1, 1), stats.gumbel_r(1).pdf),
    "HalfCauchy": ((2,), stats.halfcauchy(scale=2).pdf),
    "HalfFlat": ((), np.ones_like),
    "HalfNormal": ((2,), stats.halfnorm(scale=2).pdf),
    "HalfStudentT": ((3, 2), stats.t(3, scale=2).pdf),
    "InverseGamma": ((2, 2), stats.invgamma(2, scale=2).pdf),
    "Kumaraswamy": ((2, 2), lambda x: stats.beta.pdf(x**2, 1, 2) * x),
    "Laplace": ((2, 1), stats.laplace(2).pdf),
    "LogNormal": ((0, 1), stats.lognorm(1).pdf),
    "Logistic": ((2, 1), stats.logistic(2).pdf),
    "Moyal": ((1, 1), stats.moyal(1).pdf),
    "Normal": ((1, 1), stats.norm(1).pdf),
    "Pareto": ((2, 0.3), stats.pareto(2, scale=0.3).pdf),
    "PolyaGamma": ((4, 1), lambda x: pytest.importorskip("polyagamma").polyagamma_pdf(x, 4, 1)),
    "SkewNormal": ((2, 1, 1), stats.skewnorm(2, 1).pdf),
    "SkewStudentT": ((3, 2), stats.jf_skew_t(3, 2).pdf),
    "StudentT": ((3,), stats.t(3).pdf),
    "Triangular": ((0, 4, 2), stats.triang(0.5, scale=4).pdf),
    "TruncatedNormal": ((1, 1), stats.norm(1).pdf),
    "Uniform": ((0, 4), np.ones_like),
    "Wald": ((1, 1), stats.invgauss(1).pdf),
    "Weibull": ((2, 1), stats.weibull_min(2).pdf),
    "Mixture": (
        ([0.5, 0.5], [pm.Gamma.dist(2, 1), pm.LogNormal.dist(0, 1)]),
        mixed(stats.gamma(2), stats.lognorm(1)),
    ),
    "NormalMixture": (([0.5, 0.5], [0.8, 1], [1, 2]), mixed(stats.norm(0.8), stats.norm(1, 2))),
    "Truncated": ((pm.Gamma.dist(2, 1), None, 4), stats.gamma(2).pdf),
}
USUAL = "Interpolated", "Rice"


def log_likelihood(beta, alpha):
    return stats.weibull_min.logpdf(Y, SHAPE, np.asarray(alpha)[..., None], np.asarray(beta)[..., None]).sum(
        -1
    )


def scipy_mode(log_prior, start=(0.85, 0.65), **limits):
    found = optimize.minimize(
        lambda at: -log_prior(*at) - log_likelihood(*at), start, method="Nelder-Mead", tol=1e-10, **limits
    )
    return found.x


def grid_means(prior):
    beta, alpha = np.meshgrid(np.arange(0.501, 2, 0.002), np.arange(0.001, Y.min(), 0.002))
    with np.errstate(invalid="ignore"):
        weights = np.nan_to_num(prior(beta, alpha)) * np.exp(log_likelihood(beta, alpha))
    return [np.average(each, weights=weights) for each in (beta, alpha)]


def declaration(scale=pm.Flat, shift=pm.Flat, potential=None):
    def declare(y):
        beta, alpha = scale("beta"), shift("alpha")
        if potential:
            pm.Potential("potential", potential(beta, alpha, y))
        sf.ShiftedWeibull("y", gamma=SHAPE, beta=beta, alpha=alpha, observed=y)

    return declare


def model_from(declare):
    with pm.Model() as model:
        declare(Y)
    return model


def estimates(result, column="map"):
    return sf.summary(result).loc[["beta", "alpha"], column].to_numpy()


def test_the_table_has_every_continuous_prior():
    assert set(pm.distributions.continuous.__all__) <= set(PRIORS)


@pytest.mark.filterwarnings("ignore::shiftfit.SamplingWarning")
@pytest.mark.parametrize(
    "name", [n if n in USUAL else pytest.param(n, marks=pytest.mark.slow) for n in PRIORS]
)
def test_a_prior_on_the_scale_and_the_shift_gives_scipys_mode_and_mean(name):
    (arguments, density), kind = PRIORS[name], getattr(pm, name)
    named = {"nu": 2} if name == "ExGaussian" else {}
    expected = scipy_mode(lambda beta, alpha: np.log(density(beta) * density(alpha)))
    declare = declaration(*[lambda role: kind(role, *arguments, **named)] * 2)
    priors = {"gamma": SHAPE} | {role: kind.dist(*arguments, **named) for role in ("beta", "alpha")}
    for result in sf.find_map(model_from(declare)), sf.fit(Y, model=declare), sf.fit(Y, priors=priors):
        np.testing.assert_allclose(estimates(result), expected, atol=1e-5)
    means = grid_means(lambda beta, alpha: density(beta) * density(alpha))
    np.testing.assert_allclose(
        estimates(sf.sample(model_from(declare), **FEW_DRAWS), "mean"), means, atol=0.02
    )


@pytest.mark.filterwarnings("ignore:The priors or fixed")
def test_a_narrow_rice_prior_does_not_underflow_far_from_its_centre():
    declare = declaration(shift=lambda name: pm.Rice(name, nu=0.3, sigma=0.002))
    expected = scipy_mode(lambda _, alpha: stats.rice.logpdf(alpha, 150, scale=0.002), (1.2, 0.3))
    np.testing.assert_allclose(estimates(sf.find_map(model_from(declare))), expected, atol=1e-5)


def test_the_zeros_that_pad_a_table_are_outside_its_limits():
    late = pm.Interpolated.dist(np.array([0, 1.0, 2, 3]), np.array([0, 0, 1.0, 0]))
    with pytest.raises(ValueError, match='"alpha" starts at 1, but'):
        sf.fit(Y, priors={"alpha": late})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The priors or fixed")
def test_a_mixture_ends_where_its_last_component_does():
    parts = [pm.Uniform.dist(0, 0.3), pm.Uniform.dist(0.2, 0.5)]
    result = sf.find_map(model_from(declaration(shift=lambda name: pm.Mixture(name, [0.5, 0.5], parts))))
    scale = stats.weibull_min.fit(Y, f0=SHAPE, floc=0.5)[2]
    np.testing.assert_allclose(estimates(result), [scale, 0.5], atol=1e-4)


def test_a_search_leaves_a_start_that_has_no_density():
    def above_one(name):
        return pm.CustomDist(name, logp=lambda x: pt.switch(x > 1, pt.log(x - 1) - x, -np.inf))

    expected = scipy_mode(lambda beta, _: stats.gamma.logpdf(beta, 2, 1), (1.1, 0.5))
    np.testing.assert_allclose(
        estimates(sf.find_map(model_from(declaration(above_one)))), expected, atol=1e-5
    )


def test_a_potential_of_the_data_and_a_deterministic_counts():
    declare = declaration(potential=lambda b, a, y: -((pm.Deterministic("sum", a + b) - y / 2) ** 2) / 10)
    expected = scipy_mode(lambda b, a: -((a + b - Y / 2) ** 2).sum() / 10)
    for result in sf.find_map(model_from(declare)), sf.fit(Y, model=declare):
        np.testing.assert_allclose(estimates(result), expected, atol=1e-5)


@pytest.mark.parametrize(
    "potential",
    [
        lambda b, a, y: pt.switch((a > 0.2) & (b < 0.8), 0, -np.inf),
        pytest.param(lambda b, a, y: pt.switch((a <= 0.2) | (b > 0.8), -np.inf, 0), marks=pytest.mark.slow),
        pytest.param(
            lambda b, a, y: pt.log(a > 0.2) + pt.log(pt.switch(b < 0.8, 1, 0)), marks=pytest.mark.slow
        ),
    ],
)
def test_a_hard_constraint_on_one_variable_is_a_limit(potential):
    declare = declaration(potential=potential)
    expected = scipy_mode(lambda *_: 0, (0.7, 0.7), bounds=[(0, 0.8), (0.2, 1)])
    for result in sf.find_map(model_from(declare)), sf.fit(Y, model=declare):
        assert sf.summary(result)["status"].iloc[0] == "at_bound"
        np.testing.assert_allclose(estimates(result), expected, atol=1e-5)
    posterior = sf.sample(model_from(declare), **FEW_DRAWS)
    assert not posterior["sample_stats"]["diverging"].any()
    means = grid_means(lambda b, a: (a > 0.2) & (b < 0.8))
    np.testing.assert_allclose(estimates(posterior, "mean"), means, atol=0.005)


@pytest.mark.slow
def test_constraints_that_cannot_be_met_or_followed_are_named():
    with pytest.raises(ValueError, match="potentials"):
        sf.fit(Y, model=declaration(potential=lambda b, a, y: pt.log(a > 2)))
    result = sf.fit(Y, model=declaration(potential=lambda b, a, y: pt.log(a + b < 1.4)))
    assert "A potential is -inf" in sf.summary(result)["reason"].iloc[0]


def test_an_operation_without_a_gradient_is_named():
    @pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def black_box(x):
        return np.asarray(-x * x)

    with pytest.raises(ValueError, match=r"without a gradient.*black_box"):
        sf.find_map(model_from(declaration(potential=lambda b, a, y: black_box(b))))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shiftfit.SamplingWarning")
@pytest.mark.parametrize(
    "scales",
    [
        lambda: pt.exp(pm.MvNormal("v", np.zeros(3), np.eye(3) + 0.3)),
        lambda: 3 * pm.Dirichlet("v", np.full(3, 2)),
        lambda: pm.LKJCholeskyCov("v", n=3, eta=2, sd_dist=pm.Gamma.dist(2, 1))[2],
        lambda: pt.exp(pm.ZeroSumNormal("v", shape=3)),
        lambda: pt.exp(pm.GaussianRandomWalk("v", init_dist=pm.Normal.dist(), shape=3)),
    ],
)
def test_a_multivariate_prior_can_feed_the_scale(scales):
    declare = declaration(lambda name: pm.Deterministic(name, scales())[np.arange(len(Y)) % 3])
    for result in sf.find_map(model_from(declare)), sf.fit(Y, model=declare):
        beta, alpha = (result["posterior"][name].values[0, 0] for name in ("beta", "alpha"))
        best = optimize.minimize_scalar(  # the shift's prior is flat, so the scales alone settle it
            lambda at, beta=beta: -stats.weibull_min.logpdf(Y, SHAPE, at, np.tile(beta, 20)).sum(),
            bounds=(0, Y.min()),
        )
        assert alpha == pytest.approx(best.x, abs=1e-4)
    assert np.isfinite(sf.sample(model_from(declare), **FEW_DRAWS)["posterior"]["alpha"]).all()
