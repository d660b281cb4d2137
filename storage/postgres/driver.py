"""The PostgreSQL driver: the lock's connection writes, and a few others read."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any, Self, TypeVar

import asyncpg

from sayso.gate.errors import Conflict, SetupError
from sayso.storage.driver import Disconnected, Row, Sql
from sayso.storage.postgres.connect import FAILURES, Connection, connect, explain
from sayso.storage.postgres.lock import POLL_S, LeaderLock, Session

T = TypeVar("T")

_READERS = 3
_READ_S = 30.0
_ATTEMPTS = 3
# A restore rewrites every row, so a row that Sayso never changes gets a new transaction id (xmin).
_FINGERPRINT = """
SELECT concat_ws(' ', (SELECT system_identifier FROM pg_control_system()), pg_database.oid, m.tableoid, m.xmin)
FROM migrations AS m, pg_database WHERE m.version = 1 AND datname = current_database()
"""


class Postgres:
    def __init__(self, url: str, lock: LeaderLock) -> None:
        self._url = url
        self.lock = lock
        self._readers: list[Connection] = []
        self._reading = asyncio.Semaphore(_READERS)

    @classmethod
    async def open(cls, url: str) -> Self:
        """Take the lock and open the database. Raise `SetupError` if another process has the lock."""
        session = Session(url)
        try:
            await session.open()
            for _ in range(_ATTEMPTS):  # the lock of a process that has just died is released after a moment
                if await session.try_lock():
                    return await cls.lead(session, "")
                await asyncio.sleep(POLL_S)
            raise SetupError(
                "Another Sayso process is using this PostgreSQL database. Stop it, ask through it with `Client`,"
                " or use another database."
            )
        except BaseException:
            session.terminate()
            raise

    @classmethod
    async def lead(cls, session: Session, address: str) -> Self:
        """Begin a term as leader, on a session that has just taken the lock. Standbys will forward to `address`."""
        lock = LeaderLock(session)
        await lock.begin(address)
        return cls(session.url, lock)

    async def fetch(self, query: str, parameters: Row = ()) -> Sequence[Row]:
        rows = await self._retry_if_disconnected(partial(self._read, _numbered(query), _escaped(parameters)))
        return [tuple(map(_unescape, row)) for row in rows]

    async def _read(self, query: str, parameters: Row) -> list[asyncpg.Record]:
        await self.lock.wait_until_connected()
        async with self._reading:
            self._readers = [each for each in self._readers if not each.is_closed()]
            connection = self._readers.pop() if self._readers else await connect(self._url)
            try:
                async with asyncio.timeout(_READ_S):
                    rows = await connection.fetch(query, *parameters)
                await self.lock.wait_until_connected()
            except BaseException as error:
                connection.terminate()
                if isinstance(error, FAILURES):
                    raise explain(error) from None
                raise
            self._readers.append(connection)
            return rows

    async def transact(self, batch: Mapping[Sql, list[Row]]) -> None:
        async def run(connection: Connection) -> None:
            for sql, rows in batch.items():
                text, values = _numbered(sql.text), [*map(_escaped, rows)]
                if not sql.guarded:
                    await connection.executemany(text, values)
                elif len(await connection.fetchmany(f"{text} RETURNING 1", values)) != len(rows):
                    raise Conflict("Another write came first.")

        await self._retry_if_disconnected(partial(self.lock.commit, run))

    async def migrate(self, script: str) -> None:
        # Byte order, as in SQLite: ids and key ranges depend on it.
        await self.lock.run_script(re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', script))

    async def fingerprint(self) -> str:
        return str(await self.fetch(_FINGERPRINT))

    new_fingerprint = fingerprint  # transaction ids only increase, so no later backup can repeat this one

    async def close(self) -> None:
        while self._readers:
            self._readers.pop().terminate()
        await self.lock.end()

    async def _retry_if_disconnected(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try a few times, because a dead connection is often noticed only when it is used."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return await attempt()
            except Disconnected:
                await asyncio.sleep(POLL_S / 4)
        return await attempt()


async def read_without_lock(url: str, query: str) -> Sequence[Row]:
    """Run one query on a connection of its own. A missing table gives no rows."""
    connection = await connect(url)
    try:
        return [tuple(row) for row in await connection.fetch(query, timeout=_READ_S)]
    except asyncpg.UndefinedTableError:
        return []
    except FAILURES as error:
        raise explain(error) from None
    finally:
        connection.terminate()


@lru_cache(maxsize=256)
def _numbered(query: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", query)


# PostgreSQL's text cannot hold NUL, so it is escaped. The escaping is reversible, and keeps the sort order.


def _escaped(row: Row) -> Row:
    return [each.replace("\1", "\1\2").replace("\0", "\1\1") if isinstance(each, str) else each for each in row]


def _unescape(value: Any) -> Any:
    return value.replace("\1\1", "\0").replace("\1\2", "\1") if isinstance(value, str) else value
