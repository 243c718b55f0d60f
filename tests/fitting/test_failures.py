"""Failure loses nothing and hides nothing."""

import _thread
import ctypes
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytest
from support import fit_each, frame_of, model_of, simulate

import shiftfit as sf
from shiftfit.compiled.kernel import Kernels
from shiftfit.declarations import classes
from shiftfit.results import cells

Y = simulate(60)
QUIET = {"random_seed": 1, "quiet": True}


@pytest.fixture(autouse=True)
def listening():
    """A test run that was started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def vector_model():
    """Not for a chart, so `pm.sample` runs."""
    with pm.Model() as model:
        alpha = pm.Uniform("alpha", 0, 600, shape=6)
        pm.Deterministic("apart", alpha[1] - alpha[0])
        sf.ShiftedWeibull("rt", gamma=2, beta=100, alpha=alpha[np.arange(60) % 6], observed=Y)
    return model


def test_ctrl_c_stops_a_long_fit():
    sf.fit(Y, method="nuts")
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        fit_each(list(simulate((3000, 50))), method="nuts")


@pytest.mark.xdist_group("vector")
def test_ctrl_c_stops_pymcs_sampler_and_keeps_the_finished_draws(monkeypatch):
    def interrupted(*arguments, sample=nutpie.sample, **options):
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        return sample(*arguments, **options)

    monkeypatch.setattr(nutpie, "sample", interrupted)
    with pytest.raises(KeyboardInterrupt) as stop:
        sf.sample(vector_model(), draws=1_000_000, tune=50, cores=2, **QUIET)
    draws = stop.value.result["posterior"]["alpha"]
    assert draws.sizes["chain"] == 2 and 0 < draws.sizes["draw"] < 1_000_000
    assert np.isfinite(draws).all()


@pytest.mark.parametrize("swallower", ["a callback from C", "a bare except", "another error"])
def test_ctrl_c_during_compilation_is_not_swallowed(swallower, monkeypatch):
    def press():
        signal.raise_signal(signal.SIGINT)

    def compiling(kernels, order, address=Kernels.address):
        if swallower == "a callback from C":  # as LLVM makes
            ctypes.CFUNCTYPE(None)(press)()
            for _ in range(3000):
                time.sleep(0.01)
            pytest.fail("the compiler went on")
        try:
            press()
        except KeyboardInterrupt:
            if swallower == "another error":
                raise RuntimeError("no compiled object yet") from None
        monkeypatch.undo()
        return address(kernels, order)

    monkeypatch.setattr(Kernels, "address", compiling)
    with pytest.raises(KeyboardInterrupt):
        sf.fit(Y)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_saving_to_a_full_disk_gives_one_line_and_leaves_no_file(tmp_path):
    import resource

    pd.DataFrame({"rt": Y}).to_csv(tmp_path / "trials.csv", index=False)
    sf.fit(Y, method="quadrature")
    flags = ["--column", "rt", "--method", "quadrature", "--save", "fit.nc", "--no-progress"]
    done = subprocess.run(
        [Path(sys.executable).with_name("shiftfit"), "fit", "trials.csv", *flags],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (done.returncode, done.stderr) == (1, "shiftfit: fit.nc could not be written: File too large.\n")
    assert [path.name for path in tmp_path.iterdir()] == ["trials.csv"]


@pytest.mark.xdist_group("vector")
@pytest.mark.filterwarnings("ignore::shiftfit.SamplingWarning")
@pytest.mark.parametrize("sampler", ["charted nutpie", "pm.sample, nutpie"])
def test_both_samplers_take_var_names_and_no_tuning_and_are_recorded(sampler):
    with model_of(Y) if sampler == "charted nutpie" else vector_model() as model:
        pm.Deterministic("later", model["alpha"] + 1)
    result = sf.sample(model, var_names=["later"], tune=0, draws=200, target_accept=0.8, **QUIET)
    assert (list(result["posterior"].data_vars), result.attrs["sampler"]) == (["later"], sampler)
    assert {"status", "reason", "divergences"} <= set(sf.summary(result))
    stored = result["family_parameters"]["alpha"].values
    np.testing.assert_allclose(result["posterior"]["later"].values.reshape(stored.shape), stored + 1)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"return_inferencedata": False}, "always returns a DataTree"),
        ({"var_names": ["shape"]}, 'var_names has "shape"'),
        ({"target_accept": 90}, "between 0 and 1"),
        ({"tune": -1}, "at least 0"),
    ],
)
def test_a_bad_option_is_refused_before_either_sampler_runs(options, error):
    for model in (model_of(Y), vector_model()):
        with pytest.raises(ValueError, match=error):
            sf.sample(model, **options)


def test_options_that_change_no_draw_do_not_change_the_sampler():
    model = model_of(Y)
    usual = sf.sample(model, target_accept=0.9, **QUIET)
    options = {
        "nuts": {"target_accept": 0.9, "max_treedepth": 10},
        "compute_convergence_checks": False,
        "init": "auto",
    }
    result = sf.sample(
        model, **options, idata_kwargs={"log_likelihood": True}, discard_tuned_samples=False, **QUIET
    )
    np.testing.assert_equal(result["posterior"]["alpha"].values, usual["posterior"]["alpha"].values)
    assert result["warmup_posterior"].sizes["draw"] == 200 and "rt" in result["log_likelihood"]
    assert (
        sf.sample(model, initvals={model["alpha"]: 250}, **QUIET).attrs["sampler"] == usual.attrs["sampler"]
    )


@pytest.mark.filterwarnings("ignore::shiftfit.SamplingWarning")
def test_pymcs_sampler_runs_when_asked_for_or_when_nutpie_differs(monkeypatch):
    def declare(y):
        sf.ShiftedWeibull("rt", gamma=1, beta=pm.InverseGamma("beta", 3, 200), alpha=290, observed=y)

    with pm.Model() as model:
        declare(Y)
        results = [sf.sample(step=pm.NUTS(), draws=300, tune=200, chains=1, **QUIET)]
    monkeypatch.setattr("nutpie.compile_pymc.CompiledPyMCModel", lambda renamed: None)
    results.append(sf.sample(model, draws=300, tune=200, chains=1, **QUIET))
    results.append(sf.fit(frame_of([Y]), "rt", by="group", model=declare, method="nuts", draws=300, chains=1))
    for result in results:
        assert result.attrs["sampler"] == "pm.sample, pymc"
        conjugate = (200 + (Y - 290).sum()) / (3 + 60 - 1)
        assert result["posterior"]["beta"].mean() == pytest.approx(conjugate, rel=0.06)


def test_a_fault_after_sampling_is_raised_with_the_draws(monkeypatch):
    monkeypatch.setattr(cells, "find", lambda *_: {}["fault"])
    with pytest.raises(KeyError, match="fault") as error:
        sf.sample(model_of(Y), **QUIET)
    assert error.value.result["posterior"]["alpha"].shape == (4, 1000)


def test_a_fault_of_ours_is_not_taken_for_a_declaration_that_needs_numbers(monkeypatch):
    def faulty(values, *options, fields_of=classes.options.fields_of):
        return {}["fault"] if values is None else fields_of(values, *options)

    def declare(y):
        sf.ShiftedWeibull("rt", gamma=2, beta=pm.HalfFlat("beta"), alpha=290, observed=y)

    monkeypatch.setattr(classes.options, "fields_of", faulty)
    with pytest.raises(KeyError, match="fault"):
        sf.fit(Y, model=declare)
