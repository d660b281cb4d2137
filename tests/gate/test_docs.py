import asyncio
import re

import pytest

from sayso import open_gate
from sayso.gate.asking import Options
from sayso.gate.errors import Refused
from sayso.gate.replies import read
from sayso.gate.replies.editing import assignments
from tests.docs import ROOT, examples
from tests.gate.support import until


def table(page, heading):
    """The cells of the first table after this text."""
    text = (ROOT / page).read_text("utf-8").split(heading)[1]
    lines = re.search(r"(?m)^\|---.*\n((?:\|.*\n)+)", text)[1].splitlines()
    return [[cell.strip().strip("`") for cell in line.split("|")[1:-1]] for line in lines]


def quoted(cell):
    """The examples in a cell of a `table`."""
    return cell.split("`, `")


def test_the_manuals_replies_mean_what_it_says():
    for kind, replies, _ in table("docs/replying.md", "## What counts"):
        assert {reply: read(reply).kind for reply in quoted(replies)} == dict.fromkeys(quoted(replies), kind)


def test_the_manuals_control_words_are_read():
    for commands, _ in table("docs/replying.md", "## Control words"):
        assert [read(each).control for each in quoted(commands)] == [each.split()[0] for each in quoted(commands)]


async def test_the_manuals_edits_work(tmp_path, capsys):
    typed = examples("docs/editing.md", "text")[0].splitlines()
    assert [list(assignments(read(each).edit)) for each in typed] == [["amount"], ["note", "tags"]]
    names = {}
    exec(examples("docs/editing.md", "python")[0], names)
    async with open_gate(tmp_path / "sayso.db", rules=["set approvers @alice"]) as gate, asyncio.TaskGroup() as tasks:
        tasks.create_task(names["refund"](gate, {"order": 42, "amount": 500}))
        [request] = await until(gate.pending)
        with pytest.raises(Refused, match="at least 1"):
            await gate.edit(request.id, {"amount": 0}, by="alice")
        assert await gate.edit(request.id, {"amount": 50}, by="alice", approve=True) == "ok"
    assert capsys.readouterr().out == "Refunding {'order': 42, 'amount': 50}\n"


def test_the_manual_lists_every_option():
    listed = [name for row in table("docs/python.md", "| Option |") for name in re.findall(r"\w+", row[0])]
    assert sorted(listed) == sorted(Options.__annotations__)


def test_the_manuals_gate_without_slack_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples("docs/python.md", "python")[2], {})
    assert (tmp_path / "sayso.db").exists()
