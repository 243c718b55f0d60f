"""The form of a random model: all that shiftfit compiles for, and none of the numbers."""

from dataclasses import dataclass

import numpy as np
from random_models import priors
from random_models.families import FAMILIES
from random_models.shifts import SHIFTS

SEED = 2013
_FAMILIES = {"weibull": 5, "lognormal": 1.25, "wald": 1.25, "gamma": 1.5, "exgaussian": 1}
_OBSERVATIONS = {"exact": 4.5, "tied": 1.5} | dict.fromkeys(
    [
        "rounded",
        "right-censored",
        "pm.Censored",
        "interval-censored",
        "trimmed",
        "pm.Truncated",
        "contaminated",
    ],
    1,
)
# The kinds of prior that suit each role.
ROLES = {
    "shape": list(priors.KINDS),
    "shape from 1": ["Uniform", "TruncatedNormal"],
    "positive": list(priors.KINDS),
    "log scale": priors.WITH_LOCATION,
    "shift": list(priors.KINDS),
    "positive shift": priors.POSITIVE,
    "log shift": priors.WITH_LOCATION,
    "slope": priors.WITH_LOCATION,
    "delay": priors.POSITIVE,
    "factor": priors.POSITIVE,
    "z": ["Normal"],
}
_COMMON = {"Normal": 3, "TruncatedNormal": 2, "Uniform": 2, "HalfNormal": 2, "LogNormal": 2}


@dataclass(frozen=True)
class Form:
    number: int
    family: str
    shift: str
    observation: str
    route: str  # "model" for find_map and sample, or "fit" for fit's mode and quadrature
    roles: dict  # of each free number, the family's first
    kinds: dict  # of their priors


def pick(weights, rng):
    chances = np.array(list(weights.values()), float)
    return list(weights)[rng.choice(len(weights), p=chances / chances.sum())]


def form(number):
    rng = np.random.default_rng([SEED, number])
    family = pick(_FAMILIES, rng)
    shift = pick({name: each.weight for name, each in SHIFTS.items()}, rng)
    observation = pick(_OBSERVATIONS | ({} if SHIFTS[shift].shared else {"tied": 0}), rng)
    roles = dict.fromkeys(FAMILIES[family].parameters, "positive") | SHIFTS[shift].roles
    if "gamma" in roles:
        roles["gamma"] = pick({"shape": 6, "shape from 1": 1}, rng)
    if family == "lognormal":
        roles["mu"] = "log scale"

    kinds, of_variable = {}, {}
    for name, role in roles.items():
        variable = name.partition("[")[0]
        suited = priors.ELEMENTWISE if variable == "b" else ROLES[role]
        kinds[name] = of_variable.setdefault(
            variable, pick({each: _COMMON.get(each, 1) for each in suited}, rng)
        )
    route = "fit" if len(roles) <= 4 and rng.random() < 0.4 else "model"
    return Form(number, family, shift, observation, route, roles, kinds)
