"""The one loop that stands for a likelihood's sum in PyMC's own functions."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph import vectorize_graph
from scipy import stats

import shiftfit as sf
from shiftfit.distributions.fusing import Fused

RNG = np.random.default_rng(0)
PERSON, COVARIATE = RNG.integers(0, 3, 90), RNG.normal(size=90)
Y, RUNNING = (310 + 100 * RNG.weibull(2, 90)).round(-1), RNG.random(90) < 0.2
POINT = np.array([1.7, 4.5, 4.7, 4.6, 290.0, 0.1])
SCALES = {
    "by cell": lambda logs, slope, index: logs[index] + slope * (PERSON == 1),
    "by row": lambda logs, slope, index: logs[index] + slope * COVARIATE,
    "shared": lambda logs, slope, index: logs[0] + slope,
}


def in_scipy(point, scale):
    law = stats.weibull_min(point[0], point[4], np.exp(SCALES[scale](point[1:4], point[5], PERSON)))
    return np.where(RUNNING, law.logsf(Y), np.log(law.cdf(Y + 5) - law.cdf(Y - 5))).sum()


def differences(function, point):
    return np.array(
        [(function(point + step) - function(point - step)) / 2e-4 for step in 1e-4 * np.eye(len(point))]
    )


def declared(scale, settable=False):
    with pm.Model() as model:
        x, index = pm.Flat("x", shape=6), pm.Data("person", PERSON) if settable else PERSON
        beta = pm.math.exp(SCALES[scale](x[1:4], x[5], index))
        options = {"censored": RUNNING, "resolution": 10, "contaminants": 0.0, "observed": Y}
        sf.ShiftedWeibull("y", gamma=x[0], beta=beta, alpha=x[4], **options)
    return model


def fused(function):
    return [node.op for node in function.f.maker.fgraph.toposort() if isinstance(node.op, Fused)]


@pytest.mark.parametrize(
    ("scale", "settable", "mode"),
    [
        ("by cell", False, "NUMBA"),
        ("by row", False, "NUMBA"),
        ("by cell", True, "CVM"),
        ("shared", False, "FAST_COMPILE"),
    ],
)
def test_the_sum_and_its_gradient_are_scipys(scale, settable, mode):
    model = declared(scale, settable)
    both = model.compile_fn([model.logp(), model.dlogp()], inputs=model.value_vars, mode=mode)
    value, gradient = pickle.loads(pickle.dumps(both.f))(POINT)
    assert value == pytest.approx(in_scipy(POINT, scale), rel=1e-12)
    np.testing.assert_allclose(
        gradient, differences(lambda x: in_scipy(x, scale), POINT), rtol=1e-5, atol=1e-8
    )
    assert [op.by_row[3] for op in fused(both)] == [scale == "by row" or settable]
    assert both({"x": POINT * [-1, 1, 1, 1, 1, 1]})[0] == -np.inf


def test_new_data_reach_it():
    with pm.Model() as model:
        sf.ShiftedWeibull(
            "y", gamma=pm.Flat("gamma"), beta=100, alpha=290, observed=pm.Data("values", Y), resolution=0
        )
        log_density = model.compile_logp(mode="CVM")
        pm.set_data({"values": Y[:7] + 3})
    assert fused(log_density)
    assert log_density({"gamma": 2.0}) == pytest.approx(
        stats.weibull_min.logpdf(Y[:7] + 3, 2, 290, 100).sum()
    )


def test_data_of_different_lengths_are_an_error_still():
    with declared("by cell", settable=True) as model:
        log_density = model.compile_logp(mode="CVM")
        pm.set_data({"person": PERSON[:5]})
    with pytest.raises((AssertionError, ValueError), match=r"(?i)shape"):
        log_density({"x": POINT})


def test_second_derivatives_and_jax_and_batches_get_the_formula_itself():
    model = declared("by cell")
    gradient, [x] = model.dlogp(), model.value_vars
    slopes = pm.compile([x], gradient, mode="JAX")
    np.testing.assert_allclose(
        slopes(POINT), differences(lambda x: in_scipy(x, "by cell"), POINT), rtol=1e-5, atol=1e-8
    )
    curvature = pm.compile([x], pt.grad(gradient[0], x), mode="FAST_COMPILE")(POINT)
    np.testing.assert_allclose(curvature, differences(lambda x: slopes(x)[0], POINT), rtol=1e-5, atol=1e-8)
    many = vectorize_graph(model.logp(), {x: pt.as_tensor(np.array([POINT, POINT + 0.01]))}).eval(
        mode="FAST_COMPILE"
    )
    np.testing.assert_allclose(many, [in_scipy(POINT + by, "by cell") for by in (0, 0.01)])
