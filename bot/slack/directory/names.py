"""Names for ids, to show to people outside Slack. Nothing is decided by them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping

from sayso.bot.slack.directory.workspace import Workspace
from sayso.gate.errors import Unavailable
from sayso.gate.tasks import Tasks

log = logging.getLogger("sayso")

_FRESH_S = 60
_WAIT_S = 3


class Names:
    """Uses the stored names. A look-up for each person in an export would use up Slack's rate limit."""

    def __init__(self, tasks: Tasks, workspace: Workspace, groups: Callable[[], Awaitable[Mapping[str, str]]]) -> None:
        self._tasks, self._workspace, self._list_groups = tasks, workspace, groups
        self._groups: dict[str, str] = {}
        self._reading: asyncio.Task[None] | None = None
        self._began = 0.0

    async def of(self, ids: Iterable[str | None]) -> Mapping[str, str]:
        """Waits briefly for Slack, and then gives those of the names that are known."""
        clock = asyncio.get_running_loop().time
        if self._reading is None or (self._reading.done() and clock() > self._began + _FRESH_S):
            self._reading, self._began = self._tasks.spawn(self._refresh()), clock()
        if not self._reading.done():
            await asyncio.wait([self._reading], timeout=max(0, self._began + _WAIT_S - clock()))
        entries = await self._workspace.stored.with_ids(set(filter(None, ids)))
        return self._groups | {id: each.name for each in entries for id in (each.id, each.global_id) if id}

    async def _refresh(self) -> None:
        await asyncio.gather(self._workspace.members.refresh(), self._workspace.channels.refresh(), self._read_groups())

    async def _read_groups(self) -> None:
        try:
            self._groups |= await self._list_groups()
        except Unavailable as error:
            log.warning("Some names could not be read: %s", error)
