"""The PyMC random variable behind every family."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from shiftfit import families, graphs
from shiftfit._compat import pymc as internals
from shiftfit.distributions import fusing
from shiftfit.distributions.law import Law
from shiftfit.distributions.observation import Observation


class Form(NamedTuple):
    """All that tells one `ShiftedRV` from another."""

    family: str
    fields: tuple[str, ...]  # of `Observation`, which follow the family's parameters among the inputs
    step_is_stated: bool  # otherwise any resolution was found by the rule for ties, and may be found anew

    def unpack(self, inputs: Sequence[Tensor]) -> tuple[Law, Observation]:
        family = families.get(self.family)
        *parameters, shift = inputs[: len(family.LABELS)]
        fields = zip(self.fields, inputs[len(family.LABELS) :], strict=True)
        return Law(family, parameters, shift), Observation(**dict(fields))


class ShiftedRV(pm.SymbolicRandomVariable):
    """Inputs: rng, size, and those that its `Form` lists."""

    ndim_supp = 0

    def __init__(self, *args: Any, form: Form, **kwargs: Any) -> None:
        self.form = form
        internals.set_title(self, families.get(form.family).TITLE)
        super().__init__(*args, **kwargs)

    def __eq__(self, other: Any) -> bool:
        # Ops that draw alike may still differ in their likelihood, as censoring does.
        return super().__eq__(other) is True and self.form == other.form

    def __hash__(self) -> int:
        return hash(self.form)

    @classmethod
    def build(cls, form: Form, *inputs: Any, size: Any = None, rng: Any = None) -> Tensor:
        tensors = [pt.as_tensor(each).astype("float64") for each in inputs]
        rng, size = internals.normalize_rng_param(rng), normalize_size_param(size)
        if not isinstance(size, Tensor):
            size = pt.as_tensor(pt.broadcast_shape(*tensors), dtype="int64")
        inner = [tensor.type() for tensor in tensors]
        law, observation = form.unpack(inner)
        # A step that was found in these data says nothing of new ones.
        drawn = observation if form.step_is_stated else replace(observation, resolution=None)
        outputs = list(drawn.draw(law, rng, size))
        signature = f"[rng],[size]{',()' * len(tensors)}->[rng],()"
        op = cls([rng, size, *inner], outputs, extended_signature=signature, name=form.family, form=form)
        return op(rng, size, *tensors)

    def rebuild_rv(self, *inputs: Any, size: Any = None, rng: Any = None) -> Tensor:
        return self.build(self.form, *inputs, size=size, rng=rng)

    def unpack(self, inputs: Sequence[Tensor]) -> tuple[Law, Observation]:
        return self.form.unpack(inputs[2:])


def _checked(result: Tensor, law: Law, observation: Observation) -> Tensor:
    conditions = law.conditions() + observation.conditions()
    return internals.check_parameters(result, *conditions, msg=law.what_must_hold())


@internals.log_density_of.register(ShiftedRV)
def _log_likelihood(op: ShiftedRV, values: Sequence[Tensor], *inputs: Tensor, **kwargs: Any) -> Tensor:
    law, observation = op.unpack(inputs)
    checked = _checked(observation.counted(observation.log_likelihood(law, values[0])), law, observation)
    return fusing.marked(graphs.before_indexing(checked, [*values, *inputs]), op.form, values[0], inputs[2:])


@internals.log_cdf_of.register(ShiftedRV)
def _log_cdf(op: ShiftedRV, value: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    law, observation = op.unpack(inputs)
    return _checked(observation.log_mass(law, None, value), law, observation)


@internals.log_survival_of.register(ShiftedRV)
def _log_survival(op: ShiftedRV, value: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    law, observation = op.unpack(inputs)
    return _checked(observation.log_mass(law, value, None), law, observation)


@internals.quantile_of.register(ShiftedRV)
def _quantile(op: ShiftedRV, probability: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    law, observation = op.unpack(inputs)
    if observation.present().keys() & {"low", "entry", "share"}:
        raise NotImplementedError("A trimmed or contaminated distribution has no quantile function.")
    value = internals.check_icdf_value(law.quantile(probability), probability)
    return internals.check_icdf_parameters(value, *law.conditions(), msg="parameters must be positive")


@internals.support_point_of.register(ShiftedRV)
def _typical_value(op: ShiftedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    law, observation = op.unpack(inputs)
    return pt.full(inputs[1], observation.kept_inside(law.typical()))


def _support(*inputs: Tensor) -> tuple[Tensor, None]:
    return inputs[-1], None


@internals.transform_of.register(ShiftedRV)
def _transform(op: ShiftedRV, rv: Tensor) -> Any:
    """A latent variable is sampled above its shift."""
    plain = families.get(op.form.family).BOUNDED and not op.form.fields
    return internals.IntervalTransform(_support) if plain else None
