"""The gate: one way in, one `decide`, one collection and one teardown."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, Unpack

from msgspec.structs import replace

from sayso.gate import schedule, votes
from sayso.gate.admission import Admission, identity
from sayso.gate.asking import Ask, Asker, Options, make_ask
from sayso.gate.durations import LONGEST_S, SHORTEST_S, describe_duration
from sayso.gate.errors import Conflict, KeyInUse, Refused, StoreError, Unavailable, UnknownRequest
from sayso.gate.ledger import Ledger
from sayso.gate.people import Directory
from sayso.gate.request import Act, Decision, OwnerKind, Request, Result, Verdict, Via, Vote
from sayso.gate.results import Results
from sayso.gate.routes import Routes
from sayso.gate.rulebook import Rulebook
from sayso.gate.store import Store
from sayso.gate.teardown import Holder, Teardown, abandon, bury
from sayso.gate.timekeeper import LastLook, Timekeeper
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Owner, Waiter, Waiters, wake

_BY_RULE = "Approved by an admin's auto-approve rule."


@dataclass(frozen=True, slots=True)
class Statistics:
    unfinished: int
    waiters: int
    routes: int
    timers: int


class Gate(Asker):
    def __init__(self, store: Store, directory: Directory | None = None) -> None:
        self.directory = directory or Directory()
        self.rules = Rulebook(store)
        self._store = store
        self._ledger = Ledger(store, self._changed)
        self._routes = Routes()
        self._waiters = Waiters()
        self._teardown: Teardown = Teardown(
            self._ledger,
            self._routes,
            self._waiters,
            retry_later=lambda id: self._time.retry_later(id),
            recorded=lambda id: self._time.reschedule(id),
        )
        self._abandoned = self._teardown.unrecorded
        self._time = Timekeeper(self._ledger, self._waiters, self._teardown)
        self._admission = Admission(self.directory, self.rules, self._ledger)
        self._results = Results(self._ledger)
        self.finish = self._results.finish
        self._closing = False

    # Starting and stopping

    async def load(self) -> None:
        """Read the rules and the unfinished requests, and rebuild the routes."""
        await self.rules.load()
        await self._ledger.load()

    async def recover(self) -> list[Request]:
        """End, and return, the requests that died with the last process."""

        dead = [each for each in self.unfinished() if each.owner == "wait" or each.run == "started"]
        return await asyncio.gather(*(self._ledger.change(request.id, bury) for request in dead))

    def start(self, last_look: LastLook | None = None, store_is_down: Callable[[], bool] | None = None) -> None:
        """Let deadlines pass."""
        self._time.start(last_look, store_is_down)

    async def pause_deadlines(self) -> None:
        await self._time.deadlines.close()

    async def close(self) -> None:
        """Tear down in-process waits. Everything else stays for the next start."""
        self._closing = True
        await self._time.deadlines.close()
        for id, waiters in self._waiters:
            if any(waiter.guarded for waiter in waiters):
                self._teardown(id, "Sayso shut down while this was waiting.", announce=True)
            else:
                wake(self._waiters.take(id), None)
        await self._teardown.close()
        await self._results.close()

    # Looking

    async def get(self, id: str) -> Request:
        """Raises `UnknownRequest`."""
        return await self._ledger.get(id)

    def peek(self, id: str) -> Request | None:
        """The request, if it is unfinished."""
        return self._ledger.unfinished.get(id)

    def pending(
        self, *, thread: str | None = None, meeting: str | None = None, channel: str | None = None
    ) -> list[Request]:
        """Live requests, oldest first: a meeting's, a thread's, a channel's, or all."""
        if thread is None and meeting is None and channel is None:
            return [each for each in self.unfinished() if each.status == "pending" and each.id not in self._abandoned]
        ids = self._routes.find(channel=channel, thread=thread, meeting=meeting)
        return [self._ledger.unfinished[id] for id in sorted(ids)]

    def has_pending(self, *, channel: str, thread: str | None = None) -> bool:
        return bool(self._routes.find(channel=channel, thread=thread, meeting=None))

    def unfinished(self) -> list[Request]:
        """Requests that are pending, uncollected or running here, oldest first."""
        return sorted(self._ledger.unfinished.values(), key=attrgetter("id"))

    def statistics(self) -> Statistics:
        return Statistics(
            len(self._ledger.unfinished), len(self._waiters), len(self._routes), len(self._time.deadlines)
        )

    # Asking

    async def submit(self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> Request:
        """Store a request that nobody owns until someone calls `wait`."""
        request, _ = await self.file(make_ask(options, tool=tool, args=args))
        return request

    async def file(
        self,
        ask: Ask,
        *,
        client: str | None = None,
        queued: bool = False,
        origin: tuple[str, str] | None = None,
        steered_by: tuple[str, ...] = (),
    ) -> tuple[Request, bool]:
        """Store a request without waiting. Also says whether it is new, or was found by its key."""
        owner: OwnerKind = "queue" if queued else "lease" if ask.lease_s else "nobody"
        prepared, problem = await self._admission.prepare(
            ask, owner, client=client, from_turn=queued, reports=queued, steered_by=steered_by
        )
        stored = await self._insert(replace(prepared, origin=origin) if origin else prepared, problem)
        return stored, stored.id == prepared.id

    async def wait(self, id: str) -> Decision:
        """Wait for the decision and collect it. Leaving this wait, in any way, withdraws the request."""
        return await self._guarded(id, Owner())

    async def rejoin(self, id: str, owner: Owner) -> Decision:
        """`wait`, as one of this owner's waits."""
        return await self._guarded(id, owner)

    def _ask(self, ask: Ask, *, reports: bool = False) -> Coroutine[Any, Any, Decision]:
        return self.park(ask, reports=reports)

    async def park(
        self,
        ask: Ask,
        *,
        turn: Owner | None = None,
        reports: bool = False,
        kept: bool = False,
        steered_by: tuple[str, ...] = (),
    ) -> Decision:
        """Submit and wait under one guard. A `kept` request outlives `suspend` and a crash, for `rejoin`."""
        try:
            request, problem = await self._admission.prepare(
                ask, "kept" if kept else "wait", from_turn=turn is not None, reports=reports, steered_by=steered_by
            )
        except Unavailable as error:
            return Decision.failure(str(error))
        del ask  # or a second copy of the arguments is held for the whole wait
        return await self._guarded(request.id, turn or Owner(), request, problem)

    async def _guarded(self, id: str, owner: Owner, new: Request | None = None, problem: str | None = None) -> Decision:
        if owner.gone or self._closing:
            return Decision.failure(owner.gone or "Sayso is shutting down.", cause="cancelled")
        waiter = self._waiters.add(id, secrets.token_hex(8), guarded=True)
        owner.requests.append(id)
        try:
            request: Request | None = await (self._insert(new, problem) if new else self._ledger.get(id))
            if request and request.id != id:  # its key already stood for a request
                self._waiters.remove(id, waiter)
                return await self._guarded(request.id, owner)
            if request and request.status == "pending":
                request = await waiter.woken
            request = await self._collect(request, waiter)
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

    async def _insert(self, request: Request, problem: str | None) -> Request:
        for attempt in range(12):
            # The key is looked up only after a conflict, which is rare, and reads are dear.
            if attempt and request.key and (same := await self._store.request_with_key(request.client, request.key)):
                same = await self._ledger.get(same.id)
                if same.id in self._abandoned:  # its asker has gone, which is about to free the key
                    same = await self.cancel(same.id)
                if not same.holds_key:
                    continue
                if identity(same) != identity(request):
                    raise KeyInUse(f"The key {request.key!r} already stands for another action, or for other terms.")
                return same
            if attempt:  # an await has passed, during which its owner may have gone
                if request.owner in ("wait", "kept") and self._waiters.at_hand(request.id) is None:
                    raise Unavailable("The request was withdrawn before it was stored.")
            draft = Draft(request, request.created_at, new=True)
            asked = draft.log("asked")
            asked.by, asked.via, asked.detail = (
                request.requester,
                request.client,
                request.summary or request.question,
            )
            if problem:
                draft.close("undeliverable", problem)
            elif request.owner != "queue":
                self._approve_by_rule(draft)
            try:
                await self._ledger.commit(draft)
            except Conflict:
                request = replace(request, code=self._admission.mint.code(long=attempt >= 2))
            else:
                return draft.request
        raise StoreError("No unused code could be found for this thread.")

    # Deciding

    async def decide(
        self,
        id: str,
        verdict: Verdict,
        *,
        by: str,
        reason: str | None = None,
        answer: str | None = None,
        via: Via = "relay",
        at: datetime | None = None,
        message: str | None = None,
        objection: str | None = None,
    ) -> Result:
        """Count a person's answer, given `at` that time. A question's `answer` comes with a yes.

        `objection` is the caller's own reason to refuse the answer, to be audited like any other.
        """
        if verdict not in ("yes", "no"):
            raise Refused(f"A verdict is 'yes' or 'no', not {verdict!r}.")
        votes.check(at, by=by, via=via, reason=reason, answer=answer, message=message)
        try:
            request = await self._ledger.get(id)
        except UnknownRequest:
            return "unknown"
        if request.status != "pending":
            return "duplicate"
        if request.question is None and answer is not None:
            raise Refused("This request needs a yes or a no, not an answer.")
        if request.question is not None and verdict == "yes":
            if (answer := votes.pick_choice(request, answer or "")) is None:
                raise Refused(f"This question needs an answer: {', '.join(request.choices) or 'any text'}.")
        vote = Vote(by, verdict, at or self._time.now_for(id), via, message)
        standing = await self.directory.standing(by, request)

        def step(draft: Draft) -> Result:
            if not self._open_at(draft, vote.at):
                return "duplicate"
            if objection:
                votes.refuse(draft, vote, objection)
                return "forbidden"
            result = votes.count(draft, vote, standing, reason=reason, answer=answer)
            self._hand_over(draft, self._waiters.at_hand(id))
            return result

        return await self._ledger.change(id, step)

    async def withdraw(self, id: str, *, by: str, message: str) -> bool:
        """Take back the vote that this message cast, while the request is pending."""
        return await self._ledger.change(id, lambda draft: votes.withdraw(draft, by, message))

    async def extend(
        self,
        id: str,
        seconds: float,
        *,
        by: str,
        via: Via = "relay",
        at: datetime | None = None,
        message: str | None = None,
    ) -> Result:
        """Move the deadline later, to at most 30 days from now."""
        if not SHORTEST_S <= seconds <= LONGEST_S:
            raise Refused(f"An extension is from 1 second to {describe_duration(LONGEST_S)}.")
        votes.check(at, by=by, via=via, message=message)
        try:
            standing = await self.directory.standing(by, await self._ledger.get(id))
        except UnknownRequest:
            return "unknown"

        def step(draft: Draft) -> Result:
            request, act = draft.request, Act(by, at or self._time.now_for(id), via, message)
            if not self._open_at(draft, act.at) or request.expires_at is None:
                return "duplicate"
            if objection := standing.against_approver(request, act.at):
                draft.log("refused").credit(act).detail = f"extend: {objection}"
                return "forbidden"
            schedule.extend(draft, seconds, act, self._time.now_for(id))
            return "ok"

        return await self._ledger.change(id, step)

    async def apply_rule(self, id: str) -> None:
        """Auto-approve a queued action, if its terms allow it and nothing earlier waits for a person."""

        def step(draft: Draft) -> None:
            if self._open_at(draft, draft.now):
                self._approve_by_rule(draft)

        await self._ledger.change(id, step)

    def _approve_by_rule(self, draft: Draft) -> None:
        request = draft.request
        if not request.terms.auto:
            return
        here = self.pending(channel=request.channel, thread=request.thread) if request.thread else []
        if not any(other.id < request.id and "queue" in (other.owner, request.owner) for other in here):
            draft.close("rule", _BY_RULE)
            self._hand_over(draft, self._waiters.at_hand(request.id))

    def _open_at(self, draft: Draft, at: datetime) -> bool:
        """Whether something done `at` that time can still change the request."""
        request = draft.request
        if request.status == "pending" and request.id in self._abandoned:
            abandon(draft, self._abandoned[request.id], act=self._teardown.acts.get(request.id))
        elif request.status == "pending" and request.overdue(at) and self._time.last_look is None:
            schedule.expire(draft, thread_read=True)
        return draft.request.status == "pending" and not request.overdue(at)

    # Collecting and reporting

    async def poll(self, id: str, holder: str, seconds: float) -> Request:
        """Renew the lease, wait up to `seconds`, and collect an approval. Leaving changes nothing.

        The caller may act only if the result is `granted_to(holder)`.
        """
        request = await self._ledger.get(id)
        if request.lease_s and request.unfinished:
            self._time.renew(request)
            seconds = min(seconds, request.lease_s / 2)  # so that a live asker is back in time
        waiter = self._waiters.add(id, holder, guarded=False)
        alarm = asyncio.get_running_loop().call_later(0 if self._closing else seconds, wake, [waiter], None)
        try:
            closed = await waiter.woken if request.status == "pending" else request
            return await self._collect(closed, waiter) or await self._ledger.get(id)
        finally:
            alarm.cancel()
            self._waiters.remove(id, waiter)

    async def _collect(self, closed: Request | None, waiter: Waiter) -> Request | None:
        def step(draft: Draft) -> Request:
            schedule.advance(draft, self._time.now_for(draft.request.id))
            self._hand_over(draft, None if waiter.dismissed else waiter.holder)
            return draft.request

        if closed and closed.state == "approved":
            closed = await self._ledger.change(closed.id, step)
        if closed and closed.granted_to(waiter.holder):
            await self._store.confirm()  # a process that was frozen since the commit may have been replaced
        return await waiter.woken if waiter.dismissed else closed

    def _hand_over(self, draft: Draft, holder: str | None) -> None:
        if holder and draft.request.state == "approved" and draft.request.id not in self._abandoned:
            draft.move("collected", holder=holder)

    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        await self._results.report(id, ok, detail)

    # Where the card is

    async def place(self, id: str, *, channel: str, thread: str, card: str, drawn: int | None) -> None:
        """Route the request by where its card landed. `drawn` is the version that the card shows."""

        def step(draft: Draft) -> None:
            if draft.request.card is None:
                stale = drawn != draft.request.version
                event = draft.move("placed", channel=channel, thread=thread, card=card)
                event.message, event.unsent = card, stale
                event.detail = "Found after an uncertain send." if drawn is None else None

        await self._ledger.change(id, step)

    async def undeliverable(self, id: str, reason: str) -> None:
        def step(draft: Draft) -> None:
            if draft.request.status == "pending":
                draft.close("undeliverable", reason)

        await self._ledger.change(id, step)

    async def end_meeting(self, meeting: str, at: datetime | None = None) -> None:
        """Remove the meeting's routes. Its requests stay answerable in their threads."""

        def step(draft: Draft) -> None:
            if draft.request.status == "pending" and draft.request.meeting_ended_at is None:
                draft.move("meeting-ended", meeting_ended_at=at or draft.now)

        await asyncio.gather(*(self._ledger.change(each.id, step) for each in self.pending(meeting=meeting)))

    # Tearing down

    async def cancel(
        self,
        id: str,
        reason: str = "The asker withdrew the request.",
        *,
        holder: str | None = None,
        announce: bool = False,
        act: Act | None = None,
    ) -> Request:
        """Deny a pending request as cancelled, or let its approval go unused.

        A `holder` that collected the approval, and has not acted on it, hands it back.
        `act` is a person's `stop`, for the audit trail.
        """
        await self._ledger.get(id)
        if closed := await self._teardown(id, reason, holder, announce=announce, act=act):
            return closed
        raise StoreError("The request is withdrawn, but the database has yet to record that.")

    async def record_withdrawals(self, channel: str) -> None:
        """Until its row says so, a withdrawn request is neither live nor closed. Raises `StoreError`."""
        while ids := [
            each.id
            for each in map(self.peek, self._abandoned)
            if each and each.status == "pending" and each.channel == channel
        ]:
            await asyncio.gather(*map(self.cancel, ids))

    async def hand_back(self, id: str, reason: str, act: Act | None = None) -> None:
        """Its in-process asker was granted the approval, and has gone without acting on it."""
        await self._teardown(id, reason, Holder.WHOEVER, act=act)

    def leave(self, owner: Owner, reason: str, act: Act | None = None) -> None:
        """The owner has gone: its waits end, and it can ask nothing more."""
        if not owner.gone:
            owner.gone, owner.stopped_by = reason, act
        for id in owner.requests:
            self._teardown(id, reason, act=act)

    def suspend(self, owner: Owner, reason: str) -> None:
        """As `leave`, but its kept requests stay as they are, for the next start."""
        owner.gone = owner.gone or reason
        for id in owner.requests:
            if (request := self.peek(id)) and request.owner == "kept":
                self._teardown.suspend(id, reason)
            else:
                self._teardown(id, reason)

    async def expire(self, id: str, *, thread_read: bool, at: datetime) -> None:
        """Close the request now, since something has come from `at` or after its deadline."""
        await self._time.expire(id, thread_read=thread_read, at=at)

    def _changed(self, before: Request | None, request: Request) -> None:
        """Bring routes, waiters and timers into line with a committed row."""
        if before:
            self._routes.remove(before)
        else:
            self._admission.mint.follow(request.id)
        if request.status != "pending":
            wake(self._waiters.take(request.id), request)
        elif request.id not in self._abandoned:
            self._routes.add(request)
        if not request.unfinished and request.run != "started":  # a teardown may yet hand that back
            self._teardown.forget(request.id)
        if before and before.status != request.status:
            self._time.closed(request.id)
        self._time.reschedule(request.id)
