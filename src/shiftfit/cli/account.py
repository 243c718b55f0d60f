"""The rows that a command fits, with an account of every row that it read."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


@dataclass
class Trials:
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    options: dict[str, Any] = field(default_factory=dict)  # of `fit`
    read: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    tally: str = ""  # of events and censored units, once they are fitted
    # A column that was read as durations (True), and one that was read as numbers.
    written_as_durations: dict[bool, str] = field(default_factory=dict)

    def leave_out(self, where: Any, why: str) -> None:
        self.left_out[why] += int(np.sum(where))
        self.frame = self.frame[~np.asarray(where)]

    def leave_out_by_cause(self, causes: pd.Series) -> None:
        """`causes` has one for each row that goes."""
        self.left_out.update(causes.tolist())
        self.frame = self.frame.drop(causes.index)

    def note(self, text: str) -> None:
        if text and text not in self.notes:
            self.notes.append(text)

    def account(self) -> list[str]:
        times, left_out = self.frame[self.options["column"]], +self.left_out
        lines = [f"Read {self.read:,} rows, used {len(times):,} and left out {left_out.total():,}."]
        lines += [f"  {count:,} {why}" for why, count in left_out.items()]
        middle = f" median {times.median():g}," * (not self.options["counts"])
        spread = f"{times.name}: minimum {times.min():g},{middle} maximum {times.max():g}."
        return lines + list(filter(None, [self.tally, *self.notes[:10], spread * (len(times) > 0)]))
