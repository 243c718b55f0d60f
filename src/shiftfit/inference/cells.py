"""The data of a PyMC model sorted into cells, each with one value of the family's parameters a draw.

A result that holds these can be plotted and scored without its model.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors
from pytensor.tensor.subtensor import AdvancedSubtensor

from shiftfit.distributions import graphs
from shiftfit.distributions.likelihoods import Likelihood

_MOST_STORED = 5_000_000  # values of each parameter; beyond that the draws are thinned
_VALUES_AT_ONCE = 1_000_000


def tabulate(
    model: pm.Model, likelihoods: Sequence[Likelihood], posterior: xr.Dataset
) -> dict[str, xr.Dataset]:
    """The `observations` and `family_parameters` of a result. Nothing, unless there is one likelihood."""
    if len(likelihoods) != 1:
        return {}
    [likelihood] = likelihoods
    roles = likelihood.roles
    needed = [rv for rv in ancestors(list(roles.values()), blockers=model.free_RVs) if rv in model.free_RVs]
    if any(rv.name not in posterior or not rv.dtype.startswith("float") for rv in needed):
        return {}
    how = {name: tensor for name, tensor in likelihood.observation.present().items() if name != "share"}
    values, *details = np.broadcast_arrays(*graphs.evaluate(likelihood.values, *how.values()))
    spread_out = [tensor + 0 * likelihood.values if tensor.ndim else tensor for tensor in roles.values()]
    function = graphs.batched_function(needed, [tensor.reshape((-1,)) for tensor in spread_out])

    def evaluate(samples: list[np.ndarray]) -> list[np.ndarray]:
        return [
            np.broadcast_to(each, (len(samples[0]) if samples else 1, values.size))
            for each in function(*samples)
        ]

    # At a random point, two observations have equal parameters only if they always do.
    rng = np.random.default_rng(0)
    probe = evaluate([rng.uniform(0.1, 0.9, (1, *posterior[rv.name].shape[2:])) for rv in needed])
    _, first, cell = np.unique(
        np.nan_to_num(np.concatenate(probe)), axis=1, return_index=True, return_inverse=True
    )
    names = _cell_names(model, likelihood, first, values.shape)
    order = np.lexsort([first, *(codes for codes, _ in reversed(names))])
    first, cell = first[order], np.argsort(order)[cell.ravel()]
    texts = [", ".join(text[k] for _, text in names) or f"cell {i}" for i, k in enumerate(order)]

    thinning = -(-len(first) * posterior.sizes["chain"] * posterior.sizes["draw"] // _MOST_STORED)
    kept = posterior.isel(draw=slice(None, None, thinning))
    shape = kept.sizes["chain"], kept.sizes["draw"], len(first)
    samples = [kept[rv.name].values.reshape(-1, *kept[rv.name].shape[2:]) for rv in needed]
    parameters = np.empty((len(roles), shape[0] * shape[1], len(first)))
    batch = max(1, _VALUES_AT_ONCE // max(values.size if len(first) > 1 else 1, 1))
    for begin in range(0, parameters.shape[1], batch):
        for stored, found in zip(
            parameters, evaluate([s[begin : begin + batch] for s in samples]), strict=True
        ):
            stored[begin : begin + batch] = found[:, first]
    columns = {"value": values, "cell_index": cell} | dict(zip(how, details, strict=True))
    return {
        "observations": xr.Dataset(
            {name: ("observation", column.ravel()) for name, column in columns.items()}
        ),
        "family_parameters": xr.Dataset(
            {
                role: (("chain", "draw", "cell"), p.reshape(shape))
                for role, p in zip(roles, parameters, strict=True)
            },
            {
                "chain": kept["chain"].values,
                "draw": kept["draw"].values,
                "cell": np.array(texts, dtype=object),
            },
        ),
    }


def _cell_names(
    model: pm.Model, likelihood: Likelihood, first: np.ndarray, shape: tuple[int, ...]
) -> list[tuple[np.ndarray, list[str]]]:
    """For each dimension that the parameters are indexed by: each cell's position in it, and its label."""
    if "cell" in model.coords and "cell_index" in model.named_vars:  # the model names its own
        codes = graphs.evaluate(model["cell_index"])[0][first]
        return [(codes, [model.coords["cell"][code] for code in codes])]
    names = {}
    for tensor in ancestors(list(likelihood.roles.values()), blockers=model.free_RVs):
        if tensor.owner is None or not isinstance(tensor.owner.op, AdvancedSubtensor):
            continue
        source, *indices = tensor.owner.inputs
        dims = model.named_vars_to_dims.get(source.name) or [None] * source.ndim
        for dim, index in zip(dims, indices, strict=False):
            if (
                source.name is None
                or graphs.is_random(index)
                or (codes := graphs.evaluate(index)[0]).shape != shape
            ):
                continue
            codes, labels = codes.ravel()[first], model.coords.get(dim)
            names[dim or codes.tobytes()] = (
                codes,
                [f"{dim or 'group'} {labels[c] if labels else c}" for c in codes],
            )
    return list(names.values())
