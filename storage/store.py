"""The store that the gate and the bot use, on SQLite or PostgreSQL."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from sayso.gate import reach
from sayso.gate.errors import SetupError, StoreError
from sayso.gate.events import Event
from sayso.gate.policy.rules import Rule
from sayso.gate.request import Request
from sayso.gate.store import RuleChange, Settled
from sayso.gate.transitions import Draft
from sayso.storage import attachments, restores, rules, schema, webhooks
from sayso.storage.directory import StoredDirectory
from sayso.storage.driver import DatabaseLock, Driver, Engine
from sayso.storage.engines import Database, open_engine
from sayso.storage.log import EventLog
from sayso.storage.requests import Requests, saving
from sayso.storage.summaries import StoredSummaries
from sayso.storage.threads import Threads
from sayso.storage.writer import Writer


class SqlStore(Requests):
    def __init__(self, driver: Driver, lock: DatabaseLock, last_seq: int) -> None:
        super().__init__(driver)
        self.driver, self.lock = driver, lock
        self.writer = Writer(driver, lock)
        self.log = EventLog(driver, self.writer, last_seq)
        self.threads = Threads(driver)
        self.summaries = StoredSummaries(driver)
        self.directory = StoredDirectory(driver, self.writer)
        # The clients that have a webhook, and what to call once one is owed to each.
        self.subscribers: dict[str, Callable[[], None]] = {}

    @property
    def is_down(self) -> bool:
        return self.writer.failure is not None

    async def confirm(self) -> None:
        await self.lock.confirm()

    def save(self, draft: Draft, settled: Settled) -> asyncio.Future[None]:
        beside = [saving(draft)]
        if (wake := self.subscribers.get(draft.request.client or "")) and (owed := webhooks.owing(draft)):
            beside, settled = beside + owed, _and_then(settled, wake)
        return self.log.append([*draft.events, *reach.redraws(draft)], beside, settled)

    async def save_attachments(self, request: Request, contents: Mapping[str, bytes]) -> None:
        """A little in each commit, so that decisions get their turn in between."""
        for part in attachments.saving(request, contents):
            await self.writer.write([part])

    async def attachment(self, request: str, digest: str) -> bytes:
        return await attachments.stored(self.driver, request, digest)

    def save_rules(
        self, changes: Sequence[RuleChange], events: Sequence[Event], settled: Settled
    ) -> asyncio.Future[None]:
        return self.log.append(events, map(rules.saving, changes), settled)

    async def rules(self) -> list[Rule]:
        return await rules.stored(self.driver)


def _and_then(settled: Settled, wake: Callable[[], None]) -> Settled:
    def both(committed: bool) -> None:
        wake()
        settled(committed)

    return both


@asynccontextmanager
async def open_store(database: Database | Driver) -> AsyncIterator[SqlStore]:
    """Lock and open the database, migrate it, and check whether it is a restored backup."""
    driver = await open_engine(database) if isinstance(database, str | os.PathLike) else database
    async with AsyncExitStack() as stack:
        stack.push_async_callback(driver.close)
        try:
            engine = driver if isinstance(driver, Engine) else None
            version = await schema.applied(engine) if engine else 0
            found = await engine.fingerprint() if engine and version else ""  # read first: migrating changes it
            if 0 < version < len(schema.scripts()) and await restores.stamped(driver) == found:
                # Clear the stamp, so that a crash just after the migration does not look like a restore.
                await restores.stamp(driver, "")
            await schema.migrate(driver)
            [(last_seq,)] = await driver.fetch("SELECT COALESCE(MAX(seq), 0) FROM events")
            store = SqlStore(driver, engine.lock if engine else DatabaseLock(), last_seq)
            stack.push_async_callback(store.writer.close)
            if engine:
                await _check_origin(store, engine, found)
        except StoreError as error:
            raise SetupError(str(error)) from error
        yield store


async def _check_origin(store: SqlStore, engine: Engine, found: str) -> None:
    stamped = await restores.stamped(store.driver)
    if stamped == restores.HALF_COPIED:
        raise SetupError("This database is a copy that did not finish. Run `sayso copy-database` again.")
    if stamped not in ("", found):
        await restores.close_what_was_open(store, store.threads, store.log)
    if stamped != await engine.fingerprint():
        await restores.stamp(engine, await engine.new_fingerprint())
