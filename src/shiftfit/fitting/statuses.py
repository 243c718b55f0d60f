"""Whether a method can be used, and whether its numbers can be trusted: the same for a table and a model."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm

from shiftfit.compiled import constraints
from shiftfit.compiled.objective import has_flat_priors
from shiftfit.data import ties
from shiftfit.data.groups import Groups
from shiftfit.distributions.bound import ROUNDING
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.results.reader import LOWER_BOUND
from shiftfit.results.writer import Arrays, Fitted

IMPROPER = "The posterior is improper: it does not fall away in every direction. Use proper priors."
_UNCHARTED = (
    'The search for the posterior\'s shape failed. Try sample with nuts_sampler="nutpie", or other priors.'
)
SEVERAL_PEAKS = "The posterior has separate peaks, which NUTS cannot weigh against each other."
_ONLY_BOUNDS = (
    "Nothing has failed yet, so life has a lower bound and no estimate. It rests on the shape that you gave."
)
_FROM_PRIORS = (
    "Nothing has failed yet, so the data only rule out short lives. The rest comes from the priors."
)
MOST_INTEGRATED = 4  # parameters, for which the lattice was made and checked
_LARGEST_R_HAT = 1.01  # the limit at which PyMC warns too
# In the sds within chains: a stuck one is this far from the rest, or moves this little.
_APART, _FROZEN = 3.0, 0.1
_SUNK, _SHARE_SUNK = 1e-9, 0.05  # so few sds from the minimum, no proper posterior has this share


def check_suits(model: pm.Model, size: int, method: str) -> None:
    if method == "quadrature" and size > MOST_INTEGRATED:
        raise ValueError(f'Quadrature takes up to {MOST_INTEGRATED} parameters, not {size}. Use "nuts".')
    # The likelihood levels off as the shift recedes, however far below its peak that is.
    if method != "map" and size > 2 and has_flat_priors(model):
        raise ValueError("With flat priors on every parameter the posterior is improper. Use proper priors.")


def invalid(reasons: Any) -> Fitted:
    status = np.full(len(reasons), "invalid", object)
    return {"diagnostics": {"status": status, "reason": np.array(reasons, object)}}


def uncharted(model: pm.Model, is_improper: bool) -> Fitted:
    if is_improper:
        return invalid([IMPROPER])
    reason = _UNCHARTED if constraints.are_all_limits(model) else constraints.ACROSS_VARIABLES
    return {"diagnostics": verdict(reason) | {"status": np.array(["failed"], object)}}


def verdict(complaint: str) -> Arrays:
    """Of one posterior."""
    status = "unreliable" if complaint else "ok"
    return {"status": np.array([status], object), "reason": np.array([complaint], object)}


def add_reason(diagnostics: Arrays, group: int, sentence: str, status: str | None = None) -> None:
    diagnostics["reason"][group] = f"{diagnostics['reason'][group]} {sentence}".strip()
    diagnostics["status"][group] = status or diagnostics["status"][group]


def note_no_events(diagnostics: Arrays, groups: np.ndarray, are_bounds: bool) -> None:
    for group in np.flatnonzero(groups & np.isin(diagnostics["status"], ["ok", "at_bound"])).tolist():
        if are_bounds:
            diagnostics["status"][group], diagnostics["reason"][group] = LOWER_BOUND, _ONLY_BOUNDS
        else:
            add_reason(diagnostics, group, _FROM_PRIORS)


def of_chains(variables: Mapping[str, np.ndarray], diverging: np.ndarray) -> Arrays:
    """The diagnostics of one group, from its draws as (chain, draw, ...)."""
    from arviz_stats.base import array_stats

    complaints = []
    if count := diverging.sum():
        remedy = "raise target_accept, or tighten the priors"
        complaints.append(f"{count} of {diverging.size} draws diverged: {remedy}.")
    if len(diverging) > 1:
        with np.errstate(all="ignore"):
            r_hats = [array_stats.rhat(each, chain_axis=0, draw_axis=1) for each in variables.values()]
            r_hat = np.max(list(map(np.max, r_hats)))
        if not r_hat <= _LARGEST_R_HAT:
            cause = _stuck(variables) or "so the chains disagree: take more draws."
            complaints.append(f"R-hat is {r_hat:.3f}, {cause}")
    return verdict(" ".join(complaints)) | {"divergences": np.array([count])}


def _stuck(variables: Mapping[str, np.ndarray]) -> str:
    """Which chains hardly move, or stay apart from the others."""
    for name, draws in variables.items():
        flat = draws.reshape(*draws.shape[:2], -1).astype(float)
        centres, widths = np.median(flat, axis=1), flat.std(axis=1)
        usual, middle = widths.max(axis=0), np.sort(centres, axis=0)[len(centres) // 2]
        is_frozen = widths < _FROZEN * np.median(widths, axis=0)
        is_apart = np.abs(centres - middle) > _APART * usual
        if len(stuck := np.flatnonzero((is_frozen | is_apart).any(axis=1))):
            which = f"chain {stuck[0]} is" if len(stuck) == 1 else f"chains {', '.join(map(str, stuck))} are"
            remedy = "More draws will not help. Look for a second peak, and give initvals or tighter priors."
            return f'as {which} stuck apart from the others in "{name}". {remedy}'
    return ""


def collapses(likelihood: Likelihood, by_shift: Groups, draws_of: Callable[[int], Any]) -> dict[int, str]:
    """A sentence for each shift whose draws have sunk onto a minimum at which exact values tie."""
    if not (likelihood.has_bounded_shift and likelihood.observation.resolution is None):
        return {}
    sentences, counts = {}, ties.count_at_minimum(by_shift)
    for group in np.flatnonzero(counts > 1).tolist():
        limits = by_shift.limits[by_shift.edges[group] : by_shift.edges[group + 1]]
        minimum, spread = limits.min(), limits[np.isfinite(limits)].std()
        if np.mean(minimum - draws_of(group) < _SUNK * spread + 4 * ROUNDING * abs(minimum)) > _SHARE_SUNK:
            sentences[group] = (
                f"The shift collapsed onto the minimum, {minimum:g}, where {counts[group]} values tie and make "
                "the posterior improper. Leave out resolution=0, or state the step that they were rounded to."
            )
    return sentences
