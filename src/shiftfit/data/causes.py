"""Competing causes of failure. Each is fitted to every unit, with the failures of the others as suspensions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shiftfit.data import codes, tables
from shiftfit.data.groups import Groups
from shiftfit.data.labels import storable

MOST_CAUSES = 100  # more is a column of free text
_NO_CAUSE = {"", "-", "0", "0.0", "none", "na", "n/a", "nan", "null", "no failure", "not failed", "ok"}
_DOUBTFUL = {"s", "right", "rc"}
_NONE_YET = "none yet"  # the one cause of a group in which nothing has failed


def with_events(causes: pd.Series, given: Mapping[str, Any]) -> dict[str, Any]:
    """Unless the options say which units failed, those did that have a cause."""
    if given["within"] is not None:
        raise ValueError(
            "cause cannot go with within. For units that were watched from some age on, use entry."
        )
    if given["censored"] is not None or given["event"] is not None:
        return dict(given)
    numbers, labels = pd.factorize(causes)
    words = list(map(codes.plain, labels))
    for label, word in zip(labels, words, strict=True):
        if str(label).strip().lower() in _DOUBTFUL or (word == "c" and "b" not in words):
            raise ValueError(
                f'"{label}" in "{causes.name}" could be a cause or a suspension. Say which units failed, as with '
                f"--censored {causes.name}={label} or --event, or in Python with censored= or event=."
            )
    has_failed = [
        not (word in _NO_CAUSE or (codes.KINDS.get(word) == "right" and word[2:])) for word in words
    ]
    return dict(given) | {"event": np.array([*has_failed, False])[numbers]}


def by_cause(groups: Groups, causes: pd.Series) -> Groups:
    """Each group once for each cause that occurs in it. `causes` has every row of the table."""
    name, columns = str(causes.name), groups.columns
    if np.any(columns.get("left", 0)) or np.any(columns.get("interval_end", -np.inf) > columns["value"]):
        raise ValueError(
            "cause needs the time of each failure. Within an interval, causes cannot be fitted apart."
        )
    failed, of_value = groups.limits < np.inf, np.full(len(groups.rows), -1)
    own = causes.iloc[groups.rows[failed]]
    for row in own.index[own.isna() | (own.astype(str).str.strip() == "")][:1]:
        raise ValueError(
            f'The failure in row {row} has nothing in "{name}". Give it a cause, such as "unknown".'
        )
    of_value[failed], distinct = tables.factorize(own) if len(own) else (-1, [])
    if len(distinct) > MOST_CAUSES:
        raise ValueError(f'"{name}" has {len(distinct):,} causes, and the limit is {MOST_CAUSES}.')
    occurs = np.zeros((len(groups), len(distinct) + 1), bool)
    occurs[groups.spread(np.arange(len(groups)))[failed], of_value[failed]] = True
    occurs[:, -1] = ~occurs.any(axis=1)
    group, cause = np.nonzero(occurs)
    sizes = groups.sizes[group]
    if sizes.sum() > tables.MOST_ROWS:
        raise ValueError(f"Rows times causes is {sizes.sum():,}, and the limit is {tables.MOST_ROWS:,}.")
    positions = np.arange(sizes.sum()) + np.repeat(groups.edges[group] - sizes.cumsum() + sizes, sizes)
    stacked = {
        key: column[positions] for key, column in columns.items() if key not in ("left", "interval_end")
    }
    stacked["right"] = (of_value[positions] != np.repeat(cause, sizes)).astype(float)
    labels = {key: each[group] for key, each in groups.labels.items()}
    labels[name] = storable([*distinct, *[_NONE_YET] * bool(occurs[:, -1].any())])[cause]
    is_first = np.diff(group, prepend=-1) > 0  # so that a row which was left out is counted once
    left_out = {why: each[group] * is_first for why, each in groups.left_out.items()}
    return replace(
        groups, columns=stacked, sizes=sizes, rows=groups.rows[positions], labels=labels, left_out=left_out
    )
