"""Waiting for something to happen in the sandbox."""

import asyncio


class Changes:
    def __init__(self) -> None:
        self.count = 0
        self._waiters: set[asyncio.Future[None]] = set()

    def announce(self) -> None:
        self.count += 1
        for waiter in self._waiters:
            _wake(waiter)
        self._waiters.clear()

    async def wait(self, at_most: float) -> None:
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        timer = loop.call_later(at_most, _wake, waiter)
        self._waiters.add(waiter)
        try:
            await waiter
        finally:
            timer.cancel()
            self._waiters.discard(waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
