"""The client behind something that loses, changes or redirects replies."""

import asyncio
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from sayso import Client
from sayso.bot.api.server import listening
from sayso.client.connections import Address, proxy_for
from tests.api.support import secret


@pytest.fixture
async def between(http):
    """Starts a server that passes calls on, and lets `tamper(verb, json)` return another reply."""
    async with AsyncExitStack() as stack:

        async def start(tamper):
            async def forward(request):
                reply = await http.post(request.path, await request.json())
                if request.path == "/v1/requests":
                    await http.decide(reply.headers["Location"])
                other = tamper(request.path.rpartition("/")[2], reply.json)
                return web.json_response(reply.json, status=reply.status) if other is None else other

            app = web.Application()
            app.router.add_post("/{path:.*}", forward)
            return await stack.enter_async_context(listening(app, "127.0.0.1", 0))

        yield start


async def test_lost_replies_make_no_twin_and_lose_no_grant(between, http):
    lost = set()

    def lose_the_first(verb, json):
        if verb not in lost:
            lost.add(verb)
            return web.Response(status=502, text="<html>Bad gateway</html>")
        return None

    async with Client(await between(lose_the_first), secret("ci")).approved("deploy"):
        pass
    assert lost == {"requests", "wait", "result"}
    assert [each["run"] for each in (await http.get("/v1/requests")).json["requests"]] == ["succeeded"]


async def test_only_an_exact_grant_for_this_request_proceeds(between):
    changes = [{"granted": each} for each in (1, "true", None, False)]
    changes += [{"id": "abc"}, {"status": "denied"}, {"run": None}, {"status": "answered", "granted": False}]
    for change in [*changes, {}]:
        url = await between(
            lambda verb, json, change=change: web.json_response(json | change) if verb == "wait" else None
        )
        decision = await Client(url, secret("ci")).ask("deploy")
        assert (bool(decision), bool(decision.reason)) == (not change, bool(change)), change


async def test_a_redirect_is_not_followed(between):
    followed = []
    elsewhere = await between(lambda verb, json: followed.append(verb))
    url = await between(lambda verb, json: web.Response(status=307, headers={"Location": f"{elsewhere}/v1/requests"}))
    assert "redirects" in (await Client(url, secret("ci")).ask("deploy")).reason
    assert followed == []


async def test_a_server_that_accepts_and_says_nothing_is_given_up_on():
    held = []
    async with await asyncio.start_server(lambda reader, writer: held.append(writer), "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        decision = await Client(url, "token", patience=0).ask("deploy")
        for writer in held:
            writer.close()
    assert "no reply in time" in decision.reason


async def test_a_proxy_is_used_only_for_other_machines(between, bot, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy := await between(lambda verb, json: None))  # it takes no GET
    assert (await Client(bot.url, secret("ci"), patience=0).page()).requests == []
    for host in ("localhost", "LOCALHOST.", "127.0.0.2", "[::1]", "0.0.0.0", "[::ffff:127.0.0.1]"):
        assert proxy_for(Address.of(urlsplit(f"http://{host}:8470"))) is None
    assert proxy_for(Address.of(urlsplit("http://sayso.example"))) == proxy
    monkeypatch.setenv("NO_PROXY", "sayso.example")
    assert proxy_for(Address.of(urlsplit("http://sayso.example"))) is None
