"""The results of actions that ran in this process, until the database has them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from sayso.gate.tasks import Tasks, retry

log = logging.getLogger("sayso")


class Results:
    def __init__(self) -> None:
        self._storing = Tasks()

    async def store(self, id: str, write: Callable[[], Awaitable[object]]) -> None:
        """Returns after the first try. If the database failed, the write is retried in the background."""
        tried = asyncio.Event()

        def on_failure(error: Exception) -> None:
            log.error("The result of request %s is waiting for the database: %s", id, error)
            tried.set()

        # In a task of its own, so that the result is stored even if the caller is cancelled here.
        storing = self._storing.spawn(retry(write, longest_s=30, on_failure=on_failure))
        storing.add_done_callback(lambda _: tried.set())
        await tried.wait()
        if storing.done():
            storing.result()

    async def close(self) -> None:
        await self._storing.close(grace_s=10)
