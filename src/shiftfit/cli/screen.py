"""Printing results."""

import pandas as pd

_MOST_ROWS, _MOST_REASONS = 60, 6
_DETAILS = ["reason", "error", "mcse_mean", "ess_tail", "divergences", "log_evidence"]


def show_table(table: pd.DataFrame, digits: str = "{:.5g}") -> None:
    shown = table.drop(columns=_DETAILS, errors="ignore").head(_MOST_ROWS)
    print(printable(shown.to_string(float_format=digits.format, na_rep="-")))
    if len(table) > len(shown):
        print(f"... and {len(table) - len(shown):,} more rows, which --out writes to a file.")


def show_reasons(reasons: pd.Series) -> None:
    """One line for each distinct reason, from a column that is indexed by the groups and one level more."""
    grouped = reasons.index.nlevels > 1
    reasons = reasons[reasons != ""]
    found = [
        (reason, some.index.droplevel(-1).unique() if grouped else [])
        for reason, some in reasons.groupby(reasons.values)
    ]
    for reason, groups in sorted(found, key=lambda each: -len(each[1]))[:_MOST_REASONS]:
        named = "; ".join(
            ", ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in groups[:3]
        )
        where = f"{len(groups):,} groups, such as {named}" if len(groups) > 3 else f"Group {named}"
        print(printable(f"\n{where}: {reason}" if grouped else f"\n{reason}"))
    if len(found) > _MOST_REASONS:
        print(f"... and {len(found) - _MOST_REASONS:,} more reasons, which --out writes to a file.")


def printable(text: str) -> str:
    """Without the escape character, by which a label could take over the terminal."""
    return text.replace("\x1b", "\\x1b")
