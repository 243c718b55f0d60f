"""The reference against scipy.stats, closed forms and a grid, and the judge against spoiled answers. Data are simulated."""

from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pytest
from random_models import cases, chains, forms, peaks, reference, verdicts
from random_models.density import Density
from random_models.families import FAMILIES
from random_models.priors import KINDS, Prior
from random_models.samples import Sample
from scipy import stats

PLAIN = cases.case(0, 0)  # a Weibull with a bare shift and exact values


def uniform(lower, upper):
    return Prior("Uniform", {"lower": lower, "upper": upper})


def plain_with(values=None, **priors):
    sample = PLAIN.sample if values is None else Sample(values, values, values)
    zeros = np.zeros(len(sample.values))
    known = PLAIN.known._replace(x=zeros, group=zeros.astype(int), condition=zeros)
    return replace(PLAIN, sample=sample, known=known, priors=PLAIN.priors | priors)


def j_shaped(**priors):
    values = 300 + stats.weibull_min(0.6, 0, 100).ppf((np.arange(30) + 0.5) / 30)
    return plain_with(
        values, **{"gamma": uniform(0.2, 5), "beta": uniform(1, 900), "alpha": uniform(0, 600)} | priors
    )


def outcome(case, status, point, se=np.nan):
    table = pd.DataFrame({"map": point, "se": se, "status": status}, index=case.names)
    return verdicts.of_mode(case, table).outcome


@pytest.mark.parametrize("kind", KINDS)
def test_each_prior_is_scipys_up_to_a_constant(kind):
    prior = Prior(kind, KINDS[kind].numbers(100.0, 30.0, 0.0, np.random.default_rng(0)))
    x = np.linspace(*np.clip(prior.support, -50, 400), 50)[1:-1]
    assert np.ptp(prior.log_density(x) - KINDS[kind].in_scipy(x, **prior.numbers)) < 1e-9


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("is_j_shaped", [False, True])
def test_each_family_is_scipys_in_both_tails(name, is_j_shaped):
    family = FAMILIES[name]
    parameters = family.truth(100.0, is_j_shaped, np.random.default_rng(0))
    law = family.in_scipy(*parameters)
    times = law.ppf([1e-9, 1e-4, 0.1, 0.5, 0.9, 1 - 1e-4, 1 - 1e-9])
    assert family.log_density(times, *parameters) == pytest.approx(law.logpdf(times), rel=1e-9)
    survival = family.log_survival(times, *parameters)
    assert survival[3:] == pytest.approx(law.logsf(times[3:]), rel=1e-8)
    assert -np.expm1(survival) == pytest.approx(law.cdf(times), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "observation", ["exact", "tied", "right-censored", "interval-censored", "trimmed", "contaminated"]
)
def test_each_kind_of_observation_has_its_textbook_likelihood(observation):
    form = next(f for f in map(forms.form, count()) if (f.observation, f.shift) == (observation, "bare"))
    case = cases.case(form.number, 0)
    sample, point = case.sample, np.array(list(case.truth.values()))
    point[2] = sample.values.min() - 5 * case.unit
    law = FAMILIES[form.family].in_scipy(*point[:2])
    begin, end = sample.begin - point[2], sample.end - point[2]
    each = np.where(begin == end, law.pdf(begin), law.sf(begin) - law.sf(end))
    if sample.window:
        each /= np.diff(law.cdf(np.array(sample.window) - point[2]))
    if sample.contaminated:
        each = 0.98 * each + 0.02 / np.ptp(sample.values)
    with np.errstate(all="ignore"):
        assert Density(case).log_likelihood(point[:, None]) == pytest.approx(np.log(each).sum())


def test_the_chains_agree_with_a_grid_where_the_prior_has_two_peaks():
    mixture = {
        "w": np.array([0.7, 0.3]),
        "mu": PLAIN.sample.values.min() - [150, 20],
        "sigma": np.array([5.0, 5.0]),
    }
    case = plain_with(gamma=uniform(1, 9), beta=uniform(20, 350), alpha=Prior("NormalMixture", mixture))
    edges = [np.linspace(*ends, 81) for ends in [(1, 9), (20, 350), PLAIN.sample.values.min() - [180, 0]]]
    grid = np.array(np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges), indexing="ij"))
    heights = np.array([Density(case)(plane.reshape(3, -1)) for plane in grid.swapaxes(0, 1)]).reshape(
        80, 80, 80
    )
    mass, posterior = np.exp(heights - heights.max()), chains.posterior(Density(case), effort=1)
    for row in range(3):
        cdf = np.moveaxis(mass, row, 0).sum(axis=(1, 2)).cumsum() / mass.sum()
        assert [posterior.cdf(row, edge)[0] for edge in edges[row][1:]] == pytest.approx(cdf, abs=0.015)
    assert len(peaks.landscape(Density(case)).peaks) == 2


def test_a_corner_is_a_peak_with_a_closed_form():
    case = j_shaped(gamma=uniform(1, 5))
    values = case.sample.values
    corner = [1, values.mean() - values.min(), values.min()]
    assert reference.landscape(case).peaks[0][1] == pytest.approx(corner, rel=1e-5)
    error = corner[1] / np.sqrt(len(values))
    assert outcome(case, "at_bound", corner, [np.nan, error, np.nan]) == verdicts.RIGHT
    assert outcome(case, "at_bound", corner, [np.nan, 2 * error, np.nan]) == verdicts.WRONG
    assert outcome(case, "at_bound", corner, [np.nan, error, 1]) == verdicts.WRONG


def test_the_pole_is_no_peak():
    case = j_shaped()
    pole = [0.6, 100, case.sample.values.min()]
    assert not reference.landscape(case).peaks
    assert outcome(case, "at_minimum", pole) == verdicts.RIGHT
    assert outcome(case, "ok", pole) == verdicts.WRONG
    assert outcome(case, "ok", [0.6, 100, 299]) == verdicts.WRONG
    assert outcome(case, "at_minimum", [0.6, 100, 299]) == verdicts.FALSE_STATUS


def test_spoiled_modes_are_caught():
    case = plain_with(gamma=uniform(1.01, 20), beta=uniform(1, 900), alpha=uniform(0, 600))
    shape, shift, scale = stats.weibull_min.fit(
        case.sample.values, 2, loc=case.sample.values.min() - 20, scale=100
    )
    mode = np.array([shape, scale, shift])
    assert outcome(case, "ok", mode) == verdicts.RIGHT
    assert outcome(case, "ok", mode * [1, 1.05, 1]) == verdicts.WRONG
    assert outcome(case, "at_bound", mode) == verdicts.FALSE_STATUS
    assert outcome(case, "no_mode", mode * np.nan) == verdicts.FALSE_STATUS
    assert outcome(case, "at_minimum", [1, scale, case.sample.values.min()]) == verdicts.FALSE_STATUS


@pytest.mark.parametrize(("median", "expected"), [(500, verdicts.RIGHT), (550, verdicts.WRONG)])
def test_a_median_that_is_off_by_five_percent_is_caught(median, expected):
    quantiles = reference.posterior(PLAIN, effort=1).quantiles.mean(axis=0)[:, [55, median, 945]]
    table = pd.DataFrame(quantiles, PLAIN.names, ["eti89_lb", "median", "eti89_ub"]).assign(status="ok")
    assert verdicts.of_posterior(PLAIN, table).outcome == expected
