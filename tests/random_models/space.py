"""Unbounded coordinates for a region of the free numbers, in which a shift's anchor is its log gap."""

import numpy as np
from random_models.shifts import by_variable
from scipy import special

FARTHEST = 24.0  # a coordinate this far out is within 4e-11 of its limit


class Space:
    """The free numbers lie from `low` to `high`, and each value's shift lies below its entry in `limits`."""

    def __init__(self, density, low, high, limits):
        self.density, self.low, self.high, self.limits = density, low, high, limits[:, None]
        self.centres = np.array([density.case.truth[name] for name in density.names])
        anchors, groups = density.anchors, density.case.known.group
        self.rows = {
            anchor: rows
            for group, anchor in enumerate(anchors)
            if (rows := np.isfinite(limits) & ((groups == group) | (len(anchors) == 1))).any()
        }
        self.order = sorted(
            range(len(low)), key=anchors.__contains__
        )  # an anchor's room depends on the others

    @classmethod
    def whole(cls, density):
        sample = density.sample
        is_bound = density.family.bounded and not sample.contaminated
        return cls(density, density.low, density.high, sample.end + (0 if is_bound else np.inf))

    @classmethod
    def around(cls, density, point, margin=0.0):
        """Up to the priors' nearest kinks and the data's next edges, so that a peak on one lies at infinity."""
        low, high, sample = density.low.copy(), density.high.copy(), density.sample
        for row, prior in enumerate(density.priors):
            low[row] = max([low[row], *(kink for kink in prior.kinks if kink < point[row])])
            high[row] = min([high[row], *(kink for kink in prior.kinks if kink >= point[row])])
        limits = np.full(len(sample.end), np.inf)
        if density.family.bounded:
            for edges in (sample.end, sample.begin):
                limits = np.where(density.gaps(point, edges) > 0, edges, limits)
        return cls(density, low, high, limits - margin)

    def ceiling(self, row, points):
        if row not in self.rows:
            return self.high[row]
        density = self.density
        room = density.shift.room(by_variable(density.names, points), density.known, self.limits)
        return np.minimum(self.high[row], room[self.rows[row]].min(axis=0))

    @np.errstate(all="ignore")
    def points(self, coordinates):
        """The points, and the log of the Jacobian up to a constant."""
        points, jacobian = np.ones_like(coordinates), np.zeros(coordinates.shape[1])
        for row in self.order:
            u, low, high, size = (
                coordinates[row],
                self.low[row],
                self.ceiling(row, points),
                self.density.sizes[row],
            )
            match self._closed_ends(row):
                case True, True:
                    near = (high - low) * special.expit(-np.abs(u))
                    points[row] = np.where(u > 0, high - near, low + near)
                    jacobian += np.log(near) - np.log1p(np.exp(-np.abs(u)))
                case True, False:
                    points[row] = low + size * np.exp(u)
                    jacobian += u
                case False, True:
                    points[row] = high - size * np.exp(-u)
                    jacobian -= u
                case _:
                    points[row] = self.centres[row] + size * np.sinh(u)
                    jacobian += np.logaddexp(u, -u)
            points[row] = np.where(high > low, points[row], np.nan)
        return points, jacobian

    @np.errstate(all="ignore")
    def coordinates(self, point):
        result = np.zeros(len(point))
        for row, (value, size) in enumerate(zip(point, self.density.sizes, strict=True)):
            gaps = value - self.low[row], np.squeeze(self.ceiling(row, point[:, None])) - value
            above, below = np.log(np.maximum(np.array(gaps) / size, 1e-300))
            has_low, has_high = self._closed_ends(row)
            if has_low or has_high:
                result[row] = (above if has_low else 0) - (below if has_high else 0)
            else:
                result[row] = np.arcsinh((value - self.centres[row]) / size)
        return np.clip(result, -FARTHEST, FARTHEST)

    def point(self, coordinates):
        return self.points(coordinates[:, None])[0][:, 0]

    def height(self, coordinates):
        """The density that a mode maximises: with no Jacobian."""
        return self.density(self.points(coordinates)[0])

    def log_posterior(self, coordinates):
        points, jacobian = self.points(coordinates)
        total = self.density(points) + jacobian
        return np.where(np.isnan(total), -np.inf, total)

    def _closed_ends(self, row):
        return bool(self.low[row] > -np.inf), bool(row in self.rows or self.high[row] < np.inf)
