"""`shiftfit fit`."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

import shiftfit as sf
from shiftfit.cli import answers, attention, figures, fitting, out_table, outputs, report, screen, trials
from shiftfit.declarations import terms
from shiftfit.fitting.statuses import MOST_INTEGRATED
from shiftfit.messages import check_probability
from shiftfit.results.reader import Result

_METHODS = ("map", "quadrature", "nuts")
_PATIENCE, _FOR_A_GROUP, _FOR_A_VALUE = 20.0, 1.5e-3, 4e-6  # in seconds, for a posterior on two cores
# It takes so many times as long with costly formulas, and for each parameter past three.
_IF_NOT_PLAIN, _FOR_A_PARAMETER = 4, 10


def run(flags: argparse.Namespace) -> None:
    methods = _methods(flags)
    saved = _saved_names(flags.save, methods or ["map", "quadrature"])
    images = {name: flags.figures / f"{name}.png" for name in figures.NAMES} if flags.figures else {}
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
        if not methods and flags.checks and not fitting.asks_for_flat(flags.prior):
            _add_posterior(results, fit, bool(flags.report), loaded.notes)

    read = list(map(Result, results.values()))
    result, summary = read[-1], sf.summary(*results.values(), ci_prob=flags.ci_prob)
    asked, verdicts = answers.table(results, flags, questions, at), answers.threshold(loaded, flags, result)
    fitting.settle_account(loaded, result, answers.are_lives(flags))
    if flags.out:
        outputs.write_csv(out_table.of(summary, result, asked, verdicts), flags.out)
    for method, path in _saved_names(flags.save, list(results)).items():
        outputs.write(path, results[method].to_netcdf(engine="h5netcdf"))
    plots = figures.draw(results, summary, flags, at) if flags.figures or flags.report else {}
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
