"""A case's log posterior density, up to a constant. `points` has a row for each free number."""

import numpy as np
from random_models.families import FAMILIES, log1mexp
from random_models.samples import SHARE_OF_CONTAMINANTS
from random_models.shifts import SHIFTS, by_variable

_LEAST_LOG_WINDOW = -1e7  # below this, a trimmed density is all rounding error


class Density:
    def __init__(self, case):
        self.case, self.names, self.sample = case, case.names, case.sample
        self.family, self.shift = FAMILIES[case.form.family], SHIFTS[case.form.shift]
        self.known = case.known._replace(x=case.known.x[:, None], condition=case.known.condition[:, None])
        self.priors = [case.priors[name] for name in self.names]
        self.sizes = np.array([case.sizes[name] for name in self.names])
        self.anchors = [self.names.index(name) for name in self.shift.anchors]
        self.low, self.high = np.array([prior.support for prior in self.priors], float).T
        for row, name in enumerate(self.family.parameters):
            if case.form.roles[name] != "log scale":
                self.low[row] = max(self.low[row], 0.0)
        self.exact = self.sample.begin == self.sample.end
        self.survived = np.isinf(self.sample.end)
        self.between = ~self.exact & ~self.survived
        self.sd = self.sample.values.std() or case.unit

    def __call__(self, points):
        with np.errstate(all="ignore"):
            total = self.log_likelihood(points)
            for prior, row in zip(self.priors, points, strict=True):
                total += prior.log_density(row)
            inside = ((points >= self.low[:, None]) & (points <= self.high[:, None])).all(axis=0)
        return np.where(inside & np.isfinite(total), total, -np.inf)

    def at(self, point):
        return self(point[:, None])[0]

    def shifts(self, points):
        """A row for each value, or one for all."""
        return np.atleast_2d(self.shift.value(by_variable(self.names, points), self.known))

    def log_likelihood(self, points):
        sample, shifts, parameters = self.sample, self.shifts(points), points[:2]
        begin, total = sample.begin[:, None] - shifts, np.zeros(points.shape[1])
        if self.exact.any():
            terms = self._past_shift(self.family.log_density, begin[self.exact], parameters, -np.inf)
            if sample.contaminated:
                stray = SHARE_OF_CONTAMINANTS / np.ptp(sample.values)
                terms = np.log((1 - SHARE_OF_CONTAMINANTS) * np.exp(terms) + stray)
            total += terms.sum(axis=0)
        if self.survived.any():
            total += self._past_shift(self.family.log_survival, begin[self.survived], parameters, 0).sum(
                axis=0
            )
        if self.between.any():
            end = sample.end[:, None] - shifts
            total += self._log_mass(begin[self.between], end[self.between], parameters).sum(axis=0)
        if sample.window:
            kept = self._log_mass(sample.window[0] - shifts, sample.window[1] - shifts, parameters)
            total -= len(begin) * np.where(kept > _LEAST_LOG_WINDOW, kept, np.nan).mean(axis=0)
        return total

    def gaps(self, point, times):
        """How far above its shift each of these times lies, one for each value."""
        return times - self.shifts(point[:, None])[:, 0]

    def _past_shift(self, function, elapsed, parameters, before):
        if not self.family.bounded:
            return function(elapsed, *parameters)
        return np.where(elapsed > 0, function(elapsed, *parameters), before)

    def _log_mass(self, begin, end, parameters):
        first, last = (self._past_shift(self.family.log_survival, t, parameters, 0) for t in (begin, end))
        return first + log1mexp(last - first)
