"""The distributions that people declare."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, _call_rv_op
from pymc.distributions.shape_utils import convert_shape, convert_size, find_size
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families
from shiftfit.distributions import checks, likelihoods, options
from shiftfit.distributions.observation import Observation
from shiftfit.distributions.op import ShiftedRV

_imposed: ContextVar[Observation | None] = ContextVar("imposed", default=None)


@contextmanager
def imposing(observation: Observation) -> Iterator[None]:
    """Add to whatever likelihood is declared here what `fit` knows of how the values were observed."""
    token = _imposed.set(observation)
    try:
        yield
    finally:
        _imposed.reset(token)


def imposed_observation() -> Observation:
    return _imposed.get() or Observation()


class Shifted(Continuous):
    """What the families' classes share: keyword-only parameters, checked data and a bounded shift."""

    family_name: ClassVar[str]

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> Any:
        if observed is not None and not isinstance(observed, Tensor):
            indexes = [each.index for each in (observed, *kwargs.values()) if hasattr(each, "iloc")]
            if not all(index.equals(indexes[0]) for index in indexes):
                raise ValueError(
                    f'The Series given for "{name}" have different indexes. Put them in one order.'
                )
            observed = checks.as_numbers(observed, name)
        if observed is not None:
            kwargs["_observed"] = observed
        rv = super().__new__(cls, name, *args, observed=observed, **kwargs)
        model = pm.modelcontext(None)
        if observed is not None and (likelihood := likelihoods.find(model, rv)) is not None:
            likelihoods.protect(model, likelihood)
        return rv

    @classmethod
    def dist(cls, *args: Any, shape: Any = None, size: Any = None, **kwargs: Any) -> Any:
        names = list(families.get(cls.family_name).LABELS)
        if args or not kwargs.keys() >= set(names):
            raise TypeError(f"{cls.__name__} takes its parameters by keyword: {'=, '.join(names)}=.")
        if shape is not None and size is not None:
            raise ValueError("Pass shape or size, not both.")
        parameters = [kwargs.pop(name) for name in names]
        size = find_size(shape=convert_shape(shape), size=convert_size(size), ndim_supp=0)
        return_next_rng = kwargs.pop("return_next_rng", False)
        how = _how_observed(kwargs)
        next_rng, rv = _call_rv_op(
            ShiftedRV.build, cls.family_name, tuple(how), *parameters, *how.values(), size=size, **kwargs
        )
        return (next_rng, rv) if return_next_rng else rv


def _how_observed(given: dict[str, Any]) -> dict[str, Any]:
    """Take the options that say how values were observed, and return the fields of `Observation`."""
    observed, share = given.pop("_observed", None), given.pop("contaminants", None)
    numbers = observed if isinstance(observed, np.ndarray) else None
    how = options.observation_fields(
        numbers, *(given.pop(n, None) for n in ("censored", "interval_end", "within", "resolution"))
    )
    if observed is not None:
        imposed = imposed_observation().present()
        if twice := how.keys() & imposed.keys():
            raise ValueError(f"Both the model and fit state {twice.pop()}. State it once.")
        how |= imposed
    if share is None:
        return how
    if isinstance(share, bool):
        raise TypeError(
            'In a model, contaminants is their share: a number, or a prior such as pm.Beta("share", 1.5, 60).'
        )
    if observed is None and "low" not in how:
        raise ValueError("Without observed values, contaminants need within=(low, high) to lie in.")
    # They are uniform over the window of trimming or, where that is open, the range of the data.
    floor, ceiling = how.get("low", -np.inf), how.get("high", np.inf)
    if observed is not None:
        floor = pt.switch(pt.isinf(floor), pt.min(observed), floor)
        ceiling = pt.switch(
            pt.isinf(ceiling), pt.maximum(observed, how.get("interval_end", -np.inf)).max(), ceiling
        )
    margin = how.get("resolution", 0.0) / 2
    return how | {"share": share, "floor": floor - margin, "ceiling": ceiling + margin}


def for_family(name: str) -> type[Shifted]:
    """The family's class. One that has none written out below gets a plain one."""
    written = (each for each in Shifted.__subclasses__() if each.family_name == name)
    return next(written, None) or type(families.get(name).TITLE, (Shifted,), {"family_name": name})


class ShiftedWeibull(Shifted):
    r"""The three-parameter Weibull: ``ShiftedWeibull(name, *, gamma, beta, alpha, ...)``.

    .. math:: f(x) = \frac{\gamma}{\beta} z^{\gamma - 1} e^{-z^\gamma},
              \quad z = \frac{x - \alpha}{\beta}, \quad x > \alpha

    With ``observed=``, a prior on ``alpha`` is kept below its own group's smallest observation.

    Parameters
    ----------
    gamma : shape, above 0. ``pm.Weibull`` calls this ``alpha``, which is why keywords are required.
    beta : scale, above 0.
    alpha : shift.
    resolution : the step that the values were rounded to. Tied minima need it.
    censored : true where right-censored, or "none", "right", "left" or "interval" for each value.
    interval_end : the later end of each interval-censored value.
    within : ``(low, high)``, outside which values were trimmed away.
    contaminants : the share of uniform stray values, a number or a prior. It lifts the bound on the shift.

    Examples
    --------
    >>> with pm.Model():
    ...     gamma = pm.TruncatedNormal("gamma", 2, 0.5, lower=0)
    ...     beta = pm.HalfNormal("beta", 300)
    ...     alpha = pm.Uniform("alpha", 0, 600)
    ...     sf.ShiftedWeibull("rt", gamma=gamma, beta=beta, alpha=alpha, observed=rt)
    """

    family_name = "weibull"


class ShiftedLogNormal(Shifted):
    """``ShiftedLogNormal(name, *, mu, sigma, alpha, ...)``: ``log(x - alpha)`` is normal, for x > alpha.

    The bound and the options are those of `ShiftedWeibull`.
    """

    family_name = "lognormal"


class ShiftedWald(Shifted):
    """``ShiftedWald(name, *, mu, lam, alpha, ...)``: ``x - alpha`` is inverse Gaussian, as in ``pm.Wald``.

    The bound and the options are those of `ShiftedWeibull`.
    """

    family_name = "wald"


class ShiftedGamma(Shifted):
    """``ShiftedGamma(name, *, gamma, beta, alpha, ...)``: ``x - alpha`` is gamma, of this shape and scale.

    ``beta`` is a scale, where in ``pm.Gamma`` it is a rate. The bound and the options are those of
    `ShiftedWeibull`.
    """

    family_name = "gamma"


class ExGaussian(Shifted):
    """``ExGaussian(name, *, mu, sigma, nu, ...)``: ``pm.ExGaussian`` with the options of `ShiftedWeibull`."""

    family_name = "exgaussian"
