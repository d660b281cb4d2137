"""Lets code that is not async wait for an approval."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TypeVar

from sayso.gate.errors import SaysoError

T = TypeVar("T")


def own_loop() -> asyncio.Runner:
    """A loop for this call alone. It leaves the thread's own loop as it was, and Ctrl-C cancels what it runs."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.Runner(loop_factory=asyncio.new_event_loop)
    raise SaysoError(
        "Waiting here would freeze the running event loop. Use `await client.ask(...)`, guard an `async def`,"
        " or make this call through `asyncio.to_thread`."
    )


@contextmanager
def blocking(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """No loop is running inside the block, so it may start its own."""
    with own_loop() as loop:
        entered = loop.run(manager.__aenter__())
        try:
            yield entered
        except BaseException as error:
            loop.run(manager.__aexit__(type(error), error, error.__traceback__))
            raise
        loop.run(manager.__aexit__(None, None, None))
