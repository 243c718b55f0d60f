"""The shifted likelihoods of a model, as its graph states them."""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families, graphs
from shiftfit._compat.pymc import CensoredRV, TruncatedRV
from shiftfit._compat.pytensor import redefine
from shiftfit.distributions.bound import is_open
from shiftfit.distributions.law import Law
from shiftfit.distributions.observation import Observation
from shiftfit.distributions.op import Form, ShiftedRV


@dataclass(frozen=True)
class Likelihood:
    """An observed variable of a shifted family, seen through `pm.Censored` and `pm.Truncated`."""

    rv: Tensor
    values: Tensor
    law: Law
    observation: Observation
    step_is_stated: bool = False

    @property
    def roles(self) -> dict[str, Tensor]:
        """What the model puts in the place of each of the family's parameters."""
        roles = dict(zip(self.law.family.LABELS, [*self.law.parameters, self.law.shift], strict=True))
        return roles if self.observation.share is None else roles | {"contaminants": self.observation.share}

    @property
    def columns(self) -> dict[str, Tensor]:
        """The values, and all that is known beforehand of how they were observed."""
        fields = replace(self.observation, share=None).map(pt.as_tensor).present()
        # A window of trimming is known whole, or not at all.
        window = [fields[end] for end in fields.keys() & {"low", "high"}]
        known = [n for n, f in fields.items() if not graphs.is_random(*(window if f in window else [f]))]
        return {"value": self.values} | {name: fields[name] for name in known}

    @property
    def bounds_shift(self) -> bool:
        return self.law.family.BOUNDED and self.observation.share is None

    @property
    def has_bounded_shift(self) -> bool:
        return self.bounds_shift and graphs.is_random(self.law.shift)

    @property
    def event_limit(self) -> Tensor:
        return self.observation.event_limit(self.values)

    def as_stated(self) -> "Likelihood":
        """Without a step that was found in its data."""
        unrounded = replace(self.observation, resolution=None)
        return self if self.step_is_stated else replace(self, observation=unrounded)

    def written(self) -> "Likelihood":
        """Make the variable a `ShiftedRV` that says all this itself. This changes its model."""
        fields = self.observation.with_strays_among(self.values).present()
        form = Form(self.law.family.NAME, tuple(fields), self.step_is_stated)
        size = self.rv.owner.inputs[1] if graphs.is_made_by(self.rv, ShiftedRV) else tuple(self.values.shape)
        inputs = *self.law.parameters, self.law.shift, *fields.values()
        redefine(self.rv, ShiftedRV.build(form, *inputs, size=size))
        return replace(self, observation=self.rv.owner.op.unpack(self.rv.owner.inputs)[1])


def find_all(model: pm.Model) -> list[Likelihood]:
    return [likelihood for rv in model.observed_RVs if (likelihood := find(model, rv)) is not None]


def find(model: pm.Model, rv: Tensor) -> Likelihood | None:
    values = model.rvs_to_values[rv].astype("float64")
    op, inputs, outer = rv.owner.op, rv.owner.inputs, {}
    if isinstance(op, CensoredRV):
        inner, lower, upper = inputs
        for side, limit, beyond in (("left", lower, values < lower), ("right", upper, values > upper)):
            if not is_open(limit):  # NaN marks a value that the wrapper rules out
                outer[side] = pt.switch(beyond, np.float64("nan"), pt.eq(values, limit))
        op, inputs = inner.owner.op, inner.owner.inputs
    if isinstance(op, TruncatedRV):
        op, (*inputs, outer["low"], outer["high"]) = op.base_rv_op, inputs
    if isinstance(op, pm.ExGaussian.rv_type):
        mu, sigma, nu = inputs[2:]
        return Likelihood(rv, values, Law(families.get("exgaussian"), [sigma, nu], mu), Observation(**outer))
    if not isinstance(op, ShiftedRV):
        return None
    law, observation = op.unpack(inputs)
    if outer.keys() & set(op.form.fields) or ("low" in outer and observation.share is not None):
        raise ValueError(f'The wrapper of "{rv.name}" clashes with its options. Use censored= and within=.')
    return Likelihood(rv, values, law, replace(observation, **outer), op.form.step_is_stated)
