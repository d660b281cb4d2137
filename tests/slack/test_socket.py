"""The Socket Mode watchdog, and what /readyz says about it."""

import asyncio

import aiohttp
import pytest

from tests.slack.scenes import calls, outcome
from tests.support import reply


async def get(bot, path):
    async with aiohttp.ClientSession() as session, session.get(bot.url + path) as response:
        return response.status, await response.json()


@pytest.fixture
async def bot(bots):
    return await bots.start(ping_s=0.3)


@pytest.mark.parametrize("fault", ["dropped", "refreshed", "silent", "no hello", "refused", "no url"])
async def test_a_socket_is_rebuilt_and_an_answer_given_meanwhile_counts(slack, bot, bots, fault):
    slack.retry_delays, slack.ack_timeout = (), 0.2
    task, card = await bots.park(bot)
    match fault:
        case "no hello":
            slack.skip_hello()
        case "refused":
            slack.refuse_handshakes(2)
        case "no url":
            slack.fail("apps.connections.open", status=503, body="down", times=2)
    if fault == "silent":
        slack.silence_sockets()
    else:
        await (slack.refresh_sockets() if fault == "refreshed" else slack.drop_sockets())
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)
    await slack.connected()
    assert bot.service.socket.times_opened >= 2


async def test_a_quiet_socket_outlasts_the_time_limit_of_a_call(slack, bots):
    bot = await bots.start(call_s=0.4, ping_s=0.6)
    await asyncio.sleep(1.1)  # the point is that nothing happens
    assert (slack.handshakes, bot.service.problems()) == (1, [])


async def test_readyz_tells_whether_an_answer_would_get_through(slack, bot):
    assert await get(bot, "/readyz") == (200, {"ready": True, "problems": []})
    slack.refuse_handshakes(1000)
    await slack.drop_sockets()
    await slack.until(lambda: len(calls(slack, "apps.connections.open")) > 1)
    assert await get(bot, "/readyz") == (503, {"ready": False, "problems": ["The Slack socket is not connected."]})
    assert await get(bot, "/healthz") == (200, {"ok": True})
    slack.heal()
    await slack.until(lambda: bot.service.socket.connected)
    assert (await get(bot, "/readyz"))[0] == 200


async def test_another_connection_to_the_app_brings_a_warning(slack, bots, caplog):
    await bots.stop(bot := await bots.start())
    await slack.until(lambda: not slack.connections)
    assert "connections" not in caplog.text
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {slack.app_token}"}) as other:
        url = (await (await other.post(f"{slack.api_url}apps.connections.open")).json())["url"]
        async with other.ws_connect(url):
            await bots.start(bot)
    assert "Slack counts 2 connections for this app" in caplog.text
