"""The expected posterior: the average of the posteriors of many simulated samples."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xarray as xr

from shiftfit.distributions import checks
from shiftfit.inference import batches, grid, plan
from shiftfit.inference.many import fit
from shiftfit.studies import design

_SAMPLES_FOR_LIMITS = 100


def expected_posterior(
    truth: Mapping[str, float],
    n: int,
    priors: Any = None,
    *,
    family: str = "weibull",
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
    choice, *others = design.named_priors(priors, model, family).values()
    if others:
        raise ValueError("expected_posterior takes one set of priors at a time.")
    checks.count("points", points, least=3)
    design.check_size(
        checks.count("n", n) * checks.count("replications", replications),
        f"{replications:,} samples of {n:,}",
    )
    design.check_size(points ** len(truth), f"A grid of {points:,} points a side")
    samples = design.simulate(family, truth, (replications, n), np.random.default_rng(random_seed))

    made = plan.make(design.declaration(choice), [], [samples[0]])
    role_of = {name: role for role, name in made.objective.role_names.items()}
    names = [role_of.get(variable.rv.name, variable.rv.name) for variable in made.objective.variables]
    if not isinstance(made, plan.CompiledOnce) or not set(names) <= set(truth):
        raise ValueError(
            f"The model must put priors on {', '.join(truth)} themselves, and accept a symbolic y."
        )
    objective, problem = made.objective, made.objective.problem(samples)
    if unknown := set(limits or ()) - set(names):
        raise ValueError(f'"{unknown.pop()}" is not a free parameter. Those are: {", ".join(names)}.')
    spans = _spans(objective, problem, samples, choice)
    ranges = dict(zip(names, spans, strict=True)) | dict(limits or {})
    edges = [np.linspace(low, high, points + 1) for low, high in ranges.values()]
    axes = [(each[1:] + each[:-1]) / 2 for each in edges]
    nodes = grid.points_of(axes)

    def total_of(rows: np.ndarray) -> np.ndarray:
        log_density = grid.log_densities(objective, problem.take(rows), nodes)
        if np.isinf(peaks := log_density.max(axis=1, keepdims=True)).any():
            raise ValueError(
                "A sample's posterior has no mass on the grid. Widen the prior on the shift, or limits=."
            )
        mass = np.exp(log_density - peaks)
        return (mass / mass.sum(axis=1, keepdims=True)).sum(axis=0)

    parts = np.array_split(
        np.arange(replications), min(replications, 1 + replications * len(nodes) // 500_000)
    )
    with ThreadPoolExecutor(batches.available_cores()) as pool:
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
    return xr.Dataset(
        {
            "density": (names, mass / np.prod([each[1] - each[0] for each in edges])),
            "marks": (("mark", "parameter"), np.array(list(marks.values()))),
        },
        dict(zip(names, axes, strict=True)) | {"mark": list(marks), "parameter": names},
        {"family": family, "n": n, "replications": replications},
    )


def _spans(objective: Any, problem: Any, samples: np.ndarray, choice: Mapping[str, Any]) -> np.ndarray:
    ends = grid.limits(problem)
    spans = np.column_stack([ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)])
    open_ended = np.flatnonzero(~np.isfinite(spans).all(axis=1))
    if len(open_ended):
        trials = design.as_trials(samples[:_SAMPLES_FOR_LIMITS])
        draws = fit(
            trials, "y", by="sample", method="quadrature", random_seed=0, progressbar=False, **choice
        )["posterior"]
        for i in open_ended:
            spans[i] = np.nanquantile(draws[objective.variables[i].rv.name], [0.001, 0.99])
    return spans
