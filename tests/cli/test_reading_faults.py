"""What a reader could lose or misread without a word."""

import csv
import json
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import load_workbook

from shiftfit.cli import reading, trials
from shiftfit.cli.main import parser
from shiftfit.cli.reading import delimited, limits, records, xlsx


def load(path, *flags):
    return trials.load(parser().parse_args(["fit", str(path), *map(str, flags), "--column", "rt"]))


def column(path, name, *flags):
    return list(load(path, *flags).frame[name])


@pytest.fixture
def text(tmp_path):
    def write(content, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(rows, merged=(), cells=None, xml=None):
        book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
        for row in rows:
            book.active.append(row)
        for address, value in (cells or {}).items():
            book.active[address] = value
        for area in merged:
            book.active.merge_cells(area)
        book.save(path)
        if xml:  # for what other programs write
            with zipfile.ZipFile(path) as archive:
                parts = {name: archive.read(name).decode() for name in archive.namelist()}
            assert xml[0] in parts["xl/worksheets/sheet1.xml"]
            with zipfile.ZipFile(path, "w") as archive:
                for name, part in parts.items():
                    archive.writestr(name, part.replace(*xml))
        return path

    return write


@pytest.fixture
def sav(tmp_path):
    def write(columns, labels=None, **options):
        pyreadstat.write_sav(
            pd.DataFrame(columns), tmp_path / "t.sav", variable_value_labels=labels, **options
        )
        return tmp_path / "t.sav"

    return write


@pytest.mark.parametrize(
    "content",
    [
        'word,rt\na,1\n"Go,2\nnow,3\nplease",4\nb,5\n',
        'word\trt\na\t1\n"Go\t2\nnow"\t3\n',
        'rt;word\n1;a\n2,5;"Go\n3,5;now"\n',
        'rt,word\n1,a\n2,"Go\n3,now\n',
        'word,rt\na,1\n"Go,2\n"b, c",3\n',
        'word,rt\na,1\n"Go,2\nnow",\n',
        'word,rt\na,1\n"Go,NA\nnow,NA\nplease",4\n',
        'word,rt,remark\na,1\n"Go,2\nnow",3\n',
        'word,rt\n"a\nb",1\n",2\n",3\n',
    ],
    ids=["closed", "tabs", "last", "unclosed", "mid-cell", "no time", "no times", "short rows", "ditto"],
)
def test_a_stray_quotation_mark_is_refused_with_its_row(text, content):
    with pytest.raises(ValueError, match=r"Row 3 .* quotation mark"):
        load(text(content))


@pytest.mark.parametrize(
    "cell",
    [
        "Ready,\nsteady",
        '<p class="a">\n  Press F, or J\n\n</p>',
        "[[1, 2],\n [3, 4]]",
        '{\n"a": 1,\n"b": 2\n}',
    ],
)
@pytest.mark.parametrize("names", [["shown", "rt"], ["rt", "shown"], ["rt", "shown", "key"]])
def test_a_quoted_cell_may_have_several_lines(tmp_path, cell, names):
    table = pd.DataFrame({"shown": [cell, "+", cell], "rt": [410, 520, 630], "key": "f"})
    table[names].to_csv(tmp_path / "t.csv", index=False)
    frame = load(tmp_path / "t.csv", "--by", "shown").frame
    assert frame.to_dict("list") == table[["rt", "shown"]].to_dict("list")
    assert list(frame.index) == [2, 3, 4]


@given(st.lists(st.text('ab ,"\n', max_size=12), min_size=1, max_size=5))
def test_any_quoted_prose_keeps_its_rows(tmp_path_factory, shown):
    path = tmp_path_factory.getbasetemp() / "prose.csv"
    table = pd.DataFrame({"trial": 1, "shown": shown, "rt": 400})
    table.to_csv(path, index=False, quoting=csv.QUOTE_ALL)
    assert list(reading.read(path, "rt")["shown"]) == shown


def test_quotation_marks_that_swallow_nothing_are_read(text):
    assert column(text('word,rt\n5" disk,1\n"Go" now,2\nend",3\n'), "rt") == [1, 2, 3]


@pytest.mark.parametrize("label", ["≥5", "µ", "×2", "→", "€", "é", "左", "charset=cp1252 ±"])
@pytest.mark.parametrize("others", [1, 30, 3000])
def test_a_rare_letter_in_utf8_stays_itself(text, label, others):
    path = text("cue,rt\n" + "plain,400\n" * others + f"{label},500\n")
    assert column(path, "cue", "--by", "cue")[-1] == label


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_text_in_parquet_is_read_as_text_is(tmp_path, dtype):
    pd.DataFrame({"rt": ["950", "1,204"]}, dtype=dtype).to_parquet(path := tmp_path / "t.parquet")
    assert column(path, "rt", "--decimal", "point") == [950, 1204]
    with pytest.raises(ValueError, match="--decimal"):
        load(path)


def test_merged_cells_label_their_rows_and_name_their_columns(workbook):
    rows = [["Study of rt"], ["who", "times"], [None, "rt", "other"], ["a", 1], [None, 2], [7, 3], [None, 4]]
    path = workbook(rows, ["A1:C1", "A2:A3", "B2:C2", "A4:A5", "A6:A7"])
    assert column(path, "who", "--by", "who") == ["a", "a", "7", "7"]
    assert column(path, "rt", "--keep", "who=7") == [3, 4]


def test_a_workbook_is_read_under_the_extension_of_another(workbook):
    path = workbook([["rt"], [1]])
    assert column(path.rename(path.with_suffix(".xls")), "rt") == [1]


def test_a_merged_time_is_refused_where_it_is_used(workbook):
    path = workbook([["who", "rt"], ["a", 1], ["a"], ["b", 3]], ["B2:B3"])
    with pytest.raises(ValueError, match=r"merged cell .* row 3"):
        load(path)
    assert column(path, "rt", "--keep", "who=b") == [3]


def test_opendocument_has_merged_cells_durations_and_errors(tmp_path):
    def cell(value, more=""):
        return (
            f'<table:table-cell office:value-type="string" {more}><text:p>{value}</text:p></table:table-cell>'
        )

    def duration(value):
        return f'<table:table-cell office:value-type="time" office:time-value="{value}"/>'

    rows = [
        cell("who") + cell("rt"),
        cell("a", 'table:number-rows-spanned="2"') + duration("PT01H30M00S"),
        "<table:covered-table-cell/>" + duration("PT130H15M00S"),
        cell("b") + cell("#DIV/0!", 'office:string-value="" calcext:value-type="error"'),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    spaces += ' xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"'
    with zipfile.ZipFile(path := tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="S">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert column(path, "rt", "--keep", "who=a") == [1.5, 130.25]
    with pytest.raises(ValueError, match="#DIV/0! in row 4"):
        load(path)


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#WERT!", "Err:502"])
@pytest.mark.parametrize("broken", [["a", None, 0], [None, 2, 0]], ids=["time", "label"])
def test_a_spreadsheet_error_stops_the_run_where_it_is_used(workbook, text, error, broken):
    rows = [["who", "rt", "ok"], ["a", 1, 1, ""], [error if cell is None else cell for cell in broken]]
    for path in workbook(rows), text("\n".join(",".join(map(str, row)) for row in rows)):
        with pytest.raises(ValueError, match=r"spreadsheet error .* row 3 .* Mend the formula") as refusal:
            load(path, "--by", "who")
        assert error in str(refusal.value)
        assert column(path, "rt", "--by", "who", "--keep", "ok=1") == [1]


def test_not_available_and_errors_that_keep_excludes_are_counted_by_name(workbook):
    rows = [
        ["who", "rt", "ok"],
        ["a", 1, 1],
        ["a", "#N/A", 1],
        ["#N/A", 3, 1],
        ["a", 4, "#REF!"],
        ["a", 5, 0],
    ]
    assert +load(workbook(rows), "--by", "who", "--keep", "ok=1").left_out == {
        'with #N/A in "rt"': 1,
        'with #N/A in "who"': 1,
        'with #REF! in "ok"': 1,
        "without ok=1": 1,
    }


FORMULAS = [["who", "rt"], ["a", 1], ["b", "=1+1"]]


@pytest.mark.parametrize(
    "stored", [None, ("<v />", ""), ("<v />", "<v>0</v>")], ids=["empty", "none", "zero"]
)
def test_a_formula_without_a_value_stops_the_run(workbook, stored):
    path = workbook(FORMULAS, xml=stored)
    with pytest.raises(ValueError, match=r"formula with no stored value in row 3 .* save it"):
        load(path)
    assert column(path, "rt", "--keep", "who=a") == [1]


def test_a_calculated_formula_gives_its_value_even_if_that_is_empty(workbook):
    assert column(workbook(FORMULAS, xml=("<v />", "<v>2</v>")), "rt") == [1, 2]
    loaded = load(workbook(FORMULAS, xml=("><f>1+1</f><v />", ' t="str"><f>""</f><v></v>')))
    assert +loaded.left_out == {"with no time": 1}


def test_user_missing_codes_are_counted_by_cause(sav):
    path = sav(
        {"rt": [410, 999, 999, -1, -2, None, 520, 630], "who": [1, 1, 1, 1, 1, 1, 9, 1]},
        {"rt": {999: "timeout", 630: "slowest"}, "who": {1: "Ann"}},
        missing_ranges={"rt": [999, {"lo": -9, "hi": -1}], "who": [9]},
    )
    loaded = load(path, "--by", "who")
    assert loaded.frame.to_dict("list") == {"rt": [410, 630], "who": ["Ann", "Ann"]}
    assert +loaded.left_out == {
        'with the user-missing code 999 ("timeout") in "rt"': 2,
        'with a user-missing code from -9 to -1 in "rt"': 2,
        'with the user-missing code 9 in "who"': 1,
        "with no time": 1,
    }


def test_a_censored_row_with_a_user_missing_time_is_not_left_out(sav):
    with pytest.raises(ValueError, match="Row 2 is censored but has no time"):
        load(sav({"rt": [1, 999], "late": [0, 1]}, missing_ranges={"rt": [999]}), "--censored", "late")


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("cond=1", [1]), ("cond=Easy", [1]), ("cond=3", [3]), ("size=2", [1]), ("size=1", [1]), ("hand=L", [2])],
)
def test_keep_takes_a_code_or_a_label_and_prefers_the_label(sav, condition, expected):
    path = sav(
        {"rt": [1, 2, 3], "cond": [1, 2, 3], "size": [1, 2, 2], "hand": ["R", "L", "R"]},
        {"cond": {1: "easy", 2: "hard"}, "size": {1: "2", 2: "4"}, "hand": {"L": "left"}},
    )
    assert column(path, "rt", "--keep", condition) == expected


@pytest.mark.parametrize(
    ("labels", "flags", "expected"),
    [
        ({0: "no", 1: "yes"}, ["--censored", "c"], ["event", "right"]),
        ({1: "late"}, ["--censored", "c"], ["event", "right"]),
        ({0: "right", 1: "none"}, ["--censored", "c"], ["right", "none"]),
        ({0: "Suspended", 1: "Failed"}, ["--censored", "c"], ["right", "event"]),
        ({0: "in use", 1: "leaked"}, ["--event", "c=leaked"], ["right", "event"]),
        ({0: "in use", 1: "leaked"}, ["--event", "c=1"], ["right", "event"]),
    ],
)
def test_censoring_may_have_value_labels(sav, labels, flags, expected):
    loaded = load(sav({"rt": [1, 2], "c": [0, 1]}, {"c": labels}), *flags)
    assert list(loaded.frame[loaded.options["censored"]]) == expected


@pytest.mark.parametrize("labels", [{0: "censored"}, {1: "Failed"}, {0: "still alive", 1: "died of it"}])
def test_censoring_codes_that_contradict_their_labels_are_refused(sav, labels):
    with pytest.raises(ValueError, match="reads as the opposite"):
        load(sav({"rt": [1, 2], "c": [0, 1]}, {"c": labels}), "--censored", "c")


@pytest.mark.parametrize(
    ("name", "encoding"), [("s.txt", "utf-16"), ("s.txt", "utf-8"), ("s.edat", "utf-8"), ("s.EDAT3", "utf-8")]
)
def test_eprimes_own_files_are_named(text, name, encoding):
    log = "*** Header Start ***\r\n*** Header End ***\r\n\t*** LogFrame Start ***\r\n\trt: 412\r\n"
    with pytest.raises(ValueError, match=r"E-Prime .* E-DataAid"):
        load(text(log if name.endswith("txt") else "\x01\x02", name, encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_limit_on_rows_is_met_before_decoding(text, monkeypatch, encoding, end):
    monkeypatch.setattr(limits, "MOST_ROWS", 3)
    monkeypatch.setattr(limits, "_CHUNK", 16)
    at_the_limit = ("cue,rt\n" + '"上\n\nb",1\n' * 3).replace("\n", end)
    assert load(text(at_the_limit, encoding=encoding)).read == 3
    monkeypatch.delattr(delimited, "decoded")
    with pytest.raises(ValueError, match=r"4 rows .* the limit is 3"):
        load(text(at_the_limit + "c,1", encoding=encoding))


def test_the_limit_on_rows_holds_for_every_format(text, sav, workbook, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 3)
    table = pd.DataFrame({"rt": [1, 2, 3, 4]})
    table.to_parquet(tmp_path / "t.parquet")
    array = text(json.dumps(table.to_dict("records")), "t.json")
    for path in array, sav(table), workbook([["rt"], *table.values.tolist()]), tmp_path / "t.parquet":
        with pytest.raises(ValueError, match="the limit is 3"):
            load(path)
    monkeypatch.delattr(records, "decoded")
    with pytest.raises(ValueError, match="the limit is 3"):
        load(text('{"rt": 1}\n' * 4, "t.jsonl"))


@pytest.mark.parametrize("stray", ["XFD1", "XFD3"])
def test_a_cell_far_to_the_right_widens_a_sheet_by_one_column(workbook, stray):
    path = workbook(
        [[None, "who", None, "rt"], [None, "a", None, 1], [None] * 3 + [2]], ["B2:B3"], {stray: "x"}
    )
    assert load_workbook(xlsx.prepared(path)).get_sheet_by_name("Sheet", load_merged_cells=False).width == 3
    assert load(path, "--by", "who").frame.to_dict("list") == {"rt": [1, 2], "who": ["a", "a"]}


@pytest.mark.parametrize("content", ["a,rt\n,1{}\n,2\n", "a,rt{}\n,1\n,2\n", "a,rt{}x\n,1\n,2\n"])
def test_thousands_of_separators_do_not_widen_a_table(text, content):
    table = reading.read(text(content.format("," * 5000)), "rt")
    assert list(table["rt"]) == ["1", "2"]
    assert table.shape[1] < 20


def assert_hours(path, expected, *flags):
    loaded = load(path, *flags)
    assert list(loaded.frame["rt"]) == pytest.approx(expected, rel=1e-12)
    assert '"rt" holds durations, which were read as hours.' in loaded.account()


@pytest.mark.parametrize(
    ("written", "hours"),
    [
        ("12:30:00", 12.5),
        ("1200:15:00", 1200.25),
        ("0:00:01,8", 0.0005),
        ("3 days 04:00:00", 76),
        ("1 day, 2:00:00", 26),
        ("2 days", 48),
        ("P1DT2H30M0S", 26.5),
        ("PT1.8S", 0.0005),
        ("-0:30:00", -0.5),
        ("-1 days +23:00:00", -1),
    ],
)
def test_a_duration_in_text_is_read_as_hours(text, written, hours):
    path = text(f"ok;rt\n1;{written}\n1;NaT\n0;soon\n")
    assert_hours(path, [hours], "--keep", "ok=1", "--allow-nonpositive")


def test_a_typed_duration_is_read_as_hours(tmp_path, workbook, sav):
    spans = [timedelta(minutes=90), None, timedelta(days=3, hours=4)]
    pd.DataFrame({"rt": spans}).to_parquet(tmp_path / "t.parquet")
    assert_hours(tmp_path / "t.parquet", [1.5, 76])
    assert_hours(workbook([["rt"], *zip(spans), [time(12, 30)]]), [1.5, 76, 12.5])
    assert_hours(sav({"rt": [5400, None, 76 * 3600]}, variable_format={"rt": "TIME8"}), [1.5, 76])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("12:30", "hours and minutes, or minutes and seconds"),
        (12.5, "Write all its times in one way"),
        (date(2024, 3, 1), "Subtract the start"),
        (datetime(2024, 3, 1, 9, 30), "Subtract the start"),
        ("01.03.2024 09:30", "Subtract the start"),
        ("9:30:00 PM", "Subtract the start"),
        (datetime(1900, 1, 2, 6), r"\[h\]:mm:ss"),
    ],
)
def test_a_time_that_is_no_clear_duration_is_refused(workbook, cell, message):
    with pytest.raises(ValueError, match=f"row 3 .*{message}"):
        load(workbook([["rt"], ["1:00:00"], [cell]]))


def test_hours_are_not_pooled_with_numbers_of_an_unknown_unit(text):
    with pytest.raises(ValueError, match=r"a\.csv holds durations, but .* b\.csv holds numbers"):
        load(text("rt\n1:00:00\n", "a.csv"), text("rt\n60\n", "b.csv"))
    with pytest.raises(ValueError, match="holds durations, but"):
        load(text("rt,end\n1:00:00,90\n"), "--interval-end", "end")
    assert_hours(text("rt,end\n0,1:00:00\n1:00:00,2:00:00\n"), [0, 1], "--interval-end", "end")
