"""Asks about calls. If a call has to leave before the answer, its request is kept for the same call to rejoin."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from sayso.client import Client
from sayso.client.presence import Presence
from sayso.gate.asking import Ask
from sayso.gate.request import Decision
from sayso.gate.tasks import Tasks

PROGRESS_S = 5.0
_FIRST_PROGRESS_S = 0.25  # a rule has decided by then
_LAST_POLL_S = 6.0  # a poll that is collecting an approval may run this far past a call's time
_KEEP_DENIAL_S = 900.0
_NO_CALL = "The MCP client was not waiting when the approval came. It has to ask again."


@dataclass(eq=False)
class _Asking:
    fingerprint: str
    presence: Presence
    decision: asyncio.Task[Decision]


class Approvals:
    def __init__(self, client: Client, wait_s: float) -> None:
        self._client, self._wait_s = client, wait_s
        self._left: dict[_Asking, asyncio.Task[None]] = {}  # those with no call, each with the task that watches it
        self._tasks = Tasks()
        self.why_gone = "The MCP client cancelled the call."

    def __len__(self) -> int:
        return len(self._left)

    def is_left(self, fingerprint: str) -> bool:
        return any(each.fingerprint == fingerprint for each in self._left)

    async def decide(self, fingerprint: str, ask: Ask, on_waiting: Callable[[str], object]) -> Decision | str | None:
        """The decision or, if the call's time runs out, the request's code if it is stored. Cancelling withdraws it."""
        asking = self._rejoin(fingerprint) or self._begin(fingerprint, ask)
        presence, clock = asking.presence, asyncio.get_running_loop().time
        presence.stay(self._wait_s)
        latest, pause_s = clock() + self._wait_s + _LAST_POLL_S, _FIRST_PROGRESS_S
        ends: list[asyncio.Future[Decision] | asyncio.Future[None]] = [asking.decision, presence.may_leave]
        try:
            while (left_s := latest - clock()) > 0:
                if (await asyncio.wait(ends, timeout=min(pause_s, left_s), return_when=asyncio.FIRST_COMPLETED))[0]:
                    break
                if presence.code:
                    on_waiting(presence.code)
                    pause_s = PROGRESS_S
        except asyncio.CancelledError:
            self._withdraw(asking)
            raise
        if asking.decision.done():
            return asking.decision.result()
        self._left[asking] = self._tasks.spawn(self._watch(asking))
        return presence.code

    async def close(self, grace_s: float) -> None:
        for asking in list(self._left):
            self._left.pop(asking).cancel()
            self._withdraw(asking)
        await self._tasks.close(grace_s)

    def _begin(self, fingerprint: str, ask: Ask) -> _Asking:
        presence = Presence()
        asking = self._client._ask(ask, reports=True, presence=presence)
        return _Asking(fingerprint, presence, self._tasks.spawn(asking))

    def _rejoin(self, fingerprint: str) -> _Asking | None:
        if asking := next((each for each in self._left if each.fingerprint == fingerprint), None):
            self._left.pop(asking).cancel()
        return asking

    async def _watch(self, asking: _Asking) -> None:
        """Keep a denial for a while, so that the model hears it and nobody is asked twice."""
        if not await asyncio.shield(asking.decision):
            await asyncio.sleep(_KEEP_DENIAL_S)
        del self._left[asking]
        await self._hand_back(asking, _NO_CALL)  # a reply that was held up can bring an approval this late

    def _withdraw(self, asking: _Asking) -> None:
        asking.presence.why_gone = self.why_gone
        asking.decision.cancel()
        self._tasks.spawn(self._hand_back(asking, self.why_gone))

    async def _hand_back(self, asking: _Asking, reason: str) -> None:
        await asyncio.wait([asking.decision])
        if not asking.decision.cancelled() and (decision := asking.decision.result()):
            await self._client.hand_back(decision.id, reason)
