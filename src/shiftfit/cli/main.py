"""The `shiftfit` command. This module imports nothing slow, so that --help answers at once."""

import argparse
import atexit
import gc
import io
import random
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from shiftfit import __version__, families, waits

_FAMILIES = ", ".join(families.names())
_FIT_EXAMPLES = """examples:
  shiftfit fit trials.csv --column rt --keep participant=3 --method map,quadrature --figures figures
  shiftfit fit trials.csv --column rt --preset response_times --by participant,condition --report report.html
  shiftfit fit data/*.xlsx --column rt --by file --keep correct=1 --prior "gamma=Normal(2, 0.5)"
  shiftfit fit trials.csv --column rt --participant participant --effect "beta=C(condition)"
  shiftfit fit fleet.csv --column hours --preset lifetimes --event state --counts units --failures-within 300
  shiftfit fit test.csv --column hours --preset lifetimes --event failed --effect beta=volts --at volts=12
"""
_COMPARE_EXAMPLES = """examples:
  shiftfit compare trials.csv --column rt --by participant --within 200,3000
  shiftfit compare fleet.csv --column hours --preset lifetimes --event state --prior alpha=0
"""


def parser() -> argparse.ArgumentParser:
    layout: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    main = argparse.ArgumentParser(
        "shiftfit",
        description="Fit shifted distributions to response times and lifetimes.",
        epilog=_FIT_EXAMPLES,
        **layout,
    )
    main.add_argument("--version", action="version", version=f"shiftfit {__version__}")
    commands = main.add_subparsers(dest="command", required=True)

    fit = commands.add_parser("fit", help="estimate the parameters", epilog=_FIT_EXAMPLES, **layout)
    model, output = _shared_flags(fit)
    model("--family", default="weibull", type=str.lower, help=f"{_FAMILIES} (default: weibull)")
    model("--model", type=Path, metavar="FILE.py", help="instead, a Python file that defines declare(y)")
    model(
        "--method",
        help="map, quadrature or nuts, or two as in map,nuts (default: map, and a posterior unless that would take long)",
    )
    model(
        "--no-checks",
        dest="checks",
        action="store_false",
        help="no check of the fit, and no interval for a mode",
    )
    model("--participant", metavar="COLUMN", help="fit one hierarchical model over these people")
    model(
        "--effect",
        action="append",
        default=[],
        metavar="NAME=FORMULA",
        help='a predictor\'s effect, such as "beta=C(distance)"; without --participant, a regression',
    )
    _questions(fit.add_argument_group("answers").add_argument)
    output("--report", type=Path, metavar="FILE.html", help="write a self-contained report")
    output("--ci-prob", type=float, default=0.89, metavar="P", help="of the intervals (default: 0.89)")
    output("--save", type=Path, metavar="FILE.nc", help="save the whole result")
    output("--figures", type=Path, metavar="FOLDER", help="save figures here")

    compare = commands.add_parser(
        "compare", help="rank the families by leave-one-out", epilog=_COMPARE_EXAMPLES, **layout
    )
    model, output = _shared_flags(compare)
    model(
        "--families", metavar="A,B", help="those to compare (default: all, or for lifetimes all with a bound)"
    )
    return main


def _questions(answers: Any) -> None:
    several: dict[str, Any] = {"action": "append", "default": []}
    answers("--quantiles", **several, metavar="P,P", help="such as 0.1 or B10")
    answers("--survival", **several, metavar="T,T", help="the reliability at these times")
    answers("--hazard", **several, metavar="T,T", help="the failure rate at these times")
    answers("--remaining-at", **several, metavar="AGE", help="the life that is left at this age")
    answers(
        "--failures-within", **several, metavar="PERIOD", help="the failures to expect among the survivors"
    )
    answers(
        "--at", **several, metavar="A=1,B=2", help="with --effect: answer at these values of the predictors"
    )
    answers("--bounds", choices=["two-sided", "lower"], default="two-sided", help="on the answers")
    answers("--threshold", action="store_true", help="test two parameters against three")


def _shared_flags(command: argparse.ArgumentParser) -> tuple[Any, Any]:
    data, observed, model, running, output = (
        command.add_argument_group(title).add_argument
        for title in ("data", "how times were observed", "model", "running", "output")
    )
    data(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="delimited text, xlsx, Parquet, JSON or SPSS; a row a trial",
    )
    data("--column", required=True, help="the column of times")
    data(
        "--by",
        action="append",
        default=[],
        metavar="A,B",
        help='fit each group of these columns; "file" is the file\'s name',
    )
    data("--keep", action="append", default=[], metavar="COLUMN=VALUE", help="use only such rows")
    data("--allow-nonpositive", action="store_true", help="fit times of zero or less too")
    data("--decimal", choices=["point", "comma"], help="the decimal mark, where the file leaves it in doubt")
    data("--separator", metavar="CHARACTER", help='the separator, or "tab"')
    data("--sheet", help="the sheet of a workbook")
    data("--case", choices=["ignore", "keep"], help="whether labels that differ in letter case are the same")
    observed(
        "--censored",
        metavar="COLUMN[=VALUE]",
        help="1 or this value where right-censored; or codes such as F and S, or none, right, left, interval",
    )
    observed(
        "--event", metavar="COLUMN[=VALUE]", help="the opposite: 1 or this value where the event was seen"
    )
    observed(
        "--interval-end", metavar="COLUMN", help="the later end of each interval; either end may be empty"
    )
    observed("--entry", metavar="COLUMN", help="the age at which each unit came under observation")
    observed("--counts", metavar="COLUMN", help="how many units each row stands for")
    observed("--cause", metavar="COLUMN", help="what each unit failed of: fit each cause, and the system")
    observed(
        "--within", metavar="LOW,HIGH", help="times outside were or will be trimmed; one end may be empty"
    )
    observed("--resolution", type=float, metavar="STEP", help="the step that times were rounded to, or 0")
    observed(
        "--contaminants",
        nargs="?",
        type=float,
        const=True,
        metavar="SHARE",
        help="allow for stray times, such as fast guesses; 0 for none under any preset",
    )
    model(
        "--preset",
        choices=["response_times", "lifetimes"],
        type=lambda text: text.lower().replace("-", "_"),
        help="what is known beforehand: it chooses the priors, and how early values are treated",
    )
    model(
        "--prior",
        "--priors",
        action="append",
        default=[],
        metavar="NAME=PRIOR",
        help='such as "gamma=Normal(2, 0.5)" or alpha=0; "flat" for maximum likelihood',
    )
    running("--seed", type=int, default=random.randrange(10**6), help="makes the draws repeatable")
    running("--draws", type=int, help="for each chain")
    running("--chains", type=int)
    running("--tune", type=int, help="warm-up draws of NUTS")
    running("--target-accept", type=float, help="of NUTS")
    running("--cores", type=int, help="default: all")
    running("--dask", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    running("--no-progress", action="store_true", help="keep a long wait silent")
    output("--out", type=Path, metavar="FILE.csv", help="write the table")
    return model, output


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if arguments is None:  # collecting while PyMC loads, and again at exit, takes a fifth of a short run
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label must not crash a console that lacks its letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = import_module(f"shiftfit.cli.{options.command}")
        with waits.doing("", not options.no_progress):
            command.run(options)
    except BrokenPipeError:  # as in `shiftfit fit ... | head`
        return 0
    except (ValueError, OSError) as error:
        print(f"shiftfit: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("shiftfit: stopped.", file=sys.stderr)
        return 130
    return 0
