"""From groups to their numbers: screened, rounded where they tie, and fitted batch by batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from shiftfit import waits
from shiftfit._compat.numba import expect_much_work
from shiftfit.compiled.compiled_declaration import CompiledDeclaration
from shiftfit.compiled.objective import Batch, has_flat_priors
from shiftfit.cores import available_cores
from shiftfit.data import checks, ties
from shiftfit.data.groups import Groups
from shiftfit.declarations.choosing import Declaration
from shiftfit.declarations.priors import FromPriors
from shiftfit.distributions import prior_shapes
from shiftfit.fitting import batches, modes, posteriors, statuses
from shiftfit.graphs import Ragged
from shiftfit.results import writer
from shiftfit.results.writer import put

# In values: what a group costs beside its own, and what takes some tens of milliseconds.
_SIZES = {"map": (32, 100_000), "quadrature": (2000, 60_000), "nuts": (1, 1)}
_MANY_GROUPS = {"map": 100, "quadrature": 8, "nuts": 8}  # which would take some seconds uncompiled
_FOR_A_BOUND = "For a lower bound on life, fix the shape or give it a proper prior."


@dataclass(frozen=True)
class Run:
    """What to compute, and where. `options` come from `sampling_options.checked`."""

    method: str = "map"
    options: dict[str, Any] = field(default_factory=dict)
    with_intervals: bool = False
    entropy: Any = 0
    executor: Any = None
    progressbar: bool = False

    def for_modes(self) -> "Run":
        """Bare ones, in the same place."""
        return replace(self, method="map", with_intervals=False, progressbar=False)


class Solved(NamedTuple):
    given: Groups
    stated: Groups  # with what the declaration says of their values
    groups: Groups  # and with any step that was found
    fitted: writer.Fitted
    compiled: CompiledDeclaration

    def at_mode(self) -> writer.Arrays:
        """Each of the family's parameters that is one number, for each group."""
        names, missing = self.compiled.example.objective.role_names, np.full((len(self.groups), 1), np.nan)
        return {
            role: self.fitted.get("estimates", {}).get(name, missing)[:, 0] for role, name in names.items()
        }


@dataclass(frozen=True)
class _Job:
    """What a thread or another process does with a batch of groups."""

    compiled: CompiledDeclaration
    run: Run

    def __call__(self, members: np.ndarray, columns: Sequence[Ragged]) -> writer.Fitted:
        fitted = statuses.invalid([""] * len(members))
        for rows, batch in self.compiled.batches(columns):
            if not isinstance(batch, Batch):
                put(fitted, rows, statuses.invalid(batch))
            elif len(rows) == len(members):
                return self._fit(batch, members)
            else:
                put(fitted, rows, self._fit(batch, members[rows]))
        return fitted

    def _fit(self, batch: Batch, groups: np.ndarray) -> writer.Fitted:
        if self.run.method == "map":
            return modes.modes(
                batch, self.run.with_intervals, self.compiled.has_single_peak, self.compiled.is_preset
            )
        seeds = [np.random.SeedSequence(self.run.entropy, spawn_key=(group,)) for group in groups.tolist()]
        if self.run.method == "quadrature":
            return posteriors.by_quadrature(
                batch, seeds, self.run.options["chains"], self.run.options["draws"]
            )
        fitted = statuses.invalid([""] * len(groups))
        for row, seed in enumerate(seeds):
            put(fitted, [row], posteriors.nuts_posterior(batch.one(row), seed, **self.run.options))
        return fitted


def solve(groups: Groups, declaration: Declaration, run: Run, wanted: Any = True) -> Solved:
    """Groups that are not `wanted` are left as they would be if they were invalid."""
    if len(groups) >= _MANY_GROUPS[run.method]:
        expect_much_work()
    names = list(ties.without_zero_step(groups.columns))
    for_survivors = None
    if isinstance(declaration, FromPriors) and not groups.events.all():
        for_survivors = declaration.without_events(alone=not groups.events.any())
        declaration = declaration if groups.events.any() else for_survivors or declaration
    given, (groups, compiled, reasons) = groups, _screened(groups, declaration, names)
    likelihood, objective = compiled.example.likelihood, compiled.example.objective
    is_exact = likelihood.step_is_stated and "resolution" not in groups.columns
    stated = groups.adding(resolution=np.zeros(len(groups.rows))) if is_exact else groups
    statuses.check_suits(objective.model, objective.size, run.method)
    all_run = (groups.events == 0) & (reasons == "")
    if not (
        for_survivors if isinstance(declaration, FromPriors) else prior_shapes.are_proper(objective.model)
    ):
        reasons[all_run] = checks.without_events(groups.name, _FOR_A_BOUND)
    sound = (reasons == "") & wanted
    steps = ties.steps(groups) * (reasons == "") * (not likelihood.step_is_stated)
    work = [(compiled, np.flatnonzero(sound & (steps == 0) & ~all_run))]
    if len(running := np.flatnonzero(sound & all_run)):
        work.append((CompiledDeclaration(for_survivors or declaration, groups, running[0], names), running))
    if steps.any():
        groups = groups.adding(resolution=groups.spread(steps))
    if len(tied := np.flatnonzero(sound & (steps > 0))):
        work.append((CompiledDeclaration(declaration, groups, tied[0], [*names, "resolution"]), tied))

    cores, fitted = run.options.get("cores", available_cores()), statuses.invalid(reasons)
    in_job = replace(run, executor=None, options=run.options | {"cores": cores if len(groups) == 1 else 1})
    with waits.progress("Fitting groups", int(sound.sum()), run.progressbar) as advance:
        for each, members in work:
            if planned := batches.cut(members, groups.sizes, *_SIZES[run.method], cores):
                posteriors.load(each.example.objective, run.method)
            columns = ((some, each.columns(groups, some)) for some in planned)
            for done, some in batches.run(
                _Job(each, in_job), columns, run.executor, min(cores, len(planned))
            ):
                put(fitted, done, some)
                advance(len(done))
    statuses.note_no_events(fitted["diagnostics"], all_run, bool(for_survivors and for_survivors.bounds_life))
    fitted["diagnostics"]["resolution"] = np.where(steps > 0, steps, np.nan)
    return Solved(given, stated, groups, fitted, compiled)


def _screened(groups: Groups, declaration: Declaration, names: list[str]) -> tuple[Groups, Any, np.ndarray]:
    """The groups with what the declaration says of their values, and why each cannot be fitted, if so."""
    reasons, is_built_in = checks.complaints(groups), isinstance(declaration, FromPriors)
    if isinstance(declaration, FromPriors) and declaration.uses_spread:
        alone = f'"{groups.name}" has one value, which cannot scale the default priors. Give your own priors.'
        reasons[(groups.units == 1) & (groups.events > 0) & (reasons == "")] = alone
    if (reasons != "").all() and not is_built_in:
        checks.refuse(reasons)
    compiled = CompiledDeclaration(declaration, groups, np.argmax(reasons == ""), names)
    if compiled.example.own_columns:
        sound = batches.cut(np.flatnonzero(reasons == ""), groups.sizes, *_SIZES["map"])
        groups = compiled.described(groups, sound)
        reasons = np.where(reasons == "", checks.complaints(groups), reasons)
    if has_flat_priors(compiled.example.model):
        too_few = checks.too_few_for_flat_priors(groups, compiled.example.objective.size)
        reasons = np.where((reasons == "") & (groups.events > 0), too_few, reasons)
    return groups, compiled, reasons
