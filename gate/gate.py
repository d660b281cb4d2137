"""`Gate`: the only entry point to requests. Every answer, from any source, goes through `Gate.decide`."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Unpack

from sayso.gate import progress, reach, schedule
from sayso.gate.admission import Admission
from sayso.gate.answers import Answers
from sayso.gate.approvals import Approvals
from sayso.gate.asking import FRESH_S, MAX_TEXT, Ask, Asker, Options, make_ask
from sayso.gate.clock import LONGEST_S, SHORTEST_S, describe_duration, now
from sayso.gate.editing.editor import Editor
from sayso.gate.errors import Refused, Unavailable, UnknownRequest
from sayso.gate.files import Files, Overflows, named
from sayso.gate.grant_ends import GrantEnds
from sayso.gate.ledger import Ledger
from sayso.gate.live_grants import LiveGrants
from sayso.gate.owner import Owner
from sayso.gate.policy import grants, holds, votes
from sayso.gate.policy.people import Directory, Permissions
from sayso.gate.policy.rulebook import Rulebook
from sayso.gate.request import Act, Decision, EditResult, Hold, OwnerKind, Request, Result, Verdict, Via, Vote
from sayso.gate.results import Results
from sayso.gate.store import Store
from sayso.gate.timeouts import Timeouts
from sayso.gate.timers import Timers
from sayso.gate.transitions import Draft
from sayso.gate.waits import Waits, stored
from sayso.gate.withdrawal import Withdrawal, close_after_crash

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

    def __init__(
        self, store: Store, directory: Directory, answers: Answers, overflows: Overflows = lambda _: False
    ) -> None:
        self.directory, self.rules = directory, Rulebook(store)
        self._store, self._answers = store, answers
        self._ledger = Ledger(store, self._on_change)
        self.files = Files(store, self._ledger, overflows)
        self._timers = Timers(store, answers, lambda id, noticed: self._timeouts.on_due(id, noticed))
        self._grants = LiveGrants()
        self._grant_ends = GrantEnds(directory, self.rules, self._ledger, self._grants)
        self.rules.after_change = self._grant_ends.after_rules_changed
        self._waits = Waits(store, self._ledger, self._timers, self.rules, self._grants, self.files, answers)
        approvals = Approvals(directory, self._ledger, self._grants, answers)
        self._admission = Admission(directory, self.rules, approvals, store, self._ledger, self._waits)
        self._editor = Editor(
            directory, self.rules, self._admission, approvals, self._ledger, self._waits, self.files, self._is_open_at
        )
        self._timeouts = Timeouts(self._ledger, self._timers, self._waits, answers)
        self._results = Results()

    # Starting and stopping

    async def load(self) -> None:
        """Read the rules, the unfinished requests and the live grants."""
        await self.rules.load()
        await self._ledger.load()
        for request in await self._store.with_grants(now()):
            self._grants.on_change(request)
        for newest in self.unfinished()[-1:]:
            self._admission.continue_after(newest.id)

    async def recover(self) -> list[Request]:
        """Close the requests whose asker or action died with the previous process, and return them."""
        dead = [each for each in self.unfinished() if each.owner == "wait" or (each.run and each.reports)]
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
        await self._results.close()

    def _on_change(self, before: Request | None, request: Request) -> None:
        self._grants.on_change(request)
        self._waits.on_change(request)
        if before and before.status != request.status and request.unfinished:
            self._timers.restart_clock(request.id)
        if not self._waits.is_withdrawn(request.id):  # a withdrawn request's timer retries storing the withdrawal
            self._timers.schedule(request.id, request if request.unfinished else None)

    # Looking

    async def get(self, id: str) -> Request:
        """Return the request with this id, whether open or closed. Raises `UnknownRequest`."""
        return await self._ledger.get(id)

    async def attachment(self, id: str, name: str) -> str:
        """Return the text of a request's attachment, with its secrets masked. Raises `UnknownRequest` or `Refused`."""
        request = await self.get(id)
        return (await self.files.read(request, named(request, name))).text.decode()

    def peek(self, id: str) -> Request | None:
        """The request, if it is unfinished."""
        return self._ledger.peek(id)

    def pending(
        self, *, thread: str | None = None, meeting: str | None = None, channel: str | None = None
    ) -> list[Request]:
        """List the requests that wait for an answer, oldest first. Filter by `meeting`, `thread` or `channel`."""
        return self._ledger.pending(channel=channel, thread=thread, meeting=meeting)

    def unstarted(self, *, channel: str, thread: str | None = None) -> list[Request]:
        """The requests that a no or a `stop` here can still stop, oldest first.

        These are the cards here, the copies here, and the cards that turns here posted elsewhere.
        """
        return self._ledger.unstarted(channel, thread)

    def has_unstarted(self, *, channel: str) -> bool:
        return self._ledger.has_unstarted(channel)

    def with_replaced_card(self, channel: str, card: str) -> Request | None:
        """The unstarted request that had this card, or this copy of one, before an edit."""
        request = self._ledger.with_replaced_card(channel, card)
        return request and reach.seen_in(request, channel)

    def unfinished(self) -> list[Request]:
        """The requests that are pending, uncollected or running in this process, oldest first."""
        return self._ledger.unfinished()

    def granting(self, *, channel: str | None = None, thread: str | None = None) -> list[Request]:
        """List the requests whose `grant` is live, oldest first. Filter by `channel`, `thread` or both."""
        return self._grants.within(channel, thread)

    def statistics(self) -> Statistics:
        return Statistics(len(self._ledger), len(self._waits), self._ledger.route_count, len(self._timers))

    # Asking

    async def submit(self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> Request:
        """Store a request and return it, without waiting. It survives a restart. Get its decision with `wait`.

        It takes the same options as `ask`. Raises `Refused` if the input is wrong.
        """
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
        fresh_until = asyncio.get_running_loop().time() + FRESH_S
        prepared = await self._admission.prepare(
            ask, owner, client=client, from_turn=queued, reports=queued, origin=origin, steered_by=steered_by
        )
        id, store = prepared.request.id, self._admission.store(prepared)
        filed = await (self._waits.store_for(id, ask.holder, fresh_until, store) if ask.holder else store)
        if filed.status == "pending" and prepared.ruling.verdict == "deny" and filed.id == id:
            await self.apply_rule(id)  # a denial does not wait for its place in the queue
            filed = await self.get(id)
        return filed, filed.id == id

    async def preview(self, ask: Ask, *, client: str | None = None) -> Request:
        """Return the request that this ask would make now, decided if a rule or a grant would. Nothing is stored."""
        prepared = await self._admission.prepare(
            ask, "nobody", client=client, from_turn=False, reports=False, preview=True
        )
        return self._admission.draft(prepared).request

    async def wait(self, id: str, owner: Owner | None = None) -> Decision:
        """Wait until the request is decided, and return the `Decision`.

        An approval is granted once, so the decision is true for only one caller. Leaving the wait in any way, such as
        by a timeout, cancels the request. Raises `UnknownRequest`.
        """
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
        """Store a request and wait for it. A `kept` request survives a restart, and can be waited for again."""
        try:
            prepared = await self._admission.prepare(
                ask,
                "kept" if kept else "wait",
                from_turn=turn is not None,
                reports=reports,
                origin=origin,
                steered_by=steered_by,
            )
        except Unavailable as error:
            return Decision.failure(str(error))
        del ask  # otherwise a second copy of the arguments stays in memory for the whole wait
        waiting = self._waits.wait(prepared.request.id, turn or Owner(), partial(self._admission.store, prepared))
        del prepared
        return await waiting

    _ask = park

    async def poll(self, id: str, holder: str, seconds: float, fresh_s: float = FRESH_S) -> Request:
        """Renew the lease, wait up to `seconds`, and collect an approval. Leaving a poll does not cancel the request.

        The caller may act only if the result is `granted_to(holder)`, and polls again while it is `unstarted`. If the
        approval comes more than `fresh_s` after the poll began, only the next poll collects it. The caller may have
        been suspended by then, and a no must still be able to stop the action.
        """
        return await self._waits.poll(id, holder, seconds, fresh_s)

    async def renew(self, id: str, holder: str) -> Request:
        """Renew the lease, and collect nothing."""
        self._waits.renew(request := await self._ledger.get(id), holder)
        return request

    async def wait_until_caught_up(self, request: Request) -> bool:
        """Wait until every reply about the request is handled. If they cannot be read, cancel it and return False."""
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
        """Give up an approval that an asker in this process was granted, but will not act on."""
        await self._waits.withdraw(id, Withdrawal(reason, act, any_holder=True))

    async def stop_polling(self, id: str, reason: str, holder: str) -> Request:
        """End this holder's polls, and leave the request open for a later one."""
        return stored(await self._waits.stop_polling(id, reason, holder))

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
        """Cancel a request whose action has not started, and return it.

        A pending request is denied with the cause `cancelled`. An approved one becomes `unused`. Raises
        `UnknownRequest`.

        With a `holder`, only that holder leaves if others wait on the same key. An approval that it has collected is
        handed back. `announce` also posts a message in the thread. `act` is a person's `stop`, for the audit trail.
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
        grant_s: float | None = None,
        code: str | None = None,
        refusal: str | None = None,
        shown_at: datetime | None = _ALWAYS,
        permissions: Permissions | None = None,
    ) -> Result:
        """Count the answer of the person `by`. The caller must have checked who they are.

        A no may have a `reason`, and also stops an approved action that has not started. A yes may have a `note`. To
        answer a question, pass a yes with an `answer`. `at` is when the person answered, by default now.

        A yes with `grant_s` also approves later requests like this one for that many seconds, as far as the rules let
        it. The request's `grant` then says until when.

        Once a request has been edited, a yes needs the `code` of the version that the person saw.

        The result is one of:
        - `ok`: the answer decided the request.
        - `counted`: the yes counts, but the quorum needs more.
        - `duplicate`: the request is closed, or this person has already voted.
        - `forbidden`: this person may not give this answer.
        - `unknown`: no request has this id.
        - `held`: someone has objected. Show this person the request's `holds`, and their next yes counts.
        - `lifted`: the yes only removed this person's own hold.
        - `outdated`: the yes is not for the present version. Show this person the request again.
        - `early`: the yes came before the request's files were in Slack, and does not count.

        The bot also passes these. `refusal` is its own reason to refuse the answer, for the audit trail. `shown_at` is
        when it last showed this person the holds. `permissions` saves a look-up in `directory`.
        """
        if verdict not in ("yes", "no"):
            raise Refused(f"A verdict is 'yes' or 'no', not {verdict!r}.")
        if grant_s is not None and not (verdict == "yes" and SHORTEST_S <= grant_s <= LONGEST_S):
            raise Refused(f"A grant comes with a yes, and lasts from 1 second to {describe_duration(LONGEST_S)}.")
        votes.check(at, by=by, via=via, reason=reason, answer=answer, note=note, message=message, code=code)
        try:
            request = await self._ledger.get(id)
        except UnknownRequest:
            return "unknown"
        if verdict == "no" and via == "relay" and not refusal:
            await self._grant_ends.after_a_no(request, Act(by, at or now(), via, message))
        if not (request.unstarted if verdict == "no" else request.takes_a_yes):
            return "duplicate"
        answer = votes.fitting_answer(request, verdict, answer)
        vote = Vote(by, verdict, at or self._timers.now_for(id), via, message, note if verdict == "yes" else None)
        permissions = permissions or await self.directory.permissions(by, request)

        def step(draft: Draft) -> Result:
            waits_to_start = draft.request.state == "approved" and (verdict == "no" or draft.request.holds)
            if not (waits_to_start or self._is_open_at(draft, vote.at)):
                return "duplicate"
            if verdict == "yes" and not draft.request.is_version(code):
                draft.log("refused").credit(vote).detail = f"yes: it was not for the version {draft.request.code}"
                return "outdated"
            early = self.files.is_too_early(draft.request, vote, permissions.person)
            result = votes.count(
                draft, vote, permissions, reason=reason, answer=answer, refusal=refusal, early=early, shown_at=shown_at
            )
            if result == "ok":
                if grant_s and (longest_s := self._grant_ends.longest_s(draft.request)):
                    grants.give(draft, vote, min(grant_s, longest_s), permissions)
                self._waits.collect_at_once(draft)
            return result

        return await self._ledger.change(id, step)

    async def edit(
        self,
        id: str,
        changes: Mapping[str, Any],
        *,
        by: str,
        code: str | None = None,
        approve: bool = False,
        via: Via = "relay",
        at: datetime | None = None,
        message: str | None = None,
    ) -> EditResult:
        """Change `editable` arguments of a pending request, for the approver `by`. It gets a new code.

        Votes start again, and the rules are applied again. With `approve`, this is also that person's yes, if they may
        give one. `code` and the results are as in `decide`; after `ok`, get the request to see how it stands.
        Raises `Refused`, and changes nothing, if a value is wrong or nobody could approve the result.
        """
        votes.check(at, by=by, via=via, message=message, code=code)
        act = Act(by, at or self._timers.now_for(id), via, message)
        try:
            return await self._editor.edit(
                id, changes, act, code, Vote(by, "yes", act.at, via, message) if approve else None
            )
        except UnknownRequest:
            return "unknown"

    async def hold(self, id: str, hold: Hold, permissions: Permissions) -> Result:
        """Put an action that has not started on hold. Only someone who may deny it can do so."""

        def step(draft: Draft) -> Result:
            request = draft.request
            if request.question is not None or not (request.state == "approved" or self._is_open_at(draft, hold.at)):
                return "duplicate"
            if permissions.why_cannot_vote(request, "no", hold.at):
                return "forbidden"
            return "ok" if holds.place(draft, hold, permissions.person) else "duplicate"

        return await self._ledger.change(id, step)

    async def lift(self, id: str, act: Act, *, message: str | None = None) -> bool:
        """Remove the hold that this `message` placed.

        Without a `message`, remove all of this person's earlier holds.
        """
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
        """Move the deadline `seconds` later, to at most 30 days from now. `by` must be an approver.

        Returns `ok`, `forbidden`, `unknown`, or `duplicate` if the request is closed or its deadline cannot move.
        """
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
        """Let the rules and grants decide a queued action, unless an earlier one waits for a person."""
        await self._admission.apply_rules(id)

    async def revoke(self, id: str, reason: str = "The grant was revoked.", *, act: Act | None = None) -> bool:
        """End the grant that this request's approval gave. False if it has none that is live.

        An action that it has approved, and that has yet to start, never starts. Raises `UnknownRequest`.
        """
        return await self._grant_ends.revoke(id, reason, act)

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

    async def finish(
        self,
        id: str,
        ok: bool | None,
        detail: str = "",
        holder: str | None = None,
        output: str = "",
        client: str | None = None,
    ) -> Request:
        """Record a collected action's result. Only the first counts, and none from another `holder` or `client`."""
        detail = detail[:MAX_TEXT].encode(errors="replace").decode()
        return await self._ledger.change(id, lambda draft: progress.finish(draft, ok, detail, holder, output, client))

    async def bypass(self, id: str, how: str) -> Request:
        """Record that the action ran without an approval, and close the request. A collected one is left as it is."""
        return await self._ledger.change(id, lambda draft: progress.bypass(draft, how))

    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        """Record an approved action's result. `ok=None` means that it was interrupted.

        If the database is down, the write is retried in the background. An error could make the caller run the action
        again.
        """
        await self._results.store(id, partial(self.finish, id, ok, detail))

    # Where it can be answered

    async def card_posted(self, id: str, *, channel: str, thread: str, card: str, drawn: int | None) -> None:
        """Record where the card is, so that replies find the request. `drawn` is the version on the card, if known."""
        await self._ledger.change(id, lambda draft: progress.place(draft, channel, thread, card, drawn))

    async def change_reach(self, id: str, step: Callable[[Draft], None]) -> None:
        """Make one of the moves in `reach`, which record who is notified and where."""
        await self._ledger.change(id, step)

    async def thread_started(self, channel: str, name: str, client: str | None, thread: str) -> None:
        """Let a `stop` in this named thread reach the requests with no card that were asked before it existed."""
        for each in self.unstarted(channel=channel):
            if (each.channel, each.thread, each.thread_name, each.client) == (channel, None, name, client):
                await self._ledger.change(each.id, partial(progress.join_thread, thread=thread))

    async def undeliverable(self, id: str, reason: str) -> None:
        """End a request whose card cannot be shown, unless its action has started."""
        await self._ledger.change(id, lambda draft: progress.fail_delivery(draft, reason))

    async def end_meeting(self, meeting: str, at: datetime | None = None) -> None:
        """Take no more speech for this meeting's requests. They can still be answered in their threads."""
        step = partial(progress.end_meeting, at=at)
        await asyncio.gather(*(self._ledger.change(each.id, step) for each in self.pending(meeting=meeting)))

    # Time

    async def expire(self, id: str, *, thread_read: bool, at: datetime | None = None) -> None:
        """Close the request if its deadline had passed `at` that time."""
        await self._timeouts.expire(id, thread_read=thread_read, at=at)
