"""The benchmark's rows work, at sizes too small to mean anything. No time is judged here."""

import math

import pytest

from bench import stock
from bench.figures import Figure, checks_of, line
from bench.rig import Rig
from bench.sizes import Sizes
from bench.table import ROWS
from sayso.storage.store import open_store

TINY = Sizes(rounds=1, seconds=0.02, askers=3, samples=2, turns=2, actions=2, card_kib=8, parked=5, idle_s=0.01)


@pytest.mark.parametrize(
    "name", [name for name in ROWS if name != "offline"]
)  # its commands are slow, and tested apart
async def test_a_row_gives_figures(name, tmp_path):
    database = str(tmp_path / "sayso.db")  # some rows look into SQLite itself
    await stock.store_closed(database, 10)
    figures = [each async for each in ROWS[name].measure(Rig(TINY, tmp_path, database)) if isinstance(each, Figure)]
    assert figures
    assert all(math.isfinite(each.value) for each in figures)


async def test_reading_rates_follow_from_the_file(tmp_path):
    file = tmp_path / "labelled.tsv"
    file.write_text('label\tcount\ttext\nyes\t3\tsure\nyes\t1\twait\nno\t1\t"nope\nno\t1\tyes\ntalk\t9\tno\n')
    found = [each async for each in ROWS["reading"].measure(Rig(Sizes(labelled=file), tmp_path, ""))]
    assert [each.value for each in found if isinstance(each, Figure)][:4] == [75, 25, 50, 50]


async def test_stored_history_reads_back_as_finished_requests(database):
    await stock.store_closed(database, 3)
    async with open_store(database) as store:
        assert [each.state for each in await store.page()] == ["started"] * 3
        assert [each.kind for each in await store.log.page()] == ["asked", "placed", "approved", "collected"] * 3
        assert (await store.unfinished(), await store.log.unsent()) == ([], [])


@pytest.mark.parametrize(
    ("value", "target", "verdicts"),
    [
        (400, {"at_least": 4}, ["met", "met"]),
        (399, {"at_least": 4}, ["MISSED", "MISSED"]),
        (399, {"at_least": 3}, ["met", "MISSED"]),
        (600, {"at_most": 5}, ["MISSED", "met"]),
        (601, {"at_most": 7}, ["met", "MISSED"]),
        (600, {}, []),
    ],
)
def test_verdicts_follow_from_the_reference_and_the_empty_database(value, target, verdicts):
    figure = Figure("ours", value, "", reference=Figure("theirs", 100, ""), **target)
    shown = line(figure, checks_of(figure, Figure("ours", 500, ""), history=True))
    assert [word for word in shown.replace(";", "").split() if word in ("met", "MISSED")] == verdicts
