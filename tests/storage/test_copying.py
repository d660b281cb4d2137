"""`sayso copy-database`."""

import tracemalloc
from itertools import permutations
from pathlib import Path

import pytest

from sayso import open_gate
from sayso.gate.asking import Ask
from sayso.gate.clock import now
from sayso.gate.errors import SetupError, StoreError
from sayso.gate.routing.incoming import Mark
from sayso.gate.withdrawal import RESTORED
from sayso.storage import absences, copying, directory, restores, summaries, threads
from sayso.storage.engines import open_engine
from sayso.storage.postgres.driver import Postgres
from sayso.storage.store import open_store
from tests.cli.terminal import run
from tests.gate.support import set_rules, submit
from tests.postgres import PASSWORD
from tests.storage.test_store import message
from tests.support import ENGINES


async def fill(database):
    """A row in every table. Gives the pending request."""
    async with open_gate(database) as gate:
        await set_rules(gate, "timeout 1h")
        gate._store.subscribers["ci"] = lambda: None
        await gate.cancel((await gate.file(Ask(tool="deploy", approvers=("U1",)), client="ci"))[0].id)
        await gate.decide((await submit(gate)).id, "no", by="U1", reason="naïve \0 🙂")
        rows = [threads.receive(message(key)) for key in ("a", "B", "a\0", "é", "a-1")]
        rows += [threads.mark("C", thread, Mark("turn", now())) for thread in "123"]
        rows += [directory.save(directory.Entry("U1", "person", "é", admin=True), now())]
        rows += [directory.save_progress("users.list", directory.Progress("T1"))]
        rows += [absences.saving(absences.Absence("U1", "U2", now()))]
        tally = summaries.Tally(first_at=now(), last_at=now())
        rows += [summaries.counting(summaries.Summary(id="a", channel="C", tally=tally, due_at=now()), now())]
        await gate._store.writer.write(
            [*rows, threads.begin_turn("C", "1", "U1"), threads.remember("C", "1", now(), 1)]
        )
        return await submit(gate, attachments={"plan.txt": "naïve 🙂"})


async def contents(database):
    engine = await open_engine(database)
    try:
        return {table: set(await engine.fetch(f"SELECT * FROM {table}")) for table in copying.TABLES}
    finally:
        await engine.close()


async def copy(source, target):
    return await copying.copy_database(source, target, lambda done, total: None)


@pytest.mark.parametrize("ends", list(permutations(ENGINES)), ids="-".join)
async def test_the_command_moves_every_row_and_a_pending_request_can_still_be_approved(new_database, ends):
    source, target = map(new_database, ends)
    pending = await fill(source)
    result = await run(f"sayso copy-database '{source}' '{target}'")
    assert (result.status, "100%" in result.err, "Copied and verified" in result.out) == (0, True, True)
    assert PASSWORD not in result.out + result.err
    copied = await contents(target)
    assert all(copied.values())
    assert copied == await contents(source)
    async with open_gate(target) as gate:
        assert await gate.attachment(pending.id, "plan.txt") == "naïve 🙂"
        assert await gate.decide(pending.id, "yes", by="U1") == "ok"


async def test_every_table_is_copied_by_its_primary_key(new_database):
    async with open_store(new_database("sqlite")) as store:
        query = "SELECT t.name, c.name, c.pk FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        columns = await store.driver.fetch(query)
    keys = {table: () for table, _, _ in columns if table not in ("migrations", "origin", "sqlite_stat1")}
    for table, column, place in sorted(columns, key=lambda each: each[2]):
        if place and table in keys:
            keys[table] += (column,)
    assert keys == copying.TABLES


async def test_what_is_running_missing_or_not_empty_is_refused_and_left_alone(new_database, engine):
    source, target, full = new_database(engine), new_database("sqlite"), new_database(engine)
    with pytest.raises(SetupError, match="FROM holds no Sayso database"):
        await copy(source, target)
    await fill(source)
    await fill(full)
    async with open_gate(source):
        with pytest.raises(SetupError, match="Another Sayso process"):
            await copy(source, target)
    assert not Path(target).exists()  # noqa: ASYNC240
    before = await contents(full)
    with pytest.raises(SetupError, match="TO is not empty"):
        await copy(source, full)
    with pytest.raises(SetupError, match="the same"):
        await copy(full, full)
    assert await contents(full) == before


@pytest.mark.parametrize("fault", ["failed", "differs"])
async def test_a_copy_that_goes_wrong_cannot_be_used_and_can_be_made_again(new_database, monkeypatch, fault):
    source, target, transact = new_database("sqlite"), new_database("postgres"), Postgres.transact
    await fill(source)
    monkeypatch.setattr(copying, "_SLICE", 2)

    async def faulty(driver, batch):
        [(sql, rows)] = batch.items()
        if "INTO inbox" in sql.text and fault == "failed":
            raise StoreError("The disk failed.")
        await transact(driver, {sql: [(*row[:2], None) for row in rows] if "INTO inbox" in sql.text else rows})

    with monkeypatch.context() as patch:
        patch.setattr(Postgres, "transact", faulty)
        with pytest.raises(StoreError, match=fault):
            await copy(source, target)
    for use in (open_gate(target).__aenter__(), copy(target, new_database("sqlite"))):
        with pytest.raises(SetupError, match="did not finish"):
            await use
    await copy(source, target)
    assert await contents(target) == await contents(source)


async def test_a_copy_of_a_restored_backup_is_still_one(new_database, engine):
    source, target = new_database(engine), new_database("sqlite")
    pending = await fill(source)
    driver = await open_engine(source)
    await driver.migrate(f"{restores.MARK_RESTORED};")
    await driver.close()
    await copy(source, target)
    async with open_gate(target) as gate:
        assert (await gate.get(pending.id)).reason == RESTORED


async def test_memory_does_not_grow_with_the_database(new_database):
    source, target = new_database("sqlite"), new_database("postgres")
    async with open_store(source) as store:
        await store.writer.write([threads.remember("C", str(n), now(), "x" * 4000) for n in range(10_000)])
    tracemalloc.start()
    try:
        assert (await copy(source, target))["memories"] == 10_000
        assert tracemalloc.get_traced_memory()[1] < 10_000_000  # a quarter of the data
    finally:
        tracemalloc.stop()


async def test_an_approval_runs_in_the_copy_and_not_in_the_original_too(new_database):
    old, new = new_database("sqlite"), new_database("postgres")
    async with open_gate(old) as gate:
        request = await submit(gate)
        await gate.decide(request.id, "yes", by="U1")
    await copy(old, new)
    for database, granted in {new: True, old: False}.items():
        async with open_gate(database) as gate:
            assert (await gate.wait(request.id)).granted == granted
