"""Whole processes with a warm cache, the report and the plots."""

import subprocess
import sys
import tempfile
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
from timing import Row, rng, table, timed, weibull

import shiftfit as sf

_BY_HAND = """
import sys, pandas as pd; from scipy import stats
groups = pd.read_csv(sys.argv[1]).groupby("group")["rt"]
pd.DataFrame([stats.weibull_min.fit(y) for _, y in groups]).to_csv(sys.argv[2])
"""


def process(*command, repeats=3):
    return timed(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True), repeats)[0]


def commands(folder):
    trials, out = folder / "trials.csv", folder / "out.csv"
    fit = [Path(sys.executable).with_name("shiftfit"), "fit", trials, "--column", "rt", "--by", "group"]
    modes = [*fit, "--method", "map", "--out", out]
    importing = process(sys.executable, "-c", "import pymc")
    table(weibull(312, 55).round()).to_csv(trials, index=False)
    yield Row("`shiftfit fit`, modes of 312 cells to a CSV", "`import pymc`", process(*modes), importing)
    report = process(*fit, "--report", folder / "report.html", repeats=2)
    yield Row("The same with posteriors and a report", "`import pymc`", report, importing)
    yield Row("`shiftfit --help`", "`import pymc`", process(fit[0], "--help"), importing)
    table([weibull(n).round(1) for n in rng.integers(80, 120, 5000)]).to_csv(trials, index=False)
    theirs = process(sys.executable, "-c", _BY_HAND, trials, out, repeats=1)
    yield Row("`shiftfit fit`, 500,000 rows in 5,000 groups", "pandas, SciPy", process(*modes), theirs)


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
        yield Row(f"`{ours.__name__}`, to a file", f"`az.{theirs.__name__}`", *times)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(Path(folder))
        yield from plots(Path(folder))
