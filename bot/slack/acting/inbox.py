"""Works through stored messages: each conversation in the order of typing, and conversations side by side."""

import asyncio
import heapq
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from sayso.bot.limits import Limits
from sayso.bot.slack.showing import lines
from sayso.bot.slack.showing.delivery import Delivery
from sayso.bot.slack.workspace.places import is_direct
from sayso.gate.errors import StoreError, Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.incoming import Incoming, Mark
from sayso.gate.request import Request
from sayso.gate.tasks import Lanes, Tasks, backoff
from sayso.storage import threads
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

# A channel and a thread, or a whole DM, where an answer may stand outside its card's thread.
Conversation = tuple[str, str | None]
Act = Callable[[Incoming], Awaitable[None]]
Outcome = Literal["read", "failed", "refused"]  # failed for now, or refused for good
# Reads what was said since these requests' cards into the inbox.
Read = Callable[[Conversation, list[Request]], Awaitable[Outcome]]
_UNREAD = "An earlier answer may have been missed, and the thread has yet to be read."


def conversation(channel: str, thread: str | None) -> Conversation:
    return channel, None if is_direct(channel) else thread


@dataclass(slots=True)
class _Lane:
    messages: list[tuple[datetime, str, Incoming]] = field(default_factory=list)
    looks: list[asyncio.Future[bool]] = field(default_factory=list)
    pauses: dict[str, Iterator[float]] = field(default_factory=dict)  # what patience is left for each message
    could_read: bool = True
    reading: bool = False
    missed: bool = False  # something, since the last read began


class Inbox:
    def __init__(self, store: SqlStore, gate: Gate, delivery: Delivery, limits: Limits, *, reads_first: bool) -> None:
        self._store, self._gate, self._delivery, self._limits = store, gate, delivery, limits
        self._reads_first = reads_first  # a host app hides the bot's own messages, which can make a yes doubtful
        self._lanes: dict[Conversation, _Lane] = {}
        self._stale: dict[Conversation, list[Request]] = {}  # with closed requests whose threads also need reading
        self._unread: set[str] = set()  # requests that may have an unseen answer, so that a yes must wait
        self._open = 0
        self._hurried = 0
        self._started = asyncio.Event()
        self._workers: Lanes[Conversation] = Lanes(self._work)
        self._sweeper: asyncio.Task[None] | None = None
        self._tasks = Tasks()

    def __len__(self) -> int:
        return self._open

    async def start(self, act: Act, read: Read, just_cancelled: list[Request]) -> None:
        self._act, self._read = act, read
        left_open = await self._store.threads.open_messages()
        self.catch_up(just_cancelled)
        for message in left_open:
            self.add(message)
        self._started.set()

    async def close(self) -> None:
        await self._tasks.close()
        await self._workers.close()

    @property
    def idle(self) -> bool:
        return not (self._lanes or self._stale)

    def check_room(self, message: Incoming) -> None:
        """What a read finds always has room, since the messages that fill the inbox may be waiting for it."""
        full = self._open >= self._limits.open_messages
        if full and not self._is_reading(conversation(message.channel, message.thread)):
            raise Unavailable("The inbox is full.")

    def add(self, message: Incoming) -> None:
        self._open += 1
        key = conversation(message.channel, message.thread)
        heapq.heappush(self._lane(*key).messages, (message.at, message.key, message))
        self._read_if_unread(key)
        # A message from after a deadline brings on the expiry, and with it the last look.
        if self._overdue(key, message) or (self._reads_first and message.kind == "typed"):
            self._stale.setdefault(key, [])

    def busy(self, message: Incoming) -> bool:
        lane = self._lanes.get(conversation(message.channel, message.thread))
        return bool(lane and lane.messages)

    def hear(self, event: Event) -> None:
        if event.kind == "placed" and event.detail and event.channel:  # it has been up for some time, unrouted
            self._stale.setdefault(conversation(event.channel, event.thread), [])
            self._lane(event.channel, event.thread)
            self.missed(self._gate.pending(channel=event.channel, thread=event.thread))
        elif event.kind in ("approved", "denied", "answered") and event.request:
            self._unread.discard(event.request)

    def missed(self, requests: list[Request]) -> None:
        """An answer to these may have gone by: read their threads before anything newer acts there."""
        for request in requests:
            if request.channel and request.status == "pending":
                self._unread.add(request.id)
                if (key := conversation(request.channel, request.thread)) in self._lanes:
                    self._stale.setdefault(key, [])
                    self._lanes[key].missed = True

    def require_read(self, id: str) -> None:
        """Before a yes acts. Raises `Unavailable`, and reads again, while it could overtake an unseen no."""
        if id in self._unread and (request := self._gate.peek(id)) and request.channel and request.card:
            self._read_if_unread(conversation(request.channel, request.thread))
            raise Unavailable(_UNREAD)

    async def require_caught_up(self, request: Request) -> None:
        """`require_read`, for a yes that does not queue behind its thread's messages."""
        if request.channel and request.card:
            if not await self.caught_up(request.channel, request.thread, self._limits.call_s):
                raise Unavailable("Earlier messages in its thread have yet to be read and acted on.")
            self.require_read(request.id)

    def catch_up(self, also: list[Request] | None = None) -> None:
        """Events may have been missed: read each waiting thread before anything newer acts in it."""
        never = datetime.max.replace(tzinfo=UTC)
        for request in [
            *sorted(self._gate.pending(), key=lambda each: each.expires_at or never),
            *(also or ()),
        ]:
            if request.channel and request.card:
                extra = self._stale.setdefault(conversation(request.channel, request.thread), [])
                extra += [request] if request.status != "pending" else []
                self.missed([request])
        if self._sweeper:
            self._sweeper.cancel()
        self._sweeper = self._tasks.spawn(self._sweep(list(self._stale)))

    async def last_look(self, request: Request, noticed: float) -> bool:
        """Apply unseen answers before a request expires. False if its thread could not be read in time."""
        if request.channel is None:
            return True
        self._hurried += 1
        try:
            async with asyncio.timeout_at(noticed + self._limits.last_look_s):
                await self._delivery.settled(request.channel, request.thread)
                request = await self._gate.get(request.id)
                return request.card is None or await self._look(request.channel or "", request.thread)
        except TimeoutError:
            return False
        finally:
            self._hurried -= 1

    async def caught_up(self, channel: str, thread: str | None, within_s: float | None = None) -> bool:
        """Wait until what has been typed in a conversation has been acted on. False if that takes too long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(within_s or self._limits.last_look_s):
                await self._started.wait()
                self._read_if_unread(key := conversation(channel, thread))
                if key in self._lanes or key in self._stale:
                    self._lane(*key).looks.append(done := asyncio.get_running_loop().create_future())
                    await done
                return True
        return False

    def _read_if_unread(self, key: Conversation) -> None:
        if self._unread and not self._is_reading(key) and any(each.id in self._unread for each in self._pending(key)):
            self._stale.setdefault(key, [])
            self._lane(*key)

    def _is_reading(self, key: Conversation) -> bool:
        return key in self._lanes and self._lanes[key].reading

    def _pending(self, key: Conversation) -> list[Request]:
        return self._gate.pending(channel=key[0], thread=key[1])

    async def _sweep(self, waiting: list[Conversation]) -> None:
        """One at a time, in the order given, and again for those that could not be read."""
        for pause in backoff(self._limits.answer_s, first_s=self._limits.first_retry_s * 4):
            failed = {}
            for key in waiting:
                await self._yield_to_deadlines()
                if (closed := self._stale.get(key)) is not None and not await self._look(*key):
                    failed[key] = closed
            if not (waiting := list(failed)):
                return
            await asyncio.sleep(pause)
            self._stale = failed | self._stale

    async def _yield_to_deadlines(self) -> None:
        """An expiry's last look has first call on Slack's rate limit."""
        for pause in backoff(self._limits.last_look_s, first_s=0.05, longest_s=0.5):
            if not self._hurried:
                return
            await asyncio.sleep(pause)

    def _look(self, channel: str, thread: str | None) -> asyncio.Future[bool]:
        self._stale.setdefault(conversation(channel, thread), [])
        self._lane(channel, thread).looks.append(look := asyncio.get_running_loop().create_future())
        return look

    def _lane(self, channel: str, thread: str | None) -> _Lane:
        self._workers.kick(key := conversation(channel, thread))
        return self._lanes.setdefault(key, _Lane())

    async def _work(self, key: Conversation) -> None:
        lane = self._lanes.get(key)
        if lane is None:
            return
        channel, thread = key
        while lane.messages or key in self._stale:
            await self._delivery.settled(channel, thread)
            if key in self._stale:
                await self._read_back(key, lane)
                continue
            entry = lane.messages[0]  # it stays there meanwhile, so that the conversation counts as busy
            if pause := await self._settle(key, lane, entry[2]):
                await asyncio.sleep(pause)  # something older may turn up, and then goes first
            else:
                del lane.pauses[entry[1]]
                lane.messages.remove(entry)
                heapq.heapify(lane.messages)
                self._open -= 1
        del self._lanes[key]
        for look in lane.looks:
            if not look.done():
                look.set_result(lane.could_read)

    async def _read_back(self, key: Conversation, lane: _Lane) -> None:
        requests = [*self._stale.pop(key), *self._pending(key)]
        lane.reading, lane.missed = True, False
        try:
            outcome = await self._read(key, requests)
        finally:
            lane.reading = False
        lane.could_read = outcome == "read"
        if outcome != "failed" and not lane.missed:  # a bot that may never read must still take approvals
            self._unread.difference_update(each.id for each in requests if each.card)

    def _overdue(self, key: Conversation, message: Incoming) -> list[Request]:
        return [each for each in self._pending(key) if each.overdue(message.at)]

    async def _settle(self, key: Conversation, lane: _Lane, message: Incoming) -> float | None:
        """One attempt. Gives the pause before the next, or None when the message is done with."""
        pauses = lane.pauses.setdefault(message.key, backoff(self._limits.answer_s, first_s=self._limits.first_retry_s))
        try:
            for request in self._overdue(key, message):
                await self._gate.expire(request.id, thread_read=lane.could_read, at=message.at)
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
            notice = lines.line(message.channel, message.thread, excuse, to=message.user)
            await self._store.log.append([notice], [threads.close(message)])
        except StoreError as error:
            log.error("Message %s stays open until the next start: %s", message.key, error)
        return None
