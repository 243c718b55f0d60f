"""The report's tables, as the rows of text that its template lays out."""

import argparse
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.fitting.modes import NO_THRESHOLD
from shiftfit.messages import in_figures
from shiftfit.results.quantities import one_sided_names
from shiftfit.results.reader import Result
from shiftfit.results.summary import interval_names

MOST_ROWS = 5000  # which a browser still scrolls smoothly


def needs_a_look(groups: pd.DataFrame) -> np.ndarray:
    return ~groups["reason"].isin(["", NO_THRESHOLD]).to_numpy()


def _estimates(rows: pd.DataFrame, ci_prob: float, is_one_sided: bool = False) -> dict[str, list[str]]:
    columns = {"mode": list(map(in_figures, rows["map"]))} if "map" in rows and "lower" not in rows else {}
    ends = one_sided_names(ci_prob) if is_one_sided else interval_names(ci_prob)
    for name, parts in (("mode", ["map", "lower", "upper"]), ("median", ["median", *ends])):
        if parts[1] in rows:
            title = f"{name} [{100 * ci_prob:g}% {'one-sided bound' if is_one_sided else 'interval'}]"
            columns[title] = [_with_bounds(*row) for row in rows[parts].values]
    return columns


def _with_bounds(estimate: float, low: float, high: float) -> str:
    middle, first, last = map(in_figures, (estimate, low, high))
    if np.isnan(estimate):  # where nothing has failed, there are bounds all the same
        return "–" if np.isnan(low) else f"at least {first}" if low else f"at most {last}"
    return f"{middle} (fixed)" if low == high else f"{middle} [{first}, {last}]"


def of_answers(rows: pd.DataFrame, flags: argparse.Namespace) -> dict[str, Any]:
    shown = rows.head(MOST_ROWS)
    columns = _estimates(shown, flags.ci_prob, flags.bounds == "lower")
    labels = shown.index.to_frame(index=False)
    labels.iloc[:, -1] = np.where(shown["meaning"] != "", shown["meaning"], labels.iloc[:, -1])
    listed = [(label, texts, False) for label, *texts in zip(labels.values, *columns.values(), strict=True)]
    return dict(labels=list(labels), blocks=[("", list(columns))], rows=listed, more=len(rows) - len(listed))


def by_group(summary: pd.DataFrame, result: Result, ci_prob: float) -> dict[str, Any]:
    names, sizes = list(summary.index.unique(-1)), result.diagnostics["n"]
    shown = summary.head(MOST_ROWS * len(names))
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


def by_parameter(rows: pd.DataFrame, result: Result, ci_prob: float) -> dict[str, Any]:
    columns = _estimates(rows.head(MOST_ROWS), ci_prob)
    labels = [result.axis_label(name) for name in rows.index]
    labels = [
        f"{label} ({words})" if words and words not in label else label
        for label, words in zip(labels, rows["meaning"], strict=True)
    ]
    named = zip(labels, *columns.values(), strict=False)
    listed = [([name], texts, False) for name, *texts in named]
    return dict(labels=["parameter"], blocks=[("", list(columns))], rows=listed, more=len(rows) - len(listed))
