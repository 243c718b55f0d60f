"""`shiftfit fit`."""

import argparse

import shiftfit as sf
from shiftfit.cli import tables
from shiftfit.declarations import files


def run(options: argparse.Namespace) -> None:
    methods = options.method.split(",")
    if not set(methods) <= {"map", "nuts"}:
        raise ValueError(f'--method takes map, nuts or map,nuts, not "{options.method}".')
    table = tables.read(options.file)
    kept = tables.keep(table, options.keep, options.file)
    values = tables.numbers(kept[tables.find_column(kept, options.column, options.file)])
    print(f"Read {len(table)} rows and used {len(kept)}.")

    import pymc as pm

    with pm.Model():
        files.load(options.model)(values.to_numpy())
        mode = sf.find_map() if "map" in methods else None
        posterior = sf.sample(random_seed=options.seed) if "nuts" in methods else None
    results = [result for result in (mode, posterior) if result is not None]
    print(sf.summary(*results).to_string(float_format="{:.5g}".format))
    if options.figures:
        options.figures.mkdir(parents=True, exist_ok=True)
        plots = [sf.plot_fit] if posterior is None else [sf.plot_fit, sf.plot_posterior, sf.plot_pair]
        for plot in plots:
            figure = plot(mode) if posterior is None else plot(posterior, mode=mode)
            figure.savefig(options.figures / f"{plot.__name__.removeprefix('plot_')}.png", dpi=150)
