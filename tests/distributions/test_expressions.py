"""The bound on a shift that is an expression. All data are simulated."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.initial_point import make_initial_point_expression
from scipy import optimize, stats
from support import plain_mode, simulate

import shiftfit as sf
from shiftfit.graphs import NumpyFunction, evaluate

RNG = np.random.default_rng(0)
PERSON, X, HARD = np.repeat(range(4), 12), RNG.normal(size=48), np.arange(48) % 2
RT = simulate(48) + 20 * X
N = pm.Normal
SHIFTS = {
    "a sum with a constant": lambda: N("a", 300, 100) + 10,
    "a slope, declared first": lambda: N("slope", 0, 50) * X + N("a", 300, 100),
    "a log link": lambda: pt.exp(N("a", 6, 1, shape=4))[PERSON],
    "non-centred": lambda: (
        (N("mu", 300, 100) + pm.HalfNormal("sd", 50) * N("z", shape=4))[PERSON] + N("effect", 0, 30) * HARD
    ),
    "non-centred in logs": lambda: pt.exp(N("mu", 6, 1) + pm.HalfNormal("sd", 0.5) * N("z", shape=4)[PERSON]),
    "centred": lambda: N("mu", 400, 100) + N("u", 0, pm.HalfNormal("sd", 30), shape=4)[PERSON],
    "elements of one vector": lambda: pt.exp((b := N("b", [6, 0], 1))[0]) + b[1] * X,
    "a design matrix": lambda: np.c_[X, np.ones(48)] @ N("b", [0, 300], 100),
    "dummies and a slope": lambda: pt.dot(np.c_[np.eye(4)[PERSON], X], N("b", [300] * 4 + [0], 100)),
    "a joint prior": lambda: (
        (b := pm.MvNormal("b", [300, 0], 1e4 * np.eye(2), shape=(4, 2)))[PERSON, 0] + b[PERSON, 1] * X
    ),
    "a product": lambda: pm.Beta("share", 2, 2) * pm.HalfNormal("most", 2000),
    "a difference": lambda: 500 - pm.HalfNormal("saving", 50),
    "a reciprocal": lambda: 1 / pm.HalfNormal("rate", 0.001),
    "a stack": lambda: pt.stack([N("a", 400, 100), N("b", 400, 100)])[HARD],
    "a switch": lambda: pt.switch(HARD, N("a", 400, 100), N("b", 400, 100)),
    "a logit": lambda: 600 * pm.math.invlogit(N("a")),
    "a probit": lambda: 600 * pm.math.invprobit(N("a")),
    "a softplus": lambda: pt.softplus(N("a", 400, 100)),
    "a power": lambda: 10 ** N("a", 3, 1),
    "a slope alone": lambda: 100 + N("slope", 200, 50) * X,
    "settable data": lambda: (
        N("a", 400, 100, shape=4)[pm.Data("person", PERSON)] + N("slope", 0, 30) * pm.Data("x", X)
    ),
}


def declared(shift, y=RT):
    with pm.Model() as model:
        sf.ShiftedWeibull("rt", gamma=2, beta=100, alpha=pm.Deterministic("shift", shift()), observed=y)
    return model


class AsPyMCSeesIt:
    """A model as functions of one flat vector of transformed values."""

    def __init__(self, model):
        starts = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies={},
            return_transformed=True,
        )
        self.like = evaluate(*starts)
        self.start = np.concatenate([np.ravel(each) for each in self.like])
        *free, shift = model.replace_rvs_by_values([*model.free_RVs, model["shift"]])
        flat, density = pt.concatenate([each.ravel() for each in free]), model.logp()
        gradient = pt.concatenate([each.ravel() for each in pt.grad(density, model.value_vars)])
        outputs = {"free": flat, "shift": shift, "gradient": gradient, "density": density}
        outputs["jacobian"] = density - model.logp(jacobian=False)
        self.functions = {name: NumpyFunction(model.value_vars, [each]) for name, each in outputs.items()}

    def __call__(self, name, point):
        parts = np.split(point, np.cumsum([each.size for each in self.like])[:-1])
        return self.functions[name](
            *(x.reshape(like.shape) for x, like in zip(parts, self.like, strict=True))
        )[0]

    def differences(self, name, point):
        steps = 1e-5 * np.eye(len(point))
        return np.array([(self(name, point + step) - self(name, point - step)) / 2e-5 for step in steps])


@pytest.mark.parametrize("form", SHIFTS)
def test_the_transform_fills_the_room_below_the_data_and_keeps_the_density(form):
    model, rng = AsPyMCSeesIt(declared(SHIFTS[form])), np.random.default_rng(1)
    for point in model.start + rng.normal(size=(5, len(model.start))):
        assert (model("shift", point) < RT).all()
        volume = np.linalg.slogdet(model.differences("free", point))[1]
        assert model("jacobian", point) == pytest.approx(volume, abs=1e-4)
        np.testing.assert_allclose(model("gradient", point), model.differences("density", point), 1e-4, 1e-4)
    far = [model.start + step for step in np.vstack([way * np.eye(len(model.start)) for way in (-25, 25)])]
    assert min((RT - model("shift", point)).min() for point in far) == pytest.approx(0, abs=1e-3)


def test_tied_values_do_not_multiply_the_gradient_of_a_bound():
    model = AsPyMCSeesIt(
        declared(lambda: N("a", 300, 100) + N("b", 9, 9) * np.repeat(X, 2), np.repeat(RT, 2))
    )
    point = model.start + 0.3
    np.testing.assert_allclose(model("gradient", point), model.differences("density", point), 1e-4)


def test_the_bound_follows_new_predictors():
    model = declared(SHIFTS["settable data"])
    pm.set_data({"person": PERSON[::-1], "x": -X}, model=model)
    seen = AsPyMCSeesIt(model)
    room = RT - seen("shift", seen.start + np.r_[np.full(4, 40), 15])
    np.testing.assert_allclose([room[PERSON[::-1] == each].min() for each in range(4)], 0, atol=1e-6)


def test_a_start_is_found_where_the_priors_centres_leave_no_room():
    model = declared(lambda: pm.Uniform("base", 0, 600) + pm.HalfNormal("delay", 900) * HARD)
    for each in (model, model.copy()):
        seen = AsPyMCSeesIt(each)
        assert np.isfinite(seen("density", seen.start))


def test_a_shift_that_rises_with_no_variable_is_named_and_starts_below_the_data():
    with pytest.warns(UserWarning, match="cannot be bounded"):
        seen = AsPyMCSeesIt(declared(lambda: N("a", 30, 10) ** 2))
    assert seen("shift", seen.start) < RT.min()


def test_a_variable_whose_values_change_with_another_is_not_the_one_that_is_bounded():
    def change_point():
        return N("delay", 50, 50, shape=2)[(N("point") < X).astype(int)] + N("base", 300, 100)

    assert [each.name for each in declared(change_point).value_vars] == ["delay", "point", "base_interval__"]
    for shift in (
        lambda: pt.switch(N("point") < X, N("a", 300, 100), N("b", 300, 100)),
        lambda: pt.switch((a := N("a", 300, 100)) > 0, a, 0),
    ):
        with pytest.warns(UserWarning, match="cannot be bounded"):
            declared(shift)


def test_a_mixture_starts_where_each_value_is_possible():
    with pm.Model() as model:
        onsets = pm.Uniform("shift", [0, 0], [900, 1800])
        pm.Mixture("rt", [0.5, 0.5], sf.ShiftedWeibull.dist(gamma=2, beta=100, alpha=onsets), observed=RT)
    seen = AsPyMCSeesIt(model)
    assert seen("shift", seen.start)[0] < RT.min()
    assert seen("shift", seen.start)[1] == pytest.approx(900)


def with_a_slope(y, lowest_shape=0, width=1):
    with pm.Model() as model:
        gamma, beta = pm.TruncatedNormal("gamma", 2, 0.5, lower=lowest_shape), pm.HalfNormal("beta", 300)
        sf.ShiftedWeibull(
            "rt",
            gamma=gamma,
            beta=beta,
            alpha=N("a0", 300, 100 * width) + N("a1", 0, 50 * width) * X,
            observed=y,
        )
    return model


def test_a_shift_with_a_slope_has_its_mode():
    def cost(p):
        prior = stats.norm.logpdf(p, [2, 0, 300, 0], [0.5, 300, 100, 50]).sum()
        return -prior - stats.weibull_min.logpdf(RT, p[0], p[2] + p[3] * X, p[1]).sum()

    options = {"maxfev": 20000, "xatol": 1e-7, "fatol": 1e-10}
    right = optimize.minimize(cost, [2, 100, 200, 0], method="Nelder-Mead", options=options).x
    table = sf.summary(sf.find_map(with_a_slope(RT)))
    assert set(table["status"]) == {"ok"}
    np.testing.assert_allclose(table["map"], right, rtol=1e-5)
    assert ((plain_mode(with_a_slope(RT))[table.index] - table["map"]).abs() < 0.05 * table["se"]).all()


def test_j_shaped_data_with_a_slope_have_a_corner_or_no_mode():
    y = simulate(48, gamma=0.6) + 20 * X
    assert "rises without limit" in sf.summary(sf.find_map(with_a_slope(y)))["reason"].iloc[0]
    table = sf.summary(sf.find_map(with_a_slope(y, lowest_shape=1, width=1e4)))
    # At a shape of 1 the best line is the highest on average of those that pass below every value.
    line = optimize.linprog([-1, -X.mean()], np.c_[np.ones(48), X], y, bounds=(None, None)).x
    assert set(table["status"]) == {"at_bound"}
    np.testing.assert_allclose(table.loc[["gamma", "a0", "a1"], "map"], [1, *line], rtol=1e-5)


def test_a_linked_shift_sits_on_the_minimum_as_a_plain_one_does():
    y = simulate(60, gamma=0.6)
    with pm.Model() as model:
        alpha = pm.Deterministic("alpha", pt.exp(pm.Flat("log_alpha")))
        sf.ShiftedWeibull("rt", gamma=pm.HalfFlat("gamma"), beta=pm.HalfFlat("beta"), alpha=alpha, observed=y)
    table = sf.summary(sf.find_map(model))
    shape, _, scale = stats.weibull_min.fit(np.sort(y)[1:], floc=y.min())
    assert set(table["status"]) == {"at_minimum"}
    np.testing.assert_allclose(
        table.loc[["gamma", "beta", "alpha"], "map"], [shape, scale, y.min()], rtol=1e-4
    )


@pytest.mark.parametrize("between", [0.03, pytest.param(0.001, marks=pytest.mark.slow)])
def test_plain_pm_sample_does_not_diverge_on_a_non_centred_shift(between):
    rng, person = np.random.default_rng(2), np.repeat(range(8), 40)
    y = rng.normal(0.3, between, 8)[person] + 0.15 * rng.weibull(1.5, 320)
    with pm.Model():
        alpha = N("mu", 0.15, 0.1) + pm.HalfNormal("sd", 0.05) * N("z", shape=8)
        gamma, beta = pm.LogNormal("gamma", 0.5, 0.3), pm.HalfNormal("beta", 0.3)
        sf.ShiftedWeibull("rt", gamma=gamma, beta=beta, alpha=alpha[person], observed=y)
        draws = pm.sample(chains=2, cores=1, random_seed=1, quiet=True)
    assert draws.sample_stats["diverging"].mean() < 0.002
