"""A turn's requests that survive a restart. They are stored with the owner `kept`."""

from collections.abc import Sequence
from contextlib import suppress

from sayso.gate.errors import StoreError
from sayso.gate.gate import Gate
from sayso.gate.owner import Owner
from sayso.gate.request import Request


class ResumableRequests:
    def __init__(self, gate: Gate, owner: Owner, inherited: Sequence[Request]) -> None:
        self._gate, self._owner = gate, owner
        self._inherited = {each.key: each for each in inherited}  # from before a restart, and not yet asked again
        self._suspended: set[str] = set()

    def take(self, key: str | None) -> Request | None:
        """The request that had this key before the restart. Each is given only once."""
        return self._inherited.pop(key, None)

    async def cancel(self, request: Request, reason: str) -> None:
        with suppress(StoreError):  # the gate retries the write
            await self._gate.cancel(request.id, reason, announce=True)

    async def cancel_inherited(self) -> None:
        """Cancel the requests from before the restart that the agent has not asked again."""
        for key in list(self._inherited):
            if request := self.take(key):
                await self.cancel(request, self._owner.gone or "Its tool was gone after a restart.")

    def suspend(self, reason: str) -> None:
        """End the turn's waits, but leave its resumable requests open."""
        self._suspended = {*self._owner.requests, *(each.id for each in self._inherited.values())}
        self._inherited = {}
        self._gate.suspend(self._owner, reason)

    @property
    def left_open(self) -> bool:
        """Whether a request is still open, so that the turn must resume at the next start."""
        suspended = filter(None, map(self._gate.peek, self._suspended))
        return any(each.owner == "kept" and each.run is None for each in suspended)
