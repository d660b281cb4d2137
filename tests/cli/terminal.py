"""Types command lines into a real shell, with the installed `sayso` on its path."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

SECRET = "sayso_" + "0123456789" * 4


class Result(NamedTuple):
    status: int
    out: str
    err: str


def environment(**more):
    return {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", **more}


@asynccontextmanager
async def started(line, *, env=None, shell="sh", **options):
    """Whatever the line started ends with the block."""
    streams = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | options
    process = await asyncio.create_subprocess_exec(
        shell, "-c", line, env=environment(**env or {}), start_new_session=True, **streams
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


async def finish(process, typed=b""):
    out, err = await process.communicate(typed)
    return Result(process.returncode, out.decode(), err.decode())


async def run(line, typed=b"", **options):
    async with started(line, **options) as process:
        return await finish(process, typed)


async def serve_clients(bots, monkeypatch):
    """A server, and the environment in which clients find it."""
    bot = await bots.start(env={"SAYSO_TOKENS": f"local:ask:{SECRET}", "SAYSO_CHANNEL": "COPS"})
    monkeypatch.setenv("SAYSO_URL", bot.url)
    monkeypatch.setenv("SAYSO_TOKEN", SECRET)
    return bot
