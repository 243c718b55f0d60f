"""The `shiftfit` command. This module imports nothing slow, so that --help answers at once."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from shiftfit import __version__

_EXAMPLES = """examples:
  shiftfit fit trials.csv --column rt --keep participant=3 --model models/response_times.py
"""


def parser() -> argparse.ArgumentParser:
    layout = {"epilog": _EXAMPLES, "formatter_class": argparse.RawDescriptionHelpFormatter}
    main = argparse.ArgumentParser("shiftfit", description="Fit shifted distributions to times.", **layout)  # type: ignore[arg-type]
    main.add_argument("--version", action="version", version=f"shiftfit {__version__}")
    commands = main.add_subparsers(dest="command", required=True)
    fit = commands.add_parser("fit", help="estimate the parameters", **layout)  # type: ignore[arg-type]
    fit.add_argument("file", type=Path, help="a table with one row a trial")
    fit.add_argument("--column", required=True, help="the column of times")
    fit.add_argument("--keep", action="append", default=[], metavar="COLUMN=VALUE", help="use only such rows")
    fit.add_argument("--model", type=Path, help="a Python file that defines declare(y)")
    fit.add_argument(
        "--method", default="map", help="map (default), quadrature or nuts, or two as in map,nuts"
    )
    fit.add_argument("--by", default="", metavar="A,B", help="fit each group of these columns")
    fit.add_argument("--resolution", type=float, metavar="STEP", help="the step that times were rounded to")
    fit.add_argument("--out", type=Path, metavar="FILE.csv", help="write the table")
    fit.add_argument("--save", type=Path, metavar="FILE.nc", help="save the whole result")
    fit.add_argument("--seed", type=int, help="makes the draws repeatable")
    fit.add_argument("--figures", type=Path, metavar="FOLDER", help="save figures here")
    return main


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        import_module(f"shiftfit.cli.{options.command}").run(options)
    except (ValueError, OSError) as error:
        print(f"shiftfit: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("shiftfit: stopped.", file=sys.stderr)
        return 130
    return 0
