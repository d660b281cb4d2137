"""When each request next needs attention: its deadline, a reminder, or the end of its lease."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime, timedelta

from sayso.gate import schedule
from sayso.gate.answers import Answers
from sayso.gate.deadlines import Deadlines
from sayso.gate.request import Request
from sayso.gate.store import Store

_RETRY = timedelta(seconds=1)
_STALL_S = 3.0  # ticks are half a second apart, and Slack waits this long for an acknowledgement


class Timers:
    def __init__(self, store: Store, answers: Answers, on_due: Callable[[str, float], Awaitable[None]]) -> None:
        """`on_due` gets a request's id, and the time at which it was due, on the event loop's clock."""
        self._store, self._answers = store, answers
        self._deadlines = Deadlines(on_due, self._watch_for_downtime)
        self._leases: dict[str, datetime] = {}  # when each ends
        self._loop = asyncio.get_running_loop()
        self._store_was_down, self._store_up_since, self._last_tick = False, -math.inf, math.inf

    def __len__(self) -> int:
        return len(self._deadlines)

    def start(self, requests: Iterable[Request]) -> None:
        for request in requests:  # nobody could renew a lease while Sayso was starting
            self.renew(request)
        self._deadlines.start()

    async def stop(self) -> None:
        await self._deadlines.close()

    def now_for(self, id: str) -> datetime:
        """The time now, plus whatever the clock has been set back by during this request's life."""
        return self._deadlines.now_for(id)

    def restart_clock(self, id: str) -> None:
        """For a request that has just closed. Its next deadline counts from `closed_at`, by the clock as it is now."""
        lost = self._deadlines.forget_jumps(id)
        if id in self._leases:
            self._leases[id] -= lost

    def schedule(self, id: str, request: Request | None) -> None:
        due = schedule.next_due(request) if request else None
        if request and request.lease_s and (request.run is None or request.is_running):
            if (lease := self._leases.get(id)) is None:
                # A lease that is first seen at start-up begins then: downtime does not count against it.
                lease = self._leases[id] = self.now_for(id) + timedelta(seconds=request.lease_s)
            due = min(due or lease, lease)
        else:
            self._leases.pop(id, None)
        self._deadlines.set(id, due)

    def retry_soon(self, id: str) -> None:
        self._deadlines.set(id, self.now_for(id) + _RETRY)

    def renew(self, request: Request) -> None:
        if request.lease_s and request.id in self._leases:
            self._leases[request.id] = self.now_for(request.id) + timedelta(seconds=request.lease_s)

    def lease_has_ended(self, request: Request) -> bool:
        """Leases start again after a database outage, because polls may not have reached the server during it."""
        if not (request.lease_s and request.id in self._leases):
            return False
        now = self.now_for(request.id)
        if (left_s := self._store_up_since + request.lease_s - self._loop.time()) > 0:
            self._leases[request.id] = max(self._leases[request.id], now + timedelta(seconds=left_s))
        return now >= self._leases[request.id]

    def _watch_for_downtime(self) -> None:
        now, store_is_down = self._loop.time(), self._store.is_down
        if store_is_down or self._store_was_down:
            self._store_up_since = now
        stalled_s, self._store_was_down, self._last_tick = now - self._last_tick, store_is_down, now
        if stalled_s > _STALL_S:  # this process was frozen, so it may have missed polls and Slack events
            for id in self._leases:
                self._leases[id] += timedelta(seconds=stalled_s)
            self._answers.note_gap()
