"""The paper's simulations."""

import subprocess
import sys
import tempfile
from pathlib import Path

from timing import alone, timed

TITLE = "Studies"
EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.append(str(EXAMPLES))


def rows():
    import paper

    timed(paper.study_5)
    yield alone(
        "Figure 5's 48,000 modes with intervals, through `recovery`", timed(paper.study_5, repeats=3)[0]
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, EXAMPLES / "paper.py", folder]
        yield alone(
            "`make paper`", timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]
        )
