"""Who is waiting for which request. Only `Waits` uses this."""

import asyncio
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sayso.gate.owner import Owner
from sayso.gate.request import Request


@dataclass(slots=True, eq=False)
class Waiter:
    holder: str
    owner: Owner | None  # None for a poll
    # Gets the row when it is denied or started, or None if the wait ends without one.
    woken: asyncio.Future[Request | None]
    fresh_until: float = math.inf  # after this, on the event loop's clock, its caller may have been suspended
    dismissed: bool = False  # its request is being withdrawn, and it must report that outcome
    suspended: bool = False  # its request is kept for the next start, however this wait ends

    @property
    def guarded(self) -> bool:
        """Whether the request ends if this waiter leaves."""
        return self.owner is not None

    @property
    def paused(self) -> bool:
        return self.owner is not None and self.owner.paused


class Waiters:
    def __init__(self) -> None:
        self._by_request: dict[str, list[Waiter]] = {}
        # By request and holder: until when the holder still counts as waiting between two polls.
        self._expected: dict[str, dict[str, float]] = {}
        self._loop = asyncio.get_running_loop()

    def __len__(self) -> int:
        return len(self._by_request)

    def __iter__(self) -> Iterator[tuple[str, list[Waiter]]]:
        return iter(list(self._by_request.items()))

    def add(self, id: str, holder: str, owner: Owner | None) -> Waiter:
        waiter = Waiter(holder, owner, self._loop.create_future())
        self._by_request.setdefault(id, []).append(waiter)
        return waiter

    def remove(self, id: str, waiter: Waiter) -> None:
        waiters = self._by_request.get(id, [])
        if waiter in waiters:
            waiters.remove(waiter)
            if not waiters:
                del self._by_request[id]

    def waiting(self, id: str) -> list[Waiter]:
        """The waiters that have not left, oldest first."""
        return [waiter for waiter in self._by_request.get(id, ()) if not waiter.woken.done()]

    def stale(self, id: str) -> list[Waiter]:
        return [waiter for waiter in self.waiting(id) if self._loop.time() >= waiter.fresh_until]

    def first_live_holder(self, id: str) -> str | None:
        """The first holder that would start the action at once."""
        for waiter in self.waiting(id):
            if not waiter.paused and self._loop.time() < waiter.fresh_until and not self._has_left(id, waiter.holder):
                return waiter.holder
        return None

    def expect(self, id: str, holder: str, within_s: float) -> None:
        """Note that this holder will poll again within that time, unless it dies."""
        if not self._has_left(id, holder):
            now, known = self._loop.time(), self._expected.get(id, {})
            kept = {other: until for other, until in known.items() if until > now or until == _LEFT}
            self._expected[id] = kept | {holder: now + within_s}

    def leave_to_others(self, id: str, holder: str) -> bool:
        """End this holder's wait, if other holders also wait for the request.

        Otherwise do nothing, and return False.
        """
        expected = {other for other, until in self._expected.get(id, {}).items() if until > self._loop.time()}
        if not (expected | {waiter.holder for waiter in self.waiting(id)}) - {holder}:
            return False
        self.leave(id, holder)
        return True

    def leave(self, id: str, holder: str) -> None:
        known = self._expected.setdefault(id, {})
        known[holder] = _LEFT
        if len(known) > _MOST_LEFT:
            del known[next(other for other, until in known.items() if until == _LEFT)]
        wake([waiter for waiter in self.waiting(id) if waiter.holder == holder], None)

    def _has_left(self, id: str, holder: str) -> bool:
        """A poll can arrive after its own holder's cancellation."""
        return id in self._expected and self._expected[id].get(holder) == _LEFT

    def take(self, id: str) -> list[Waiter]:
        self._expected.pop(id, None)
        return self._by_request.pop(id, [])


_LEFT = -math.inf
_MOST_LEFT = 1000  # a submitted request can be waited for, and left, any number of times


def wake(waiters: Iterable[Waiter], request: Request | None) -> None:
    for waiter in waiters:
        if not waiter.woken.done():
            waiter.woken.set_result(request)
