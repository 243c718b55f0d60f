"""Printing results."""

import pandas as pd

from shiftfit.cli.attention import Notice
from shiftfit.results.reader import Result

_MOST_ROWS, _MOST_NOTICES, _MOST_NAMED = 60, 6, 3  # about a screenful
_DETAILS = ["reason", "error", "mcse_mean", "ess_tail", "divergences", "log_evidence", "log_likelihood"]
_BESIDE_AN_INTERVAL = ["se", "mean", "sd"]  # a mode's, which leaves no room for these
_OF_GROUPS = ["n_events", "n_right", "n_left", "n_interval"]  # which the account gives for a single sample


def show_table(table: pd.DataFrame, digits: str = "{:.5g}") -> None:
    hidden = _DETAILS + _BESIDE_AN_INTERVAL * ("lower" in table) + _OF_GROUPS * (table.index.nlevels == 1)
    hidden += ["meaning"] * (not table.get("meaning", pd.Series()).any())
    shown = table.drop(columns=hidden, errors="ignore").head(_MOST_ROWS)
    print(printable(shown.to_string(float_format=digits.format, na_rep="-")))
    if len(table) > len(shown):
        print(f"... and {len(table) - len(shown):,} more rows, which --out writes to a file.")


def show_answers(table: pd.DataFrame, bounds: str, ci_prob: float) -> None:
    print(f"\nAnswers, with {100 * ci_prob:g}% {'one' if bounds == 'lower' else 'two'}-sided bounds:")
    show_table(table)


def show_verdicts(table: pd.DataFrame) -> None:
    if len(table) == 1:
        print(f"\n{table['reason'].iloc[0]}")
    else:
        print("\nIs there a threshold?")
        show_table(table, "{:.3g}")


def population_rows(summary: pd.DataFrame, result: Result) -> pd.DataFrame:
    """For a hierarchical model, the rows that are not about one person. Otherwise all."""
    personal = [name for name, array in result.draws.items() if result.participant_dim in array.dims]
    return summary[[name.partition("[")[0] not in personal for name in summary.index.get_level_values(-1)]]


def show_notices(notices: list[Notice], subject: str = "") -> None:
    for title, entries in notices[:_MOST_NOTICES]:
        (first, text), count = entries[0], len(entries)
        named = first if title else "; ".join(name for name, _ in entries[:_MOST_NAMED])
        where = f"{count:,} groups, such as {named}" if count > (1 if title else _MOST_NAMED) else named
        heading = [subject, f"Check failed ({title})" * bool(title), where * bool(first)]
        print(printable("\n" + ": ".join(filter(None, [*heading, text]))))
    if len(notices) > _MOST_NOTICES:
        print(f"... and {len(notices) - _MOST_NOTICES:,} more reasons, which --out writes to a file.")


def printable(text: str) -> str:
    """Without the escape character, by which a label could take over the terminal."""
    return text.replace("\x1b", "\\x1b")
