"""The manual's code runs, and its links lead somewhere."""

import re
import runpy
import shlex
import sys

import matplotlib.pyplot as plt
import pytest
from support import ROOT

import shiftfit as sf
from shiftfit.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("```python|^shiftfit fit", p.read_text("utf-8"), re.M)],
    ids=lambda p: p.name,
)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "simulated_experiment.csv"])
    runpy.run_path(str(ROOT / "examples/simulate_experiment.py"))
    capsys.readouterr()
    text, names = page.read_text("utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(block, names)
    for line in re.findall(r"^shiftfit ((?:fit|compare) .*)$", text, re.M):
        assert main(shlex.split(line)) == 0
    assert capsys.readouterr().out or plt.get_fignums()
    plt.close("all")


def test_links_lead_somewhere_and_every_public_name_is_documented():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)$", path.read_text("utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    listed = (ROOT / "docs/api.md").read_text("utf-8")
    assert all(f"`{name}" in listed and getattr(sf, name) for name in sf.__all__)
