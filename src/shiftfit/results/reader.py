"""The one reader of results. For a result of shiftfit's own it does not load PyMC."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shiftfit import FORMAT, families
from shiftfit.data import tally
from shiftfit.results.parts import OF_A_LIKELIHOOD

LOWER_BOUND = "lower_bound"  # the status of a group whose stored numbers stand only for lower bounds on life
_NO_PART = xr.Dataset()


class Result:
    """`model`, or that of the context, tells what a result of plain PyMC does not.

    With a `suffix` it reads as if the likelihood whose parts end in that were the only one.
    """

    def __init__(self, tree: Any, model: Any = None, suffix: str = "") -> None:
        if not isinstance(tree, xr.DataTree) or not {"posterior", "diagnostics"} & set(tree.children):
            expected = f"Expected a result of find_map, sample or fit, not {type(tree).__name__}."
            raise TypeError(f"{expected} For pm.find_MAP, pass return_inferencedata=True.")
        if tree.attrs.get("shiftfit_format", FORMAT) > FORMAT:
            raise ValueError(f"This is from a newer shiftfit, {tree.attrs['shiftfit_version']}. Upgrade.")
        self._tree, self._model, self._suffix = tree, model, suffix
        self._parts: dict[str, xr.Dataset] = {}
        self.attrs = tree.attrs | (self.part("observations").attrs if suffix else {})
        self.is_one_of_several = bool(suffix)
        self.is_mode = tree.attrs.get("method") == "map" or "optimizer_result" in tree.children
        self.by: dict[str, str] = json.loads(tree.attrs.get("by", "{}"))  # each column's coordinate
        self.cause: str | None = tree.attrs.get("cause")  # the last of those, where its groups compete
        self.has_effects = "effects" in tree.children or "participant_index" in self.part("constant_data")
        self.roles: dict[str, str] = json.loads(self.attrs.get("roles", "{}"))  # of variables in the family

    def part(self, name: str) -> xr.Dataset:
        """Empty if the result has no such part."""
        name += self._suffix if name in OF_A_LIKELIHOOD else ""
        if name not in self._parts:
            node = self._tree.children.get(name)
            self._parts[name] = _NO_PART if node is None else node.to_dataset()
        return self._parts[name]

    def _arrays(self, part: str) -> dict[str, np.ndarray]:
        dataset = self.part(part)
        return {str(name): dataset.variables[name].values for name in dataset.data_vars}

    @cached_property
    def likelihoods(self) -> list["Result"]:
        """A result for each shifted likelihood whose values are stored."""
        if self.part("observations"):
            return [self]
        numbers = [n.rpartition("_")[2] for n in self._tree.children if re.fullmatch(r"observations_\d+", n)]
        return [Result(self._tree, suffix=f"_{number}") for number in sorted(numbers, key=int)]

    @cached_property
    def draws(self) -> xr.Dataset:
        return self.part("posterior")

    @cached_property
    def estimates(self) -> xr.Dataset:
        """Each variable by statistic or, where there are none, by chain and draw."""
        return self.part("estimates") or self.draws

    @cached_property
    def diagnostics(self) -> dict[str, np.ndarray]:
        """One entry a group."""
        return {name: values.ravel() for name, values in self._arrays("diagnostics").items()}

    @cached_property
    def observations(self) -> dict[str, np.ndarray]:
        """The values and the fields of `Observation`, as a likelihood has them."""
        columns = {n: c for n, c in self._arrays("observations").items() if n not in ("cell_index", "row")}
        if "resolution" in columns:
            step = columns["resolution"] = np.nan_to_num(columns["resolution"])
            if "floor" in columns:
                columns |= {"floor": columns["floor"] + step / 2, "ceiling": columns["ceiling"] - step / 2}
        return columns

    @cached_property
    def cell_index(self) -> np.ndarray:
        return self._arrays("observations")["cell_index"]

    @cached_property
    def rows(self) -> np.ndarray:
        """Each observation's place in the user's table, or among a model's values."""
        return self._arrays("observations").get("row", np.arange(len(self.cell_index)))

    @cached_property
    def parameters(self) -> dict[str, np.ndarray]:
        """The family's, as (chain, draw, cell)."""
        return self._arrays("family_parameters")

    @cached_property
    def cell_labels(self) -> list[str]:
        """All distinct, also from another likelihood's. Cells that differ only by a covariate are numbered."""
        texts = pd.Series(self.part("family_parameters")["cell"].values).map(str)
        if self.is_one_of_several:
            name = self.attrs["observed"]
            texts = f"{name}, " + texts if len(texts) > 1 else pd.Series([name])
        numbered = texts + " #" + (texts.groupby(texts).cumcount() + 1).map(str)
        return texts.where(~texts.duplicated(keep=False), numbered).tolist()

    @cached_property
    def minima(self) -> dict[str, np.ndarray]:
        return self._arrays("minima")

    @cached_property
    def group_dim(self) -> str | None:
        return str(self.part("diagnostics").variables["status"].dims[0]) if self.by else None

    @cached_property
    def group_labels(self) -> dict[str, np.ndarray]:
        return {column: self.part("diagnostics").variables[name].values for column, name in self.by.items()}

    @cached_property
    def participants(self) -> xr.DataArray | None:
        """In a hierarchical model, the person of each trial."""
        return self.part("constant_data").get("participant_index")

    @cached_property
    def participant_dim(self) -> str | None:
        shift = self.draws.get(families.shift_name(self.family)) if self.participants is not None else None
        return None if shift is None else str(shift.dims[-1])

    @property
    def family(self) -> families.Family:
        return families.get(self.attrs.get("family") or "weibull")

    @property
    def step_was_found(self) -> bool:
        return bool(np.any(self.diagnostics.get("resolution", 0) > 0))

    def variables(self, names: str | Sequence[str] | None = None) -> list[str]:
        """Those asked for. By default all, but for transformed ones and those that only serve to declare effects."""
        known = list(map(str, self.estimates.data_vars))
        asked = [names] if isinstance(names, str) else list(names or ())
        for name in set(asked) - set(known):
            raise ValueError(f'"{name}" is not in the result. It has: {", ".join(known)}.')
        hidden = "_" if self.has_effects else "__"
        return asked or [name for name in known if not name.endswith(hidden)]

    def axis_label(self, name: str) -> str:
        by_role = "roles" in self.attrs and not self.has_effects
        owner = next((each for each in self.likelihoods if name in each.roles), self)
        labels = owner.family.LABELS | {"contaminants": "share of contaminants"}
        label = labels.get(owner.roles.get(name, "") if by_role else name)
        return name if label is None else self._for_lives(label)

    def meaning(self, name: str) -> str:
        """Such as "shape", which has another letter in every field. Empty for a variable that has no role."""
        stem, _, rest = name.partition("_") if self.has_effects else (name, "", "")
        words = "" if (label := self.axis_label(stem)) == stem else _in_brackets(label)
        return f"{words}: {rest.replace('_', ' ')}" if words and rest else words

    def role_in_words(self, role: str) -> str:
        return _in_brackets(self._for_lives(self.family.LABELS[role]))

    def _for_lives(self, label: str) -> str:
        return label.replace("shift", "threshold") if self.attrs.get("preset") == "lifetimes" else label

    @property
    def time_label(self) -> str:
        name = self.attrs.get("observed") or "value"
        return f"{name} ({self.attrs['unit']})" if "unit" in self.attrs else name

    @cached_property
    def tally(self) -> dict[str, np.ndarray]:
        """Each group's events and censored units. Empty if every row is one event."""
        if not self.observations.keys() & {"right", "left", "interval_end", "count"}:
            return {}
        return tally.count(
            self.observations, self.cell_index * bool(self.by), len(self.diagnostics.get("n", [0]))
        )

    @property
    def has_events(self) -> bool:
        return not self.tally or bool(self.tally["n_events"].any())

    def described(self) -> "Result":
        """For a result of plain PyMC whose model is at hand, a copy with all that shiftfit would have written."""
        if "shiftfit_format" in self.attrs:
            return self
        import pymc as pm

        from shiftfit.results import writer

        if (model := self._model or pm.Model.get_context(error_if_none=False)) is None:
            return self
        writer.add_model(tree := self._tree.copy(), model, method="map" if self.is_mode else "nuts")
        copy = Result(tree)
        for each in copy.likelihoods:
            fitted_to = copy._arrays("observed_data").get(each.attrs["observed"], ())
            if not np.array_equal(np.ravel(fitted_to), each.observations["value"]):
                raise ValueError("The model's data are not those that the result was fitted to.")
        return copy

    def with_cells(self) -> list["Result"]:
        """Its `likelihoods` that have a fitted distribution: at least one."""
        result = self.described()
        if fitted := [each for each in result.likelihoods if each.parameters]:
            return fitted
        if "shiftfit_format" not in result.attrs:
            raise ValueError("A result of plain PyMC does not hold its likelihood. Pass model=.")
        needs = "a shifted likelihood, and a fit that did not fail and has draws, so not draws=0"
        raise ValueError(f"The result has no fitted distribution. That takes {needs}.")


def _in_brackets(label: str) -> str:
    return label.rpartition("(")[2].rstrip(")")
