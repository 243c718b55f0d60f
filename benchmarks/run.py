"""Print the tables of timings: `python benchmarks/run.py [module ...]`."""

import sys
from importlib import import_module

MODULES = [
    "many_groups",
    "first_call",
    "families",
    "hierarchy",
    "one_model",
    "lifetimes",
    "command_line",
    "studies",
]

if __name__ == "__main__":
    for name in sys.argv[1:] or MODULES:
        module = import_module(name)
        print(
            f"\n### {module.TITLE}\n\n| Work | Peer | shiftfit (s) | Peer (s) | Ratio | Note |\n|---|---|--:|--:|--:|---|"
        )
        for row in module.rows():
            print(row, flush=True)
