"""E-Prime's own files, which hold no table."""

from pathlib import Path

from shiftfit.cli.reading.limits import Refusal

_LOG_MARKS = (b"*** Header Start ***", b"*** LogFrame Start ***")


def refuse_raw_file(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(200).translate(None, b"\0\xff\xfe\xef\xbb\xbf")  # the marks are ASCII
    if path.suffix.lower() in (".edat", ".edat2", ".edat3", ".emrg", ".emrg2", ".emrg3"):
        what, remedy = "an E-Prime data file", "Open it"
    elif start.lstrip().startswith(_LOG_MARKS):
        what = "a raw E-Prime log"
        remedy = "Open the session's .edat file (E-Recovery makes one from the log)"
    else:
        return
    raise Refusal(
        f"{path.name} is {what}, not a table. {remedy} in E-DataAid, and export a table as tab-delimited text."
    )
