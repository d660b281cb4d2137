"""Names for ids, to show to people outside Slack. Nothing is decided by them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping

from sayso.gate.errors import Unavailable
from sayso.gate.tasks import Tasks

log = logging.getLogger("sayso")

_FRESH_S = 60
_WAIT_S = 3


class Names:
    """Lists everyone at once. A look-up for each person in an export would use up Slack's rate limit."""

    def __init__(self, tasks: Tasks, *listings: Callable[[], Awaitable[Mapping[str, str]]]) -> None:
        self._tasks, self._listings = tasks, listings
        self._names: dict[str, str] = {}
        self._reading: asyncio.Task[None] | None = None
        self._began = 0.0

    async def known(self) -> Mapping[str, str]:
        """Waits briefly for Slack, and then gives the names that were known before."""
        clock = asyncio.get_running_loop().time
        if self._reading is None or (self._reading.done() and clock() > self._began + _FRESH_S):
            self._reading, self._began = self._tasks.spawn(self._read()), clock()
        if not self._reading.done():
            await asyncio.wait([self._reading], timeout=max(0, self._began + _WAIT_S - clock()))
        return self._names

    async def _read(self) -> None:
        for listing in self._listings:
            try:
                self._names |= await listing()
            except Unavailable as error:
                log.warning("Some names could not be read: %s", error)
