"""Decides when each call to Slack may go, and which goes first. It adds no pause until Slack answers with a 429.

Slack's tiers are minimums and its bursts are not published, so a fixed pace would be too slow or too fast. The calls
that work between two 429s give the real rate.
"""

import asyncio
import heapq
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

from sayso.bot.priority import Priority, Urgency

Bucket = tuple[str, str]  # what Slack limits: a method, and for posts also the channel

_MOST_IN_FLIGHT = 8  # so that a burst which meets the limit gets a few 429s, and not hundreds
_SLOW_CALL_S = 1  # a Slack call normally ends well within this
_HEADROOM = 1.15  # pace a little below the measured rate, which leaves room for a person's call
_LEAST_SPEED_UP = 0.005  # with each success, in case the limit is higher than it seemed
_SLOWEST_S = 3  # Slack's Tier 2. Sayso calls nothing slower
_SLOWEST_POST_S = _HEADROOM  # one a second
_PACE_LASTS_S = 120  # after the last 429
_REVIEW_S = 0.25
_IDLE_S = 5  # a bucket that is unused for this long is forgotten


class NotYet(Exception):
    """The call's turn will not come in time."""

    def __init__(self, wait_s: float) -> None:
        self.wait_s = wait_s


@dataclass(slots=True, order=True)
class _Waiter:
    priority: Priority
    order: int
    urgency: Urgency = field(compare=False)
    give_up_at: float = field(compare=False)
    granted: asyncio.Future[None] = field(compare=False)


class Pace:
    """What one bucket's 429s have shown of Slack's limit."""

    def __init__(self, slowest_s: float = _SLOWEST_S) -> None:
        self._slowest_s = slowest_s
        self.blocked_until = self.next_at = -math.inf
        self._loop = asyncio.get_running_loop()
        self._counted_from: float | None = None  # the end of a block
        self._successes = 0  # since then
        self._went_early = False
        self._interval_s = self._speed_up = 0.0

    @property
    def is_limited(self) -> bool:
        return self._loop.time() < self.blocked_until + _PACE_LASTS_S

    @property
    def blocked_s(self) -> float:
        """What is left of the last `Retry-After`."""
        return max(0, self.blocked_until - self._loop.time())

    @property
    def interval_s(self) -> float:
        """The time to leave between calls. It is zero until a second 429 has shown the rate."""
        return self._interval_s if self.is_limited else 0

    def note_sent(self) -> None:
        now = self._loop.time()
        self._went_early = now < self.next_at
        if now > max(self.next_at, self.blocked_until) + _SLOW_CALL_S:
            self._counted_from = None  # Sayso had nothing to send, so this stretch says nothing about Slack's limit
        self.next_at = now + self.interval_s

    def note_success(self) -> None:
        self._successes += 1
        self._interval_s *= 1 - self._speed_up

    def note_429(self, retry_after_s: float) -> None:
        """The calls that worked between the ends of two blocks give Slack's rate, whichever way it counts them."""
        now = self._loop.time()
        until = now + retry_after_s
        # Two kinds of call say nothing about the pace: one sent before the last 429 arrived, and one that went early.
        if now >= self.blocked_until and not self._went_early:
            if self._successes and self._counted_from is not None:
                measured_s = _HEADROOM * (until - self._counted_from) / self._successes
                self._interval_s = min(measured_s, 2 * self._interval_s or math.inf, self._slowest_s)
                # A rate that was measured over few calls is rough, so it is tested again sooner.
                self._speed_up = max((_HEADROOM - 1) / self._successes, _LEAST_SPEED_UP)
            self._successes, self._counted_from = 0, until
        self.blocked_until = max(self.blocked_until, until)


class _Queue:
    """The calls that wait for one bucket, by priority and then in order of arrival."""

    def __init__(self, pace: Pace, forget: Callable[[], object]) -> None:
        self.pace = pace
        self._loop, self._forget = asyncio.get_running_loop(), forget
        self._waiters: list[_Waiter] = []  # a heap
        self._order = count()
        self._timer: asyncio.TimerHandle | None = None
        self._in_flight = 0
        self._review_at = self._granted_at = 0.0
        self._last_granted: Priority | None = None

    async def enter(self, urgency: Urgency, within_s: float) -> None:
        if self.pace.blocked_s > within_s:
            raise NotYet(self.pace.blocked_s)
        granted: asyncio.Future[None] = self._loop.create_future()
        waiter = _Waiter(_now(urgency), next(self._order), urgency, self._loop.time() + within_s, granted)
        heapq.heappush(self._waiters, waiter)
        self._dispatch()
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled() and granted.exception() is None:
                self.leave()
            raise

    def leave(self) -> None:
        self._in_flight -= 1
        self._dispatch()

    def _opens_at(self, priority: Priority) -> float:
        """Infinity while too many calls are in flight. A person's call has more room, and one may go early."""
        pace, for_person = self.pace, priority is Priority.PERSON
        if self._in_flight >= (2 if for_person else 1) * _MOST_IN_FLIGHT:
            return math.inf
        if for_person and self._last_granted is not Priority.PERSON:
            return pace.blocked_until
        # Under a limit each result can change the pace, so the next call waits for it, unless it is slow to come.
        result_due_at = self._granted_at + _SLOW_CALL_S if pace.is_limited and self._in_flight else -math.inf
        return max(pace.blocked_until, pace.next_at, result_due_at)

    def _dispatch(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        now = self._loop.time()
        if now >= self._review_at:
            self._review(now)
        while self._waiters:
            if (opens_at := self._opens_at(self._waiters[0].priority)) > now:
                self._timer = self._loop.call_later(min(opens_at - now, _REVIEW_S) + 0.001, self._dispatch)
                return
            if not (waiter := heapq.heappop(self._waiters)).granted.done():
                self._in_flight += 1
                self._granted_at, self._last_granted = now, waiter.priority
                waiter.granted.set_result(None)
        if not self._in_flight:
            self._timer = self._loop.call_at(max(now, self.pace.blocked_until) + _IDLE_S, self._forget)

    def _review(self, now: float) -> None:
        """Drop the calls that cannot wait any longer, and move up those that a person now waits for."""
        self._review_at = now + _REVIEW_S
        for waiter in self._waiters:
            if waiter.granted.done():
                continue
            waiter.priority = _now(waiter.urgency)
            if waiter.give_up_at < max(now, self.pace.blocked_until):
                waiter.granted.set_exception(NotYet(max(self.pace.blocked_s, _REVIEW_S)))
        self._waiters = [each for each in self._waiters if not each.granted.done()]
        heapq.heapify(self._waiters)


class Scheduler:
    def __init__(self) -> None:
        self._queues: dict[Bucket, _Queue] = {}

    @asynccontextmanager
    async def permit(self, bucket: Bucket, urgency: Urgency, within_s: float) -> AsyncIterator[Pace]:
        """Wait for the right to make one call, whose result goes to the `Pace`. An unused permit costs nothing.

        Raises `NotYet` once it is known that the wait would be longer than `within_s`.
        """
        if (queue := self._queues.get(bucket)) is None:
            pace = Pace(_SLOWEST_POST_S if bucket[1] else _SLOWEST_S)
            queue = self._queues[bucket] = _Queue(pace, lambda: self._queues.pop(bucket))
        await queue.enter(urgency, within_s)
        try:
            yield queue.pace
        finally:
            queue.leave()

    def pace(self, bucket: Bucket) -> Pace:
        return queue.pace if (queue := self._queues.get(bucket)) else Pace()


def _now(urgency: Urgency) -> Priority:
    return urgency() if callable(urgency) else urgency
