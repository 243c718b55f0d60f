"""`shiftfit fit`."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import shiftfit as sf
from shiftfit.cli import fitting, outputs, report, screen, trials
from shiftfit.declarations import terms
from shiftfit.messages import check_probability
from shiftfit.results.reader import Result

_METHODS = ("map", "quadrature", "nuts")
_FIGURES = ("fit", "groups", "shrinkage", "posterior", "pair")
_CELLS_SHOWN, _MOST_PAIRED = 12, 6  # a page of cells, and the parameters that ArviZ has panels for


def run(flags: argparse.Namespace) -> None:
    methods = _methods(flags)
    saved = _saved_names(flags.save, methods)
    images = {name: flags.figures / f"{name}.png" for name in _FIGURES} if flags.figures else {}
    outputs.check([flags.out, flags.report, *saved.values(), *images.values()], [*flags.files, flags.model])
    check_probability("--ci-prob", flags.ci_prob)
    effects = fitting.pairs(flags.effect, "--effect", "beta=C(distance)")
    if flags.participant:
        predictors = [name for text in effects.values() for name in terms.columns_of(text, flags.participant)]
        loaded = trials.load(flags, [flags.participant], predictors)
        results = fitting.fit_hierarchy(loaded, flags, effects, methods)
    elif effects:
        raise ValueError("--effect needs --participant. To fit each condition by itself, use --by.")
    else:
        loaded = trials.load(flags)
        settings = dict(family=flags.family, priors=fitting.priors(flags), model=fitting.declaration(flags))
        results = {method: fitting.fit(loaded, flags, method=method, **settings) for method in methods}

    result, summary = Result(results[methods[-1]]), sf.summary(*results.values(), ci_prob=flags.ci_prob)
    fitting.count_trimmed(loaded, result)
    if flags.out:
        sizes = result.diagnostics.get("n", len(loaded.frame))
        table = summary.assign(n=np.repeat(sizes, len(summary) // np.size(sizes)))
        outputs.write_csv(outputs.flat(table), flags.out)
    for method, path in saved.items():
        outputs.write(path, results[method].to_netcdf(engine="h5netcdf"))
    plots = _figures(results, summary, flags.ci_prob) if flags.figures or flags.report else {}
    for name in plots.keys() & images.keys():
        outputs.write(images[name], outputs.png(plots[name], dpi=150))
    if flags.report:
        report.write(flags, loaded.account(), list(map(Result, results.values())), summary, plots)

    # Printing comes last, so that a closed pipe costs no file.
    print(screen.printable("\n".join(loaded.account())), result.attrs["priors"], sep="\n\n", end="\n\n")
    screen.show_table(screen.population_rows(summary, result))
    screen.show_reasons(summary["reason"])
    if flags.report:
        print(f"\nThe report is in {flags.report}.")
    if (summary["status"] == "invalid").all():
        raise ValueError("No group could be fitted.")


def _methods(flags: argparse.Namespace) -> list[str]:
    if flags.method is None:
        if flags.participant:
            return ["nuts"]
        posterior = "nuts" if flags.contaminants is True or flags.model else "quadrature"
        return ["map", posterior] if flags.report and fitting.priors(flags) != "flat" else ["map"]
    methods = [name.strip().lower() for name in flags.method.split(",")]
    if not set(methods) <= set(_METHODS) or {"quadrature", "nuts"} <= set(methods):
        raise ValueError(f'--method takes map, quadrature, nuts, or map with another, not "{flags.method}".')
    return [method for method in _METHODS if method in methods]


def _saved_names(path: Path | None, methods: list[str]) -> dict[str, Path]:
    """The last method gets the name as typed, and a mode beside it `NAME.map.nc`."""
    if path is None:
        return {}
    return {m: path if m == methods[-1] else path.with_suffix(f".{m}{path.suffix}") for m in methods}


def _figures(results: dict[str, xr.DataTree], summary: pd.DataFrame, ci_prob: float) -> dict[str, Any]:
    import matplotlib

    matplotlib.use("Agg")
    *others, tree = results.values()
    result, both, plots = Result(tree), {"mode": others[0] if others else None, "ci_prob": ci_prob}, {}
    if result.parameters:
        cells = None
        if result.by:  # some of those that need a look come first
            labels = np.array(result.cell_labels)
            reasons = summary["reason"].values[:: len(summary) // len(labels)]
            doubtful, half = (reasons != "") & (result.diagnostics["n"] > 0), _CELLS_SHOWN // 2
            cells = [*labels[doubtful][:half], *labels[~doubtful], *labels[doubtful][half:]][:_CELLS_SHOWN]
        plots["fit"] = sf.plot_fit(tree, cells=cells, **both)
    if result.by or result.participant_dim:
        plots["groups"] = sf.plot_groups(tree, **both)
    if result.is_mode or result.by or not result.draws:
        return plots
    if result.participant_dim:
        return plots | {"shrinkage": sf.plot_shrinkage(tree)}
    plots["posterior"] = sf.plot_posterior(tree, **both)
    if 1 < (summary["sd"] > 0).sum() <= _MOST_PAIRED:
        plots["pair"] = sf.plot_pair(tree, mode=both["mode"])
    return plots
