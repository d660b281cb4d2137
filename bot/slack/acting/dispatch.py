"""Acts on one stored message: gathers its scene, asks the router, and does what it says."""

from functools import partial

from sayso.bot.slack.acting import trail
from sayso.bot.slack.acting.controls import Controls
from sayso.bot.slack.acting.response import Response
from sayso.bot.slack.catchup.looks import CatchUp
from sayso.bot.slack.conversations import conversation, conversations
from sayso.bot.slack.showing import lines
from sayso.bot.slack.showing.cards import title
from sayso.bot.slack.showing.delivery import Delivery
from sayso.bot.slack.workspace.huddles import Huddles
from sayso.bot.turns.runner import Runner
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.incoming import Incoming, moment
from sayso.gate.replies import Reading, read
from sayso.gate.request import Request
from sayso.gate.router import (
    Action,
    Control,
    Decide,
    Scene,
    Tell,
    ToAgent,
    Withdraw,
    route,
    shown_before,
    was_retracted,
)
from sayso.gate.tasks import despite_store_faults
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore


class Dispatch:
    def __init__(
        self,
        store: SqlStore,
        gate: Gate,
        delivery: Delivery,
        huddles: Huddles,
        runner: Runner,
        controls: Controls,
        catch_up: CatchUp,
    ) -> None:
        self._store, self._gate, self._delivery, self._huddles = store, gate, delivery, huddles
        self._runner, self._controls, self._catch_up = runner, controls, catch_up

    async def act(self, message: Incoming, *, again: bool) -> None:
        """Safe to repeat: the inbox row closes only when everything has been done."""
        if message.kind == "retraction":
            response = await self._retract(message)
        else:
            reading = read(message.text)
            response = await self._carry_out(message, reading, await self._route(message, reading), again=again)
        if message.retracts:
            self._drop_unread(message, response)
        if response.to_agent is None:
            await self._write(response.events(message), [*response.statements, threads.close(message)])
            return
        if notices := response.events(message):
            await self._store.log.append(notices)
        if refusal := self._runner.deliver(message, response.to_agent.late_for):  # or its turn closes the row
            await self._store.log.append([lines.reply(message, refusal)], [threads.close(message)])

    async def act_early(self, message: Incoming) -> bool:
        """For a no or a `stop` that is held up. Anything that it leaves is done, or refused, in its turn."""
        reading = read(message.text)
        arriving = self._delivery.arriving(message.channel)
        here = conversation(message.channel, message.thread)
        # A bare no may be for a card that is still landing in its thread.
        vague = arriving and here in conversations(arriving) and not (message.verdict or reading.codes or reading.all)
        actions: list[Action] = []
        for action in await self._route(message, reading):
            match action:
                case Control(word="stop"):
                    actions.append(action)
                case Decide(verdict="no", objection=None) if not vague:
                    if await self._controls.may_stop(message, action.request):
                        actions.append(action)
        response = await self._carry_out(message, reading, actions, again=True)
        if response.changed:
            await self._write(response.events(message), response.statements)
        return response.changed

    async def _write(self, events: list[Event], statements: list[Statement]) -> None:
        """Waits out a database fault: acting again could not tell what this message has already done."""
        await despite_store_faults(partial(self._store.log.append, events, statements))

    async def _route(self, message: Incoming, reading: Reading) -> list[Action]:
        if message.kind in ("button", "reaction"):
            return await self._press(message)
        return route(message, reading, await self._scene(message, reading))

    async def _carry_out(self, message: Incoming, reading: Reading, actions: list[Action], *, again: bool) -> Response:
        response, decided = Response(), []
        for action in actions:
            match action:
                case Decide():
                    if await self._decide(message, action, response):
                        decided.append(action.request)
                case Withdraw():
                    await self._withdraw(message, action.request, response)
                case Tell():
                    response.tell(action)
                    if action.topic == "barred" and (word := reading.control or reading.verdict):
                        response.audited += trail.refusals(message, word, action.detail, action.requests)
                case Control():
                    controlled = await self._controls.apply(message, action)
                    if controlled.changed or not again:
                        response = controlled
                case ToAgent():
                    response.to_agent = action
        response.changed |= bool(decided)
        # One card shows its own decision. A reply names more than that, or an approval that was taken back.
        if decided and (reading.all or message.edited or response.texts or any(r.status != "pending" for r in decided)):
            response.texts.insert(0, lines.done([await self._gate.get(each.id) for each in decided]))
        return response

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
            turn_since=self._controls.turn_since(message),
            asked_from=self._controls.asked_from(message) if reading.control or reading.stops else (),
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
            unstarted = self._gate.unstarted(channel=channel, thread=scope)
            found = [each for each in unstarted if each.channel == channel and scope in (None, each.thread)]
            if found or reading.kind != "other":
                found += await self._store.with_codes(channel, thread, reading.codes)
                found += await self._store.lately_closed(channel, scope)
        return tuple(request for _, request in sorted({each.id: each for each in found}.items()))

    async def _covers_whole_dm(self, message: Incoming, reading: Reading) -> bool:
        """An answer may stand outside its card's thread, but not inside a conversation about something else."""
        channel, thread = message.channel, message.thread
        if not message.direct or message.top_level:
            return message.direct
        if reading.all or reading.control or self._gate.unstarted(channel=channel, thread=thread):
            return False
        return not (self._runner.has_turn(channel, thread) or any(await self._store.threads.past(channel, thread)))

    async def _decide(self, message: Incoming, decide: Decide, response: Response) -> bool:
        """Whether it counted."""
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
            return True
        request = await self._gate.get(decide.request.id)
        if result == "forbidden":
            standing = await self._gate.directory.standing(message.user, request)
            why = decide.objection or standing.against_vote(request, decide.verdict, message.at)
            response.texts.append(f"That does not count for {title(request)}: {why or 'you may not answer it'}.")
            return False
        ids, votes = (await self._gate.directory.person(message.user)).ids, (*request.votes, request.veto)
        repeat = any(vote and vote.by in ids and vote.verdict == decide.verdict for vote in votes)
        if decide.verdict == "no" and request.run not in (None, "unused"):
            response.tell(Tell("started", (request,)))
        elif not (repeat and message.kind in ("button", "reaction")):  # a double click
            response.tell(Tell("late" if request.unanswered else "status", (request,)))
        return False

    async def _press(self, message: Incoming) -> list[Action]:
        """A button or a reaction names its card's request."""
        assert message.verdict
        request = await self._named_by(message)
        if request is None or (await self._gate.directory.person(message.user)).bot:
            return []
        if message.kind == "reaction":
            if request.question is not None and message.verdict == "yes":
                return [Tell("which", (request,))] if request.status == "pending" else []
            marks = await self._store.threads.marks(message.channel, request.thread, message.at, message.at)
            if message.verdict == "yes" and was_retracted(message, marks):
                return []
            in_progress = message.verdict == "no" and request.state in ("approved", "started")
            if request.cause in ("person", "rule") and not in_progress:
                return []  # people tick what is done
        elif request.card is None and message.ts:  # a card that Sayso never learnt of: now it can be redrawn
            await self._gate.placing.landed(
                request.id, channel=message.channel, thread=message.thread, card=message.ts, drawn=None
            )
        return [Decide(request, message.verdict, answer=message.text or None)]

    async def _named_by(self, message: Incoming) -> Request | None:
        if message.request:
            return await self._gate.get(message.request)
        return await self._store.request_with_card(message.channel, message.ts)

    async def _retract(self, message: Incoming) -> Response:
        response, card = Response(), await self._named_by(message)
        if card and card.status == "pending" and message.verdict is None:
            await self._gate.placing.undeliverable(card.id, "Its card was deleted. Ask again.")
            text = f"The card for {title(card)} was deleted, so the request is closed and nothing ran."
            response.audited.append(lines.line(message.channel, message.thread, text, to=card.requester))
        elif message.verdict != "no":
            for request in conversation(message.channel, message.thread).unstarted(self._gate):
                await self._withdraw(message, request, response)
        return response

    async def _withdraw(self, message: Incoming, request: Request, response: Response) -> None:
        assert message.retracts
        if await self._gate.withdraw(request.id, by=message.user, message=message.retracts):
            return
        request = self._gate.peek(request.id) or request
        if request.state == "approved" and request.vote_cast_by(message.retracts):
            reason = f"{(await self._gate.directory.person(message.user)).name} changed or removed their yes."
            if (await self._gate.cancel(request.id, reason, act=message.act)).run == "unused":
                response.texts.append(f"Your yes to {title(request)} was changed or removed, so it will not run.")

    def _drop_unread(self, message: Incoming, response: Response) -> None:
        """The agent never gets words that their writer has since changed or deleted."""
        dropped = self._runner.drop(message.channel, message.thread, lambda each: each.key == message.retracts)
        response.statements += map(threads.close, dropped)
        if dropped and message.edited and not response.texts:
            response.tell(Tell("dropped", detail="edited"))
