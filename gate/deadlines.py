"""One timer for every request's next deadline."""

import asyncio
import heapq
from collections import deque
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from sayso.gate.clock import now
from sayso.gate.tasks import Tasks

# The wall clock can jump, so no sleep is longer than this.
_LONGEST_SLEEP_S = 0.5
_JUMP_S = 2.0
_AT_ONCE = 256


class Deadlines:
    """Calls `on_due(id, noticed)` when an id's time comes. `noticed` is on the event loop's clock.

    Calls `on_tick` twice a second or more.
    """

    def __init__(self, on_due: Callable[[str, float], Awaitable[None]], on_tick: Callable[[], None]) -> None:
        self._on_due, self._on_tick = on_due, on_tick
        self._loop = asyncio.get_running_loop()
        self._times: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []
        self._due: deque[tuple[str, float]] = deque()
        self._lost_s: dict[str, float] = {}
        self._offset_s = now().timestamp() - self._loop.time()
        self._tasks = Tasks()
        self._workers = 0
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = 0.0
        self._running = False

    def __len__(self) -> int:
        return len(self._times)

    def start(self) -> None:
        self._running = True
        self._ring()

    async def close(self) -> None:
        self._running = False
        if self._alarm:
            self._alarm.cancel()
        self._due.clear()
        await self._tasks.close()

    def now_for(self, id: str) -> datetime:
        """The time now for this request. If the clock is set back, the request does not get extra time."""
        wall = self._read_clock()
        return wall + timedelta(seconds=self._lost_s[id]) if id in self._lost_s else wall

    def forget_jumps(self, id: str) -> timedelta:
        """Use the wall clock for this request again. Returns how far ahead of the wall clock it was."""
        self._read_clock()
        return timedelta(seconds=self._lost_s.pop(id, 0))

    def set(self, id: str, when: datetime | None) -> None:
        if when is None:
            self._times.pop(id, None)
            self._lost_s.pop(id, None)
            if len(self._heap) > 2 * len(self._times) + 64:
                self._rebuild()
            return
        if id not in self._times:
            self._read_clock()  # so that an earlier clock jump does not apply to this request
        at = when.timestamp() - self._lost_s.get(id, 0)
        if self._times.get(id) != at:
            self._times[id] = at
            heapq.heappush(self._heap, (at, id))
            if self._running and at < self._alarm_at:
                self._arm()

    def _read_clock(self) -> datetime:
        wall = now()
        offset_s = wall.timestamp() - self._loop.time()
        lost_s, self._offset_s = self._offset_s - offset_s, offset_s
        if lost_s > _JUMP_S:
            for id in self._times:
                self._times[id] -= lost_s
                self._lost_s[id] = self._lost_s.get(id, 0) + lost_s
            self._rebuild()
        return wall

    def _rebuild(self) -> None:
        self._heap = [(at, id) for id, at in self._times.items() if at != _HANDED_OVER]
        heapq.heapify(self._heap)

    def _ring(self) -> None:
        self._on_tick()
        wall = self._read_clock().timestamp()
        for _ in range(8 * _AT_ONCE):  # in slices, so that a burst never holds up the event loop
            if not self._heap or self._heap[0][0] > wall:
                break
            at, id = heapq.heappop(self._heap)
            if self._times.get(id) == at:
                self._times[id] = _HANDED_OVER
                self._due.append((id, self._loop.time()))
        for _ in range(min(len(self._due), _AT_ONCE - self._workers)):
            self._workers += 1
            self._tasks.spawn(self._work())
        self._arm()

    def _arm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        wall = now().timestamp()
        sleep_s = min(self._heap[0][0] - wall, _LONGEST_SLEEP_S) if self._heap else _LONGEST_SLEEP_S
        self._alarm_at = wall + sleep_s
        self._alarm = self._loop.call_later(max(sleep_s, 0.001), self._ring)

    async def _work(self) -> None:
        try:
            while self._due:
                await self._on_due(*self._due.popleft())
        finally:
            self._workers -= 1


_HANDED_OVER = float("-inf")
