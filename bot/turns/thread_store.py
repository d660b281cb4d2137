"""What turns store about one thread: their start and end, the messages that they took, and the agent's memory."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sayso.bot.turns.services import TurnServices
from sayso.gate.clock import now
from sayso.gate.errors import StoreError
from sayso.gate.routing.incoming import Incoming, Mark
from sayso.gate.tasks import retry
from sayso.storage import threads
from sayso.storage.driver import Statement

log = logging.getLogger("sayso")


class ThreadStore:
    def __init__(self, channel: str, thread: str, services: TurnServices) -> None:
        self._channel, self._thread, self._services = channel, thread, services

    async def begin_turn(self, trigger: Incoming) -> bool:
        """Record that this message has started a turn. Returns False if the database stays down."""
        return await self._write(
            [
                threads.close(trigger),
                threads.begin_turn(self._channel, self._thread, trigger.user),
                threads.mark(self._channel, self._thread, Mark("turn", trigger.at)),
            ]
        )

    async def end_turn(self, taken: Sequence[Incoming], notice: str | None, to: str) -> None:
        """Record that the turn has ended. The messages that it took are closed again, in case `close_soon` failed."""
        await self._write([*map(threads.close, taken), threads.end_turn(self._channel, self._thread)], notice, to)

    def close_soon(self, messages: Sequence[Incoming]) -> None:
        """Take these messages out of the inbox, without waiting for the write."""
        self._write_soon([threads.close(message) for message in messages])

    async def post_notice(self, text: str) -> None:
        """The notice is lost if the database is down."""
        with suppress(StoreError):
            await self._append([], text, None)

    async def remember(self, memory: object) -> None:
        await self._services.store.writer.write([threads.remember(self._channel, self._thread, now(), memory)])

    def remember_soon(self, memory: object) -> None:
        self._write_soon([threads.remember(self._channel, self._thread, now(), memory)])

    async def recall(self) -> object:
        return await self._services.store.threads.recall(self._channel, self._thread)

    async def _write(self, statements: list[Statement], notice: str | None = None, to: str | None = None) -> bool:
        limits = self._services.limits
        try:
            await retry(
                partial(self._append, statements, notice, to),
                limits.answer_s,
                first_s=limits.first_retry_s,
                longest_s=30,
                on_failure=partial(log.error, "A turn is waiting for the database: %s"),
            )
        except StoreError as error:
            log.error("A turn gave up waiting for the database: %s", error)
            return False
        return True

    def _write_soon(self, statements: list[Statement]) -> None:
        """For callers that cannot wait. A failed write is not retried."""
        with suppress(StoreError):
            self._append(statements, None, None).cancel()  # this drops the result; the write still happens

    def _append(self, statements: list[Statement], notice: str | None, to: str | None) -> asyncio.Future[None]:
        events = [self._services.chat.notice(self._channel, self._thread, notice, to=to)] if notice else []
        return self._services.store.log.append(events, statements)
