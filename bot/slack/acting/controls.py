"""`stop`, `pause`, `resume`, `status` and `extend`."""

import asyncio
from datetime import datetime

from sayso.bot.slack.acting import trail
from sayso.bot.slack.showing.cards import title
from sayso.bot.slack.showing.lines import listed, standing
from sayso.bot.slack.showing.markup import mention
from sayso.bot.turns.queue import Queue
from sayso.bot.turns.runner import Runner
from sayso.bot.turns.turn import Turn
from sayso.gate.durations import parse_duration
from sayso.gate.errors import Refused
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.incoming import Incoming, began
from sayso.gate.policy import DEFAULTS
from sayso.gate.request import Request
from sayso.gate.router import Control

_NOT_THEIRS = "you are neither the requester nor an approver"


class Controls:
    def __init__(self, gate: Gate, runner: Runner, queue: Queue) -> None:
        self._gate, self._runner, self._queue = gate, runner, queue

    def busy_since(self, message: Incoming, *, queue_too: bool) -> datetime | None:
        """When the oldest turn or queued action that this message could control began."""
        queued = [began(each) for each in self._queued(message)] if queue_too else []
        return min([turn.since for turn in self._turns(message)] + queued, default=None)

    async def drop_approved(self, message: Incoming) -> None:
        """For `no all`: denying the first in a queue must not start those behind it that already had their yes."""
        approved = [each for each in self._queued(message) if each.state == "approved" and not message.by_app]
        mine = [each for each in approved if await self._may_stop(message, each)]
        reason = f"{(await self._gate.directory.person(message.user)).name} said no to all."
        await asyncio.gather(*(self._gate.cancel(each.id, reason, act=message.act) for each in mine))

    async def apply(self, message: Incoming, control: Control) -> tuple[str, list[Event]]:
        """Does it, if this person may. Returns what to tell them, and what the audit trail has yet to record."""
        turns = [turn for turn in self._turns(message) if turn.since < message.at]
        requests = list({each.id: each for each in (*control.requests, *self._queued(message))}.values())
        if control.word == "status":
            return _status(turns, requests), []
        if control.word == "extend":
            return await self._extend(message, control), []
        mine = [each for each in requests if await self._may_stop(message, each)]
        steered = [turn for turn in turns if await self._may_steer(message, turn, mine)]
        if not steered and (turns or control.word == "stop") and not (mine and control.word == "stop"):
            refused = trail.refusals(message, control.word, _NOT_THEIRS, requests)
            return f"Only the person who asked, or an approver, can {control.word} this.", refused
        if control.word != "stop":
            return _pause(control.word, steered), []
        ended = [trail.entry("stopped", message, f"The turn for {turn.user}.") for turn in steered]
        stopping = {each.id for each in mine}
        spared = [each for each in requests if each.id not in stopping and not any(turn.owns(each) for turn in steered)]
        refused = trail.refusals(message, "stop", _NOT_THEIRS, spared) if spared else []
        return await self._stop(message, steered, mine), ended + refused

    def _turns(self, message: Incoming) -> list[Turn]:
        return self._runner.turns(message.channel, _scope(message))

    def _queued(self, message: Incoming) -> list[Request]:
        return [each for each in self._queue.waiting(message.channel, _scope(message)) if began(each) < message.at]

    async def _may_stop(self, message: Incoming, request: Request) -> bool:
        person = await self._gate.directory.standing(message.user, request)
        return person.against_vote(request, "no", message.at) is None

    async def _may_steer(self, message: Incoming, turn: Turn, mine: list[Request]) -> bool:
        people = self._gate.directory
        if (person := await people.person(message.user)).admin or turn.user in person.ids:
            return True
        if any(turn.owns(request) for request in mine):
            return True
        approvers = (DEFAULTS | self._gate.rules.applying(turn.channel, None))["approvers"]
        return person.among(await people.everyone(approvers.people))

    async def _stop(self, message: Incoming, turns: list[Turn], requests: list[Request]) -> str:
        reason = f"Stopped by {(await self._gate.directory.person(message.user)).name}."
        for turn in turns:
            turn.stop(reason, message.act)
        # Together, or ending one queued action would let the next one start.
        closed = await asyncio.gather(*(self._gate.cancel(each.id, reason, act=message.act) for each in requests))
        running = [f"{title(each)} had already started." for each in closed if each.run == "started"]
        never_ran = (each for each in closed if each.status == "denied" or each.run == "unused")
        cancelled = [f"{title(each)} will not run." for each in never_ran]
        return "Stopped." + listed(cancelled + running)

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
        return f"Extended: {standing(request)}" if result == "ok" else f"That changed nothing: {standing(request)}"


def _pause(word: str, turns: list[Turn]) -> str:
    if not turns:
        return f"No turn is running here, so there is nothing to {word}."
    pausing = word == "pause"
    if not any([turn.set_paused(pausing) for turn in turns]):  # noqa: C419 (each must be told)
        return "It is already paused." if pausing else "It is not paused."
    return "Paused at the next step. Deadlines keep running. Say `resume` to go on." if pausing else "Resumed."


def _scope(message: Incoming) -> str | None:
    return None if message.direct and message.top_level else message.thread


def _status(turns: list[Turn], requests: list[Request]) -> str:
    about_turns = [f"The turn for {mention(turn.user)} is {turn.state}." for turn in turns]
    about_requests = [standing(each) + (" It is running." if each.run == "started" else "") for each in requests]
    return " ".join(about_turns or ["No turn is running here."]) + listed(about_requests)
