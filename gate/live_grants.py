"""The requests whose grants are live, by thread. Like the ledger, it follows commits."""

import heapq
from datetime import datetime

from sayso.gate.clock import now
from sayso.gate.policy.grants import likeness
from sayso.gate.request import Request


class LiveGrants:
    def __init__(self) -> None:
        self._granting: dict[str, Request] = {}
        self._ids: dict[tuple[object, ...], set[str]] = {}  # by likeness, by thread and by channel
        self._ends: list[tuple[datetime, str]] = []  # a heap
        self._revoking: set[str] = set()

    def __len__(self) -> int:
        self._forget_expired()
        return len(self._granting)

    def __getitem__(self, id: str) -> Request:
        return self._granting[id]

    def on_change(self, request: Request) -> None:
        if request.grant is None:
            return
        known = self._forget(request.id)
        if not request.grants_at(now()):
            self._revoking.discard(request.id)
            return
        self._granting[request.id] = request
        for key in _keys(request):
            self._ids.setdefault(key, set()).add(request.id)
        if not (known and known.grant == request.grant):
            heapq.heappush(self._ends, (request.grant.until, request.id))

    def stop_using(self, id: str) -> None:
        """A grant stops at once when it is revoked, even if the database cannot yet record that."""
        if id in self._granting:
            self._revoking.add(id)

    def is_usable(self, id: str, at: datetime) -> bool:
        return id in self._granting and id not in self._revoking and self._granting[id].grants_at(at)

    def like(self, request: Request) -> list[Request]:
        return self._find(likeness(request)) if self._granting and request.thread is not None else []

    def within(self, channel: str | None, thread: str | None) -> list[Request]:
        """In one thread, in a whole channel or, given neither, anywhere."""
        return self._find((channel, thread))

    def _find(self, key: tuple[object, ...]) -> list[Request]:
        self._forget_expired()
        return [self._granting[id] for id in sorted(self._ids.get(key, ()))]

    def _forget_expired(self) -> None:
        while self._ends and self._ends[0][0] <= now():
            self._forget(id := heapq.heappop(self._ends)[1])
            self._revoking.discard(id)

    def _forget(self, id: str) -> Request | None:
        request = self._granting.pop(id, None)
        for key in _keys(request) if request else ():
            self._ids[key].remove(id)
            if not self._ids[key]:
                del self._ids[key]
        return request


def _keys(request: Request) -> set[tuple[object, ...]]:
    threads = *request.threads, *((each.channel, each.thread) for each in request.copies)
    places = (place for channel, thread in threads for place in ((channel, thread), (channel, None)))
    return {likeness(request), (None, None), *places}
