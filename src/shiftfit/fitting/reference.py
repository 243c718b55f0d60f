"""What a family makes of some values by itself: its mode under the widest priors, which always exists."""

from typing import Any

import numpy as np

from shiftfit.data.groups import Groups
from shiftfit.declarations.priors import FromPriors
from shiftfit.fitting import solving
from shiftfit.results.writer import Arrays


def fit(
    groups: Groups, family: str, run: solving.Run, wanted: Any = True, contaminated: Any = False
) -> Arrays:
    """Each parameter for each group, NaN where it is not `wanted`. The groups have no step that was found."""
    columns = {name: column for name, column in groups.columns.items() if name not in ("floor", "ceiling")}
    plain, wanted = FromPriors.choose(family, None), wanted & np.ones(len(groups), bool)
    names = [*plain.priors, *["contaminants"] * bool(np.any(contaminated))]
    parameters = {name: np.where(wanted & (name == "contaminants"), 0.0, np.nan) for name in names}
    for declaration, applies in (
        (plain, np.logical_not(contaminated)),
        (plain.with_contaminants(), contaminated),
    ):
        if (members := wanted & applies).any():
            some = groups.with_columns(columns).subset(members)
            for name, values in solving.solve(some, declaration, run.for_modes()).at_mode().items():
                parameters[name][members] = values
    return parameters
