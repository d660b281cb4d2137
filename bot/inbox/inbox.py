"""Works through stored messages: each conversation in the order of typing, and conversations side by side."""

import asyncio
import heapq
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Protocol

from sayso.bot.inbox.conversations import Conversation, conversation
from sayso.bot.inbox.gaps import Gaps, Read
from sayso.bot.limits import Limits
from sayso.bot.slack.messages import notices
from sayso.bot.slack.messages.delivery import Delivery
from sayso.gate.errors import StoreError, Unavailable
from sayso.gate.gate import Gate
from sayso.gate.replies import read
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming, Mark
from sayso.gate.tasks import Lanes, Tasks, backoff
from sayso.storage import threads
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

_HURRY_S = 0.1  # how long a no or a `stop` waits behind other things, before it acts ahead of them


class Actor(Protocol):
    async def act(self, message: Incoming, *, again: bool) -> None:
        """`again` is true if `act_early` has done something for this message."""

    async def act_early(self, message: Incoming) -> bool:
        """Do only what stops an action, and say whether there was any such thing."""


@dataclass(slots=True)
class _Lane:
    waiting: list[tuple[datetime, str, Incoming]] = field(default_factory=list)  # a heap
    begun: dict[str, Iterator[float]] = field(default_factory=dict)  # with what patience is left for each message
    drained: list[asyncio.Future[bool]] = field(default_factory=list)
    could_read: bool = True
    acting: Incoming | None = None
    alarms: dict[str, asyncio.TimerHandle] = field(default_factory=dict)  # for each no or `stop` that is waiting
    early: dict[str, asyncio.Task[bool]] = field(default_factory=dict)  # for each that has waited too long


class Inbox:
    def __init__(
        self, store: SqlStore, gate: Gate, delivery: Delivery, gaps: Gaps, limits: Limits, *, reads_first: bool
    ) -> None:
        self.started = asyncio.Event()
        self._store, self._gate, self._delivery, self._gaps, self._limits = store, gate, delivery, gaps, limits
        self._reads_first = reads_first  # a host app hides the bot's own messages, which can make a yes doubtful
        self._lanes: dict[Conversation, _Lane] = {}
        self._workers: Lanes[Conversation] = Lanes(self._work)
        self._early = Tasks()
        self._open = 0

    def __len__(self) -> int:
        return self._open

    async def load(self) -> list[Incoming]:
        """Take up, and return, what the last process left. Call it before anything new can arrive."""
        for message in (left := await self._store.threads.open_messages()):
            self.add(message)
            if message.kind == "typed":  # it may have been edited, deleted or stopped since
                self._gaps.due.add(conversation(message.channel, message.thread))
        return left

    def start(self, actor: Actor, read: Read) -> None:
        """Until now, messages are only held."""
        self._actor, self._read = actor, read
        self.started.set()

    async def close(self) -> None:
        for lane in self._lanes.values():
            for alarm in lane.alarms.values():
                alarm.cancel()
        await self._workers.close()
        await self._early.close()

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
        lane = self._lane(where)
        heapq.heappush(lane.waiting, (message.at, message.key, message))
        if message.kind != "retraction" and (message.verdict == "no" or read(message.text).stops):
            lane.alarms[message.key] = asyncio.get_running_loop().call_later(_HURRY_S, self._hurry, lane, message)
        self._gaps.due_if_unread(where)
        # A message from after a deadline brings on the expiry, and with it the last look.
        if self._overdue(where, message) or (self._reads_first and message.kind == "typed"):
            self._gaps.due.add(where)

    def has_messages(self, where: Conversation) -> bool:
        lane = self._lanes.get(where)
        return bool(lane and (lane.waiting or lane.begun))

    def may_stop(self, where: Conversation, request: Request) -> bool:
        """Whether anything here, other than the yes that approves this request, has yet to act or to be read."""
        if (lane := self._lanes.get(where)) is None:
            return where in self._gaps.due
        acting = lane.acting is not None and not request.vote_cast_by(lane.acting.source)
        return acting or bool(lane.waiting) or where in self._gaps.due or self._gaps.is_reading(where)

    def is_working(self, where: Conversation) -> bool:
        return where in self._lanes

    def drain(self, where: Conversation) -> asyncio.Future[bool]:
        """Done once the conversation has been read, if that is due, and acted on. False if it could not be read."""
        self._lane(where).drained.append(done := asyncio.get_running_loop().create_future())
        return done

    def _lane(self, where: Conversation) -> _Lane:
        self._workers.kick(where)
        return self._lanes.setdefault(where, _Lane())

    def _hurry(self, lane: _Lane, message: Incoming) -> None:
        async def act_early() -> bool:
            await self.started.wait()
            with suppress(Unavailable):  # it is tried again in its turn
                return await self._actor.act_early(message)
            return False

        del lane.alarms[message.key]
        lane.early[message.key] = self._early.spawn(act_early())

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
            lane.acting = message
            pause = await self._attempt(where, lane, message)
            lane.acting = None
            if pause:
                heapq.heappush(lane.waiting, entry)
                await asyncio.sleep(pause)  # something older may turn up, and then goes first
            else:
                del lane.begun[key]
                lane.early.pop(key, None)
                self._open -= 1
        del self._lanes[where]
        for done in lane.drained:
            if not done.done():
                done.set_result(lane.could_read)

    async def _attempt(self, where: Conversation, lane: _Lane, message: Incoming) -> float | None:
        """Gives the pause before the next attempt, or None when the message is done with."""
        pauses = lane.begun.setdefault(message.key, backoff(self._limits.answer_s, first_s=self._limits.first_retry_s))
        if alarm := lane.alarms.pop(message.key, None):
            alarm.cancel()
        try:
            again = message.key in lane.early and await lane.early[message.key]
            for request in self._overdue(where, message):
                await self._gate.time.expire(request.id, thread_read=lane.could_read, at=message.at)
            if self._reads_first and not lane.could_read:  # the host may have spoken, so a bare yes is doubtful
                unseen = Mark("unread", message.at - timedelta(microseconds=1))
                await self._store.writer.write([threads.mark(message.channel, message.thread, unseen)])
            await self._actor.act(message, again=again)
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
            await self._store.log.append([notices.reply(message, excuse)], [threads.close(message)])
        except StoreError as error:
            log.error("Message %s stays open until the next start: %s", message.key, error)
        return None
