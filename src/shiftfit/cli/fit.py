"""`shiftfit fit`."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import shiftfit as sf
from shiftfit.cli import outputs, trials
from shiftfit.results import contents

_METHODS = ("map", "quadrature", "nuts")
_MOST_ROWS_SHOWN, _MOST_REASONS_SHOWN = 60, 6


def run(options: argparse.Namespace) -> None:
    methods = _methods(options.method)
    saved = _saved_names(options.save, methods)
    outputs.check([options.out, *saved.values()], [options.file, options.model])
    loaded = trials.load(options)
    print(loaded.account)
    settings = {"family": options.family.lower(), "model": options.model}
    results = {method: trials.fit(loaded, options, method=method, **settings) for method in methods}
    summary = sf.summary(*results.values())
    print(next(iter(results.values())).attrs["priors"], end="\n\n")
    show(summary)
    if options.out:
        outputs.write_csv(flat_table(summary, results[methods[0]]), options.out)
    for method, path in saved.items():
        with outputs.whole(path) as scratch:
            results[method].to_netcdf(scratch, engine="h5netcdf")
    for name, plots in figures(results).items() if options.figures else ():
        with outputs.whole(options.figures / f"{name}.png") as scratch:
            plots.savefig(scratch, dpi=150)


def _methods(text: str) -> list[str]:
    methods = [name.strip().lower() for name in text.split(",")]
    if not set(methods) <= set(_METHODS) or {"quadrature", "nuts"} <= set(methods):
        raise ValueError(
            f'--method takes map, quadrature or nuts, or map with one of the others, not "{text}".'
        )
    return [method for method in _METHODS if method in methods]


def _saved_names(path: Path | None, methods: list[str]) -> dict[str, Path]:
    """The last method gets the name as typed, and a mode beside it `NAME.map.nc`."""
    if path is None:
        return {}
    return {m: path if m == methods[-1] else path.with_suffix(f".{m}{path.suffix}") for m in methods}


def show(summary: pd.DataFrame) -> None:
    shown = summary.drop(columns=["reason", "error", "mcse_mean", "ess_tail", "divergences"], errors="ignore")
    print(shown.head(_MOST_ROWS_SHOWN).to_string(float_format="{:.5g}".format, na_rep="-"))
    if len(shown) > _MOST_ROWS_SHOWN:
        print(f"... and {len(shown) - _MOST_ROWS_SHOWN:,} more rows, which --out writes to a file.")
    show_reasons(summary["reason"])


def show_reasons(reasons: pd.Series) -> None:
    """One line for each distinct reason, from a column that is indexed by the groups and one level more."""
    grouped = reasons.index.nlevels > 1
    reasons = reasons[reasons != ""]
    found = [
        (reason, some.index.droplevel(-1).unique() if grouped else [])
        for reason, some in reasons.groupby(reasons.values)
    ]
    for reason, groups in sorted(found, key=lambda each: -len(each[1]))[:_MOST_REASONS_SHOWN]:
        named = "; ".join(
            ", ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in groups[:3]
        )
        where = f"{len(groups):,} groups, such as {named}" if len(groups) > 3 else f"Group {named}"
        print(f"{where}: {reason}" if grouped else reason)
    if len(found) > _MOST_REASONS_SHOWN:
        print(f"... and {len(found) - _MOST_REASONS_SHOWN:,} more reasons, which --out writes to a file.")


def flat_table(summary: pd.DataFrame, result: xr.DataTree) -> pd.DataFrame:
    sizes = result["diagnostics"].dataset["n"].values.ravel()
    table = summary.assign(n=sizes.repeat(len(summary) // len(sizes)))
    # A `by` column may be called "n" or "status" too.
    names = [f"{name}_" if name in [*table.columns, "parameter"] else name for name in table.index.names[:-1]]
    return table.rename_axis([*names, "parameter"]).reset_index()


def figures(results: dict[str, xr.DataTree]) -> dict[str, Any]:
    import matplotlib

    matplotlib.use("Agg")
    *others, result = results.values()
    mode = others[0] if others else None
    plots = {"fit": sf.plot_fit} if "family_parameters" in result.children else {}
    if contents.by_columns(result):
        plots["groups"] = sf.plot_groups
    elif not contents.is_mode(result) and "posterior" in result.children:
        plots["posterior"] = sf.plot_posterior
        if sum(bool(draws.max() > draws.min()) for draws in result["posterior"].data_vars.values()) > 1:
            plots["pair"] = sf.plot_pair
    return {name: plot(result, mode=mode) for name, plot in plots.items()}
