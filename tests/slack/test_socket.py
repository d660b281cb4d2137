"""The Socket Mode watchdog, and what /readyz says about it."""

import asyncio

import aiohttp
import pytest

from tests.slack.scenes import calls, outcome
from tests.support import reply


async def get(bot, path):
    async with aiohttp.ClientSession() as session, session.get(bot.url + path) as response:
        return response.status, await response.json()


def reads(slack):
    return calls(slack, "conversations.replies") + calls(slack, "conversations.history")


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


async def test_an_announced_refresh_loses_no_click_and_needs_no_read(slack, bot, bots, caplog):
    parked = [await bots.park(bot) for _ in range(4)]
    url = slack.hold("apps.connections.open")
    await slack.announce_refresh(seconds=60)
    await url.reached()
    assert await slack.click("UALICE", parked[0][1], "Approve")
    url.release()
    await slack.until(lambda: bot.service.socket.times_opened == 2)
    for _, card in parked[1:3]:  # one on each socket
        assert await slack.click("UALICE", card, "Approve")
    assert all([await outcome(task) for task, _ in parked[:3]])
    assert reads(slack) == []
    assert "connections" not in caplog.text


async def test_the_end_of_a_socket_that_was_replaced_is_no_gap(slack, bot, bots, caplog):
    task, card = await bots.park(bot)
    await slack.announce_refresh(seconds=1)
    await slack.until(lambda: bot.service.socket.times_opened == 2)
    await slack.until(lambda: slack.connections == 1)
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)
    assert (reads(slack), slack.handshakes) == ([], 2)
    assert "socket is down" not in caplog.text


@pytest.mark.parametrize("end", ["drop_sockets", "refresh_sockets"])
async def test_a_socket_that_ends_before_the_next_is_open_leaves_a_gap(slack, bot, bots, end):
    slack.retry_delays = ()
    task, card = await bots.park(bot)
    url = slack.hold("apps.connections.open")
    await slack.announce_refresh(seconds=60)
    await url.reached()
    await getattr(slack, end)()
    await slack.until(lambda: not bot.service.socket.connected)
    await reply(slack, "UALICE", card, "yes", deliver=False)
    url.release()
    assert await outcome(task)


async def test_an_old_socket_that_goes_deaf_leaves_a_gap_though_the_next_works(slack, bot, bots):
    task, card = await bots.park(bot)
    url = slack.hold("apps.connections.open")
    await slack.announce_refresh(seconds=60)
    await url.reached()
    slack.silence_sockets()
    await reply(slack, "UALICE", card, "yes", deliver=False)
    url.release()
    assert await outcome(task)


async def test_the_old_socket_serves_while_the_next_will_not_open(slack, bot, bots):
    task, card = await bots.park(bot)
    slack.refuse_handshakes(1000)
    await slack.announce_refresh(seconds=60)
    await slack.until(lambda: len(calls(slack, "apps.connections.open")) > 2)
    assert await slack.click("UALICE", card, "Approve")
    assert await outcome(task)
    assert (reads(slack), bot.service.problems()) == ([], [])


async def test_a_socket_that_slack_never_ends_is_closed(slack, bots):
    bot = await bots.start(refresh_s=0.2)
    await slack.announce_refresh(seconds=600)
    await slack.until(lambda: bot.service.socket.times_opened == 2 and slack.connections == 1)
