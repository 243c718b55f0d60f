"""Every way in gives the same answer."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import PARAMETERS, simulate

import shiftfit as sf
from shiftfit.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# One form of prior for each parameter, so that the examples share their kernels.
FORMS = {"gamma": "LogNormal", "beta": "Gamma", "alpha": "Normal"}
KINDS = ["exact", "tied", "frames", "rounded", "deadline"]
KINDS += [pytest.param(kind, marks=pytest.mark.slow) for kind in ("mixed", "trimmed", "contaminated")]


def observe(y, kind):
    """A table, and the options that say how it was observed. A text names one of its columns."""
    early, late = np.quantile(y, [0.15, 0.8])
    if kind in ("tied", "frames"):
        step = 1000 / 60 if kind == "frames" else 1
        return pd.DataFrame({"rt": np.round(np.round(np.append(y, y.min()) / step) * step)}), {}
    if kind == "deadline":
        return pd.DataFrame({"rt": np.minimum(y, late), "state": y > late}), {"censored": "state"}
    if kind == "mixed":
        state = np.select(
            [y < early, y > late, np.arange(len(y)) % 3 == 0], ["left", "right", "interval"], "none"
        )
        table = pd.DataFrame({"rt": y.clip(early, late), "state": state, "end": y + 20})
        return table, {"censored": "state", "interval_end": "end"}
    values, options = {
        "exact": (y, {}),
        "rounded": (y.round(-1), {"resolution": 10}),
        "trimmed": (y[y < late], {"within": (200, late)}),
        "contaminated": (np.append(y, 40), {"contaminants": 0.02}),
    }[kind]
    return pd.DataFrame({"rt": values}), options


def from_the_command(table, options, priors, folder):
    table.to_csv(folder / "trials.csv", index=False)
    flags = [f"--prior={name}={prior}" for name, prior in priors.items()]
    flags += [
        f"--{name.replace('_', '-')}={','.join(map(str, np.ravel(each)))}" for name, each in options.items()
    ]
    flags += ["--column=rt", "--method=map,quadrature", f"--save={folder / 'fit.nc'}"]
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["fit", str(folder / "trials.csv"), *flags]) == 0
    return [xr.load_datatree(folder / name) for name in ("fit.map.nc", "fit.nc")]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=3, phases=[Phase.generate])  # shrinking would take minutes
@given(
    size=st.integers(40, 90),
    shape=st.floats(1.3, 3),
    seed=st.integers(0, 10_000),
    numbers=st.tuples(st.floats(0.55, 0.95), st.floats(0.011, 0.03), st.floats(250, 350)),
)
def test_every_entry_point_gives_the_same_answer(kind, size, shape, seed, numbers):
    table, options = observe(simulate(size, shape, seed=seed), kind)
    arguments = dict(zip(PARAMETERS, [(numbers[0], 0.3), (3, numbers[1]), (numbers[2], 80)], strict=True))
    texts = {name: f"{FORMS[name]}{arguments[name]}" for name in PARAMETERS}
    dists = {name: getattr(pm, FORMS[name]).dist(*arguments[name]) for name in PARAMETERS}
    in_model = {name: table[each] if isinstance(each, str) else each for name, each in options.items()}
    share = {name: options[name] for name in options.keys() & {"contaminants"}}

    def declare(y, wrapper=None, **stated):
        priors = {name: getattr(pm, FORMS[name])(name, *arguments[name]) for name in PARAMETERS}
        if wrapper is None:
            return sf.ShiftedWeibull("rt", **priors, **stated | share, observed=y)
        return wrapper[0]("rt", sf.ShiftedWeibull.dist(**priors), *wrapper[1:], observed=y)

    with pm.Model() as model:
        declare(table["rt"], **in_model)
    of_table = {name: each for name, each in options.items() if name not in share}
    beside_another = pd.concat([table.assign(who=1), table[::2].assign(who=0)], ignore_index=True)
    with tempfile.TemporaryDirectory() as folder:
        saved_mode, saved_posterior = from_the_command(table, options, texts, Path(folder))
    modes = [
        sf.find_map(model),
        sf.fit(table, "rt", priors=dists, **options),
        sf.fit(table, "rt", model=declare, **of_table),
        sf.fit(table, "rt", model=lambda y: declare(y, size=len(y)), **of_table),  # needs numbers
        saved_mode,
    ]
    wrappers = {
        "deadline": (pm.Censored, None, table["rt"].max()),
        "trimmed": (pm.Truncated, *options.get("within", ())),
    }
    if kind in wrappers:
        with pm.Model():
            declare(table["rt"], wrappers[kind])
            modes.append(sf.find_map())
    expected = sf.summary(sf.fit(beside_another, "rt", by="who", priors=texts, **options)).loc[1]
    expected = expected.loc[PARAMETERS]
    for mode in modes:
        found = sf.summary(mode).loc[PARAMETERS]
        np.testing.assert_allclose(found[["map", "se"]], expected[["map", "se"]], rtol=1e-4)
        assert list(found["status"]) == list(expected["status"])
        assert ("resolution" in found) == (kind in ("tied", "frames"))
        np.testing.assert_allclose(sf.quantities(mode), sf.quantities(modes[0]), rtol=1e-4)

    exact = sf.summary(saved_posterior)
    by_nuts = sf.fit(table, "rt", priors=texts, method="nuts", random_seed=seed, **options)
    for posterior in (by_nuts, sf.sample(model, random_seed=seed, quiet=True)):
        found = sf.summary(posterior).loc[exact.index]
        assert ((found["mean"] - exact["mean"]).abs() <= 5 * found["mcse_mean"].fillna(1e-9)).all()
        assert abs(sf.compare({"drawn": posterior, "exact": saved_posterior})["elpd_diff"]).max() < 1
