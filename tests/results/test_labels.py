"""Whatever pandas takes as labels can be a model's coordinates or a `by` column, and can be saved."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from support import simulate

import shiftfit as sf

GROUP = np.repeat([0, 1], 40)
Y, DAYS = simulate(80, 2.5) + 100 * GROUP, pd.date_range("2024-03-31", periods=2)
# The labels of two groups, and how the second reads.
LABELS = {
    "multi": (pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]), "b, 2"),
    "zone": (DAYS.tz_localize("Europe/Berlin"), "2024-04-01 00:00:00+02:00"),
    "time": (DAYS, "2024-04-01 00:00:00"),
    "period": (DAYS.to_period("M"), "2024-04"),
    "interval": (pd.interval_range(0, 2), "(1, 2]"),
    "category": (pd.CategoricalIndex(["low", "high"], ["low", "high"]), "high"),
    "duration": (DAYS - DAYS[0], "1 days 00:00:00"),
    "unordered": (pd.Index([DAYS[0], 7], object), "7"),
    "alike": (pd.Index([1, "1"], object), "'1'"),
    "none": (pd.Index([1, None], object), "None"),
}


def model_with(labels):
    with pm.Model(coords={"group": labels, "trial": labels[GROUP]}) as model:
        alpha = pm.Flat("alpha", dims="group")[GROUP]
        sf.ShiftedWeibull("rt", gamma=2.5, beta=100, alpha=alpha, observed=Y, dims="trial")
    return model


def reopened(result, folder):
    result.to_netcdf(folder / "result.nc")
    return xr.load_datatree(folder / "result.nc")


def second_shift():
    return pytest.approx(stats.weibull_min.fit(Y[GROUP == 1], f0=2.5, fscale=100, loc=390)[1], abs=0.01)


@pytest.mark.parametrize("kind", LABELS)
def test_coordinates_label_a_saved_mode(kind, tmp_path):
    labels, text = LABELS[kind]
    mode = reopened(sf.find_map(model_with(labels)), tmp_path)
    assert sf.summary(mode).loc[f"alpha[{text}]", "map"] == second_shift()
    assert sf.quantities(mode).index[-1][0] == f"group {text}"


@pytest.mark.filterwarnings("ignore::shiftfit.SamplingWarning")
@pytest.mark.parametrize("kind", ["multi", pytest.param("zone", marks=pytest.mark.slow)])
def test_coordinates_label_a_saved_posterior(kind, tmp_path):
    labels, text = LABELS[kind]
    posterior = sf.sample(model_with(labels), draws=100, tune=100, chains=2, random_seed=1, quiet=True)
    posterior = reopened(posterior, tmp_path)
    assert sf.loo(posterior).n_data_points == len(Y)
    assert sf.plot_groups(posterior).get_target("alpha", {}).get_yticklabels()[1].get_text() == text
    for label in labels[1], text:
        assert list(sf.plot_posterior(posterior, coords={"group": label}).viz["plot"]) == [f"alpha[{text}]"]
    plt.close("all")


@pytest.mark.parametrize("kind", [kind for kind in LABELS if kind != "none"])
def test_a_by_column_labels_a_saved_result(kind, tmp_path):
    labels, text = LABELS[kind]
    trials = pd.DataFrame({"rt": Y, "group": labels.to_flat_index()[GROUP]})
    options = {"by": "group", "priors": {"gamma": 2.5, "beta": 100, "alpha": "flat"}}
    shifts = sf.summary(reopened(sf.fit(trials, "rt", **options), tmp_path))["map"].xs("alpha", level=-1)
    assert shifts.rename(str)[text] == second_shift()
    plots = sf.plot_posterior(
        sf.fit(trials, "rt", method="quadrature", **options), coords={"group": [labels[1]]}
    )
    assert list(plots.viz["plot"]) == [f"alpha[group {text}]"]
    plt.close("all")
