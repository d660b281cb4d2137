"""Unfinished requests in memory, changed one transaction at a time and only after the commit."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sayso.gate.clock import now
from sayso.gate.errors import Conflict, UnknownRequest
from sayso.gate.request import Request
from sayso.gate.store import Store
from sayso.gate.transitions import Draft

T = TypeVar("T")
_ATTEMPTS = 8


class Ledger:
    def __init__(self, store: Store, on_change: Callable[[Request | None, Request], None]) -> None:
        self.unfinished: dict[str, Request] = {}
        self._store = store
        self._on_change = on_change
        self._writing: dict[str, list[asyncio.Future[None]]] = {}

    async def load(self) -> None:
        for request in await self._store.unfinished():
            self._remember(request)

    async def get(self, id: str) -> Request:
        request = self.unfinished.get(id) or await self._store.request(id)
        if request is None:
            raise UnknownRequest(id)
        return self.unfinished.get(id, request)

    async def change(self, id: str, step: Callable[[Draft], T]) -> T:
        """Let `step` make its moves on the latest row, and commit them. Losers of a race see the winner's row."""
        for _ in range(_ATTEMPTS):
            while (queue := self._writing.get(id)) is not None:
                queue.append(turn := asyncio.get_running_loop().create_future())
                await turn
            request = self.unfinished.get(id) or await self.get(id)
            if id in self._writing:
                continue
            draft = Draft(request, now())
            result = step(draft)
            try:
                if draft.events:
                    await self.commit(draft)
            except Conflict:
                stored = await self._store.request(id)
                if stored and stored.version > self.unfinished.get(id, stored).version:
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

        written = self._store.save(draft, settled)
        self._writing[id] = []
        return written

    def _remember(self, request: Request) -> None:
        before = self.unfinished.pop(request.id, None)
        if request.unfinished:
            self.unfinished[request.id] = request
        self._on_change(before, request)
