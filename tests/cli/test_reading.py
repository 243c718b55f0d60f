import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import public_path

from shiftfit.cli import cells, trials
from shiftfit.cli.main import parser
from shiftfit.cli.reading import limits

CLEAN = "who,rt\n007,0.412\n007,1.204\n7,0.398\nZoë,0.5\nZoë,0.61\n"
TABLE = pd.DataFrame({"who": ["007", "007", "7", "Zoë", "Zoë"], "rt": [0.412, 1.204, 0.398, 0.5, 0.61]})
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def load(*arguments):
    return trials.load(parser().parse_args(["fit", *map(str, arguments)]))


def load_text(tmp_path, text, *flags, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return load(tmp_path / "t.csv", "--column", "rt", *flags)


def assert_clean(loaded):
    assert list(loaded.frame["who"]) == list(TABLE["who"])
    assert list(loaded.frame["rt"]) == list(TABLE["rt"])
    assert loaded.read == len(TABLE) + loaded.left_out.total()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        EUROPEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        CLEAN.replace(",", " , ").replace("who", "WHO").replace("rt", "Rt"),
        'Study "A", rt\nrt\n\n'.replace('Study "A", rt', "Study of rt") + CLEAN + "\n,\n",
        "sep=;\r\n" + EUROPEAN.replace("\n", ";\r\n"),
        CLEAN.replace("7,0.398\n", "7,0.398\n\n7,null\n7,None\n7,0\n7,-1\n,0.3\n") + "Total,2.424\n",
        CLEAN.replace("Zoë,0.61", "zoë,6.1e-1"),
    ],
    ids=["semicolons", "tabs", "case", "title", "sep", "gaps", "slip"],
)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, text, encoding):
    assert_clean(load_text(tmp_path, text, "--by", "who", encoding=encoding))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "json", "jsonl", "sav"])
def test_every_format_gives_the_clean_result(tmp_path, suffix):
    path, records = tmp_path / f"t.{suffix}", TABLE.to_dict("records")
    {
        "xlsx": lambda: TABLE.to_excel(path, index=False, startrow=2, startcol=1),
        "parquet": lambda: TABLE.to_parquet(path),
        "json": lambda: path.write_text(json.dumps([{"type": "welcome"}, *records])),
        "jsonl": lambda: path.write_text("\n".join(map(json.dumps, records))),
        "sav": lambda: pyreadstat.write_sav(TABLE, path),
    }[suffix]()
    assert_clean(load(path, "--column", "rt", "--by", "who"))


def test_several_files_are_grouped_by_their_names(tmp_path):
    (tmp_path / "p10.csv").write_text(CLEAN)
    (tmp_path / "p2.csv").write_text(EUROPEAN.upper())
    loaded = load(
        tmp_path / "p10.csv", tmp_path / "p2.csv", "--column", "rt", "--by", "file", "--keep", "who=7"
    )
    assert loaded.frame.groupby("file")["rt"].agg(list).to_dict() == {"p2.csv": [0.398], "p10.csv": [0.398]}


@pytest.mark.parametrize(
    ("text", "message", "flags", "expected"),
    [
        ("rt;a\n850;x\n1,204;x\n", "--decimal", ["--decimal", "point"], [850, 1204]),
        ("rt;a\n850;x\n1.204;x\n", "--decimal", ["--decimal", "comma"], [850, 1204]),
        ("rt,a\n1,x\n2,x\n3,X\n4,X\n", "--case", ["--case", "keep"], [1, 2, 3, 4]),
    ],
)
def test_an_ambiguity_names_the_flag_that_settles_it(tmp_path, text, message, flags, expected):
    with pytest.raises(ValueError, match=message):
        load_text(tmp_path, text, "--by", "a")
    assert list(load_text(tmp_path, text, "--by", "a", *flags).frame["rt"]) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\nrt\n1\nslow\n", '"slow" in row 4'),
        ("rt\n1\ninf\n", '"inf" in row 3'),
        ("a,rt\nx,0,412\n", "Row 2 .* more cells"),
        ("a,key.rt\nx,1\n", 'Did you mean "key.rt"'),
        ("rt,rt\n1,2\n", "2 columns called"),
        ("rt\n", "no rows"),
        ("", "no bytes"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load_text(tmp_path, text)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as sparse:
        sparse.truncate(limits.MOST_BYTES + 1)
    with pytest.raises(ValueError, match="the limit is"):
        load(tmp_path / "huge.csv", "--column", "rt")


@given(st.lists(st.floats(0.01, 1e7), min_size=1), st.booleans(), st.sampled_from(["", "other", " "]))
def test_numbers_survive_any_way_of_writing_them(values, comma, grouping):
    marks = {".": "," if comma else ".", ",": ("." if comma else ",") if grouping == "other" else grouping}
    texts = pd.Series([f"{value:,.2f}".translate(str.maketrans(marks)) for value in values])
    np.testing.assert_allclose(cells.as_numbers(texts, None, str), values, atol=0.0051)


@pytest.mark.parametrize(
    ("name", "flags", "count", "minimum"),
    [
        ("psychopy2023_stroop.csv", ["keyResp_test_run.rt"], 120, 0.45108),
        ("opensesame_size_congruity.csv", ["response_time"], 384, 383),
        ("jspsych8_null_rt.csv", ["rt"], 3, 444),
        ("jspsych7_simple_rt.json", ["rt", "--keep", "task=response"], 10, 387),
        ("eprime_export_cuetask.txt", ["Crave.RT"], 6, 973),
        ("spss_stroop_means.sav", ["RT"], 200, 596.576),
    ],
)
def test_raw_files_of_experiment_software(name, flags, count, minimum):
    times = load(public_path(f"data/raw/{name}"), "--column", *flags).frame[flags[0]]
    assert (len(times), times.min()) == (count, pytest.approx(minimum, rel=1e-5))


def test_a_last_stimulus_called_mean_is_a_trial(tmp_path):
    assert len(load_text(tmp_path, "word,rt\ncat,400\ndog,500\nmean,610\n").frame) == 3


def test_repeated_by_adds_columns_and_keep_minds_letter_case(tmp_path):
    text = "a,b,rt\nx,1,1\nx,2,2\nX,1,3\nX,2,4\n"
    assert load_text(tmp_path, text, "--by", "a", "--by", "b", "--case", "keep").options["by"] == ["a", "b"]
    with pytest.raises(ValueError, match="--case"):
        load_text(tmp_path, text, "--keep", "a=x")


def test_censored_rows_are_not_lost_as_no_response(tmp_path):
    assert len(load_text(tmp_path, "rt,end\n0,350\n400,\n0,\n", "--interval-end", "end").frame) == 2
    with pytest.raises(ValueError, match="Row 3 is censored but has no time"):
        load_text(tmp_path, "rt,late\n400,0\n,1\n", "--censored", "late")


def test_a_predictors_numbers_are_read_like_the_times(tmp_path):
    (tmp_path / "t.csv").write_text('soa,rt\n500,1\n"1,000",2\nNA,3\n')
    arguments = ["fit", str(tmp_path / "t.csv"), "--column", "rt"]
    with pytest.raises(ValueError, match="--decimal"):
        trials.load(parser().parse_args(arguments), predictors=["soa"])
    loaded = trials.load(parser().parse_args([*arguments, "--decimal", "point"]), predictors=["soa"])
    assert list(loaded.frame["soa"]) == [500, 1000]
