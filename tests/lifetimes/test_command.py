"""From an engineer's file to the answers, in one command. Data are simulated unless they are public."""

import re

import numpy as np
import pandas as pd
import pytest
from lifetimes.fleets import fleet, maximum_likelihood, two_causes
from support import public_path

from shiftfit.cli import trials
from shiftfit.cli.main import main, parser

FLEET = fleet()
FAILED = (FLEET["state"] == "F").to_numpy()
PLAIN = ["--prior", "flat", "--prior", "alpha=0"]


def run(path, folder, *flags):
    assert main(["fit", str(path), "--out", str(folder / "out.csv"), "--seed", "1", *map(str, flags)]) == 0
    return pd.read_csv(folder / "out.csv", index_col="parameter")


def saved(table, folder):
    table.to_csv(folder / "lives.csv", index=False)
    return folder / "lives.csv"


@pytest.mark.parametrize(
    ("codes", "flags"),
    [
        (("F", "S"), ["--event", "state"]),
        (("Failed", "Suspended"), ["--censored", "state"]),
        ((1, 0), ["--event", "state"]),
        ((2, 1), ["--event", "state=2"]),
        (("", "x"), ["--censored", "state=X"]),
    ],
)
def test_counts_and_codes_give_scipys_estimates(tmp_path, capsys, codes, flags):
    table = FLEET.assign(state=np.where(FAILED, *codes), units=FLEET["units"] * np.where(FAILED, 1, 101))
    expected, _ = maximum_likelihood(table["hours"], FAILED, units=table["units"])
    path = saved(table.assign(units=table["units"].map("{:,}".format)), tmp_path)
    found = run(path, tmp_path, "--column", "hours", "--counts", "units", *flags, *PLAIN)
    assert list(found.loc[["gamma", "beta"], "map"]) == pytest.approx(expected, rel=1e-5)
    assert set(found["n"]) == {table["units"].sum()}
    assert (
        f"{FAILED.sum()} failures and {table['units'][~FAILED].sum():,} suspensions"
        in capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("t,s\n1,F\n2,S\n3,F\n", ["--event", "s=X"], 'No row has X in "s". It has F, S'),
        ("t,s\n1,F\n2,S\n3,\n", ["--event", "s=F"], "in row 4"),
        ("t,failed\n1,1\n2,0\n3,1\n", ["--censored", "failed"], "its name says the opposite"),
        ("t,n\n1,2\n2,\n3,1\n", ["--counts", "n"], 'Row 3 has nothing in "n"'),
        ("t,n\n1,2\n2,0.5\n3,1\n", ["--counts", "n"], "row 3 of lives.csv, which is no count"),
        ("t\n1\n2\n3\n", ["--survival", "10,000"], "takes numbers"),
        ("t,x\n1,1\n2,2\n3,3\n", ["--effect", "beta=x", "--at", "x=1,000"], "thousands mark"),
        ("t\n1\n2\n3\n", ["--at", "x=1"], "--at sets the predictors"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, capsys, text, flags, message):
    (tmp_path / "lives.csv").write_text(text)
    assert main(["fit", str(tmp_path / "lives.csv"), "--column", "t", *flags]) == 1
    assert message in capsys.readouterr().err


def test_open_intervals_are_counted_by_kind_and_unnamed_counts_are_pointed_out(tmp_path, capsys):
    (tmp_path / "lives.csv").write_text("start,end,qty\n,5,40\n5,12,25\n12,20,9\n17,17,1\n20,inf,7\n")
    flags = ["--column", "start", "--interval-end", "end", "--no-checks", *PLAIN]
    run(tmp_path / "lives.csv", tmp_path, *flags, "--counts", "qty")
    said = capsys.readouterr().out
    assert "75 failures (40 left-censored, 34 interval-censored) and 7 suspensions" in said
    run(tmp_path / "lives.csv", tmp_path, *flags)
    assert "--counts qty" in capsys.readouterr().out


def test_the_report_of_lifetimes_leads_with_the_plot_and_the_answers(tmp_path, capsys):
    flags = ["--column", "hours", "--cause", "mode", "--preset", "lifetimes", "--survival", "500"]
    found = run(saved(two_causes(), tmp_path), tmp_path, *flags, "--report", tmp_path / "r.html")
    page = re.sub(r'base64,[^"]*', "", (tmp_path / "r.html").read_text(encoding="utf-8"))
    headings = re.findall(r"<h2>(.*?)</h2>", page)
    assert headings[1:5] == ["Weibull plot", "Answers", "Is there a threshold?", "Estimates"]
    for said in (page, capsys.readouterr().out, " ".join(found["meaning"])):
        assert all(
            words in said for words in ("shape", "scale", "threshold", "B10 life", "reliability at 500")
        )
    reliability = found.loc["survival(500)"].set_index("mode")["map"]
    assert reliability["system"] == pytest.approx(reliability["seal"] * reliability["wear"])
    assert "threshold" not in set(found["threshold_verdict"])


def test_no_failures_give_a_bound_in_the_report(tmp_path):
    path = saved(pd.DataFrame({"hours": [1000], "units": 10, "state": "S"}), tmp_path)
    flags = ["--column", "hours", "--event", "state", "--counts", "units", "--preset", "lifetimes"]
    flags += ["--prior", "gamma=2", "--bounds", "lower", "--ci-prob", 0.9, "--survival", 1000]
    found = run(path, tmp_path, *flags, "--report", tmp_path / "r.html")
    # The success-run formula, which needs no distribution.
    assert list(found.loc["survival(1000)", ["lower", "lower90"]]) == pytest.approx([0.1**0.1] * 2, abs=0.005)
    assert "at least 0.79" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_compare_takes_priors(tmp_path, capsys):
    flags = [saved(FLEET, tmp_path), "--column", "hours", "--event", "state", "--counts", "units"]
    command = [
        "compare",
        *map(str, flags),
        "--families",
        "weibull,lognormal",
        "--out",
        str(tmp_path / "o.csv"),
    ]
    assert main([*command, "--prior", "alpha=0", "--prior", "weibull.gamma=8"]) == 0
    scores = pd.read_csv(tmp_path / "o.csv", index_col="family")["elpd"]
    assert scores["weibull"] < scores["lognormal"] - 20
    assert main(["compare", *map(str, flags), "--prior", "mu=1"]) == 1
    assert "differs in meaning" in capsys.readouterr().err


PUBLISHED = {
    "bearing_cage": (
        "--column hours --event event --counts count --ci-prob 0.9 --failures-within 300",
        {"gamma": 2.0353, "beta": 11792.2, "quantile(0.1)": 3903, "failures(300)": 5.06},
    ),
    "integrated_circuits": (
        "--column hours --event state --counts count --resolution 0",
        {"gamma": 0.20017, "beta": 9.476e13},
    ),
    "device_g": ("--column kilocycles --cause mode", {"gamma": [0.6710, 4.3373], "beta": [449.47, 340.38]}),
    "capacitor": (
        "--column time --event status --effect beta=temperature+voltage --at temperature=150,voltage=150"
        " --quantiles 0.632121",
        {"gamma": 2.7487, "beta_effect[temperature]": -0.028905, "quantile(0.632121)": 3585.6},
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_public_tables_give_the_known_answers(tmp_path, name):
    flags, expected = PUBLISHED[name]
    found = run(public_path(f"data/lifetimes/{name}.csv"), tmp_path, *flags.split(), *PLAIN)
    for row, value in expected.items():
        assert list(found.loc[[row], "map"]) == pytest.approx(np.ravel(value), rel=5e-4)
    if name == "bearing_cage":
        assert list(found.loc["quantile(0.1)", ["lower", "upper"]]) == pytest.approx([2238, 14428], rel=0.005)
    if height := {"bearing_cage": -76.437, "integrated_circuits": -303.03}.get(name):
        assert found.loc["gamma", "log_likelihood"] == pytest.approx(height, abs=0.005)


def test_the_units_of_a_row_without_a_time_are_counted(tmp_path):
    (tmp_path / "lives.csv").write_text("t,n\n1,2\n,40\n3,1\n4,0\n")
    flags = parser().parse_args(["fit", str(tmp_path / "lives.csv"), "--column", "t", "--counts", "n"])
    account = " ".join(trials.load(flags).account())
    assert all(words in account for words in ("1 with no time", "1 with a count of 0", "stood for 40 units"))
