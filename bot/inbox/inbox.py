"""For each conversation: the messages that have yet to act, and the reads that must come before them.

This is only the state. `Worker` acts on the messages, `Unread` knows what may never have arrived, `CatchUp` decides
what to read after a gap, and the gate asks here before it starts or expires a request.
"""

import asyncio
import heapq
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from sayso.bot.inbox.conversations import Conversation, conversation, conversations
from sayso.bot.inbox.roots import Survey
from sayso.bot.inbox.unread import Unread, needs_no_person_in_a_turn
from sayso.bot.limits import Limits
from sayso.bot.priority import Priority, Urgency
from sayso.gate.errors import Unavailable
from sayso.gate.replies import Reading
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.gate.tasks import backoff

ReadResult = Literal["read", "failed", "refused"]  # failed for now, or refused for good
_HURRY_S = 0.1  # how long a no or a `stop` waits behind other things, before it acts ahead of them


@dataclass(slots=True, eq=False)
class Entry:
    message: Incoming
    reading: Reading
    reads_before: int  # how many reads of its conversation had begun when it was added
    pauses: Iterator[float] | None = None  # what is left of its patience, once it has been tried
    alarm: asyncio.TimerHandle | None = None  # for a no or a `stop` that is waiting
    early: asyncio.Task[bool] | None = None  # what such a message does ahead of its turn

    def __lt__(self, other: "Entry") -> bool:
        return (self.message.at, self.message.key) < (other.message.at, other.message.key)


@dataclass(slots=True)
class _Lane:
    """A conversation that is being worked on."""

    waiting: list[Entry] = field(default_factory=list)  # a heap, in the order of typing
    acting: Entry | None = None
    must_read: bool = False  # before the next message acts
    reads: int = 0
    is_reading: bool = False
    read_is_stale: bool = False  # something was missed after the read in progress began
    could_read: bool = True
    drained: list[asyncio.Future[bool]] = field(default_factory=list)
    asked_at: Priority = Priority.HOUSEKEEPING  # by the most urgent of those that wait for it

    def priority(self) -> Priority:
        return Priority.PERSON if self.waiting else self.asked_at


class Inbox:
    may_lag = True

    def __init__(self, survey: Survey, limits: Limits) -> None:
        self._survey, self._limits = survey, limits
        self._lanes: dict[Conversation, _Lane] = {}
        self._open = 0
        self._work: asyncio.Queue[Conversation | Entry] = asyncio.Queue()  # one item for each lane or entry at most
        self.unread = Unread(self._read_again_if_busy)
        self._gap, self._no_gap = asyncio.Event(), asyncio.Event()  # neither is set until `CatchUp` has started
        self._online = asyncio.Event()
        self._online.set()

    def __len__(self) -> int:
        return self._open

    @property
    def idle(self) -> bool:
        return not (self._lanes or self._gap.is_set() or self.unread.sweep.is_running)

    @property
    def full(self) -> bool:
        return self._open >= self._limits.open_messages

    @property
    def _is_offline(self) -> bool:
        return not self._online.is_set()

    # Taking messages in

    def check_room(self, message: Incoming) -> None:
        """What a read finds always has room, since the messages that fill the inbox may be waiting for that read."""
        lane = self._lanes.get(conversation(message.channel, message.thread))
        if self.full and not (lane and lane.is_reading):
            raise Unavailable("The inbox is full.")

    def add(self, message: Incoming, reading: Reading) -> None:
        self._open += 1
        lane = self._lane(conversation(message.channel, message.thread))
        heapq.heappush(lane.waiting, entry := Entry(message, reading, lane.reads))
        if message.kind != "retraction" and (message.verdict == "no" or reading.stops):
            entry.alarm = asyncio.get_running_loop().call_later(_HURRY_S, self._work.put_nowait, entry)

    def has_messages(self, where: Conversation) -> bool:
        lane = self._lanes.get(where)
        return bool(lane and (lane.waiting or lane.acting))

    def _lane(self, where: Conversation) -> _Lane:
        if (lane := self._lanes.get(where)) is None:
            lane = self._lanes[where] = _Lane()
            self.unread.sweep.note_activity(where)
            self._work.put_nowait(where)
        return lane

    # What may have been missed

    def set_online(self, online: bool) -> None:
        """Whether events can arrive just now. Coming back after a break is a gap."""
        if not online:
            self._online.clear()
        elif self._is_offline:
            self._online.set()
            self.note_gap()

    def note_gap(self) -> None:
        """Anything may have been missed. Nothing goes ahead until `CatchUp` has marked what must be read."""
        self._no_gap.clear()
        self._gap.set()

    async def next_gap(self) -> None:
        await self._gap.wait()

    def mark_gap(
        self, places: Iterable[tuple[Conversation, Request]], granting: Iterable[Request], turns: Iterable[Conversation]
    ) -> None:
        """After a gap: each conversation to read with a request there, the live grants, and where turns run."""
        self.unread.after_gap(places, granting, turns)
        self.unread.sweep.begin(busy=self._lanes)
        self._gap.clear()
        self._no_gap.set()

    def missed_if_offline(self, requests: Iterable[Request]) -> None:
        """The API works while the socket is down, so what it brings could overtake a no that was typed in Slack."""
        if self._is_offline:
            self.unread.missed(requests)

    def _read_again_if_busy(self, where: Conversation) -> None:
        if lane := self._lanes.get(where):
            lane.must_read = lane.read_is_stale = True

    def read(self, where: Conversation, priority: Priority = Priority.PERSON) -> asyncio.Future[bool]:
        """Have the conversation read back, and its messages acted on. False if it could not be read."""
        self._lane(where).must_read = True
        return self._drained(where, priority)

    def _drained(self, where: Conversation, priority: Priority) -> asyncio.Future[bool]:
        lane = self._lane(where)
        lane.asked_at = min(lane.asked_at, priority)
        lane.drained.append(done := asyncio.get_running_loop().create_future())
        return done

    # Before a request goes ahead

    def require_read(self, request: Request) -> None:
        """Raises `Unavailable`, and starts a read, while a yes could overtake a no that never arrived."""
        if not (request.card and request.takes_a_yes):
            return
        where = conversations(request)[-1]
        if self.unread.blocks(request.id, where) or self._gap.is_set():
            lane = self._lane(where)
            lane.must_read |= not lane.is_reading
            lane.asked_at = Priority.PERSON
            raise Unavailable("An earlier answer may have been missed, and the thread has yet to be read.")

    async def require_caught_up(self, request: Request) -> None:
        """`require_read`, for a yes that does not wait in line behind its thread's messages."""
        if request.card:
            self.missed_if_offline([request])
            if not await self._catch_up(request, conversations(request)[-1], self._limits.call_s):
                raise Unavailable("Earlier messages in its thread have yet to be read and acted on.")
            self.require_read(request)

    def is_caught_up(self, request: Request) -> bool:
        may_be_stopped = request.card or request.under_grants or needs_no_person_in_a_turn(request)
        return not (may_be_stopped and self._is_offline) and self._nothing_waits(request)

    def is_grant_caught_up(self, granting: Request) -> bool:
        is_read = not any(map(self.unread.for_grants, conversations(granting)))
        return is_read and not self._is_offline and self._nothing_waits(granting)

    async def wait_until_grant_caught_up(self, granting: Request) -> None:
        """With the socket down, a read would be out of date at once. So it waits for the socket."""
        await self._online.wait()
        for where in conversations(granting):
            await self._catch_up(granting, where, self._limits.last_look_s, for_grant=True)

    async def wait_until_caught_up(self, request: Request) -> bool:
        self.missed_if_offline([request])
        for pause in backoff(self._limits.answer_s, first_s=self._limits.first_retry_s):
            for where in conversations(request):
                await self._catch_up(request, where, self._limits.last_look_s, for_grant=bool(request.under_grants))
            if self._nothing_waits(request):
                return True
            await asyncio.sleep(pause)
        return False

    async def read_before_expiry(self, request: Request, noticed: float) -> bool:
        if request.channel is None:
            return True
        where = conversation(request.channel, request.thread)
        try:
            async with asyncio.timeout_at(noticed + self._limits.last_look_s):
                copies = [self.read(Conversation(each.channel, None), Priority.CARD) for each in request.copies]
                return all([await self._last_look(request, where), *await asyncio.gather(*copies)])
        except TimeoutError:
            return False

    async def _last_look(self, request: Request, where: Conversation) -> bool:
        if not request.card:  # there is nothing to read, but the worker first waits for a card that is in flight
            return await self._drained(where, Priority.CARD)
        root = None
        if where.thread:
            root = (await self._survey(where.channel, [where.thread], Priority.CARD)).get(where.thread)
        if root and root.proves_untouched(request):
            return await self._drained(where, Priority.CARD)  # a click may be waiting, which no page shows
        # If there is no time to read them all, let it be one with no sign of an answer that goes unread.
        likely = root is None or root.suggests_answer(request)
        return await self.read(where, Priority.CARD if likely else Priority.HOUSEKEEPING)

    def _nothing_waits(self, request: Request) -> bool:
        """Whether nothing, other than the yes that approves this request, has yet to act or to be read."""
        if not self._no_gap.is_set() or self.unread.holds_up(request):
            return False
        for lane in filter(None, map(self._lanes.get, conversations(request))):
            other_acts = lane.acting and not request.vote_cast_by(lane.acting.message.source)
            if other_acts or lane.waiting or lane.must_read or lane.is_reading:
                return False
        return True

    async def _catch_up(
        self, request: Request, where: Conversation, within_s: float, *, for_grant: bool = False
    ) -> bool:
        """Wait until what has been typed in a conversation has acted. False if that takes too long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(within_s):
                await self._no_gap.wait()
                for_turn = needs_no_person_in_a_turn(request) and self.unread.for_turns(where)
                if self.unread.blocks(request.id, where) or for_turn or (for_grant and self.unread.for_grants(where)):
                    lane = self._lane(where)
                    lane.must_read |= not lane.is_reading
                if where in self._lanes:
                    await self._drained(where, Priority.PERSON)
                return True
        return False

    # For the worker

    async def next_work(self) -> Conversation | Entry:
        """A conversation that has begun to have work, or a no or `stop` that has waited too long in one."""
        return await self._work.get()

    def has_work(self, where: Conversation) -> bool:
        lane = self._lanes[where]
        return bool(lane.waiting or lane.must_read)

    def must_read(self, where: Conversation, *, for_next: Callable[[Entry], bool]) -> bool:
        """`for_next` says whether the next message needs a read. One that began after it arrived is enough."""
        lane = self._lanes[where]
        first = lane.waiting[0] if lane.waiting else None
        return lane.must_read or bool(first and first.reads_before == lane.reads and for_next(first))

    async def run_read(
        self,
        where: Conversation,
        at_stake: list[Request],
        read: Callable[[list[Request], Urgency], Awaitable[ReadResult]],
    ) -> None:
        lane = self._lanes[where]
        requests = [*self.unread.sweep.closed_at(where), *at_stake]
        lane.must_read = lane.read_is_stale = False
        lane.reads, lane.is_reading = lane.reads + 1, True
        try:
            result = await read(requests, lane.priority)
        finally:
            lane.is_reading = False
        lane.could_read = result == "read"
        if not (lane.read_is_stale or result == "failed"):
            self.unread.note_read(where, requests, refused=result == "refused")

    def could_read(self, where: Conversation) -> bool:
        return self._lanes[where].could_read

    def take(self, where: Conversation) -> Entry:
        lane = self._lanes[where]
        entry = lane.acting = heapq.heappop(lane.waiting)
        if entry.alarm:
            entry.alarm.cancel()
            entry.alarm = None
        return entry

    def finish(self, where: Conversation, *, try_again: bool) -> None:
        """The message that was taken is done with, or goes back in line."""
        lane = self._lanes[where]
        entry, lane.acting = lane.acting, None
        if entry and try_again:
            heapq.heappush(lane.waiting, entry)
        else:
            self._open -= 1

    def release(self, where: Conversation) -> None:
        """The conversation has no more work."""
        lane = self._lanes.pop(where)
        for done in lane.drained:
            if not done.done():
                done.set_result(lane.could_read)
