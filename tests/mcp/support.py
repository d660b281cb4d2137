"""The proxy as a client starts it, and the servers that stand behind it."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import pytest

from tests.docs import ROOT
from tests.support import free_port, kill, need

HERE = Path(__file__).parent
PROXY = [sys.executable, "-m", "sayso", "mcp"]


def npm_server(name):
    script = ROOT / f"build/mcp-servers/node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
    if not script.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `make mcp-servers`")
    return [need("node"), str(script)]


def mcp_client(command, env=None, **options):
    from mcp import Client, StdioServerParameters, stdio_client

    env = dict(os.environ) if env is None else env
    server = StdioServerParameters(command=command[0], args=list(command[1:]), env=env)
    return Client(stdio_client(server, sys.stderr), **options)


def text_of(result):
    return "\n".join(each.text for each in result.content if each.type == "text")


async def listening(stack, command, **env):
    """Start a server that listens on PORT, and give its address."""
    port = free_port()
    env = {"PATH": os.environ["PATH"], "PORT": str(port), "NODE_OPTIONS": f'--require "{HERE}/loopback.cjs"', **env}
    process = await asyncio.create_subprocess_exec(*command, env=env)
    stack.push_async_callback(kill, process)
    while process.returncode is None:
        try:
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
            return f"http://127.0.0.1:{port}"
        except OSError:
            await asyncio.sleep(0.05)
    raise AssertionError(f"{command} exited with {process.returncode}")


def call(id, tool="drop", arguments=None, **more):
    params = {"name": tool, "arguments": {"table": "orders"} if arguments is None else arguments, **more}
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}


class Wire:
    """Writes lines to the proxy, in front of `recorder.py`."""

    def __init__(self, process, log):
        self.process, self._log, self.heard = process, log, []

    @classmethod
    async def start(cls, stack, folder, *flags):
        log = folder / "received"
        log.write_bytes(b"")
        command = [*PROXY, "--name", "db", *flags, "--", sys.executable, "-S", str(HERE / "recorder.py"), str(log)]
        process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, limit=2**24)
        stack.push_async_callback(kill, process)
        return cls(process, log)

    def send(self, message):
        self.process.stdin.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")

    async def hear(self, wanted):
        async with asyncio.timeout(60):
            while not (found := next(filter(wanted, self.heard), None)):
                self.heard.append(json.loads(await self.process.stdout.readline()))
        self.heard.remove(found)
        return found

    async def reply(self, id):
        return await self.hear(lambda each: "method" not in each and each.get("id") == id)

    async def text(self, id):
        return "\n".join(each["text"] for each in (await self.reply(id))["result"]["content"])

    async def received(self):
        """The lines that have reached the server, other than listings and this ping."""
        self.send({"jsonrpc": "2.0", "id": "sync", "method": "ping"})
        await self.reply("sync")
        return self.logged()

    def logged(self):
        return [each for each in self._log.read_bytes().splitlines() if b'"sync"' not in each and b"/list" not in each]
