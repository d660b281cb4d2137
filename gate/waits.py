"""Callers that wait for a decision: how one collects an approval, and what happens when they leave."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count

from sayso.gate import schedule
from sayso.gate.answers import Answers
from sayso.gate.errors import StoreError, Unavailable, UnknownRequest
from sayso.gate.files import Files
from sayso.gate.ledger import Ledger
from sayso.gate.live_grants import LiveGrants
from sayso.gate.overruling import overrule
from sayso.gate.owner import Owner
from sayso.gate.policy.action import Action
from sayso.gate.policy.policy import Ruling
from sayso.gate.policy.rulebook import LARGE, Rulebook
from sayso.gate.request import Act, Decision, Request
from sayso.gate.store import Store
from sayso.gate.tasks import Lanes, Tasks, retry
from sayso.gate.timers import Timers
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Waiter, Waiters, wake
from sayso.gate.withdrawal import Withdrawal

log = logging.getLogger("sayso")

_UNREAD = "Slack would not show its thread, where someone may have stopped it. Ask again."
_COLLECTING_S = 5.0  # even a shorter poll waits this long for a collection to finish


class Waits:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        timers: Timers,
        rules: Rulebook,
        grants: LiveGrants,
        files: Files,
        answers: Answers,
    ) -> None:
        self._rules, self._grants, self._files = rules, grants, files
        self._store, self._ledger, self._timers, self._answers = store, ledger, timers, answers
        self._waiters = Waiters()
        self._holders = map(f"{secrets.token_hex(8)}-{{}}".format, count())  # for waits in this process
        self._withdrawals: dict[str, Withdrawal] = {}  # made, but not yet stored
        self._offers: Lanes[str] = Lanes(self._offer)
        self._writes = Tasks()
        self._closing = False

    def __len__(self) -> int:
        return len(self._waiters)

    async def close(self) -> None:
        """End every wait. A request is withdrawn only if its asker is in this process."""
        self._closing = True
        await self._offers.close()
        for id, waiters in self._waiters:
            if any(waiter.guarded for waiter in waiters):
                self.withdraw(id, Withdrawal("Sayso shut down while this was waiting.", announce=True))
            else:
                wake(self._waiters.take(id), None)
        await self._writes.close(grace_s=10)

    def is_waited_for(self, id: str) -> bool:
        return bool(self._waiters.waiting(id))

    def is_withdrawn(self, id: str) -> bool:
        """Whether its asker has gone, and the database has yet to record that."""
        return id in self._withdrawals

    def on_change(self, request: Request) -> None:
        if not request.unstarted:
            wake(self._waiters.take(request.id), request)
        elif request.id not in self._withdrawals:
            self._offer_soon(request)
        if request.state not in ("pending", "approved", "started"):  # nothing is left to withdraw
            self._forget_withdrawal(request.id)

    # Waiting

    async def wait(self, id: str, owner: Owner, store: Callable[[], Awaitable[Request]] | None = None) -> Decision:
        """Wait in this process. Leaving in any way withdraws the request. For a new request, `store` stores it."""
        if owner.gone or self._closing:
            return Decision.failure(owner.gone or "Sayso is shutting down.", cause="cancelled")
        waiter = self._waiters.add(id, next(self._holders), owner)
        owner.requests.append(id)
        try:
            found = await (store() if store else self._ledger.get(id))
            del store  # otherwise it stays in memory for the whole wait
            if found.id != id:  # its key belongs to an earlier request
                self._waiters.remove(id, waiter)
                return await self.wait(found.id, owner)
            self._offer_soon(found)
            request = await waiter.woken if found.unstarted else found
            await self._confirm(request, waiter)
            if waiter.dismissed:
                request = await waiter.woken
        except BaseException as error:
            self._waiters.remove(id, waiter)
            if not waiter.suspended:
                # A second cancellation ends this wait, but the withdrawal goes on.
                await self.depart(id, "The asker stopped waiting.", waiter.holder)
            if isinstance(error, Unavailable):
                return Decision.failure(str(error), id=id, cause="cancelled" if waiter.dismissed else "undeliverable")
            raise
        finally:
            self._waiters.remove(id, waiter)
            owner.requests.remove(id)
        if request is None:
            return Decision.failure(owner.gone or "The request was withdrawn.", id=id, cause="cancelled")
        return Decision.of(request, granted=request.granted_to(waiter.holder))

    async def poll(self, id: str, holder: str, seconds: float, fresh_s: float) -> Request:
        request, loop = await self._ledger.get(id), asyncio.get_running_loop()
        waiter = self._waiters.add(id, holder, None)
        if request.takes_a_yes:
            waiter.fresh_until = loop.time() + fresh_s
        else:
            seconds = max(seconds, _COLLECTING_S)
        self.renew(request, holder)
        if request.lease_s and request.unstarted:
            seconds = min(seconds, request.lease_s / 2)  # so that a live asker is back in time
        elif request.granted_to(holder):
            self._timers.renew(request)
        alarm = loop.call_later(0 if self._closing else seconds, wake, [waiter], None)
        try:
            self._offer_soon(request)
            if request.unstarted:
                # Read through `change`, which waits for a write in progress. That write may grant this holder the
                # approval.
                request = await waiter.woken or await self._ledger.change(id, lambda draft: draft.request)
            await self._confirm(request, waiter)
            return request
        finally:
            alarm.cancel()
            self._waiters.remove(id, waiter)

    def renew(self, request: Request, holder: str) -> None:
        if request.lease_s and request.unstarted:
            self._timers.renew(request)
            self._waiters.expect(request.id, holder, request.lease_s)

    async def store_for(self, id: str, holder: str, fresh_until: float, store: Awaitable[Request]) -> Request:
        """Store a new request with this holder waiting, so that the same commit can collect a rule's approval."""
        waiter = self._waiters.add(id, holder, None)
        waiter.fresh_until = fresh_until
        try:
            request = await store
        finally:
            self._waiters.remove(id, waiter)
        await self._confirm(request, waiter)
        return request

    async def _confirm(self, request: Request | None, waiter: Waiter) -> None:
        if request and request.granted_to(waiter.holder):
            await self._store.confirm()  # if this process froze after the commit, another server may have taken over

    # Collecting

    def set_paused(self, owner: Owner, paused: bool) -> None:
        owner.paused = paused
        for request in filter(None, map(self._ledger.peek, owner.requests)):
            self._offer_soon(request)

    def collect_at_once(self, draft: Draft) -> None:
        """Collect an approval in the transaction that gives it, unless a no may be on its way."""
        request = draft.request
        if request.state != "approved" or not self._answers.is_caught_up(request):
            return
        if draft.before is None or not self._rules_matter(request):  # a new request has only just been judged
            self._collect(draft, None)
        elif len(request.args_json) <= LARGE:  # otherwise `_offer` judges it, off the event loop
            self._collect(draft, self._rules.policy.judge(Action.stored(request)))

    def _rules_matter(self, request: Request) -> bool:
        """Whether to judge it again: someone waits to collect it, and there are rules or a rule approved it."""
        return self.is_waited_for(request.id) and (request.cause == "rule" or len(self._rules) > 0)

    async def wait_until_caught_up(self, request: Request) -> bool:
        """If the replies about the request cannot be read, withdraw it and return False."""
        if not (caught_up := await self._answers.wait_until_caught_up(request)):
            await self.withdraw(request.id, Withdrawal(_UNREAD, announce=True))
        return caught_up

    def _offer_soon(self, request: Request) -> None:
        if request.state == "approved" and not request.holds:
            wake(self._waiters.stale(request.id), None)
            if self._waiters.waiting(request.id):
                self._offers.kick(request.id)

    async def _offer(self, id: str) -> None:
        """Collect an approval for a waiter, after every reply about the request has been handled."""

        async def collect(request: Request) -> None:
            policy, ruling = self._rules.policy, None
            if self._rules_matter(request):
                ruling = await self._rules.judge(Action.stored(request), len(request.args_json))

            def step(draft: Draft) -> None:
                schedule.advance(draft, self._timers.now_for(id))
                if policy is self._rules.policy and (ruling or not self._rules_matter(request)):
                    self._collect(draft, ruling)
                else:  # the rules changed, or a waiter came, since it was judged
                    self._offers.kick(id)

            await self._ledger.change(id, step)

        async def attempt() -> None:
            request = self._ledger.peek(id)
            if request and request.state == "approved" and self._waiters.waiting(id):
                if self._answers.is_caught_up(request) or await self.wait_until_caught_up(request):
                    await collect(request)
                    wake(self._waiters.stale(id), None)

        try:
            await retry(
                attempt, on_failure=partial(log.error, "The collection of %s is waiting for the database: %s", id)
            )
        except StoreError:
            await self.withdraw(id, Withdrawal("The database failed for too long. Ask again."))

    def _collect(self, draft: Draft, ruling: Ruling | None) -> None:
        """The only place where an action starts. `ruling` is what the rules say of it now, if that may have changed."""
        request = draft.request
        if request.state != "approved" or request.holds or request.id in self._withdrawals:
            return
        overrule(draft, ruling, self._grants)
        if draft.request.run or self._files.hides_an_edit(request):
            return
        if holder := self._waiters.first_live_holder(request.id):
            draft.move("collected", holder=holder)
        elif not request.paused and any(waiter.paused for waiter in self._waiters.waiting(request.id)):
            draft.move("paused", paused=True)

    # Leaving

    def withdraw(self, id: str, new: Withdrawal) -> asyncio.Future[Request | None]:
        """Withdraw a request. Every way of leaving ends here.

        Its waits and routes end at once. The change is stored even if the returned future is cancelled. The future
        gives the closed row, or None if the database failed. The gate then tries again every second.
        """
        withdrawal = self._withdrawals.setdefault(id, new)  # the first reason is kept
        waiters = self._waiters.take(id)
        self._ledger.hide(id)
        for waiter in waiters:
            waiter.dismissed = waiter.guarded
        withdrawal.departed_holders |= new.departed_holders | {each.holder for each in waiters if each.dismissed}
        withdrawal.any_holder |= new.any_holder
        withdrawal.announce |= new.announce

        async def record() -> Request | None:
            closed = None
            try:
                with suppress(UnknownRequest):  # its insert never happened
                    closed = await self._ledger.change(id, withdrawal.apply)
                self._forget_withdrawal(id)
                self._timers.schedule(id, self._ledger.peek(id))
            except StoreError as error:
                log.error("Request %s is withdrawn, but that was not stored: %s", id, error)
                self._timers.retry_soon(id)
            finally:
                wake(waiters, closed)
            return closed

        return asyncio.shield(self._writes.spawn(record()))

    def depart(
        self, id: str, reason: str, holder: str | None, *, announce: bool = False, act: Act | None = None
    ) -> asyncio.Future[Request | None]:
        """One holder has left. Withdraw the request, unless others with the same key still wait."""
        withdrawal = Withdrawal(reason, act, announce, {holder})
        if holder is None or not self._waiters.leave_to_others(id, holder):
            return self.withdraw(id, withdrawal)
        return asyncio.shield(self._undo_collection(id, withdrawal))

    def stop_polling(self, id: str, reason: str, holder: str) -> asyncio.Future[Request | None]:
        """One holder has left, and the request stays. If its last poll collected the approval, that goes unused."""
        if (request := self._ledger.peek(id)) and request.unstarted:
            self._waiters.leave(id, holder)
        return asyncio.shield(self._undo_collection(id, Withdrawal(reason, announce=True, departed_holders={holder})))

    def leave(self, owner: Owner, reason: str, act: Act | None) -> None:
        if not owner.gone:
            owner.gone, owner.stopped_by = reason, act
        for id in owner.requests:
            self.withdraw(id, Withdrawal(reason, act))

    def suspend(self, owner: Owner, reason: str) -> None:
        owner.gone = owner.gone or reason
        for id in owner.requests:
            if (request := self._ledger.peek(id)) is None or request.owner != "kept":
                self.withdraw(id, Withdrawal(reason))
                continue
            waiters = self._waiters.take(id)
            for waiter in waiters:
                waiter.dismissed = waiter.suspended = waiter.guarded
            wake(waiters, None)
            departed = Withdrawal(reason, departed_holders={each.holder for each in waiters if each.suspended})
            self._undo_collection(id, departed)

    def _undo_collection(self, id: str, withdrawal: Withdrawal) -> asyncio.Task[Request | None]:
        """Change the row only if a write in progress grants the approval to a holder that has left."""

        def step(draft: Draft) -> Request:
            return withdrawal.apply(draft) if draft.request.run == "started" else draft.request

        return self._writes.spawn(self._ledger.change(id, step))

    def apply_withdrawal(self, draft: Draft) -> bool:
        """Store the request's withdrawal in this transaction, if it has one that is not yet stored."""
        if withdrawal := self._withdrawals.get(draft.request.id):
            withdrawal.apply(draft)
        return withdrawal is not None

    async def store_withdrawal(self, id: str) -> None:
        """Store the request's withdrawal, if it has one.

        Until then it is neither open nor closed. Raises `StoreError`.
        """
        if withdrawal := self._withdrawals.get(id):
            stored(await self.withdraw(id, withdrawal))

    async def store_withdrawals(self, channel: str) -> None:
        def left() -> list[str]:
            requests = filter(None, map(self._ledger.peek, self._withdrawals))
            return [each.id for each in requests if each.status == "pending" and each.channel == channel]

        while ids := left():
            await asyncio.gather(*map(self.store_withdrawal, ids))

    def _forget_withdrawal(self, id: str) -> None:
        self._withdrawals.pop(id, None)
        self._ledger.stop_hiding(id)


def stored(closed: Request | None) -> Request:
    if closed is None:
        raise StoreError("The request is withdrawn, but the database has yet to record that.")
    return closed
