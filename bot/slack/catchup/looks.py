"""When a conversation is read back: after a start or a reconnect, before an expiry, and before a yes that must wait."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from sayso.bot.limits import Limits
from sayso.bot.slack.acting.inbox import Inbox
from sayso.bot.slack.catchup.gaps import Gaps
from sayso.bot.slack.conversations import Conversation, conversation
from sayso.bot.slack.showing.delivery import Delivery
from sayso.gate.errors import Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.tasks import Tasks, backoff

_NEVER = datetime.max.replace(tzinfo=UTC)


class CatchUp:
    def __init__(self, gate: Gate, delivery: Delivery, inbox: Inbox, gaps: Gaps, limits: Limits) -> None:
        self._gate, self._delivery, self._inbox, self._gaps, self._limits = gate, delivery, inbox, gaps, limits
        self._last_looks = 0
        self._sweeper: asyncio.Task[None] | None = None
        self._tasks = Tasks()

    async def close(self) -> None:
        await self._tasks.close()

    def everywhere(self, just_ended: Iterable[Request] = ()) -> None:
        """Events may have been missed: read each waiting thread before anything newer acts in it."""
        nearest_first = sorted(self._gate.pending(), key=lambda each: each.expires_at or _NEVER)
        queued = [each for each in self._gate.unfinished() if each.owner == "queue" and each.state == "approved"]
        for request in (*queued, *nearest_first, *just_ended):  # a `stop` still holds back a queued action
            if request.channel and request.card:
                self._gaps.fall_behind(conversation(request.channel, request.thread), request)
            elif request.channel and self._delivery.arriving(request.channel) is request:
                self._gaps.unread.add(request.id)  # its thread is read once that is known
        if self._sweeper:
            self._sweeper.cancel()
        self._sweeper = self._tasks.spawn(self._sweep())

    def missed(self, requests: Iterable[Request]) -> None:
        """An answer to these may have gone by: read their threads before anything newer acts there."""
        for request in requests:
            if request.channel and request.status == "pending":
                self._gaps.unread.add(request.id)
                if self._inbox.is_working(where := conversation(request.channel, request.thread)):
                    self._gaps.reopen(where)

    def hear(self, event: Event) -> None:
        # With a `detail`, the card has been up for some time, unrouted.
        if event.kind == "placed" and event.channel and (event.detail or event.request in self._gaps.unread):
            self._look(conversation(event.channel, event.thread))
            self.missed(self._gate.pending(channel=event.channel, thread=event.thread))
        elif event.kind in ("approved", "denied", "answered", "collected", "unused") and event.request:
            self._gaps.unread.discard(event.request)

    def require_read(self, id: str) -> None:
        """Before a yes acts. Raises `Unavailable`, and reads again, while it could overtake an unseen no."""
        if id in self._gaps.unread and (request := self._gate.peek(id)) and request.channel and request.card:
            if not self._gaps.is_reading(where := conversation(request.channel, request.thread)):
                self._look(where)
            raise Unavailable("An earlier answer may have been missed, and the thread has yet to be read.")

    async def require_caught_up(self, request: Request) -> None:
        """`require_read`, for a yes that does not queue behind its thread's messages."""
        if request.channel and request.card:
            if not await self.caught_up(request.channel, request.thread, self._limits.call_s):
                raise Unavailable("Earlier messages in its thread have yet to be read and acted on.")
            self.require_read(request.id)

    async def heard_out(self, queued: Request) -> bool:
        """Wait until what was typed about a queued action has acted. False if its thread stays unread for too long."""
        for pause in backoff(self._limits.answer_s, first_s=self._limits.first_retry_s):
            acted = [await self.caught_up(channel or "", thread) for channel, thread in queued.threads]
            if all(acted) and queued.id not in self._gaps.unread:
                return True
            await asyncio.sleep(pause)
            if queued.id in self._gaps.unread and queued.channel:  # the sweep may have given up by now
                self._gaps.fall_behind(conversation(queued.channel, queued.thread), queued)
        return False

    async def caught_up(self, channel: str, thread: str | None, within_s: float | None = None) -> bool:
        """Wait until what has been typed in a conversation has been acted on. False if that takes too long."""
        where = conversation(channel, thread)
        with suppress(TimeoutError):
            async with asyncio.timeout(within_s or self._limits.last_look_s):
                await self._inbox.started.wait()
                self._gaps.due_if_unread(where)
                if self._inbox.is_working(where) or where in self._gaps.due:
                    await self._inbox.drain(where)
                return True
        return False

    async def last_look(self, request: Request, noticed: float) -> bool:
        """Apply unseen answers before a request expires. False if its thread could not be read in time."""
        if request.channel is None:
            return True
        self._last_looks += 1
        try:
            async with asyncio.timeout_at(noticed + self._limits.last_look_s):
                await self._delivery.settled(request.channel, request.thread)
                request = await self._gate.get(request.id)
                return request.card is None or await self._look(conversation(request.channel or "", request.thread))
        except TimeoutError:
            return False
        finally:
            self._last_looks -= 1

    def _look(self, where: Conversation) -> asyncio.Future[bool]:
        self._gaps.due.add(where)
        return self._inbox.drain(where)

    async def _sweep(self) -> None:
        """One at a time, and again for those that could not be read."""
        behind = self._gaps.behind
        for pause in backoff(self._limits.answer_s, first_s=self._limits.first_retry_s * 4):
            for where in list(behind):
                await self._yield_to_deadlines()
                if where in behind:
                    await self._look(where)
            if not behind:
                break
            await asyncio.sleep(pause)
        behind.clear()

    async def _yield_to_deadlines(self) -> None:
        """An expiry's last look has first call on Slack's rate limit."""
        for pause in backoff(self._limits.last_look_s, first_s=0.05, longest_s=0.5):
            if not self._last_looks:
                return
            await asyncio.sleep(pause)
