"""Works through stored messages: each conversation in the order of typing, and conversations side by side."""

import asyncio
import heapq
import logging
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sayso.bot.limits import Limits
from sayso.bot.slack.catchup.gaps import Gaps, Read
from sayso.bot.slack.conversations import Conversation, conversation
from sayso.bot.slack.showing import lines
from sayso.bot.slack.showing.delivery import Delivery
from sayso.gate.errors import StoreError, Unavailable
from sayso.gate.gate import Gate
from sayso.gate.incoming import Incoming, Mark
from sayso.gate.request import Request
from sayso.gate.tasks import Lanes, backoff
from sayso.storage import threads
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")


@dataclass(slots=True)
class _Lane:
    waiting: list[tuple[datetime, str, Incoming]] = field(default_factory=list)  # a heap
    begun: dict[str, Iterator[float]] = field(default_factory=dict)  # with what patience is left for each message
    drained: list[asyncio.Future[bool]] = field(default_factory=list)
    could_read: bool = True


class Inbox:
    def __init__(
        self, store: SqlStore, gate: Gate, delivery: Delivery, gaps: Gaps, limits: Limits, *, reads_first: bool
    ) -> None:
        self.started = asyncio.Event()
        self._store, self._gate, self._delivery, self._gaps, self._limits = store, gate, delivery, gaps, limits
        self._reads_first = reads_first  # a host app hides the bot's own messages, which can make a yes doubtful
        self._lanes: dict[Conversation, _Lane] = {}
        self._workers: Lanes[Conversation] = Lanes(self._work)
        self._open = 0

    def __len__(self) -> int:
        return self._open

    async def load(self) -> None:
        """Take up what the last process left. Call it before anything new can arrive."""
        for message in await self._store.threads.open_messages():
            self.add(message)

    def start(self, act: Callable[[Incoming], Awaitable[None]], read: Read) -> None:
        """Until now, messages are only held."""
        self._act, self._read = act, read
        self.started.set()

    async def close(self) -> None:
        await self._workers.close()

    @property
    def idle(self) -> bool:
        return not (self._lanes or self._gaps.due)

    @property
    def full(self) -> bool:
        return self._open >= self._limits.open_messages

    def check_room(self, message: Incoming) -> None:
        """What a read finds always has room, since the messages that fill the inbox may be waiting for it."""
        if self.full and not self._gaps.is_reading(conversation(message.channel, message.thread)):
            raise Unavailable("The inbox is full.")

    def add(self, message: Incoming) -> None:
        self._open += 1
        where = conversation(message.channel, message.thread)
        heapq.heappush(self._lane(where).waiting, (message.at, message.key, message))
        self._gaps.due_if_unread(where)
        # A message from after a deadline brings on the expiry, and with it the last look.
        if self._overdue(where, message) or (self._reads_first and message.kind == "typed"):
            self._gaps.due.add(where)

    def has_messages(self, where: Conversation) -> bool:
        lane = self._lanes.get(where)
        return bool(lane and (lane.waiting or lane.begun))

    def is_working(self, where: Conversation) -> bool:
        return where in self._lanes

    def drain(self, where: Conversation) -> asyncio.Future[bool]:
        """Done once the conversation has been read, if that is due, and acted on. False if it could not be read."""
        self._lane(where).drained.append(done := asyncio.get_running_loop().create_future())
        return done

    def _lane(self, where: Conversation) -> _Lane:
        self._workers.kick(where)
        return self._lanes.setdefault(where, _Lane())

    def _overdue(self, where: Conversation, message: Incoming) -> list[Request]:
        return [each for each in where.pending(self._gate) if each.overdue(message.at)]

    async def _work(self, where: Conversation) -> None:
        await self.started.wait()
        if (lane := self._lanes.get(where)) is None:
            return
        while lane.waiting or where in self._gaps.due:
            await self._delivery.settled(*where)
            if where in self._gaps.due:
                lane.could_read = await self._gaps.fill(where, self._read)
                continue
            _, key, message = entry = heapq.heappop(lane.waiting)
            if pause := await self._attempt(where, lane, message):
                heapq.heappush(lane.waiting, entry)
                await asyncio.sleep(pause)  # something older may turn up, and then goes first
            else:
                del lane.begun[key]
                self._open -= 1
        del self._lanes[where]
        for done in lane.drained:
            if not done.done():
                done.set_result(lane.could_read)

    async def _attempt(self, where: Conversation, lane: _Lane, message: Incoming) -> float | None:
        """Gives the pause before the next attempt, or None when the message is done with."""
        pauses = lane.begun.setdefault(message.key, backoff(self._limits.answer_s, first_s=self._limits.first_retry_s))
        try:
            for request in self._overdue(where, message):
                await self._gate.time.expire(request.id, thread_read=lane.could_read, at=message.at)
            if self._reads_first and not lane.could_read:  # the host may have spoken, so a bare yes is doubtful
                unseen = Mark("remark", message.at - timedelta(microseconds=1))
                await self._store.writer.write([threads.mark(message.channel, message.thread, unseen)])
            await self._act(message)
            return None
        except Unavailable as error:
            if pause := next(pauses, None):
                log.warning("Message %s is waiting: %s", message.key, error)
                return pause
            excuse = "I could not check that with Slack or my database, so it changed nothing. Send it again."
        except Exception:
            log.exception("Message %s could not be handled", message.key)
            excuse = "Something went wrong with that, and the server's log says what. Please check the card."
        try:
            await self._store.log.append([lines.reply(message, excuse)], [threads.close(message)])
        except StoreError as error:
            log.error("Message %s stays open until the next start: %s", message.key, error)
        return None
