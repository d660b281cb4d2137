"""`stop`, `pause`, `resume`, `status` and `extend`."""

import asyncio
from datetime import datetime
from functools import partial

from sayso.bot.inbox import trail
from sayso.bot.inbox.response import Response
from sayso.bot.slack.messages.cards import title
from sayso.bot.slack.messages.markup import mention
from sayso.bot.slack.messages.notices import listed, standing
from sayso.bot.turns.queue import Queue
from sayso.bot.turns.runner import Runner
from sayso.bot.turns.turn import Turn
from sayso.gate.clock import parse_duration
from sayso.gate.errors import Refused
from sayso.gate.gate import Gate
from sayso.gate.policy.rules import DEFAULTS
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming, Mark, began
from sayso.gate.routing.table import Control
from sayso.gate.tasks import retry
from sayso.storage import threads

_NOT_THEIRS = "you are neither the requester nor an approver"


class Controls:
    def __init__(self, gate: Gate, runner: Runner, queue: Queue) -> None:
        self._gate, self._runner, self._queue = gate, runner, queue

    def turn_since(self, message: Incoming) -> datetime | None:
        """When the oldest turn that this message could control began."""
        return min((turn.since for turn in self._turns(message)), default=None)

    def asked_from(self, message: Incoming) -> tuple[Request, ...]:
        """The unfinished requests of this thread's turns, wherever their cards are."""
        channel, scope = message.channel, _scope(message)
        found = (*self._queue.waiting(channel, scope), *self._gate.unstarted(channel=channel, thread=scope))
        return tuple({each.id: each for each in found if each.origin and began(each) < message.at}.values())

    async def may_stop(self, message: Incoming, request: Request) -> bool:
        person = await self._gate.directory.standing(message.user, request)
        return person.why_cannot_vote(request, "no", message.at) is None

    async def may_stop_turn(self, message: Incoming) -> bool:
        unstarted = self._gate.unstarted(channel=message.channel, thread=_scope(message))
        mine = [each for each in unstarted if await self.may_stop(message, each)]
        return any([await self._may_steer(message, turn, mine) for turn in self._turns(message)])

    async def apply(self, message: Incoming, control: Control) -> Response:
        """Does it, if this person may."""
        turns = [turn for turn in self._turns(message) if turn.since < message.at]
        if control.word == "status":
            return Response([_status(turns, control.requests)])
        if control.word == "extend":
            return Response([await self._extend(message, control)])
        unstarted = [each for each in control.requests if each.unstarted]
        mine = [each for each in unstarted if await self.may_stop(message, each)]
        steered = [turn for turn in turns if await self._may_steer(message, turn, mine)]
        stopping = control.word == "stop"
        if (turns or (stopping and unstarted)) and not (steered or (stopping and mine)):
            refused = trail.refusals(message, control.word, _NOT_THEIRS, unstarted)
            return Response([f"Only the person who asked, or an approver, can {control.word} this."], refused)
        if not stopping:
            return Response([_pause(control.word, steered)])
        spared = [each for each in unstarted if each not in mine and not any(turn.owns(each) for turn in steered)]
        response = await self._stop(message, steered, mine, [each for each in control.requests if not each.unstarted])
        if spared:
            response.audited += trail.refusals(message, "stop", _NOT_THEIRS, spared)
            response.texts.append("Not yours to stop, so still open:" + listed([title(each) for each in spared]))
        return response

    def _turns(self, message: Incoming) -> list[Turn]:
        return self._runner.turns(message.channel, _scope(message))

    async def _may_steer(self, message: Incoming, turn: Turn, mine: list[Request]) -> bool:
        people = self._gate.directory
        if (person := await people.person(message.user)).admin or turn.user in person.ids:
            return True
        if any(turn.owns(request) for request in mine):
            return True
        approvers = (DEFAULTS | self._gate.rules.applying(turn.channel, None))["approvers"]
        return person.among(await people.everyone(approvers.people))

    async def _stop(
        self, message: Incoming, turns: list[Turn], requests: list[Request], started: list[Request]
    ) -> Response:
        reason = f"Stopped by {(await self._gate.directory.person(message.user)).name}."
        running = [turn for turn in turns if not turn.stopped]
        response = Response(audited=[trail.entry("stopped", message, f"The turn for {turn.user}.") for turn in running])
        dropped = []
        for turn in turns:
            turn.stop(reason, message.act)
            dropped += self._runner.drop(turn.channel, turn.thread, lambda each: each.at < message.at)
            # For a message that was typed before this, and has yet to arrive.
            stopped = Mark("stopped", message.at, about=turn.thread)
            response.statements.append(threads.mark(turn.channel, turn.thread, stopped))
        response.statements += map(threads.close, dropped)
        # Here, not by acting on the message again, which would no longer find what was dropped.
        cancels = (partial(self._gate.cancel, each.id, reason, act=message.act) for each in requests)
        closed = await asyncio.gather(*map(retry, cancels))
        never_ran = [each for each in closed if each.status == "denied" or each.run == "unused"]
        too_late = (each for each in (*closed, *started) if each.run not in (None, "unused"))
        notes = [f"{title(each)} will not run." for each in never_ran]
        notes += [f"{title(each)} had already started." for each in too_late]
        if dropped:
            count = "1 message" if len(dropped) == 1 else f"{len(dropped)} messages"
            notes.append(f"I dropped {count} that the agent had not read. Send again what you still want.")
        response.changed = bool(running or never_ran or dropped)
        response.texts.append(("Stopped." if turns or never_ran else "There is nothing here to stop.") + listed(notes))
        return response

    async def _extend(self, message: Incoming, control: Control) -> str:
        if not control.requests:
            return "No request is waiting here, so there is nothing to extend."
        example = f"`extend 30m {control.requests[0].code}`"
        if len(control.requests) > 1 or not control.length:
            return f"Say how long and which, as in {example}:{listed([title(each) for each in control.requests])}"
        try:
            seconds = parse_duration(control.length)
        except Refused:
            return f"Give a time with its unit, of up to 30 days, as in {example}."
        id = control.requests[0].id
        assert message.kind != "retraction"
        result = await self._gate.extend(
            id, seconds, by=message.user, via=message.kind, at=message.at, message=message.key
        )
        request = await self._gate.get(id)
        if result == "forbidden":
            return f"Only an approver can extend {title(request)}."
        if result == "ok":
            return f"Extended: {standing(request)}"
        at_limit = " A deadline is at most 30 days away." if request.status == "pending" and request.expires_at else ""
        return f"That changed nothing: {standing(request)}{at_limit}"


def _pause(word: str, turns: list[Turn]) -> str:
    if not turns:
        return f"No turn is running here, so there is nothing to {word}."
    pausing = word == "pause"
    if not any([turn.set_paused(pausing) for turn in turns]):  # noqa: C419 (each must be told)
        return "It is already paused." if pausing else "It is not paused."
    return "Paused at the next step. Deadlines keep running. Say `resume` to go on." if pausing else "Resumed."


def _scope(message: Incoming) -> str | None:
    return None if message.direct and message.top_level else message.thread


def _status(turns: list[Turn], requests: tuple[Request, ...]) -> str:
    about_turns = [f"The turn for {mention(turn.user)} is {turn.state}." for turn in turns]
    about_requests = [standing(each) for each in requests]
    return " ".join(about_turns or ["No turn is running here."]) + listed(about_requests)
