"""Screening the groups, and fitting the sound ones batch by batch."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shiftfit.declarations import files
from shiftfit.declarations.priors import FromPriors
from shiftfit.inference import batches, methods, plan, screening
from shiftfit.inference.fitted import Fitted
from shiftfit.inference.groups import Groups

# Batches take some tens of milliseconds each.
_VALUES_A_BATCH = {"map": 150_000, "quadrature": 1000, "nuts": 1}


@dataclass(frozen=True)
class _Job:
    """What a thread or another process does with a batch."""

    made: plan.Plan
    method: str
    options: dict[str, Any]
    entropy: int

    def __call__(self, members: np.ndarray, columns: Sequence[np.ndarray]) -> Fitted:
        def fit_rows(objective: Any, problem: Any, columns: Sequence[np.ndarray], rows: np.ndarray) -> Fitted:
            if self.method == "map":
                return methods.modes(objective, problem, columns, **self.options)
            method = methods.draws if self.method == "nuts" else methods.integrals
            fitted = Fitted.invalid([""] * len(rows))
            for i, group in enumerate(members[rows]):
                one, seed = slice(i, i + 1), np.random.SeedSequence(self.entropy, spawn_key=(int(group),))
                fitted.put(
                    one, method(objective, problem.take(one), [c[one] for c in columns], seed, **self.options)
                )
            return fitted

        return self.made.run(columns, fit_rows)


def fit_groups(
    table: Groups,
    declare: files.Declaration,
    method: str,
    options: dict[str, Any],
    entropy: int,
    executor: Executor | None,
    cores: int,
    progressbar: bool,
) -> tuple[Fitted, plan.Plan]:
    reasons = screening.complaints(
        table, scaled_by_data=isinstance(declare, FromPriors) and declare.uses_data
    )
    if (reasons != "").all() and not (table.labels and isinstance(declare, FromPriors)):
        raise ValueError(reasons[0])
    example = int(np.argmax(reasons == ""))
    made = _plan(table, declare, example)
    methods.check_suits(made.objective, method)
    if made.objective.all_flat:
        reasons = np.where(reasons == "", screening.too_few_distinct(table, made.objective.size), reasons)

    steps = np.full(len(table), np.nan)
    if made.likelihood.observation.resolution is None:
        steps[reasons == ""] = screening.steps_of_tied_groups(table)[reasons == ""]
    tied = np.flatnonzero(~np.isnan(steps))
    work = [(table, made, np.flatnonzero((reasons == "") & np.isnan(steps)))]
    if len(tied):
        rounded = replace(table, columns=table.columns | {"resolution": np.repeat(steps, table.sizes)})
        work.append((rounded, _plan(rounded, declare, tied[0]), tied))

    fitted = Fitted.invalid(reasons)
    details: dict[str, np.ndarray] = {}
    with batches.progress(sum(len(members) for *_, members in work), progressbar) as advance:
        for source, each, members in work:
            if len(members) == 0:
                continue
            methods.warm_up(each.objective, method)
            found = batches.by_size(members, table.sizes, _VALUES_A_BATCH[method])
            # Rounding can put a second peak at the edge of the smallest value.
            job = _Job(each, method, options if source is table or method != "map" else {}, entropy)
            for done, part in batches.run(job, _columns(source, found), executor, min(cores, len(found))):
                fitted.put(done, part)
                advance(len(done))
            _add_details(details, source, each, members)
    table.columns |= details
    fitted.diagnostics |= table.counts | {"resolution": steps}
    return fitted, made


def _plan(table: Groups, declare: files.Declaration, example: int) -> plan.Plan:
    fields = list(table.columns)[1:]
    made = plan.make(declare, fields, [table.of(example, name) for name in table.columns])
    if missing := set(fields) - set(made.likelihood.observation.present()):
        raise ValueError(
            f"The data need {missing.pop()}, which cannot be added inside pm.Censored or pm.Truncated. "
            "Use censored= and within= instead, or declare resolution=."
        )
    return made


def _columns(table: Groups, found: list[np.ndarray]) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    for members in found:
        rows = table.rows_of(members)
        yield members, [column[rows] for column in table.columns.values()]


def _add_details(details: dict[str, np.ndarray], table: Groups, made: plan.Plan, members: np.ndarray) -> None:
    """What the declaration itself says of the values is kept with them, for plots and leave-one-out."""
    names = [name for name in made.likelihood.observation.present() if name not in (*table.columns, "share")]
    found = batches.by_size(members, table.sizes, _VALUES_A_BATCH["map"]) if names else []
    for some, columns in _columns(table, found):
        for name, values in zip(names, made.details(names, columns), strict=True):
            if name not in details:
                details[name] = np.full(len(table.rows), np.nan)
            details[name][table.rows_of(some)] = values
