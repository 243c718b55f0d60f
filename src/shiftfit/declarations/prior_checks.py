"""Priors that cannot be meant for the data: with no room below them, or in another unit."""

from collections.abc import Iterator, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit.distributions import bound
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.distributions.wrapped_prior import declared_prior
from shiftfit.graphs import Ragged
from shiftfit.vector.grouped import GroupedFunction

# A prior is in another unit when all but this much of it is this many times too large, or too small.
# Seconds for milliseconds is a factor of 1,000, and a mere misjudgement must not be refused.
_NEGLIGIBLE, _TOO_LARGE, _TOO_SMALL = 1e-6, 20, 5
_SIZES = np.geomspace(1e-15, 1e15, 1201)  # at which a prior's CDF is read
_FEW = 4  # so few values can lie close together by chance


class PriorChecks:
    """`placeholders` are those of a model that serves many groups."""

    def __init__(self, model: pm.Model, likelihood: Likelihood, placeholders: Sequence[Tensor] = ()) -> None:
        shifts = {rv: bound.parts(rv) for rv in model.root.free_RVs if bound.is_bounded(rv)}
        edges = {rv: (each.lower, each.bound) for rv, each in shifts.items() if not each.uses_itself}
        if likelihood.bounds_shift:
            edges[None] = likelihood.law.shift, likelihood.event_limit
        self._shifts = [
            rv for rv, pair in edges.items() if not (graphs.is_random(*pair) or bound.is_open(pair[0]))
        ]
        pairs = [_pair(*edges[rv]) for rv in self._shifts]
        self._ranges = list(_ranges(model.root, likelihood))
        values, is_seen = (
            likelihood.values,
            2 * (likelihood.event_limit < np.inf).sum() > likelihood.values.size,
        )
        facts = [values.ravel(), values.min(), values.max(), is_seen] if self._ranges else []
        self._evaluate = GroupedFunction(placeholders, [*pairs, *facts])

    def complaints(self, *columns: Ragged) -> np.ndarray:
        """A sentence or an empty string for each group of the columns, or for the model's own data."""
        results = self._evaluate(*columns)
        pairs, facts = results[: len(self._shifts)], results[len(self._shifts) :]
        reasons = np.full(len(columns[0]) if columns else 1, "", dtype=object)
        for name, is_shift, low, high in self._ranges:
            values, (least, most, is_seen) = Ragged.of(facts[0]), facts[1:]
            largest = np.maximum(-least, most)
            if is_shift:
                wrong, what, size = low > _TOO_LARGE * largest, "the largest value is", largest
            else:
                # Where most events are unseen, a scale may lie any way past the data.
                wrong = (is_seen > 0) & (
                    low > _TOO_LARGE * np.where(values.sizes > _FEW, most - least, largest)
                )
                what, size = "the data's spread is", most - least
                for row in np.flatnonzero(wrong | (high * _TOO_SMALL < size)):
                    size[row] = np.median(values[row]) - least[row]  # the median resists outliers
                wrong |= high * _TOO_SMALL < size
            for row in np.flatnonzero(wrong):
                reasons[row] = (
                    f'The prior on "{name}" lies between about {low:.2g} and {high:.2g}, but {what} {size[row]:.3g}. '
                    "Are the prior and the data in the same unit, such as seconds or milliseconds?"
                )
        for rv, pair in zip(self._shifts, pairs, strict=True):
            for group in _without_room(pair):
                reasons[group] = no_room(rv, *pair[group].reshape(2, -1))
        return reasons


def _without_room(pairs: np.ndarray | Ragged) -> Sequence[int]:
    if isinstance(pairs, Ragged):
        return [row for row in range(len(pairs)) if np.greater_equal(*pairs[row].reshape(2, -1)).any()]
    return np.flatnonzero((pairs[:, 0] >= pairs[:, 1]).reshape(len(pairs), -1).any(axis=1)).tolist()


def _pair(lower: Tensor, limit: Tensor) -> Tensor:
    return pt.stack(pt.broadcast_arrays(lower, limit if lower.ndim else limit.min()))


def no_room(rv: Tensor | None, lowers: np.ndarray, bounds: np.ndarray) -> str:
    """The complaint about a shift's prior, or a fixed shift, that does not start below its bound."""
    at = np.argmax(lowers - bounds)
    lower, limit = lowers[at], bounds[at]
    if rv is None:
        return f"The shift is fixed at {lower:g}, but it must lie below the smallest observation, {limit:g}."
    hint = "Are the data in seconds?" if lower > _TOO_LARGE * limit > 0 else "It must start below that."
    name = f"{rv.name}[{at}]" if rv.ndim else rv.name
    return f'The prior on "{name}" starts at {lower:g}, but the smallest observation is {limit:g}. {hint}'


def _ranges(model: pm.Model, likelihood: Likelihood) -> Iterator[tuple[str, bool, float, float]]:
    """For each prior in the data's units: its name, whether it is the shift's, and where nearly all of it lies."""
    for role, tensor in likelihood.roles.items():
        rv, is_shift = graphs.selected_from(tensor), tensor is likelihood.law.shift
        if rv in model.free_RVs and (is_shift or role in likelihood.law.family.IN_DATA_UNITS):
            scaled_by_data = graphs.nearest([declared_prior(rv)], [likelihood.values])
            if not scaled_by_data and (cdf := graphs.prior_cdf(declared_prior(rv), _SIZES)) is not None:
                low = _SIZES[cdf < _NEGLIGIBLE].max(initial=0.0)
                yield rv.name, is_shift, low, _SIZES[cdf > 1 - _NEGLIGIBLE].min(initial=np.inf)
