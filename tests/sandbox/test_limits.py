"""Rate limits, latency, and the rest of what makes a large, busy workspace."""

import asyncio

import aiohttp
import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from sayso.sandbox import RateLimits, Sandbox
from sayso.sandbox.limits import POST, RATES

from .conftest import client_for, refusal


class Clock:
    now = 1_800_000_000.1

    def __call__(self) -> float:
        return self.now


def allowed(limits: RateLimits, method: str, channel: str = "") -> int:
    """How many calls work now. It goes on after the first refusal, in case a refusal uses anything up."""
    calls = refused = 0
    while calls < 1000 and refused < 10:
        calls += 1
        refused += bool(limits.take(method, channel))
    return calls - refused


@pytest.mark.parametrize(
    ("method", "burst", "retry_after", "in_ten_minutes"),
    [(POST, 5, 1, 600), ("users.list", 20, 3, 200), ("chat.update", 50, 2, 500), ("users.info", 100, 1, 1000)],
)
def test_a_method_gets_its_burst_and_then_its_rate(
    method: str, burst: int, retry_after: int, in_ten_minutes: int
) -> None:
    limits = RateLimits(clock := Clock())
    assert (allowed(limits, method), limits.take(method)) == (burst, retry_after)
    worked = 0
    for _ in range(600):
        clock.now += 1
        worked += allowed(limits, method)
    assert worked == in_ten_minutes
    clock.now += 3600
    assert allowed(limits, method) == burst


@pytest.mark.parametrize("method", RATES)
def test_a_caller_that_waits_as_told_is_let_in(method: str) -> None:
    limits = RateLimits(clock := Clock())
    for _ in range(20):
        allowed(limits, method)
        clock.now += limits.take(method)
        assert limits.take(method) == 0


def test_posts_are_limited_in_each_channel_and_in_all_but_edits_only_in_all() -> None:
    limits = RateLimits(Clock())
    assert [allowed(limits, POST, f"C{number}") for number in range(62)] == [5] * 60 + [0, 0]
    assert [allowed(limits, "chat.update", channel) for channel in ("C1", "C2")] == [50, 0]


def test_a_test_can_change_the_limits() -> None:
    limits = RateLimits(Clock(), enforced=False)
    limits.set("chat.update", per_minute=6, burst=2)
    assert (allowed(limits, "chat.update"), limits.take("chat.update"), allowed(limits, POST)) == (2, 10, 1000)
    limits.enforce()
    limits.use_up(POST, "C1")
    assert (allowed(limits, "chat.update"), allowed(limits, POST, "C1"), allowed(limits, POST, "C2")) == (50, 0, 5)
    limits.set(POST, per_minute=6000, burst=400)
    assert allowed(limits, POST, "C1") == 400
    limits.lift()
    assert allowed(limits, "chat.update") == 1000


def test_a_limit_that_would_do_nothing_is_refused() -> None:
    with pytest.raises(ValueError, match="no method"):
        RateLimits(Clock()).set("chat.edit", 1)
    with pytest.raises(ValueError, match="above 0"):
        RateLimits(Clock()).set(POST, 0)
    with pytest.raises(ValueError, match="name one"):
        RateLimits(Clock()).use_up(POST)
    with pytest.raises(ValueError, match="no limit"):
        RateLimits(Clock(), enforced=False).use_up("chat.update")


async def test_every_method_has_a_limit(slack: Sandbox) -> None:
    assert slack._api._methods.keys() == RATES.keys()


@pytest.mark.parametrize(("one_name", "another"), [("COPS", "#ops"), ("UBOB", "DBOB")])
async def test_a_call_over_the_limit_gets_429_and_does_nothing(
    slack: Sandbox, client: AsyncWebClient, one_name: str, another: str
) -> None:
    slack.limits.set(POST, per_minute=0.1)
    await client.chat_postMessage(channel=one_name, text="first")
    with pytest.raises(SlackApiError) as limited:
        await client.chat_postMessage(channel=another, text="second")
    response, call = limited.value.response, slack.calls[-1]
    assert (response.status_code, response["error"], call.error) == (429, "ratelimited", "ratelimited")
    assert int(response.headers["Retry-After"]) == call.retry_after
    assert [message.text for message in slack.messages(one_name)] == ["first"]
    await client.chat_postMessage(channel="CGENERAL", text="elsewhere")


async def test_limits_are_off_unless_asked_for(slack: Sandbox, client: AsyncWebClient) -> None:
    for _ in range(30):
        await client.usergroups_list()
    async with Sandbox(limits=True) as limited:
        calls = [client_for(limited).usergroups_list() for _ in range(60)]
        await asyncio.gather(*calls, return_exceptions=True)
    assert [call.error for call in limited.calls[:20]] == [None] * 20
    assert "ratelimited" in [call.error for call in limited.calls]


async def test_latency_passes_on_both_sides_of_a_call(slack: Sandbox, client: AsyncWebClient) -> None:
    slack.latency = 0.1
    before = await slack.say("UALICE", "COPS", "before", deliver=False)
    posted = await client.chat_postMessage(channel="COPS", text="a")
    after = await slack.say("UALICE", "COPS", "after", deliver=False)
    # Lower bounds, which a slow machine cannot break.
    assert float(before.ts) + 0.04 < slack.calls[0].at < float(posted["ts"]) + 0.001 < float(after.ts) - 0.04


async def test_a_file_is_shared_after_its_upload_has_ended() -> None:
    async with Sandbox(limits=True) as slack:
        client, root = client_for(slack), await slack.say("UALICE", "COPS", "logs?", deliver=False)
        await client.files_upload_v2(channel="COPS", thread_ts=root.ts, filename="a.txt", content=b"a")
        [shared] = await slack.until(lambda: root.replies)
        assert shared.files[0].name == "a.txt"
        assert float(shared.ts) > slack.calls[-1].at + 0.9
        slack.share_delay = 3600  # and closing the sandbox does not wait for it
        await client.files_upload_v2(channel="COPS", thread_ts=root.ts, filename="b.txt", content=b"b")
        await client.chat_postMessage(channel="COPS", thread_ts=root.ts, text="See above")
        assert [reply.text for reply in root.replies] == ["", "See above"]
        upload = client.files_upload_v2(channel="COPS", thread_ts="soon", filename="c.txt", content=b"c")
        assert await refusal(upload) == "invalid_thread_ts"


async def test_a_root_shows_how_its_thread_has_changed(slack: Sandbox, client: AsyncWebClient) -> None:
    async def shown() -> tuple[object, ...]:
        [listed] = (await client.conversations_history(channel="COPS"))["messages"]
        assert listed == (await client.conversations_replies(channel="COPS", ts=root.ts))["messages"][0]
        return listed.get("reply_count"), listed.get("latest_reply"), listed.get("reactions")

    root = await slack.say("UALICE", "COPS", "root", deliver=False)
    first, second = [await slack.say("UBOB", "COPS", text, root.ts, deliver=False) for text in "ab"]
    await slack.react("UBOB", first, "+1", deliver=False)
    assert await shown() == (2, second.ts, None)
    await slack.delete(second, deliver=False)
    assert await shown() == (1, first.ts, None)
    await slack.delete(first, deliver=False)
    await slack.react("UBOB", root, "+1", deliver=False)
    assert await shown() == (None, None, [{"name": "+1", "users": ["UBOB"], "count": 1}])


async def test_a_warned_socket_works_until_its_time_is_up(slack: Sandbox, client: AsyncWebClient) -> None:
    async def connect() -> aiohttp.ClientWebSocketResponse:
        socket = await session.ws_connect((await client.apps_connections_open(app_token=slack.app_token))["url"])
        assert (await socket.receive_json())["type"] == "hello"
        return socket

    async def say(*texts: str) -> None:
        for text in texts:
            await slack.say("UALICE", "COPS", text)

    async def heard(socket: aiohttp.ClientWebSocketResponse) -> str:
        frame = await socket.receive_json()
        return str(frame.get("reason") or frame["payload"]["event"]["text"])

    slack.ack_timeout, slack.retry_delays = 0.01, ()
    async with aiohttp.ClientSession() as session:
        old = await connect()
        await slack.announce_refresh(3600)
        await say("alone")
        assert [await heard(old), await heard(old)] == ["warning", "alone"]
        new = await connect()
        await say("one", "two")
        assert {await heard(old), await heard(new)} == {"one", "two"}
        await old.close()
        await slack.until(lambda: slack.connections == 1)
        await slack.announce_refresh(0.01)
        assert [await heard(new), await heard(new)] == ["warning", "refresh_requested"]
        assert slack.connections == 0
        await new.close()


async def test_a_large_workspace_is_listed_whole(slack: Sandbox, client: AsyncWebClient) -> None:
    slack.populate(members=5000, channels=2500)
    slack.page_size = 1000
    members = [each["id"] async for page in await client.users_list(limit=1000) for each in page["members"]]
    channels = [each["name"] async for page in await client.conversations_list(limit=999) for each in page["channels"]]
    assert (len(set(members)), members[-1]) == (5008, "UM005000")
    assert (len(set(channels)), channels[-1]) == (2504, "channel-2500")
