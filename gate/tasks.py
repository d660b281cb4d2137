"""Owners for background tasks, so that no task is leaked and no failure goes unlogged."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from sayso.gate.errors import SaysoError, StoreError

log = logging.getLogger("sayso")
T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)
_LONGEST_TURN_S = 0.002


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
    """Runs `work(key)` after each `kick(key)`. Runs for one key never overlap. Different keys run concurrently."""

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
    """Pauses that double, for a caller that waits for a condition. They end `patience_s` after this call."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + patience_s

    def pauses(pause: float) -> Iterator[float]:
        while (left := deadline - clock()) > 0:
            yield min(pause, left)
            pause = min(pause * 2, longest_s)

    return pauses(first_s)


async def retry(
    step: Callable[[], Awaitable[T]],
    patience_s: float = 900,
    *,
    on: type[SaysoError] | tuple[type[SaysoError], ...] = StoreError,
    first_s: float = 0.1,
    longest_s: float = 1,
    on_failure: Callable[[SaysoError], object] | None = None,
) -> T:
    """The one retry loop. Repeats `step` after the errors in `on`, with pauses that double.

    It raises an error that is `final`, and the last error once `patience_s` has passed. It waits an error's own
    `retry_after_s`, if there is time for that.
    """
    loop = asyncio.get_running_loop()
    give_up_at, pause_s = loop.time() + patience_s, first_s
    while True:
        try:
            return await step()
        except on as error:
            left_s = give_up_at - loop.time()
            if error.final or left_s <= error.retry_after_s:
                raise
            if on_failure:
                on_failure(error)
            wait_s = error.retry_after_s or min(pause_s, left_s)
        await asyncio.sleep(wait_s)
        pause_s = min(2 * pause_s, longest_s)


async def yielding(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, with a turn for other tasks whenever the caller has worked on them for a few milliseconds."""
    began = time.perf_counter()
    for item in items:
        yield item
        if time.perf_counter() - began > _LONGEST_TURN_S:
            await asyncio.sleep(0)
            began = time.perf_counter()
