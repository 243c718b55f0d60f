"""`shiftfit fit`."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import shiftfit as sf
from shiftfit.cli import fitting, outputs, screen, trials
from shiftfit.declarations import terms
from shiftfit.results import contents

_METHODS = ("map", "quadrature", "nuts")
_FIGURES = ("fit", "groups", "shrinkage", "posterior", "pair")


def run(flags: argparse.Namespace) -> None:
    methods = _methods(flags)
    saved = _saved_names(flags.save, methods)
    images = {name: flags.figures / f"{name}.png" for name in _FIGURES} if flags.figures else {}
    outputs.check([flags.out, flags.report, *saved.values(), *images.values()], [*flags.files, flags.model])
    if not 0 < flags.ci_prob < 1:
        raise ValueError(f"--ci-prob must lie between 0 and 1, not {flags.ci_prob}.")
    effects = fitting.pairs(flags.effect, "--effect", "beta=C(distance)")
    if flags.participant:
        predictors = [name for text in effects.values() for name in terms.columns_of(text, flags.participant)]
        loaded = trials.load(flags, [flags.participant], predictors)
        results = fitting.fit_hierarchy(loaded, flags, effects, methods)
    elif effects:
        raise ValueError("--effect needs --participant. To fit each condition by itself, use --by.")
    else:
        loaded = trials.load(flags)
        settings = {
            "family": flags.family,
            "priors": fitting.priors(flags),
            "model": fitting.declaration(flags),
        }
        results = {method: fitting.fit(loaded, flags, method=method, **settings) for method in methods}

    result = results[methods[-1]]
    fitting.count_trimmed(loaded, result)
    summary = sf.summary(*results.values(), ci_prob=flags.ci_prob)
    if flags.out:
        outputs.write_csv(_flat_table(summary, result, len(loaded.frame)), flags.out)
    for method, path in saved.items():
        with outputs.whole(path) as scratch:
            results[method].to_netcdf(scratch, engine="h5netcdf")
    plots = _figures(results, summary, flags.ci_prob) if flags.figures or flags.report else {}
    for name in plots.keys() & images.keys():
        with outputs.whole(images[name]) as scratch:
            plots[name].savefig(scratch, dpi=150)
    if flags.report:
        from shiftfit.cli import report

        report.write(flags, loaded.account(), results, summary, plots)

    # Printing comes last, so that a closed pipe costs no file.
    print(screen.printable("\n".join(loaded.account())), result.attrs["priors"], sep="\n\n", end="\n\n")
    screen.show_table(population_rows(summary, result))
    screen.show_reasons(summary["reason"])
    if flags.report:
        print(f"\nThe report is in {flags.report}.")
    if (summary["status"] == "invalid").all():
        raise ValueError("No group could be fitted.")


def _methods(flags: argparse.Namespace) -> list[str]:
    if flags.method is None:
        if flags.participant:
            return ["nuts"]
        has_posterior = flags.report and fitting.priors(flags) != "flat"
        return (
            ["map", "nuts" if flags.contaminants is True or flags.model else "quadrature"]
            if has_posterior
            else ["map"]
        )
    methods = [name.strip().lower() for name in flags.method.split(",")]
    if not set(methods) <= set(_METHODS) or {"quadrature", "nuts"} <= set(methods):
        raise ValueError(
            f'--method takes map, quadrature or nuts, or map with one of the others, not "{flags.method}".'
        )
    return [method for method in _METHODS if method in methods]


def _saved_names(path: Path | None, methods: list[str]) -> dict[str, Path]:
    """The last method gets the name as typed, and a mode beside it `NAME.map.nc`."""
    if path is None:
        return {}
    return {m: path if m == methods[-1] else path.with_suffix(f".{m}{path.suffix}") for m in methods}


def population_rows(summary: pd.DataFrame, result: xr.DataTree) -> pd.DataFrame:
    """For a hierarchical model, the rows that are not about one person. Otherwise all."""
    if (dim := contents.participant_dim(result)) is None:
        return summary
    personal = [name for name, array in result["posterior"].data_vars.items() if dim in array.dims]
    return summary[~summary.index.str.partition("[").get_level_values(0).isin(personal)]


def _flat_table(summary: pd.DataFrame, result: xr.DataTree, used: int) -> pd.DataFrame:
    sizes = result["diagnostics"].dataset["n"].values if contents.by_columns(result) else [used]
    return outputs.flat(summary.assign(n=pd.Series(sizes).repeat(len(summary) // len(sizes)).values))


def _figures(results: dict[str, xr.DataTree], summary: pd.DataFrame, ci_prob: float) -> dict[str, Any]:
    import matplotlib

    from shiftfit.results import fitted_laws

    matplotlib.use("Agg")
    *others, result = results.values()
    both = {"mode": others[0] if others else None, "ci_prob": ci_prob}
    grouped, hierarchical = bool(contents.by_columns(result)), contents.participant_dim(result) is not None
    plots = {}
    if "family_parameters" in result.children:
        cells = None
        if grouped:  # those that need a look come first
            labels = pd.Series(fitted_laws.labels(result))
            doubtful = (summary["reason"].values[:: len(summary) // len(labels)] != "") & (
                result["diagnostics"]["n"].data > 0
            )
            cells = list(pd.concat([labels[doubtful][:6], labels[~doubtful], labels[doubtful][6:]])[:12])
        plots["fit"] = sf.plot_fit(result, cells=cells, **both)
    if grouped or hierarchical:
        plots["groups"] = sf.plot_groups(result, **both)
    if contents.is_mode(result) or grouped or "posterior" not in result.children:
        return plots
    if hierarchical:
        return plots | {"shrinkage": sf.plot_shrinkage(result)}
    plots["posterior"] = sf.plot_posterior(result, **both)
    if 1 < (summary["sd"] > 0).sum() <= 6:
        plots["pair"] = sf.plot_pair(result, mode=both["mode"])
    return plots
