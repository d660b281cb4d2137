"""The only way in to the gate. It has the one `decide`."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Unpack

from sayso.gate import progress, schedule
from sayso.gate.admission import Admission
from sayso.gate.answers import Answers
from sayso.gate.asking import FRESH_S, MAX_TEXT, Ask, Asker, Options, make_ask
from sayso.gate.clock import LONGEST_S, SHORTEST_S, describe_duration
from sayso.gate.errors import Refused, StoreError, Unavailable, UnknownRequest
from sayso.gate.ledger import Ledger
from sayso.gate.owner import Owner
from sayso.gate.policy import holds, votes
from sayso.gate.policy.people import Directory, Permissions
from sayso.gate.policy.rulebook import Rulebook
from sayso.gate.request import Act, Decision, Hold, OwnerKind, Request, Result, Verdict, Via, Vote
from sayso.gate.store import Store
from sayso.gate.tasks import Tasks, retry
from sayso.gate.timers import Timers
from sayso.gate.transitions import Draft
from sayso.gate.waits import Waits, stored
from sayso.gate.withdrawal import Withdrawal, close_after_crash

log = logging.getLogger("sayso")

WITHDRAWN = "The asker withdrew the request."
_ALWAYS = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Statistics:
    unfinished: int
    waiters: int
    routes: int
    timers: int


class Gate(Asker):
    """Keeps requests, counts answers and grants each approval once. Get one from `open_gate` or `bot.gate`."""

    def __init__(self, store: Store, directory: Directory, answers: Answers) -> None:
        self.directory, self.rules = directory, Rulebook(store)
        self._store, self._answers = store, answers
        self._ledger = Ledger(store, self._on_change)
        self._timers = Timers(store, answers, self._on_due)
        self._waits = Waits(store, self._ledger, self._timers, answers)
        self._admission = Admission(directory, self.rules, store, self._ledger, self._waits)
        self._reports = Tasks()

    # Starting and stopping

    async def load(self) -> None:
        """Read the rules and the unfinished requests."""
        await self.rules.load()
        await self._ledger.load()
        for newest in self.unfinished()[-1:]:
            self._admission.continue_after(newest.id)

    async def recover(self) -> list[Request]:
        """End, and return, the requests that died with the last process."""
        dead = [each for each in self.unfinished() if each.owner == "wait" or each.run == "started"]
        return await asyncio.gather(*(self._ledger.change(request.id, close_after_crash) for request in dead))

    def start_timers(self) -> None:
        """Until this is called, nothing expires."""
        self._timers.start(self.unfinished())

    async def stop_timers(self) -> None:
        await self._timers.stop()

    async def close(self) -> None:
        """Withdraw the requests that this process waits for. Everything else stays for the next start."""
        await self._timers.stop()
        await self._waits.close()
        await self._reports.close(grace_s=10)

    def _on_change(self, before: Request | None, request: Request) -> None:
        self._waits.on_change(request)
        if before and before.status != request.status and request.unfinished:
            self._timers.restart_clock(request.id)
        if not self._waits.is_withdrawn(request.id):  # its timer is then set for another try at storing that
            self._timers.schedule(request.id, request if request.unfinished else None)

    # Looking

    async def get(self, id: str) -> Request:
        """The request with this id, however old. Raises `UnknownRequest`."""
        return await self._ledger.get(id)

    def peek(self, id: str) -> Request | None:
        """The request, if it is unfinished."""
        return self._ledger.peek(id)

    def pending(
        self, *, thread: str | None = None, meeting: str | None = None, channel: str | None = None
    ) -> list[Request]:
        """The requests that wait for an answer, oldest first: a meeting's, a thread's, a channel's, or all."""
        return self._ledger.pending(channel=channel, thread=thread, meeting=meeting)

    def unstarted(self, *, channel: str, thread: str | None = None) -> list[Request]:
        """What a no or a `stop` here can still reach, oldest first: cards here, and what turns here asked elsewhere."""
        return self._ledger.unstarted(channel, thread)

    def has_unstarted(self, *, channel: str) -> bool:
        return self._ledger.has_unstarted(channel)

    def unfinished(self) -> list[Request]:
        """The requests that are pending, uncollected or running in this process, oldest first."""
        return self._ledger.unfinished()

    def statistics(self) -> Statistics:
        return Statistics(len(self._ledger), len(self._waits), self._ledger.route_count, len(self._timers))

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
        request, problem = await self._admission.prepare(
            ask, owner, client=client, from_turn=queued, reports=queued, origin=origin, steered_by=steered_by
        )
        filed = await self._admission.store(request, problem)
        return filed, filed.id == request.id

    async def wait(self, id: str, owner: Owner | None = None) -> Decision:
        """Wait for the decision and collect it. Leaving this wait, in any way, withdraws the request."""
        return await self._waits.wait(id, owner or Owner())

    async def park(
        self,
        ask: Ask,
        *,
        turn: Owner | None = None,
        reports: bool = False,
        kept: bool = False,
        origin: tuple[str, str] | None = None,
        steered_by: tuple[str, ...] = (),
    ) -> Decision:
        """Store a request and wait for it. A `kept` one outlives a shutdown or a crash, to be waited for again."""
        try:
            request, problem = await self._admission.prepare(
                ask,
                "kept" if kept else "wait",
                from_turn=turn is not None,
                reports=reports,
                origin=origin,
                steered_by=steered_by,
            )
        except Unavailable as error:
            return Decision.failure(str(error))
        del ask  # or a second copy of the arguments is held for the whole wait
        return await self._waits.wait(request.id, turn or Owner(), partial(self._admission.store, request, problem))

    _ask = park

    async def poll(self, id: str, holder: str, seconds: float, fresh_s: float = FRESH_S) -> Request:
        """Renew the lease, wait up to `seconds`, and collect an approval. Leaving changes nothing.

        The caller may act only if the result is `granted_to(holder)`, and polls again while it is `unstarted`.
        An approval that comes over `fresh_s` into a poll is left for the next poll to collect. The caller may have
        been suspended by then, and a no must still be able to stop it.
        """
        return await self._waits.poll(id, holder, seconds, fresh_s)

    async def wait_until_caught_up(self, request: Request) -> bool:
        """Wait until everything that was said about it has acted. If that cannot be read, cancel it and give False."""
        return await self._waits.wait_until_caught_up(request)

    def set_paused(self, owner: Owner, paused: bool) -> None:
        """While an owner is paused, its approvals wait uncollected, where a no can still stop them."""
        self._waits.set_paused(owner, paused)

    # Leaving

    def leave(self, owner: Owner, reason: str, act: Act | None = None) -> None:
        """The owner has gone: its requests are withdrawn, and it can ask nothing more."""
        self._waits.leave(owner, reason, act)

    def suspend(self, owner: Owner, reason: str) -> None:
        """As `leave`, but the owner's kept requests stay as they are, for the next start."""
        self._waits.suspend(owner, reason)

    async def hand_back(self, id: str, reason: str, act: Act | None = None) -> None:
        """An asker in this process was granted the approval, and will not act on it."""
        await self._waits.withdraw(id, Withdrawal(reason, act, any_holder=True))

    async def store_withdrawals(self, channel: str) -> None:
        """Make sure that the database shows every withdrawal in this channel. Raises `StoreError`."""
        await self._waits.store_withdrawals(channel)

    async def cancel(
        self,
        id: str,
        reason: str = WITHDRAWN,
        *,
        holder: str | None = None,
        announce: bool = False,
        act: Act | None = None,
    ) -> Request:
        """Deny a pending request as cancelled, or let its approval go unused.

        A `holder` withdraws only itself while others wait on the same key. If it collected the approval, and has
        not acted on it, it hands it back.
        `act` is a person's `stop`, for the audit trail.
        """
        await self._ledger.get(id)
        return stored(await self._waits.depart(id, reason, holder, announce=announce, act=act))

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
        note: str | None = None,
        refusal: str | None = None,
        shown_at: datetime | None = _ALWAYS,
        permissions: Permissions | None = None,
    ) -> Result:
        """Count a person's answer, given `at` that time. A question's `answer` comes with a yes.

        A no also stops an approved action that has yet to start. A yes may carry a `note`.
        `refusal` is the caller's own reason to refuse the answer, to be audited like any other.
        After the result `held`, show the person the request's `holds`: their next yes counts. A caller for whom that
        takes time passes `shown_at`, when it last showed this person anything.
        `permissions` saves a look-up, if the caller has just had them from `directory`.
        """
        if verdict not in ("yes", "no"):
            raise Refused(f"A verdict is 'yes' or 'no', not {verdict!r}.")
        votes.check(at, by=by, via=via, reason=reason, answer=answer, note=note, message=message)
        try:
            request = await self._ledger.get(id)
        except UnknownRequest:
            return "unknown"
        if not (request.unstarted if verdict == "no" else request.takes_a_yes):
            return "duplicate"
        answer = votes.fitting_answer(request, verdict, answer)
        vote = Vote(by, verdict, at or self._timers.now_for(id), via, message, note if verdict == "yes" else None)
        permissions = permissions or await self.directory.permissions(by, request)

        def step(draft: Draft) -> Result:
            waits_to_start = draft.request.state == "approved" and (verdict == "no" or draft.request.holds)
            if not (waits_to_start or self._is_open_at(draft, vote.at)):
                return "duplicate"
            result = votes.count(
                draft, vote, permissions, reason=reason, answer=answer, refusal=refusal, shown_at=shown_at
            )
            if result == "ok":
                self._waits.collect_at_once(draft)
            return result

        return await self._ledger.change(id, step)

    async def hold(self, id: str, hold: Hold, permissions: Permissions) -> Result:
        """Put an action that has yet to start on hold, for someone who may deny it."""

        def step(draft: Draft) -> Result:
            request = draft.request
            if request.question is not None or not (request.state == "approved" or self._is_open_at(draft, hold.at)):
                return "duplicate"
            if permissions.why_cannot_vote(request, "no", hold.at):
                return "forbidden"
            return "ok" if holds.place(draft, hold, permissions.person) else "duplicate"

        return await self._ledger.change(id, step)

    async def lift(self, id: str, act: Act, *, message: str | None = None) -> bool:
        """Lift the hold that this `message` placed or, with none, every hold that this person placed before."""
        if message is not None:
            return await self._ledger.change(
                id, lambda draft: holds.lift(draft, act, lambda each: each.message == message)
            )
        person = await self.directory.person(act.by)
        return await self._ledger.change(id, lambda draft: holds.lift_own(draft, act, person))

    async def explain(self, id: str, act: Act, reason: str) -> bool:
        """Add a reason to this person's own denial by button or reaction."""
        person = await self.directory.person(act.by)
        return await self._ledger.change(id, lambda draft: votes.explain(draft, act, person, reason))

    async def withdraw(self, id: str, *, by: str, message: str) -> bool:
        """Take back the vote that this message cast, while the request is pending."""
        voter = await self.directory.voter_id(by, await self._ledger.get(id))
        source = message.replace(by, voter)  # a reaction's source holds the id too
        return await self._ledger.change(id, lambda draft: votes.withdraw(draft, voter, source))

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
            permissions = await self.directory.permissions(by, await self._ledger.get(id))
        except UnknownRequest:
            return "unknown"

        def step(draft: Draft) -> Result:
            request, act = draft.request, Act(by, at or self._timers.now_for(id), via, message)
            if not self._is_open_at(draft, act.at) or request.expires_at is None:
                return "duplicate"
            if why := permissions.why_not_an_approver(request, act.at):
                draft.log("refused").credit(act).detail = f"extend: {why}"
                return "forbidden"
            return "ok" if schedule.extend(draft, seconds, act, self._timers.now_for(id)) else "duplicate"

        return await self._ledger.change(id, step)

    async def apply_rule(self, id: str) -> None:
        """Auto-approve a queued action, if its terms allow it and nothing earlier waits for a person."""

        def step(draft: Draft) -> None:
            if self._is_open_at(draft, draft.now):
                self._admission.approve_by_rule(draft)

        await self._ledger.change(id, step)

    def _is_open_at(self, draft: Draft, at: datetime) -> bool:
        """Whether something done `at` that time can still change a pending request."""
        if draft.request.status != "pending" or self._waits.apply_withdrawal(draft):
            return False
        if not draft.request.overdue(at):
            return True
        if not self._answers.may_lag:  # otherwise an answer from before the deadline may still be on its way
            schedule.expire(draft, thread_read=True)
        return False

    # Results

    async def finish(self, id: str, ok: bool | None, detail: str = "", holder: str | None = None) -> Request:
        """Record a collected action's result. Only the first report counts, and none from another `holder`."""
        detail = detail[:MAX_TEXT].encode(errors="replace").decode()
        return await self._ledger.change(id, lambda draft: progress.finish(draft, ok, detail, holder))

    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        """`finish`, but a database fault is retried in the background: raising it would invite a second run."""
        tried = asyncio.Event()

        def on_failure(error: Exception) -> None:
            log.error("The result of request %s is waiting for the database: %s", id, error)
            tried.set()

        # In a task of its own, so that the result is stored even if the caller is cancelled here.
        storing = self._reports.spawn(retry(partial(self.finish, id, ok, detail), longest_s=30, on_failure=on_failure))
        storing.add_done_callback(lambda _: tried.set())
        await tried.wait()
        if storing.done():
            storing.result()

    # Where it can be answered

    async def card_posted(self, id: str, *, channel: str, thread: str, card: str, drawn: int | None) -> None:
        """Route the request by where its card is. `drawn` is the version that it shows, or None if that is unknown."""
        await self._ledger.change(id, lambda draft: progress.place(draft, channel, thread, card, drawn))

    async def undeliverable(self, id: str, reason: str) -> None:
        """Deny a pending request whose card cannot be shown."""
        await self._ledger.change(id, lambda draft: progress.fail_delivery(draft, reason))

    async def end_meeting(self, meeting: str, at: datetime | None = None) -> None:
        """Take no more speech for this meeting's requests. They can still be answered in their threads."""
        step = partial(progress.end_meeting, at=at)
        await asyncio.gather(*(self._ledger.change(each.id, step) for each in self.pending(meeting=meeting)))

    # Time

    async def expire(self, id: str, *, thread_read: bool, at: datetime | None = None) -> None:
        """Close the request if its deadline had passed `at` that time."""

        def step(draft: Draft) -> None:
            if draft.request.status == "pending" and draft.request.overdue(at or self._timers.now_for(id)):
                schedule.expire(draft, thread_read=thread_read)

        await self._ledger.change(id, step)

    async def _on_due(self, id: str, noticed: float) -> None:
        try:
            await self._waits.store_withdrawal(id)
            if request := self.peek(id):
                await self._attend_to(request, noticed)
        except Exception as error:
            log.error("A deadline of request %s failed: %s", id, error, exc_info=not isinstance(error, StoreError))
            self._timers.retry_soon(id)
        else:
            if not self._waits.is_withdrawn(id):
                self._timers.schedule(id, self.peek(id))

    async def _attend_to(self, request: Request, noticed: float) -> None:
        id, now = request.id, self._timers.now_for(request.id)
        if self._timers.lease_has_ended(request):
            if not self._waits.is_waited_for(id):
                await self._waits.withdraw(id, Withdrawal("The asker stopped renewing its lease."))
                return
            self._timers.renew(request)  # its asker is in a poll, so it is the clock that has jumped
        if request.status != "pending" or not request.overdue(now):
            await self._ledger.change(id, lambda draft: schedule.advance(draft, now))
            return
        read = await self._answers.read_before_expiry(request, noticed)
        if request.card is None and (placed := self.peek(id)) and placed.card:  # its card has turned up meanwhile
            read = await self._answers.read_before_expiry(placed, noticed)
        await self.expire(id, thread_read=read)
