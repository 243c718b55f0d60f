"""Printing results."""

import pandas as pd

from shiftfit.results.reader import Result

_MOST_ROWS, _MOST_REASONS = 60, 6  # about a screenful
_DETAILS = ["reason", "error", "mcse_mean", "ess_tail", "divergences", "log_evidence"]


def show_table(table: pd.DataFrame, digits: str = "{:.5g}") -> None:
    shown = table.drop(columns=_DETAILS, errors="ignore").head(_MOST_ROWS)
    print(printable(shown.to_string(float_format=digits.format, na_rep="-")))
    if len(table) > len(shown):
        print(f"... and {len(table) - len(shown):,} more rows, which --out writes to a file.")


def population_rows(summary: pd.DataFrame, result: Result) -> pd.DataFrame:
    """For a hierarchical model, the rows that are not about one person. Otherwise all."""
    personal = [name for name, array in result.draws.items() if result.participant_dim in array.dims]
    return summary[[name.partition("[")[0] not in personal for name in summary.index.get_level_values(-1)]]


def groups_by_reason(reasons: pd.Series) -> list[tuple[str, list[str]]]:
    """The commonest first, from a column that is indexed by the groups and one level more."""
    groups: dict[str, dict[str, None]] = {}
    for label, reason in reasons[reasons != ""].items():
        group = ", ".join(map(str, label[:-1])) if isinstance(label, tuple) else ""
        groups.setdefault(reason, {})[group] = None
    return sorted(((reason, list(names)) for reason, names in groups.items()), key=lambda each: -len(each[1]))


def show_reasons(reasons: pd.Series) -> None:
    distinct = groups_by_reason(reasons)
    for reason, groups in distinct[:_MOST_REASONS]:
        named = "; ".join(groups[:3])
        where = f"{len(groups):,} groups, such as {named}" if len(groups) > 3 else f"Group {named}"
        print(printable(f"\n{where}: {reason}" if named else f"\n{reason}"))
    if len(distinct) > _MOST_REASONS:
        print(f"... and {len(distinct) - _MOST_REASONS:,} more reasons, which --out writes to a file.")


def printable(text: str) -> str:
    """Without the escape character, by which a label could take over the terminal."""
    return text.replace("\x1b", "\\x1b")
