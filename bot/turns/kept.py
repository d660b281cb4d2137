"""A turn's requests that outlive a restart: those that it inherits, and those that it leaves."""

from collections.abc import Sequence
from contextlib import suppress

from sayso.gate.errors import StoreError
from sayso.gate.gate import Gate
from sayso.gate.owner import Owner
from sayso.gate.request import Request


class ResumableRequests:
    def __init__(self, gate: Gate, owner: Owner, inherited: Sequence[Request]) -> None:
        self._gate, self._owner = gate, owner
        self._inherited = {each.key: each for each in inherited}  # and not yet taken up
        self._left: set[str] = set()

    def take(self, key: str | None) -> Request | None:
        return self._inherited.pop(key, None)

    async def drop(self, request: Request, reason: str) -> None:
        with suppress(StoreError):  # the gate goes on trying
            await self._gate.cancel(request.id, reason, announce=True)

    async def drop_untaken(self) -> None:
        for key in list(self._inherited):
            if request := self.take(key):
                await self.drop(request, self._owner.gone or "Its tool was gone after a restart.")

    def leave(self, reason: str) -> None:
        """End the turn's waits, but leave its kept requests open."""
        self._left = {*self._owner.requests, *(each.id for each in self._inherited.values())}
        self._inherited = {}
        self._gate.suspend(self._owner, reason)

    @property
    def left_open(self) -> bool:
        """Whether the next start has a request to take up."""
        left = filter(None, map(self._gate.peek, self._left))
        return any(each.owner == "kept" and each.run is None for each in left)
