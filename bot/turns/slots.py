"""Limits how many turns work at once. A turn that is paused or waits for an answer uses no slot."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable

from sayso.bot.limits import Limits
from sayso.bot.turns.control import TurnControl


class Slots:
    """Each slot is held by a thread, for its current turn."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._working: set[Hashable] = set()
        self._waiting: OrderedDict[Hashable, asyncio.Event] = OrderedDict()

    async def acquire(self, thread: Hashable, turn: TurnControl, on_wait: Callable[[], Awaitable[None]]) -> None:
        """Return when the turn has a slot, or has been stopped. `on_wait` is called first if no slot is free."""
        # A resumed turn had a slot before the restart, and will soon wait for its answer again.
        if turn.resumed or (self._has_room() and not self._waiting):
            self._working.add(thread)
            return
        ready = self._waiting[thread] = asyncio.Event()
        await on_wait()
        await ready.wait()

    def update(self, thread: Hashable, turn: TurnControl | None) -> None:
        """Call this whenever the thread's turn changes state or ends."""
        if turn is None or turn.idle:
            self._working.discard(thread)
        elif turn.started:
            self._working.add(thread)  # even over the limit: a turn that has got its answer never waits for a slot
        elif turn.stopped and thread in self._waiting:
            self._waiting.pop(thread).set()
        while self._waiting and self._has_room():
            first, ready = self._waiting.popitem(last=False)
            self._working.add(first)
            ready.set()

    def _has_room(self) -> bool:
        return len(self._working) < self._limits.working_turns
