"""Learning the structure of an expression by evaluating it at arbitrary values of its free variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.sharedvar import TensorSharedVariable

from shiftfit.graphs.asking import dependents
from shiftfit.graphs.evaluating import NumpyFunction, evaluate, shape_of
from shiftfit.graphs.rewriting import rebuild

_GOLDEN = (5**0.5 - 1) / 2
_MOST_TRIED = 200_000_000  # elements times values, about a second


def scattered(shape: Any, seed: int) -> Tensor:
    """Numbers between 0.3 and 0.9, of which no two are equal or cancel."""
    count = pt.prod(pt.as_tensor(shape, dtype="int64"))
    return (0.3 + 0.6 * ((pt.arange(count) * _GOLDEN + (seed + 1) * 2**0.5) % 1)).reshape(shape)


class Probe:
    """`positive` says of each free variable whether it always is."""

    def __init__(self, positive: Mapping[Tensor, bool]) -> None:
        self._arbitrary = {v: scattered(shape_of(v), i).astype(v.dtype) for i, v in enumerate(positive)}
        signed = [v for v in positive if not positive[v]]
        # A product changes sign when one factor does, and a sum when all terms do.
        self._negated = [[], *([each] for each in signed), signed]

    def fixed(self, tensor: Tensor) -> Tensor:
        """With arbitrary values for the variables. It still follows the data."""
        return rebuild([tensor], self._arbitrary)[0]

    def values(self, tensors: Sequence[Tensor], replaced: Mapping[Tensor, Tensor] | None = None) -> list[Any]:
        return evaluate(*_with_numbers(rebuild(tensors, self._arbitrary | dict(replaced or {}))))

    def signs(self, tensor: Tensor) -> set[int]:
        """Those that its entries were seen to take, but for 0."""
        used, seen = set(ancestors([tensor], blockers=list(self._arbitrary))), set()
        for negated in {tuple(v for v in each if v in used) for each in self._negated}:
            [values] = self.values([tensor], {v: -self._arbitrary[v] for v in negated})
            seen |= {sign for sign in (1, -1) if (sign * values > 0).any()}
        return seen

    def has_branches(self, tensor: Tensor) -> bool:
        """Whether its very form changes with the variables, through a comparison or a discrete one."""
        changing = dependents(variables := list(self._arbitrary), [tensor])
        used = changing.intersection(ancestors([tensor], blockers=variables))
        return any(each.dtype == "bool" or (each in variables and "int" in each.dtype) for each in used)

    def separate_elements(self, output: Tensor, variable: Tensor) -> np.ndarray:
        """Elements of which no two move the same value. Those that raise the most values come first."""
        others = {v: each for v, each in self._arbitrary.items() if v is not variable}
        function = NumpyFunction([variable], _with_numbers(rebuild([output], others | {variable: variable})))
        [usual] = self.values([variable])
        [before], chosen = function(usual), np.zeros(usual.size, bool)
        moved = []
        for element in range(usual.size if usual.size * before.size <= _MOST_TRIED else 0):
            change = (
                function(usual + np.eye(1, usual.size, element).reshape(usual.shape))[0] - before
            ).ravel()
            moved.append((np.flatnonzero(change), (change < 0).any(), element))
        taken = np.zeros(before.size, bool)
        for rows, _, element in sorted(moved, key=lambda each: (each[1], -len(each[0]))):
            if len(rows) and not taken[rows].any():
                taken[rows], chosen[element] = True, True
        return chosen.reshape(usual.shape)


def _with_numbers(tensors: Sequence[Tensor]) -> list[Tensor]:
    """A placeholder for data holds NaN."""
    shared = [each for each in ancestors(tensors) if isinstance(each, TensorSharedVariable)]
    blank = [each for each in shared if np.isnan(each.get_value(borrow=True)).all()]
    return rebuild(tensors, {each: scattered(each.get_value().shape, 0) for each in blank})
