"""The unfinished requests, and their index by thread and meeting. Memory changes only after a commit."""

import asyncio
from collections.abc import Awaitable, Callable
from operator import attrgetter
from typing import TypeVar

from cachetools import LRUCache

from sayso.gate.clock import now
from sayso.gate.errors import Conflict, UnknownRequest
from sayso.gate.request import Request
from sayso.gate.store import Store
from sayso.gate.transitions import Draft

T = TypeVar("T")
_ATTEMPTS = 8
_RUNNING_BYTES = 4 * 1024 * 1024


class Ledger:
    def __init__(self, store: Store, on_change: Callable[[Request | None, Request], None]) -> None:
        """`on_change` gets the row before and after each commit, and each row that is loaded."""
        self._unfinished: dict[str, Request] = {}
        # Recent requests with no card whose actions run in other processes. Storing a result then needs no read.
        self._running = LRUCache[str, Request](_RUNNING_BYTES, getsizeof=_rough_size)
        self._routes = _Routes()
        self._hidden: set[str] = set()
        self._store = store
        self._on_change = on_change
        self._writing: dict[str, list[asyncio.Future[None]]] = {}

    def __len__(self) -> int:
        return len(self._unfinished)

    @property
    def route_count(self) -> int:
        return len(self._routes)

    async def load(self) -> None:
        for request in await self._store.unfinished():
            self._remember(request)

    async def get(self, id: str) -> Request:
        request = self._unfinished.get(id) or await self._store.request(id)
        if request is None:
            raise UnknownRequest(id)
        return self._unfinished.get(id, request)

    def peek(self, id: str) -> Request | None:
        return self._unfinished.get(id)

    def unfinished(self) -> list[Request]:
        return sorted(self._unfinished.values(), key=attrgetter("id"))

    def pending(self, *, channel: str | None, thread: str | None, meeting: str | None = None) -> list[Request]:
        if thread is None and meeting is None and channel is None:
            return [each for each in self.unfinished() if each.status == "pending" and each.id not in self._hidden]
        return self._in_order(self._routes.find(channel=channel, thread=thread, meeting=meeting))

    def unstarted(self, channel: str | None, thread: str | None) -> list[Request]:
        return self._in_order(
            self._routes.find(channel=channel, thread=thread) | self._routes.stoppable(channel, thread)
        )

    def has_unstarted(self, channel: str) -> bool:
        return bool(self._routes.find(channel=channel) or self._routes.stoppable(channel, None))

    def with_replaced_card(self, channel: str, card: str) -> Request | None:
        return next(iter(self._in_order(self._routes.replaced(channel, card))), None)

    def is_replaced_code(self, code: str) -> bool:
        """Whether a request that has yet to start had this code before an edit."""
        return self._routes.has_replaced_code(code)

    def _in_order(self, ids: set[str]) -> list[Request]:
        return [self._unfinished[id] for id in sorted(ids)]

    def hide(self, id: str) -> None:
        """Take a withdrawn request out of the index at once, ahead of the commit that closes it."""
        self._hidden.add(id)
        if request := self._unfinished.get(id):
            self._routes.remove(request)

    def stop_hiding(self, id: str) -> None:
        self._hidden.discard(id)

    async def change(self, id: str, step: Callable[[Draft], T]) -> T:
        """Run `step` on the latest row, and commit its changes.

        If two changes race, the second sees the first's row.
        """
        for _ in range(_ATTEMPTS):
            while (queue := self._writing.get(id)) is not None:
                queue.append(turn := asyncio.get_running_loop().create_future())
                await turn
            request = self._unfinished.get(id) or self._running.pop(id, None) or await self.get(id)
            if id in self._writing:
                continue
            draft = Draft(request, now())
            result = step(draft)
            try:
                if draft.events:
                    await self.commit(draft)
            except Conflict:
                stored = await self._store.request(id)
                if stored and stored.version > self._unfinished.get(id, stored).version:
                    self._remember(stored)
            else:
                return result
        raise Conflict(f"Request {id} kept changing under this write.")

    def commit(self, draft: Draft) -> Awaitable[None]:
        id = draft.request.id

        def settled(committed: bool) -> None:
            for turn in self._writing.pop(id):
                if not turn.done():
                    turn.set_result(None)
            if committed:
                self._remember(draft.request)

        if draft.request.secret:
            draft.scrub_events()
        written = self._store.save(draft, settled)
        self._writing[id] = []
        return written

    def _remember(self, request: Request) -> None:
        before = self._unfinished.pop(request.id, None)
        if before:
            self._routes.remove(before)
        if request.unfinished:
            self._unfinished[request.id] = request
        elif request.cardless and request.will_report and request.run == "started":
            self._running[request.id] = request
        elif request.will_report:
            self._running.pop(request.id, None)
        if request.unstarted and request.id not in self._hidden:
            self._routes.add(request)
        self._on_change(before, request)


def _rough_size(request: Request) -> int:
    return len(request.args_json) + len(request.schema_json or "") + 8192


_Place = tuple[str | None, ...]


class _Routes:
    """Which unstarted requests each thread, channel and meeting has."""

    def __init__(self) -> None:
        self._ids: dict[_Place, set[str]] = {}

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, request: Request) -> None:
        for place in _places(request):
            self._ids.setdefault(place, set()).add(request.id)

    def remove(self, request: Request) -> None:
        """Remove by id only, so that closing a request never removes the route of the one that replaced it."""
        for place in _places(request):
            if (ids := self._ids.get(place)) is not None:
                ids.discard(request.id)
                if not ids:
                    del self._ids[place]

    def find(self, *, channel: str | None = None, thread: str | None = None, meeting: str | None = None) -> set[str]:
        if meeting is not None:
            return self._ids.get(("meeting", meeting), set())
        if thread is not None:
            return self._ids.get(("thread", channel, thread), set())
        return self._ids.get(("channel", channel), set())

    def replaced(self, channel: str, card: str) -> set[str]:
        return self._ids.get(("replaced", channel, card), set())

    def has_replaced_code(self, code: str) -> bool:
        return ("code", code) in self._ids

    def stoppable(self, channel: str | None, thread: str | None) -> set[str]:
        """The other requests that a no or a `stop` here can stop, apart from the pending ones that `find` returns."""
        return self._ids.get(("stoppable", channel, thread), set())


def _places(request: Request) -> list[_Place]:
    places: list[_Place] = []
    if request.edits:
        places += [("replaced", request.channel, card) for card in request.replaced_cards]
        places += [("code", edit.code) for edit in request.edits]
    pending = request.status == "pending"
    if pending and request.channel is not None:
        places.append(("channel", request.channel))
    if pending and request.thread is not None:
        places.append(("thread", request.channel, request.thread))
    if pending and request.meeting is not None and request.meeting_ended_at is None:
        places.append(("meeting", request.meeting))
    for channel, thread in request.threads[:-1] if pending else request.threads:
        if channel is not None:
            places += [("stoppable", channel, thread), ("stoppable", channel, None)]
        elif request.holds:  # without Slack, only a grant looks here
            places.append(("stoppable", channel, thread))
    for copy in request.copies:
        places += [("replaced", copy.channel, card) for number, card in copy.cards if number < len(request.edits)]
        places += [("stoppable", copy.channel, copy.thread), ("stoppable", copy.channel, None)]
    return places
