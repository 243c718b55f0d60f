"""Fit random models to simulated data, and print each answer that the reference does not confirm.

python tests/random_models/study.py --forms 0:100 --variants 0:10
python tests/random_models/study.py --case 12,3
"""

import argparse
import sys
import time
import traceback
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from random_models import answers, cases, reference, verdicts

PARTS = "mode", "posterior"
_JUDGES = {"mode": verdicts.of_mode, "posterior": verdicts.of_posterior}
_REFERENCES = {"mode": reference.landscape, "posterior": reference.posterior}


def judge(case, part, verbose=False):
    try:
        table = answers.answer(case, part)
    except Exception as error:
        if verbose:
            traceback.print_exc()
        return verdicts.of_error(error)
    if verbose:
        print(table.to_string())
    return _JUDGES[part](case, table)


def run(forms, variants, parts=PARTS):
    """The verdicts of each (form, variant), by part."""
    results = {}
    for key in product(forms, variants):
        case, began = cases.case(*key), time.perf_counter()
        results[key] = {part: judge(case, part) for part in parts}
        faults = [
            f"{part} {each.outcome.upper()} ({each.status}): {each.why}"
            for part, each in results[key].items()
            if each.outcome != verdicts.RIGHT
        ]
        if faults:
            print(case, *faults, f"{time.perf_counter() - began:.1f} s", sep=" | ", flush=True)
    return results


def share_answered(results):
    unanswered = verdicts.NO_ANSWER, verdicts.CRASH, verdicts.FALSE_STATUS
    return np.mean(
        [all(each.outcome not in unanswered for each in parts.values()) for parts in results.values()]
    )


def print_tally(results):
    tally = Counter((part, *each[:2]) for parts in results.values() for part, each in parts.items())
    for (part, outcome, status), count in sorted(tally.items()):
        print(f"{count:5} {part}: {outcome} ({status})")
    print(f"{share_answered(results):.1%} of {len(results)} cases get an answer")


def explain(case, parts):
    print(case, f"Times are counted from {case.origin:g}.", case.sample, case.known, sep="\n")
    for name, prior in case.priors.items():
        print(f"{name} ~ {prior.kind} {prior.numbers}, simulated from {case.truth[name]:.6g}")
    for part in parts:
        print(f"\nThe reference's {part}, of {', '.join(case.names)}:")
        if part == "mode":
            print(reference.landscape(case))
        else:
            print(reference.posterior(case).quantiles.mean(axis=0)[:, [55, 500, 945]], "at 5.5, 50 and 94.5%")
        print(f"shiftfit's {part}:", flush=True)
        print(judge(case, part, verbose=True))


def _numbers(text):
    """As in "0:100" or "3,8,20:25"."""
    spans = [[int(end) for end in span.split(":")] for span in text.split(",")]
    return [number for span in spans for number in (range(*span) if len(span) > 1 else span)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--forms", type=_numbers, default="0:100")
    parser.add_argument("--variants", type=_numbers, default="0:10")
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--references-only", action="store_true", help="fill the cache, and fit nothing")
    parser.add_argument("--case", type=_numbers, metavar="F,V", help="print everything about one case")
    arguments, began = parser.parse_args(), time.perf_counter()
    parts = [arguments.only] if arguments.only else PARTS
    np.set_printoptions(linewidth=10_000, suppress=True, legacy="1.25")
    if arguments.case:
        explain(cases.case(*arguments.case), parts)
    elif arguments.references_only:
        for form, variant, part in product(arguments.forms, arguments.variants, parts):
            _REFERENCES[part](cases.case(form, variant))
    else:
        print_tally(run(arguments.forms, arguments.variants, parts))
    print(f"{time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()
