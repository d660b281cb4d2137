"""Group commit: writes that arrive while one transaction is syncing share the next."""

import asyncio
import logging
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from msgspec import Struct

from sayso.gate.errors import Conflict, StoreError
from sayso.gate.store import Settled
from sayso.gate.tasks import Tasks
from sayso.storage.driver import DatabaseLock, Disconnected, Driver, Row, Sql, Statement, Unstorable

log = logging.getLogger("sayso")

_BATCH = 500
_MAX_WAITING = 500_000


class _Write(Struct):
    statements: Iterable[Statement]
    settled: Settled | None
    done: asyncio.Future[None]


class Writer:
    """Commits writes in the order they arrive.

    Within one transaction, rows with the same SQL run together, which can reorder them. See `Sql.in_order`.
    """

    def __init__(self, driver: Driver, lock: DatabaseLock) -> None:
        self.runs: Counter[Sql] = Counter()  # transactions tried, by statement. A cache sees from it that it is stale
        self._driver, self._lock = driver, lock
        self._loop = asyncio.get_running_loop()
        self._failure: StoreError | None = None
        self._waiting: deque[_Write] = deque()
        self._tasks = Tasks()
        self._draining = False
        self._closed = False

    @property
    def failure(self) -> StoreError | None:
        """Why a write would probably fail now, judging by the connection and the latest transaction."""
        return self._lock.trouble or self._failure

    def write(self, statements: list[Statement], settled: Settled | None = None) -> asyncio.Future[None]:
        """All or nothing. Cancelling the future does not stop the write, or its call to `settled`."""
        if self._closed or len(self._waiting) >= _MAX_WAITING:
            raise StoreError("The database is closed." if self._closed else "The database is too far behind.")
        done = self._loop.create_future()
        self._waiting.append(_Write(statements, settled, done))
        if not self._draining:
            self._draining = True
            self._tasks.spawn(self._drain())
        return done

    async def flush(self) -> None:
        """Wait until every earlier write has ended and called its `settled`.

        Without this, a read can see a commit before the state in memory shows it.
        """
        if self._draining:
            await self.write([])

    async def close(self) -> None:
        self._closed = True
        await self._tasks.close(grace_s=30)

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._commit(self._next_batch())
        finally:
            self._draining = False

    def _next_batch(self) -> list[_Write]:
        writes: list[_Write] = []
        touched: set[tuple[object, ...]] = set()
        while self._waiting and len(writes) < _BATCH:
            statements = self._waiting[0].statements
            if rows := [(sql.in_order, *row[: sql.in_order[1]]) for sql, row in statements if sql.in_order]:
                if not touched.isdisjoint(rows):
                    break
                touched.update(rows)
            writes.append(self._waiting.popleft())
        return writes

    async def _commit(self, writes: list[_Write]) -> None:
        batch: dict[Sql, list[Row]] = defaultdict(list)
        for write in writes:
            for sql, row in write.statements:
                batch[sql].append(row)
        failure: StoreError | None = None
        try:
            await self._driver.transact(batch)
        except StoreError as error:
            failure = error
        self.runs.update(batch.keys())
        if not isinstance(failure, Conflict | Unstorable):
            # A lost connection is tracked by the lock, which also knows when it is back.
            self._failure = None if isinstance(failure, Disconnected) else failure
        elif len(writes) > 1:  # split the batch to find the write that failed, and commit the others
            await self._commit(writes[: len(writes) // 2])
            await self._commit(writes[len(writes) // 2 :])
            return
        for write in writes:
            _settle(write, failure)


def _settle(write: _Write, failure: StoreError | None) -> None:
    try:
        if write.settled:
            write.settled(failure is None)
    except Exception:
        log.exception("A commit listener failed")
    if write.done.done():
        return
    if failure:
        write.done.set_exception(type(failure)(*failure.args))
    else:
        write.done.set_result(None)
