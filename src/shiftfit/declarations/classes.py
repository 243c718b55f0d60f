"""The distributions that people declare."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from shiftfit import families, graphs
from shiftfit._compat.pymc import after_naming
from shiftfit.data import options, ties
from shiftfit.data.numbers import as_numbers
from shiftfit.declarations import following, preparing
from shiftfit.distributions import likelihoods
from shiftfit.distributions.op import Form, ShiftedRV

after_naming(following.follow)


class Shifted(pm.Continuous):
    """What the families' classes share: keyword-only parameters, checked data and a bounded shift."""

    family_name: ClassVar[str]
    rv_type, rv_op = ShiftedRV, ShiftedRV.build

    @graphs.in_double_precision()
    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> Any:
        values = observed
        if observed is not None and not isinstance(observed, Tensor):
            indexes = [each.index for each in (observed, *kwargs.values()) if hasattr(each, "iloc")]
            if not all(index.equals(indexes[0]) for index in indexes):
                raise ValueError(f'The Series for "{name}" have different indexes. Put them in one order.')
            options.check_units(observed, kwargs)
            values = as_numbers(observed, name, missing=kwargs.get("interval_end") is not None)
        # PyMC would impute the missing start of an interval, so the options are read before it sees the values.
        stated = _stated(values if isinstance(values, np.ndarray) else None, kwargs)
        values = as_numbers(stated.pop("value"), name) if "value" in stated else values
        rv = super().__new__(cls, name, *args, observed=values, _values=values, _fields=stated, **kwargs)
        model, rv.tag.is_being_declared = pm.modelcontext(None), False
        is_ours = values is not None and not preparing.is_left_to_caller(observed)
        if is_ours and (likelihood := likelihoods.find(model, rv)):
            preparing.prepare(model, likelihood, settable=preparing.can_be_set(likelihood))
        return rv

    @classmethod
    def dist(
        cls, *args: Any, contaminants: Any = None, _values: Any = None, _fields: Any = None, **kwargs: Any
    ) -> Any:
        names = list(families.get(cls.family_name).LABELS)
        if args or not kwargs.keys() >= set(names):
            raise TypeError(f"{cls.__name__} takes its parameters by keyword: {'=, '.join(names)}=.")
        parameters = [kwargs.pop(name) for name in names]
        stated = _stated(None, kwargs) if _fields is None else _fields
        fields = ties.without_zero_step(stated)
        if isinstance(contaminants, bool):
            raise TypeError("In a model, contaminants is their share: a number, or a prior such as pm.Beta.")
        if contaminants is not None:
            if _values is None and "low" not in fields:
                raise ValueError("Without observed values, contaminants need within=(low, high) to lie in.")
            ends = {"floor": fields.get("low", -np.inf), "ceiling": fields.get("high", np.inf)}
            fields |= {"share": contaminants} | ends  # an open end is closed when the data are prepared
        form = Form(cls.family_name, tuple(fields), "resolution" in stated)
        # PyMC's metaclass gives each subclass an empty rv_op of its own.
        rv = super(Shifted, Shifted).dist([form, *parameters, *fields.values()], **kwargs)
        if _values is not None:
            rv.tag.is_being_declared = True
        return rv


def _stated(values: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """This takes the options of observation out of `kwargs`."""
    return options.fields_of(values, {name: kwargs.pop(name, None) for name in options.OPTIONS})


def for_family(name: str) -> type[Shifted]:
    """The family's class. One that has none written out below gets a plain one."""
    written = (each for each in Shifted.__subclasses__() if each.family_name == name)
    return next(written, None) or type(families.get(name).TITLE, (Shifted,), {"family_name": name})


@graphs.in_double_precision()
def simulate(family: str, parameters: Any, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return pm.draw(for_family(family).dist(**parameters, shape=shape), random_seed=rng, mode="FAST_COMPILE")


class ShiftedWeibull(Shifted):
    r"""The three-parameter Weibull: ``ShiftedWeibull(name, *, gamma, beta, alpha, ...)``.

    .. math:: f(x) = \frac{\gamma}{\beta} z^{\gamma - 1} e^{-z^\gamma},
              \quad z = \frac{x - \alpha}{\beta}, \quad x > \alpha

    With ``observed=``, ``alpha`` is kept below the data, be it a prior or an expression that rises with one.

    Parameters
    ----------
    gamma : shape, above 0. ``pm.Weibull`` calls this ``alpha``, which is why keywords are required.
    beta : scale, above 0.
    alpha : shift.
    resolution : the step that the values were rounded to. By default it is found from the data where a
        minimum is tied, and 0 turns that off.
    censored : true where right-censored, or a code for each value: F, S, "none", "right", "left", "interval".
    event : the opposite of ``censored``: true where the event was seen.
    interval_end : the later end of each interval-censored value. Either end may be NaN, for an open one.
    entry : the age at which each unit came under observation.
    counts : how many units each value stands for.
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
