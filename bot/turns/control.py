"""The state of one turn: started, waiting, busy, paused or stopped."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from enum import StrEnum

from sayso.bot.turns.resumable_requests import ResumableRequests
from sayso.gate.gate import Gate
from sayso.gate.owner import Owner
from sayso.gate.request import Act, Request
from sayso.gate.routing.incoming import Incoming


class Stopped(BaseException):
    """The turn has been stopped. It is not an `Exception`, so an agent's `except Exception` does not catch it."""


class State(StrEnum):
    """Each value is the wording that `status` shows."""

    WAITING_FOR_SLOT = "waiting for a free place"
    WORKING = "working"
    WAITING_FOR_ANSWER = "waiting for an answer"
    PAUSED = "paused"
    STOPPING = "stopping"


class TurnControl:
    """The bot pauses and stops a turn through this. The agent's `Turn` reports here what it is doing."""

    def __init__(
        self,
        trigger: Incoming,
        gate: Gate,
        owner: Owner,
        resumable: ResumableRequests | None,
        *,
        resumed: bool,
        on_activity: Callable[[], None],
        on_pause: Callable[[bool], None],
    ) -> None:
        """`resumable` is None if the agent cannot continue after a restart."""
        self.user, self.channel, self.thread, self.since = trigger.user, trigger.channel, trigger.thread, trigger.at
        self.resumed = resumed  # it began before a restart
        self._gate, self._owner, self._resumable = gate, owner, resumable
        self._on_activity, self._on_pause = on_activity, on_pause
        self._started = self._suspended = False
        self._waits = 0
        self._busy: dict[asyncio.Timeout, bool] = {}  # True if `stop` may interrupt that work
        self._unpaused = asyncio.Event()
        self._unpaused.set()

    @property
    def state(self) -> State:
        if self.stopped:
            return State.STOPPING
        if not self._unpaused.is_set():
            return State.PAUSED
        if not self._started:
            return State.WAITING_FOR_SLOT
        return State.WAITING_FOR_ANSWER if self.idle else State.WORKING

    @property
    def started(self) -> bool:
        return self._started

    @property
    def stopped(self) -> bool:
        return self._owner.gone is not None

    @property
    def suspended(self) -> bool:
        """Whether it was a shutdown that stopped the turn."""
        return self._suspended

    @property
    def idle(self) -> bool:
        """Whether it only waits, for an answer or for the end of a pause."""
        return self._waits > 0 and not self._busy

    @property
    def may_be_silent(self) -> bool:
        """Whether it is waiting or busy, so that silence does not mean that it is stuck."""
        return bool(self._waits or self._busy)

    def owns(self, request: Request) -> bool:
        return request.id in self._owner.requests

    # What the agent is doing

    def note_activity(self) -> None:
        self._on_activity()

    async def checkpoint(self) -> None:
        await asyncio.sleep(0)  # otherwise an agent's loop with no other await would block the `stop` message
        while not self._unpaused.is_set():
            with self.waiting():
                await self._unpaused.wait()
        self.note_activity()
        if self._owner.gone:
            raise Stopped(self._owner.gone)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Time in this block does not count as silence."""
        self._waits += 1
        self.note_activity()
        try:
            yield
        finally:
            self._waits -= 1
            self.note_activity()

    @asynccontextmanager
    async def busy(self, seconds: float, *, interruptible: bool) -> AsyncIterator[None]:
        async with asyncio.timeout(0 if interruptible and self.stopped else seconds) as limit:
            self._busy[limit] = interruptible
            self.note_activity()
            try:
                yield
            finally:
                del self._busy[limit]
                self.note_activity()

    # What the bot does to the turn

    def start(self) -> None:
        self._started = True
        self.note_activity()

    def set_paused(self, paused: bool) -> bool:
        """Returns whether that changed anything."""
        changed = paused == self._unpaused.is_set() and not self.stopped
        if changed:
            self._unpaused.clear() if paused else self._unpaused.set()
            self._gate.set_paused(self._owner, paused)
            self._on_pause(paused)
        return changed

    def stop(self, reason: str, act: Act | None = None) -> None:
        """Withdraw the turn's requests now. The turn itself ends at its next checkpoint."""
        self._gate.leave(self._owner, reason, act)
        self._interrupt()

    def suspend(self, reason: str) -> None:
        """Stop the turn for a shutdown. Its resumable requests stay open."""
        self._suspended = not self.stopped
        if self._resumable and not self.stopped:
            self._resumable.suspend(reason)
            self._interrupt()
        else:
            self.stop(reason)

    def _interrupt(self) -> None:
        for limit, interruptible in self._busy.items():
            if interruptible and not limit.expired():
                limit.reschedule(0)
        self._unpaused.set()
        self.note_activity()
