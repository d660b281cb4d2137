"""The one teardown, for every kind of owner and every way of leaving."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum

from sayso.gate.errors import StoreError, UnknownRequest
from sayso.gate.ledger import Ledger
from sayso.gate.request import Act, Request
from sayso.gate.routes import Routes
from sayso.gate.tasks import Tasks
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Owner, Waiters, wake

log = logging.getLogger("sayso")


class _Holder(Enum):
    WHOEVER = "whoever collected it"


@dataclass(slots=True)
class Withdrawal:
    """Why a request's owner has gone."""

    reason: str
    act: Act | None = None  # a person's `stop`
    announce: bool = False
    unheard: set[str | _Holder | None] = field(default_factory=set)  # holders that will not act on an approval

    def apply(self, draft: Draft) -> Request:
        """Deny a pending request as cancelled, or let its approval go unused."""
        request = draft.request
        if request.status == "pending":
            event = draft.close("cancelled", self.reason)
            if self.announce:
                draft.announce("cancellation")
        elif request.state == "approved" or (
            request.state == "started" and self.unheard & {request.holder, _Holder.WHOEVER}
        ):
            event = draft.move("unused", detail=self.reason)
            event.detail = self.reason
            if self.announce:
                draft.announce("result")
        else:
            return request
        if self.act:
            event.credit(self.act)
        return draft.request


class Teardown:
    def __init__(self, ledger: Ledger, routes: Routes, waiters: Waiters, on_tried: Callable[[str], None]) -> None:
        """`on_tried` hears of each attempt to record a withdrawal, whether or not it worked."""
        self.unrecorded: dict[str, Withdrawal] = {}  # its owner has gone, but the row has yet to say so
        self._ledger, self._routes, self._waiters, self._on_tried = ledger, routes, waiters, on_tried
        self._tasks = Tasks()

    async def close(self) -> None:
        """End every wait. Only in-process ones take their requests with them."""
        for id, waiters in self._waiters:
            if any(waiter.guarded for waiter in waiters):
                self(id, "Sayso shut down while this was waiting.", announce=True)
            else:
                wake(self._waiters.take(id), None)
        await self._tasks.close(grace_s=10)

    def __call__(
        self,
        id: str,
        reason: str,
        holder: str | _Holder | None = None,
        *,
        announce: bool = False,
        act: Act | None = None,
    ) -> asyncio.Future[Request | None]:
        """Remove the waiters and routes now. The row follows, even if the future is cancelled.

        An approval that `holder` collected, and will not act on, becomes unused.
        """
        withdrawal = self.unrecorded.setdefault(id, Withdrawal(reason, act))
        waiters = self._waiters.take(id)
        if request := self._ledger.unfinished.get(id):
            self._routes.remove(request)
        for waiter in waiters:
            waiter.dismissed = waiter.guarded
        withdrawal.unheard.update([holder], (waiter.holder for waiter in waiters if waiter.dismissed))
        withdrawal.announce |= announce

        async def record() -> Request | None:
            closed = None
            try:
                with suppress(UnknownRequest):  # its insert never happened
                    closed = await self._ledger.change(id, withdrawal.apply)
                self.unrecorded.pop(id, None)
            except StoreError as error:
                log.error("Request %s is withdrawn, but that was not stored: %s", id, error)
            finally:
                wake(waiters, closed)
            self._on_tried(id)
            return closed

        return asyncio.shield(self._tasks.spawn(record()))

    def depart(
        self, id: str, reason: str, holder: str | None, *, announce: bool = False, act: Act | None = None
    ) -> asyncio.Future[Request | None]:
        """One holder has gone. The request goes with it, unless others share its key and still wait."""
        if holder is None or not self._waiters.leave_to_others(id, holder):
            return self(id, reason, holder, announce=announce, act=act)
        return asyncio.shield(self._take_back(id, Withdrawal(reason, unheard={holder})))

    async def recorded(self, id: str) -> None:
        """Until its row says so, a withdrawn request is neither live nor closed. Raises `StoreError`."""
        if withdrawal := self.unrecorded.get(id):
            stored(await self(id, withdrawal.reason))

    async def recorded_in(self, channel: str) -> None:
        while ids := [
            each.id
            for each in map(self._ledger.unfinished.get, self.unrecorded)
            if each and each.status == "pending" and each.channel == channel
        ]:
            await asyncio.gather(*map(self.recorded, ids))

    async def hand_back(self, id: str, reason: str, act: Act | None = None) -> None:
        """Its in-process asker was granted the approval, and has gone without acting on it."""
        await self(id, reason, _Holder.WHOEVER, act=act)

    def leave(self, owner: Owner, reason: str, act: Act | None = None) -> None:
        """The owner has gone: its waits end, and it can ask nothing more."""
        if not owner.gone:
            owner.gone, owner.stopped_by = reason, act
        for id in owner.requests:
            self(id, reason, act=act)

    def suspend(self, owner: Owner, reason: str) -> None:
        """As `leave`, but its kept requests stay as they are, for the next start."""
        owner.gone = owner.gone or reason
        for id in owner.requests:
            if (request := self._ledger.unfinished.get(id)) and request.owner == "kept":
                self._set_aside(id, reason)
            else:
                self(id, reason)

    def _set_aside(self, id: str, reason: str) -> None:
        """End the waits and leave the row, unless a write in flight is handing one of them the approval."""
        waiters = self._waiters.take(id)
        for waiter in waiters:
            waiter.dismissed = waiter.suspended = waiter.guarded
        wake(waiters, None)
        self._take_back(id, Withdrawal(reason, unheard={waiter.holder for waiter in waiters if waiter.suspended}))

    def _take_back(self, id: str, withdrawal: Withdrawal) -> asyncio.Task[Request | None]:
        """Undo a collection that a write in flight is making for a holder that has gone."""

        def step(draft: Draft) -> Request:
            return withdrawal.apply(draft) if draft.request.run == "started" else draft.request

        return self._tasks.spawn(self._ledger.change(id, step))


def stored(closed: Request | None) -> Request:
    if closed is None:
        raise StoreError("The request is withdrawn, but the database has yet to record that.")
    return closed


def close_after_crash(
    draft: Draft,
    waiting: str = "Sayso restarted while this was waiting.",
    running: str = "Sayso stopped while this was running, so its result is unknown.",
) -> Request:
    """End a request that an earlier process left open."""
    if draft.request.run != "started":
        return Withdrawal(waiting, announce=True).apply(draft)
    draft.move("interrupted", detail=running)
    draft.announce("result")
    return draft.request
