"""Acts on one stored message: asks the router what it does, and does that."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from sayso.bot.inbox import trail
from sayso.bot.inbox.controls import Controls
from sayso.bot.inbox.conversations import conversation, conversations
from sayso.bot.inbox.looks import CatchUp
from sayso.bot.inbox.response import Response
from sayso.bot.inbox.scenes import Scenes
from sayso.bot.slack.messages import notices
from sayso.bot.slack.messages.cards import title
from sayso.bot.slack.messages.delivery import Delivery
from sayso.bot.turns.runner import Runner
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.replies import Reading, read
from sayso.gate.request import Hold, Request
from sayso.gate.routing.incoming import Incoming, Mark
from sayso.gate.routing.table import (
    Action,
    Control,
    Decide,
    Explain,
    Lift,
    Object,
    Scene,
    Tell,
    ToAgent,
    Withdraw,
    hint_key,
    route,
)
from sayso.gate.tasks import retry
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore

_HINTS = ("hint", "mention")
_HOW_TO_HALT = "To halt it sooner, say `pause` or `stop`."


class Dispatch:
    def __init__(
        self,
        store: SqlStore,
        gate: Gate,
        delivery: Delivery,
        scenes: Scenes,
        runner: Runner,
        controls: Controls,
        catch_up: CatchUp,
        with_names: Callable[[str], Awaitable[str]],
    ) -> None:
        self._store, self._gate, self._delivery, self._scenes = store, gate, delivery, scenes
        self._runner, self._controls, self._catch_up, self._with_names = runner, controls, catch_up, with_names

    async def act(self, message: Incoming, *, again: bool) -> None:
        """Safe to repeat: the inbox row closes only when everything has been done."""
        if message.kind == "retraction":
            response = await self._retract(message)
        else:
            reading = read(message.text)
            scene = await self._scene(message, reading)
            actions = route(message, reading, scene) if scene else []
            response = await self._carry_out(message, reading, actions, again=again)
        if message.retracts:
            self._drop_unread(message, response)
        if response.to_agent is None:
            await self._write(response.events(message), [*response.statements, threads.close(message)])
        else:
            await self._hand_to_agent(message, response, response.to_agent)

    async def act_early(self, message: Incoming) -> bool:
        """For a no or a `stop` that is held up. Anything that it leaves is done, or refused, in its turn."""
        reading = read(message.text)
        if (scene := await self._scene(message, reading)) is None:
            return False
        arriving = self._delivery.arriving(message.channel)
        here = conversation(message.channel, message.thread)
        # A bare no may be for a card that is still landing in its thread.
        vague = arriving and here in conversations(arriving) and not (message.verdict or reading.codes or reading.all)

        def stops(action: Action) -> bool:
            if isinstance(action, Decide) and action.verdict == "no" and action.request.unstarted:
                return not (vague or action.refusal or action.request.id in scene.cannot_deny)
            return isinstance(action, Control) and action.word == "stop"

        response = await self._carry_out(message, reading, [*filter(stops, route(message, reading, scene))], again=True)
        if response.changed:
            await self._write(response.events(message), response.statements)
        return response.changed

    async def _write(self, events: list[Event], statements: list[Statement]) -> None:
        """Waits out a database fault: acting again could not tell what this message has already done."""
        await retry(partial(self._store.log.append, events, statements))

    async def _scene(self, message: Incoming, reading: Reading) -> Scene | None:
        """None for a click or a reaction on something that is no card."""
        if message.kind not in ("button", "reaction"):
            return await self._scenes.of(message, reading)
        if (request := await self._named_by(message)) is None:
            return None
        if request.card is None and message.ts:  # a card that Sayso never learnt of: now it can be redrawn
            await self._gate.placing.landed(
                request.id, channel=message.channel, thread=message.thread, card=message.ts, drawn=None
            )
        return await self._scenes.of(message, reading, request)

    async def _named_by(self, message: Incoming) -> Request | None:
        if message.request:
            return await self._gate.get(message.request)
        return await self._store.request_with_card(message.channel, message.ts)

    async def _carry_out(self, message: Incoming, reading: Reading, actions: list[Action], *, again: bool) -> Response:
        response, decided = Response(), []
        for action in actions:
            match action:
                case Decide():
                    if await self._decide(message, action, response):
                        decided.append(action.request)
                case Object():
                    await self._hold(message, action, response)
                case Lift():
                    if await self._gate.lift(action.request.id, message.act):
                        response.texts.append(notices.lifted(await self._gate.get(action.request.id)))
                case Explain():
                    await self._gate.explain(action.request.id, message.act, await self._with_names(action.reason))
                    response.texts.append(f"I added your reason to {title(action.request)}.")
                case Withdraw():
                    await self._withdraw(message, action.request, response)
                case Tell():
                    await self._tell(message, action, response)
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
            response.texts.insert(0, notices.done([await self._gate.get(each.id) for each in decided]))
        return response

    async def _tell(self, message: Incoming, tell: Tell, response: Response) -> None:
        if tell.repeat:
            if tell.topic == "hint":
                self._react(message, "grey_question")
        elif tell.topic == "elsewhere":
            [request] = tell.requests
            text = notices.telling(tell, self._delivery.link(request.channel, request.thread, request.card))
            if message.top_level:
                self._delivery.whisper(message.channel, message.user, text)
            else:
                response.texts.append(text)
        elif tell.topic == "halt":
            may_stop = await self._controls.may_stop_turn(message)
            response.tell(replace(tell, detail=_HOW_TO_HALT if may_stop else "Whoever started it can halt it sooner."))
        else:
            response.tell(tell)
            for request in tell.requests if tell.topic in _HINTS else ():
                hinted = Mark("hinted", message.at, message.user, hint_key(tell.topic, request))
                response.statements.append(threads.mark(message.channel, message.thread, hinted))

    async def _decide(self, message: Incoming, decide: Decide, response: Response) -> bool:
        """Whether it counted."""
        assert message.kind != "retraction"
        if decide.verdict == "yes" and not decide.refusal:
            self._catch_up.require_read(decide.request.id)
        result = await self._gate.decide(
            decide.request.id,
            decide.verdict,
            by=message.user,
            reason=decide.reason and await self._with_names(decide.reason),
            answer=decide.answer,
            note=decide.note and await self._with_names(decide.note),
            via=message.kind,
            at=message.at,
            message=message.source,
            refusal=decide.refusal,
            shown_at=decide.shown_at,
        )
        if result in ("ok", "counted"):
            return True
        request = await self._gate.get(decide.request.id)
        if result == "held":
            response.texts.append(notices.turned_back(request))
            response.naming = request
        elif result == "lifted":
            response.texts.append(notices.lifted(request))
        elif result == "forbidden":
            standing = await self._gate.directory.standing(message.user, request)
            why = decide.refusal or standing.why_cannot_vote(request, decide.verdict, message.at)
            response.texts.append(f"That does not count for {title(request)}: {why or 'you may not answer it'}.")
        elif decide.verdict == "no" and request.run not in (None, "unused"):
            response.tell(Tell("started", (request,)))
        elif not await self._is_double_click(message, decide, request):
            response.tell(Tell("late" if request.unanswered else "status", (request,)))
        return False

    async def _is_double_click(self, message: Incoming, decide: Decide, request: Request) -> bool:
        ids, votes = (await self._gate.directory.person(message.user)).ids, (*request.votes, request.veto)
        repeat = any(vote and vote.by in ids and vote.verdict == decide.verdict for vote in votes)
        return repeat and message.kind in ("button", "reaction")

    async def _hold(self, message: Incoming, action: Object, response: Response) -> None:
        requests = action.requests
        link = self._delivery.link(message.channel, message.thread, message.ts) if message.kind == "typed" else None
        hold = Hold(message.user, message.at, message.kind, message.retracts or message.source, link)
        for request in requests:
            await self._gate.hold(request.id, hold)
        after = [await self._gate.get(each.id) for each in requests]
        held = [each for each in after if each.unstarted and message.user in each.objectors]
        # Told once. A hold from this very message is no sign that they were: a crash may have come between.
        told = {each.id for each in requests if any(h.by == hold.by and h.message != hold.message for h in each.holds)}
        if not held:
            response.tell(Tell("status", tuple(after)))
        elif not action.is_no and all(each.id in told for each in held):
            self._react(message, "raised_hand")
        else:
            response.texts.append(notices.held(held))
        response.explained = True

    async def _retract(self, message: Incoming) -> Response:
        response, card = Response(), await self._named_by(message)
        if card and card.status == "pending" and message.deleted:
            await self._gate.placing.undeliverable(card.id, "Its card was deleted. Ask again.")
            text = f"The card for {title(card)} was deleted, so the request is closed and nothing ran."
            response.audited.append(notices.line(message.channel, message.thread, text, to=card.requester))
        elif message.verdict != "no":
            for request in conversation(message.channel, message.thread).unstarted(self._gate):
                await self._withdraw(message, request, response)
        return response

    async def _withdraw(self, message: Incoming, request: Request, response: Response) -> None:
        assert message.retracts
        await self._gate.lift(request.id, message.act, message=message.retracts)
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

    async def _hand_to_agent(self, message: Incoming, response: Response, to_agent: ToAgent) -> None:
        """Its turn closes the inbox row."""
        if not (response.texts or response.explained) and self._runner.should_explain(message.channel, message.thread):
            instead = " To drop the request instead, say `stop`." if await self._controls.may_stop_turn(message) else ""
            response.texts.append(f"I'll pass that on once the open request is answered.{instead}")
        if events := response.events(message):
            await self._write(events, response.statements)
        if refusal := self._runner.deliver(message, to_agent.late_for):
            await self._write([notices.reply(message, refusal)], [threads.close(message)])

    def _react(self, message: Incoming, emoji: str) -> None:
        """In place of a line that this person has already had."""
        if message.kind == "typed":
            self._delivery.react(message.channel, message.ts, emoji)
