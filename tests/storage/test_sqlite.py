"""The database file: how it is opened, and how it fails."""

import asyncio
import sqlite3
import sys
from contextlib import closing

import pytest

from sayso import open_gate
from sayso.gate.clock import now
from sayso.gate.errors import SetupError, StoreError
from sayso.storage import schema, sqlite
from sayso.storage.store import open_store
from tests.gate.support import HERE, NOTHING, park, submit, until


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "sayso.db"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


async def refusal(path):
    with pytest.raises((SetupError, StoreError)) as caught:
        async with open_gate(path):
            pass
    return str(caught.value)


async def test_commits_are_durable_and_the_files_private(path):
    async with open_gate(path) as gate:
        await submit(gate)
        writer = gate._store.driver._writer
        assert await writer.fetch("SELECT * FROM pragma_journal_mode, pragma_synchronous") == [("wal", 2)]
        modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {f"sayso.db{suffix}": 0o600 for suffix in ("", "-wal", "-shm", ".lock")}


HOLD = """
import asyncio, sys
from sayso import open_gate

async def main():
    async with open_gate(sys.argv[1]):
        print("open", flush=True)
        await asyncio.sleep(100)

asyncio.run(main())
"""


async def test_a_second_process_is_refused_until_the_first_dies(path, tmp_path):
    first = await asyncio.create_subprocess_exec(sys.executable, "-c", HOLD, path, stdout=asyncio.subprocess.PIPE)
    try:
        assert await first.stdout.readline() == b"open\n"
        (link := tmp_path / "link.db").symlink_to(path)
        assert "Another Sayso process" in await refusal(path)
        assert "Another Sayso process" in await refusal(link)
    finally:
        first.kill()
        await first.wait()
    async with open_gate(path):
        assert "Another Sayso process" in await refusal(path)


@pytest.mark.parametrize(
    ("damage", "cure"),
    [
        (lambda path: run_sql(path, "INSERT INTO migrations VALUES (999)"), "Upgrade Sayso"),
        (lambda path: path.write_text("shopping list\n" * 100), "Point SAYSO_DATABASE"),
        (lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xff")), "backup"),
        (lambda path: run_sql(path, "UPDATE requests SET body = '{'"), "backup"),
    ],
    ids=["newer", "not a database", "corrupt", "damaged row"],
)
async def test_a_database_that_cannot_be_read_is_refused_and_left_alone(path, damage, cure):
    async with open_gate(path) as gate:
        await submit(gate)
    damage(path)
    before = path.read_bytes()
    assert cure in await refusal(path)
    assert path.read_bytes() == before


async def test_a_path_that_cannot_hold_a_database_is_refused(tmp_path):
    (tmp_path / "file").touch()
    assert "is a folder" in await refusal(tmp_path)
    assert "Cannot open" in await refusal(tmp_path / "file" / "sayso.db")
    assert "has to be a file" in await refusal(":memory:")


async def test_a_migration_applies_once_and_wholly_or_not_at_all(path, monkeypatch):
    known = schema.scripts()
    monkeypatch.setattr(schema, "scripts", lambda: [*known, "CREATE TABLE extra (a TEXT); NONSENSE;"])
    assert "NONSENSE" in await refusal(path)
    monkeypatch.setattr(schema, "scripts", lambda: [*known, "CREATE TABLE extra (a TEXT);"])
    for _ in range(2):
        async with open_store(path) as store:
            assert await store.driver.fetch("SELECT MAX(version) FROM migrations") == [(len(known) + 1,)]


async def test_a_locked_database_approves_nothing_and_recovers(path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_TIMEOUT_S", 0.02)
    async with open_gate(path) as gate:
        task, request = await park(gate)
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="holds a lock"):
                await gate.decide(request.id, "yes", by="U1")
            assert "holds a lock" in (await gate.ask("refund", **HERE)).reason
        assert (task.done(), gate.pending()) == (False, [request])
        assert await gate.decide(request.id, "yes", by="U1") == "ok"
        assert await task
        assert gate._store.writer.failure is None


async def test_a_full_disk_approves_nothing_and_recovers(path):
    big = {"text": "x" * 200_000}
    async with open_gate(path) as gate:
        request = await submit(gate)
        writer = gate._store.driver._writer
        await writer.fetch("PRAGMA max_page_count = 1")  # SQLite takes the present size
        decision = await gate.ask("write", big, **HERE)
        assert (bool(decision), "Free some disk space" in decision.reason) == (False, True)
        with pytest.raises(StoreError, match="Free some disk space"):
            await gate.decide(request.id, "yes", by="U1", message="m" * 40_000)
        assert gate.pending() == await gate._store.page() == [request]
        await writer.fetch("PRAGMA max_page_count = 1000000")
        assert (await gate.cancel((await submit(gate, args=big)).id)).args == big
        await gate.cancel(request.id)
        await until(lambda: gate.statistics() == NOTHING)


async def test_a_closed_database_says_so(path):
    async with open_gate(path) as gate:
        pass
    for call in (gate.get("abc"), submit(gate)):
        with pytest.raises(StoreError):
            await call


async def test_look_ups_use_an_index_and_never_sort_a_table(path):
    async with open_store(path) as store:
        fetch, plans = store.driver.fetch, []

        async def explained(query, parameters=()):
            plans.append((query, [row[3] for row in await fetch(f"EXPLAIN QUERY PLAN {query}", parameters)]))
            return await fetch(query, parameters)

        store.driver.fetch = explained
        await asyncio.gather(
            store.request("a"),
            store.request_with_key("ci", "k"),
            store.request_with_card("C", "1.0"),
            store.unfinished(),
            store.with_codes("C", "1", ["K7Q2", "M3X8"]),
            store.in_meeting("m"),
            store.named_thread("C", "name", "ci"),
            store.decided_by("U1", 5),
            *(store.lately_closed("C", thread) for thread in ("1", None)),
            *(store.page(**{name: "pending"}) for name in ("status", "client", "requester", "code", "before")),
            *(store.log.page(**{name: "x"}) for name in ("person", "tool", "channel", "request")),
            store.log.page(since=now(), until=now()),
            store.with_ids(["a", "b"]),
            store.log.unsent(),
            store.threads.open_messages(),
            store.threads.seen(["a"]),
            store.threads.seen_any("a"),
            *(store.threads.marks("C", thread, now(), now()) for thread in ("1", None)),
            store.threads.past("C", "1"),
            store.threads.recall("C", "1"),
        )
    assert len(plans) > 25
    small = ("requests_unfinished", "events_unsent", "inbox_open", "CONSTANT ROW", "earliest", "latest")
    scans = [(query, step) for query, steps in plans for step in steps if step.startswith("SCAN")]
    bounded = "LIMIT 50000) AS recent"  # a search by code
    assert [scan for scan in scans if not (scan[1].endswith(small) or bounded in scan[0])] == []
    assert [query for query, steps in plans if "USE TEMP B-TREE FOR ORDER BY" in steps] == []
