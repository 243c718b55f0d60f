"""One self-contained page of what was read, fitted and found."""

import argparse
import base64
import io
import json
from collections.abc import Mapping
from importlib import metadata, resources
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import xarray as xr

from shiftfit import families
from shiftfit.cli import outputs
from shiftfit.cli.fit import population_rows
from shiftfit.results import contents
from shiftfit.results.summary import interval_names

_MOST_ROWS = 5000
_CAPTIONS = {
    "groups": "Each group's estimates.",
    "shrinkage": "Each person's estimates, alone and in the hierarchical model.",
    "posterior": "The posterior of each parameter.",
    "pair": "The posterior of each pair of parameters.",
    "fit": "The data against the fitted density and quantiles, in at most 12 groups. Points on the line fit well.",
}
_METHODS = {
    "map": "Modes are the highest interior peak of the posterior, with standard errors from its curvature.",
    "quadrature": "Posterior medians and equal-tailed intervals were computed by adaptive quadrature.",
    "nuts": "Posterior medians and equal-tailed intervals come from NUTS, with {chain} chains of {draw:,} draws.",
}


def write(
    flags: argparse.Namespace,
    account: list[str],
    results: Mapping[str, xr.DataTree],
    summary: pd.DataFrame,
    plots: Mapping[str, Any],
) -> None:
    result = list(results.values())[-1]
    by = contents.by_columns(result)
    groups = summary.iloc[:: len(summary) // result["diagnostics"]["status"].size]
    doubtful = groups[groups["reason"] != ""]
    if by:
        sizes = result["diagnostics"].dataset["n"].values
        tables = [_by_group(summary, result, sizes, flags.ci_prob)]
    else:
        first = population_rows(summary, result)
        tables = [
            _by_parameter(rows, result, flags.ci_prob)
            for rows in (first, summary.drop(first.index))
            if len(rows)
        ]
    template = resources.files("shiftfit.cli").joinpath("report.html").read_text(encoding="utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(
            column=flags.column,
            files=[path.name for path in flags.files],
            account=account,
            priors=result.attrs["priors"],
            by=by,
            groups=len(groups),
            doubtful=[
                (
                    reason,
                    [", ".join(map(str, label[:-1])) for label in some.index[:_MOST_ROWS]] if by else [],
                    len(some),
                )
                for reason, some in sorted(doubtful.groupby("reason"), key=lambda each: -len(each[1]))[
                    :_MOST_ROWS
                ]
            ],
            doubtful_count=len(doubtful),
            tables=tables,
            figures=[(caption, _image(plots[name])) for name, caption in _CAPTIONS.items() if name in plots],
            methods=_methods(flags, results),
        )
    )
    with outputs.whole(flags.report) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _number(value: float) -> str:
    return (
        "–"
        if np.isnan(value)
        else np.format_float_positional(value, 4, fractional=False, trim="-")
        if abs(value) < 1e4
        else f"{value:,.0f}"
    )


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


def _by_group(
    summary: pd.DataFrame, result: xr.DataTree, sizes: np.ndarray, ci_prob: float
) -> dict[str, Any]:
    names = list(summary.index.unique(-1))
    shown = summary.head(_MOST_ROWS * len(names))
    groups = shown.iloc[:: len(names)]
    blocks = {
        contents.axis_label(result, name): _estimates(shown.xs(name, level=-1), ci_prob) for name in names
    }
    statuses = groups.filter(like="status").apply(
        lambda row: ", ".join(dict.fromkeys(row[row != "ok"])) or "ok", axis=1
    )
    numbers = zip(
        sizes[: len(groups)], *(texts for block in blocks.values() for texts in block.values()), strict=True
    )
    return {
        "labels": [*groups.index.names[:-1], "status"],
        "blocks": [("", ["n"]), *((title, list(block)) for title, block in blocks.items())],
        "rows": list(
            zip(
                [(*label[:-1], s) for label, s in statuses.items()],
                numbers,
                groups["reason"] != "",
                strict=True,
            )
        ),
        "more": len(sizes) - len(groups),
    }


def _by_parameter(rows: pd.DataFrame, result: xr.DataTree, ci_prob: float) -> dict[str, Any]:
    columns = _estimates(rows.head(_MOST_ROWS), ci_prob)
    numbers = zip(*columns.values(), strict=True)
    listed = [
        ([contents.axis_label(result, name)], texts, False)
        for name, texts in zip(rows.index, numbers, strict=False)
    ]
    return {
        "labels": ["parameter"],
        "blocks": [("", list(columns))],
        "rows": listed,
        "more": len(rows) - len(listed),
    }


def _image(plots: Any) -> dict[str, Any]:
    figure, buffer = plots.get_viz("figure"), io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return {"data": base64.b64encode(buffer.getvalue()).decode(), "width": round(96 * figure.get_figwidth())}


def _methods(flags: argparse.Namespace, results: Mapping[str, xr.DataTree]) -> str:
    result = list(results.values())[-1]
    title = families.get(result.attrs["family"]).TITLE.replace("Shifted", "shifted ")
    by, observations = json.loads(result.attrs["by"]), result["observations"].dataset
    scope = f"in each group of {' and '.join(by)}" if by else "as one sample"
    if flags.participant:
        scope = f"in a hierarchical model over {flags.participant}" + (
            f", with the effects {'; '.join(flags.effect)}" if flags.effect else ""
        )
    sentences = [
        f"The {title} distribution was fitted to {flags.column} {scope}, "
        "following Cousineau & Hélie (2013), with the priors above."
    ]
    sentences += [
        _METHODS[method].format_map(each["posterior"].sizes if method == "nuts" else {})
        for method, each in results.items()
    ]
    allowed = {
        "right": "right censoring",
        "left": "left censoring",
        "interval_end": "interval censoring",
        "low": "trimming",
        "floor": "uniform contaminants",
    }
    if found := [words for name, words in allowed.items() if name in observations]:
        sentences.append(f"The likelihood allows for {', '.join(found)}.")
    if "resolution" in observations:
        steps = ", ".join(
            f"{step:g}" for step in pd.Series(observations["resolution"].values).dropna().unique()[:3]
        )
        tied = int(np.sum(np.asarray(result["diagnostics"].dataset.get("resolution", 0)) > 0))
        sentences.append(
            f"Times were treated as rounded to {steps}"
            + (f" in the {tied:,} group(s) whose minimum was tied." if tied else ".")
        )
    versions = ", ".join(
        f"{name} {metadata.version(name)}" for name in ("shiftfit", "PyMC", "PyTensor", "nutpie", "ArviZ")
    )
    return " ".join([*sentences, f"Software: {versions}. The random seed was {flags.seed}."])
