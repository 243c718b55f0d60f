"""One self-contained page of what was read, fitted and found."""

import argparse
import base64
from collections.abc import Sequence
from importlib import metadata, resources
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.cli import outputs, screen
from shiftfit.results.reader import Result
from shiftfit.results.summary import interval_names

_MOST_ROWS = 5000  # which a browser still scrolls smoothly
_CAPTIONS = {
    "groups": "Each group's estimates.",
    "shrinkage": "Each person's estimates, alone and in the hierarchical model.",
    "posterior": "The posterior of each parameter.",
    "pair": "The posterior of each pair of parameters.",
    "fit": "The data against the fitted density and quantiles, in at most 12 groups. Points on the line fit well.",
}
_ALLOWED_FOR = {"right": "right censoring", "left": "left censoring", "interval_end": "interval censoring"}
_ALLOWED_FOR |= {"low": "trimming", "floor": "uniform contaminants"}
_METHODS = {
    "map": "Modes are the highest interior peak of the posterior, with standard errors from its curvature.",
    "quadrature": "Posterior medians and equal-tailed intervals were computed by adaptive quadrature.",
    "nuts": "Posterior medians and equal-tailed intervals come from NUTS, with {chain} chains of {draw:,} draws.",
}


def write(flags: argparse.Namespace, account: list[str], results: Any, summary: Any, plots: Any) -> None:
    import jinja2

    result, doubtful = results[-1], screen.groups_by_reason(summary["reason"])
    if result.by:
        tables = [_by_group(summary, result, flags.ci_prob)]
    else:
        first = screen.population_rows(summary, result)
        parts = first, summary.drop(first.index)
        tables = [_by_parameter(rows, result, flags.ci_prob) for rows in parts if len(rows)]
    template = resources.files("shiftfit.cli").joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        column=flags.column,
        files=[path.name for path in flags.files],
        account=account,
        priors=result.attrs["priors"],
        by=list(result.by),
        groups=len(result.diagnostics["status"]),
        doubtful=[
            (reason, list(filter(None, some[:_MOST_ROWS])), len(some))
            for reason, some in doubtful[:_MOST_ROWS]
        ],
        doubtful_count=sum(len(some) for _, some in doubtful),
        tables=tables,
        figures=[(caption, _image(plots[name])) for name, caption in _CAPTIONS.items() if name in plots],
        methods=_methods(flags, results),
    )
    outputs.write(flags.report, page.encode())


def _number(value: float) -> str:
    if abs(value) < 1e4:
        return np.format_float_positional(value, 4, fractional=False, trim="-")
    return "–" if np.isnan(value) else f"{value:,.0f}"


def _estimates(rows: pd.DataFrame, ci_prob: float) -> dict[str, list[str]]:
    columns = {}
    if "map" in rows:
        columns["mode (se)"] = [
            _number(m) + ("" if np.isnan(se) else f" ({_number(float(f'{se:.2g}'))})")
            for m, se in rows[["map", "se"]].values
        ]
    if "median" in rows:
        values = rows[["median", *interval_names(ci_prob)]].values
        texts = ["–" if np.isnan(row[0]) else "{} [{}, {}]".format(*map(_number, row)) for row in values]
        columns[f"median [{100 * ci_prob:g}% interval]"] = texts
    return columns


def _by_group(summary: pd.DataFrame, result: Result, ci_prob: float) -> dict[str, Any]:
    names, sizes = list(summary.index.unique(-1)), result.diagnostics["n"]
    shown = summary.head(_MOST_ROWS * len(names))
    groups = shown.iloc[:: len(names)]
    blocks = {result.axis_label(name): _estimates(shown.xs(name, level=-1), ci_prob) for name in names}
    flagged = [row[row != "ok"] for row in groups.filter(like="status").values]
    statuses = [", ".join(dict.fromkeys(row)) or "ok" for row in flagged]
    labels = [(*label[:-1], status) for label, status in zip(groups.index, statuses, strict=True)]
    numbers = zip(sizes, *(texts for block in blocks.values() for texts in block.values()), strict=False)
    return {
        "labels": [*result.by, "status"],
        "blocks": [("", ["n"]), *((title, list(block)) for title, block in blocks.items())],
        "rows": list(zip(labels, numbers, groups["reason"] != "", strict=True)),
        "more": len(sizes) - len(groups),
    }


def _by_parameter(rows: pd.DataFrame, result: Result, ci_prob: float) -> dict[str, Any]:
    columns = _estimates(rows.head(_MOST_ROWS), ci_prob)
    named = zip(map(result.axis_label, rows.index), *columns.values(), strict=False)
    listed = [([name], texts, False) for name, *texts in named]
    return dict(labels=["parameter"], blocks=[("", list(columns))], rows=listed, more=len(rows) - len(listed))


def _image(plots: Any) -> dict[str, Any]:
    data = base64.b64encode(outputs.png(plots, dpi=130, metadata={"Software": None})).decode()
    return {"data": data, "width": round(96 * plots.get_viz("figure").get_figwidth())}  # in CSS pixels


def _methods(flags: argparse.Namespace, results: Sequence[Result]) -> str:
    result, observations = results[-1], results[-1].observations
    title = result.family.TITLE.replace("Shifted", "shifted ")
    scope = f"in each group of {' and '.join(result.by)}" if result.by else "as one sample"
    if flags.participant:
        effects = f", with the effects {'; '.join(flags.effect)}" if flags.effect else ""
        scope = f"in a hierarchical model over {flags.participant}{effects}"
    following = "following Cousineau & Hélie (2013), with the priors above"
    sentences = [f"The {title} distribution was fitted to {flags.column} {scope}, {following}."]
    sentences += [_METHODS[each.attrs["method"]].format_map(each.draws.sizes) for each in results]
    if allowed := [words for name, words in _ALLOWED_FOR.items() if name in observations]:
        sentences.append(f"The likelihood allows for {', '.join(allowed)}.")
    if "resolution" in observations:
        steps = ", ".join(f"{step:g}" for step in [*filter(None, pd.unique(observations["resolution"]))][:3])
        where = " where a minimum was tied" if result.step_was_found else ""
        sentences.append(f"Times were treated as rounded to {steps}{where}.")
    names = "shiftfit", "PyMC", "PyTensor", "nutpie", "ArviZ"
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    return " ".join([*sentences, f"Software: {versions}. The random seed was {flags.seed}."])
