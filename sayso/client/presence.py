"""For an asker that comes and goes: its request stays open, but an approval is collected only while it is there."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from sayso.api_models import Wait


class Presence:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._until = 0.0
        self._back = asyncio.Event()
        self.code: str | None = None  # of its request, once that is stored
        self.why_gone = ""  # for the card, if the request is withdrawn
        self.may_leave: asyncio.Future[None] = self._loop.create_future()

    def stay(self, seconds: float) -> None:
        """The asker is here for this long. `may_leave` is done once no poll can still collect an approval."""
        self._until = self._loop.time() + seconds
        self.may_leave = self._loop.create_future()
        self._back.set()

    async def fit(self, poll: Wait) -> Wait:
        """Shorten a poll to the asker's stay. If the asker is away, wait a while, and then only renew the lease."""
        if self._until <= self._loop.time():
            if not self.may_leave.done():
                self.may_leave.set_result(None)
            self._back.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(poll.seconds):
                    await self._back.wait()
        left_s = self._until - self._loop.time()
        return replace(poll, seconds=min(poll.seconds, left_s)) if left_s > 0 else replace(poll, collect=False)
