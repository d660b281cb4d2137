"""Runs a coroutine in a new process, which has nobody else's imports, heap or threads."""

import asyncio
import multiprocessing
from collections.abc import Callable, Coroutine
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


async def apart(function: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return await asyncio.wrap_future(pool.submit(_run, function, *arguments))


def _run(function: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
    return asyncio.run(function(*arguments))
