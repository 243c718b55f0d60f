import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import paper
import pymc as pm
import pytest
import xarray as xr
from scipy import special
from support import few_or_many, frame_of, public, simulate

import shiftfit as sf

EXPONENTIAL = {"gamma": 1, "beta": 100, "alpha": 300}
SCALE_ONLY = {"gamma": 1, "beta": pm.HalfFlat.dist(), "alpha": 300}


def test_errors_match_theory_for_an_exponentials_scale():
    # The mode is the mean of 10 exponentials. The posterior is inverse gamma, with the mean 10 / 8 times that.
    table = sf.recovery(EXPONENTIAL, 10, SCALE_ONLY, replications=1500, random_seed=1).droplevel(
        ["truth", "n", "prior"]
    )
    mode, mean, sd = table.loc["mode", "beta"], table.loc["mean", "beta"], 100 / np.sqrt(10)
    assert mode["bias"] == pytest.approx(0, abs=3 * mode["bias_se"])
    assert mode["bias_se"] == pytest.approx(sd / np.sqrt(1500), rel=0.1)
    assert mode["rmse"] == pytest.approx(sd, abs=3 * mode["rmse_se"])
    assert mean["bias"] == pytest.approx(25, abs=3 * mean["bias_se"])
    assert mean["efficiency"] == pytest.approx(1.25 * sd, abs=3 * mean["efficiency_se"])
    exact = np.diff(special.gammainc(10, special.gammaincinv(9, [0.05, 0.95])))[0]
    assert mean["coverage"] == pytest.approx(exact, abs=3 * mean["coverage_se"])
    assert table.loc["mode", "all"]["rmse"] == pytest.approx(mode["rmse"])


def test_failed_fits_are_counted_and_announced():
    with pytest.warns(UserWarning, match="gave no estimate"):
        table = sf.recovery(
            EXPONENTIAL | {"gamma": 8}, 8, "flat", estimators="mode", replications=200, random_seed=1
        )
    row = table.iloc[0]
    assert row["fitted"] == round(200 * (1 - row["no_mode"])) < 200
    assert row[["ok", "at_bound", "at_minimum", "no_mode", "unreliable", "invalid"]].sum() == pytest.approx(1)


def test_a_design_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"10,100,000,000 values.*GB"):
        sf.recovery(EXPONENTIAL, [8, 1000], replications=10**7)


def assert_agrees(ours, reference):
    z = (ours["rmse"].values - reference["rmse"].values) / np.hypot(
        ours["rmse_se"].values, reference["rmse_se"].values
    )
    print(f"RMSE: {len(z)} rows, z has sd {z.std():.2f} and reaches {np.abs(z).max():.2f}")
    assert np.abs(z).max() < 3.5
    error = reference["efficiency"].values * np.sqrt(1 / ours["fitted"].values + 1 / 1000)
    assert (np.abs(ours["bias"].values - reference["bias"].values) < 3.5 * error).all()


@few_or_many(200, 6000)
def test_table_1_agrees_with_an_independent_computation(count):
    reference = public("reference/table1.csv")
    assert_agrees(paper.table_1(count).xs("all", level="parameter"), reference)


def test_figure_5_agrees_with_an_independent_computation():
    reference = public("reference/figure5.csv").query("n >= 8")
    assert_agrees(paper.study_5(sizes=list(reference["n"].unique())).xs("all", level="parameter"), reference)


def test_the_plot_shows_the_tables_numbers():
    table = sf.recovery(paper.LOW, [8, 32], estimators="mode", replications=50, random_seed=1)
    rmse = sf.plot_recovery(table).viz["plot"].values[0, 2].lines[0]
    np.testing.assert_allclose(
        rmse.get_xydata(), np.column_stack([[8, 32], table["rmse"].xs("all", level="parameter")])
    )


def test_an_executor_gives_the_same_study():
    options = {"replications": 40, "random_seed": 3}
    with ThreadPoolExecutor(2) as pool:
        pd.testing.assert_frame_equal(
            sf.recovery(paper.LOW, 8, executor=pool, **options),
            sf.recovery(paper.LOW, 8, **options),
            check_exact=True,
        )


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_numbers_and_survives_losing_a_worker():
    distributed = pytest.importorskip("distributed")
    trials = frame_of(list(simulate((1200, 20)).round(1)))
    options = {"by": "group", "method": "quadrature", "draws": 20, "random_seed": 1, "progressbar": False}
    serial = sf.fit(trials, "rt", cores=1, **options)
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**local) as cluster,
        distributed.Client(cluster) as client,
        ThreadPoolExecutor(1) as aside,
    ):
        running = aside.submit(sf.fit, trials, "rt", executor=client.get_executor(), **options)
        worker = cluster.workers[0]
        while not client.run(
            lambda dask_worker: dask_worker.state.executed_count, workers=[worker.worker_address]
        ).popitem()[1]:
            time.sleep(0.02)
        worker.process.process.kill()
        assert not running.done()
        xr.testing.assert_identical(running.result(), serial)
        study = {"replications": 40, "random_seed": 3}
        pd.testing.assert_frame_equal(
            sf.recovery(paper.LOW, 8, executor=client, **study), sf.recovery(paper.LOW, 8, **study)
        )
