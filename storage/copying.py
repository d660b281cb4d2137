"""Copies a stopped installation from one database to another, in batches of rows."""

import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack

from sayso.gate.errors import SetupError, StoreError
from sayso.storage import restores
from sayso.storage.driver import Driver, Row, Sql, to_json
from sayso.storage.engines import Database, open_engine, stored_format
from sayso.storage.schema import migrate, scripts

# Each table that holds an installation's data, and its primary key.
TABLES = {
    "requests": ("id",),
    "attachments": ("request", "digest", "part"),
    "events": ("seq",),
    "rules": ("name", "channel", "tool", "rest"),
    "inbox": ("key",),
    "marks": ("channel", "thread", "kind", "at", "person", "about"),
    "turns": ("channel", "thread"),
    "memories": ("channel", "thread"),
    "summaries": ("id",),
    "absences": ("person",),
    "webhooks": ("request", "version"),
    "directory": ("id",),
    "listings": ("method",),
}
_SLICE = 200  # a row can hold over a quarter of a megabyte

# Called with the rows done and the total. Each row counts twice: copied, then verified.
Progress = Callable[[int, int], None]


async def copy_database(source: Database, target: Database, progress: Progress) -> dict[str, int]:
    """Return the number of rows in each table. Servers refuse the target until it is complete and verified."""
    if source == target:
        raise SetupError("FROM and TO are the same database.")
    if (found := await stored_format(source)) != len(scripts()):
        raise SetupError(
            "FROM is from another version of Sayso. Start and stop the newer version on it, and copy with that one."
            if found
            else "FROM holds no Sayso database. Check its path or URL."
        )
    async with AsyncExitStack() as stack:
        old = await open_engine(source)
        stack.push_async_callback(old.close)
        if (origin := await restores.stamped(old)) == restores.HALF_COPIED:
            raise SetupError("FROM is itself a copy that did not finish. Copy from the original.")
        new = await open_engine(target)
        stack.push_async_callback(new.close)
        await _make_ready(new)

        counts = {table: await _count(old, table) for table in TABLES}
        done, total = 0, 2 * sum(counts.values())

        def advance(rows: int) -> None:
            nonlocal done
            progress(done := done + rows, total)

        try:
            for table in TABLES:
                await _copy_table(old, new, table, advance)
        except StoreError as error:
            raise StoreError(f"{error} TO cannot be used until this command is run again.") from None
        # A copy of a restored backup is still a restored backup.
        intact = origin in ("", await old.fingerprint())
        # Mark the source as a backup. Otherwise an open request could be approved and run in both databases.
        await restores.stamp(old, restores.RESTORED)
        await restores.stamp(new, await new.new_fingerprint() if intact else restores.RESTORED)
        return counts


async def _make_ready(target: Driver) -> None:
    await migrate(target)
    if await restores.stamped(target) != restores.HALF_COPIED:
        for table in TABLES:
            if await target.fetch(f"SELECT 1 FROM {table} LIMIT 1"):
                raise SetupError(f"TO is not empty: it has {table}. Copy into a new database.")
        await restores.stamp(target, restores.HALF_COPIED)
    await target.migrate("".join(f"DELETE FROM {table};" for table in TABLES))


async def _count(driver: Driver, table: str) -> int:
    count = 0
    key = ", ".join(TABLES[table])
    async for rows in _slices(driver, table, key, 100 * _SLICE):  # a single COUNT(*) could take longer than a read may
        count += len(rows)
    return count


async def _copy_table(source: Driver, target: Driver, table: str, advance: Callable[[int], None]) -> None:
    written, read_back = hashlib.sha256(), hashlib.sha256()
    async for rows in _slices(source, table, "*", _SLICE):
        await target.transact({Sql(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})"): rows})
        written.update(to_json(rows).encode())
        advance(len(rows))
    async for rows in _slices(target, table, "*", _SLICE):
        read_back.update(to_json(rows).encode())
        advance(len(rows))
    if written.digest() != read_back.digest():
        raise StoreError(f"The copy of {table} differs from the original.")


async def _slices(driver: Driver, table: str, columns: str, size: int) -> AsyncIterator[list[Row]]:
    key, width = ", ".join(TABLES[table]), len(TABLES[table])
    last: Row = ()
    while True:
        after = f"WHERE ({key}) > ({', '.join('?' * width)})" if last else ""
        rows = await driver.fetch(f"SELECT {key}, {columns} FROM {table} {after} ORDER BY {key} LIMIT {size}", last)
        if not rows:
            return
        last = rows[-1][:width]
        yield [row[width:] for row in rows]
