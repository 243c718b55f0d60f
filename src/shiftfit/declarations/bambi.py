"""The shifted distributions as Bambi families."""

from typing import Any

from shiftfit import families
from shiftfit.distributions import classes


def bambi_family(family: str = "weibull") -> Any:
    """A ``bambi.Family`` whose main formula acts on the scale, or on ``mu`` where the family has one.

    Positive parameters have a log link. Bambi needs a prior for each of the others, and docs/hierarchical.md
    has the recipe for a shift that differs between people.
    """
    try:
        import bambi
    except ImportError:
        raise ImportError(
            'Bambi is not installed. Install shiftfit with its extra: pip install ".[bambi]"'
        ) from None
    law = families.get(family)
    names = list(law.LABELS)
    likelihood = bambi.Likelihood(
        law.TITLE, params=names, parent="mu" if "mu" in names else "beta", dist=classes.for_family(family)
    )
    return bambi.Family(
        law.TITLE, likelihood, {name: "identity" if name in law.REAL else "log" for name in names}
    )
