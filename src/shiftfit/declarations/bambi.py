"""The shifted distributions as Bambi families."""

from typing import Any

from shiftfit import families
from shiftfit.declarations import classes


def bambi_family(family: str = "weibull") -> Any:
    """A ``bambi.Family`` whose main formula acts on the scale, or on ``mu`` where the family has one.

    Positive parameters have a log link. Bambi needs a prior for each of the others, and docs/hierarchical.md
    has the recipe for a shift that differs between people.
    """
    try:
        import bambi
    except ImportError:
        raise ImportError('Bambi is not installed. Add it with: pip install ".[bambi]"') from None
    law = families.get(family)
    links = {name: "identity" if name in law.REAL else "log" for name in law.LABELS}
    parent, dist = "mu" if "mu" in links else "beta", classes.for_family(family)
    return bambi.Family(law.TITLE, bambi.Likelihood(law.TITLE, list(links), parent, dist), links)
