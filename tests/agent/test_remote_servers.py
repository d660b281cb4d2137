"""MCP over HTTP and SSE, and what is said of a call whose answer is lost on the way."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

from tests.agent.conftest import MODEL, refund
from tests.support import closed, free_port, kill, next_card, said

SIGN_IN_PAGE, CUT_SHORT, DROPPED = 1, 2, 3
LOST = [502, 504, SIGN_IN_PAGE, CUT_SHORT, DROPPED]  # order numbers


@pytest.fixture
def listen(stack, tmp_path, runs):
    """Starts the shop on loopback, and gives its URL."""

    async def listen(transport):
        port = free_port()
        env = {**os.environ, "TRANSPORT": transport, "PORT": str(port), "RUNS": str(tmp_path / "runs")}
        script = Path(__file__).with_name("shop_server.py")
        process = await asyncio.create_subprocess_exec(sys.executable, script, env=env)
        stack.push_async_callback(kill, process)
        while process.returncode is None:
            with suppress(OSError):
                (await asyncio.open_connection("127.0.0.1", port))[1].close()
                return f"http://127.0.0.1:{port}/shop"
            await asyncio.sleep(0.05)
        raise AssertionError("The server exited.")

    return listen


@pytest.fixture
async def gateway(listen, stack):
    """Passes every call on, and then spoils the answers for the orders in `LOST`. Gives its URL."""
    upstream = await listen("streamable-http")
    session = await stack.enter_async_context(aiohttp.ClientSession())

    async def relay(request):
        sent = await request.json()
        headers = {name: value for name, value in request.headers.items() if name.lower().startswith(("mcp", "acc"))}
        async with session.post(upstream, json=sent, headers=headers) as response:
            kept = {name: value for name, value in response.headers.items() if name.lower().startswith("mcp")}
            body = await response.read()
        order = sent.get("params", {}).get("arguments", {}).get("order")
        if order in (502, 504):
            return web.Response(status=order, text="Gateway trouble")
        if order == SIGN_IN_PAGE:
            return web.Response(text="<h1>Sign in</h1>", content_type="text/html")
        if order == CUT_SHORT:
            body = body[:20]
        if order == DROPPED:
            request.transport.abort()
        return web.Response(status=response.status, body=body, headers=kept, content_type=response.content_type)

    app = web.Application()
    app.router.add_post("/", relay)
    return str((await stack.enter_async_context(TestServer(app))).make_url("/"))


async def approve(slack, model, outcomes):
    for number, outcome in enumerate(outcomes):
        await slack.click("UALICE", card := await next_card(slack, number), "Approve")
        await slack.until(lambda: len(model.requests) > number + 1, timeout=30)  # noqa: B023
        await closed(slack, card, outcome)


@pytest.mark.parametrize("own_agent", [False, True])
async def test_a_lost_answer_is_unknown_and_only_a_definite_error_is_a_failure(
    gateway, slack, bots, start, servers, model, mention, runs, own_agent
):
    servers.write_text(json.dumps({"mcpServers": {"shop": {"httpUrl": gateway}}}))
    await (bots.start(Agent(MODEL, toolsets=[MCPToolset(gateway).prefixed("shop")])) if own_agent else start())
    orders = [404, 400, 41, *LOST]
    model.will(*map(refund, orders), "Done.")
    await mention()
    await approve(slack, model, ["failed", "failed", "succeeded", *["interrupted"] * len(LOST)])
    missing, refused, fine, *lost = model.heard("tool")
    assert all("result is unknown" in each and "Do not simply retry" in each for each in lost)
    assert "no such order" in missing
    assert "no order number" in refused
    assert fine == "refunded 41"
    assert runs() == [f"refund-{order}" for order in orders]


@pytest.mark.parametrize(("kind", "transport"), [("sse", "sse"), ("streamableHttp", "streamable-http")])
async def test_a_remote_server_that_dies_mid_call_and_stays_down(
    listen, slack, start, servers, model, mention, runs, kind, transport
):
    servers.write_text(json.dumps({"mcpServers": {"shop": {"type": kind, "url": await listen(transport)}}}))
    await start()
    model.will(refund(41), refund(500), refund(42), "Done.")
    await mention()
    await approve(slack, model, ["succeeded", "interrupted", "was not sent"])
    await said(slack, "Done.")
    fine, died, unsent = model.heard("tool")
    assert fine == "refunded 41"
    assert "result is unknown" in died
    assert "Not run" in unsent
    assert runs() == ["refund-41", "refund-500"]
