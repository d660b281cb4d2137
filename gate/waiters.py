"""Who is waiting on which request."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from sayso.gate.request import Act, Request


@dataclass(slots=True, eq=False)
class Owner:
    """Several in-process waits that end together, such as a turn's."""

    requests: list[str] = field(default_factory=list)
    gone: str | None = None  # why, once it has gone
    stopped_by: Act | None = None


@dataclass(slots=True, eq=False)
class Waiter:
    holder: str
    guarded: bool  # the request ends if this waiter leaves
    # The closed row, or None when the wait is over with no row to show.
    woken: asyncio.Future[Request | None]
    dismissed: bool = False  # a teardown has taken it, and has the last word
    suspended: bool = False  # its request stays, however it leaves


class Waiters:
    def __init__(self) -> None:
        self._by_request: dict[str, list[Waiter]] = {}

    def __len__(self) -> int:
        return len(self._by_request)

    def __iter__(self) -> Iterator[tuple[str, list[Waiter]]]:
        return iter(list(self._by_request.items()))

    def add(self, id: str, holder: str, *, guarded: bool) -> Waiter:
        waiter = Waiter(holder, guarded, asyncio.get_running_loop().create_future())
        self._by_request.setdefault(id, []).append(waiter)
        return waiter

    def remove(self, id: str, waiter: Waiter) -> None:
        waiters = self._by_request.get(id, [])
        if waiter in waiters:
            waiters.remove(waiter)
            if not waiters:
                del self._by_request[id]

    def at_hand(self, id: str) -> str | None:
        """The holder that has waited longest and is still there."""
        for waiter in self._by_request.get(id, ()):
            if not waiter.woken.done():
                return waiter.holder
        return None

    def take(self, id: str) -> list[Waiter]:
        return self._by_request.pop(id, [])


def wake(waiters: Iterable[Waiter], request: Request | None) -> None:
    for waiter in waiters:
        if not waiter.woken.done():
            waiter.woken.set_result(request)
