"""Counts each token's pending requests and open calls, in constant time."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from sayso.bot.api.problems import Rejected
from sayso.gate.errors import Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request


class Pending:
    """Each token's pending requests, and those that it is about to store."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._clients = {
            request.id: request.client for request in gate.unfinished() if request.client and _is_open(request)
        }
        self._counts = Counter(self._clients.values())

    def __getitem__(self, client: str) -> int:
        return self._counts[client]

    @contextmanager
    def storing(self, client: str) -> Iterator[None]:
        self._counts[client] += 1
        try:
            yield
        finally:
            self._counts[client] -= 1

    def on_event(self, event: Event) -> None:
        if client := self._clients.pop(event.request or "", None):
            self._counts[client] -= 1
        request = self._gate.peek(event.request or "")
        if request and request.client and _is_open(request):
            self._clients[request.id] = request.client
            self._counts[request.client] += 1


def _is_open(request: Request) -> bool:
    """An approval with its own `pickup` can wait as long as a pending request."""
    return request.unstarted if request.pickup_s else request.status == "pending"


class OpenCalls:
    """Calls that stay open, which a shutdown ends at once."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._alarms: set[asyncio.Timeout] = set()
        self._closed = False

    def __len__(self) -> int:
        return len(self._alarms)

    @asynccontextmanager
    async def holding(self, client: str, kind: str, limit: int) -> AsyncIterator[None]:
        if self._closed:
            raise _shutting_down()
        if self._counts[client, kind] >= limit:
            raise Rejected(429, f"This token has {limit:,} open {kind}, which is the limit.")
        alarm = asyncio.timeout(None)
        self._counts[client, kind] += 1
        try:
            async with alarm:
                self._alarms.add(alarm)
                yield
        except TimeoutError:
            if alarm.expired():
                raise _shutting_down() from None
            raise
        finally:
            self._alarms.discard(alarm)
            self._counts[client, kind] -= 1

    def close(self) -> None:
        self._closed = True
        while self._alarms:
            self._alarms.pop().reschedule(0)


def _shutting_down() -> Unavailable:
    return Unavailable("Sayso is shutting down. Call again when it is back.")
