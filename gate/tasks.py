"""Owners for background work, so that none is lost, leaked or silent when it fails."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

from sayso.gate.errors import StoreError

log = logging.getLogger("sayso")
T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)

    async def close(self, grace_s: float = 0) -> None:
        """Give the tasks `grace_s` to finish, and cancel those that do not."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + grace_s
        while self._running and loop.time() < deadline:
            await asyncio.wait(self._running, timeout=deadline - loop.time())
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=5)


class Lanes(Generic[Key]):
    """Runs `work(key)` after each `kick(key)`: never twice at once for a key, and keys side by side."""

    def __init__(self, work: Callable[[Key], Awaitable[None]]) -> None:
        self._work = work
        self._kicked: dict[Key, bool] = {}
        self._tasks = Tasks()
        self._closed = False

    def __len__(self) -> int:
        return len(self._kicked)

    def kick(self, key: Key) -> None:
        if self._closed:
            return
        if key not in self._kicked:
            self._tasks.spawn(self._run(key))
        self._kicked[key] = True

    async def _run(self, key: Key) -> None:
        try:
            while self._kicked[key]:
                self._kicked[key] = False
                await self._work(key)
        finally:
            del self._kicked[key]

    async def close(self, grace_s: float = 0) -> None:
        self._closed = not grace_s
        await self._tasks.close(grace_s)
        self._closed = True


def backoff(patience_s: float, *, first_s: float = 0.1, longest_s: float = 30) -> Iterator[float]:
    """Pauses that double, for as long as patience lasts from this call."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + patience_s

    def pauses(pause: float) -> Iterator[float]:
        while (left := deadline - clock()) > 0:
            yield min(pause, left)
            pause = min(pause * 2, longest_s)

    return pauses(first_s)


async def despite_store_faults(step: Callable[[], Awaitable[T]], patience_s: float = 900) -> T:
    """Repeat a step while the database fails. Raises `StoreError` when patience runs out."""
    for pause in backoff(patience_s, longest_s=1):
        with suppress(StoreError):
            return await step()
        await asyncio.sleep(pause)
    return await step()
