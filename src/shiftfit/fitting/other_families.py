"""Where a family misfits: which of the others fits the same values better."""

from typing import NamedTuple

import numpy as np

from shiftfit import families, graphs
from shiftfit.checking import findings
from shiftfit.data.groups import Groups
from shiftfit.declarations import presets
from shiftfit.fitting import judging, reference
from shiftfit.fitting.solving import Run
from shiftfit.results.reader import Result

_MOST_GROUPS, _MOST_VALUES = 60, 50_000  # tried, which keeps this to a second or so
_FEWEST_IN_A_CELL = 30  # in a hierarchy with smaller cells, each person's trials are tried together
_FINE_STEP = 0.05  # of the sd: rounding to less decides nothing, and would take long to compile
_CLEARLY = 2.0  # in log likelihood


class Better(NamedTuple):
    family: families.Family
    gain: float  # in log likelihood, each at its mode under wide priors
    tried: int  # groups
    misfits: int  # among those, under that family


@graphs.in_double_precision()
def best(result: Result) -> Better | None:
    """None if no other is clearly better. Lives are not offered a family that allows negative ones."""
    (groups, contaminated), preset = _misfit_groups(result), presets.get(result.attrs.get("preset"))
    candidates = [each for each in map(families.get, families.names()) if each.BOUNDED or preset.strays]
    modes = {
        each: reference.fit(groups, each.NAME, Run(), True, contaminated)
        for each in {result.family, *candidates}
    }
    logs = {family: judging.log_likelihood(family, groups, mode) for family, mode in modes.items()}
    usable = np.isfinite(list(logs.values())).all(axis=0)
    gains = {family: (each - logs[result.family])[usable].sum() for family, each in logs.items()}
    if gains[family := max(gains, key=gains.__getitem__)] < _CLEARLY:
        return None
    return Better(
        family, gains[family], int(usable.sum()), len(judging.misfits(family, groups, modes[family], preset))
    )


def _misfit_groups(result: Result) -> tuple[Groups, np.ndarray]:
    codes, columns = result.cell_index, dict(result.observations)
    if result.participants is not None and np.median(np.bincount(codes)) < _FEWEST_IN_A_CELL:
        codes = result.participants.values.astype(int)
    groups = Groups.of("", columns, codes, len(result.diagnostics["check"]))
    chosen = np.broadcast_to(result.diagnostics["check"] == findings.MISFIT, len(groups)) & (groups.sizes > 1)
    before = np.cumsum(chosen * groups.sizes) - groups.sizes
    chosen = chosen & (np.cumsum(chosen) <= _MOST_GROUPS) & (before < _MOST_VALUES)
    shares = result.parameters.get("contaminants", np.zeros((1, 1, 1)))[0, 0]
    groups, contaminated = (
        groups.subset(chosen),
        (shares[chosen] if result.by and shares.any() else shares[:1]) > 0,
    )
    if (step := np.max(groups.columns.get("resolution", 0.0))) < _FINE_STEP * groups.columns["value"].std():
        step = 0.0
    if not step or result.step_was_found:
        groups = groups.adding(resolution=np.full(len(groups.rows), step))
    return groups, contaminated
