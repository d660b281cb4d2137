"""Runs a sqlite3 connection on a thread of its own, so that the event loop never waits for the disk."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from sayso.storage.driver import Row

T = TypeVar("T")
_Job = tuple[Callable[[sqlite3.Connection], Any], asyncio.Future[Any]]


class SqliteThread:
    """Takes over a connection that was made with `check_same_thread=False`, and runs jobs on it in order.

    `ThreadPoolExecutor` does not fit: it refuses work once the main thread has ended, while a gate on another thread
    may still be open.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._closed = False
        threading.Thread(target=self._run_jobs, args=[connection], name="sayso-sqlite", daemon=True).start()

    def run(self, job: Callable[[sqlite3.Connection], T]) -> asyncio.Future[T]:
        """Queue a job. It runs even if the future is cancelled."""
        if self._closed:
            raise sqlite3.ProgrammingError("no active connection")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((job, future))
        return future

    async def fetch(self, query: str, parameters: Row = ()) -> list[Row]:
        return await self.run(lambda connection: connection.execute(query, parameters).fetchall())

    async def run_script(self, script: str) -> None:
        await self.run(lambda connection: connection.executescript(script).close())

    async def close(self) -> None:
        """Finish the queued jobs, close the connection and end the thread."""
        if not self._closed:
            closing = self.run(sqlite3.Connection.close)
            self._closed = True
            self._jobs.put(None)
            await closing

    def _run_jobs(self, connection: sqlite3.Connection) -> None:
        for job, future in iter(self._jobs.get, None):
            result, failure = None, None
            try:
                result = job(connection)
            except Exception as error:
                failure = error
            with suppress(RuntimeError):  # the event loop has closed, so nobody waits for the result
                future.get_loop().call_soon_threadsafe(_resolve, future, result, failure)


def _resolve(future: asyncio.Future[Any], result: object, failure: Exception | None) -> None:
    if future.cancelled():
        return
    if failure:
        future.set_exception(failure)
    else:
        future.set_result(result)
