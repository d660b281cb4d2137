"""`open_gate`: the gate without Slack or a server, on a database of its own."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sayso.gate.answers import DirectAnswers
from sayso.gate.gate import Gate
from sayso.gate.policy.people import Directory
from sayso.gate.tasks import Tasks
from sayso.storage.store import open_store


@asynccontextmanager
async def open_gate(database: str | os.PathLike[str]) -> AsyncIterator[Gate]:
    """Open a gate in this process, without Slack. Use it with `async with`.

    Your code shows each request to people, and passes their answer to `gate.decide`. The gate trusts the `by` that you
    pass, so you must check who is answering.

    Args:
        database: The path of a SQLite file, which is created if it is missing, or a postgresql:// URL.

    Raises:
        SetupError: The database cannot be opened, or another process is using it.
    """
    async with open_store(database) as store:
        gate, watch = Gate(store, Directory(), DirectAnswers()), Tasks()

        async def close_once_lost() -> None:
            await store.lock.lost.wait()
            await gate.close()  # otherwise its callers would wait for ever

        try:
            await gate.load()
            await gate.recover()
            gate.start_timers()
            watch.spawn(close_once_lost())
            yield gate
        finally:
            await watch.close()
            await gate.close()
