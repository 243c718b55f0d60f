"""`shiftfit compare`."""

import argparse

import numpy as np

from shiftfit import families
from shiftfit.cli import attention, fitting, outputs, screen, trials
from shiftfit.results.reader import Result


def run(flags: argparse.Namespace) -> None:
    usual = [name for name in families.names() if families.get(name).BOUNDED or flags.preset != "lifetimes"]
    names = (
        list(dict.fromkeys(name.strip().lower() for name in flags.families.split(",")))
        if flags.families
        else usual
    )
    outputs.check([flags.out], flags.files)
    loaded = trials.load(flags)
    if len([families.get(name) for name in names]) < 2:
        raise ValueError("--families needs two or more to compare.")

    from shiftfit.results.leave_one_out import rankings

    results = {
        name: fitting.fit(loaded, flags, family=name, priors=priors, method="quadrature")
        for name, priors in _priors(flags.prior, names).items()
    }
    fitting.settle_account(loaded, Result(results[names[0]]), flags.preset == "lifetimes")
    with fitting.quiet():
        overall, groups = rankings(results, progressbar=not flags.no_progress)
    groups = groups.rename_axis(index={"model": "family"})
    reasons = [Result(each).diagnostics["reason"] for each in results.values()]
    groups["reason"] = np.column_stack(reasons).ravel()
    if flags.out:
        outputs.write_csv(outputs.flat(groups), flags.out)

    print(screen.printable("\n".join(loaded.account())))
    print("\nOver all groups. A higher elpd predicts better; a difference under two dse is not clear.")
    won = (groups["rank"] == 0).groupby("family").sum()
    screen.show_table(
        overall[["rank", "elpd", "se", "elpd_diff", "dse", "status", "check"]].assign(groups_won=won),
        "{:.1f}",
    )
    if loaded.options["by"]:
        print("\nIn each group, the elpd below that of the best family.")
        screen.show_table(groups["elpd_diff"].unstack(sort=False)[overall.index], "{:.1f}")
    if unscored := groups["elpd"].isna().sum() // len(names):
        print(f"\n{unscored:,} groups could not be fitted by every family, and are not in the ranking.")
    doubtful = groups["high_pareto_k"].groupby("family").sum()
    if doubtful.any():
        counts = ", ".join(f"{name} {count}" for name, count in doubtful[doubtful > 0].items())
        remedy = ": trim with --within, or allow for them with --contaminants" * (flags.preset != "lifetimes")
        print(
            f"\nSome values are so extreme that their scores are unreliable (Pareto k above 0.7): {counts}. "
            f"They may be deciding this ranking{remedy}."
        )
    for name, result in results.items():
        screen.show_notices(attention.of_statuses([Result(result)]), name)


def _priors(texts: list[str], names: list[str]) -> dict[str, dict[str, str]]:
    """Each family's: those for a parameter that it has, and those written as `weibull.gamma`."""
    if fitting.asks_for_flat(texts):
        raise ValueError("compare needs posteriors, which flat priors do not give.")
    priors: dict[str, dict[str, str]] = {name: {} for name in names}
    for key, prior in sorted(
        fitting.pairs(texts, "--prior", "alpha=0").items(), key=lambda pair: "." in pair[0]
    ):
        family, _, parameter = key.rpartition(".")
        known = {
            name: families.get(name).LABELS | {"contaminants": ""} for name in names if family in ("", name)
        }
        meanings = {name: labels[parameter] for name, labels in known.items() if parameter in labels}
        if not meanings:
            raise ValueError(f'--prior names "{key}", which none of {", ".join(names)} has.')
        if len(set(meanings.values())) > 1:
            example = f"{next(iter(meanings))}.{parameter}"
            raise ValueError(
                f'"{key}" differs in meaning between {" and ".join(meanings)}. Write it as {example}.'
            )
        for name in meanings:
            priors[name][parameter] = prior
    return priors
