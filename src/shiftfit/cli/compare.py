"""`shiftfit compare`."""

import argparse
import warnings

import numpy as np
import pandas as pd

from shiftfit import families
from shiftfit.cli import outputs, trials
from shiftfit.cli.fit import show_reasons

_MOST_GROUPS_SHOWN = 40


def run(options: argparse.Namespace) -> None:
    names = list(dict.fromkeys(name.strip().lower() for name in options.families.split(",")))
    outputs.check([options.out], [options.file])
    loaded = trials.load(options)
    print(loaded.account)
    if len([families.get(name) for name in names]) < 2:
        raise ValueError("--families needs two or more to compare.")

    from shiftfit.results.leave_one_out import rankings

    method = "nuts" if options.contaminants is True else "quadrature"
    results = {name: trials.fit(loaded, options, family=name, method=method) for name in names}
    with warnings.catch_warnings(record=True) as caught:
        overall, groups = rankings(results)
    groups = groups.rename_axis(index={"model": "family"})
    shown = overall[["rank", "elpd", "se", "elpd_diff", "dse", "weight"]].rename_axis("family")
    print("\nOver all groups. A higher elpd predicts better; a difference under two dse is not clear.")
    print(
        shown.assign(groups_won=(groups["rank"] == 0).groupby("family").sum()).to_string(
            float_format="{:.1f}".format, formatters={"weight": "{:.2f}".format}
        )
    )
    if loaded.options["by"]:
        _show_groups(groups, list(overall.index))

    print()
    for warning in caught:
        if warning.category.__module__.startswith("shiftfit"):
            print(warning.message)
    doubtful = groups["high_pareto_k"].groupby("family").sum()
    if doubtful.any():
        counts = ", ".join(f"{name} {count}" for name, count in doubtful[doubtful > 0].items())
        print(
            f"Some values are so extreme that their scores are unreliable (Pareto k above 0.7): {counts}. "
            "Outliers may be deciding this ranking: trim with --within, or allow for them with --contaminants."
        )
    reasons = {
        name: result["diagnostics"].dataset["reason"].values.ravel() for name, result in results.items()
    }
    groups["reason"] = np.column_stack(list(reasons.values())).ravel()
    show_reasons(groups["reason"])
    if options.out:
        outputs.write_csv(groups.reset_index(), options.out)


def _show_groups(groups: pd.DataFrame, order: list[str]) -> None:
    differences = groups["elpd_diff"].unstack(sort=False)[order]
    print("\nIn each group, the elpd below that of the best family.")
    print(differences.head(_MOST_GROUPS_SHOWN).to_string(float_format="{:.1f}".format, na_rep="-"))
    if len(differences) > _MOST_GROUPS_SHOWN:
        print(f"... and {len(differences) - _MOST_GROUPS_SHOWN:,} more groups, which --out writes to a file.")
