"""What is typed while Sayso is down comes before anything that the queue does at the next start."""

import asyncio

import pytest

from sayso import Bot
from sayso.bot.housekeeping import SEEN_FOR, tidy
from sayso.bot.inbox.conversations import conversation
from tests.slack.scenes import answer, row, state
from tests.support import closed, code, moving_clock, next_card, quiet, reply


@pytest.fixture
def story():
    return []


@pytest.fixture
def go_on():
    return asyncio.Event()


@pytest.fixture
async def queued(slack, bots, story, go_on):
    """Gives the bot and the card of `pay`, which stands behind a wait or behind a slow action."""

    async def agent(turn):
        if turn.text == "behind a wait":
            bots.spawn(turn.ask("first"))
            await next_card(slack)
            await turn.queue("pay", timeout=60, auto_approvable=True)
            await go_on.wait()
        elif turn.text == "behind an action":
            await turn.queue("slow", timeout="30d")
            await turn.queue("pay", timeout="30d")
        else:
            story.append(turn.text)

    bot = Bot(agent)

    @bot.action
    async def pay():
        story.append("paid")

    @bot.action
    async def slow():
        await go_on.wait()

    async def queued(where):
        await bots.start(bot)
        await slack.command("UALICE", "COPS", "set auto-approve on tool:pay")
        await slack.say("UBOB", "COPS", f"<@UBOT> {where}")
        card = await next_card(slack, 1)
        await quiet(slack, bot)
        return bot, card

    return queued


async def stop_between_actions(slack, bots, bot, go_on):
    stopping = bots.spawn(bots.stop(bot))
    queue = bot.service._queue
    await slack.until(lambda: queue._closing)
    go_on.set()
    await stopping


async def test_a_stop_holds_back_an_approved_action(slack, bots, queued, story, go_on):
    bot, card = await queued("behind an action")
    await answer(slack, bot, "UALICE", card, "yes all")
    await stop_between_actions(slack, bots, bot, go_on)
    await reply(slack, "UALICE", card, "stop", deliver=False)
    await bots.start(bot)
    await slack.until(lambda: not bot.gate.unfinished())
    assert (await state(bot, card), story) == ("unused", [])


@pytest.mark.parametrize(("typed", "heals", "ran"), [("stop", True, []), ("hi", True, ["paid"]), ("hi", False, [])])
async def test_an_approved_action_waits_while_slack_fails_to_show_its_thread(
    slack, bots, queued, story, go_on, typed, heals, ran
):
    bot, card = await queued("behind an action")
    await answer(slack, bot, "UALICE", card, "yes all")
    await stop_between_actions(slack, bots, bot, go_on)
    await reply(slack, "UALICE", card, typed, deliver=False)
    slack.fail("conversations.replies", status=503, times=None)
    await bots.start(bot, lookup_s=0.05, answer_s=60 if heals else 0.3)
    if heals:
        inbox, where = bot.service.inbox, conversation(card.channel, card.thread_ts)
        assert not await inbox.read(where)
        assert [each.state for each in bot.gate.unfinished()] == ["approved"]
        slack.heal()
    await slack.until(lambda: not bot.gate.unfinished())
    assert (await state(bot, card), [each for each in story if each == "paid"]) == (
        "succeeded" if ran else "unused",
        ran,
    )
    if not heals:
        await closed(slack, card, "Slack would not show its thread")


async def test_a_shutdown_does_not_wait_for_an_action_that_is_only_being_held(slack, bots, queued, story, go_on):
    bot, card = await queued("behind an action")
    await answer(slack, bot, "UALICE", card, "yes all")
    await stop_between_actions(slack, bots, bot, go_on)
    reading = slack.hold("conversations.replies")
    await bots.start(bot, drain_s=3600)
    await reading.reached()
    await bots.stop(bot)
    slack.heal()
    assert story == []
    await bots.start(bot)
    await slack.until(lambda: story == ["paid"])


async def test_reading_under_an_old_closed_card_repeats_no_forgotten_message(slack, bots, queued, story, go_on):
    with moving_clock() as clock:
        bot, card = await queued("behind an action")
        await answer(slack, bot, "UBOB", card, "<@UBOT> hello")
        await slack.until(lambda: story)
        clock.tick(2 * SEEN_FOR)
        for _ in range(2):  # the first may have been said to Bob
            await answer(slack, bot, "UALICE", card, "yes all")
        await tidy(bot.service.store, bot.gate)
        await stop_between_actions(slack, bots, bot, go_on)
        await bots.start(bot)
        await slack.until(lambda: "paid" in story)
        await quiet(slack, bot)
    assert story == ["hello", "paid"]


@pytest.mark.parametrize(("word", "down_s", "status"), [("no", 0, "denied"), ("yes", 100, "approved")])
async def test_a_rule_waits_for_the_catch_up(slack, bots, queued, word, down_s, status):
    bot, card = await queued("behind a wait")
    await bots.stop(bot)
    await reply(slack, "UALICE", card, f"{word} {code(card)}", deliver=False)
    with moving_clock() as clock:
        clock.tick(down_s)
        await bots.start(bot)
        await closed(slack, card)
    request = await row(bot, card)
    assert (request.status, request.cause) == (status, "person")
