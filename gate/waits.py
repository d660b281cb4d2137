"""Waiting for a decision, and collecting an approval: once, for one holder, and never ahead of a no."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable

from sayso.gate import schedule
from sayso.gate.asking import FRESH_S
from sayso.gate.errors import StoreError, Unavailable
from sayso.gate.ledger import Ledger
from sayso.gate.request import Decision, Request
from sayso.gate.store import Store
from sayso.gate.tasks import Lanes, backoff
from sayso.gate.teardown import Teardown
from sayso.gate.timekeeper import Timekeeper
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Owner, Waiter, Waiters, wake

log = logging.getLogger("sayso")

UNREAD = "Slack would not show its thread, where someone may have stopped it. Ask again."
_COLLECTING_S = 5.0  # the least that a poll waits for a collection, however short it asked to be
_STORE_PATIENCE_S = 900


class Backlog:
    """What people have said about a request, and the gate has yet to be told. The gate alone has none."""

    def is_caught_up(self, request: Request) -> bool:
        return True

    async def wait_until_caught_up(self, request: Request) -> bool:
        """False if that cannot be done."""
        return True


class Waits:
    def __init__(self, store: Store, ledger: Ledger, waiters: Waiters, teardown: Teardown, time: Timekeeper) -> None:
        self.closing = False
        self.backlog = Backlog()
        self._store, self._ledger, self._waiters, self._teardown, self._time = store, ledger, waiters, teardown, time
        self._offers: Lanes[str] = Lanes(self._offer)

    async def close(self) -> None:
        self.closing = True
        await self._offers.close()

    async def guarded(self, id: str, owner: Owner, file: Callable[[], Awaitable[Request]] | None = None) -> Decision:
        """Wait in this process, where leaving in any way withdraws the request. `file` stores a new one."""
        if owner.gone or self.closing:
            return Decision.failure(owner.gone or "Sayso is shutting down.", cause="cancelled")
        waiter = self._waiters.add(id, secrets.token_hex(8), owner)
        owner.requests.append(id)
        try:
            found = await (file() if file else self._ledger.get(id))
            del file  # or it is held for the whole wait
            if found.id != id:  # its key already stood for a request
                self._waiters.remove(id, waiter)
                return await self.guarded(found.id, owner)
            self.offer(found)
            request = await waiter.woken if found.unstarted else found
            await self._confirm(request, waiter)
            if waiter.dismissed:
                request = await waiter.woken
        except BaseException as error:
            self._waiters.remove(id, waiter)
            if not waiter.suspended:
                # A second cancellation ends this wait, but not the teardown.
                await self._teardown.depart(id, "The asker stopped waiting.", waiter.holder)
            if isinstance(error, Unavailable):
                return Decision.failure(str(error), id=id, cause="cancelled" if waiter.dismissed else "undeliverable")
            raise
        finally:
            self._waiters.remove(id, waiter)
            owner.requests.remove(id)
        if request is None:
            return Decision.failure(owner.gone or "The request was withdrawn.", id=id, cause="cancelled")
        return Decision.of(request, granted=request.granted_to(waiter.holder))

    async def poll(self, id: str, holder: str, seconds: float, fresh_s: float = FRESH_S) -> Request:
        """Renew the lease, wait up to `seconds`, and collect an approval. Leaving changes nothing.

        The caller may act only if the result is `granted_to(holder)`, and polls again while it is `unstarted`.
        An approval that comes over `fresh_s` into a poll is left for the next poll to collect. The caller may have
        been suspended by then, and a no must still be able to stop it.
        """
        request, loop = await self._ledger.get(id), asyncio.get_running_loop()
        waiter = self._waiters.add(id, holder, None)
        if request.takes_a_yes:
            waiter.fresh_until = loop.time() + fresh_s
        else:
            seconds = max(seconds, _COLLECTING_S)
        if request.lease_s and request.unstarted:
            self._time.renew(request)
            self._waiters.expect(id, holder, request.lease_s)
            seconds = min(seconds, request.lease_s / 2)  # so that a live asker is back in time
        alarm = loop.call_later(0 if self.closing else seconds, wake, [waiter], None)
        try:
            self.offer(request)
            if request.unstarted:
                # Through `change`, which waits for a write in flight: that may be this holder's collection.
                request = await waiter.woken or await self._ledger.change(id, lambda draft: draft.request)
            await self._confirm(request, waiter)
            return request
        finally:
            alarm.cancel()
            self._waiters.remove(id, waiter)

    def set_paused(self, owner: Owner, paused: bool) -> None:
        owner.paused = paused
        for request in filter(None, map(self._ledger.unfinished.get, owner.requests)):
            self.offer(request)

    def hand_over(self, draft: Draft) -> None:
        """Collect an approval in the transaction that gives it, unless a no may be on its way."""
        if draft.request.state == "approved" and self.backlog.is_caught_up(draft.request):
            self._collect(draft)

    def offer(self, request: Request) -> None:
        """If it is approved and someone waits, collect it once everything that was said about it has acted."""
        if request.state == "approved" and not request.holds and self._waiters.waiting(request.id):
            wake(self._waiters.stale(request.id), None)
            self._offers.kick(request.id)

    async def _offer(self, id: str) -> None:
        def step(draft: Draft) -> None:
            schedule.advance(draft, self._time.now_for(id))
            self._collect(draft)

        for pause in backoff(_STORE_PATIENCE_S, longest_s=1):
            request = self._ledger.unfinished.get(id)
            if request is None or request.state != "approved" or not self._waiters.waiting(id):
                return
            if not await self.backlog.wait_until_caught_up(request):
                await self._teardown(id, UNREAD, announce=True)
                return
            try:
                await self._ledger.change(id, step)
                wake(self._waiters.stale(id), None)
                return
            except StoreError as error:
                log.error("The collection of request %s is waiting for the database: %s", id, error)
            await asyncio.sleep(pause)
        await self._teardown(id, "The database failed for too long. Ask again.")

    def _collect(self, draft: Draft) -> None:
        request = draft.request
        if request.state != "approved" or request.holds or request.id in self._teardown.unrecorded:
            return
        if holder := self._waiters.ready_holder(request.id):
            draft.move("collected", holder=holder)
        elif not request.paused and any(waiter.paused for waiter in self._waiters.waiting(request.id)):
            draft.move("paused", paused=True)

    async def _confirm(self, request: Request | None, waiter: Waiter) -> None:
        if request and request.granted_to(waiter.holder):
            await self._store.confirm()  # a process that was frozen since the commit may have been replaced
