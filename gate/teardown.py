"""The one teardown, for every kind of owner and every way of leaving."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from enum import Enum

from sayso.gate.errors import StoreError, UnknownRequest
from sayso.gate.ledger import Ledger
from sayso.gate.request import Request
from sayso.gate.routes import Routes
from sayso.gate.tasks import Tasks
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Waiters, wake

log = logging.getLogger("sayso")


class Holder(Enum):
    WHOEVER = "whoever collected it"


class Teardown:
    def __init__(self, ledger: Ledger, routes: Routes, waiters: Waiters, retry_later: Callable[[str], None]) -> None:
        self.unrecorded: dict[str, str] = {}  # id -> why: its owner has gone, but the row has yet to say so
        self._ledger, self._routes, self._waiters, self._retry_later = ledger, routes, waiters, retry_later
        self._tasks = Tasks()

    async def close(self) -> None:
        await self._tasks.close(grace_s=10)

    def __call__(
        self, id: str, reason: str, holder: str | Holder | None = None, *, announce: bool = False
    ) -> asyncio.Future[Request | None]:
        """Remove the waiters and routes now. The row follows, even if the future is cancelled.

        An approval that `holder` collected, and will not act on, becomes unused.
        """
        reason = self.unrecorded.setdefault(id, reason)
        waiters = self._waiters.take(id)
        if request := self._ledger.unfinished.get(id):
            self._routes.remove(request)
        for waiter in waiters:
            waiter.dismissed = waiter.guarded
        unheard = {holder, *(waiter.holder for waiter in waiters if waiter.dismissed)}

        def step(draft: Draft) -> Request:
            if draft.request.run != "started" or draft.request.holder in unheard or holder is Holder.WHOEVER:
                abandon(draft, reason, announce=announce)
            return draft.request

        async def record() -> Request | None:
            closed = None
            try:
                with suppress(UnknownRequest):  # its insert never happened
                    closed = await self._ledger.change(id, step)
                self.unrecorded.pop(id, None)
            except StoreError as error:
                log.error("Request %s is withdrawn, but that was not stored: %s", id, error)
                self._retry_later(id)
            finally:
                wake(waiters, closed)
            return closed

        return asyncio.shield(self._tasks.spawn(record()))


def abandon(draft: Draft, reason: str, *, announce: bool = False) -> None:
    if draft.request.status == "pending":
        draft.close("cancelled", reason)
        if announce:
            draft.announce("cancellation")
    elif draft.request.state in ("approved", "started"):
        draft.move("unused", detail=reason).detail = reason
