"""Records what came of a collected action."""

import asyncio
import logging

from sayso.gate.asking import MAX_TEXT
from sayso.gate.errors import StoreError
from sayso.gate.ledger import Ledger
from sayso.gate.request import Request
from sayso.gate.tasks import Tasks, backoff
from sayso.gate.transitions import Draft

log = logging.getLogger("sayso")

_PATIENCE_S = 900


class Results:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._tasks = Tasks()

    async def close(self) -> None:
        await self._tasks.close(grace_s=10)

    async def finish(self, id: str, ok: bool | None, detail: str = "", holder: str | None = None) -> Request:
        """Record a collected action's result. Only the first report counts, and none from another `holder`."""
        detail = detail[:MAX_TEXT].encode(errors="replace").decode()

        def step(draft: Draft) -> Request:
            if draft.request.run == "started" and holder in (None, draft.request.holder):
                move = "interrupted" if ok is None else "succeeded" if ok else "failed"
                draft.move(move, detail=detail or None).detail = detail or None
                if draft.request.owner == "queue":
                    draft.announce("result")
            return draft.request

        return await self._ledger.change(id, step)

    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        """`finish`, which goes on trying in the background if the database fails."""
        tried = asyncio.Event()

        async def record() -> None:
            for pause in backoff(_PATIENCE_S):
                try:
                    await self.finish(id, ok, detail)
                    return
                except StoreError as error:  # the action has run; failing its caller now would invite a second run
                    log.error("The result of request %s is waiting for the database: %s", id, error)
                tried.set()
                await asyncio.sleep(pause)

        # A caller that is cancelled here must not leave the request running for ever.
        (recording := self._tasks.spawn(record())).add_done_callback(lambda _: tried.set())
        await tried.wait()
        if recording.done():
            recording.result()
