"""Which priors can give a posterior a second peak."""

import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import graphs
from shiftfit._compat.pymc import continuous
from shiftfit.distributions.op import ShiftedRV
from shiftfit.distributions.vague_priors import ExpRV, ThresholdRV
from shiftfit.distributions.wrapped_prior import declared_prior

# These pull the harder, the farther a value lies out, so the data never break away from them to a peak of their own.
_LIGHT = (
    "Flat HalfFlat Uniform Normal TruncatedNormal HalfNormal Exponential Gamma InverseGamma LogNormal Weibull"
)
_GENTLE = (
    *(getattr(pm, name).rv_type for name in _LIGHT.split()),
    pm.MvNormal.rv_type,
    ShiftedRV,
    ThresholdRV,
)
_WIDE = 0.7  # the least sd of a log with heavy tails that does not either
_ONE_PEAK = tuple(
    kind
    for name in [*continuous.__all__, "ZeroSumNormal", "Dirichlet"]
    if name != "Interpolated" and isinstance(kind := getattr(getattr(pm, name), "rv_type", None), type)
)
_OTHER_PROPER = ExpRV, pm.Interpolated.rv_type, pm.Mixture.rv_type


def is_gentle(variable: Tensor) -> bool:
    """Of a free variable or a potential."""
    if graphs.is_made_by(prior := declared_prior(variable), ExpRV):
        return is_gentle_on_a_log(prior.owner.inputs[0])
    if graphs.is_made_by(prior, pm.Beta.rv_type):
        return all(_is_at_least(each, 1) for each in prior.owner.op.dist_params(prior.owner))
    return graphs.is_made_by(prior, _GENTLE) or getattr(variable.tag, "is_gentle", False)


def is_gentle_on_a_log(prior: Tensor) -> bool:
    is_wide = graphs.is_made_by(prior, pm.StudentT.rv_type) and _is_at_least(prior.owner.inputs[-1], _WIDE)
    return is_wide or is_gentle(prior)


def may_have_peaks(model: pm.Model) -> bool:
    """Whether some prior may itself have several."""
    known = (
        is_gentle(rv) or graphs.is_made_by(declared_prior(rv), (*_ONE_PEAK, ExpRV)) for rv in model.free_RVs
    )
    return not all(known) or not all(map(is_gentle, model.potentials))


def are_proper(model: pm.Model) -> bool:
    """Whether that is known of them all."""
    priors, known = map(declared_prior, model.free_RVs), (*_GENTLE, *_ONE_PEAK, *_OTHER_PROPER)
    is_known = all(graphs.is_made_by(each, known) and not graphs.is_flat(each) for each in priors)
    return is_known and all(map(is_gentle, model.potentials))


def _is_at_least(setting: Tensor, least: float) -> bool:
    return not graphs.is_random(setting) and bool((graphs.evaluate(setting)[0] >= least).all())
