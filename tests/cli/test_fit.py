import pandas as pd
import pytest
from support import ROOT, simulate

from shiftfit.cli.main import main

MODEL = ["--model", str(ROOT / "models/response_times.py")]


@pytest.fixture
def trials(tmp_path):
    path = tmp_path / "trials.csv"
    pd.DataFrame({"person": ["a", "b"] * 40, "rt": simulate(80).round(2)}).to_csv(path, index=False)
    return str(path)


def test_one_sample_gives_a_table_and_figures(trials, tmp_path, capsys):
    arguments = [
        "--keep",
        "person=a",
        "--method",
        "map,nuts",
        "--seed",
        "1",
        "--figures",
        str(tmp_path / "f"),
    ]
    assert main(["fit", trials, "--column", "rt", *MODEL, *arguments]) == 0
    assert {"map", "median", "gamma", "ok", "40"} <= set(capsys.readouterr().out.replace(".\n", " ").split())
    assert {path.name for path in (tmp_path / "f").iterdir()} == {"fit.png", "pair.png", "posterior.png"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--column", "rts"], 'Did you mean "rt"'),
        (["--column", "person"], "not a number"),
        (["--column", "rt", "--keep", "person=c"], "No row"),
    ],
)
def test_bad_input_gives_one_line_and_a_failing_exit(trials, arguments, message, capsys):
    assert main(["fit", trials, *MODEL, *arguments]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
