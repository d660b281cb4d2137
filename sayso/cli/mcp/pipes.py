"""The two ends that speak in lines: the client on our stdio, and a server that we start."""

import asyncio
import os
import shlex
import shutil
import sys
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE
from typing import Protocol

from sayso.cli.mcp.messages import LONGEST_LINE, Json
from sayso.cli.terminal import note
from sayso.gate.errors import SaysoError, SetupError

SLACK_SECRETS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET")
_EXIT_S = 0.5


class Server(Protocol):
    async def receive(self) -> bytes:
        """The next line, or nothing once the other end has gone."""

    async def send(self, line: bytes, schema: Json | None = None) -> None:
        """For a tool call, `schema` is the tool's.

        Lines queue up for a busy server. Waiting for it would keep the proxy from reading a cancellation.
        """

    def hang_up(self) -> None:
        """Say that nothing more will be sent."""


class Pipes:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def receive(self) -> bytes:
        try:
            return await self._reader.readline()
        except ValueError:
            raise SaysoError(f"An MCP message is over {LONGEST_LINE >> 20} MiB, which is the limit.") from None
        except ConnectionError:
            return b""

    def write(self, line: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(line)

    async def send(self, line: bytes, schema: Json | None = None) -> None:
        self.write(line)
        with suppress(ConnectionError):  # `receive` reports that the other end has gone
            await self._writer.drain()

    def hang_up(self) -> None:
        self._writer.close()


@asynccontextmanager
async def own_stdio() -> AsyncIterator[Pipes]:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(LONGEST_LINE)
    try:
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        pipe, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(os.dup(1), "wb")
        )
    except ValueError:
        raise SetupError("An MCP client starts this command. Its input and output must be pipes, not files.") from None
    writer = asyncio.StreamWriter(pipe, protocol, None, loop)
    try:
        yield Pipes(reader, writer)
    finally:
        writer.close()
        with suppress(ConnectionError, TimeoutError):
            await asyncio.wait_for(writer.wait_closed(), _EXIT_S)


@asynccontextmanager
async def started(command: Sequence[str], env: dict[str, str]) -> AsyncIterator[Pipes]:
    try:
        if " " in command[0] and not shutil.which(command[0]):  # some clients take a whole line as the `command`
            command = [*shlex.split(command[0]), *command[1:]]
        child = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, env=env, limit=LONGEST_LINE)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise SetupError(f"Cannot start the MCP server {command[0]!r}: {cause}.") from None
    assert child.stdin
    assert child.stdout
    child.stdin.transport.set_write_buffer_limits(LONGEST_LINE)  # see `Server.send`
    try:
        yield Pipes(child.stdout, child.stdin)
    finally:
        for stop in (child.stdin.close, child.terminate, child.kill):
            with suppress(ProcessLookupError, TimeoutError):
                stop()
                await asyncio.wait_for(child.wait(), _EXIT_S)


def server_environment(token: str, passed: Collection[str]) -> dict[str, str]:
    """Ours, without what would let the server ask or answer in Sayso's name."""
    env = {}
    for name, value in os.environ.items():
        if name in SLACK_SECRETS and name not in passed:
            note(f"The server does not get {name}, which may be Sayso's. If it needs it, add --pass-env {name}.")
        elif not name.upper().startswith("SAYSO_") and not (token and token in value):
            env[name] = value
    return env
