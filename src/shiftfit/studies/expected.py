"""The expected posterior: the average of the posteriors of many simulated samples."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xarray as xr

from shiftfit import graphs, waits
from shiftfit.compiled.compiled_declaration import CompiledDeclaration
from shiftfit.compiled.objective import Batch
from shiftfit.cores import available_cores
from shiftfit.distributions.vague_priors import ThresholdRV
from shiftfit.distributions.wrapped_prior import declared_prior
from shiftfit.fitting import posteriors
from shiftfit.messages import check_count
from shiftfit.solvers import grid
from shiftfit.studies import design

# An open-ended axis spans these quantiles of the pooled draws of some samples. Long right tails are cut more.
_SPANNED, _SAMPLES_FOR_LIMITS, _DRAWS_FOR_LIMITS = (0.001, 0.99), 100, 1000
_NODES_AT_ONCE = 500_000  # some tens of milliseconds of work


@graphs.in_double_precision()
@waits.doing("Averaging the posteriors.")
def expected_posterior(
    truth: Mapping[str, float],
    n: int,
    priors: Any = None,
    *,
    family: str = "weibull",
    preset: str | None = None,
    model: Any = None,
    replications: int = 1000,
    points: int = 30,
    limits: Mapping[str, tuple[float, float]] | None = None,
    random_seed: Any = None,
) -> xr.Dataset:
    """The average of `replications` posteriors, each from `n` simulated values, on a grid of `points` a side.

    The grid spans a prior's limits where it has two, and otherwise most of the posteriors; `limits` overrides
    that. Each posterior is normalised on the grid. The result has the average's ``density``, and ``marks``
    for its mode, marginal medians and means, and the truth. `plot_expected_posterior` draws it.
    """
    [truth] = design.named_truths([truth], family).values()
    declaration, *others = design.named_priors(priors, model, family, preset).values()
    if others:
        raise ValueError("expected_posterior takes one set of priors at a time.")
    check_count("points", points, least=3)
    values = check_count("n", n) * check_count("replications", replications)
    design.check_size(values, f"{replications:,} samples of {n:,}")
    design.check_size(points ** len(truth), f"A grid of {points:,} points a side")
    samples = design.simulate(family, truth, (replications, n), np.random.default_rng(random_seed))

    objective = CompiledDeclaration(declaration, samples, 0, ["value"]).example.objective
    role_of = {name: role for role, name in objective.role_names.items()}
    names = [role_of.get(variable.rv.name, variable.rv.name) for variable in objective.variables]
    if not objective.placeholders or not set(names) <= set(truth):
        raise ValueError(f"The model must put priors on {', '.join(truth)}, and accept a symbolic y.")
    if unknown := set(limits or ()) - set(names):
        raise ValueError(f'"{unknown.pop()}" is not a free parameter. Those are: {", ".join(names)}.')
    batch = objective.batch(samples.ragged())
    ranges = dict(zip(names, _spans(batch), strict=True)) | dict(limits or {})
    edges = [np.linspace(low, high, points + 1) for low, high in ranges.values()]
    axes = [(each[1:] + each[:-1]) / 2 for each in edges]
    nodes = grid.points_of(axes)

    def total_of(rows: np.ndarray) -> np.ndarray:
        log_density = grid.log_densities(batch.take(rows).problem(order=0), nodes)
        if np.isinf(peaks := log_density.max(axis=1, keepdims=True)).any():
            raise ValueError("A posterior has no mass on the grid. Widen the shift's prior, or limits=.")
        mass = np.exp(log_density - peaks)
        return (mass / mass.sum(axis=1, keepdims=True)).sum(axis=0)

    count = min(replications, 1 + replications * len(nodes) // _NODES_AT_ONCE)
    parts = np.array_split(np.arange(replications), count)
    with ThreadPoolExecutor(available_cores()) as pool:
        mass = np.reshape(sum(pool.map(total_of, parts)), [points] * len(names)) / replications

    marginals = [mass.sum(axis=tuple(j for j in range(len(names)) if j != i)) for i in range(len(names))]
    marks = {
        "mode": nodes[mass.argmax()],
        "median": [
            np.interp(0.5, np.append(0, m.cumsum()), e) for m, e in zip(marginals, edges, strict=True)
        ],
        "mean": [m @ axis for m, axis in zip(marginals, axes, strict=True)],
        "truth": [truth[name] for name in names],
    }
    density = names, mass / np.prod([each[1] - each[0] for each in edges])
    variables = {"density": density, "marks": (("mark", "parameter"), np.array(list(marks.values())))}
    coords = dict(zip(names, axes, strict=True)) | {"mark": list(marks), "parameter": names}
    return xr.Dataset(variables, coords, {"family": family, "n": n, "replications": replications})


def _spans(batch: Batch) -> np.ndarray:
    ends = batch.limits()
    spans = np.column_stack([ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)])
    # The default prior on the shift has limits, but they are far wider than the posteriors.
    spans[[graphs.is_made_by(declared_prior(each.rv), ThresholdRV) for each in batch.objective.variables]] = (
        np.inf
    )
    some = np.arange(min(len(ends), _SAMPLES_FOR_LIMITS))
    fitted = (
        {}
        if np.isfinite(spans).all()
        else posteriors.by_quadrature(batch.take(some), some.tolist(), 1, _DRAWS_FOR_LIMITS)
    )
    for span, variable in zip(spans, batch.objective.variables, strict=True):
        if not np.isfinite(span).all():
            if "posterior" not in fitted:
                raise ValueError("The posteriors are improper. Use proper priors.")
            span[:] = np.nanquantile(fitted["posterior"][variable.rv.name], _SPANNED)
    return spans
