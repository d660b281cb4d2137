"""What real Bolt hears, over both transports."""

import time

import pytest
from freezegun import freeze_time
from slack_sdk.web.async_client import AsyncWebClient

from sayso.sandbox import Sandbox

from .conftest import App, Json, over_http, over_socket


async def test_a_reply_arrives_and_changes_its_root(slack: Sandbox, app: App) -> None:
    root = await slack.say("UALICE", "COPS", "hello")
    await slack.say("UBOB", "COPS", "yes", thread=root.ts)
    await slack.settled()
    first, reply = app.heard("message")
    assert (first["channel_type"], first["ts"], "client_msg_id" in first) == ("channel", root.ts, True)
    assert (reply["thread_ts"], reply["parent_user_id"]) == (root.ts, "UALICE")
    [change] = app.heard("message_changed")
    assert change["message"]["text"] == change["previous_message"]["text"] == "hello"
    assert "user" not in change
    assert all(delivery.acked for delivery in slack.acks)


async def test_a_mention_comes_twice_in_either_order_but_once_in_a_dm(slack: Sandbox, app: App) -> None:
    for channel in ("COPS", "COPS", slack.dm("UALICE")):
        await slack.say("UALICE", channel, "<@UBOT> hi")
    sent = sorted(slack.acks, key=lambda delivery: delivery.payload["event_id"])
    kinds = [delivery.event["type"] for delivery in sent]
    assert kinds == ["message", "app_mention", "app_mention", "message", "message"]
    assert len(app.events) == 5


async def test_an_edited_mention_comes_again(slack: Sandbox, app: App) -> None:
    message = await slack.say("UALICE", "COPS", "<@UBOT> one")
    await slack.edit(message, "<@UBOT> two")
    again = app.heard("app_mention")[-1]
    assert (again["ts"], again["edited"]["user"]) == (message.ts, "UALICE")
    assert app.heard("message_changed")[0]["previous_message"]["text"] == "<@UBOT> one"


async def test_a_deleted_root_with_replies_becomes_a_tombstone(slack: Sandbox, app: App) -> None:
    root = await slack.say("UALICE", "COPS", "root", deliver=False)
    replies = [await slack.say("UBOB", "COPS", text, thread=root.ts, deliver=False) for text in "ab"]
    await slack.delete(replies[0])
    await slack.delete(root)
    assert app.heard("message_deleted")[0]["deleted_ts"] == replies[0].ts
    tombstone = app.heard("message_changed")[0]["message"]
    assert (tombstone["subtype"], tombstone["user"]) == ("tombstone", "USLACKBOT")
    assert slack.messages("COPS", root.ts) == [root, replies[1]]


async def test_the_bot_hears_its_own_posts_and_edits(slack: Sandbox, app: App, client: AsyncWebClient) -> None:
    posted = await client.chat_postMessage(channel="COPS", text="one")
    await client.chat_update(channel="COPS", ts=posted["ts"], text="two")
    await slack.settled()
    assert app.heard("message")[0]["bot_id"] == slack.bot_id
    assert app.heard("message_changed")[0]["message"]["text"] == "two"


async def test_apps_and_bots_are_marked(slack: Sandbox, app: App) -> None:
    await slack.say("UOTHERBOT", "COPS", "yes")
    await slack.say("UALICE", "COPS", "yes", app_id="AOTHER")
    bot, posing = app.events
    assert "bot_id" in bot
    assert (posing["user"], posing["app_id"], "client_msg_id" in posing) == ("UALICE", "AOTHER", False)


async def test_reactions_name_no_thread(slack: Sandbox, app: App) -> None:
    message = await slack.say("UALICE", "COPS", "hi", deliver=False)
    await slack.react("UBOB", message, "x")
    await slack.unreact("UBOB", message, "x")
    assert [event["type"] for event in app.events] == ["reaction_added", "reaction_removed"]
    assert app.events[0]["item"] == {"type": "message", "channel": "COPS", "ts": message.ts}
    assert not message.reactions


async def test_a_huddle_has_already_ended_in_its_previous_message(slack: Sandbox, app: App) -> None:
    root = await slack.start_huddle("UALICE", "COPS")
    await slack.end_huddle(root)
    start, end = app.events
    assert (start["room"]["has_ended"], start["room"]["thread_root_ts"]) == (False, root.ts)
    assert end["message"]["room"]["has_ended"]
    assert end["previous_message"]["room"]["has_ended"]


async def test_lost_events_and_other_channels_are_not_heard(slack: Sandbox, app: App) -> None:
    await slack.say("UALICE", "CLOCKED", "<@UBOT> hi")
    message = await slack.say("UALICE", "COPS", "lost", deliver=False)
    assert not app.events
    await slack.deliver(message)
    await slack.deliver(message)
    assert len({delivery.payload["event_id"] for delivery in slack.acks}) == len(app.events) == 2


async def test_an_unacked_event_is_retried(slack: Sandbox, app: App) -> None:
    slack.ack_timeout, app.refuse = 0.2, 1
    await slack.say("UALICE", "COPS", "hi")
    slack.ack_timeout = 3
    await slack.settled()
    assert (slack.acks[0].acked, slack.acks[-1].acked) == (False, True)
    assert app.headers[1]["x-slack-retry-num"] == ["1"]
    assert slack.acks[0].payload["event_id"] == slack.acks[-1].payload["event_id"]


async def test_with_the_app_down_an_event_is_retried_and_then_lost(slack: Sandbox) -> None:
    slack.retry_delays = (0, 0, 0)
    await slack.say("UALICE", "COPS", "anyone?")
    await slack.settled()
    assert [(each.attempt, each.acked) for each in slack.acks] == [(n, False) for n in range(4)]
    assert len(slack.lost) == 1


async def test_a_retry_reaches_an_app_that_came_back(slack: Sandbox) -> None:
    slack.retry_delays = [0.02] * 400
    await slack.say("UALICE", "COPS", "anyone?")
    async with over_socket(slack) as app:
        await slack.until(lambda: app.events)


@pytest.mark.parametrize(
    "slack_manifest",
    [
        {
            "oauth_config": {"scopes": {"bot": ["app_mentions:read", "channels:history"]}},
            "settings": {"event_subscriptions": {"bot_events": ["app_mention", "message.im"]}},
        }
    ],
)
async def test_an_event_needs_its_subscription_and_its_scope(slack: Sandbox, slack_manifest: Json) -> None:
    async with over_http(slack) as app:
        await slack.say("UALICE", "COPS", "<@UBOT> hi")
        await slack.say("UALICE", slack.dm("UALICE"), "hi")
        assert [event["type"] for event in app.events] == ["app_mention"]
        assert await slack.command("UALICE", "COPS", "help") == "/sayso is not a valid command."


async def test_timestamps_follow_the_wall_clock_and_always_increase(slack: Sandbox) -> None:
    later = int(time.time()) + 3600
    with freeze_time(time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(later)), real_asyncio=True):
        stamps = [(await slack.say("UALICE", "COPS", "hi", deliver=False)).ts for _ in range(2)]
    assert stamps == [f"{later}.000000", f"{later}.000001"]


async def test_a_wait_that_times_out_shows_the_conversation(slack: Sandbox) -> None:
    await slack.say("UALICE", "COPS", "famous last words", deliver=False)
    with pytest.raises(TimeoutError, match="famous last words"):
        await slack.until(lambda: False, timeout=0.01)
