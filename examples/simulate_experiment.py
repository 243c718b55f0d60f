"""Write a simulated experiment: 8 participants, 2 conditions, 60 trials a cell, in milliseconds."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(2013)
cells = []
for participant in range(1, 9):
    gamma, beta, alpha = rng.lognormal(np.log(1.9), 0.1), rng.lognormal(np.log(150), 0.2), rng.normal(320, 30)
    for condition, slowing in (("easy", 1.0), ("hard", 1.3)):
        rt = alpha + slowing * beta * rng.weibull(gamma, 60)
        cells.append(pd.DataFrame({"participant": participant, "condition": condition, "rt": rt.round(1)}))

path = Path(sys.argv[1])
path.parent.mkdir(parents=True, exist_ok=True)
pd.concat(cells).assign(source="simulated").to_csv(path, index=False)
print(f"Wrote simulated trials to {path}.")
