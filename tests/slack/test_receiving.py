"""Acknowledgements, retries and signatures."""

import asyncio
import json
import time

import aiohttp
import pytest
from slack_sdk.signature import SignatureVerifier

from sayso.bot.housekeeping import tidy
from sayso.gate.errors import StoreError
from tests.slack.scenes import answer, outcome, state, submit, ts
from tests.support import both_transports, moving_clock, quiet, remarks, reply, said


def deliveries(slack, text):
    return [each for each in slack.acks if each.event.get("text") == text]


@both_transports
async def test_an_event_is_acknowledged_only_after_its_commit(slack, bot, bots, monkeypatch):
    task, card = await bots.park(bot)
    await quiet(slack, bot)
    driver, writing, may_commit = bot.service.store.driver, asyncio.Event(), asyncio.Event()
    transact = driver.transact

    async def slow(batch):
        writing.set()
        await may_commit.wait()
        await transact(batch)

    monkeypatch.setattr(driver, "transact", slow)
    bots.spawn(reply(slack, "UALICE", card, "yes"))
    await writing.wait()
    await slack.say("UBOB", "CGENERAL", "sent later, and acknowledged at once")
    assert deliveries(slack, "yes") == []
    may_commit.set()
    assert await outcome(task)
    await slack.settled()
    assert [each.acked for each in deliveries(slack, "yes")] == [True]


@both_transports
async def test_an_event_that_cannot_be_stored_is_not_acknowledged_and_its_retry_counts(slack, bot, bots, monkeypatch):
    task, card = await bots.park(bot)
    await quiet(slack, bot)
    slack.ack_timeout = 0.5

    async def full_once(batch):
        patch.undo()
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(bot.service.store.driver, "transact", full_once)
        await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)
    await slack.settled()
    assert not deliveries(slack, "yes")[0].acked
    assert deliveries(slack, "yes")[-1].acked


@both_transports
async def test_a_mention_whose_only_copy_is_a_retry_starts_one_turn(slack, bots, agent):
    slack.retry_delays = (0.1,) * 100
    await slack.say("UBOB", "COPS", "<@UBOT> hello")
    bot = await bots.start(agent)
    await said(slack, "Fresh turn: hello")
    await quiet(slack, bot)
    assert agent.heard == ["hello"]


async def test_a_message_replayed_a_day_and_a_restart_later_does_nothing(slack, bots, agent):
    bot = await bots.start(agent)
    message = await slack.say("UBOB", "COPS", "<@UBOT> hello")
    await said(slack, "Fresh turn: hello")
    await bots.stop(bot)
    with moving_clock() as clock:
        clock.tick(25 * 3600)
        bot = await bots.start(agent)
        await tidy(bot.service.store, bot.gate)
        await slack.deliver(message)
        await quiet(slack, bot)
    assert agent.heard == ["hello"]


async def test_an_acknowledged_answer_is_acted_on_after_a_restart(slack, bots):
    bot = await bots.start(people_cache_s=0.001)
    card = await submit(slack, bot)
    slack.fail("users.info", times=None)
    assert await slack.click("UALICE", card, "Approve")
    await bots.stop(bot)
    slack.heal()
    bot = await bots.start()
    await quiet(slack, bot)
    assert await state(bot, card) == "approved"


async def test_a_full_inbox_withholds_the_acknowledgement(slack, bots):
    bot = await bots.start(open_messages=1)
    slack.ack_timeout, slack.retry_delays = 0.3, (0.05,) * 50
    hold = slack.hold("users.info")
    await slack.say("UBOB", slack.dm("UBOB"), "one")
    await slack.say("UBOB", slack.dm("UBOB"), "two")
    assert not deliveries(slack, "two")[0].acked
    assert bot.service.problems() == ["The inbox is full."]
    hold.release()
    await slack.until(lambda: len(remarks(slack)) == 2)


@pytest.mark.parametrize("subtype", ["thread_broadcast", "file_share"])
async def test_a_broadcast_or_a_reply_with_a_file_is_a_reply(slack, bot, bots, subtype):
    task, card = await bots.park(bot)
    await reply(slack, "UALICE", card, "yes", subtype=subtype)
    assert await outcome(task)


async def test_other_subtypes_are_not_answers(slack, bot, bots):
    _, card = await bots.park(bot)
    await answer(slack, bot, "UALICE", card, "yes", subtype="channel_topic")
    assert (await state(bot, card), slack.lost) == ("pending", [])


@both_transports
async def test_oauth_variables_and_a_failing_auth_test_lose_no_event(slack, bots, monkeypatch):
    monkeypatch.setenv("SLACK_CLIENT_ID", "1.2")
    monkeypatch.setenv("SLACK_CLIENT_SECRET", "secret")
    bot = await bots.start()
    slack.fail("auth.test", status=500, times=None)
    task, card = await bots.park(bot)
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)


async def post(bot, body, secret, age_s=0):
    stamp = str(int(time.time() - age_s))
    headers = {"content-type": "application/json"}
    if secret is not None:
        signature = SignatureVerifier(secret).generate_signature(timestamp=stamp, body=body)
        headers |= {"x-slack-request-timestamp": stamp, "x-slack-signature": signature}
    async with aiohttp.request("POST", f"{bot.url}/slack/events", data=body, headers=headers) as response:
        return response.status, await response.text()


def a_yes(card):
    event = {"type": "message", "user": "UALICE", "text": "yes", "channel": "COPS", "thread_ts": card.ts, "ts": ts(1)}
    return json.dumps({"type": "event_callback", "team_id": "T1", "event": event})


@pytest.mark.parametrize("transport", ["http"])
async def test_only_a_fresh_and_right_signature_gets_in(slack, bot, bots):
    task, card = await bots.park(bot)
    for secret, age_s in [(None, 0), ("wrong", 0), (slack.signing_secret, 400)]:
        assert (await post(bot, a_yes(card), secret, age_s))[0] == 401
    for body in ("", "{", "[]", '{"event": 1}', "payload=%7B"):
        assert (await post(bot, body, None))[0] in (400, 401)
    await quiet(slack, bot)
    assert await state(bot, card) == "pending"
    assert (await post(bot, a_yes(card), slack.signing_secret))[0] == 200
    assert await outcome(task)


@pytest.mark.parametrize("transport", ["http"])
async def test_slacks_url_check_is_answered(slack, bot):
    status, text = await post(bot, '{"type": "url_verification", "challenge": "abc"}', slack.signing_secret)
    assert (status, json.loads(text)) == (200, {"challenge": "abc"})


async def test_without_a_signing_secret_there_is_no_events_url(slack, bot, bots):
    _, card = await bots.park(bot)
    assert (await post(bot, a_yes(card), None))[0] == 404


async def test_seen_messages_are_pruned_after_a_week_unless_a_request_that_old_still_waits(slack, bot):
    await slack.command("UALICE", "COPS", "set timeout never")
    card = await submit(slack, bot)
    keys = [f"COPS:{(await answer(slack, bot, 'UALICE', card, 'ok')).ts}"]
    store = bot.service.store
    with moving_clock() as clock:
        clock.tick(8 * 24 * 3600)
        await tidy(store, bot.gate)
        assert await store.threads.seen(keys) == set(keys)
        keys.append(f"COPS:{(await answer(slack, bot, 'UALICE', card, 'no')).ts}")
        await tidy(store, bot.gate)
        assert await store.threads.seen(keys) == set(keys[1:])


async def test_an_idle_server_is_ready_again_once_its_database_is(slack, bot, monkeypatch):
    async def broken(batch):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(bot.service.store.driver, "transact", broken)
        assert not await bot.ask("deploy", channel="COPS")
        assert bot.service.problems() == ["The disk is full."]
    await slack.until(lambda: not bot.service.problems())
