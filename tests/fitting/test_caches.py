"""A cache never gives a stale answer or a traceback."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import optimize, stats
from support import ROOT, model_of, simulate

import shiftfit as sf

Y = simulate(60)
# With the shape and the shift fixed, the scale's mode is a root mean square.
SCALE = np.sqrt(np.mean((Y - 290) ** 2))
COMPILED = "from shiftfit._compat.numba import expect_much_work; expect_much_work()"
START = f"import numpy as np, pymc as pm, shiftfit as sf; {COMPILED}; y = np.array({Y.tolist()})\n"
FIT = "print(sf.summary(sf.fit(y, priors={'gamma': 2, 'beta': 'flat', 'alpha': 290})).loc['beta', 'map'])"


def run(code, flags="", **environment):
    environment |= {"PYTENSOR_FLAGS": f"{os.environ.get('PYTENSOR_FLAGS', '')},{flags}"}
    done = subprocess.run(
        [sys.executable, "-c", START + code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return [float(each) for each in done.stdout.split()]


@pytest.fixture
def own_cache(tmp_path):
    """Flags for a cache of this test's own, which starts with the solvers that are already compiled."""
    assert run(FIT) == pytest.approx([SCALE])
    shutil.copytree(pytensor.config.base_compiledir / "shiftfit", tmp_path / "cache/shiftfit")
    return f"base_compiledir={tmp_path / 'cache'}"


def test_a_change_confined_to_one_inner_file_runs(tmp_path, own_cache):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    newton = tmp_path / "src/shiftfit/solvers/newton.py"
    newton.write_text(newton.read_text("utf-8").replace("range(_MOST_STEPS)", "range(0)"), "utf-8")
    error = FIT.replace("'map'", "'se'")  # which no other search than Newton's gives
    assert run(error, own_cache) == pytest.approx([SCALE / np.sqrt(4 * len(Y))])
    assert np.isnan(run(error, own_cache, PYTHONPATH=str(tmp_path / "src"))).all()


@pytest.mark.slow
def test_files_that_were_cut_short_are_rewritten(tmp_path, own_cache):
    # Two steps that the suite does not compile, so that PyTensor writes files of its own here.
    code = """
with pm.Model():
    sf.ShiftedWeibull("y", gamma=2, beta=pm.math.sinh(pm.HalfFlat("root")) ** 2, alpha=290, observed=y)
    print(np.sinh(sf.summary(sf.find_map()).loc["root", "map"]) ** 2)"""
    assert run(code, own_cache) == pytest.approx([SCALE])
    files = [path for path in (tmp_path / "cache").rglob("*") if path.parent.name in ("shiftfit", "numba")]
    assert {".nbi", ".nbc", ""} <= {path.suffix for path in files}
    for path in files:
        os.truncate(path, path.stat().st_size // 2)
    assert run(code, own_cache) == pytest.approx([SCALE])
    assert run(f"from shiftfit.compiled import general_kernel; general_kernel._build = None{code}", own_cache)


@pytest.mark.slow
def test_a_fit_needs_no_cache_and_then_writes_none(tmp_path):
    assert run(FIT, f"numba__cache=False,base_compiledir={tmp_path}") == pytest.approx([SCALE])
    assert not (tmp_path / "shiftfit").exists()


def test_single_precision_as_pytensors_default_changes_nothing():
    code = """
priors = {"gamma": pm.TruncatedNormal.dist(2, 0.5, lower=0), "beta": "HalfNormal(300)", "alpha": "Uniform(0, 600)"}
with pm.Model():
    gamma, beta = pm.TruncatedNormal("gamma", 2, 0.5, lower=0), pm.HalfNormal("beta", 300)
    sf.ShiftedWeibull("y", gamma=gamma, beta=beta, alpha=pm.Uniform("alpha", 0, 600), observed=y)
    mode, posterior = sf.find_map(), sf.sample(random_seed=1, quiet=True)
print(*sf.summary(sf.fit(y, priors=priors))["map"], *sf.summary(mode)["map"], *sf.summary(posterior)["median"])
print(sf.quantities(mode, quantiles=0.5)["map"].iloc[-1])"""
    *found, median = run(code, "floatX=float32")
    expected = sf.summary(sf.find_map(model_of(Y)), sf.sample(model_of(Y), random_seed=1, quiet=True))
    np.testing.assert_allclose(found[:6], np.tile(expected["map"], 2), rtol=1e-6)
    np.testing.assert_allclose(found[6:], expected["median"], rtol=0.02)
    assert median == pytest.approx(stats.weibull_min.median(found[3], found[5], found[4]), rel=1e-10)


def test_a_python_op_works_in_a_second_process_and_may_change_between_them():
    code = """
import pytensor.tensor as pt
from pytensor.graph import Op

class Times(Op):
    __props__, itypes, otypes = (), [pt.dscalar], [pt.dscalar]
    def perform(self, node, inputs, outputs): outputs[0][0] = np.asarray({} * inputs[0])
    def pullback(self, inputs, outputs, slopes): return [self(slopes[0])]

with pm.Model():
    sf.ShiftedWeibull("y", gamma=2, beta=Times()(pm.HalfFlat("part")), alpha=290, observed=y)
    print(sf.summary(sf.find_map()).loc["part", "map"])"""
    for factor in (2, 5):
        assert run(code.format(factor)) == pytest.approx([SCALE / factor], rel=1e-5)


@pytest.mark.parametrize("declared", [False, True])
def test_a_second_custom_prior_gets_its_own_answer(declared):
    def declare(y):
        sf.ShiftedWeibull("rt", gamma=2, beta=pm.CustomDist("beta", logp=log_prior), alpha=290, observed=y)

    def log_prior(value):
        return -((value - centre) ** 2) / 8

    prior = pm.CustomDist.dist(logp=log_prior)
    for centre in (80, 130):
        result = (
            sf.fit(Y, model=declare)
            if declared
            else sf.fit(Y, priors={"gamma": 2, "beta": prior, "alpha": 290})
        )
        best = optimize.minimize_scalar(
            lambda beta: -log_prior(beta) - stats.weibull_min.logpdf(Y, 2, 290, beta).sum(),
            bounds=(1, 2 * centre),
        )
        assert sf.summary(result).loc["beta", "map"] == pytest.approx(best.x, rel=1e-5)


def test_a_prior_follows_its_shared_variable():
    centres = [pytensor.shared(80.0), pytensor.shared(80.0)]
    for centre in centres:
        result = sf.fit(Y, priors={"gamma": 2, "beta": pm.Normal.dist(centre, 0.01), "alpha": 290})
        assert sf.summary(result).loc["beta", "map"] == pytest.approx(80, abs=0.01)
        centre.set_value(130.0)
