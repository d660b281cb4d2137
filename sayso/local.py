"""The gate alone, on a database of its own."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sayso.gate.gate import Gate
from sayso.gate.tasks import Tasks
from sayso.storage.store import open_store


@asynccontextmanager
async def open_gate(database: str | os.PathLike[str]) -> AsyncIterator[Gate]:
    """No Slack: you carry the questions and the answers, and the `by` that you pass is trusted."""
    async with open_store(database) as store:
        gate, watch = Gate(store), Tasks()

        async def close_once_lost() -> None:
            await store.lock.lost.wait()
            await gate.close()  # or its waits would never end

        try:
            await gate.load()
            await gate.recover()
            gate.time.start()
            watch.spawn(close_once_lost())
            yield gate
        finally:
            await watch.close()
            await gate.close()
