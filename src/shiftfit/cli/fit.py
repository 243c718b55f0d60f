"""`shiftfit fit`."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import shiftfit as sf
from shiftfit.cli import answers, attention, fitting, outputs, report, screen, trials
from shiftfit.declarations import terms
from shiftfit.fitting.statuses import MOST_INTEGRATED
from shiftfit.messages import check_probability
from shiftfit.results.reader import Result

_METHODS = ("map", "quadrature", "nuts")
_FIGURES = ("weibull", "fit", "groups", "shrinkage", "posterior", "pair")
_PATIENCE, _FOR_A_GROUP, _FOR_A_VALUE = 20.0, 3e-3, 4e-5  # in seconds, for a posterior on two cores
# It takes so many times as long with costly formulas, and for each parameter past three.
_IF_NOT_PLAIN, _FOR_A_PARAMETER = 4, 10
_CELLS_SHOWN, _MOST_PAIRED = 12, 6  # a page of cells, and the parameters that ArviZ has panels for


def run(flags: argparse.Namespace) -> None:
    methods = _methods(flags)
    saved = _saved_names(flags.save, methods or ["map", "quadrature"])
    images = {name: flags.figures / f"{name}.png" for name in _FIGURES} if flags.figures else {}
    outputs.check([flags.out, flags.report, *saved.values(), *images.values()], [*flags.files, flags.model])
    check_probability("--ci-prob", flags.ci_prob)
    effects = fitting.pairs(flags.effect, "--effect", "beta=C(distance)")
    questions, at = answers.questions(flags), None
    if flags.participant or effects:
        predictors = [name for text in effects.values() for name in terms.columns_of(text, flags.participant)]
        loaded = trials.load(flags, list(filter(None, [flags.participant])), predictors)
        at = answers.conditions(flags.at, loaded, list(dict.fromkeys(predictors)))
        results = fitting.fit_effects(loaded, flags, effects, methods)
    else:
        loaded = trials.load(flags)
        settings = dict(family=flags.family, priors=fitting.priors(flags), model=fitting.declaration(flags))
        fit = partial(fitting.fit, loaded, flags, checks=flags.checks, **settings)
        results = {method: fit(method=method) for method in methods or ["map"]}
        if not methods and flags.checks and "flat" not in map(str.lower, flags.prior):
            _add_posterior(results, fit, bool(flags.report), loaded.notes)

    read = list(map(Result, results.values()))
    result, summary = read[-1], sf.summary(*results.values(), ci_prob=flags.ci_prob)
    asked, verdicts = answers.table(results, flags, questions, at), answers.threshold(loaded, flags, result)
    fitting.settle_account(loaded, result, answers.are_lives(flags))
    if flags.out:
        outputs.write_csv(_one_table(summary, result, asked, verdicts), flags.out)
    for method, path in _saved_names(flags.save, list(results)).items():
        outputs.write(path, results[method].to_netcdf(engine="h5netcdf"))
    plots = _figures(results, summary, flags, at) if flags.figures or flags.report else {}
    for name in plots.keys() & images.keys():
        outputs.write(images[name], outputs.png(plots[name], dpi=150))
    advice = attention.better_family(result) if flags.report else ""
    if flags.report:
        report.write(flags, loaded.account(), read, report.Tables(summary, asked, verdicts), plots, advice)

    # Printing comes last, so that a closed pipe costs no file.
    print(screen.printable("\n".join(loaded.account())))
    screen.show_notices(attention.of_checks(read))
    print("", *filter(None, [advice, result.attrs["priors"]]), "", sep="\n")
    screen.show_table(screen.population_rows(summary, result))
    screen.show_notices(attention.of_statuses(read, verdicts))
    if asked is not None:
        screen.show_answers(asked, flags.bounds, flags.ci_prob)
    if verdicts is not None:
        screen.show_verdicts(verdicts)
    if flags.report:
        print(f"\nThe report is in {flags.report}.")
    if (summary["status"] == "invalid").all():
        raise ValueError("No group could be fitted.")


def _one_table(summary: pd.DataFrame, result: Result, asked: Any, verdicts: Any) -> pd.DataFrame:
    """The parameters and then the answers, each with what is known of its group."""
    sizes = result.diagnostics.get(
        "n", int(np.sum(result.observations.get("count", np.ones(len(result.rows)))))
    )
    rows = len(summary) // np.size(sizes)
    table = summary.assign(n=np.repeat(sizes, rows))
    if verdicts is not None:
        named = verdicts.drop(columns="reason").rename(columns={"verdict": "threshold_verdict"})
        table = table.assign(**{name: np.repeat(column.to_numpy(), rows) for name, column in named.items()})
    flat = outputs.flat(table)
    if asked is None:
        return flat
    more = outputs.flat(asked.rename_axis(index={"quantity": "parameter"}), taken=table.columns)
    by, of_group = (
        list(flat.columns[: len(result.by)]),
        flat.filter(regex="^(posterior_)?status$|^check$|^n$"),
    )
    groups = pd.concat([flat[by], of_group], axis=1)[::rows]
    more = more.merge(groups, on=by, how="left") if by else more.merge(groups, how="cross")
    whole = pd.concat([flat, more], ignore_index=True)
    labels = [*more.columns[: asked.index.nlevels - 1], "parameter"]
    whole = whole.astype(dict.fromkeys(flat.select_dtypes("integer"), "Int64") | dict.fromkeys(by, object))
    return whole[list(dict.fromkeys([*labels, *whole.columns]))]


def _methods(flags: argparse.Namespace) -> list[str]:
    """Those that were asked for."""
    if flags.method is None:
        return []
    methods = [name.strip().lower() for name in flags.method.split(",")]
    if not set(methods) <= set(_METHODS) or {"quadrature", "nuts"} <= set(methods):
        raise ValueError(f'--method takes map, quadrature, nuts, or map with another, not "{flags.method}".')
    return [method for method in _METHODS if method in methods]


def _add_posterior(results: dict[str, xr.DataTree], fit: Any, always: bool, notes: list[str]) -> None:
    """Beside the mode, unless it would take long or does not exist."""
    mode = Result(results["map"])
    if not mode.part("region"):  # no group could be fitted
        return
    size = mode.part("region")["link"].shape[-1]
    method = "quadrature" if size <= MOST_INTEGRATED else "nuts"
    if not always and _seconds_for_posterior(mode, size) > _PATIENCE:
        notes.insert(
            0, f"The posterior would take long, and was left out. For it, add --method map,{method}."
        )
        return
    try:
        results[method] = fit(method=method)
    except ValueError as error:
        notes.insert(0, f"There is no posterior. {error}")


def _seconds_for_posterior(mode: Result, size: int) -> float:
    """From the table's size alone, so that the same command always gives the same columns."""
    is_plain = mode.family.BOUNDED and not mode.observations.keys() & {"left", "interval_end", "low"}
    is_plain &= "resolution" not in mode.observations or mode.step_was_found
    seconds = _FOR_A_GROUP * len(mode.diagnostics["n"]) + _FOR_A_VALUE * len(mode.rows)
    return seconds * (1 if is_plain else _IF_NOT_PLAIN) * _FOR_A_PARAMETER ** max(size - 3, 0)


def _saved_names(path: Path | None, methods: list[str]) -> dict[str, Path]:
    """The last method gets the name as typed, and a mode beside it `NAME.map.nc`."""
    if path is None:
        return {}
    return {m: path if m == methods[-1] else path.with_suffix(f".{m}{path.suffix}") for m in methods}


def _figures(results: dict[str, xr.DataTree], summary: pd.DataFrame, flags: Any, at: Any) -> dict[str, Any]:
    import matplotlib

    matplotlib.use("Agg")
    from shiftfit.plots.weibull_lines import MOST_CELLS

    (*others, tree), ci_prob = results.values(), flags.ci_prob
    result, both, plots = Result(tree), {"mode": others[0] if others else None, "ci_prob": ci_prob}, {}
    if result.parameters and answers.are_lives(flags):
        plots["weibull"] = sf.plot_weibull(tree, at=at, bounds=flags.bounds, ci_prob=ci_prob)
    if not result.has_events:  # the other figures would draw estimates, and there are none
        return plots
    if result.parameters and not ("weibull" in plots and len(result.cell_labels) <= MOST_CELLS):
        cells = None
        if result.by:  # some of those that need a look come first
            labels = np.array(result.cell_labels)
            doubtful = report.needs_a_look(summary[:: len(summary) // len(labels)])
            doubtful, half = doubtful & (result.diagnostics["n"] > 0), _CELLS_SHOWN // 2
            cells = [*labels[doubtful][:half], *labels[~doubtful], *labels[doubtful][half:]][:_CELLS_SHOWN]
        plots["fit"] = sf.plot_fit(tree, cells=cells, **both)
    if result.by or result.participant_dim:
        plots["groups"] = sf.plot_groups(tree, **both)
    if result.is_mode or result.by or not result.draws:
        return plots
    if result.participant_dim:
        return plots | {"shrinkage": sf.plot_shrinkage(tree)}
    plots["posterior"] = sf.plot_posterior(tree, **both)
    if 1 < (summary["sd"] != 0).sum() <= _MOST_PAIRED and not result.has_effects:
        plots["pair"] = sf.plot_pair(tree, mode=both["mode"])
    return plots
