"""One self-contained page of what was read, fitted and found."""

import argparse
import base64
from collections.abc import Sequence
from importlib import metadata, resources
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shiftfit.cli import attention, outputs, screen
from shiftfit.fitting.modes import NO_THRESHOLD
from shiftfit.messages import in_figures
from shiftfit.results.quantities import one_sided_names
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
_ALLOWED_FOR |= {"low": "trimming", "floor": "uniform contaminants", "entry": "delayed entry"}
_METHODS = {
    "map": "Modes are the highest interior peak of the posterior.",
    "quadrature": "Posterior medians and equal-tailed intervals were computed by adaptive quadrature.",
    "nuts": "Posterior medians and equal-tailed intervals come from NUTS, with {chain} chains of {draw:,} draws.",
}
_OF_CAUSES = (
    "Each cause was fitted with the others' failures as suspensions. The system takes them as independent."
)
_OF_THRESHOLD = "A threshold was tested by its Bayes factor, and by the likelihood ratio."
_OF_INTERVALS = (
    "Their intervals are likelihood-ratio intervals.",
    "Their intervals come from Laplace's approximation along the shift.",
    "Their intervals come from a normal approximation.",
)


class Tables(NamedTuple):
    summary: pd.DataFrame
    answers: pd.DataFrame | None
    verdicts: pd.DataFrame | None  # on the threshold


def write(
    flags: argparse.Namespace, account: list[str], results: Any, numbers: Tables, plots: Any, advice: str
) -> None:
    import jinja2

    result, summary = results[-1], numbers.summary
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
        has_events=result.has_events,
        checked="check" in result.diagnostics,
        findings=attention.of_checks(results),
        advice=advice,
        statuses=attention.of_statuses(results, numbers.verdicts)[:_MOST_ROWS],
        most=_MOST_ROWS,
        tables=tables,
        weibull=_image(plots["weibull"]) if "weibull" in plots else None,
        answers=None if numbers.answers is None else _of_answers(numbers.answers, flags),
        verdicts=[]
        if numbers.verdicts is None
        else list(zip(attention.group_names(result), numbers.verdicts["reason"], strict=True))[:_MOST_ROWS],
        figures=[(caption, _image(plots[name])) for name, caption in _CAPTIONS.items() if name in plots],
        methods=_methods(flags, results, numbers.verdicts is not None),
    )
    outputs.write(flags.report, page.encode())


def needs_a_look(groups: pd.DataFrame) -> np.ndarray:
    return ~groups["reason"].isin(["", NO_THRESHOLD]).to_numpy()


def _estimates(rows: pd.DataFrame, ci_prob: float) -> dict[str, list[str]]:
    columns = {"mode": list(map(in_figures, rows["map"]))} if "map" in rows and "lower" not in rows else {}
    is_one_sided = one_sided_names(ci_prob)[0] in rows or rows.attrs.get("one_sided")
    ends = one_sided_names(ci_prob) if is_one_sided else interval_names(ci_prob)
    for name, parts in (("mode", ["map", "lower", "upper"]), ("median", ["median", *ends])):
        if parts[1] in rows:
            title = f"{name} [{100 * ci_prob:g}% {'one-sided bound' if is_one_sided else 'interval'}]"
            columns[title] = [_with_bounds(*row) for row in rows[parts].values]
    return columns


def _with_bounds(estimate: float, low: float, high: float) -> str:
    if np.isnan(estimate):  # where nothing has failed, there are bounds all the same
        return (
            "–" if np.isnan(low) else f"at least {in_figures(low)}" if low else f"at most {in_figures(high)}"
        )
    return (
        f"{in_figures(estimate)} (fixed)"
        if low == high
        else "{} [{}, {}]".format(*map(in_figures, (estimate, low, high)))
    )


def _of_answers(rows: pd.DataFrame, flags: argparse.Namespace) -> dict[str, Any]:
    shown = rows.head(_MOST_ROWS)
    shown.attrs["one_sided"] = flags.bounds == "lower"
    columns, labels = (
        _estimates(shown, flags.ci_prob),
        shown.index.to_frame(index=False),
    )
    labels.iloc[:, -1] = np.where(shown["meaning"] != "", shown["meaning"], labels.iloc[:, -1])
    listed = [(label, texts, False) for label, *texts in zip(labels.values, *columns.values(), strict=True)]
    return dict(labels=list(labels), blocks=[("", list(columns))], rows=listed, more=len(rows) - len(listed))


def _by_group(summary: pd.DataFrame, result: Result, ci_prob: float) -> dict[str, Any]:
    names, sizes = list(summary.index.unique(-1)), result.diagnostics["n"]
    shown = summary.head(_MOST_ROWS * len(names))
    groups = shown.iloc[:: len(names)]
    blocks = {result.axis_label(name): _estimates(shown.xs(name, level=-1), ci_prob) for name in names}
    flagged = [row[(row != "ok") & (row != "")] for row in groups.filter(regex="status|check").values]
    statuses = [", ".join(dict.fromkeys(row)) or "ok" for row in flagged]
    labels = [(*label[:-1], status) for label, status in zip(groups.index, statuses, strict=True)]
    counts = {"n": sizes} | ({"events": result.tally["n_events"]} if result.tally else {})
    numbers = zip(
        *(map("{:,}".format, each) for each in counts.values()),
        *(texts for block in blocks.values() for texts in block.values()),
        strict=False,
    )
    return {
        "labels": [*result.by, "status and check"],
        "blocks": [("", list(counts)), *((name, list(block)) for name, block in blocks.items())],
        "rows": list(zip(labels, numbers, needs_a_look(groups), strict=True)),
        "more": len(sizes) - len(groups),
    }


def _by_parameter(rows: pd.DataFrame, result: Result, ci_prob: float) -> dict[str, Any]:
    columns = _estimates(rows.head(_MOST_ROWS), ci_prob)
    labels = [result.axis_label(name) for name in rows.index]
    labels = [
        f"{label} ({words})" if words and words not in label else label
        for label, words in zip(labels, rows["meaning"], strict=True)
    ]
    named = zip(labels, *columns.values(), strict=False)
    listed = [([name], texts, False) for name, *texts in named]
    return dict(labels=["parameter"], blocks=[("", list(columns))], rows=listed, more=len(rows) - len(listed))


def _image(plots: Any) -> dict[str, Any]:
    data = base64.b64encode(outputs.png(plots, dpi=130, metadata={"Software": None})).decode()
    return {"data": data, "width": round(96 * plots.get_viz("figure").get_figwidth())}  # in CSS pixels


def _methods(flags: argparse.Namespace, results: Sequence[Result], tested: bool) -> str:
    result, observations = results[-1], results[-1].observations
    scope = f"in each group of {' and '.join(result.by)}" if result.by else "as one sample"
    if result.has_effects:
        effects = f", with the effects {'; '.join(flags.effect)}" if flags.effect else ""
        scope = (
            f"in a hierarchical model over {flags.participant}" if flags.participant else "in a regression"
        )
        scope += effects
    preset = f" (preset {flags.preset})" if flags.preset else ""
    following = f"following Cousineau & Hélie (2013), with the priors above{preset}"
    sentences = [
        f"The {result.family.IN_WORDS} distribution was fitted to {flags.column} {scope}, {following}."
    ]
    sentences += [_METHODS[each.attrs["method"]].format_map(each.draws.sizes) for each in results]
    for region in filter(None, (each.part("region") for each in results)):
        is_normal = region["score"].shape[-1] == 2
        sentences.append(_OF_INTERVALS[2 if is_normal else int(region["by_mass"].any())])
    sentences += [_OF_CAUSES] * bool(result.cause) + [_OF_THRESHOLD] * tested
    if "check" in result.diagnostics and result.has_events:
        sentences.append(
            "The fit was checked with the Anderson-Darling statistic, overall and at the leading edge."
        )
    if allowed := [words for name, words in _ALLOWED_FOR.items() if name in observations]:
        sentences.append(f"The likelihood allows for {', '.join(allowed)}.")
    if "resolution" in observations:
        steps = ", ".join(f"{step:g}" for step in [*filter(None, pd.unique(observations["resolution"]))][:3])
        where = " where a minimum was tied" if result.step_was_found else ""
        sentences.append(f"Times were treated as rounded to {steps}{where}.")
    names = "shiftfit", "PyMC", "PyTensor", "nutpie", "ArviZ"
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    return " ".join([*sentences, f"Software: {versions}. The random seed was {flags.seed}."])
