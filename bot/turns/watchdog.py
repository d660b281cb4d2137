"""Runs an agent for one turn, and cuts it off if it falls silent or will not stop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from sayso.bot.limits import Limits
from sayso.bot.turns.turn import Stopped, Turn
from sayso.gate.clock import describe_duration
from sayso.gate.errors import Refused
from sayso.gate.request import Denied

log = logging.getLogger("sayso")

Work = Callable[[], Awaitable[str | None]]
UNWIND_S = 5
_SUSPENDED_S = 3  # an alarm this late means that the whole process stood still, which is not the turn's silence


class Watchdog:
    def __init__(self, turn: Turn, limits: Limits) -> None:
        self._turn, self._limits = turn, limits
        self._time_up: asyncio.Future[None] | None = None  # while the agent runs
        self._alarm: asyncio.TimerHandle | None = None
        self._in_grace = self._excused = False
        self._epitaph: str | None = None

    async def run(self, agent: Work) -> str | None:
        """Gives what the thread should be told of how the turn ended."""
        turn = self._turn
        if turn.stopped:
            return self._epitaph
        self._time_up = asyncio.get_running_loop().create_future()
        turn.start()
        task = asyncio.create_task(self._work(agent))
        try:
            ends: list[asyncio.Future[Any]] = [task, self._time_up]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._time_up = None
            self._set_alarm(None)
            cut_off = task.cancel()
        if not cut_off:
            return (self._epitaph or "The turn was cancelled.") if task.cancelled() else task.result()
        silent = f"The turn showed no sign of life for {describe_duration(self._limits.silence_s)}, so I ended it."
        why = self._epitaph or ("The turn did not stop in time, so I cut it off." if turn.stopped else silent)
        turn.stop(why)
        await asyncio.wait([task], timeout=UNWIND_S)
        return f"{why} Whatever it was doing may be half done."

    def note_activity(self) -> None:
        if self._in_grace:  # no sign of life moves the end of a grace period
            return
        if self._turn.stopped:
            self._give_grace(self._limits.grace_s)
        else:
            self._set_alarm(self._limits.silence_s if self._turn.watched else None)

    def shut_down(self, why: str) -> None:
        """The thread is told why, unless the turn finishes or can be resumed."""
        self._epitaph = None if self._turn.stopped else why
        self._give_grace(self._limits.drain_s)
        self._turn.suspend(why)

    def _give_grace(self, seconds: float) -> None:
        self._in_grace = True
        self._set_alarm(seconds)

    def _set_alarm(self, seconds: float | None) -> None:
        if self._alarm:
            self._alarm.cancel()
        if seconds is not None and self._time_up and not self._time_up.done():
            self._alarm = asyncio.get_running_loop().call_later(seconds, self._ring, seconds)

    def _ring(self, seconds: float) -> None:
        assert self._alarm
        assert self._time_up
        if asyncio.get_running_loop().time() - self._alarm.when() > _SUSPENDED_S and not self._excused:
            self._excused = True  # only once: an agent that blocks the event loop looks the same
            self._set_alarm(seconds)
        else:
            self._time_up.set_result(None)

    async def _work(self, agent: Work) -> str | None:
        turn = self._turn
        try:
            if reply := await _answer(agent, turn):
                await turn.say(reply)
                return None  # it finished, and "ask again" would invite a second run
        except (Exception, SystemExit, BaseExceptionGroup):
            log.exception("The agent failed in thread %s:%s", turn.channel, turn.thread)
            return "The agent hit an error and stopped. The server's log has the details."
        return self._epitaph


async def _answer(agent: Work, turn: Turn) -> str | None:
    """A stop or a denial ends a turn politely, even from inside a task group."""
    reply: object = None
    try:
        reply = await agent()
    except* Stopped:
        pass
    except* (Denied, Refused) as denials:
        first: BaseException = denials
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        if not (isinstance(first, Denied) and first.decision.id in turn.expired_here):
            reply = f"Not done: {first}"
    return str(reply) if reply else None
