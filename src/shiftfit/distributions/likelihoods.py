"""Finding the shifted likelihoods of a model from its graph, and bounding and checking them."""

import warnings
from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import ExGaussianRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families
from shiftfit.distributions import bound, checks, graphs, scales
from shiftfit.distributions.law import Law
from shiftfit.distributions.observation import Observation
from shiftfit.distributions.op import ShiftedRV

# A prior is in the wrong unit when all but this much of it is this many times off the data.
_NEGLIGIBLE, _TIMES_OFF = 1e-6, 20


@dataclass(frozen=True)
class Likelihood:
    """An observed variable of a shifted family, seen through `pm.Censored` and `pm.Truncated`."""

    rv: Tensor
    values: Tensor
    law: Law
    observation: Observation

    @property
    def roles(self) -> dict[str, Tensor]:
        """What the model puts in the place of each of the family's parameters."""
        roles = dict(zip(self.law.family.LABELS, [*self.law.parameters, self.law.shift], strict=True))
        return roles if self.observation.share is None else roles | {"contaminants": self.observation.share}

    @property
    def bounds_shift(self) -> bool:
        return self.law.family.BOUNDED and self.observation.share is None

    @property
    def event_limit(self) -> Tensor:
        return self.observation.event_limit(self.values)


def find_all(model: pm.Model) -> list[Likelihood]:
    return [found for rv in model.observed_RVs if (found := find(model, rv)) is not None]


def find(model: pm.Model, rv: Tensor) -> Likelihood | None:
    values = model.rvs_to_values[rv].astype("float64")
    op, inputs, outer = rv.owner.op, rv.owner.inputs, {}
    if isinstance(op, CensoredRV):
        inner, lower, upper = inputs
        outer = {"left": values <= lower, "right": values >= upper}
        op, inputs = inner.owner.op, inner.owner.inputs
    if isinstance(op, TruncatedRV):
        op, (*inputs, low, high) = op.base_rv_op, inputs
        outer |= {"low": low, "high": high}
    if isinstance(op, ExGaussianRV):
        mu, sigma, nu = inputs[2:]
        return Likelihood(rv, values, Law(families.get("exgaussian"), [sigma, nu], mu), Observation(**outer))
    if not isinstance(op, ShiftedRV):
        return None
    law, observation = op.unpack(inputs)
    return Likelihood(rv, values, law, Observation(**observation.present() | outer))


def prepare(model: pm.Model) -> list[Likelihood]:
    """Check the model's data as they are now, and bound the shifts that a wrapper hid at declaration."""
    likelihoods = find_all(model)
    for likelihood in likelihoods:
        if isinstance(likelihood.rv.owner.op, ShiftedRV):
            check(model, likelihood)
        elif not bound.has_bounded_ancestor(likelihood.law.shift):
            protect(model, likelihood)
    for rv in filter(bound.is_bounded, model.free_RVs):
        bound.check_room(rv, rv.name)
    return likelihoods


def protect(model: pm.Model, likelihood: Likelihood) -> None:
    """Check a new likelihood's data, and keep its shift below them."""
    check_values(likelihood)
    shift = likelihood.law.shift
    if likelihood.bounds_shift and graphs.is_random(shift):
        spread = scales.of(likelihood.values, likelihood.observation).sd
        bounded = bound.keep_below(model.root, shift, likelihood.event_limit, spread)
        if not bounded and not bound.has_bounded_ancestor(shift):
            warnings.warn(
                f'The shift of "{likelihood.rv.name}" is an expression, so it cannot be kept below the data '
                'automatically. Declare its free part as sf.Shift("alpha", prior, below=values - rest).',
                stacklevel=4,
            )
    check_units(model.root, likelihood)


def check(model: pm.Model, likelihood: Likelihood) -> None:
    check_values(likelihood)
    for rv in filter(bound.is_bounded, model.free_RVs):
        bound.check_room(rv, rv.name)
    check_units(model, likelihood)


def check_values(likelihood: Likelihood) -> None:
    if checks.deferred():
        return
    name, shift = likelihood.rv.name, likelihood.law.shift
    values, limit = graphs.evaluate(likelihood.values, likelihood.event_limit)
    checks.as_numbers(values, name)
    if np.isinf(limit).all():
        raise ValueError(checks.all_censored(name))
    if values.size > 1 and np.ptp(values) == 0 and limit.min() == limit.max():
        raise ValueError(checks.no_spread(name, values.size, values.min()))
    if (how := likelihood.observation).low is not None:
        for position in np.flatnonzero(graphs.evaluate(how.is_trimmed(likelihood.values))[0])[:1]:
            raise ValueError(
                f'"{name}" has {values.flat[position]:g} at position {position}, outside the limits of trimming.'
            )
    if likelihood.bounds_shift and not graphs.is_random(shift):
        shifts, limits = np.broadcast_arrays(graphs.evaluate(shift)[0], limit)
        if (shifts >= limits).any():
            worst = np.argmax(shifts - limits)
            raise ValueError(checks.fixed_too_high(shifts.flat[worst], limits.flat[worst]))


def check_units(model: pm.Model, likelihood: Likelihood) -> None:
    if not checks.deferred():
        [values] = graphs.evaluate(likelihood.values)
        [complaint] = unit_complaints(prior_ranges(model, likelihood), values.reshape(1, -1))
        if complaint:
            raise ValueError(complaint)


def prior_ranges(model: pm.Model, likelihood: Likelihood) -> list[tuple[str, bool, float, float]]:
    """For each prior in the data's units: its name, whether it is the shift, and where nearly all of it lies."""
    ranges = []
    grid = np.geomspace(1e-15, 1e15, 1201)
    for role, tensor in likelihood.roles.items():
        rv, is_shift = graphs.selected_from(tensor), tensor is likelihood.law.shift
        if rv not in model.free_RVs or not (is_shift or role in likelihood.law.family.IN_DATA_UNITS):
            continue
        prior = bound.declared_prior(rv)
        if set(ancestors([prior])) & {model.rvs_to_values[likelihood.rv]}:
            continue  # scaled by the data
        if (cdf := graphs.prior_cdf(prior, grid)) is not None:
            low = grid[cdf < _NEGLIGIBLE].max(initial=0.0)
            high = grid[cdf > 1 - _NEGLIGIBLE].min(initial=np.inf)
            ranges.append((rv.name, is_shift, float(low), float(high)))
    return ranges


def unit_complaints(ranges: list[tuple[str, bool, float, float]], values: np.ndarray) -> np.ndarray:
    """For each row of values, a sentence if a prior is in another unit, or an empty string."""
    complaints = np.full(len(values), "", dtype=object)
    for name, is_shift, low, high in ranges:
        largest = np.abs(values).max(axis=1)
        if is_shift:
            wrong, what, size = low > _TIMES_OFF * largest, "the largest value is", largest
        else:
            # The median resists outliers. A few values can lie close together by chance.
            size = np.median(values, axis=1) - values.min(axis=1)
            too_large = low > _TIMES_OFF * (np.ptp(values, axis=1) if values.shape[1] > 4 else largest)
            wrong, what = too_large | (high * 5 < size), "the data's spread is"
        for row in np.flatnonzero(wrong):
            complaints[row] = checks.wrong_unit(name, low, high, what, size[row])
    return complaints
