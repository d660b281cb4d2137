"""Runs a job at a tenth of its size and in full, and says how the cost of each step grew. Linux only."""

import asyncio
import resource
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import NamedTuple

import psutil

from bench.figures import Figure
from bench.rig import Rig, Server, sandbox
from sayso.sandbox import Sandbox

_MOST_GROWTH = 15  # linear is 10
_PROBE_S = 0.02


class Cost(NamedTuple):
    cpu_s: float
    took_s: float
    stall_s: float | None  # the longest wait for `/healthz`


class Job:
    """One run at one size, with a database and a Slack of its own."""

    server: Server

    def __init__(self, rig: Rig, slack: Sandbox, size: int) -> None:
        self.rig, self.slack, self.size = rig, slack, size
        self.costs: dict[str, Cost] = {}
        self.peaks_mib: dict[str, float] = {}

    @asynccontextmanager
    async def serving(self, step: str = "", **settings: str) -> AsyncIterator[Server]:
        """With a `step`, the start is one."""
        async with self.rig.serving(self.slack, **settings) as self.server:
            if step:
                self.costs[step] = Cost(self._server_cpu_s(), self.server.ready_s, None)
            yield self.server
            self._note_peaks()

    async def steps(self, steps: dict[str, Awaitable[object]]) -> None:
        """They run in turn."""
        for name, step in steps.items():
            waits, cpu_s, began = [0.0], self._cpu_s(), time.perf_counter()
            work = asyncio.ensure_future(step)
            watch = asyncio.create_task(self._watch(work, waits))
            await work
            took_s = time.perf_counter() - began
            await watch
            self.costs[name] = Cost(self._cpu_s() - cpu_s, took_s, max(waits))

    async def _watch(self, work: asyncio.Future[object], waits: list[float]) -> None:
        while not work.done():
            began = time.perf_counter()
            await self.server.call("GET", "/healthz")
            waits.append(time.perf_counter() - began)
            self._note_peaks()
            await asyncio.wait([work], timeout=_PROBE_S)

    def _cpu_s(self) -> float:
        """Of the server, its helpers, and the commands that have ended. The sandbox's and `Client`'s is left out."""
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return self._server_cpu_s() + commands.ru_utime + commands.ru_stime

    def _server_cpu_s(self) -> float:
        times = psutil.Process(self.server.pid).cpu_times()  # these count in steps of 10 ms, and its clock does not
        return float(time.clock_gettime(~self.server.pid << 3 | 2) + times.children_user + times.children_system)

    def _note_peaks(self) -> None:
        pid = self.server.pid
        helpers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for name, each in (("the server", pid), *(("a process that masks", helper) for helper in helpers)):
            with suppress(OSError, IndexError):  # it has just ended
                mib = int(Path(f"/proc/{each}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
                self.peaks_mib[name] = max(mib, self.peaks_mib.get(name, 0))


def growing(option: str) -> Callable[[Callable[[Job], Awaitable[None]]], Callable[[Rig], AsyncIterator[Figure | str]]]:
    """Makes a row of a job, whose full size is this field of `Sizes`."""

    def row_of(work: Callable[[Job], Awaitable[None]]) -> Callable[[Rig], AsyncIterator[Figure | str]]:
        async def run(rig: Rig, size: int) -> Job:
            folder = Path(tempfile.mkdtemp(dir=rig.folder))
            async with sandbox() as slack:
                await work(job := Job(replace(rig, folder=folder, database=str(folder / "sayso.db")), slack, size))
            return job

        @wraps(work)
        async def row(rig: Rig) -> AsyncIterator[Figure | str]:
            size = getattr(rig.sizes, option)
            jobs = [await run(rig, each) for each in (size // 10, size) if each]
            small, large = jobs[0], jobs[-1]
            yield f"--{option.replace('_', '-')} {large.size:,} beside {small.size:,}. A stall is the wait for /healthz"
            for name, (cpu_s, took_s, stall_s) in large.costs.items():
                note = f"took {took_s * 1000:,.0f} ms" + (f", worst stall {stall_s * 1000:,.0f} ms" if stall_s else "")
                yield _beside(Figure(name, cpu_s * 1000, "ms of CPU", note=note), small.costs[name].cpu_s * 1000)
            for name, mib in large.peaks_mib.items():
                yield _beside(Figure(f"peak memory of {name}", mib, "MiB"), small.peaks_mib.get(name))

        return row

    return row_of


def _beside(figure: Figure, tenth: float | None) -> Figure:
    return replace(figure, at_most=_MOST_GROWTH, reference=Figure("a tenth", tenth, figure.unit)) if tenth else figure
