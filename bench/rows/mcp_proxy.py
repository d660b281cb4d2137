"""What `sayso mcp` adds to a tool call that a rule allows."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from importlib.metadata import distributions
from time import perf_counter

from bench.cycles import require
from bench.figures import Figure, median_ms
from bench.rig import SAYSO, Rig
from sayso import Client
from tests.mcp.support import mcp_client, text_of

_SERVER = (sys.executable, "-m", "bench.mcp_server")
_BURST = 10
_PAUSE_S = 0.01  # a model is slower still
_ASK = "an allowed ask, with no MCP"
_DIRECT, _OURS, _PEER = "direct", "sayso mcp", "FastMCP's proxy"


async def mcp(rig: Rig) -> AsyncIterator[Figure | str]:
    """The real client calls a tool over stdio, by each route in turn. Sayso decides, stores and reports each call."""
    routes = {_DIRECT: _SERVER, _OURS: (*SAYSO, "mcp", "--", *_SERVER)}
    if any(distributions(name="fastmcp")):
        routes[_PEER] = (sys.executable, "-m", "bench.peers.fastmcp_proxy", *_SERVER)
    else:
        yield "FastMCP is skipped: it is not installed"
    async with rig.serving() as server, AsyncExitStack() as stack:
        await server.slack.command("UALICE", "COPS", "allow tool:mcp_echo")
        env = rig.env() | {"SAYSO_URL": server.url, "SAYSO_TOKEN": server.token, "FASTMCP_CHECK_FOR_UPDATES": "off"}
        clients = {name: await stack.enter_async_context(mcp_client(each, env)) for name, each in routes.items()}

        asker, names = await stack.enter_async_context(Client(server.url, server.token)), [*clients, _ASK]

        async def timed(name: str) -> float:
            began = perf_counter()
            if name == _ASK:
                require(await asker.ask("mcp_echo", {"text": "hi"}, thread="bench"), "an approval")
            else:
                require(text_of(await clients[name].call_tool("echo", {"text": "hi"})) == "hi", "the tool's result")
            return perf_counter() - began

        for name in names:
            await timed(name)
        # Back to back, a call also waits for the last call's result to be stored.
        for pace, burst in (("after a pause", 1), ("back to back", _BURST)):
            times: dict[str, list[float]] = {name: [] for name in names}
            for _ in range(max(1, rig.sizes.samples // burst)):
                for name in names:
                    await asyncio.sleep(_PAUSE_S)
                    times[name] += [await timed(name) for _ in range(burst)]
            took = {name: median_ms(each) for name, each in times.items()}
            yield Figure(f"{pace}: a direct call", took[_DIRECT], "ms")
            yield Figure(f"{pace}: {_ASK}", took[_ASK], "ms")
            added = f"{pace}: added by {_OURS}", took[_OURS] - took[_DIRECT], "ms"
            if _PEER in took:
                yield (peer := Figure(f"{pace}: added by {_PEER}", took[_PEER] - took[_DIRECT], "ms"))
                yield Figure(*added, at_most=0.5, reference=peer)
            else:
                yield Figure(*added)
