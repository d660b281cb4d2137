"""Injected faults, in the Web API and on the socket."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp
import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from sayso.sandbox import Sandbox

from .conftest import over_socket, refusal


@pytest.fixture
async def session() -> AsyncIterator[aiohttp.ClientSession]:
    async with aiohttp.ClientSession() as session:
        yield session


async def socket_url(slack: Sandbox, client: AsyncWebClient) -> str:
    return str((await client.apps_connections_open(app_token=slack.app_token))["url"])


async def test_a_fault_strikes_only_where_and_as_often_as_told(slack: Sandbox, client: AsyncWebClient) -> None:
    slack.fail("chat.postMessage", "restricted_action", channel="COPS", times=2)
    await client.chat_postMessage(channel="CGENERAL", text="a")
    for _ in range(2):
        assert await refusal(client.chat_postMessage(channel="COPS", text="a")) == "restricted_action"
    await client.chat_postMessage(channel="COPS", text="a")
    assert len(slack.messages("COPS")) == 1
    slack.fail("*", times=None)
    assert [await refusal(client.auth_test()) for _ in range(3)] == ["internal_error"] * 3
    slack.heal()
    await client.auth_test()


async def test_a_fault_can_strike_one_thread(slack: Sandbox, client: AsyncWebClient) -> None:
    bad, good = [await slack.say("UALICE", "COPS", "root", deliver=False) for _ in range(2)]
    slack.fail("*", thread=bad.ts, times=None)
    await client.chat_postMessage(channel="COPS", thread_ts=good.ts, text="a")
    assert await refusal(client.chat_postMessage(channel="COPS", thread_ts=bad.ts, text="a")) == "internal_error"


async def test_rate_limits_and_raw_bodies(slack: Sandbox, client: AsyncWebClient) -> None:
    slack.fail("auth.test", retry_after=7)
    slack.fail("auth.test", status=502, body="<html>Bad gateway</html>")
    with pytest.raises(SlackApiError) as limited:
        await client.auth_test()
    response = limited.value.response
    assert (response.status_code, response.headers["Retry-After"], response["error"]) == (
        429,
        "7",
        "ratelimited",
    )
    with pytest.raises(SlackApiError) as broken:
        await client.auth_test()
    assert broken.value.response.status_code == 502


@pytest.mark.parametrize("after", [True, False])
async def test_a_dropped_call_may_have_posted(slack: Sandbox, client: AsyncWebClient, after: bool) -> None:
    slack.fail("chat.postMessage", drop=True, after=after)
    with pytest.raises(aiohttp.ClientError):
        await client.chat_postMessage(channel="COPS", text="a")
    assert bool(slack.messages("COPS")) == slack.calls[0].applied == after


@pytest.mark.parametrize("after", [True, False])
async def test_a_held_response(slack: Sandbox, client: AsyncWebClient, after: bool) -> None:
    hold = slack.hold("chat.postMessage", after=after)
    async with asyncio.TaskGroup() as tasks:
        posting = tasks.create_task(client.chat_postMessage(channel="COPS", text="a"))
        await hold.reached()
        await client.chat_postMessage(channel="CGENERAL", text="not held")
        assert (bool(slack.messages("COPS")), posting.done()) == (after, False)
        hold.release()
    assert slack.messages("COPS")[0].ts == posting.result()["ts"]


async def test_bolt_follows_a_refresh(slack: Sandbox) -> None:
    async with over_socket(slack) as app:
        await slack.refresh_sockets()
        await slack.connected()
        await slack.say("UALICE", "COPS", "hi")
        assert (slack.handshakes, len(app.events)) == (2, 1)


async def test_socket_urls_work_once(slack: Sandbox, client: AsyncWebClient, session: aiohttp.ClientSession) -> None:
    slack.refuse_handshakes()
    slack.skip_hello()
    refused = await socket_url(slack, client)
    with pytest.raises(aiohttp.WSServerHandshakeError):
        await session.ws_connect(refused)
    for url in (refused, await socket_url(slack, client)):
        async with session.ws_connect(url, autoping=False) as socket:
            await socket.ping()
            assert (await socket.receive()).type is aiohttp.WSMsgType.PONG  # with no hello before it
            assert slack.connections == 0


async def test_a_half_open_socket_swallows_its_share(
    slack: Sandbox, client: AsyncWebClient, session: aiohttp.ClientSession
) -> None:
    slack.ack_timeout, slack.retry_delays = 0.02, ()
    old = await session.ws_connect(await socket_url(slack, client), autoping=False)
    assert (await old.receive_json())["num_connections"] == 1
    slack.silence_sockets()
    await old.ping()
    new = await session.ws_connect(await socket_url(slack, client))
    assert (await new.receive_json())["num_connections"] == 2
    for text in ("one", "two"):
        await slack.say("UALICE", "COPS", text)
    assert (await new.receive_json())["retry_attempt"] == 0
    await slack.drop_sockets()
    for socket in (old, new):
        assert (await socket.receive()).type in (aiohttp.WSMsgType.CLOSED, aiohttp.WSMsgType.ERROR)
    assert slack.connections == 0


async def test_an_eleventh_connection_is_turned_away(
    slack: Sandbox, client: AsyncWebClient, session: aiohttp.ClientSession
) -> None:
    sockets = [await session.ws_connect(await socket_url(slack, client)) for _ in range(11)]
    assert (await sockets[-1].receive_json())["reason"] == "too_many_websockets"
    assert slack.connections == 10
