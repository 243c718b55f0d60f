"""Whether the data have pushed a variable far into a tail of its prior."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import ancestors
from pytensor.tensor.random.op import RNGConsumerOp
from scipy.special import ndtri_exp

from shiftfit import graphs
from shiftfit._compat.pymc import support_point
from shiftfit.distributions.likelihoods import Likelihood
from shiftfit.distributions.vague_priors import ExpRV
from shiftfit.distributions.wrapped_prior import declared_prior
from shiftfit.results import cells

_CHANCE = 0.004  # of a false alarm, over all variables
_LEAST_LEARNT = 0.2  # share of the prior's variance: where the data say less, the score would be all noise
_DRAWS, _FARTHEST = 200, 8.0  # the second in normal scores, beyond which a CDF has no precision left


def strain(likelihood: Likelihood, mode: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each group, the most that a prior's log density at the mode lies below that at the prior's centre.

    Priors that depend on other priors are left out, and so are those that yield anyway: in logs, or scaled by the data.
    """
    falls = [np.zeros(len(next(iter(mode.values()))))]
    for role, tensor in likelihood.roles.items():
        rv = graphs.selected_from(tensor)
        if graphs.is_made_by(rv, RNGConsumerOp) and not graphs.is_flat(prior := declared_prior(rv)):
            others = [each for each in ancestors(prior.owner.inputs) if each.name and graphs.is_random(each)]
            yields = graphs.is_made_by(prior, ExpRV) or graphs.nearest([prior], [likelihood.values])
            if not (others or prior.ndim or yields):
                at = pt.concatenate([support_point(prior)[None], mode[role]])
                [logs] = graphs.evaluate(pm.logp(prior, at, warn_rvs=False))
                falls.append(np.nan_to_num(logs[0] - logs[1:], posinf=0.0))
    return np.max(falls, axis=0)


def conflicts(model: pm.Model, draws: xr.Dataset) -> dict[str, float]:
    """The worst score of each variable that fights its prior. Only priors that depend on no other are judged."""
    scores = {}
    for rv in model.free_RVs:
        prior = declared_prior(rv)
        depends = graphs.nearest(prior.owner.inputs, model.free_RVs)
        if depends or graphs.is_flat(prior) or not rv.dtype.startswith("float"):
            continue
        values = cells.pooled(draws, rv)
        values = values[:: -(-len(values) // _DRAWS)]
        try:
            centre, typical = np.median(values, axis=0), support_point(prior)
            logs = [pm.logcdf(prior, values), pm.logp(prior, centre), pm.logp(prior, typical)]
            log_cdf, at_centre, at_typical = graphs.evaluate(*logs)
        except (NotImplementedError, ValueError):  # it has no CDF
            continue
        normal = ndtri_exp(log_cdf).clip(-_FARTHEST, _FARTHEST)
        # For a normal prior and likelihood this is the data's distance from the prior, in its own sds.
        score = normal.mean(axis=0) / np.sqrt(np.maximum(1 - normal.var(axis=0), _LEAST_LEARNT))
        scores[rv.name] = np.ravel(np.where(at_centre <= at_typical, score, 0.0))  # a half-normal expects 0
    limit = -ndtri_exp(np.log(_CHANCE / 2 / max(sum(map(len, scores.values())), 1)))
    worst = {name: each[np.abs(each).argmax()] for name, each in scores.items()}
    return {name: float(score) for name, score in worst.items() if abs(score) > limit}
