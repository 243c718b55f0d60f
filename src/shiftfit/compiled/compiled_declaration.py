"""A declaration made ready to fit any number of groups."""

import threading
import traceback
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pytensor.tensor as pt

from shiftfit import graphs
from shiftfit._compat.pymc import widened
from shiftfit.compiled.objective import Batch, Objective
from shiftfit.data.groups import Groups
from shiftfit.declarations import preparing
from shiftfit.declarations.choosing import Declaration, model_of
from shiftfit.declarations.prior_checks import PriorChecks
from shiftfit.declarations.priors import FromPriors
from shiftfit.distributions import describing, likelihoods
from shiftfit.distributions.observation import Observation
from shiftfit.graphs import Ragged
from shiftfit.vector.grouped import GroupedFunction

_MOST_REMEMBERED = 64  # forms of model, of some megabytes each; building one again takes 50 ms
_IN_WINDOW = "\nThese are weighted towards distributions that lie mostly within the window."
_FOR_BOUNDS = "\nThe scale's is weighted so as to give the classical bound for no failures."
_remembered: dict[str, "Declared"] = {}
_declaring = threading.Lock()


class NeedsNumbers(ValueError):
    """A declaration cannot be run on placeholders."""


class Declared:
    """A declaration run on one group's numbers, or on placeholders that serve every group.

    `shared` says of each field of `Observation` that follows the values whether a group has one number for it.
    """

    def __init__(self, declaration: Declaration, shared: Mapping[str, bool], columns: Sequence[Any]) -> None:
        y, *others = columns
        self._built_in = declaration if isinstance(declaration, FromPriors) else None
        self.placeholders = columns if isinstance(y, preparing.Placeholder) else []
        fields = {name: each[0] if shared[name] else each for name, each in zip(shared, others, strict=True)}
        given = y if self.placeholders else y.view(preparing.Unprepared)
        try:
            model = model_of(declaration, given, Observation(**fields).map(pt.as_tensor))
        except Exception as error:
            if not self.placeholders or isinstance(declaration, FromPriors) or _is_our_fault(error):
                raise
            raise NeedsNumbers(f"A symbolic y gave {type(error).__name__}.") from error
        self.model = widened(model)
        if len(found := likelihoods.find_all(self.model)) != 1:
            raise ValueError(f"A declaration must observe y in one shifted distribution, not {len(found)}.")
        observed = found[0].values
        if not (observed is y if self.placeholders else np.array_equal(graphs.evaluate(observed)[0], y)):
            raise NeedsNumbers("The declaration must pass y itself as observed. Rescale the data first.")
        preparing.release_all(self.model)
        self.likelihood = preparing.bounded(self.model, preparing.adding(found[0], fields).written())
        # What the declaration itself says of how the values were observed.
        self.own_columns = {n: c for n, c in self.likelihood.columns.items() if n not in ("value", *fields)}

    @cached_property
    def priors(self) -> str:
        """In words."""
        return self._built_in.describe() if self._built_in else describing.describe_all(self.model)

    @cached_property
    def objective(self) -> Objective:
        return Objective(self.model, self.placeholders)

    @cached_property
    def prior_checks(self) -> PriorChecks:
        return PriorChecks(self.model, self.likelihood, self.placeholders)

    @cached_property
    def evaluate_own_columns(self) -> GroupedFunction:
        spread_out = pt.broadcast_arrays(self.likelihood.values, *self.own_columns.values())[1:]
        return GroupedFunction(self.placeholders, spread_out)

    def key(self) -> str | None:
        """A function can change between calls, so it is known by the model that it declares."""
        model, transforms = self.model, self.model.rvs_to_transforms
        ends = [end for rv in model.free_RVs for end in graphs.limits(rv, transforms[rv]) or [rv]]
        outputs = [*model.named_vars.values(), *ends]
        if not graphs.is_self_contained(outputs, self.placeholders):
            return None
        settings = cloudpickle.dumps([*model.rvs_to_initial_values.values(), *map(type, transforms.values())])
        names = list(model.named_vars), model.coords, model.named_vars_to_dims
        return f"{graphs.fingerprint(outputs, self.placeholders)} {names} {settings!r}"


class CompiledDeclaration:
    """Declared once if it can be. One that needs numbers, as `np.median(y)` does, is run for each group."""

    def __init__(self, declaration: Declaration, groups: Groups, example: Any, names: Sequence[str]) -> None:
        """`names` are the columns to pass it. `example` is a group that can be fitted."""
        self._declaration, self._names = declaration, names
        built_in = declaration if isinstance(declaration, FromPriors) else None
        # Rounding, like any other option, can put a second peak at the edge of the smallest value.
        self.has_single_peak = built_in is not None and built_in.has_single_peak and len(names) == 1
        self.is_preset = built_in is not None and built_in.is_preset
        self._shared = {name: groups.is_shared(name) for name in names[1:]}
        try:
            self.example = self._declared_once()
            self.priors = self.example.priors
            if built_in and self.example.model.potentials:
                self.priors += _FOR_BOUNDS if built_in.bounds_life else _IN_WINDOW
        except NeedsNumbers:  # a true error is raised again here
            self.example = self._declare([each[0] for each in self.columns(groups, np.array([example]))])
            first = describing.describe_all(self.example.model)
            self.priors = f"Declared anew for each group, as it needs numbers. For the first:\n{first}"

    def columns(self, groups: Groups, members: np.ndarray) -> list[Ragged]:
        positions, sizes = groups.ragged().positions(members), groups.sizes[members]
        return [Ragged(groups.columns[name][positions], sizes) for name in self._names]

    def batches(self, columns: Sequence[Ragged]) -> Iterator[tuple[np.ndarray, Batch | np.ndarray]]:
        """For groups of the columns: a batch to fit, or the reasons why they cannot be."""
        for rows, declared, given in self._each(columns):
            if isinstance(declared, str):
                yield rows, np.array([declared], dtype=object)
                continue
            batch, reasons = declared.objective.batch(*given), declared.prior_checks.complaints(*given)
            reasons = np.where(reasons == "", batch.complaints(), reasons)
            sound = reasons == ""
            if not sound.all():
                yield rows[~sound], reasons[~sound]
            if sound.any():
                yield rows[sound], batch if sound.all() else batch.take(sound)

    def described(self, groups: Groups, batches: Sequence[np.ndarray]) -> Groups:
        """The groups with what the declaration itself says of their values."""
        added = {name: np.full(len(groups.rows), np.nan) for name in self.example.own_columns}
        for members in batches:
            for rows, declared, given in self._each(self.columns(groups, members)):
                if isinstance(declared, Declared):
                    columns = declared.evaluate_own_columns(*given)
                    positions = groups.ragged().positions(members[rows])
                    for name, values in zip(declared.own_columns, columns, strict=True):
                        added.setdefault(name, np.zeros(len(groups.rows)))[positions] = Ragged.of(
                            values
                        ).values
        return groups.adding(**added)

    def _each(self, columns: Sequence[Ragged]) -> Iterator[tuple[np.ndarray, Declared | str, Any]]:
        rows = np.arange(len(columns[0]))
        if self.example.placeholders:
            yield rows, self.example, columns
        for row in () if self.example.placeholders else rows:
            try:
                yield rows[[row]], self._declare([column[row] for column in columns]), ()
            except ValueError as error:
                yield rows[[row]], str(error), ()

    def _declare(self, columns: Sequence[Any]) -> Declared:
        with _declaring, graphs.in_double_precision():
            return Declared(self._declaration, self._shared, columns)

    def _declared_once(self) -> Declared:
        key = self._declaration.key if isinstance(self._declaration, FromPriors) else None
        if (known := _remembered.get(f"{key} {self._shared}")) is not None:
            return known
        # NaN, so that a declaration which peeks at a placeholder cannot take it for data.
        blank = np.full(2, np.nan)
        declared = self._declare([preparing.Placeholder(pt.dvector, blank, False) for _ in self._names])
        if (key := key or declared.key()) is None:
            return declared
        if len(_remembered) >= _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]
        return _remembered.setdefault(f"{key} {self._shared}", declared)


def _is_our_fault(error: Exception) -> bool:
    """Whether it came from a part of shiftfit that the declaration called, and not as a refusal."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame.name for frame in frames if Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
    return ours[-1] != model_of.__name__ and not isinstance(error, ValueError)
