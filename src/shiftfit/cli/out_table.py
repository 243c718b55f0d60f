"""The one table that `shiftfit fit --out` writes."""

from typing import Any

import numpy as np
import pandas as pd

from shiftfit.cli import outputs
from shiftfit.results.reader import Result


def of(summary: pd.DataFrame, result: Result, asked: Any, verdicts: Any) -> pd.DataFrame:
    """The parameters and then the answers, each with what is known of its group."""
    sizes = result.diagnostics.get(
        "n", int(np.sum(result.observations.get("count", np.ones(len(result.rows)))))
    )
    rows = len(summary) // np.size(sizes)
    table = summary.assign(n=np.repeat(sizes, rows))
    if verdicts is not None:
        named = verdicts.drop(columns="reason").rename(columns={"verdict": "threshold_verdict"})
        table = table.assign(**{name: np.repeat(column.to_numpy(), rows) for name, column in named.items()})
    flat = outputs.flat(table)
    if asked is None:
        return flat
    more = outputs.flat(asked.rename_axis(index={"quantity": "parameter"}), taken=table.columns)
    by = list(flat.columns[: len(result.by)])
    of_group = flat.filter(regex="^(posterior_)?status$|^check$|^n$")
    groups = pd.concat([flat[by], of_group], axis=1)[::rows]
    more = more.merge(groups, on=by, how="left") if by else more.merge(groups, how="cross")
    whole = pd.concat([flat, more], ignore_index=True)
    labels = [*more.columns[: asked.index.nlevels - 1], "parameter"]
    whole = whole.astype(dict.fromkeys(flat.select_dtypes("integer"), "Int64") | dict.fromkeys(by, object))
    return whole[list(dict.fromkeys([*labels, *whole.columns]))]
