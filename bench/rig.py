"""What the rows stand on: a database, the sandbox, and a server in a process of its own."""

import asyncio
import os
import secrets
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE, STDOUT
from time import perf_counter
from typing import Any, TypeVar

import aiohttp

from bench.cycles import Pace, require
from bench.sizes import Sizes
from sayso.bot.slack.manifest import manifest
from sayso.sandbox import Sandbox
from sayso.sandbox.models import Message
from tests.support import free_port

T = TypeVar("T")

ROOT = Path(__file__).parent.parent
PATIENCE_S = 120
SAYSO = (sys.executable, "-m", "sayso")
_SERVE = (*SAYSO, "serve", "--agent", "bench.app:bot")


@dataclass(frozen=True)
class Server:
    slack: Sandbox
    url: str
    token: str
    env: dict[str, str]
    http: aiohttp.ClientSession
    ready_s: float
    pid: int

    async def call(self, method: str, path: str, **body: Any) -> Any:
        async with self.http.request(method, path, json=body or None, raise_for_status=True) as response:
            return await response.json()

    async def until(self, condition: Callable[[], T | None]) -> T:
        return await self.slack.until(condition, PATIENCE_S)

    def next_card(self, button: str = "Deny") -> Coroutine[Any, Any, Message]:
        """Call it before asking, and await it afterwards."""
        posts = self.slack.channels["COPS"].top_level
        before = len(posts)
        return self.until(lambda: next((each for each in posts[before:] if button in each.buttons), None))

    async def say_yes(self, card: Message, text: str = "yes") -> float:
        """Gives when it was typed."""
        typed = perf_counter()
        await self.slack.say("UALICE", card.channel, text, thread=card.thread_ts or card.ts)
        return typed

    async def rest(self, seconds: float = 0.01) -> None:
        """Wait until Slack has heard nothing for that long. A person is slower still."""
        calls = -1
        while calls != len(self.slack.calls):
            calls = len(self.slack.calls)
            await self.slack.settled(PATIENCE_S)
            await asyncio.sleep(seconds)


@dataclass(frozen=True)
class Rig:
    sizes: Sizes
    folder: Path
    database: str
    peers: dict[str, str] = field(default_factory=dict)  # those to run now: each name, and its opener
    paces: dict[str, Pace] = field(default_factory=dict)  # of the peers, shared by the whole run

    def env(self) -> dict[str, str]:
        """Nobody's own settings apply, and nothing goes through a proxy."""
        theirs = ("SAYSO_", "SLACK_", "XDG_")
        kept = {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith(theirs) or name.lower().endswith("_proxy"))
        }
        return kept | {"HOME": str(self.folder), "PYTHONPATH": str(ROOT)}

    @asynccontextmanager
    async def serving(
        self, slack: Sandbox | None = None, *, http: bool = False, command: tuple[str, ...] = _SERVE, **settings: str
    ) -> AsyncIterator[Server]:
        """The server ends as in a crash, since a shutdown would first post its backlog."""
        if slack is None:
            async with sandbox() as slack, self.serving(slack, http=http, command=command, **settings) as server:
                yield server
            return
        address, token = f"127.0.0.1:{free_port()}", secrets.token_hex(20)
        url = f"http://{address}"
        env = {
            **self.env(),
            **slack.env(http=http),
            "SAYSO_DATABASE": self.database,
            "SAYSO_LISTEN": address,
            "SAYSO_CHANNEL": "COPS",
            "SAYSO_TOKENS": f"bench:admin:{token},other:ask:{other_token(token)}",
            "SAYSO_TOKEN": token,
            **settings,
        }
        log, began = self.folder / "server.log", perf_counter()
        with log.open("w") as output:
            process = await asyncio.create_subprocess_exec(*command, env=env, cwd=self.folder, stderr=output)
        try:
            headers, unbounded = {"Authorization": f"Bearer {token}"}, aiohttp.TCPConnector(limit=0)  # for long polls
            async with aiohttp.ClientSession(url, headers=headers, connector=unbounded) as session:
                while not await _is_ready(session):
                    if process.returncode is not None or perf_counter() - began > PATIENCE_S:
                        raise RuntimeError("The server did not start.")
                    await asyncio.sleep(0.01)
                yield Server(slack, url, token, env, session, perf_counter() - began, process.pid)
        except Exception as error:
            error.add_note(f"The server's log ends:\n{log.read_text()[-3000:]}")
            raise
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def run_line(env: dict[str, str], command: str, given: str = "") -> float:
    """Gives when it ended."""
    process = await asyncio.create_subprocess_shell(
        command, env=env, cwd=env["HOME"], stdin=PIPE, stdout=PIPE, stderr=STDOUT
    )
    output, _ = await asyncio.wait_for(process.communicate(given.encode()), PATIENCE_S)
    require(process.returncode == 0, f"`{command}` to succeed; it said {output.decode()[-3000:]!r}")
    return perf_counter()


def other_token(token: str) -> str:
    """The secret of a second asker."""
    return token[::-1]


def sandbox(*, limits: bool = False, latency: float = 0) -> Sandbox:
    # A late acknowledgement is to be timed, not retried.
    return Sandbox(manifest=manifest(), ack_timeout=PATIENCE_S, limits=limits, latency=latency)


async def _is_ready(session: aiohttp.ClientSession) -> bool:
    with suppress(aiohttp.ClientError):
        async with session.get("/readyz") as response:
            return response.ok
    return False
