"""Acts on a request when its timer rings: ends its lease, reminds people, or expires it."""

import logging
from datetime import datetime

from sayso.gate import progress, schedule
from sayso.gate.answers import Answers
from sayso.gate.errors import StoreError
from sayso.gate.ledger import Ledger
from sayso.gate.request import Request
from sayso.gate.timers import Timers
from sayso.gate.transitions import Draft
from sayso.gate.waits import Waits
from sayso.gate.withdrawal import Withdrawal

log = logging.getLogger("sayso")


class Timeouts:
    def __init__(self, ledger: Ledger, timers: Timers, waits: Waits, answers: Answers) -> None:
        self._ledger, self._timers, self._waits, self._answers = ledger, timers, waits, answers

    async def on_due(self, id: str, noticed: float) -> None:
        try:
            await self._waits.store_withdrawal(id)
            if request := self._ledger.peek(id):
                await self._attend_to(request, noticed)
        except Exception as error:
            log.error("A deadline of request %s failed: %s", id, error, exc_info=not isinstance(error, StoreError))
            self._timers.retry_soon(id)
        else:
            if not self._waits.is_withdrawn(id):
                self._timers.schedule(id, self._ledger.peek(id))

    async def _attend_to(self, request: Request, noticed: float) -> None:
        id, now = request.id, self._timers.now_for(request.id)
        if self._timers.lease_has_ended(request):
            if request.is_running:
                await self._ledger.change(id, progress.lose_touch)
                return
            if not self._waits.is_waited_for(id):
                await self._waits.withdraw(id, Withdrawal("The asker stopped renewing its lease."))
                return
            self._timers.renew(request)  # its asker is still polling, so the clock must have jumped
        if request.status != "pending" or not request.overdue(now):
            await self._ledger.change(id, lambda draft: schedule.advance(draft, now))
            return
        read = await self._answers.read_before_expiry(request, noticed)
        if request.card is None and (placed := self._ledger.peek(id)) and placed.card:  # found during the read
            read = await self._answers.read_before_expiry(placed, noticed)
        await self.expire(id, thread_read=read)

    async def expire(self, id: str, *, thread_read: bool, at: datetime | None = None) -> None:
        def step(draft: Draft) -> None:
            if draft.request.status == "pending" and draft.request.overdue(at or self._timers.now_for(id)):
                schedule.expire(draft, thread_read=thread_read)

        await self._ledger.change(id, step)
