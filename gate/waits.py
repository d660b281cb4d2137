"""Waiting for a decision, and collecting an approval: once, for one holder."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from sayso.gate import schedule
from sayso.gate.errors import Unavailable
from sayso.gate.ledger import Ledger
from sayso.gate.request import Decision, Request
from sayso.gate.store import Store
from sayso.gate.teardown import Teardown
from sayso.gate.timekeeper import Timekeeper
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Owner, Waiter, Waiters, wake


class Waits:
    def __init__(self, store: Store, ledger: Ledger, waiters: Waiters, teardown: Teardown, time: Timekeeper) -> None:
        self.closing = False
        self._store, self._ledger, self._waiters, self._teardown, self._time = store, ledger, waiters, teardown, time

    async def guarded(self, id: str, owner: Owner, file: Callable[[], Awaitable[Request]] | None = None) -> Decision:
        """Wait in this process, where leaving in any way withdraws the request. `file` stores a new one."""
        if owner.gone or self.closing:
            return Decision.failure(owner.gone or "Sayso is shutting down.", cause="cancelled")
        waiter = self._waiters.add(id, secrets.token_hex(8), guarded=True)
        owner.requests.append(id)
        try:
            found = await (file() if file else self._ledger.get(id))
            del file  # or it is held for the whole wait
            if found.id != id:  # its key already stood for a request
                self._waiters.remove(id, waiter)
                return await self.guarded(found.id, owner)
            request = await self._collect(await waiter.woken if found.status == "pending" else found, waiter)
        except BaseException as error:
            self._waiters.remove(id, waiter)
            if not waiter.suspended:
                # A second cancellation ends this wait, but not the teardown.
                await self._teardown(id, "The asker stopped waiting.", waiter.holder)
            if isinstance(error, Unavailable):
                return Decision.failure(str(error), id=id, cause="cancelled" if waiter.dismissed else "undeliverable")
            raise
        finally:
            self._waiters.remove(id, waiter)
            owner.requests.remove(id)
        if request is None:
            return Decision.failure(owner.gone or "The request was withdrawn.", id=id, cause="cancelled")
        return Decision.of(request, granted=request.granted_to(waiter.holder))

    async def poll(self, id: str, holder: str, seconds: float) -> Request:
        """Renew the lease, wait up to `seconds`, and collect an approval. Leaving changes nothing.

        The caller may act only if the result is `granted_to(holder)`.
        """
        request = await self._ledger.get(id)
        if request.lease_s and request.unfinished:
            self._time.renew(request)
            seconds = min(seconds, request.lease_s / 2)  # so that a live asker is back in time
        waiter = self._waiters.add(id, holder, guarded=False)
        alarm = asyncio.get_running_loop().call_later(0 if self.closing else seconds, wake, [waiter], None)
        try:
            closed = await waiter.woken if request.status == "pending" else request
            return await self._collect(closed, waiter) or await self._ledger.get(id)
        finally:
            alarm.cancel()
            self._waiters.remove(id, waiter)

    def hand_over(self, draft: Draft, holder: str | None = None) -> None:
        """Collect an approval in this transaction, for `holder` or else for whoever has waited longest."""
        id = draft.request.id
        if draft.request.state == "approved" and id not in self._teardown.unrecorded:
            if holder := holder or self._waiters.at_hand(id):
                draft.move("collected", holder=holder)

    async def _collect(self, closed: Request | None, waiter: Waiter) -> Request | None:
        def step(draft: Draft) -> Request:
            schedule.advance(draft, self._time.now_for(draft.request.id))
            if not waiter.dismissed:
                self.hand_over(draft, waiter.holder)
            return draft.request

        if closed and closed.state == "approved":
            closed = await self._ledger.change(closed.id, step)
        if closed and closed.granted_to(waiter.holder):
            await self._store.confirm()  # a process that was frozen since the commit may have been replaced
        return await waiter.woken if waiter.dismissed else closed
