"""The interval that comes with a mode, for any variable or quantity, from the stored region."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from math import isqrt
from statistics import NormalDist
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit, ndtri

from shiftfit.cores import available_cores
from shiftfit.results.reader import Result

IDENTITY, EXPONENTIAL, LOGISTIC = range(3)  # a variable is origin + unit × link(coordinate)
_ROUNDS = 3  # of turning towards a curved quantity's gradient
_STEP = 1e-6  # of a family's parameter, for a quantity's slope
_TINY, _HUGE = 1e-200, 1e200
POINTS, _FARTHEST = 2048, 4.5  # that fill a region, and the largest score of any
_ALL = slice(None)
_VALUES_AT_ONCE, _MOST_THREADS = 60_000, 4  # half a megabyte an array; more threads would wait for NumPy

# For values of the free variables: an output's value, and its gradient in them.
Output = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Region:
    """That of some groups. Arrays broadcast against points of (group, output, node, coordinate)."""

    scores: np.ndarray
    frames: np.ndarray
    layers: np.ndarray
    by_mass: np.ndarray
    links: np.ndarray  # (link, origin, unit)

    def take(self, groups: Any) -> "Region":
        arrays = self.scores[groups], self.frames[groups], self.layers[groups], self.by_mass[groups]
        return Region(*arrays, self.links[:, groups])

    def values(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The free variables at some points, and the slope of each in its coordinate."""
        return linked(points, *self.links[:, :, None, None])

    def filled(self, count: int) -> np.ndarray:
        """As (group, point, coordinate): evenly spread points, which each group has in an order of its own."""
        from shiftfit.solvers import extremes

        size, rng = self.frames.shape[-1], np.random.default_rng(0)
        # Multiples of the roots of primes fill a cube, and the first few coordinates best.
        steps = np.sqrt(
            [n for n in range(2, 20 * size + 3) if all(n % k for k in range(2, isqrt(n) + 1))][:size]
        )
        scores = ndtri((np.outer(np.arange(count), steps) + 0.5) % 1).clip(-_FARTHEST, _FARTHEST)
        orders = rng.permuted(np.tile(np.arange(count), (len(self.scores), 1)), axis=1)
        return extremes.points_at(self.scores, self.frames, self.layers, scores[orders])

    def reach(self, quantity: Any, ci_prob: float, rounds: int) -> np.ndarray:
        from shiftfit.solvers import extremes

        score = NormalDist().inv_cdf((1 + ci_prob) / 2)
        return extremes.interval(self.scores, self.frames, self.layers, self.by_mass, quantity, score, rounds)


def linked(points: np.ndarray, link: np.ndarray, origin: np.ndarray, unit: np.ndarray) -> tuple[Any, Any]:
    grown = np.exp(np.where(link == EXPONENTIAL, points, 0.0))
    share = expit(np.where(link == LOGISTIC, points, 0.0))
    value = np.where(link == IDENTITY, points, np.where(link == EXPONENTIAL, grown, share))
    slope = np.where(link == IDENTITY, 1.0, np.where(link == EXPONENTIAL, grown, share * (1 - share)))
    return origin + unit * value, unit * slope


def tangent(terms: np.ndarray, at: np.ndarray, positive: np.ndarray, values: np.ndarray) -> tuple[Any, Any]:
    """An output near a node: a sum of the variables, or a product of powers and exponentials of them.

    `terms` are its value at the node, whether it is a product, and its gradient; `at` is the node.
    """
    value, is_product, gradient = terms[..., 0], terms[..., 1] > 0, terms[..., 2:]
    as_power = is_product[..., None] & positive
    ratio = np.where(as_power, values / at, 1.0)
    change = (gradient * np.where(as_power, at * np.log(ratio), values - at)).sum(axis=-1)
    growth = np.exp(np.where(is_product, change / value, 0.0))
    return np.where(is_product, value * growth, value + change), growth[..., None] * gradient / ratio


def is_positive(links: np.ndarray) -> np.ndarray:
    link, origin, unit = links
    return (link != IDENTITY) & (origin >= 0) & (origin + np.where(link == LOGISTIC, unit, unit * _HUGE) >= 0)


class Intervals:
    """Each method gives the two ends along its first axis. They always take in the mode."""

    def __init__(self, result: Result, ci_prob: float) -> None:
        self._result, self.ci_prob, stored = result, ci_prob, result.part("region")
        scores, frames, layers, links = (
            self._by_group(stored[n]) for n in ("score", "frame", "layer", "link")
        )
        # The format has the nodes' axis first, so that a group with fewer parameters is padded at the end.
        frames, layers = _without_nan(frames[..., ::-1, ::-1]), _without_nan(layers[:, ::-1, :, ::-1, ::-1])
        by_mass = self._by_group(stored["by_mass"]) > 0
        arrays = scores, frames, layers, by_mass, _without_nan(links[..., ::-1]).swapaxes(0, 1)
        self._region = Region(*map(np.ascontiguousarray, arrays))
        self._names, self._elements = map(
            np.array, zip(*json.loads(stored.attrs["variables"])[::-1], strict=True)
        )
        self._fixed = json.loads(stored.attrs["fixed"])
        self._free: np.ndarray | None = None
        self._last_filled = b"", np.empty(0)

    def of_variable(self, name: str) -> np.ndarray:
        mode = self._result.estimates[name].values[0].reshape(len(self._region.scores), -1)
        if name in (tangents := self._result.part("tangents")):
            terms = {name: self._terms(tangents[name])}
            return _with_mode(self._of_function(terms, lambda outputs, _: outputs[name]), mode)
        if name not in self._names:
            return np.array([mode, mode]) + (0.0 if name in self._fixed else np.nan)
        return _with_mode(self._of_free()[..., self._coordinates(name)], mode)

    def of_variables(self, names: Sequence[str], function: Callable[..., np.ndarray]) -> np.ndarray:
        """For a function of some of a model's variables, by name. A vector has its elements along the last axis."""
        at_mode = {name: self._result.draws[name].values[0, 0] for name in names}
        sources = {
            (name, i): self._source(name, i, value[None])
            for name, values in at_mode.items()
            for i, value in enumerate(np.ravel(values))
        }

        def of_elements(elements: Mapping[Any, np.ndarray], _: np.ndarray) -> np.ndarray:
            vectors = {
                n: np.stack([elements[n, i] for i in range(each.size)], -1) for n, each in at_mode.items()
            }
            return function({n: each if at_mode[n].ndim else each[..., 0] for n, each in vectors.items()})

        return _with_mode(self._of_function(sources, of_elements).ravel(), function(at_mode))

    def of_cells(self, function: Callable[[Mapping[str, np.ndarray], np.ndarray], np.ndarray]) -> np.ndarray:
        """For a function of the family's parameters and of the numbers of their cells, as (end, cell)."""
        cells, sources = np.arange(len(self._result.cell_labels)), self._sources_of_cells
        if len(sources) < len(self._at_mode):
            return np.full((2, len(cells)), np.nan)
        return _with_mode(self._of_function(sources, function).reshape(2, -1), function(self._at_mode, cells))

    def spread_out(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        """The family's parameters at points that fill the region like draws, as (1, point, cell)."""
        groups = cells if self._result.by else np.zeros(1, int)
        region, values, spread = self._region.take(groups), self._filled(groups), {}
        for role in self._at_mode:
            source = self._sources_of_cells.get(role, np.full(len(self._region.scores), np.nan))
            if np.ndim(source) == 4:  # one node's tangent stands for all
                middle = int(np.median(np.argmin(np.nan_to_num(np.abs(region.scores), nan=np.inf), axis=1)))
                terms = (source[groups] if self._result.by else source[:, cells])[:, :, [middle]]
                output = _output(replace(region, frames=region.frames[:, [middle]]), terms, _ALL, _ALL)
            else:
                output = _output(region, source[groups] if np.ndim(source) else source, _ALL, _ALL)
            spread[role] = output(values)[0].reshape(-1, POINTS).T[None] + np.zeros(len(cells))
        return spread

    @property
    def by_mass(self) -> np.ndarray:
        """True for each group whose region is a posterior's, and not a likelihood's."""
        return self._region.by_mass

    @property
    def are_layered(self) -> bool:
        """Whether there are parameters beside the one that the nodes follow."""
        return len(self._names) > 1

    def _filled(self, groups: np.ndarray) -> np.ndarray:
        if groups.tobytes() != self._last_filled[0]:
            region = self._region.take(groups)
            self._last_filled = groups.tobytes(), region.values(region.filled(POINTS)[:, None])[0]
        return self._last_filled[1]

    @cached_property
    def _at_mode(self) -> dict[str, np.ndarray]:
        return {role: self._result.parameters[role][0, 0] for role in self._result.family.LABELS}

    @cached_property
    def _sources_of_cells(self) -> dict[str, Any]:
        result, at_mode = self._result, self._at_mode
        if of_model := result.part("cell_tangents"):
            return {role: self._terms(of_model[role]) for role in at_mode}
        roles = result.roles.items() if "n" in result.diagnostics else ()
        return {role: self._source(name, 0, at_mode[role]) for name, role in roles if role in at_mode}

    def _source(self, name: str, element: int, at_mode: np.ndarray) -> Any:
        if name in (tangents := self._result.part("tangents")):
            return self._terms(tangents[name])[:, [element]]
        return self._coordinates(name)[element] if name in self._names else at_mode

    def _by_group(self, array: xr.DataArray) -> np.ndarray:
        return array.values if self._result.by else array.values[None]

    def _terms(self, array: xr.DataArray) -> np.ndarray:
        """As (group, output, node, term), with the gradient in the order of the coordinates."""
        terms = self._by_group(array)
        terms = np.moveaxis(terms.reshape(*terms.shape[:3], -1), 3, 1)
        return np.concatenate([terms[..., :2], np.nan_to_num(terms[..., :1:-1])], axis=-1)

    def _coordinates(self, name: str) -> np.ndarray:
        own = np.flatnonzero(self._names == name)
        return own[np.argsort(self._elements[own])]

    def _of_free(self) -> np.ndarray:
        if self._free is None:
            size = len(self._names)

            def of_some(region: Region, _: slice, outputs: slice) -> np.ndarray:
                ends = region.reach(partial(_coordinate, np.eye(size)[outputs, None]), self.ci_prob, 1)
                return np.sort(linked(ends, *region.links[..., outputs])[0], axis=0)

            self._free = self._in_pieces(size, of_some)
        return self._free

    def _of_function(self, sources: Mapping[Any, Any], function: Callable[..., np.ndarray]) -> np.ndarray:
        """Each source is tangents, the number of a coordinate, or each group's constant."""
        count = max(each.shape[1] if np.ndim(each) == 4 else 1 for each in sources.values())

        def of_some(region: Region, groups: slice, outputs: slice) -> np.ndarray:
            some = {name: _output(region, each, groups, outputs) for name, each in sources.items()}
            # Either each group is one cell, or the one group's outputs are.
            cells = np.arange(len(self._region.scores))[groups, None, None] + np.arange(count)[outputs, None]
            return _reach_of(region, some, lambda arguments: function(arguments, cells), self.ci_prob)

        return self._in_pieces(count, of_some)

    def _in_pieces(self, outputs: int, compute: Callable[[Region, slice, slice], np.ndarray]) -> np.ndarray:
        groups, nodes, size, _ = self._region.frames.shape
        across = max(1, _VALUES_AT_ONCE // (nodes * size))
        down, ends = max(1, across // outputs), np.empty((2, groups, outputs))

        def fill(corner: tuple[int, int]) -> None:
            rows, columns = slice(corner[0], corner[0] + down), slice(corner[1], corner[1] + across)
            with np.errstate(all="ignore"):
                ends[:, rows, columns] = compute(self._region.take(rows), rows, columns)

        first, *others = product(range(0, groups, down), range(0, outputs, across))
        fill(first)  # which compiles what the threads need
        with ThreadPoolExecutor(min(available_cores(), _MOST_THREADS)) as pool:
            list(pool.map(fill, others))
        return ends


def _without_nan(stored: np.ndarray) -> np.ndarray:
    copy = stored.astype(float, order="C")
    copy[np.isnan(copy)] = 0.0
    return copy


def _coordinate(own: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.einsum("...j,...j", points, own), own


def _output(region: Region, source: Any, groups: slice, outputs: slice) -> Output:
    size = region.frames.shape[-1]
    if np.ndim(source) == 0:
        return lambda values: (values[..., source], np.eye(size)[source])
    if np.ndim(source) == 1:
        return lambda values: (source[groups, None, None] + np.zeros(values.shape[:-1]), np.zeros(size))
    at, positive = region.values(region.frames[:, None, :, -1])[0], is_positive(region.links)[:, None, None]
    return lambda values: tangent(source[groups, outputs], at, positive, values)


def _reach_of(region: Region, outputs: Mapping[str, Output], function: Any, ci_prob: float) -> np.ndarray:
    """A function is followed in logs, where it bends less, unless it turns out to be negative somewhere."""
    is_node, signed = ~np.isnan(region.scores[:, None]), np.zeros((1, 1, 1), bool)

    def quantity(points: np.ndarray, in_logs: bool) -> tuple[np.ndarray, np.ndarray]:
        nonlocal signed
        values, slopes = region.values(points)
        found = {name: output(values) for name, output in outputs.items()}
        arguments = {name: value for name, (value, _) in found.items()}
        here, gradient = function(arguments), np.zeros(slopes.shape[-1])
        for name, (value, of_value) in found.items():
            if of_value.any():
                step = _STEP * np.fmax(np.linalg.norm(of_value * slopes, axis=-1), _STEP * np.abs(value))
                slope = (function(arguments | {name: value + step}) - here) / step
                gradient = gradient + np.nan_to_num(slope, posinf=0, neginf=0)[..., None] * of_value
        signed = signed | ((here < 0) & is_node).any(axis=-1, keepdims=True)
        size = np.abs(here).clip(_TINY, _HUGE)  # only a gradient's direction counts
        return np.log(size) if in_logs else np.sign(here) * size, gradient * slopes / size[..., None]

    ends = np.exp(region.reach(partial(quantity, in_logs=True), ci_prob, _ROUNDS))
    ends = np.where(ends > 2 * _TINY, np.where(ends < _HUGE / 2, ends, np.inf), 0.0)
    if signed.any():
        ends = np.where(
            signed[..., 0], region.reach(partial(quantity, in_logs=False), ci_prob, _ROUNDS), ends
        )
    return ends


def _with_mode(ends: np.ndarray, mode: np.ndarray) -> np.ndarray:
    return np.array([np.minimum(ends[0], mode), np.maximum(ends[1], mode)])
