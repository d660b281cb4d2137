"""The benchmark's rows work, at sizes too small to mean anything. No time is judged here."""

import math
from dataclasses import replace

import pytest

from bench import stock
from bench.figures import Figure, checks_of, line
from bench.rig import Rig
from bench.rows.limits import SITUATIONS, Situation, limits
from bench.sizes import Sizes
from bench.table import ROWS
from sayso.storage.store import open_store

TINY = Sizes(
    rounds=1, seconds=0.02, askers=3, samples=2, turns=2, actions=2, attached_kib=1, card_kib=8, parked=5, idle_s=0.01
)
TINY = replace(TINY, burst=8, abandoned=8, lease_s=1, threads=6, expiring=4, lead_s=5, redrawn=2, members=3, channels=3)
TINY = replace(TINY, latency_s=0.001, quiet_s=0.1, stagger_s=0.001, summary_s=0.01)
TINY = replace(TINY, rules=1, grants=1, pending=1, line_kib=1, owed=1)  # these have no tenth, so each runs once


# The commands of `offline` are slow, and tested apart. `limits` has a test of its own.
@pytest.mark.parametrize("name", [name for name in ROWS if name not in ("offline", "limits")])
@pytest.mark.slow
async def test_a_row_gives_figures(name, tmp_path):
    database = str(tmp_path / "sayso.db")  # some rows look into SQLite itself
    await stock.store_closed(database, 10)
    figures = [each async for each in ROWS[name].measure(Rig(TINY, tmp_path, database)) if isinstance(each, Figure)]
    assert figures
    assert all(math.isfinite(each.value) for each in figures)


@pytest.mark.parametrize("name", SITUATIONS)
@pytest.mark.slow
async def test_a_situation_gives_figures_with_targets_beside_slacks_limit(name, tmp_path):
    heading, limit, *found = [each async for each in limits(Rig(replace(TINY, situations=(name,)), tmp_path, ""))]
    assert heading.startswith(f"{name}: ")
    assert limit.startswith("Slack allows ")
    assert [each for each in found if isinstance(each, Figure) and each.unfinished] == []
    assert any(each.met is not None for each in found if isinstance(each, Figure))


async def test_a_situation_that_fails_does_not_cost_the_others_their_figures(tmp_path, monkeypatch):
    async def broken(scene):
        """Cannot be set up."""
        raise RuntimeError("no scene")
        yield

    async def endless(scene):
        """Waits for what never comes."""
        yield await scene.timed("a card", scene.until(lambda: False), at_most=3)

    monkeypatch.setitem(SITUATIONS, "broken", Situation(broken, "nothing"))
    monkeypatch.setitem(SITUATIONS, "endless", Situation(endless, "nothing"))
    row = limits(Rig(replace(TINY, situations=("broken", "endless"), give_up_s=0.01), tmp_path, ""))
    *_, figure = [await anext(row) for _ in range(5)]  # after two lines of heading for each
    assert (figure.unfinished, figure.met) == (True, False)
    with pytest.raises(ExceptionGroup, match="broken"):
        await anext(row)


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
