import re

import pytest

from sayso.gate.asking import Options
from sayso.gate.replies import read
from sayso.gate.replies.editing import assignments
from tests.docs import ROOT, examples


def table(page, heading):
    """The cells of the first table after this text."""
    text = (ROOT / page).read_text("utf-8").split(heading)[1]
    lines = re.search(r"(?m)^\|---.*\n((?:\|.*\n)+)", text)[1].splitlines()
    return [[cell.strip().strip("`") for cell in line.split("|")[1:-1]] for line in lines]


@pytest.mark.parametrize(("typed", "kind", "codes", "reason"), table("docs/replying.md", "## What counts"))
def test_the_manuals_replies_mean_what_it_says(typed, kind, codes, reason):
    reading = read(typed)
    assert (reading.kind, "all" if reading.all else " ".join(reading.codes)) == (kind, codes)
    assert (reading.reason or "") == reason


@pytest.mark.parametrize("typed", [row[0] for row in table("docs/replying.md", "## Control words")])
def test_the_manuals_control_words_are_read(typed):
    assert read(typed).control == typed.split()[0]


def test_the_manuals_edits_work(tmp_path, monkeypatch, capsys):
    assert all(assignments(read(row[0]).edit) for row in table("docs/editing.md", "## As an approver"))
    monkeypatch.chdir(tmp_path)
    exec(examples("docs/editing.md", "python")[0], {})
    assert capsys.readouterr().out == "Refunding {'order': 42, 'amount': 50}\n"


def test_the_manual_lists_every_option():
    assert {row[0] for row in table("docs/python.md", "| Option |")} == set(Options.__annotations__)


@pytest.mark.parametrize("example", examples("docs/python.md", "python")[3:], ids=["decide-and-expire", "rules"])
def test_the_manuals_examples_run(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert (tmp_path / "sayso.db").exists()
