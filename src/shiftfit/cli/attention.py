"""What needs a look in a run's results: what the checks found, and any status that is not plain."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shiftfit.checking import findings
from shiftfit.fitting import other_families, threshold
from shiftfit.fitting.modes import NO_THRESHOLD
from shiftfit.messages import in_words
from shiftfit.results.reader import Result

_STILL_NONE = (
    "The test finds a threshold, but too narrowly for this cautious fit, which has none. "
    f'To fit one, add --prior "alpha={threshold.ANYWHERE}".'
)


class Notice(NamedTuple):
    title: str  # a check's label, or empty for a status
    entries: list[tuple[str, str]]  # each group's label, and its sentences


def group_names(result: Result) -> list[str]:
    return in_words(result.group_labels) if result.by else [""]


def of_checks(results: Sequence[Result]) -> list[Notice]:
    """A mode and a posterior mostly find the same, so the last result that finds something speaks."""
    found: dict[int, tuple[str, str]] = {}
    for diagnostics in (result.diagnostics for result in results if "finding" in result.diagnostics):
        for group in np.flatnonzero(diagnostics["finding"] != "").tolist():
            found[group] = diagnostics["check"][group], diagnostics["finding"][group]
    names, ordered = group_names(results[-1]), sorted(found.items())
    by_label = {
        label: [(names[g], text) for g, (check, text) in ordered if check == label]
        for label in findings.LABELS
    }
    return [Notice(label, entries) for label, entries in by_label.items() if entries]


def of_statuses(results: Sequence[Result], verdicts: Any = None) -> list[Notice]:
    """One for each reason, the commonest first. Any `verdicts` on the threshold say more than a shift of 0 does."""
    groups, names = dict[str, dict[str, str]](), group_names(results[-1])
    for result in results:
        reasons = result.diagnostics["reason"]
        said = result.diagnostics.get("finding", np.full(len(reasons), ""))
        for group in np.flatnonzero(reasons != said):
            reason = reasons[group].removeprefix(said[group]).strip()
            if verdicts is not None and reason == NO_THRESHOLD:
                if verdicts["verdict"].iloc[group] != threshold.THRESHOLD:
                    continue
                reason = _STILL_NONE
            groups.setdefault(reason, {})[names[group]] = reason
    return sorted((Notice("", list(each.items())) for each in groups.values()), key=lambda n: -len(n.entries))


def better_family(result: Result) -> str:
    """A sentence if the family misfits."""
    if findings.MISFIT not in result.diagnostics.get("check", ()) or not result.parameters:
        return ""
    if (better := other_families.best(result)) is None:
        return "No other family fits these values clearly better."
    several = better.tried > 1
    where = f", over {better.tried} of the groups that misfit" * several
    left = f"It still misfits {better.misfits} of them." if several else "It misfits too."
    gain = f"its log likelihood is {better.gain:,.0f} higher{where}"
    verdict = left if better.misfits else "It passes the check."
    return f"The {better.family.IN_WORDS} fits better: {gain}. {verdict} Try --family {better.family.NAME}."
