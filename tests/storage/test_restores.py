"""Backups of a live database and restores, by the manual's own commands."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sayso import open_gate
from sayso.gate.asking import make_ask
from sayso.gate.withdrawal import RESTORED
from sayso.storage import schema, threads
from sayso.storage.store import open_store
from tests.api.support import ENV, Http
from tests.cli.terminal import run
from tests.docs import examples
from tests.gate.support import HERE, submit, until
from tests.postgres import program
from tests.storage.test_store import message
from tests.support import both_engines, cards, closed, need, quiet, reply, said


@pytest.fixture
def manual(database, engine, tmp_path):
    """Runs the manual's backup (0) or restore (1) for this engine."""
    tools = Path(program("pg_dump") if engine == "postgres" else need("sqlite3")).parent

    async def manual(step):
        script = examples("docs/operating.md", "sh")[engine == "postgres" :: 2][step]
        env = {"SAYSO_DATABASE": database, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
        assert await run(f"set -e\n{script}", env=env, cwd=tmp_path) == (0, "", "")

    return manual


@both_engines
async def test_what_ran_after_the_backup_does_not_run_again_after_a_restore(slack, bots, manual):
    bot = await bots.start(env=ENV)
    http = Http(bot.url)
    await http.post("/v1/admin", {"text": "set timeout 2h"}, who="root")
    denied, approved, pending = [await http.ask() for _ in range(3)]
    await http.decide(denied, "no")
    await http.decide(approved)
    await quiet(slack, bot)
    await manual(0)

    card = cards(slack)[2]
    await reply(slack, "UALICE", card, "yes")
    for path in (approved, pending):
        assert (await http.post(f"{path}/wait", {"holder": "first-holder", "seconds": 10})).json["granted"]
    later = await http.ask()
    await bots.stop(bot)
    await manual(1)

    bot = await bots.start(env=ENV)
    http = Http(bot.url)
    await said(slack, "restored from a backup")
    await closed(slack, card, "restored from a backup")
    await quiet(slack, bot)
    for path in (approved, pending):
        assert not (await http.post(f"{path}/wait", {"holder": "other-holder", "seconds": 0})).json["granted"]
    rows = [(await http.get(path)).json for path in (denied, approved, pending)]
    assert [(row["cause"], row["run"]) for row in rows] == [("person", None), ("person", "unused"), ("cancelled", None)]
    assert "Nothing ran" not in card.text_content
    assert ((await http.get(later)).status, len(bot.gate.rules)) == (404, 1)


@both_engines
async def test_a_restore_is_acted_on_once_and_a_stored_message_is_not_replayed(database, manual):
    async with open_store(database) as store:
        await store.writer.write([threads.receive(message("a"))])
        await manual(0)
    await manual(1)
    async with open_gate(database) as gate:
        assert await gate._store.threads.open_messages() == []
        request = await submit(gate)
    async with open_gate(database) as gate:
        assert gate.pending() == [request]
        assert [event.kind for event in await gate._store.log.page()] == ["restored", "asked"]


@both_engines
async def test_a_restored_database_can_be_backed_up_and_restored_again(database, manual, tmp_path):
    for _ in range(2):
        async with open_gate(database) as gate:
            parked = asyncio.create_task(gate.park(make_ask(HERE, tool="refund"), reports=True))
            [running] = await until(gate.pending)
            await gate.decide(running.id, "yes", by="U1")
            assert await parked
            pending = await submit(gate)
            (tmp_path / "sayso-backup.db").unlink(missing_ok=True)
            await manual(0)
        await manual(1)
        async with open_store(database) as store:
            assert [(await store.request(each.id)).state for each in (running, pending)] == ["interrupted", "denied"]


@pytest.mark.parametrize("path", ["", "mistyped.db"])
async def test_the_manuals_backup_fails_rather_than_save_an_empty_database(tmp_path, path):
    need("sqlite3")
    status, _, said = await run(examples("docs/operating.md", "sh")[0], env={"SAYSO_DATABASE": path}, cwd=tmp_path)
    assert (bool(status), bool(said), list(tmp_path.glob("*.db"))) == (True, True, [])


async def test_the_manuals_restore_keeps_the_database_when_the_backup_is_missing(tmp_path):
    (live := tmp_path / "live.db").write_text("decisions")
    status, _, said = await run(examples("docs/operating.md", "sh")[2], env={"SAYSO_DATABASE": str(live)}, cwd=tmp_path)
    assert (bool(status), "sayso-backup.db" in said, live.read_text()) == (True, True, "decisions")


async def test_the_manuals_statement_marks_a_restore_that_cannot_be_noticed(database):
    [statement] = examples("docs/operating.md", "sql")
    async with open_gate(database) as gate:
        request = await submit(gate)
        await gate._store.driver.migrate(statement)
    async with open_gate(database) as gate:
        assert (await gate.get(request.id)).reason == RESTORED


async def test_vacuum_into_counts_as_a_backup_and_a_moved_file_does_not(tmp_path):
    async with open_gate(tmp_path / "live.db") as gate:
        request = await submit(gate)
        with closing(sqlite3.connect(tmp_path / "live.db")) as connection:
            connection.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
    shutil.move(tmp_path / "live.db", tmp_path / "moved.db")
    for name, pending in {"backup.db": [], "moved.db": [request]}.items():
        async with open_gate(tmp_path / name) as gate:
            assert gate.pending() == pending


async def test_an_upgrade_does_not_count_as_a_restore(database, monkeypatch):
    async with open_gate(database) as gate:
        request = await submit(gate)
    known = schema.scripts()
    monkeypatch.setattr(schema, "scripts", lambda: [*known, "CREATE TABLE extra (a TEXT);"])
    for _ in range(2):
        async with open_gate(database) as gate:
            assert gate.pending() == [request]


@pytest.mark.parametrize("upkeep", ["ANALYZE", "REINDEX"])
async def test_sqlite_upkeep_does_not_count_as_a_restore(tmp_path, upkeep):
    async with open_gate(tmp_path / "live.db") as gate:
        request = await submit(gate)
        with closing(sqlite3.connect(tmp_path / "live.db")) as connection:
            connection.executescript(upkeep)
    async with open_gate(tmp_path / "live.db") as gate:
        assert gate.pending() == [request]


async def test_a_crash_just_after_an_upgrade_does_not_count_as_a_restore(database, monkeypatch):
    async with open_gate(database) as gate:
        request = await submit(gate)
    known, migrate = schema.scripts(), schema.migrate
    monkeypatch.setattr(schema, "scripts", lambda: [*known, "CREATE TABLE extra (a TEXT);"])

    async def migrate_and_die(driver):
        await migrate(driver)
        raise ZeroDivisionError

    with monkeypatch.context() as patch:
        patch.setattr(schema, "migrate", migrate_and_die)
        with pytest.raises(ZeroDivisionError):
            await open_gate(database).__aenter__()
    async with open_gate(database) as gate:
        assert gate.pending() == [request]


async def test_a_database_made_from_a_template_counts_as_a_restore(postgres, new_database):
    async with open_gate(live := new_database("postgres")) as gate:
        await submit(gate)
    with postgres.database(f"TEMPLATE {live.rpartition('/')[2]}") as clone:
        async with open_gate(clone) as gate:
            assert gate.pending() == []
