"""`stop`, `pause`, `resume`, `status` and `extend`."""

import asyncio
from datetime import datetime
from functools import partial

from sayso.bot.inbox import audit
from sayso.bot.inbox.response import Response
from sayso.bot.turns.control import TurnControl
from sayso.bot.turns.queue import Queue
from sayso.bot.turns.runner import Runner
from sayso.gate.clock import parse_duration
from sayso.gate.errors import Refused
from sayso.gate.gate import Gate
from sayso.gate.policy.people import Person
from sayso.gate.policy.rules import DEFAULTS
from sayso.gate.replies import Reading
from sayso.gate.request import Request
from sayso.gate.routing.actions import Control, Tell
from sayso.gate.routing.incoming import CLOCKS_DIFFER, Incoming, Mark, began
from sayso.gate.routing.reply import Scene
from sayso.gate.tasks import retry
from sayso.storage import threads

_NOT_THEIRS = "you are neither the requester nor an approver"


class Controls:
    def __init__(self, gate: Gate, runner: Runner, queue: Queue) -> None:
        self._gate, self._runner, self._queue = gate, runner, queue

    def turn_since(self, message: Incoming) -> datetime | None:
        """When the oldest turn that this message could control began."""
        return min((turn.since for turn in self._turns(message)), default=None)

    def asked_from(self, message: Incoming, reading: Reading) -> tuple[Request, ...]:
        """The unfinished requests that were asked here, whose cards may be elsewhere, or that have none."""
        channel, scope = message.channel, _scope(message)
        found = (*self._queue.waiting(channel, scope), *self._gate.unstarted(channel=channel, thread=scope))
        asked = {each.id: each for each in found if (each.origin or each.cardless) and not each.copy_in(channel)}
        # With no card, only Sayso's clock says when it was asked, and that may be ahead. It is safer to stop too much.
        with_skew = message.at + CLOCKS_DIFFER if reading.control == "stop" else message.at
        return tuple(each for each in asked.values() if began(each) < (with_skew if each.cardless else message.at))

    def granting(self, message: Incoming) -> list[Request]:
        return self._gate.granting(channel=message.channel, thread=_scope(message))

    async def may_stop_turn(self, message: Incoming, scene: Scene) -> bool:
        mine = [each for each in (*scene.requests, *scene.asked_from) if _may_stop(each, scene)]
        return any([await self._may_steer(scene.person, turn, mine) for turn in self._turns(message)])

    async def apply(self, message: Incoming, control: Control, scene: Scene) -> Response:
        """Carry out the control word, if this person is allowed to."""
        turns = [turn for turn in self._turns(message) if turn.since < message.at]
        if control.word == "status":
            states = [Tell("turn", person=turn.user, detail=turn.state.value) for turn in turns]
            return Response([*(states or [Tell("no-turn")]), Tell("standing", control.requests)])
        if control.word == "extend":
            return Response([await self._extend(message, control)])
        unstarted = [each for each in control.requests if each.unstarted]
        mine = [each for each in unstarted if _may_stop(each, scene)]
        steered = [turn for turn in turns if await self._may_steer(scene.person, turn, mine)]
        stopping = control.word == "stop"
        if (turns or (stopping and unstarted)) and not (steered or (stopping and mine)):
            refused = audit.refusals(message, control.word, _NOT_THEIRS, unstarted)
            return Response([Tell("not-theirs", detail=control.word)], refused)
        if not stopping:
            return Response([_pause(control.word, steered)])
        spared = tuple(each for each in unstarted if each not in mine and not any(turn.owns(each) for turn in steered))
        started = [each for each in control.requests if not each.unstarted]
        response = await self._stop(message, f"Stopped by {scene.person.name}.", steered, mine, started)
        if spared:
            response.events += audit.refusals(message, "stop", _NOT_THEIRS, spared)
            response.tells.append(Tell("spared", spared))
        return response

    def _turns(self, message: Incoming) -> list[TurnControl]:
        return self._runner.turns(message.channel, _scope(message))

    async def _may_steer(self, person: Person, turn: TurnControl, mine: list[Request]) -> bool:
        if person.admin or turn.user in person.ids:
            return True
        if any(turn.owns(request) for request in mine):
            return True
        approvers = (DEFAULTS | self._gate.rules.applying(turn.channel, None))["approvers"]
        return person.among(await self._gate.directory.everyone(approvers.people))

    async def _stop(
        self, message: Incoming, reason: str, turns: list[TurnControl], requests: list[Request], started: list[Request]
    ) -> Response:
        running = [turn for turn in turns if not turn.stopped]
        response = Response(events=[audit.entry("stopped", message, f"The turn for {turn.user}.") for turn in running])
        dropped = []
        for turn in turns:
            turn.stop(reason, message.act)
            dropped += self._runner.drop(turn.channel, turn.thread, lambda each: each.at < message.at)
            # The mark also stops a message that was typed before the `stop`, but arrives after it.
            stopped = Mark("stopped", message.at, about=turn.thread)
            response.statements.append(threads.mark(turn.channel, turn.thread, stopped))
        response.statements += map(threads.close, dropped)
        # Retry here. If the whole `stop` were retried, it would not find the messages that it has just dropped.
        cancels = (partial(self._gate.cancel, each.id, reason, act=message.act) for each in requests)
        closed = await asyncio.gather(*map(retry, cancels))
        never_ran = [each for each in closed if each.status == "denied" or each.run == "unused"]
        too_late = [each for each in (*closed, *started) if each.has_started]
        response.changed = bool(running or never_ran or dropped)
        response.tells += [Tell("stopped" if turns or never_ran else "nothing-to-stop")]
        response.tells += [Tell("fates", (*never_ran, *too_late))]
        response.tells += [Tell("dropped-unread", detail=str(len(dropped)))] if dropped else []
        return response

    async def _extend(self, message: Incoming, control: Control) -> Tell:
        if not control.requests:
            return Tell("nothing-to-extend")
        if len(control.requests) > 1 or not control.length:
            return Tell("extend-which", control.requests)
        try:
            seconds = parse_duration(control.length)
        except Refused:
            return Tell("extend-how", control.requests)
        id = control.requests[0].id
        assert message.kind != "retraction"
        result = await self._gate.extend(
            id, seconds, by=message.user, via=message.kind, at=message.at, message=message.key
        )
        request = await self._gate.get(id)
        if result in ("ok", "forbidden"):
            return Tell("extended" if result == "ok" else "cannot-extend", (request,))
        return Tell("at-limit" if request.status == "pending" and request.expires_at else "status", (request,))


def _may_stop(request: Request, scene: Scene) -> bool:
    return request.id in scene.permissions and request.id not in scene.cannot_deny


def _pause(word: str, turns: list[TurnControl]) -> Tell:
    if not turns:
        return Tell("no-turn", detail=word)
    changed = [turn.set_paused(word == "pause") for turn in turns]
    if word == "pause":
        return Tell("paused" if any(changed) else "already-paused")
    return Tell("resumed" if any(changed) else "not-paused")


def _scope(message: Incoming) -> str | None:
    """The thread that a control word applies to. None means all threads: it was typed at the top level of a DM."""
    return None if message.direct and message.top_level else message.thread
