"""The gate alone, on a database of its own."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sayso.gate.gate import Gate
from sayso.storage.store import open_store


@asynccontextmanager
async def open_gate(database: str | os.PathLike[str]) -> AsyncIterator[Gate]:
    """No Slack: you carry the questions and the answers, and the `by` that you pass is trusted."""
    async with open_store(database) as store:
        gate = Gate(store)
        try:
            await gate.load()
            await gate.recover()
            gate.start()
            yield gate
        finally:
            await gate.close()
