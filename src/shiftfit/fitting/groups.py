"""From groups to their result: checked, rounded where they tie, fitted batch by batch, and checked again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from shiftfit import graphs
from shiftfit.compiled.compiled_declaration import CompiledDeclaration
from shiftfit.compiled.objective import Batch, has_flat_priors
from shiftfit.data import checks, early_values, ties
from shiftfit.data.groups import Groups
from shiftfit.declarations.choosing import Declaration
from shiftfit.declarations.priors import FromPriors
from shiftfit.fitting import batches, modes, posteriors, statuses
from shiftfit.fitting.sampling_options import seed_of
from shiftfit.interrupts import interruptible
from shiftfit.messages import SamplingWarning, warn
from shiftfit.results import writer

_VALUES_A_BATCH = {"map": 150_000, "quadrature": 1000, "nuts": 1}  # each takes some tens of milliseconds


@dataclass(frozen=True)
class _Job:
    """What a thread or another process does with groups of one size."""

    compiled: CompiledDeclaration
    method: str
    options: dict[str, Any]
    entropy: Any

    def __call__(self, members: np.ndarray, columns: Sequence[np.ndarray]) -> writer.Fitted:
        fitted = statuses.invalid([""] * len(members))
        for rows, batch in self.compiled.batches(columns):
            if not isinstance(batch, Batch):
                _put(fitted, rows, statuses.invalid(batch))
            elif self.method == "map" and len(rows) == len(members):
                return modes.modes(batch, self.compiled.has_single_peak)
            elif self.method == "map":
                _put(fitted, rows, modes.modes(batch, self.compiled.has_single_peak))
            else:
                for i, row in enumerate(rows):
                    _put(fitted, [row], self._posterior(batch.take([i]), int(members[row])))
        return fitted

    def _posterior(self, batch: Batch, group: int) -> writer.Fitted:
        seed = np.random.SeedSequence(self.entropy, spawn_key=(group,))
        if self.method == "nuts":
            return posteriors.nuts_posterior(batch, seed, **self.options)
        return posteriors.quadrature_posterior(batch, seed, self.options["chains"], self.options["draws"])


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
) -> xr.DataTree:
    """`options` come from `sampling_options.checked`."""
    names = list(ties.without_zero_step(groups.columns))
    groups, compiled, reasons = _screened(groups, declaration, names)
    likelihood, objective = compiled.example.likelihood, compiled.example.objective
    statuses.check_suits(objective.model, objective.size, method)
    steps = ties.steps(groups) * (reasons == "") * (not likelihood.step_is_stated)
    work = [(compiled, np.flatnonzero((reasons == "") & (steps == 0)))]
    if len(tied := np.flatnonzero(steps)):
        groups = groups.adding(resolution=groups.spread(steps))
        work.append((CompiledDeclaration(declaration, groups, tied[0], [*names, "resolution"]), tied))

    cores, entropy = options.get("cores", batches.available_cores()), seed_of(random_seed).entropy
    options, fitted = options | {"cores": cores if len(groups) == 1 else 1}, statuses.invalid(reasons)
    with batches.progress(sum(len(members) for _, members in work), progressbar) as advance:
        for each, members in work:
            if planned := batches.by_size(members, groups.sizes, _VALUES_A_BATCH[method]):
                posteriors.load(each.example.objective, method)
            job, given = _Job(each, method, options, entropy), ((m, each.columns(groups, m)) for m in planned)
            for done, some in batches.run(job, given, executor, min(cores, len(planned))):
                _put(fitted, done, some)
                advance(len(done))

    diagnostics = fitted["diagnostics"]
    if not groups.labels:
        checks.refuse(diagnostics["reason"][diagnostics["status"] == "invalid"])
    if len(fitted) == 1:  # every group is invalid
        part = "posterior" if method == "nuts" else "estimates"
        shape = (1, 1) if method == "nuts" else (len(writer.STATISTICS[method]),)
        reported = [*(variable.rv.name for variable in objective.variables), *objective.derived]
        fitted[part] = dict.fromkeys(reported, np.full((len(groups), *shape), np.nan))
    diagnostics |= {"n": groups.sizes, **groups.left_out, "resolution": np.where(steps > 0, steps, np.nan)}
    _add_findings(fitted, groups, compiled)
    attrs = {"method": method, "priors": compiled.priors}
    attrs |= {"random_seed": str(random_seed)} if isinstance(random_seed, int | np.integer) else {}
    attrs |= {"sampler": posteriors.sampler_name()} if method == "nuts" else {}
    return writer.of_groups(fitted, groups, objective.model, objective.role_names, **attrs)


def _screened(groups: Groups, declaration: Declaration, names: list[str]) -> tuple[Groups, Any, np.ndarray]:
    """The groups with what the declaration says of their values, and why each cannot be fitted, if so."""
    reasons, is_built_in = checks.complaints(groups), isinstance(declaration, FromPriors)
    if isinstance(declaration, FromPriors) and declaration.uses_spread:
        alone = f'"{groups.name}" has one value, which cannot scale the default priors. Give your own priors.'
        reasons[(groups.sizes == 1) & (reasons == "")] = alone
    if (reasons != "").all() and not (groups.labels and is_built_in):
        checks.refuse(reasons)
    compiled = CompiledDeclaration(declaration, groups, np.argmax(reasons == ""), names)
    if compiled.example.own_columns:
        sound = batches.by_size(np.flatnonzero(reasons == ""), groups.sizes, _VALUES_A_BATCH["map"])
        groups = compiled.described(groups, sound)
        reasons = np.where(reasons == "", checks.complaints(groups), reasons)
    if has_flat_priors(compiled.example.model):
        too_few = checks.too_few_for_flat_priors(groups, compiled.example.objective.size)
        reasons = np.where(reasons == "", too_few, reasons)
    return groups, compiled, reasons


def _add_findings(fitted: writer.Fitted, groups: Groups, compiled: CompiledDeclaration) -> None:
    diagnostics, likelihood = fitted["diagnostics"], compiled.example.likelihood
    shifts = fitted.get("posterior", {}).get(compiled.example.objective.role_names.get("alpha", ""))
    if "divergences" in diagnostics and shifts is not None:
        for group, sentence in statuses.collapses(likelihood, groups, shifts.__getitem__).items():
            if np.isnan(diagnostics["resolution"][group]):
                statuses.add_reason(diagnostics, group, sentence, "unreliable")
    counts, sentences = np.zeros(len(groups), np.int64), []
    for group, (count, sentence) in early_values.find(groups).items() if likelihood.has_bounded_shift else ():
        if diagnostics["status"][group] != "invalid":
            counts[group] = count
            sentences.append(sentence)
            statuses.add_reason(diagnostics, group, sentence)
    diagnostics["early_values"] = counts
    where = f"In {len(sentences):,} of {len(groups):,} groups; summary lists them. The first: "
    if sentences:
        warn(where + sentences[0] if len(groups) > 1 else sentences[0])
    if doubtful := (diagnostics["status"] == "unreliable").sum():
        warn(f"{doubtful} of {len(groups)} posteriors are unreliable. summary says why.", SamplingWarning)


def _put(whole: writer.Fitted, groups: Any, some: writer.Fitted) -> None:
    """Fill in some groups. What a group never receives stays NaN, or 0 where there is no NaN."""
    count = len(whole["diagnostics"]["status"])
    for part, arrays in some.items():
        for name, array in arrays.items():
            if name not in whole.setdefault(part, {}):
                blank = {"f": np.nan, "O": ""}.get(array.dtype.kind, 0)
                whole[part][name] = np.full((count, *array.shape[1:]), blank, array.dtype)
            whole[part][name][groups] = array
