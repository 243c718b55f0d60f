"""A case as a PyMC model, and what shiftfit says about it."""

import warnings

import numpy as np
import pymc as pm
from random_models.families import FAMILIES
from random_models.priors import POWER_OF_POTENTIAL
from random_models.samples import SHARE_OF_CONTAMINANTS
from random_models.shifts import SHIFTS

import shiftfit as sf


def data(case):
    return case.sample.values + case.origin


def model(case):
    with pm.Model() as declared:
        declaration(case)(data(case))
    return declared


def declaration(case, with_options=True):
    """`declare(y)`. Without the options of observation, it is for `sf.fit(y, **options(case))`."""
    family, sample, observation = FAMILIES[case.form.family], case.sample, case.form.observation
    distribution = getattr(sf, family.class_name)

    def declare(y):
        names = dict.fromkeys(name.partition("[")[0] for name in case.names)
        variables = {name: _prior(case, name) for name in names}
        parameters = {name: variables[name] for name in family.parameters}
        parameters[family.shift] = SHIFTS[case.form.shift].value(variables, case.known)
        if observation == "pm.Censored":
            pm.Censored("y", distribution.dist(**parameters), lower=None, upper=data(case).max(), observed=y)
        elif observation == "pm.Truncated":
            low, high = np.array(sample.window) + case.origin
            pm.Truncated("y", distribution.dist(**parameters), lower=low, upper=high, observed=y)
        else:
            parameters |= {"contaminants": SHARE_OF_CONTAMINANTS} if sample.contaminated else {}
            distribution("y", **parameters, **(options(case) if with_options else {}), observed=y)

    return declare


def options(case):
    sample = case.sample
    match case.form.observation:
        case "rounded":
            return {"resolution": sample.step}
        case "right-censored":
            return {"censored": np.isinf(sample.end)}
        case "interval-censored":
            between = sample.end > sample.begin
            ends = np.where(between, sample.end + case.origin, np.nan)
            return {"censored": np.where(between, "interval", "none"), "interval_end": ends}
        case "trimmed":
            return {"within": tuple(end + case.origin for end in sample.window)}
    return {}


def answer(case, part):
    """The summary of the "mode" or the "posterior", with a row for each free number."""
    seed = 1000 * case.form.number + case.variant
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the status says the same
        if case.form.route == "fit":
            how = {"method": "quadrature", "random_seed": seed} if part == "posterior" else {}
            declare = declaration(case, with_options=False)
            result = sf.fit(data(case), model=declare, **options(case), **how, cores=1, progressbar=False)
        elif part == "mode":
            result = sf.find_map(model(case))
        else:
            result = sf.sample(model(case), random_seed=seed, cores=1, progressbar=False)
        return sf.summary(result).loc[case.names]


def _prior(case, variable):
    elements = [name for name in case.names if name.partition("[")[0] == variable]
    prior = case.priors[elements[0]]
    numbers = prior.numbers_from(case.origin if variable == "alpha" else 0.0)
    if variable == "b":
        numbers = {key: np.array([case.priors[name].numbers[key] for name in elements]) for key in numbers}
    shape = {"shape": len(elements)} if len(elements) > 1 else {}
    if prior.kind not in POWER_OF_POTENTIAL:
        return getattr(pm, prior.kind)(variable, **numbers, **shape)
    rv = pm.Normal(variable, numbers["mu"], numbers["sigma"], **shape)
    distance = (rv - numbers["at"]) / numbers["reach"]
    power = POWER_OF_POTENTIAL[prior.kind]
    pm.Potential(f"{variable}_penalty", -abs(distance) if power == 1 else -(distance**power))
    return rv
