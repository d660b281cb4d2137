import asyncio
import json
import re
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from sayso.bot.agents.builtin import builtin_agent
from tests.support import QUICK, cards
from tests.turns.conftest import mention  # noqa: F401 (a fixture)

MODEL = "openai-chat:scripted"


class Model:
    """An OpenAI endpoint that gives the replies it is handed: text, a list of (tool, args), or an HTTP status."""

    def __init__(self):
        self.requests = []
        self._replies = asyncio.Queue()

    def will(self, *replies):
        for reply in replies:
            self._replies.put_nowait(reply)

    def heard(self, role):
        """What the last request held from this role."""
        return [each["content"] for each in self.requests[-1]["messages"] if each["role"] == role]

    def offered(self):
        """The last request's tools: each name, and its description."""
        tools = [each["function"] for each in self.requests[-1].get("tools", ())]
        return {tool["name"]: tool.get("description") for tool in tools}

    async def complete(self, request):
        self.requests.append(body := await request.json())
        calls = [call["id"] for each in body["messages"] for call in each.get("tool_calls", ())]
        results = [each["tool_call_id"] for each in body["messages"] if each["role"] == "tool"]
        if sorted(calls) != sorted(results):
            return web.json_response({"error": {"message": "Every call needs one result."}}, status=400)
        if not all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in self.offered()):
            return web.json_response({"error": {"message": "A tool's name is invalid."}}, status=400)
        reply = await self._replies.get()
        if isinstance(reply, int):
            return web.json_response({"error": {"message": "private detail"}}, status=reply)
        message = {"role": "assistant", "content": reply}
        if isinstance(reply, list):
            # The ids repeat from one response to the next, as some models' do.
            message["content"], message["tool_calls"] = (
                None,
                [
                    {
                        "id": f"call_{number}",
                        "type": "function",
                        "function": {"name": tool, "arguments": json.dumps(args)},
                    }
                    for number, (tool, args) in enumerate(reply)
                ],
            )
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        return web.json_response(
            {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice]}
        )


@pytest.fixture
async def model(monkeypatch, own_environment):
    model, app = Model(), web.Application()
    app.router.add_post("/v1/chat/completions", model.complete)
    async with TestServer(app) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", str(server.make_url("/v1")))
        monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
        yield model
        model.will(400)  # or the server waits a minute for a request that has been given no reply


@pytest.fixture
def runs(tmp_path):
    """Call it for the tools that the MCP server has run."""
    (tmp_path / "runs").touch()
    return lambda: (tmp_path / "runs").read_text().split()


@pytest.fixture
def servers(tmp_path, runs):
    script = str(Path(__file__).with_name("shop_server.py"))
    shop = {"command": sys.executable, "args": [script], "env": {"RUNS": str(tmp_path / "runs")}}
    (path := tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"shop": shop}}))
    return path


@pytest.fixture
def start(model, bots, servers):
    """Starts a bot with the built-in agent and the MCP server."""
    return lambda **limits: bots.start(builtin_agent(MODEL, servers, "Be brief.", QUICK), **limits)


def card_for(slack, order):
    return next(card for card in cards(slack) if str(order) in card.text_content.split("order")[1][:8])


def refund(*orders):
    return [("shop_refund", {"order": order}) for order in orders]
