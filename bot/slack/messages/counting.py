"""Adds the events of requests that rules and grants decided to their summaries' tallies, many in each commit.

An event is marked sent in the commit that counts it, so an outage of Slack fills no memory.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice

from sayso.bot.limits import Limits
from sayso.bot.slack.messages.posting import until_stored
from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.request import Request
from sayso.gate.tasks import Lanes
from sayso.storage import summaries
from sayso.storage.store import SqlStore
from sayso.storage.summaries import Summary, Tally, named_id, summary_id

log = logging.getLogger("sayso")

OTHER_GIVERS = ""
_MOST_GIVERS = 5
_LATEST = 5
_BATCH = 2000  # events in one commit
_READ = 100  # requests in memory at once. Each may hold a quarter of a megabyte


class Counting:
    """An event is marked as sent in the commit that counts it, so a crash neither loses it nor counts it twice."""

    def __init__(self, store: SqlStore, limits: Limits, on_counted: Callable[[str], None]) -> None:
        """`on_counted` gets each channel in which a tally has changed."""
        self._store, self._limits, self._on_counted = store, limits, on_counted
        self._events: deque[Event] = deque()
        self._lane: Lanes[None] = Lanes(self._count_all)
        self._closing = asyncio.Event()

    def __len__(self) -> int:
        return len(self._events)

    def add(self, event: Event) -> None:
        self._events.append(event)
        self._lane.kick(None)

    async def close(self) -> None:
        self._closing.set()
        await self._lane.close(self._limits.drain_s)

    async def _count_all(self, _: None) -> None:
        while self._events:
            if len(self._events) < _BATCH:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), self._limits.summary_s / 10)
            batch = list(islice(self._events, _BATCH))
            try:
                await until_stored(partial(self._count, batch), self._limits)
            except Exception:
                log.exception("Events %s to %s are left for the next start", batch[0].seq, batch[-1].seq)
            for channel in dict.fromkeys(event.channel for event in batch if event.channel):
                self._on_counted(channel)
            for _event in batch:
                self._events.popleft()

    async def _count(self, batch: list[Event]) -> None:
        known: dict[str, Summary] = {}  # by each id that leads to it
        changed: dict[str, Summary] = {}
        for start in range(0, len(batch), _READ):
            events = batch[start : start + _READ]
            found = await self._store.with_ids([event.request for event in events if event.request])
            requests = {each.id: (each, _ids(each)) for each in found}
            await self._load(known, list(requests.values()))
            for event in events:
                if event.request not in requests:
                    continue
                request, ids = requests[event.request]
                summary = next((known[id] for id in ids if id in known), None) or _new(ids[0], request)
                for id in ids:
                    known.setdefault(id, summary)
                if event.seq > summary.counted:  # a commit that seemed to fail may have worked
                    summary.counted = event.seq
                    _add(summary.tally, event, request)
                    changed[summary.id] = summary
        await self._store.log.sent(batch, [summaries.counting(each, now()) for each in changed.values()])

    async def _load(self, known: dict[str, Summary], requests: list[tuple[Request, list[str]]]) -> None:
        new = [(request, ids) for request, ids in requests if not all(id in known for id in ids)]
        threads = {request.thread for request, _ in new if request.thread}
        for stored in await self._store.summaries.among({id for _, ids in new for id in ids}, threads):
            summary = known.setdefault(stored.id, stored)
            if summary.thread:
                known.setdefault(summary_id(summary.channel, summary.thread), summary)


def _ids(request: Request) -> list[str]:
    """The summaries that it may belong to, best first. A named thread can also be reached by its `ts`."""
    assert request.channel
    ids = [named_id(request.channel, request.thread_name, request.client)] if request.thread_name else []
    ids += [summary_id(request.channel, request.thread)] if request.thread else []
    return ids or [summary_id(request.channel, "hour", f"{request.closed_at:%Y-%m-%d %H}", request.client)]


def _new(id: str, request: Request) -> Summary:
    assert request.channel
    at = request.created_at
    tally = Tally(
        thread=request.thread, thread_name=request.thread_name, client=request.client, first_at=at, last_at=at
    )
    return Summary(id=id, channel=request.channel, tally=tally, due_at=now())


def _add(tally: Tally, event: Event, request: Request) -> None:
    if event.kind not in ("approved", "denied"):
        ending = "interrupted" if request.restored else event.kind  # it may have run since the backup was made
        tally.endings[ending] = tally.endings.get(ending, 0) + 1
        return
    tally.last_at, tally.latest = event.at, [*tally.latest, request.id][-_LATEST:]
    if event.kind == "denied":
        tally.denied += 1
    elif request.under_grants and request.by:
        has_room = request.by in tally.granted or len(tally.granted) < _MOST_GIVERS
        giver = request.by if has_room else OTHER_GIVERS
        tally.granted[giver] = tally.granted.get(giver, 0) + 1
    else:
        tally.allowed += 1
