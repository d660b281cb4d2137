"""When a conversation is read back: after a start or a reconnect, before an expiry, and before a yes that must wait."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime

from sayso.bot.inbox.conversations import Conversation, conversation, conversations
from sayso.bot.inbox.gaps import Gaps
from sayso.bot.inbox.inbox import Inbox
from sayso.bot.limits import Limits
from sayso.bot.slack.messages.delivery import Delivery
from sayso.gate.errors import Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.tasks import Tasks, backoff
from sayso.gate.waits import Backlog

_NEVER = datetime.max.replace(tzinfo=UTC)


class CatchUp(Backlog):
    def __init__(
        self, gate: Gate, delivery: Delivery, inbox: Inbox, gaps: Gaps, limits: Limits, is_offline: Callable[[], bool]
    ) -> None:
        self._is_offline = is_offline
        self._gate, self._delivery, self._inbox, self._gaps, self._limits = gate, delivery, inbox, gaps, limits
        self._last_looks = 0
        self._sweeper: asyncio.Task[None] | None = None
        self._tasks = Tasks()

    async def close(self) -> None:
        await self._tasks.close()

    def everywhere(self, just_ended: Iterable[Request] = ()) -> None:
        """Events may have been missed: read each waiting thread before anything newer acts in it."""
        nearest_first = sorted(self._gate.pending(), key=lambda each: each.expires_at or _NEVER)
        approved = [each for each in self._gate.unfinished() if each.state == "approved"]
        for request in (*approved, *nearest_first, *just_ended):
            places = conversations(request)
            for where in places if request.card else places[:-1]:
                self._gaps.fall_behind(where, request)
            if request.channel and self._delivery.arriving(request.channel) is request:
                self.missed([request])  # its thread is read once that is known
        if self._sweeper:
            self._sweeper.cancel()
        self._sweeper = self._tasks.spawn(self._sweep())

    def missed(self, requests: Iterable[Request]) -> None:
        """An answer to these may have gone by: read their threads before anything newer acts there."""
        for request in requests:
            if request.unstarted and (request.card or request.status == "pending"):
                for where in conversations(request):
                    self._gaps.unread.setdefault(request.id, set()).add(where)
                    if self._inbox.is_working(where):
                        self._gaps.reopen(where)

    def missed_if_offline(self, requests: Iterable[Request]) -> None:
        """The API works while the socket is down, so what it brings could overtake a no that was typed in Slack."""
        if self._is_offline():
            self.missed(requests)

    def hear(self, event: Event) -> None:
        # With a `detail`, the card has been up for some time, unrouted.
        if event.kind == "placed" and event.channel and (event.detail or event.request in self._gaps.unread):
            self._gaps.unread.pop(event.request or "", None)  # it may have landed elsewhere than was asked
            self._look(where := conversation(event.channel, event.thread))
            self.missed(where.unstarted(self._gate))
        elif event.kind in ("denied", "answered", "collected", "unused") and event.request:
            self._gaps.unread.pop(event.request, None)

    def require_read(self, id: str) -> None:
        """Before a yes acts. Raises `Unavailable`, and reads again, while it could overtake an unseen no."""
        if (request := self._gate.peek(id)) and request.card and request.takes_a_yes:
            if (where := conversations(request)[-1]) in self._gaps.unread.get(id, ()):
                if not self._gaps.is_reading(where):
                    self._look(where)
                raise Unavailable("An earlier answer may have been missed, and the thread has yet to be read.")

    async def require_caught_up(self, request: Request) -> None:
        """`require_read`, for a yes that does not queue behind its thread's messages."""
        if request.card:
            self.missed_if_offline([request])
            if not await self.caught_up(*conversations(request)[-1], self._limits.call_s):
                raise Unavailable("Earlier messages in its thread have yet to be read and acted on.")
            self.require_read(request.id)

    def is_caught_up(self, request: Request) -> bool:
        if not self._inbox.started.is_set() or (request.card and self._is_offline()):
            return False
        return self._nothing_waits(request)

    async def wait_until_caught_up(self, request: Request) -> bool:
        """Until what was typed about the request has acted. False if its thread stays unread for too long."""
        self.missed_if_offline([request])
        await self._inbox.started.wait()
        for pause in backoff(self._limits.answer_s, first_s=self._limits.first_retry_s):
            for where in conversations(request):
                await self.caught_up(*where)
            latest = self._gate.peek(request.id)
            if latest is None or not latest.unstarted or self._nothing_waits(request := latest):
                return True
            await asyncio.sleep(pause)
        return False

    def _nothing_waits(self, request: Request) -> bool:
        if request.card and request.id in self._gaps.unread:
            return False
        return not any(self._inbox.may_stop(where, request) for where in conversations(request))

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
