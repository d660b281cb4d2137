"""Acts on one stored message: gathers its scene, asks the router, and does what it says."""

from sayso.bot.slack.acting import trail
from sayso.bot.slack.acting.controls import Controls
from sayso.bot.slack.catchup.looks import CatchUp
from sayso.bot.slack.conversations import conversation
from sayso.bot.slack.showing import lines
from sayso.bot.slack.showing.cards import title
from sayso.bot.slack.workspace.huddles import Huddles
from sayso.bot.turns.runner import Runner
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.incoming import Incoming, moment
from sayso.gate.replies import Reading, read
from sayso.gate.request import Request
from sayso.gate.router import Control, Decide, Scene, Tell, ToAgent, route, shown_before, was_retracted
from sayso.storage import threads
from sayso.storage.store import SqlStore


class Dispatch:
    def __init__(
        self, store: SqlStore, gate: Gate, huddles: Huddles, runner: Runner, controls: Controls, catch_up: CatchUp
    ) -> None:
        self._store, self._gate, self._huddles = store, gate, huddles
        self._runner, self._controls, self._catch_up = runner, controls, catch_up

    async def act(self, message: Incoming) -> None:
        """Safe to repeat: the inbox row closes only when everything has been done."""
        notices: list[Event] | None
        if message.kind == "retraction":
            notices = await self._retract(message)
        elif message.kind in ("button", "reaction"):
            notices = await self._press(message)
        else:
            notices = await self._words(message)
        if notices is not None:
            await self._store.log.append(notices, [threads.close(message)])

    async def _words(self, message: Incoming) -> list[Event] | None:
        """None if a turn has taken the message, and will close its row."""
        reading, notices = read(message.text), []
        actions = route(message, reading, await self._scene(message, reading))
        if reading.all and any(isinstance(each, Decide) and each.verdict == "no" for each in actions):
            await self._controls.drop_approved(message)
        for action in actions:
            match action:
                case Decide():
                    notices += await self._decide(message, action)
                case Tell():
                    notices.append(_tell(message, action))
                    if action.topic == "barred" and (word := reading.control or reading.verdict):
                        notices += trail.refusals(message, word, action.detail, action.requests)
                case Control():
                    text, audited = await self._controls.apply(message, action)
                    notices += [*audited, lines.reply(message, text)]
                case ToAgent():
                    if notices:
                        await self._store.log.append(notices)
                    refusal = self._runner.deliver(message, action.late_for)
                    return [lines.reply(message, refusal)] if refusal else None
        return notices

    async def _scene(self, message: Incoming, reading: Reading) -> Scene:
        channel, thread = message.channel, message.thread
        person = await self._gate.directory.person(message.user)
        if message.maybe_huddle:
            await self._huddles.confirm(channel, thread)
        requests = await self._requests(message, reading)
        pending = shown_before(message.at, (each for each in requests if each.status == "pending"))
        since = min((moment(each.card) for each in pending if each.card), default=message.at)
        marks = await self._store.threads.marks(*conversation(channel, thread), since, message.at)
        objection = None
        if len(pending) == 1 and not person.bot:
            standing = await self._gate.directory.standing(message.user, pending[0])
            objection = standing.against_vote(pending[0], "yes", message.at)
        return Scene(
            person=person,
            requests=requests,
            marks=tuple(marks),
            turn_since=self._controls.busy_since(message, queue_too=reading.control is not None),
            objection=objection,
            huddle=self._huddles.at(channel, thread) is not None,
            has_agent=self._runner.has_agent,
        )

    async def _requests(self, message: Incoming, reading: Reading) -> tuple[Request, ...]:
        """The live, the lately closed and the named, oldest first."""
        channel, thread = message.channel, message.thread
        scope = None if await self._covers_whole_dm(message, reading) else thread
        await self._gate.teardown.recorded_in(channel)
        if message.meeting:
            stored = await self._store.in_meeting(message.meeting)
            found = [each for each in stored if not each.meeting_ended_at or message.at < each.meeting_ended_at]
        else:
            # The live ones first: a request that closes meanwhile is then in one list or the other.
            found = self._gate.pending(channel=channel, thread=scope)
            if found or reading.kind != "other":
                found += await self._store.with_codes(channel, thread, reading.codes)
                found += await self._store.lately_closed(channel, scope)
        return tuple(request for _, request in sorted({each.id: each for each in found}.items()))

    async def _covers_whole_dm(self, message: Incoming, reading: Reading) -> bool:
        """An answer may stand outside its card's thread, but not inside a conversation about something else."""
        channel, thread = message.channel, message.thread
        if not message.direct or message.top_level:
            return message.direct
        if reading.all or reading.control or self._gate.has_pending(channel=channel, thread=thread):
            return False
        return not (self._runner.has_turn(channel, thread) or any(await self._store.threads.past(channel, thread)))

    async def _decide(self, message: Incoming, decide: Decide) -> list[Event]:
        assert message.kind != "retraction"
        if decide.verdict == "yes" and not decide.objection:
            self._catch_up.require_read(decide.request.id)
        result = await self._gate.decide(
            decide.request.id,
            decide.verdict,
            by=message.user,
            reason=decide.reason,
            answer=decide.answer,
            via=message.kind,
            at=message.at,
            message=message.source,
            objection=decide.objection,
        )
        if result in ("ok", "counted"):
            return []  # the card shows it
        request = await self._gate.get(decide.request.id)
        if result == "forbidden":
            standing = await self._gate.directory.standing(message.user, request)
            why = decide.objection or standing.against_vote(request, decide.verdict, message.at)
            text = f"That does not count for {title(request)}: {why or 'you may not answer it'}."
            return [lines.reply(message, text)]
        repeat = any((vote.by, vote.verdict) == (message.user, decide.verdict) for vote in request.votes)
        if repeat and message.kind in ("button", "reaction"):
            return []  # a double click
        return [_tell(message, Tell("late" if request.unanswered else "status", (request,)))]

    async def _press(self, message: Incoming) -> list[Event]:
        """A button or a reaction names its card's request."""
        assert message.verdict
        request = await self._named_by(message)
        if request is None or (await self._gate.directory.person(message.user)).bot:
            return []
        if message.kind == "reaction":
            if request.question is not None and message.verdict == "yes":
                return [_tell(message, Tell("which", (request,)))] if request.status == "pending" else []
            marks = await self._store.threads.marks(message.channel, request.thread, message.at, message.at)
            if message.verdict == "yes" and was_retracted(message, marks):
                return []
            if request.cause in ("person", "rule"):
                return []  # people tick what is done
        elif request.card is None and message.ts:  # a card that Sayso never learnt of: now it can be redrawn
            await self._gate.placing.landed(
                request.id, channel=message.channel, thread=message.thread, card=message.ts, drawn=None
            )
        return await self._decide(message, Decide(request, message.verdict, answer=message.text or None))

    async def _named_by(self, message: Incoming) -> Request | None:
        if message.request:
            return await self._gate.get(message.request)
        return await self._store.request_with_card(message.channel, message.ts)

    async def _retract(self, message: Incoming) -> list[Event]:
        assert message.retracts
        card = await self._named_by(message)
        if card and card.status == "pending" and message.verdict is None:
            await self._gate.placing.undeliverable(card.id, "Its card was deleted. Ask again.")
            text = f"The card for {title(card)} was deleted, so the request is closed and nothing ran."
            return [lines.line(message.channel, message.thread, text, to=card.requester)]
        if message.verdict != "no":
            for request in conversation(message.channel, message.thread).pending(self._gate):
                await self._gate.withdraw(request.id, by=message.user, message=message.retracts)
        return []


def _tell(message: Incoming, tell: Tell) -> Event:
    names_one = tell.topic in ("which", "hint") and len(tell.requests) == 1
    return lines.reply(message, lines.telling(tell), tell.requests[0] if names_one else None)
