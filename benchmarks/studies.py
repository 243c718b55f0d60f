"""The paper's simulations."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pymc as pm
from timing import Row, custom_dist_model, rng, scipy_modes, timed, weibull

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.append(str(EXAMPLES))


def rows():
    import paper

    timed(lambda: paper.study_5(replications=5))
    ours, _ = timed(paper.study_5, repeats=3)
    truths, sizes = (paper.LOW, paper.HIGH), (1, 8, 16, 32, 64, 80, 96, 128)
    samples = [
        300 + t["beta"] * rng.weibull(t["gamma"], n) for t in truths for n in sizes for _ in range(3000)
    ]
    yield Row("Figure 5's 48,000 modes, through `recovery`", "SciPy", ours, scipy_modes(samples, 320))

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, EXAMPLES / "paper.py", folder]
        ours, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    model = custom_dist_model(weibull(32))
    one, _ = timed(
        lambda: pm.find_MAP(model=model, progressbar=False, jitter=False, return_inferencedata=True), 15
    )
    yield Row("`make paper`, as a whole process", "200 × `pm.find_MAP`", ours, 200 * one)
