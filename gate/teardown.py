"""The one teardown, for every kind of owner and every way of leaving."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from enum import Enum

from sayso.gate.errors import StoreError, UnknownRequest
from sayso.gate.ledger import Ledger
from sayso.gate.request import Act, Request
from sayso.gate.routes import Routes
from sayso.gate.tasks import Tasks
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Waiters, wake

log = logging.getLogger("sayso")


class Holder(Enum):
    WHOEVER = "whoever collected it"


class Teardown:
    def __init__(
        self,
        ledger: Ledger,
        routes: Routes,
        waiters: Waiters,
        *,
        retry_later: Callable[[str], None],
        recorded: Callable[[str], None],
    ) -> None:
        self.unrecorded: dict[str, str] = {}  # id -> why: its owner has gone, but the row has yet to say so
        self.acts: dict[str, Act] = {}  # for those that a person stopped
        self._ledger, self._routes, self._waiters = ledger, routes, waiters
        self._retry_later, self._recorded = retry_later, recorded
        self._unheard: dict[str, set[str | Holder | None]] = {}  # kept, like the reason, for a retry
        self._to_announce: set[str] = set()
        self._tasks = Tasks()

    async def close(self) -> None:
        await self._tasks.close(grace_s=10)

    def forget(self, id: str) -> None:
        self.unrecorded.pop(id, None)
        self.acts.pop(id, None)
        self._unheard.pop(id, None)
        self._to_announce.discard(id)

    def __call__(
        self,
        id: str,
        reason: str,
        holder: str | Holder | None = None,
        *,
        announce: bool = False,
        act: Act | None = None,
    ) -> asyncio.Future[Request | None]:
        """Remove the waiters and routes now. The row follows, even if the future is cancelled.

        An approval that `holder` collected, and will not act on, becomes unused.
        """
        if act and id not in self.unrecorded:
            self.acts[id] = act
        reason = self.unrecorded.setdefault(id, reason)
        waiters = self._waiters.take(id)
        if request := self._ledger.unfinished.get(id):
            self._routes.remove(request)
        for waiter in waiters:
            waiter.dismissed = waiter.guarded
        unheard = self._unheard.setdefault(id, set())
        unheard.update([holder], (waiter.holder for waiter in waiters if waiter.dismissed))
        if announce := announce or id in self._to_announce:
            self._to_announce.add(id)

        def step(draft: Draft) -> Request:
            if draft.request.run != "started" or unheard & {draft.request.holder, Holder.WHOEVER}:
                abandon(draft, reason, announce=announce, act=self.acts.get(id))
            return draft.request

        async def record() -> Request | None:
            closed = None
            try:
                with suppress(UnknownRequest):  # its insert never happened
                    closed = await self._ledger.change(id, step)
                self.forget(id)
                self._recorded(id)
            except StoreError as error:
                log.error("Request %s is withdrawn, but that was not stored: %s", id, error)
                self._retry_later(id)
            finally:
                wake(waiters, closed)
            return closed

        return asyncio.shield(self._tasks.spawn(record()))

    def suspend(self, id: str, reason: str) -> None:
        """End the waits and leave the row, unless a write in flight is handing one of them the approval."""
        waiters = self._waiters.take(id)
        for waiter in waiters:
            waiter.dismissed = waiter.suspended = waiter.guarded
        wake(waiters, None)

        def step(draft: Draft) -> None:
            if any(waiter.suspended and draft.request.granted_to(waiter.holder) for waiter in waiters):
                abandon(draft, reason)

        self._tasks.spawn(self._ledger.change(id, step))


def abandon(draft: Draft, reason: str, *, announce: bool = False, act: Act | None = None) -> None:
    if draft.request.status == "pending":
        event = draft.close("cancelled", reason)
        if announce:
            draft.announce("cancellation")
    elif draft.request.state in ("approved", "started"):
        event = draft.move("unused", detail=reason)
        event.detail = reason
    else:
        return
    if act:
        event.credit(act)


def bury(draft: Draft) -> Request:
    """End a request whose waiter or runner died with the last process."""
    if draft.request.run == "started":
        draft.move("interrupted", detail="Sayso stopped while this was running, so its result is unknown.")
        draft.announce("result")
    else:
        abandon(draft, "Sayso restarted while this was waiting.", announce=True)
    return draft.request
