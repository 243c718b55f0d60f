"""The PyMC random variable behind every family."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.dist_math import check_icdf_parameters, check_icdf_value, check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.distributions.transforms import Interval, _default_transform
from pymc.logprob.abstract import _icdf, _logccdf, _logcdf, _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from shiftfit import families
from shiftfit.distributions import graphs
from shiftfit.distributions.law import Law
from shiftfit.distributions.observation import Observation


class ShiftedRV(SymbolicRandomVariable):
    """Inputs: rng, size, the family's parameters, then the fields of `Observation` named in `observed_as`."""

    def __init__(self, *args: Any, family_name: str, observed_as: tuple[str, ...], **kwargs: Any) -> None:
        self.family_name, self.observed_as = family_name, observed_as
        title = families.get(family_name).TITLE
        self._print_name = (title, f"\\operatorname{{{title}}}")
        super().__init__(*args, **kwargs)

    def __eq__(self, other: Any) -> bool:
        # Ops that draw alike may still differ in their likelihood, as censoring does.
        return super().__eq__(other) is True and self.observed_as == other.observed_as

    def __hash__(self) -> int:
        return hash((self.family_name, self.observed_as))

    @classmethod
    def build(
        cls, family_name: str, observed_as: tuple[str, ...], *inputs: Any, size: Any = None, rng: Any = None
    ) -> Tensor:
        tensors = [pt.as_tensor(each).astype("float64") for each in inputs]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*tensors, ndims_params=[0] * len(tensors))
        inner = [tensor.type() for tensor in tensors]
        law, observation = _unpack(family_name, observed_as, inner)
        op = cls(
            inputs=[rng, size, *inner],
            outputs=list(observation.draw(law, rng, size)),
            extended_signature=f"[rng],[size]{',()' * len(tensors)}->[rng],()",
            name=f"shifted_{family_name}",
            family_name=family_name,
            observed_as=observed_as,
        )
        return op(rng, size, *tensors)

    def rebuild_rv(self, *inputs: Any, size: Any = None, rng: Any = None) -> Tensor:
        return self.build(self.family_name, self.observed_as, *inputs, size=size, rng=rng)

    def unpack(self, inputs: Sequence[Tensor]) -> tuple[Law, Observation]:
        return _unpack(self.family_name, self.observed_as, inputs[2:])


def _unpack(
    family_name: str, observed_as: Sequence[str], inputs: Sequence[Tensor]
) -> tuple[Law, Observation]:
    family = families.get(family_name)
    count = len(family.LABELS)
    law = Law(family, inputs[: count - 1], inputs[count - 1])
    return law, Observation(**dict(zip(observed_as, inputs[count:], strict=True)))


def _checked(result: Tensor, law: Law, observation: Observation) -> Tensor:
    positive = [f"{name} > 0" for name in law.family.LABELS if name not in law.family.REAL]
    return check_parameters(result, *law.conditions(), *observation.conditions(), msg=", ".join(positive))


@_logprob.register(ShiftedRV)
def _log_likelihood(op: ShiftedRV, values: Sequence[Tensor], *inputs: Tensor, **kwargs: Any) -> Tensor:
    law, observation = op.unpack(inputs)
    return graphs.before_indexing(
        _checked(observation.log_likelihood(law, values[0]), law, observation), [*values, *inputs]
    )


@_logcdf.register(ShiftedRV)
def _log_cdf(op: ShiftedRV, value: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    law, observation = op.unpack(inputs)
    return _checked(observation.log_mass(law, None, value), law, observation)


@_logccdf.register(ShiftedRV)
def _log_survival(op: ShiftedRV, value: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    law, observation = op.unpack(inputs)
    return _checked(observation.log_mass(law, value, None), law, observation)


@_icdf.register(ShiftedRV)
def _quantile(op: ShiftedRV, probability: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    law, observation = op.unpack(inputs)
    if observation.low is not None or observation.share is not None:
        raise NotImplementedError("A trimmed or contaminated distribution has no quantile function.")
    value = check_icdf_value(law.quantile(probability), probability)
    return check_icdf_parameters(value, *law.conditions(), msg="parameters must be positive")


@_support_point.register(ShiftedRV)
def _typical_value(op: ShiftedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    law, observation = op.unpack(inputs)
    value = law.typical()
    if observation.low is not None:
        value = pt.clip(value, observation.low, observation.high)
    return pt.full(inputs[1], value)


def _support(*inputs: Tensor) -> tuple[Tensor, None]:
    return inputs[-1], None


@_default_transform.register(ShiftedRV)
def _transform(op: ShiftedRV, rv: Tensor) -> Interval | None:
    """A latent variable is sampled above its shift."""
    plain = families.get(op.family_name).BOUNDED and not op.observed_as
    return Interval(bounds_fn=_support) if plain else None
