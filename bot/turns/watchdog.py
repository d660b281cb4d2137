"""Runs one turn's work, and cancels it if the turn is silent for too long or does not stop in time."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from sayso.bot.limits import Limits
from sayso.bot.turns.control import TurnControl
from sayso.gate.clock import describe_duration

CLEAN_UP_S = 5  # how long a cancelled agent may take to clean up
_FROZEN_S = 3  # a timer this late means that the whole process was frozen, which is not the turn's fault


class Watchdog:
    def __init__(self, control: TurnControl, limits: Limits) -> None:
        self._control, self._limits = control, limits
        self._time_up: asyncio.Future[None] | None = None  # set only while the work runs
        self._timer: asyncio.TimerHandle | None = None
        self._in_grace = self._was_frozen = False
        self._shutdown_notice: str | None = None

    @property
    def shutdown_notice(self) -> str | None:
        """What to tell the thread, if a shutdown has stopped the turn."""
        return self._shutdown_notice

    async def run(self, work: Callable[[], Coroutine[Any, Any, str | None]]) -> str | None:
        """Returns the notice that tells the thread how the turn ended. If `work` finishes, that is its result."""
        control = self._control
        if control.stopped:
            return self._shutdown_notice
        self._time_up = asyncio.get_running_loop().create_future()
        control.start()
        task = asyncio.create_task(work())
        try:
            ends: list[asyncio.Future[Any]] = [task, self._time_up]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._time_up = None
            self._set_timer(None)
            cut_off = task.cancel()
        if not cut_off:
            return (self._shutdown_notice or "The turn was cancelled.") if task.cancelled() else task.result()
        silent = f"The turn showed no sign of life for {describe_duration(self._limits.silence_s)}, so I ended it."
        too_slow = "The turn did not stop in time, so I cut it off."
        why = self._shutdown_notice or (too_slow if control.stopped else silent)
        control.stop(why)
        await asyncio.wait([task], timeout=CLEAN_UP_S)
        return f"{why} Whatever it was doing may be half done."

    def note_activity(self) -> None:
        if self._in_grace:  # activity does not extend a grace period
            return
        if self._control.stopped:
            self._start_grace(self._limits.grace_s)
        else:
            self._set_timer(None if self._control.may_be_silent else self._limits.silence_s)

    def shut_down(self, why: str) -> None:
        """Stop the turn for a shutdown. The thread is told `why`, unless the turn finishes or can be resumed."""
        self._shutdown_notice = None if self._control.stopped else why
        self._start_grace(self._limits.drain_s)
        self._control.suspend(why)

    def _start_grace(self, seconds: float) -> None:
        self._in_grace = True
        self._set_timer(seconds)

    def _set_timer(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if seconds is not None and self._time_up and not self._time_up.done():
            self._timer = asyncio.get_running_loop().call_later(seconds, self._on_timer, seconds)

    def _on_timer(self, seconds: float) -> None:
        assert self._timer
        assert self._time_up
        if asyncio.get_running_loop().time() - self._timer.when() > _FROZEN_S and not self._was_frozen:
            self._was_frozen = True  # allowed only once, because an agent that blocks the event loop looks the same
            self._set_timer(seconds)
        else:
            self._time_up.set_result(None)
