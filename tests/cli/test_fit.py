import pandas as pd
import pytest
import xarray as xr
from support import ROOT, simulate

import shiftfit as sf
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


def test_groups_go_to_a_csv_and_a_saved_result(trials, tmp_path):
    out, saved = tmp_path / "out.csv", tmp_path / "result.nc"
    assert (
        main(["fit", trials, "--column", "rt", "--by", "person", "--out", str(out), "--save", str(saved)])
        == 0
    )
    expected = sf.summary(sf.fit(pd.read_csv(trials), "rt", by="person"))
    written = pd.read_csv(out, index_col=["person", "parameter"])
    pd.testing.assert_frame_equal(written[["map", "se"]], expected[["map", "se"]])
    assert set(written["n"]) == {40}
    pd.testing.assert_frame_equal(sf.summary(xr.open_datatree(saved)), expected)
