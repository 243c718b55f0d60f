"""Print the table of timings: `python benchmarks/run.py [module ...]`."""

import sys
from importlib import import_module

MODULES = ["one_model", "many_groups", "studies", "families", "hierarchy", "lifetimes", "command_line"]

if __name__ == "__main__":
    print("| Work | Peer | shiftfit (s) | Peer (s) | Ratio | Note |\n|---|---|--:|--:|--:|---|")
    for name in sys.argv[1:] or MODULES:
        for row in import_module(name).rows():
            print(row, flush=True)
