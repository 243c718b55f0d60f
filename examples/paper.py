"""Figures 1 to 5 and Table 1 of Cousineau & Hélie (2013), from simulated data: `python paper.py FOLDER`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import shiftfit as sf

SEED = 2013
LOW = {"gamma": 1.5, "beta": 75, "alpha": 300}
HIGH = {"gamma": 2.5, "beta": 125, "alpha": 300}
PLANE = {"fixed": {"alpha": 300}, "limits": {"gamma": (0, 4.5), "beta": (0, 225)}}


def interval_prior(lowest_shape=1, lowest_shift=200):
    return {
        "gamma": pm.Uniform.dist(lowest_shape, 4),
        "beta": pm.Uniform.dist(0, 200),
        "alpha": pm.Uniform.dist(lowest_shift, 400),
    }


def normal_prior(centre, lowest_shape=1):
    """The paper's variances are 0.5 and 1250."""
    return {
        "gamma": pm.TruncatedNormal.dist(centre["gamma"], 0.5**0.5, lower=lowest_shape),
        "beta": pm.TruncatedNormal.dist(centre["beta"], 1250**0.5, lower=0),
        "alpha": pm.Uniform.dist(200, 400),
    }


def figure_1():
    """Four Weibull densities."""
    figure, axes = plt.subplots(figsize=(5, 3.2), layout="constrained")
    times, shapes = np.linspace(300.5, 600, 400), np.array([0.8, 1, 1.5, 2.5])
    weibulls = sf.ShiftedWeibull.dist(gamma=shapes[:, None], beta=100, alpha=300)
    densities = np.exp(pm.logp(weibulls, times).eval(mode="FAST_COMPILE"))
    styles = zip(["#009E73", "#000000", "#0072B2", "#D55E00"], ["-.", ":", "--", "-"], strict=True)
    for shape, density, (colour, line) in zip(shapes, densities, styles, strict=True):
        axes.plot(times, density, color=colour, linestyle=line, label=f"γ = {shape:g}")
    axes.set(xlabel="response time (ms)", ylabel="density", xlim=(280, 600), ylim=(0, 0.014))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(title="β = 100, α = 300", frameon=False)
    return figure


def figure_2():
    """From prior to posterior for four trials."""
    priors = {"interval": interval_prior(lowest_shape=0), "normal": normal_prior(LOW, lowest_shape=0)}
    return sf.plot_surfaces([303, 320, 370, 407], priors, **PLANE)


def figure_3(replications=1000):
    """The expected posterior for samples of 8."""
    options = {"replications": replications, "random_seed": SEED, "limits": {"alpha": (200, 400)}}
    expected = {
        f"true γ = {shape}": sf.expected_posterior(
            LOW | {"gamma": shape}, 8, interval_prior(lowest_shape=0), **options
        )
        for shape in (1.5, 2.5)
    }
    return sf.plot_expected_posterior(expected)


def figure_4():
    """A prior that is too high, against more and more data."""
    trials = 300 + 75 * np.random.default_rng(SEED).weibull(1.5, 64)
    samples = {f"n = {n}": trials[:n] for n in (4, 16, 64)}
    return sf.plot_surfaces(samples, normal_prior(HIGH, lowest_shape=0), **PLANE)


def table_1(replications=1000):
    """Mode, median and mean in samples of 8."""
    truths = {f"γ = {shape}": {"gamma": shape, "beta": 100, "alpha": 300} for shape in (1.5, 2.0, 2.5)}
    priors = {"interval": interval_prior(lowest_shift=0)}
    return sf.recovery(truths, 8, priors, replications=replications, random_seed=SEED, progressbar=False)


def study_5(replications=1000, sizes=(1, 8, 16, 32, 64, 80, 96, 128)):
    """The mode under right and wrong priors. A sample of 1 has no mode."""
    truths = {"low truth": LOW, "high truth": HIGH}
    priors = {"low": normal_prior(LOW), "high": normal_prior(HIGH), "interval": interval_prior()}
    return sf.recovery(
        truths,
        sizes,
        priors,
        estimators="mode",
        replications=replications,
        random_seed=SEED,
        progressbar=False,
    )


def as_in_the_paper(study):
    """The mean estimates beside the three-dimensional bias, efficiency and RMSE."""
    means = study["estimate"].unstack(sort=False)[["gamma", "beta", "alpha"]]
    errors = study.xs("all", level="parameter")[
        ["bias", "efficiency", "rmse", "rmse_se", "at_bound", "no_mode"]
    ]
    return errors.join(means)[[*means, *errors]]


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    table, study = table_1(), study_5()
    for name, found in (("table1", table), ("figure5", study)):
        as_in_the_paper(found).to_csv(folder / f"{name}.csv")
    print(as_in_the_paper(table).round(2).to_string())
    figures = [figure_1(), figure_2(), figure_3(), figure_4(), sf.plot_recovery(study.query("n > 1"))]
    named = {f"figure{number}": figure for number, figure in enumerate(figures, start=1)}
    for name, figure in (named | {"table1": sf.plot_recovery(table)}).items():
        figure.savefig(folder / f"{name}.png", dpi=200)
    print(f"Figures and tables are in {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
