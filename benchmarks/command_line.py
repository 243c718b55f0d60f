"""Whole processes with a warm cache, the report and the plots."""

import subprocess
import sys
import tempfile
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import pandas as pd
from timing import (
    ALIKE,
    LAWS,
    Row,
    alone,
    fits_agree,
    quantiles,
    quantiles_of,
    rng,
    table,
    timed,
    weibull,
)

import shiftfit as sf

TITLE = "The command and the plots"
_BY_HAND = """
import sys, pandas as pd, openturns as ot
fit, groups = ot.WeibullMinFactory().buildMethodOfLikelihoodMaximization, pd.read_csv(sys.argv[1]).groupby("group")["rt"]
found = [list(fit(ot.Sample(y.to_numpy()[:, None])).getParameter()) for _, y in groups]
pd.DataFrame(found, columns=["beta", "gamma", "alpha"]).to_csv(sys.argv[2], index=False)
"""


def process(*command, repeats=3):
    return timed(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True), repeats)[0]


def commands(folder):
    trials, out = folder / "trials.csv", folder / "out.csv"
    fit = [Path(sys.executable).with_name("shiftfit"), "fit", trials, "--column", "rt", "--by", "group"]
    modes = [*fit, "--method", "map", "--out", out]
    yield alone("`import pymc`", process(sys.executable, "-c", "import pymc"))
    yield alone("`shiftfit --help`", process(fit[0], "--help"))
    for work, samples in [
        ("312 groups of 55", weibull(312, 55).round()),
        ("500,000 rows in 5,000 groups", [weibull(n).round(1) for n in rng.integers(80, 120, 5000)]),
    ]:
        table(samples).to_csv(trials, index=False)
        theirs, expected = process(sys.executable, "-c", _BY_HAND, trials, out), pd.read_csv(out)
        ours, found = process(*modes), pd.read_csv(out, index_col=["group", "parameter"])
        agree = fits_agree(quantiles_of(found), quantiles(LAWS["weibull"](**expected)), 46, ALIKE)
        yield Row(f"`shiftfit fit`, modes with checks of {work}", "pandas, OpenTURNS", ours, theirs, agree)
        if len(samples) < 1000:
            yield alone(
                "The same with posteriors and a report", process(*fit, "--report", folder / "report.html")
            )


def plots(folder):
    one = sf.fit(weibull(200), method="nuts")
    many = sf.fit(table(weibull(100, 30)), "rt", by="group", method="quadrature")
    for ours, theirs, result in [
        (sf.plot_posterior, az.plot_dist, one),
        (sf.plot_pair, az.plot_pair, one),
        (sf.plot_groups, az.plot_forest, many),
    ]:
        times = [timed(lambda: plot(result).savefig(folder / "plot.png"), 3)[0] for plot in (ours, theirs)]
        plt.close("all")
        yield Row(f"`{ours.__name__}`, to a file", f"`az.{theirs.__name__}`", *times, agree=True)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(Path(folder))
        yield from plots(Path(folder))
