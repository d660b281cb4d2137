"""The gate: what askers and answerers call, with the one `decide`."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from operator import attrgetter
from typing import Any, Unpack

from sayso.gate import schedule
from sayso.gate.admission import Admission
from sayso.gate.asking import Ask, Asker, Options, make_ask
from sayso.gate.clock import LONGEST_S, SHORTEST_S, describe_duration
from sayso.gate.codes import Mint
from sayso.gate.errors import Refused, Unavailable, UnknownRequest
from sayso.gate.filing import Filing
from sayso.gate.ledger import Ledger
from sayso.gate.placing import Placing
from sayso.gate.policy import holds, votes
from sayso.gate.policy.people import Directory
from sayso.gate.request import Act, Decision, Hold, OwnerKind, Request, Result, Verdict, Via, Vote
from sayso.gate.results import Results
from sayso.gate.routes import Routes
from sayso.gate.rulebook import Rulebook
from sayso.gate.store import Store
from sayso.gate.teardown import Teardown, close_after_crash, stored
from sayso.gate.timekeeper import Timekeeper
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Owner, Waiters, wake
from sayso.gate.waits import Waits

WITHDRAWN = "The asker withdrew the request."
_ALWAYS = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Statistics:
    unfinished: int
    waiters: int
    routes: int
    timers: int


class Gate(Asker):
    def __init__(self, store: Store, directory: Directory | None = None) -> None:
        ledger = self._ledger = Ledger(store, self._changed)
        self._store, self._mint, self._routes, self._waiters = store, Mint(), Routes(), Waiters()
        self.directory = directory or Directory()
        self.rules = Rulebook(store)
        self.teardown: Teardown = Teardown(ledger, self._routes, self._waiters, lambda id: self.time.reschedule(id))
        self.time = Timekeeper(ledger, self._waiters, self.teardown)
        self.waits = Waits(store, ledger, self._waiters, self.teardown, self.time)
        self.placing = Placing(ledger, self._routes)
        self.results = Results(ledger)
        self._admission = Admission(self.directory, self.rules, ledger, self._mint)
        self._filing = Filing(store, ledger, self._mint, self._waiters, self.teardown, self._approve_by_rule)

    async def load(self) -> None:
        """Read the rules and the unfinished requests, and rebuild the routes."""
        await self.rules.load()
        await self._ledger.load()
        if self._ledger.unfinished:
            self._mint.follow(max(self._ledger.unfinished))

    async def recover(self) -> list[Request]:
        """End, and return, the requests that died with the last process."""
        dead = [each for each in self.unfinished() if each.owner == "wait" or each.run == "started"]
        return await asyncio.gather(*(self._ledger.change(request.id, close_after_crash) for request in dead))

    async def close(self) -> None:
        """Tear down in-process waits. Everything else stays for the next start."""
        await self.waits.close()
        await self.time.stop()
        await self.teardown.close()
        await self.results.close()

    def _changed(self, before: Request | None, request: Request) -> None:
        """Bring routes, waiters and timers into line with a committed row."""
        if before:
            self._routes.remove(before)
        if not request.unstarted:
            wake(self._waiters.take(request.id), request)
        elif request.id not in self.teardown.unrecorded:
            self._routes.add(request)
            self.waits.offer(request)
        if request.state not in ("pending", "approved", "started"):  # nothing is left to withdraw
            self.teardown.unrecorded.pop(request.id, None)
        self.time.changed(before, request)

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
            withdrawn = self.teardown.unrecorded
            return [each for each in self.unfinished() if each.status == "pending" and each.id not in withdrawn]
        ids = self._routes.find(channel=channel, thread=thread, meeting=meeting)
        return [self._ledger.unfinished[id] for id in sorted(ids)]

    def has_pending(self, *, channel: str, thread: str | None = None) -> bool:
        return bool(self._routes.find(channel=channel, thread=thread))

    def unstarted(self, *, channel: str, thread: str | None = None) -> list[Request]:
        """What a no or a `stop` here can still reach, oldest first: cards here, and actions that were queued here."""
        ids = self._routes.find(channel=channel, thread=thread) | self._routes.stoppable(channel, thread)
        return [self._ledger.unfinished[id] for id in sorted(ids)]

    def has_unstarted(self, *, channel: str) -> bool:
        return bool(self._routes.find(channel=channel) or self._routes.stoppable(channel, None))

    def unfinished(self) -> list[Request]:
        """Requests that are pending, uncollected or running here, oldest first."""
        return sorted(self._ledger.unfinished.values(), key=attrgetter("id"))

    def statistics(self) -> Statistics:
        return Statistics(len(self._ledger.unfinished), len(self._waiters), len(self._routes), len(self.time.deadlines))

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
        filed = await self._filing.file(request, problem)
        return filed, filed.id == request.id

    async def wait(self, id: str) -> Decision:
        """Wait for the decision and collect it. Leaving this wait, in any way, withdraws the request."""
        return await self.waits.guarded(id, Owner())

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
        """Submit and wait under one guard. A `kept` request outlives a shutdown or a crash, to be waited on again."""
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
        return await self.waits.guarded(request.id, turn or Owner(), partial(self._filing.file, request, problem))

    _ask = park

    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        await self.results.report(id, ok, detail)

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
        return stored(await self.teardown.depart(id, reason, holder, announce=announce, act=act))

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
    ) -> Result:
        """Count a person's answer, given `at` that time. A question's `answer` comes with a yes.

        A no also stops an approved action that has yet to start. A yes may carry a `note`.
        `refusal` is the caller's own reason to refuse the answer, to be audited like any other.
        After the result `held`, show the person the request's `holds`: their next yes counts. A caller for whom that
        takes time passes `shown_at`, when it last showed this person anything.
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
        vote = Vote(by, verdict, at or self.time.now_for(id), via, message, note if verdict == "yes" else None)
        standing = await self.directory.standing(by, request)

        def step(draft: Draft) -> Result:
            waits_to_start = draft.request.state == "approved" and (verdict == "no" or draft.request.holds)
            if not (waits_to_start or self._open_at(draft, vote.at)):
                return "duplicate"
            result = votes.count(
                draft, vote, standing, reason=reason, answer=answer, refusal=refusal, shown_at=shown_at
            )
            if result == "ok":
                self.waits.hand_over(draft)
            return result

        return await self._ledger.change(id, step)

    async def hold(self, id: str, hold: Hold) -> Result:
        """Put an action that has yet to start on hold, for someone who may deny it."""
        standing = await self.directory.standing(hold.by, await self._ledger.get(id))

        def step(draft: Draft) -> Result:
            request = draft.request
            if request.question is not None or not (request.state == "approved" or self._open_at(draft, hold.at)):
                return "duplicate"
            if standing.why_cannot_vote(request, "no", hold.at):
                return "forbidden"
            return "ok" if holds.place(draft, hold, standing.person) else "duplicate"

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
            standing = await self.directory.standing(by, await self._ledger.get(id))
        except UnknownRequest:
            return "unknown"

        def step(draft: Draft) -> Result:
            request, act = draft.request, Act(by, at or self.time.now_for(id), via, message)
            if not self._open_at(draft, act.at) or request.expires_at is None:
                return "duplicate"
            if objection := standing.why_not_an_approver(request, act.at):
                draft.log("refused").credit(act).detail = f"extend: {objection}"
                return "forbidden"
            return "ok" if schedule.extend(draft, seconds, act, self.time.now_for(id)) else "duplicate"

        return await self._ledger.change(id, step)

    async def apply_rule(self, id: str) -> None:
        """Auto-approve a queued action, if its terms allow it and nothing earlier waits for a person."""

        def step(draft: Draft) -> None:
            if self._open_at(draft, draft.now):
                self._approve_by_rule(draft)

        await self._ledger.change(id, step)

    def _approve_by_rule(self, draft: Draft) -> None:
        request = draft.request
        if not request.terms.auto or request.holds:
            return
        here = self.pending(channel=request.channel, thread=request.thread) if request.thread else []
        if not any(other.id < request.id and "queue" in (other.owner, request.owner) for other in here):
            draft.close("rule", "Approved by an admin's auto-approve rule.")
            self.waits.hand_over(draft)

    def _open_at(self, draft: Draft, at: datetime) -> bool:
        """Whether something done `at` that time can still change the request."""
        request = draft.request
        if request.status != "pending":
            return False
        if withdrawal := self.teardown.unrecorded.get(request.id):
            withdrawal.apply(draft)
            return False
        if not request.overdue(at):
            return True
        if self.time.last_look is None:  # otherwise an answer from before the deadline may be yet to come
            schedule.expire(draft, thread_read=True)
        return False
