"""The summaries table. A row's tally and its place in Slack have separate statements, since each has its own writer."""

import hashlib
from collections.abc import Collection
from datetime import datetime

import msgspec
from msgspec import Struct

from sayso.storage.driver import Driver, Row, Sql, Statement, from_us, to_json, to_us

_COUNT = Sql(
    "INSERT INTO summaries (id, channel, at, counted, body, shown, due_at) VALUES (?, ?, ?, ?, ?, 0, ?)"
    " ON CONFLICT (id) DO UPDATE SET at = excluded.at, counted = excluded.counted, body = excluded.body"
)
_SHOW = Sql("UPDATE summaries SET shown = ?, due_at = ?, thread = ?, message = ?, sent_at = ? WHERE id = ?")


class Tally(Struct, kw_only=True, omit_defaults=True):
    """What rules and grants have decided in one place. With no thread and no name, that is one asker's hour."""

    thread: str | None = None
    thread_name: str | None = None
    client: str | None = None
    first_at: datetime
    last_at: datetime
    allowed: int = 0
    granted: dict[str, int] = {}  # by giver
    denied: int = 0
    endings: dict[str, int] = {}  # the approvals that did not end well, by their `run`
    latest: list[str] = []  # request ids, oldest first


class Summary(Struct, kw_only=True):
    id: str
    channel: str
    counted: int = 0
    tally: Tally
    shown: int = 0
    due_at: datetime
    thread: str | None = None
    message: str | None = None
    sent_at: datetime | None = None


def summary_id(channel: str, *place: str | None) -> str:
    """A hash, since it goes into Slack's messages and a thread's name is a caller's text."""
    return hashlib.sha256(to_json((channel, *place)).encode()).hexdigest()[:24]


def named_id(channel: str, name: str, client: str | None) -> str:
    return summary_id(channel, "name", name, client)


def counting(summary: Summary, at: datetime) -> Statement:
    due_at = to_us(summary.due_at)
    return _COUNT, (summary.id, summary.channel, to_us(at), summary.counted, to_json(summary.tally), due_at)


def showing(summary: Summary) -> Statement:
    sent_at = summary.sent_at and to_us(summary.sent_at)
    return _SHOW, (summary.shown, to_us(summary.due_at), summary.thread, summary.message, sent_at, summary.id)


class StoredSummaries:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    async def get(self, id: str) -> Summary | None:
        return next(iter(await self._where("id = ?", (id,))), None)

    async def among(self, ids: Collection[str], threads: Collection[str]) -> list[Summary]:
        """Those with one of these ids, and those in one of these named threads."""
        found = []
        for column, values in ("thread", threads), ("id", ids):
            if values:
                found += await self._where(f"{column} IN ({', '.join('?' * len(values))})", tuple(values))
        return found

    async def is_in(self, channel: str, thread: str) -> bool:
        """Whether this thread has a summary."""
        return any(each.channel == channel for each in await self.among([summary_id(channel, thread)], [thread]))

    async def next_due(self, channel: str) -> Summary | None:
        """The first of the channel's summaries that Slack does not show as they are."""
        found = await self._where("shown < counted AND channel = ? ORDER BY due_at LIMIT 1", (channel,))
        return next(iter(found), None)

    async def channels_behind(self) -> list[str]:
        rows = await self._driver.fetch("SELECT DISTINCT channel FROM summaries WHERE shown < counted")
        return [channel for (channel,) in rows]

    async def _where(self, clause: str, parameters: Row) -> list[Summary]:
        columns = "id, channel, counted, body, shown, due_at, thread, message, sent_at"
        rows = await self._driver.fetch(f"SELECT {columns} FROM summaries WHERE {clause}", parameters)
        return [
            Summary(
                id=id,
                channel=channel,
                counted=counted,
                tally=msgspec.json.decode(body, type=Tally),
                shown=shown,
                due_at=from_us(due_at),
                thread=thread,
                message=message,
                sent_at=None if sent_at is None else from_us(sent_at),
            )
            for id, channel, counted, body, shown, due_at, thread, message, sent_at in rows
        ]
