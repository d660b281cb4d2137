"""Gathers what the router needs to know about a message: its writer, its thread's requests, and who spoke there."""

from sayso.bot.chat import Chat
from sayso.bot.inbox.controls import Controls
from sayso.bot.inbox.conversations import conversation
from sayso.bot.inbox.copies import copied_to, may_be_about
from sayso.bot.turns.runner import Runner
from sayso.gate.gate import Gate
from sayso.gate.policy.grants import may_revoke
from sayso.gate.policy.people import Permissions, Person
from sayso.gate.reach import seen_in
from sayso.gate.replies import Reading, coded_answer
from sayso.gate.request import Request, Terms, Verdict
from sayso.gate.routing.doubt import talk_matters_from
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.reply import Scene, is_reason, shown_before
from sayso.storage.store import SqlStore


class Scenes:
    def __init__(self, store: SqlStore, gate: Gate, chat: Chat, runner: Runner, controls: Controls) -> None:
        self._store, self._gate, self._chat, self._runner, self._controls = store, gate, chat, runner, controls

    async def of(self, message: Incoming, reading: Reading, pressed: Request | None = None) -> Scene:
        """`pressed` is the request whose card was clicked or reacted to. No other request matters then."""
        channel, thread = message.channel, message.thread
        person = await self._gate.directory.person(message.user)
        huddle = await self._chat.is_in_huddle(message)
        requests = (seen_in(pressed, channel),) if pressed else await self._requests(message, reading)
        asked_from = (
            ()
            if pressed or (reading.kind == "other" and not reading.halts)
            else self._controls.asked_from(message, reading)
        )
        below = self._gate.peek(message.below or "")
        unstarted = [each for each in (*requests, *asked_from, below) if each and each.unstarted]
        shown = shown_before(message.at, unstarted)
        since = min([message.at, *(talk_matters_from(each, thread) for each in shown)])
        marks = await self._store.threads.marks(*conversation(channel, thread), since, message.at)
        granting = self._granting(message, reading, pressed)
        permissions = await self._permissions(person, [*unstarted, *granting])
        revocable = {r.id for r in granting if r.id in permissions and may_revoke(r, permissions[r.id], message.at)}

        def refusals(verdict: Verdict) -> dict[str, str]:
            known = (each for each in unstarted if each.id in permissions)
            return {r.id: why for r in known if (why := permissions[r.id].why_cannot_vote(r, verdict, message.at))}

        cannot_approve = refusals("yes")
        # It costs a call to Slack, so it is made only where the answer can matter.
        may_agree = reading.kind == "agreement" and len(requests) == 1 and not (cannot_approve or pressed)
        may_agree &= message.kind == "typed" and all(each.takes_a_yes and each.thread == thread for each in requests)
        return Scene(
            person=person,
            requests=requests,
            marks=tuple(marks),
            turn_since=self._controls.turn_since(message),
            asked_from=asked_from,
            cannot_approve=cannot_approve,
            cannot_deny=frozenset(refusals("no")),
            permissions=permissions,
            granting=granting,
            cannot_revoke=frozenset(each.id for each in granting) - revocable,
            undisturbed=may_agree and await self._chat.nobody_else_spoke(message),
            summarised=reading.stops and not requests and await self._store.summaries.is_in(channel, thread),
            below=below,
            huddle=huddle,
            has_agent=self._runner.has_agent,
        )

    def _granting(self, message: Incoming, reading: Reading, pressed: Request | None) -> tuple[Request, ...]:
        """Only the grants that had been given when the message was typed."""
        if not (reading.kind in ("no", "objection", "control") or message.verdict == "no" or message.edited):
            return ()
        here = (each for each in self._controls.granting(message) if pressed is None or each.id == pressed.id)
        return tuple(each for each in here if each.grant and (each.grant.at <= message.at or message.untimed))

    async def _permissions(self, person: Person, requests: list[Request]) -> dict[str, Permissions]:
        by_terms: dict[Terms | str, Permissions] = {}
        for request in () if person.bot else requests:
            if _terms_key(request) not in by_terms:
                by_terms[_terms_key(request)] = await self._gate.directory.permissions(person.id, request)
        return {each.id: by_terms[_terms_key(each)] for each in requests if by_terms}

    async def _requests(self, message: Incoming, reading: Reading) -> tuple[Request, ...]:
        """The live, the lately closed and the named, oldest first."""
        channel, thread = message.channel, message.thread
        scope = None if await self._covers_whole_dm(message, reading) else thread
        await self._gate.store_withdrawals(channel)
        if message.meeting:
            stored = await self._store.in_meeting(message.meeting)
            found = [each for each in stored if not each.meeting_ended_at or message.at < each.meeting_ended_at]
        else:
            # Live ones are listed before closed ones, so that a request that closes in between is not missed.
            unstarted = self._gate.unstarted(channel=channel, thread=scope)
            found = [each for each in unstarted if each.channel == channel and scope in (None, each.thread)]
            leading = (coded_answer(message.text) or ())[:1]
            if found or leading or reading.kind != "other" or reading.halts or is_reason(message.text):
                found += await self._store.with_codes(channel, thread, (*reading.codes, *leading))
                found += await self._store.lately_closed(channel, scope)
            copies = await copied_to(self._gate, self._store, channel, scope)
            found += [each for each in copies if may_be_about(each, message, reading)]
        return tuple(request for _, request in sorted({each.id: each for each in found}.items()))

    async def _covers_whole_dm(self, message: Incoming, reading: Reading) -> bool:
        """In a DM, an answer counts outside its card's thread, unless it is in a thread about something else."""
        channel, thread = message.channel, message.thread
        if not message.direct or message.top_level:
            return message.direct
        if reading.all or reading.control or self._gate.unstarted(channel=channel, thread=thread):
            return False
        if await self._store.copied_to(channel, thread):
            return False
        return not (self._runner.has_turn(channel, thread) or any(await self._store.threads.past(channel, thread)))


def _terms_key(request: Request) -> Terms | str:
    """An edited request's earlier terms count too, so it shares its permissions with no other."""
    return request.id if request.edits else request.terms
