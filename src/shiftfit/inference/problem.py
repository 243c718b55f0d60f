"""The plain arrays that compiled searches work on."""

from typing import NamedTuple

import numpy as np

PARAMETER = np.dtype(
    [
        # From the model. For a shift, low, high and start are gaps below the anchor.
        ("low", "f8"),
        ("high", "f8"),
        ("start", "f8"),
        ("anchor", "f8"),  # the smallest value, or NaN for a parameter that is not a shift
        ("spread", "f8"),
        ("bounded", "?"),  # a shift that must stay below its anchor
        ("positive", "?"),  # a parameter of the family that cannot be 0
        ("clearance", "f8"),  # the gap at the top of a shift's prior: negative if that passes the anchor
        ("cutoff", "f8"),  # values up to this are left out
        # The coordinate that it is searched in.
        ("kind", "i8"),
        ("origin", "f8"),
        ("floor", "f8"),
        ("ceiling", "f8"),
        ("unit", "f8"),
        # The state of the search.
        ("x", "f8"),
        ("previous", "f8"),
        ("slope", "f8"),
        ("step", "f8"),
        ("tangent", "f8"),  # how its best value moves with the profile's axis
        ("rate", "f8"),  # d parameter / d x
        ("held", "?"),
        ("active", "?"),  # neither held nor pressed against a limit
    ],
    align=True,
)


class Problem(NamedTuple):
    """Groups of equal size, one a row."""

    work: np.ndarray
    ends: np.ndarray
    parameters: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Problem":
        return Problem(self.work[rows], self.ends, self.parameters[rows])
