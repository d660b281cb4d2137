"""A yes never overtakes a no that Sayso has reason to think it missed."""

import asyncio

import pytest

from sayso.bot.inbox.conversations import conversation
from sayso.bot.priority import Priority
from tests.api.support import ENV, Http
from tests.gate.support import failing_writes
from tests.slack.scenes import answer, calls, row, state, submit
from tests.support import both_transports, cards, closed, on_postgres, quiet, reply, said
from tests.team.support import speak

READ = "conversations.replies"


@pytest.fixture
async def asked(slack, bots):
    """Slack's retries are too far off to help."""

    async def asked(**limits):
        slack.ack_timeout, slack.retry_delays = 0.2, ()
        bot = await bots.start(env=ENV, **limits)
        card = await submit(slack, bot, approvers=["UBOB", "UCAROL"])
        await quiet(slack, bot)
        return bot, card

    return asked


@pytest.fixture
async def unread(slack, bots, asked):
    """Bob says no while Sayso is down, and Slack then fails to show the thread."""

    async def unread(fault=None, **limits):
        bot, card = await asked()
        await bots.stop(bot)
        await reply(slack, "UBOB", card, "no", deliver=False)
        slack.fail(READ, **{"times": None, **(fault or {})})
        return await bots.start(env=ENV, **{"lookup_s": 0.01, **limits}), card

    return unread


async def relay_yes(bot, card):
    path = f"/v1/requests/{(await row(bot, card)).id}/decision"
    return await Http(bot.url).post(path, {"by": "UCAROL", "verdict": "yes"}, who="bridge")


@both_transports
@pytest.mark.parametrize(("no", "yes"), [("typed", "click"), ("reaction", "click"), ("typed", "relay")])
async def test_a_no_that_could_not_be_stored_goes_ahead_of_a_later_yes(slack, asked, no, yes):
    bot, card = await asked()
    async with failing_writes(bot.gate):
        await (reply(slack, "UBOB", card, "no") if no == "typed" else slack.react("UBOB", card, "x"))
    await (slack.click("UCAROL", card, "Approve") if yes == "click" else relay_yes(bot, card))
    await closed(slack, card, "denied by <@UBOB>")


@on_postgres
async def test_so_does_one_typed_while_postgres_was_away(slack, asked, postgres, hasty):
    bot, card = await asked()
    await asyncio.to_thread(postgres.stop)
    try:
        await slack.until(bot.service.problems)
        await reply(slack, "UBOB", card, "no, this drops prod")
    finally:
        await asyncio.to_thread(postgres.start)
    await slack.until(lambda: not bot.service.problems())
    await reply(slack, "UCAROL", card, "yes")
    await closed(slack, card, "denied by <@UBOB>")


async def test_so_does_one_that_met_a_full_inbox_even_if_the_yes_fills_it_again(slack, asked):
    bot, card = await asked(open_messages=1)
    hold = slack.hold("users.info")
    await slack.say("UDAVE", slack.dm("UDAVE"), "hello")
    await reply(slack, "UBOB", card, "no")
    hold.release()
    await quiet(slack, bot)
    await slack.click("UCAROL", card, "Approve")
    await closed(slack, card, "denied by <@UBOB>")


async def test_so_does_one_that_an_overloaded_socket_dropped(slack, asked, monkeypatch):
    _, card = await asked()
    with monkeypatch.context() as patch:
        patch.setattr("sayso.bot.slack.events.socket._MOST_IN_HAND", 0)
        await reply(slack, "UBOB", card, "no")
    await slack.click("UCAROL", card, "Approve")
    await closed(slack, card, "denied by <@UBOB>")


@pytest.mark.parametrize("how", ["relay", "speech"])
@pytest.mark.parametrize(("typed", "expected"), [("no", "denied"), ("one moment", "approved")])
async def test_a_yes_through_the_api_reads_the_thread_first_while_the_socket_is_down(slack, bots, how, typed, expected):
    bot = await bots.start(env=ENV)
    card = await submit(slack, bot, approvers=["UBOB", "UCAROL"], meeting="standup")
    slack.refuse_handshakes(1000)
    await slack.drop_sockets()
    await slack.until(bot.service.problems)
    await reply(slack, "UCAROL", card, typed, deliver=False)
    await (relay_yes(bot, card) if how == "relay" else speak(Http(bot.url), "UCAROL", "Sayso, yes"))
    await closed(slack, card)
    assert await state(bot, card) == expected


async def test_a_relayed_yes_waits_for_the_catch_up(slack, unread):
    bot, card = await unread({"times": 1, "retry_after": 1})
    assert (await relay_yes(bot, card)).json == {"result": "duplicate"}
    assert await state(bot, card) == "denied"


async def test_a_relayed_yes_gets_503_while_the_thread_is_unread_and_a_relayed_no_counts(unread):
    bot, card = await unread()
    assert (await relay_yes(bot, card)).is_problem(503, "yet to be read")
    assert await Http(bot.url).decide(f"/v1/requests/{(await row(bot, card)).id}", "no", by="UCAROL") == "ok"


async def test_a_yes_is_held_until_the_thread_can_be_read(slack, unread):
    bot, card = await unread()
    await slack.click("UCAROL", card, "Approve")
    failures = len(calls(slack, READ))
    await slack.until(lambda: len(calls(slack, READ)) > failures + 5)
    assert await state(bot, card) == "pending"
    slack.heal()
    await closed(slack, card, "denied by <@UBOB>")


async def test_a_yes_is_held_only_so_long_and_a_no_not_at_all(slack, unread):
    bot, card = await unread(answer_s=0.2)
    await reply(slack, "UCAROL", card, "yes")
    await said(slack, "so it changed nothing. Send it again.")
    await answer(slack, bot, "UCAROL", card, "no")
    await closed(slack, card, "denied by <@UCAROL>")


@pytest.mark.parametrize("how", ["click", "relay"])
@pytest.mark.parametrize("error", ["missing_scope", "not_allowed_token_type"])
async def test_a_bot_that_may_never_read_threads_still_takes_approvals(slack, unread, error, how):
    bot, card = await unread({"error": error})
    await (slack.click("UCAROL", card, "Approve") if how == "click" else relay_yes(bot, card))
    await closed(slack, card, "approved by <@UCAROL>")


async def test_an_answer_to_an_unconfirmed_card_is_held_though_another_ask_names_its_thread(slack, bot):
    held = slack.hold("chat.postMessage", after=True)
    first = await bot.gate.submit("deploy", channel="COPS")
    await held.reached()
    [card] = cards(slack)
    await bot.gate.submit("migrate", channel="COPS", thread=card.ts)
    await slack.react("UALICE", card, "white_check_mark")
    drained = bot.service.inbox._drained(conversation("COPS", card.ts), Priority.PERSON)
    await asyncio.wait([drained], timeout=0.2)  # long enough to be dropped, if it is not held
    held.release()
    assert await asyncio.wait_for(bot.gate.wait(first.id), 10)


async def test_a_reconnect_also_reads_under_a_card_that_slack_has_yet_to_confirm(slack, bot):
    held = slack.hold("chat.postMessage", after=True)
    await bot.gate.submit("deploy", channel="COPS", approvers=["UBOB", "UCAROL"])
    await held.reached()
    [card] = cards(slack)
    await reply(slack, "UBOB", card, "no", deliver=False)
    await slack.drop_sockets()
    await slack.until(lambda: bot.service.socket.times_opened == 2)
    await slack.click("UCAROL", card, "Approve")
    held.release()
    await closed(slack, card)
    assert await state(bot, card) == "denied"
