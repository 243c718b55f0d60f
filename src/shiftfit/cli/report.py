"""One self-contained page of what was read, fitted and found."""

import argparse
import base64
from collections.abc import Sequence
from importlib import metadata, resources
from typing import Any, NamedTuple

import pandas as pd

from shiftfit.cli import attention, outputs, screen
from shiftfit.cli.report_tables import MOST_ROWS, by_group, by_parameter, of_answers
from shiftfit.results.reader import Result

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
        tables = [by_group(summary, result, flags.ci_prob)]
    else:
        first = screen.population_rows(summary, result)
        parts = first, summary.drop(first.index)
        tables = [by_parameter(rows, result, flags.ci_prob) for rows in parts if len(rows)]
    verdicts = [] if numbers.verdicts is None else numbers.verdicts["reason"]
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
        statuses=attention.of_statuses(results, numbers.verdicts)[:MOST_ROWS],
        most=MOST_ROWS,
        tables=tables,
        weibull=_image(plots["weibull"]) if "weibull" in plots else None,
        answers=None if numbers.answers is None else of_answers(numbers.answers, flags),
        verdicts=list(zip(attention.group_names(result), verdicts, strict=False))[:MOST_ROWS],
        figures=[(caption, _image(plots[name])) for name, caption in _CAPTIONS.items() if name in plots],
        methods=_methods(flags, results, numbers.verdicts is not None),
    )
    outputs.write(flags.report, page.encode())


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
