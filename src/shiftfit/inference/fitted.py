"""What a method returns for a batch of groups, before it is labelled."""

from dataclasses import dataclass, field, fields

import numpy as np

Arrays = dict[str, np.ndarray]


@dataclass
class Fitted:
    """The first axis of every array is the group."""

    diagnostics: Arrays  # status, reason, and what else the method knows of each group
    posterior: Arrays = field(default_factory=dict)  # (group, chain, draw, ...)
    estimates: Arrays = field(default_factory=dict)  # (group, statistic, ...)
    sample_stats: Arrays = field(default_factory=dict)  # (group, chain, draw)

    @classmethod
    def invalid(cls, reasons: np.ndarray | list[str]) -> "Fitted":
        return cls(
            {
                "status": np.full(len(reasons), "invalid", dtype=object),
                "reason": np.array(reasons, dtype=object),
            }
        )

    def put(self, groups: np.ndarray | slice, part: "Fitted") -> None:
        """Fill in some groups. What a group never receives stays NaN, or 0 where there is no NaN."""
        count = len(self.diagnostics["status"])
        for each in fields(self):
            whole = getattr(self, each.name)
            for name, array in getattr(part, each.name).items():
                if name not in whole:
                    blank = {"f": np.nan, "O": ""}.get(array.dtype.kind, 0)
                    whole[name] = np.full((count, *array.shape[1:]), blank, array.dtype)
                whole[name][groups] = array
