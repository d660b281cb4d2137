"""The work that Sayso and the peers share: store a request durably, wait, store a decision durably, resume."""

import asyncio
import itertools
import pkgutil
import secrets
import statistics
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple, Self

from bench.figures import median_ms
from bench.sizes import Sizes
from sayso import open_gate

Cycle = Callable[[str], Awaitable[float]]  # takes an unused name; gives the seconds from decision to resume
ARGS = {"order": 42, "amount": "19.90"}


class Contender(NamedTuple):
    cycle: Cycle
    durability: str


@dataclass(frozen=True)
class Pace:
    alone: float  # cycles a second
    together: float
    resume_ms: float
    durability: str

    @classmethod
    def median(cls, rounds: Sequence[Self]) -> Self:
        columns = zip(*((each.alone, each.together, each.resume_ms) for each in rounds), strict=True)
        return cls(*map(statistics.median, columns), rounds[0].durability)


def require(outcome: object, what: str) -> None:
    """Work that went wrong must not be timed as if it were done."""
    if not outcome:
        raise RuntimeError(f"Expected {what}, and got {outcome!r}.")


async def repeat(cycle: Cycle, askers: int, seconds: float) -> tuple[float, list[float]]:
    """Cycles a second, and what each gave. Every cycle that starts is finished, and counts."""
    prefix, numbers, results = secrets.token_hex(4), itertools.count(), []
    began = perf_counter()

    async def asker() -> None:
        while True:
            results.append(await cycle(f"{prefix}-{next(numbers)}"))
            if perf_counter() - began > seconds:
                return

    await asyncio.gather(*(asker() for _ in range(askers)))
    return len(results) / (perf_counter() - began), results


async def pace(opener: str, database: str, sizes: Sizes) -> Pace:
    """One round. `opener` names a context manager that gives a `Contender`, so that only that one is imported."""
    async with pkgutil.resolve_name(opener)(database) as (cycle, durability):
        await repeat(cycle, 1, sizes.seconds / 5)
        alone, resumes = await repeat(cycle, 1, sizes.seconds)
        together, _ = await repeat(cycle, sizes.askers, sizes.seconds)
    return Pace(alone, together, median_ms(resumes), durability)


async def sqlite_durability(pragma: Callable[[str], Awaitable[Sequence[Sequence[object]]]]) -> str:
    """`pragma` must run on a connection that writes: `synchronous` belongs to the connection."""
    [(level,)], [(journal,)] = await pragma("PRAGMA synchronous"), await pragma("PRAGMA journal_mode")
    require(level == 2, f"synchronous=FULL (2), not {level}")
    return f"synchronous=FULL, journal_mode={journal}"


@asynccontextmanager
async def sayso(database: str) -> AsyncIterator[Contender]:
    async with open_gate(database) as gate:

        async def cycle(name: str) -> float:
            request = await gate.submit("refund", ARGS, thread=name, approvers=["U1"])
            waiting = asyncio.create_task(gate.wait(request.id))
            await asyncio.sleep(0)
            began = perf_counter()
            await gate.decide(request.id, "yes", by="U1")
            require(await waiting, "an approval")
            return perf_counter() - began

        driver = gate._store.driver  # no public name shows these settings
        if "://" in database:
            [settings] = await driver.fetch("SELECT current_setting('fsync'), current_setting('synchronous_commit')")
            require(tuple(settings) == ("on", "on"), "fsync and synchronous_commit to be on")
            yield Contender(cycle, "fsync=on, synchronous_commit=on")
        else:
            yield Contender(cycle, await sqlite_durability(driver._writer.fetch))
