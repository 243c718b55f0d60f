"""From groups to their result: fitted, with strays allowed for where the preset says so, and checked."""

from typing import Any

import numpy as np
import xarray as xr

from shiftfit import graphs, waits
from shiftfit.compiled.objective import has_flat_priors
from shiftfit.data import checks
from shiftfit.data.groups import Groups
from shiftfit.declarations import presets
from shiftfit.declarations.choosing import Declaration
from shiftfit.declarations.priors import FromPriors
from shiftfit.fitting import judging, posteriors, regions, solving, statuses, strays
from shiftfit.fitting.sampling_options import seed_of
from shiftfit.fitting.solving import Run, Solved
from shiftfit.interrupts import interruptible
from shiftfit.messages import SamplingWarning, warn
from shiftfit.results import writer


@interruptible()
@graphs.in_double_precision()
def fit_groups(
    groups: Groups,
    declaration: Declaration,
    method: str,
    options: dict[str, Any],
    random_seed: Any = None,
    executor: Any = None,
    progressbar: bool = False,
    *,
    preset: presets.Preset = presets.DEFAULT,
    finds_strays: bool = False,
    with_intervals: bool = False,
    with_checks: bool = False,
) -> xr.DataTree:
    """`options` come from `sampling_options.checked`."""
    if not groups.labels:
        checks.refuse(checks.complaints(groups))
    run = Run(method, options, with_intervals, seed_of(random_seed).entropy, executor, progressbar)
    has_strays = np.zeros(len(groups), bool)
    if finds_strays and isinstance(declaration, FromPriors):
        sound = checks.complaints(groups) == ""
        found = strays.find(groups, declaration.family_name, run, sound, sound)
        has_strays = groups.any(found.early | found.late)
    solved = _solve(groups, declaration, run, has_strays)
    fitted, objective = solved.fitted, solved.compiled.example.objective

    diagnostics = fitted["diagnostics"]
    if not groups.labels:
        checks.refuse(diagnostics["reason"][diagnostics["status"] == "invalid"])
    if len(fitted) == 1:  # no group has a result
        part = "posterior" if method == "nuts" else "estimates"
        shape = (1, 1) if method == "nuts" else (len(writer.STATISTICS[method]),)
        reported = {
            each.rv.name: each.shape for each in objective.variables if each.rv.ndim == len(each.shape)
        }
        reported = reported | {name: () for name in objective.derived if name not in reported}
        fitted[part] = {name: np.full((len(groups), *shape, *own), np.nan) for name, own in reported.items()}
    diagnostics |= {"n": groups.units, **groups.left_out}
    _add_collapses(solved)
    if with_checks:
        with waits.doing(judging.CHECKING):
            _add_checks(solved, declaration, has_strays, preset, run)
    if doubtful := (diagnostics["status"] == "unreliable").sum():
        warn(f"{doubtful} of {len(groups)} posteriors are unreliable. summary says why.", SamplingWarning)

    where = f" in {has_strays.sum():,} of {len(groups):,} groups" * (len(groups) > 1)
    allowed_for = f"\nGuesses or lapses were found{where}, and allowed for." if has_strays.any() else ""
    priors = solved.compiled.priors + allowed_for
    attrs = {"method": method, "priors": priors} | ({"preset": preset.name} if preset.name else {})
    attrs |= {"unit": groups.unit} if groups.unit else {}
    attrs |= {"random_seed": str(random_seed)} if isinstance(random_seed, int | np.integer) else {}
    attrs |= {"sampler": posteriors.sampler_name()} if method == "nuts" else {}
    result = writer.of_groups(fitted, solved.groups, objective.model, objective.role_names, **attrs)
    writer.label_region(result, regions.labels(objective))
    return result


def _solve(groups: Groups, declaration: Declaration, run: Run, has_strays: np.ndarray) -> Solved:
    """Groups that have strays get contaminants, and beside them the others have a share of 0."""
    if not (has_strays.any() and isinstance(declaration, FromPriors)):
        return solving.solve(groups, declaration, run)
    solved = solving.solve(groups, declaration.with_contaminants(), run, has_strays)
    if len(clean := np.flatnonzero(~has_strays)):
        plain = solving.solve(groups, declaration, run, ~has_strays).fitted
        for part in plain.keys() & {"estimates", "posterior"}:
            is_fitted = plain["diagnostics"]["status"] != "invalid"
            share = np.where(np.isnan(next(iter(plain[part].values()))), np.nan, 0.0)
            if part == "estimates" and run.method == "map":
                share[is_fitted, 1] = np.nan  # like any fixed value, it has no standard error
            plain[part]["contaminants"] = share
        writer.put(
            solved.fitted, clean, {p: {n: a[clean] for n, a in each.items()} for p, each in plain.items()}
        )
    return solved


def _add_collapses(solved: Solved) -> None:
    diagnostics, example = solved.fitted["diagnostics"], solved.compiled.example
    shifts = solved.fitted.get("posterior", {}).get(example.objective.role_names.get("alpha", ""))
    if "divergences" in diagnostics and shifts is not None:
        for group, sentence in statuses.collapses(
            example.likelihood, solved.groups, shifts.__getitem__
        ).items():
            if np.isnan(diagnostics["resolution"][group]):
                statuses.add_reason(diagnostics, group, sentence, "unreliable")


def _add_checks(
    solved: Solved, declaration: Declaration, has_strays: np.ndarray, preset: presets.Preset, run: Run
) -> None:
    diagnostics, example = solved.fitted["diagnostics"], solved.compiled.example
    likelihood, is_mode = example.likelihood, run.method == "map"
    if len(example.objective.role_names) < len(likelihood.roles):  # the parameters differ within a group
        return
    has_own_priors = not (isinstance(declaration, FromPriors) and declaration.is_wide)
    may_conflict = has_own_priors and not (has_flat_priors(example.model) and not example.objective.derived)
    modes = (
        solved
        if is_mode or not may_conflict
        else _solve(solved.given, declaration, run.for_modes(), has_strays)
    )
    at_minimum = modes.fitted["diagnostics"]["status"] == "at_minimum"
    if is_mode:
        diagnostics["log_likelihood"] = judging.log_likelihood(
            likelihood.law.family, solved.groups, solved.at_mode(), at_minimum
        )
    contaminated = has_strays | (not has_strays.any() and likelihood.observation.share is not None)
    own = modes.at_mode() if may_conflict else None
    fit = judging.Fit(
        likelihood,
        solved.stated,
        solved.groups,
        diagnostics["status"] != "invalid",
        contaminated,
        own,
        at_minimum,
    )
    is_reference = is_mode and isinstance(declaration, FromPriors) and declaration.is_default
    warn(judging.judge(fit, preset, run, solved.at_mode() if is_reference else None).write(diagnostics))
