"""What people report of a fitted distribution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shiftfit.results import contents, fitted_laws
from shiftfit.results.summary import index_of, of_draws

_VALUES_AT_ONCE = 500_000


def quantities(
    result: xr.DataTree,
    *,
    quantiles: float | Sequence[float] = (0.1, 0.5, 0.9),
    survival: float | Sequence[float] = (),
    hazard: float | Sequence[float] = (),
    ci_prob: float = 0.89,
    model: Any = None,
) -> pd.DataFrame:
    """The distribution's mean and sd, its quantiles, and its survival and hazard at given times.

    The B10 life is the 0.1 quantile. All describe the family itself: before trimming, censoring and
    contaminants. From a posterior each has a ``mean``, ``sd``, ``median`` and interval; from a mode, a ``map``.
    """
    probabilities = np.atleast_1d(quantiles)
    if not ((probabilities > 0) & (probabilities < 1)).all() or not 0 < ci_prob < 1:
        raise ValueError(f"quantiles and ci_prob must lie between 0 and 1, not {quantiles} and {ci_prob}.")
    wanted = {"mean": ("mean", 0.0), "sd": ("sd", 0.0)}
    for name, places in (("quantile", probabilities), ("survival", survival), ("hazard", hazard)):
        wanted |= {f"{name}({at:g})": (name, at) for at in np.atleast_1d(places)}

    result = fitted_laws.with_cells(result, model)
    draws = {str(name): array.values for name, array in result["family_parameters"].data_vars.items()}
    chains, length, cells = next(iter(draws.values())).shape
    parts = []
    for some in np.array_split(np.arange(cells), min(cells, 1 + chains * length * cells // _VALUES_AT_ONCE)):
        parameters = {name: values[..., some] for name, values in draws.items()}
        found = np.stack(
            [fitted_laws.evaluate(result.attrs["family"], *each, parameters) for each in wanted.values()],
            axis=-1,
        )
        parts.append({"map": found[0, 0]} if contents.is_mode(result) else of_draws(found, ci_prob))
    labels = contents.group_labels(result) or (
        {"cell": np.array(fitted_laws.labels(result))} if cells > 1 else {}
    )
    columns = {name: np.concatenate([part[name] for part in parts]).ravel() for name in parts[0]}
    return pd.DataFrame(columns, index_of(labels, list(wanted), "quantity"))
