"""Acts when a request's time comes: its expiry, its lease, a reminder, or an approval left unused."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from sayso.gate import schedule
from sayso.gate.deadlines import Deadlines
from sayso.gate.errors import StoreError
from sayso.gate.ledger import Ledger
from sayso.gate.request import Request
from sayso.gate.teardown import Teardown
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Waiters

log = logging.getLogger("sayso")

# Applies answers that have not been seen yet, and says whether it could look. Gets the request, and
# when (on the event loop's clock) its deadline was noticed.
LastLook = Callable[[Request, float], Awaitable[bool]]
_RETRY = timedelta(seconds=1)
_STALL_S = 3.0  # ticks are half a second apart, and Slack waits this long for an acknowledgement


class Timekeeper:
    def __init__(self, ledger: Ledger, waiters: Waiters, teardown: Teardown) -> None:
        self.deadlines = Deadlines(self._on_due, self._watch_for_downtime)
        self.now_for = self.deadlines.now_for
        self.last_look: LastLook | None = None
        self._ledger, self._waiters, self._teardown = ledger, waiters, teardown
        self._leases: dict[str, datetime] = {}
        self._loop = asyncio.get_running_loop()
        self._store_is_down: Callable[[], bool] | None = None
        self._on_stall: Callable[[], None] | None = None
        self._was_down, self._up_since, self._last_tick = False, -math.inf, math.inf

    def start(
        self,
        last_look: LastLook | None = None,
        store_is_down: Callable[[], bool] | None = None,
        on_stall: Callable[[], None] | None = None,
    ) -> None:
        """Let deadlines pass. `on_stall` is called when this process runs again after being suspended."""
        self.last_look, self._store_is_down, self._on_stall = last_look, store_is_down, on_stall
        for id in self._leases:  # nobody could renew while Sayso was starting
            self.renew(self._ledger.unfinished[id])
        self.deadlines.start()

    async def stop(self) -> None:
        await self.deadlines.close()

    def changed(self, before: Request | None, request: Request) -> None:
        if before and before.status != request.status and request.unfinished:
            # Its remaining deadline counts from `closed_at`, which was read from the clock as it is now.
            lost = self.deadlines.forget_jumps(request.id)
            if request.id in self._leases:
                self._leases[request.id] -= lost
        if request.id not in self._teardown.unrecorded:  # or a retry is due
            self.reschedule(request.id)

    def renew(self, request: Request) -> None:
        if request.lease_s and request.id in self._leases:
            self._leases[request.id] = self.now_for(request.id) + timedelta(seconds=request.lease_s)

    def _retry_later(self, id: str) -> None:
        self.deadlines.set(id, self.now_for(id) + _RETRY)

    def reschedule(self, id: str) -> None:
        if id in self._teardown.unrecorded:
            self._retry_later(id)
            return
        request = self._ledger.unfinished.get(id)
        due = schedule.next_due(request) if request else None
        if request and request.lease_s and request.run is None:
            # A lease that is first seen at start-up begins then: downtime does not count against it.
            lease = self._leases.setdefault(id, self.now_for(id) + timedelta(seconds=request.lease_s))
            due = min(due or lease, lease)
        else:
            self._leases.pop(id, None)
        self.deadlines.set(id, due)

    async def expire(self, id: str, *, thread_read: bool, at: datetime | None = None) -> None:
        """Close the request if its deadline had passed `at` that time."""

        def step(draft: Draft) -> None:
            if draft.request.status == "pending" and draft.request.overdue(at or self.now_for(id)):
                schedule.expire(draft, thread_read=thread_read)

        await self._ledger.change(id, step)

    def _watch_for_downtime(self) -> None:
        down = bool(self._store_is_down and self._store_is_down())
        if down or self._was_down:
            self._up_since = self._loop.time()
        stalled_s, self._was_down, self._last_tick = self._loop.time() - self._last_tick, down, self._loop.time()
        if stalled_s > _STALL_S:  # this process did not run, so it could hear neither askers nor Slack
            for id in self._leases:
                self._leases[id] += timedelta(seconds=stalled_s)
            if self._on_stall:
                self._on_stall()

    def _excuse_downtime(self, request: Request) -> None:
        """A server whose store is down is not ready, so a poll may never reach it. A lease begins again afterwards."""
        if request.lease_s and request.id in self._leases:
            if (left_s := self._up_since + request.lease_s - self._loop.time()) > 0:
                excused = self.now_for(request.id) + timedelta(seconds=left_s)
                self._leases[request.id] = max(self._leases[request.id], excused)

    async def _on_due(self, id: str, noticed: float) -> None:
        request, time = self._ledger.unfinished.get(id), self.now_for(id)
        if request:
            self._excuse_downtime(request)
        lapsed = id in self._leases and time >= self._leases[id]
        if lapsed and self._waiters.waiting(id):  # its asker is mid-poll, so the clock has jumped
            lapsed = False
            del self._leases[id]
        try:
            if lapsed or id in self._teardown.unrecorded:
                await self._teardown(id, "The asker stopped renewing its lease.")
            elif request and request.status == "pending" and request.overdue(time):
                read = self.last_look is None or await self.last_look(request, noticed)
                await self.expire(id, thread_read=read)
            elif request:
                await self._ledger.change(id, lambda draft: schedule.advance(draft, time))
        except Exception as error:
            log.error("A deadline of request %s failed: %s", id, error, exc_info=not isinstance(error, StoreError))
            self._retry_later(id)
        else:
            self.reschedule(id)
