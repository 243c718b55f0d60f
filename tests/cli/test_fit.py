import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import ROOT, simulate

import shiftfit as sf
from shiftfit.cli.main import main, parser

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
    pd.testing.assert_frame_equal(sf.summary(xr.open_datatree(tmp_path / "result.map.nc")), expected)


def test_priors_are_parsed_and_never_run(trials, tmp_path, capsys):
    out = tmp_path / "out.csv"
    assert (
        main(
            [
                "fit",
                trials,
                "--column",
                "rt",
                "--prior",
                "gamma=2",
                "--prior",
                "beta=HalfFlat()",
                "--prior",
                "alpha=250",
                "--out",
                str(out),
            ]
        )
        == 0
    )
    assert pd.read_csv(out, index_col="parameter").loc["beta", "map"] == pytest.approx(
        ((pd.read_csv(trials)["rt"] - 250) ** 2).mean() ** 0.5
    )
    assert (
        main(
            [
                "fit",
                trials,
                "--column",
                "rt",
                "--prior",
                f"gamma=Normal(open({str(tmp_path / 'ran')!r}, 'w'), 1)",
            ]
        )
        == 1
    )
    assert not (tmp_path / "ran").exists()


def test_labels_stay_text_in_the_report_and_the_csv(tmp_path):
    labels = ["<script>alert(1)</script>", "$\\bad{x$", "=1+1", "-5"]
    pd.DataFrame({"who": labels * 20, "rt": simulate(80)}).to_csv(tmp_path / "t.csv", index=False)
    outputs = ["--out", str(tmp_path / "o.csv"), "--report", str(tmp_path / "r.html"), "--seed", "77"]
    assert main(["fit", str(tmp_path / "t.csv"), "--column", "rt", "--by", "who", *outputs]) == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert all(
        words in page
        for words in ("&lt;script&gt;alert(1)", "median [89% interval]", "seed was 77", "data:image/png")
    )
    assert set(pd.read_csv(tmp_path / "o.csv")["who"]) == {*labels[:2], "'=1+1", "-5"}


def test_an_input_is_never_overwritten_and_a_failure_leaves_no_file(trials, tmp_path, monkeypatch):
    before = Path(trials).read_bytes()
    assert main(["fit", trials, "--column", "rt", "--out", trials]) == 1
    assert Path(trials).read_bytes() == before

    def fail(path, content):
        path.write_text("half")
        raise OSError("disk full")

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert main(["fit", trials, "--column", "rt", "--save", str(tmp_path / "r.nc")]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["trials.csv"]


def test_help_imports_nothing_slow_and_every_option_of_fit_has_a_flag():
    code = "import sys; from shiftfit.cli.main import parser; parser().format_help(); print(*sys.modules)"
    assert not {"pymc", "pandas", "numpy"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
    flags = vars(parser().parse_args(["fit", "file", "--column", "rt"]))
    renamed = {
        "data": "files",
        "priors": "prior",
        "random_seed": "seed",
        "executor": "dask",
        "progressbar": "no_progress",
    }
    assert {renamed.get(name, name) for name in inspect.signature(sf.fit).parameters} <= set(flags)


def test_compare_ranks_the_families_in_each_group(trials, tmp_path):
    flags = [
        "--by",
        "person",
        "--families",
        "weibull,lognormal",
        "--seed",
        "1",
        "--out",
        str(tmp_path / "o.csv"),
    ]
    assert main(["compare", trials, "--column", "rt", *flags]) == 0
    options = {"by": "person", "method": "quadrature", "random_seed": 1}
    results = {
        family: sf.fit(pd.read_csv(trials), "rt", family=family, **options)
        for family in ("weibull", "lognormal")
    }
    assert list(pd.read_csv(tmp_path / "o.csv")["elpd"]) == pytest.approx(
        list(sf.compare(results, by_group=True)["elpd"])
    )


def test_a_hierarchical_model_finds_an_effect_and_reports_it(tmp_path):
    rt = 300 + np.tile([100, 150], 300) * np.random.default_rng(1).weibull(2, 600)
    pd.DataFrame({"who": np.repeat(range(6), 100), "level": [1, 2] * 300, "rt": rt}).to_csv(
        tmp_path / "t.csv", index=False
    )
    flags = [
        "--participant",
        "who",
        "--effect",
        "beta=C(level)",
        "--draws",
        "300",
        "--chains",
        "2",
        "--seed",
        "1",
    ]
    outputs = ["--out", str(tmp_path / "o.csv"), "--report", str(tmp_path / "r.html")]
    assert main(["fit", str(tmp_path / "t.csv"), "--column", "rt", *flags, *outputs]) == 0
    row = pd.read_csv(tmp_path / "o.csv", index_col="parameter").loc["beta_ratio[level 2]"]
    assert row["mean"] == pytest.approx(1.5**0.5, abs=3 * row["sd"])
    assert "beta_ratio[level 2]" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_the_screen_and_the_report_lead_with_a_misfit_and_name_a_better_family(tmp_path, capsys):
    rt = 300 + np.random.default_rng(1).lognormal(5, 0.8, 1600)
    pd.DataFrame({"who": ["a", "b"] * 800, "rt": rt}).to_csv(tmp_path / "t.csv", index=False)
    flags = ["--column", "rt", "--by", "who", "--report", str(tmp_path / "r.html")]
    assert main(["fit", str(tmp_path / "t.csv"), *flags]) == 0
    page, screen = (tmp_path / "r.html").read_text(encoding="utf-8"), capsys.readouterr().out
    assert screen.index("does not fit") < screen.index("gamma ~") < screen.index("lower")
    assert page.index("does not fit") < page.index("lognormal fits better") < page.index("What was read")
    assert "mode [89% interval]" in page and "No check failed" not in page


def test_the_posterior_comes_by_default_unless_it_would_take_long_or_is_improper(trials, tmp_path, capsys):
    many = tmp_path / "many.csv"
    pd.DataFrame({"person": np.repeat(range(14_000), 5), "rt": simulate(70_000)}).to_csv(many, index=False)
    improper = ["--prior", "gamma=flat", "--prior", "beta=flat", "--prior", "alpha=flat"]
    for arguments, words in (
        ([trials], "eti89_lb"),
        ([str(many), "--by", "person"], "would take long"),
        ([trials, *improper], "no posterior"),
    ):
        assert main(["fit", *arguments, "--column", "rt"]) == 0
        screen = capsys.readouterr().out
        assert words in screen and "upper" in screen
        assert ("eti89_lb" in screen) == (words == "eti89_lb")


def test_lifetimes_hear_nothing_of_guesses_or_participants(tmp_path, capsys):
    pd.DataFrame({"hours": np.append(60, simulate(400, 2, 1500, 900))}).to_csv(
        tmp_path / "t.csv", index=False
    )
    flags = ["--column", "hours", "--preset", "lifetimes", "--report", str(tmp_path / "r.html")]
    assert main(["fit", str(tmp_path / "t.csv"), *flags]) == 0
    page = re.sub(r'base64,[^"]*', "", (tmp_path / "r.html").read_text(encoding="utf-8"))
    said = capsys.readouterr().out.replace(str(tmp_path), "") + page
    assert said.count("early failure: 60") == 2
    assert not re.search(r"guess|participant|\blapse|response", said)
    pd.DataFrame({"hours": [5, 0, 7, 9]}).to_csv(tmp_path / "t.csv", index=False)
    assert main(["fit", str(tmp_path / "t.csv"), *flags]) == 1
    assert "Row 3 has a time of 0" in capsys.readouterr().err
