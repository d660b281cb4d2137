"""Acts on one stored message: asks the router what it does, and does that."""

from dataclasses import replace
from functools import partial

from sayso.bot.chat import Chat
from sayso.bot.inbox import audit
from sayso.bot.inbox.controls import Controls
from sayso.bot.inbox.conversations import conversation, conversations
from sayso.bot.inbox.copies import copied_to
from sayso.bot.inbox.grants import Grants
from sayso.bot.inbox.response import Response
from sayso.bot.inbox.scenes import Scenes
from sayso.bot.inbox.votes import Votes
from sayso.bot.turns.runner import Runner
from sayso.gate import reach
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.replies import Reading
from sayso.gate.request import Request
from sayso.gate.routing.actions import (
    Action,
    Amend,
    Control,
    Decide,
    Explain,
    Lift,
    Object,
    Revoke,
    Tell,
    ToAgent,
    Withdraw,
    hint_key,
)
from sayso.gate.routing.incoming import Incoming, Mark
from sayso.gate.routing.reply import Scene
from sayso.gate.routing.table import route
from sayso.gate.tasks import retry
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore


class Dispatch:
    def __init__(
        self, store: SqlStore, gate: Gate, chat: Chat, scenes: Scenes, votes: Votes, controls: Controls, runner: Runner
    ) -> None:
        self._store, self._gate, self._chat, self._scenes = store, gate, chat, scenes
        self._votes, self._controls, self._runner = votes, controls, runner
        self._grants = Grants(gate)

    async def act(self, message: Incoming, reading: Reading, *, again: bool) -> None:
        """Safe to repeat: the inbox row closes only when everything has been done.

        `again` is true if `act_early` has already done something for this message.
        """
        response = Response()
        if message.kind == "retraction":
            await self._retract(message, response)
        elif scene := await self._scene(message, reading):
            response = await self._carry_out(message, reading, scene, route(message, reading, scene), again=again)
            if response.to_agent:
                return await self._hand_to_agent(message, scene, response, response.to_agent)
        if message.retracts:
            self._drop_unread(message, response)
        return await self._write(
            response.with_reply(message, self._chat), [*response.statements, threads.close(message)]
        )

    async def act_early(self, message: Incoming, reading: Reading) -> bool:
        """For a no or a `stop` that is held up: do only what stops an action, and say whether there was any."""
        here = conversation(message.channel, message.thread)
        # Before the scene is read, since a card that lands meanwhile may be missing from it.
        arriving = any(here in conversations(each) for each in self._chat.arriving(message.channel))
        if (scene := await self._scene(message, reading)) is None:
            return False
        # A bare no may be for a card that is still landing in its thread.
        vague = arriving and not (message.verdict or reading.codes or reading.all)

        def stops(action: Action) -> bool:
            if isinstance(action, Decide) and action.verdict == "no" and action.request.unstarted:
                return not (vague or action.refusal or action.request.id in scene.cannot_deny)
            if isinstance(action, Revoke):
                return action.why == "stop"
            return isinstance(action, Control) and action.word == "stop"

        actions = list(filter(stops, route(message, reading, scene)))
        response = await self._carry_out(message, reading, scene, actions, again=True)
        if response.changed:
            await self._write(response.with_reply(message, self._chat), response.statements)
        return response.changed

    async def _write(self, events: list[Event], statements: list[Statement]) -> None:
        """Waits out a database fault, since a second pass could not tell what this message has already done."""
        await retry(partial(self._store.log.append, events, statements))

    async def _scene(self, message: Incoming, reading: Reading) -> Scene | None:
        """None for a click or a reaction on something that is no card."""
        if message.kind not in ("button", "reaction"):
            return await self._scenes.of(message, reading)
        if (request := await self._request_of_card(message)) is None:
            return None
        if (
            request.card is None and message.ts and not request.copy_in(message.channel)
        ):  # a card that Sayso never learnt of: now it can be redrawn
            await self._gate.card_posted(
                request.id, channel=message.channel, thread=message.thread, card=message.ts, drawn=None
            )
        return await self._scenes.of(message, reading, request)

    async def _request_of_card(self, message: Incoming) -> Request | None:
        if message.request:
            return await self._gate.get(message.request)
        request = await self._store.request_with_card(message.channel, message.ts)
        request = request or self._gate.with_replaced_card(message.channel, message.ts)
        if request is None and message.kind == "reaction":
            return next(iter(await copied_to(self._gate, self._store, message.channel, message.ts)), None)
        return request

    async def _carry_out(
        self, message: Incoming, reading: Reading, scene: Scene, actions: list[Action], *, again: bool
    ) -> Response:
        response, decided = Response(), []
        for action in actions:
            match action:
                case Decide():
                    if await self._votes.decide(message, action, scene, response):
                        decided.append(action.request)
                case Amend():
                    await self._votes.amend(message, action, scene, response)
                case Object():
                    await self._votes.hold(message, action, scene, response)
                case Lift():
                    await self._votes.lift(message, action.request, response)
                case Explain():
                    await self._votes.explain(message, action, response)
                case Withdraw():
                    await self._votes.withdraw(message, action.request, response)
                case Tell():
                    await self._tell(message, action, scene, response)
                    if action.topic == "barred" and (word := reading.control or reading.verdict):
                        response.events += audit.refusals(message, word, action.detail, action.requests)
                case Control():
                    controlled = await self._controls.apply(message, action, scene)
                    if controlled.changed or not again:
                        response.add(controlled)
                case Revoke():
                    revoked = await self._grants.revoke(message, action, scene)
                    if revoked.changed or not again:
                        response.add(revoked)
                case ToAgent():
                    response.to_agent = action
        response.changed |= bool(decided)
        # A plain answer needs no reply, since its card shows the decision.
        if decided and (reading.all or message.edited or response.tells or any(r.status != "pending" for r in decided)):
            response.tells.insert(0, Tell("done", tuple([await self._gate.get(each.id) for each in decided])))
        if seconds := reading.grant_s or message.grant_s:
            await self._grants.report(message, seconds, scene, decided, response)
        return response

    async def _tell(self, message: Incoming, tell: Tell, scene: Scene, response: Response) -> None:
        if tell.repeat:
            if tell.topic == "hint":
                self._chat.react(message, "grey_question")
        elif tell.topic == "elsewhere" and message.top_level:
            self._chat.whisper(message.channel, message.user, self._chat.words([tell]))
        elif tell.topic == "halt":
            response.tells.append(replace(tell, may_stop=await self._controls.may_stop_turn(message, scene)))
        else:
            response.tells.append(tell)
            for request in tell.requests if tell.topic in ("hint", "mention") else ():
                hinted = Mark("hinted", message.at, message.user, hint_key(tell.topic, request))
                response.statements.append(threads.mark(message.channel, message.thread, hinted))

    async def _retract(self, message: Incoming, response: Response) -> None:
        """A message was deleted, or a reaction removed."""
        card = await self._request_of_card(message)
        for each in self._gate.unstarted(channel=message.channel) if message.deleted and message.direct else ():
            step = partial(reach.note_deletion, channel=message.channel, card=message.ts)
            await self._gate.change_reach(each.id, step)
        if card and card.grant and message.deleted:
            await self._end_grant_with_card(message, card, response)
        if card and card.unstarted and message.deleted and message.ts == card.card and not card.shown_copy:
            await self._gate.undeliverable(card.id, "Its card was deleted. Ask again.")
            if (card := await self._gate.get(card.id)).status == "denied":  # an unused approval has its own notice
                text = self._chat.words([Tell("card-deleted", (card,))])
                response.events.append(self._chat.notice(message.channel, message.thread, text, to=card.requester))
        elif message.verdict != "no":
            response.add(await self._grants.retract(message))
            for request in conversation(message.channel, message.thread).unstarted(self._gate):
                await self._votes.withdraw(message, request, response)

    async def _end_grant_with_card(self, message: Incoming, card: Request, response: Response) -> None:
        """Otherwise the grant would go on with nothing in its thread to show it."""
        if await self._gate.revoke(card.id, "Its card was deleted."):
            text = self._chat.words([Tell("revoked", (card,), "card")])
            response.events.append(self._chat.notice(message.channel, message.thread, text))

    def _drop_unread(self, message: Incoming, response: Response) -> None:
        """The agent never gets words that their writer has since changed or deleted."""
        dropped = self._runner.drop(message.channel, message.thread, lambda each: each.key == message.retracts)
        response.statements += map(threads.close, dropped)
        if dropped and message.edited and not response.tells:
            response.tells.append(Tell("dropped-edited"))

    async def _hand_to_agent(self, message: Incoming, scene: Scene, response: Response, to_agent: ToAgent) -> None:
        """Its turn closes the inbox row."""
        if not (response.tells or response.explained) and self._runner.should_explain(message.channel, message.thread):
            response.tells.append(Tell("pass-on", may_stop=await self._controls.may_stop_turn(message, scene)))
        if events := response.with_reply(message, self._chat):
            await self._write(events, response.statements)
        if refusal := self._runner.deliver(message, to_agent.late_for):
            notice = self._chat.notice(message.channel, message.thread, refusal, to=message.user)
            await self._write([notice], [threads.close(message)])
