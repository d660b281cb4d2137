"""The event log's table."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import msgspec

from sayso.gate.events import Event
from sayso.gate.store import Settled
from sayso.storage.driver import Driver, Sql, Statement, to_json, to_us
from sayso.storage.writer import Writer

_APPEND = Sql(
    "INSERT INTO events (seq, at, kind, request, person, tool, channel, unsent, body)"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
)
_SENT = Sql("UPDATE events SET unsent = 0 WHERE seq = ?")
_REWRITE = Sql("UPDATE events SET body = ? WHERE seq = ?")
_DELETE_NOTICE = Sql("DELETE FROM events WHERE seq = ?")

_decode = msgspec.json.Decoder(Event).decode


class EventLog:
    def __init__(self, driver: Driver, writer: Writer, last_seq: int) -> None:
        self.committed = last_seq  # every event up to this one has committed, or never will
        self._driver, self._writer = driver, writer
        self._last_seq = last_seq
        self._listeners: list[Callable[[Event], None]] = []

    @contextmanager
    def listening(self, listener: Callable[[Event], None]) -> Iterator[None]:
        """Call the listener with each event, in order, just after its commit. It must not block."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def append(
        self, events: Sequence[Event], beside: Iterable[Statement] = (), settled: Settled | None = None
    ) -> asyncio.Future[None]:
        """Write the events, and the statements in `beside`, in one transaction."""
        statements = list(beside)
        for event in events:
            event.seq = self._last_seq = self._last_seq + 1
            at, unsent, body = to_us(event.at), int(event.unsent), to_json(event)
            row = event.seq, at, event.kind, event.request, event.by, event.tool, event.channel, unsent, body
            statements.append((_APPEND, row))

        def publish(committed: bool) -> None:
            if settled:
                settled(committed)
            for event in events if committed else ():
                self.committed = event.seq
                for listener in tuple(self._listeners):
                    listener(event)

        return self._writer.write(statements, publish)

    def sent(self, events: Iterable[Event], beside: Iterable[Statement] = ()) -> asyncio.Future[None]:
        """Record that Slack shows these events. A notice is deleted, because it is not part of the audit trail."""
        return self._writer.write([*map(_sent, events), *beside])

    def replace(self, events: Iterable[Event], notices: Sequence[Event]) -> asyncio.Future[None]:
        """Have Slack show the notices in place of the events."""
        return self.append(notices, map(_sent, events))

    async def attempted(self, event: Event) -> None:
        await self._writer.write([(_REWRITE, (to_json(msgspec.structs.replace(event, attempted=True)), event.seq))])
        event.attempted = True

    async def unsent(self) -> list[Event]:
        rows = await self._driver.fetch("SELECT body FROM events WHERE unsent = 1 ORDER BY seq")
        return [_decode(body) for (body,) in rows]

    async def page(
        self,
        *,
        after: int = 0,
        limit: int = 500,
        since: datetime | None = None,
        until: datetime | None = None,
        person: str | None = None,
        tool: str | None = None,
        channel: str | None = None,
        request: str | None = None,
    ) -> list[Event]:
        """The audit trail, oldest first, from the event after `after`. Values are not masked."""
        # The narrowest filter picks the index.
        filters = {
            "seq > ?": after or (await self._last_before(since) if since else 0),
            "seq <= ?": until and await self._last_until(until),
            "at + 0 >= ?": since and to_us(since),  # `+ 0` makes the database use the index on `seq`, with no sort
            "at + 0 < ?": until and to_us(until),
            _equals("person", indexed=not request): person,
            _equals("tool", indexed=not (request or person)): tool,
            _equals("channel", indexed=not (request or person)): channel,
            "request = ?": request,
        }
        used = {clause: value for clause, value in filters.items() if value is not None}
        query = f"SELECT body FROM events WHERE kind <> 'notice' AND {' AND '.join(used)} ORDER BY seq LIMIT ?"
        return [_decode(body) for (body,) in await self._driver.fetch(query, (*used.values(), limit))]

    async def objections(self, requests: Sequence[str]) -> list[tuple[str, str, str]]:
        """The request, kind and person of each hold, no and `stop` on these requests. Pass 1 to 500."""
        among = f"request IN ({', '.join('?' * len(requests))})"
        # COALESCE makes the database use the index on `request`.
        said = "COALESCE(kind, '') IN ('held', 'denied', 'unused') AND COALESCE(person, '') <> ''"
        rows = await self._driver.fetch(f"SELECT request, kind, person FROM events WHERE {among} AND {said}", requests)
        return [(request, kind, person) for request, kind, person in rows]

    async def _last_before(self, since: datetime) -> int:
        # An event gets its time just before its number, so the two orders can differ. Check the first 2000.
        query = "SELECT MIN(seq) FROM (SELECT seq FROM events WHERE at >= ? ORDER BY at LIMIT 2000) AS earliest"
        [(first,)] = await self._driver.fetch(query, (to_us(since),))
        return self.committed if first is None else int(first) - 1

    async def _last_until(self, until: datetime) -> int:
        query = "SELECT MAX(seq) FROM (SELECT seq FROM events WHERE at < ? ORDER BY at DESC LIMIT 2000) AS latest"
        [(last,)] = await self._driver.fetch(query, (to_us(until),))
        return int(last or 0)


def _sent(event: Event) -> Statement:
    return _DELETE_NOTICE if event.kind == "notice" else _SENT, (event.seq,)


def _equals(column: str, *, indexed: bool) -> str:
    return f"{column} = ?" if indexed else f"COALESCE({column}, '') = ?"
