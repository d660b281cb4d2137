"""In someone else's Bolt app, Sayso takes answers to live requests and nothing else."""

import asyncio

import pytest
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from sayso import Bot
from sayso.gate.errors import StoreError
from tests.slack.scenes import answer, outcome, state
from tests.support import closed, code, next_card, quiet, remarks, reply, said


@pytest.fixture
def heard():
    """What reached the host's listeners."""
    return []


@pytest.fixture
async def host(slack, heard):
    app = AsyncApp(client=AsyncWebClient(slack.bot_token, base_url=slack.api_url), process_before_response=True)

    async def listener(event):
        if "subtype" not in event:
            heard.append((event["type"], event.get("text") or event["reaction"]))

    for kind in ("message", "app_mention", "reaction_added"):
        app.event(kind)(listener)

    @app.action("hosts-own")
    async def button(ack):
        heard.append(("click", "hosts-own"))
        await ack()

    handler = AsyncSocketModeHandler(app, slack.app_token)
    await handler.connect_async()
    await slack.connected()
    yield app
    await handler.close_async()


@pytest.fixture
async def bot(bots, host):
    return await bots.start(Bot().attach(host))


@pytest.mark.parametrize("text", ["yes", "<@UBOT> yes"])
async def test_an_answer_its_twin_and_its_retries_never_reach_the_host(slack, bot, bots, heard, text):
    task, card = await bots.park(bot)
    message = await answer(slack, bot, "UALICE", card, text)
    assert await outcome(task)
    await slack.deliver(message)
    await closed(slack, card, "Approved")
    assert (heard, slack.connections) == ([], 1)


async def test_everything_else_reaches_the_host_and_gets_no_word_from_sayso(slack, bot, bots, heard):
    _, card = await bots.park(bot)
    root = await slack.say("UBOB", "COPS", "<@UBOT> hello")
    await reply(slack, "UALICE", root, "yes")
    await slack.say("UALICE", slack.dm("UALICE"), "no")
    await slack.react("UALICE", root, "white_check_mark")
    for text in ("what is this?", "status"):
        await answer(slack, bot, "UALICE", card, text)
    await answer(slack, bot, "UALICE", card, "no")
    await answer(slack, bot, "UALICE", card, "yes please")
    assert sorted(heard) == [
        ("app_mention", "<@UBOT> hello"),
        *(("message", text) for text in ("<@UBOT> hello", "no", "status", "what is this?", "yes", "yes please")),
        ("reaction_added", "white_check_mark"),
    ]
    assert (remarks(slack), await state(bot, card)) == ([], "denied")


async def test_each_side_gets_its_own_buttons(slack, host, bot, bots, heard):
    task, card = await bots.park(bot)
    button = {"type": "button", "action_id": "hosts-own", "text": {"type": "plain_text", "text": "Mine"}}
    await host.client.chat_postMessage(channel="COPS", text="x", blocks=[{"type": "actions", "elements": [button]}])
    await slack.click("UALICE", slack.messages("COPS")[-1], "Mine")
    await slack.click("UALICE", card, "Approve")
    assert await outcome(task)
    assert heard == [("click", "hosts-own")]


async def test_a_question_takes_only_the_text_of_someone_who_may_answer(slack, bot, bots, heard):
    task = bots.spawn(bot.question("Which region?", channel="COPS"))
    card = await next_card(slack)
    await answer(slack, bot, "UBOB", card, "no idea myself")
    await slack.deliver(await answer(slack, bot, "UALICE", card, "eu-west"))
    assert ((await outcome(task)).answer, heard) == ("eu-west", [("message", "no idea myself")])


async def test_while_a_card_is_in_flight_only_its_own_thread_loses_a_yes(slack, host, bot, bots, heard):
    await host.client.chat_postMessage(channel="COPS", text="Lunch?")
    [lunch] = slack.messages("COPS")
    hold = slack.hold("chat.postMessage")
    task = bots.spawn(bot.ask("deploy", channel="COPS"))
    card = await next_card(slack)
    slack.ack_timeout = 1.5
    await asyncio.gather(reply(slack, "UBOB", lunch, "yep"), reply(slack, "UALICE", card, "yes"))
    hold.release()
    assert await outcome(task)
    await slack.settled()
    assert heard == [("message", "yep")]


async def test_a_yes_after_the_hosts_own_question_is_doubtful(slack, host, bot, bots):
    task, card = await bots.park(bot)
    await host.client.chat_postMessage(channel="COPS", thread_ts=card.ts, text="Want a summary?")
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "Do you mean")
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)


async def test_when_the_thread_cannot_be_read_a_bare_yes_is_checked_once(slack, bot, bots):
    task, card = await bots.park(bot)
    slack.fail("conversations.replies", "missing_scope", times=None)
    await reply(slack, "UALICE", card, "yes")
    assert code(card) in await said(slack, "Do you mean")
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)


async def test_the_host_keeps_its_messages_when_sayso_is_broken_or_stopped(slack, bot, bots, heard, monkeypatch):
    async def broken(*_):
        raise StoreError("The database is corrupt.")

    await quiet(slack, bot)
    monkeypatch.setattr(bot.service.store.driver, "fetch", broken)
    await slack.say("UBOB", slack.dm("UBOB"), "one")
    await bots.stop(bot)
    await slack.say("UBOB", slack.dm("UBOB"), "two")
    assert heard == [("message", "one"), ("message", "two")]


async def test_stop_cancels_a_card_and_reaches_the_host_too(slack, bot, bots, heard):
    _, card = await bots.park(bot)
    await answer(slack, bot, "UALICE", card, "stop")
    assert (await state(bot, card), heard) == ("denied", [("message", "stop")])


async def test_a_request_can_be_edited_by_typing_and_by_form(slack, bot, bots, heard):
    task, card = await bots.park(bot, editable=["name"])
    await answer(slack, bot, "UALICE", card, "edit name=logs")
    await slack.click("UALICE", await next_card(slack, 1), "Edit")
    await slack.until(lambda: slack.modal("UALICE"))
    await slack.submit("UALICE", {"name": "old logs"})
    assert (await outcome(task)).changes == {"name": "old logs"}
