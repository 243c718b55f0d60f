"""The checks of groups whose values share their parameters: one for a table and for a model with one cell."""

from typing import Any, NamedTuple

import numpy as np

from shiftfit import graphs
from shiftfit.checking import distance, findings, prior_tails
from shiftfit.checking.findings import Findings
from shiftfit.data import outlying
from shiftfit.data.groups import Groups, is_exact
from shiftfit.declarations.presets import Preset
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.families import Family
from shiftfit.fitting import reference, strays
from shiftfit.fitting.solving import Run
from shiftfit.results.fitted_laws import of_each_value
from shiftfit.results.writer import Arrays

# Samples of the family itself pass these at most about once in 100 times. docs/checks.md has the rates.
_MISFIT, _MISFIT_AT_EDGE = 1.6, 0.55
# Priors fight the data when the two together have given up this much log density, and more for each fixed value. The
# priors' part counts twice, as a truth seldom lies as far out as they allow. The data's own part must matter.
_CONFLICT, _FOR_EACH_FIXED, _OF_PRIORS, _MATTERS = 2.9, 0.8, 2.0, 0.6
CHECKING = "Checking the fit."


class Fit(NamedTuple):
    """What is judged. Arrays have an entry for each group."""

    likelihood: Likelihood
    stated: Groups
    groups: Groups  # the same, with any step that was found and the range of any contaminants
    fitted: np.ndarray
    contaminated: np.ndarray
    mode: Arrays | None  # None where the priors are too wide to fight anything
    at_minimum: np.ndarray


def judge(fit: Fit, preset: Preset, run: Run, wide: Arrays | None = None) -> Findings:
    """`wide` is the reference fit, if that is at hand."""
    family, groups, found = fit.likelihood.law.family, fit.groups, Findings(len(fit.groups))
    wide = wide or reference.fit(fit.stated, family.NAME, run, fit.fitted, fit.contaminated)

    sentences = misfits(family, groups, wide, preset)
    plain, is_misfit = fit.fitted & ~fit.contaminated, np.isin(np.arange(len(groups)), list(sentences))
    can_be_held_down = plain & graphs.is_random(fit.likelihood.law.shift)
    odd = strays.find(fit.stated, family.NAME, run, can_be_held_down, plain & is_misfit, whole=wide)
    early = groups.where(odd.holding_down)
    for group, positions in early.items():
        found.early_values[group] = groups.counts[positions].sum()
        sentence = findings.of_early_values(family, groups, positions, odd.shift[:, group], preset)
        found.add(group, findings.EARLY_VALUES, sentence)
    if early:  # they distort the fit, which is no fault of the family's
        without = {
            name: np.where(groups.any(odd.holding_down), each, np.nan) for name, each in odd.without.items()
        }
        sentences = {group: sentence for group, sentence in sentences.items() if group not in early}
        sentences |= misfits(family, groups.keeping(~odd.early & ~odd.late), without, preset)
    for group, sentence in sentences.items():
        found.add(group, findings.MISFIT, sentence)
    for group, positions in groups.where(odd.late & groups.spread(is_misfit)).items():
        found.add(group, findings.MISFIT, findings.of_late_values(groups, positions, preset))

    if fit.mode is not None:
        fixed = sum(not graphs.is_random(each) for each in fit.likelihood.roles.values())
        # Nearing the pole gains likelihood at the smallest value, whatever the truth.
        but_minimum = fit.at_minimum | (wide.get("alpha", 0.0) > fit.mode.get("alpha", 0.0))
        theirs, own = (log_likelihood(family, groups, each, but_minimum) for each in (wide, fit.mode))
        gain, strain = theirs - own, prior_tails.strain(fit.likelihood, fit.mode)
        fights = gain + _OF_PRIORS * strain > _CONFLICT + _FOR_EACH_FIXED * fixed
        for group in np.flatnonzero(fights & (gain > _MATTERS)).tolist():
            values = {name: wide[name][group] for name in family.LABELS}
            found.add(group, findings.PRIOR_CONFLICT, findings.of_conflict(gain[group], values, fixed > 0))
    return found


def misfits(family: Family, groups: Groups, parameters: Arrays, preset: Preset) -> dict[int, str]:
    distances = distance.measure(family.NAME, groups, parameters)
    enough = groups.events >= outlying.FEWEST
    at_edge = distances.at_edge > _MISFIT_AT_EDGE
    misfit = np.flatnonzero(enough & (at_edge | (distances.overall > _MISFIT))).tolist()
    return {
        group: findings.of_misfit(family, distances, group, bool(at_edge[group]), preset) for group in misfit
    }


def log_likelihood(
    family: Family, groups: Groups, parameters: Arrays, but_minimum: Any = False
) -> np.ndarray:
    """Of each group. A mode that is `at_minimum` was fitted without that value, whose density is infinite."""
    smallest = groups.reduce(np.minimum, groups.rounded_limits)
    on_minimum = np.zeros(len(groups.rows), bool)
    if family.BOUNDED:
        plain = parameters.get("contaminants", 0.0) == 0
        # In a corner the density at the shift is its limit from above.
        below = np.minimum(parameters["alpha"], np.nextafter(smallest, -np.inf))
        parameters = parameters | {"alpha": np.where(plain, below, parameters["alpha"])}
        if np.any(but_minimum):
            on_minimum = groups.spread(but_minimum & plain) & (
                groups.columns["value"] == groups.spread(smallest)
            )
    terms = of_each_value(family.NAME, "log_likelihood", groups, parameters)
    totals = groups.total(np.where(on_minimum & is_exact(groups.columns), 0.0, terms))
    return np.where(groups.sizes > 0, totals, np.nan)
