"""How many units had their event and how many were censored, and in which way."""

from collections.abc import Mapping

import numpy as np

_WITHIN_EVENTS = {"n_left": "left-censored", "n_interval": "interval-censored"}


def count(columns: Mapping[str, np.ndarray], group: np.ndarray, groups: int) -> dict[str, np.ndarray]:
    """For each group. Its events include the left- and interval-censored, which are listed if there are any."""
    values = columns["value"]
    units, right, left = (
        np.broadcast_to(columns.get(name, usual), values.shape)
        for name, usual in (("count", 1.0), ("right", 0.0), ("left", 0.0))
    )
    kinds = {"n_events": right == 0, "n_right": right > 0, "n_left": left > 0}
    kinds["n_interval"] = columns.get("interval_end", values) > values
    return {
        name: np.bincount(group, units * where, groups).astype(int)
        for name, where in kinds.items()
        if where.any() or name not in _WITHIN_EVENTS
    }


def of_all(columns: Mapping[str, np.ndarray]) -> dict[str, int]:
    totals = count(columns, np.zeros(len(columns["value"]), int), 1)
    return {name: int(each[0]) for name, each in totals.items()}


def in_words(tally: Mapping[str, int], as_lives: bool) -> str:
    """Such as "94 failures (5 left-censored, 89 interval-censored) and 73 suspensions (right-censored)"."""
    events, running = tally["n_events"], tally["n_right"]
    kinds = [f"{tally[name]:,} {words}" for name, words in _WITHIN_EVENTS.items() if tally.get(name)]
    seen = counted(events, "failure" if as_lives else "event") + f" ({', '.join(kinds)})" * bool(kinds)
    if not as_lives:
        return f"{seen} and {running:,} right-censored"
    return f"{seen} and {counted(running, 'suspension')}" + " (right-censored)" * bool(running)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
