"""One store over either driver."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from sayso.gate.errors import SetupError, StoreError
from sayso.gate.events import Event
from sayso.gate.policy import Rule
from sayso.gate.store import Settled
from sayso.gate.transitions import Draft
from sayso.storage.driver import Driver, Sql, to_json
from sayso.storage.log import EventLog
from sayso.storage.requests import Requests, saving
from sayso.storage.schema import migrate
from sayso.storage.sqlite import Sqlite
from sayso.storage.threads import Threads
from sayso.storage.writer import Writer

_SET_RULE = Sql(
    "INSERT INTO rules (name, channel, tool, body) VALUES (?, ?, ?, ?)"
    " ON CONFLICT (name, channel, tool) DO UPDATE SET body = excluded.body",
    in_order=("rules", 3),
)
_UNSET_RULE = Sql("DELETE FROM rules WHERE name = ? AND channel = ? AND tool = ?", in_order=("rules", 3))


class SqlStore(Requests):
    def __init__(self, driver: Driver, last_seq: int) -> None:
        super().__init__(driver)
        self.driver = driver
        self.writer = Writer(driver)
        self.log = EventLog(driver, self.writer, last_seq)
        self.threads = Threads(driver)

    def save(self, draft: Draft, settled: Settled) -> asyncio.Future[None]:
        return self.log.append(draft.events, [saving(draft)], settled)

    def save_rule(self, rule: Rule, event: Event, settled: Settled, *, remove: bool) -> asyncio.Future[None]:
        body = to_json(rule)
        change = (_UNSET_RULE, rule.scope) if remove else (_SET_RULE, (*rule.scope, body))
        return self.log.append([event], [change], settled)

    async def rules(self) -> list[Rule]:
        rows = await self.driver.fetch("SELECT body FROM rules")
        return [msgspec.json.decode(body, type=Rule) for (body,) in rows]


@asynccontextmanager
async def open_store(database: str | os.PathLike[str] | Driver) -> AsyncIterator[SqlStore]:
    """Own the database, and bring it up to date."""
    driver = await Sqlite.open(Path(database)) if isinstance(database, str | os.PathLike) else database
    try:
        try:
            await migrate(driver)
            [(last_seq,)] = await driver.fetch("SELECT COALESCE(MAX(seq), 0) FROM events")
        except StoreError as error:
            raise SetupError(str(error)) from error
        store = SqlStore(driver, last_seq)
        try:
            yield store
        finally:
            await store.writer.close()
    finally:
        await driver.close()
