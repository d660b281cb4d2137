"""Renews the leases of running actions, so that their cards say "Running" only while this process lives."""

import asyncio
import threading
import time
from contextlib import suppress

from sayso.api_models import BriefWaited, Wait
from sayso.client.transport import Transport
from sayso.gate.errors import SaysoError

_AT_ONCE = 8


class Heartbeat:
    """It has a thread of its own, because an action may block the caller's event loop or run without one."""

    def __init__(self, transport: Transport, lease_s: float) -> None:
        self._transport, self._every_s = transport, lease_s / 3
        self._holders: dict[str, str] = {}  # by request
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def start(self, id: str, holder: str) -> None:
        with self._lock:
            self._holders[id] = holder
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._beat, name="sayso-heartbeat", daemon=True)
                self._thread.start()

    def stop(self, id: str) -> None:
        with self._lock:
            self._holders.pop(id, None)

    def _beat(self) -> None:
        while True:
            time.sleep(self._every_s)
            with self._lock:
                if not (running := list(self._holders.items())):
                    self._thread = None
                    return
            asyncio.run(self._renew(running))

    async def _renew(self, running: list[tuple[str, str]]) -> None:
        async def work() -> None:
            while running:
                id, holder = running.pop()
                with suppress(SaysoError):  # the next beat tries again
                    body = Wait(holder=holder, seconds=0)
                    await self._transport.call(
                        f"v1/requests/{id}/wait", BriefWaited, body=body, within_s=self._every_s, brief=True
                    )

        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
