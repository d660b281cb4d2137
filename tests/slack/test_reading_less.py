"""A page of history stands in for a thread's read only where it proves that there is nothing to find."""

import asyncio

import pytest

from sayso.bot.inbox.conversations import conversation
from sayso.bot.priority import Priority
from tests.slack.scenes import calls, outcome, row, state, submit
from tests.support import closed, moving_clock, quiet, reply

HISTORY, REPLIES = "conversations.history", "conversations.replies"
TWO = {"approvers": ["UALICE", "UCAROL"], "quorum": 2}


@pytest.fixture(autouse=True)
def no_retries(slack):
    slack.retry_delays = ()


async def waiting(slack, bot, count=5, **options):
    return [await submit(slack, bot, **options) for _ in range(count)]


async def restart(slack, bots, **limits):
    slack.calls.clear()
    bot = await bots.start(**limits)
    await quiet(slack, bot)
    return bot


def threads_read(slack):
    return [call.params["ts"] for call in calls(slack, REPLIES) if call.ok]


async def test_a_restart_reads_only_the_thread_that_changed(slack, bot, bots):
    cards = await waiting(slack, bot, 30)
    await bots.stop(bot)
    await reply(slack, "UALICE", cards[17], "yes")
    await slack.react("UALICE", cards[3], "eyes")
    slack.page_size = 10
    bot = await restart(slack, bots)
    assert await state(bot, cards[17]) == "approved"
    await reply(slack, "UALICE", cards[0], "yes")
    await closed(slack, cards[0], "Approved")
    assert (len(calls(slack, HISTORY)), threads_read(slack)) == (3, [cards[17].ts])


async def test_two_threads_are_read_directly(slack, bot, bots):
    cards = await waiting(slack, bot, 2)
    await bots.stop(bot)
    await restart(slack, bots)
    assert (calls(slack, HISTORY), threads_read(slack)) == ([], [card.ts for card in cards])


@pytest.mark.parametrize(("emoji", "ends"), [("white_check_mark", "approved"), ("x", "denied")])
@pytest.mark.parametrize("thread", [None, "release"])
async def test_a_reaction_counts_whether_or_not_the_page_shows_it(slack, bot, bots, emoji, ends, thread):
    await waiting(slack, bot)
    _, card = await waiting(slack, bot, 2, thread=thread)
    await bots.stop(bot)
    await slack.react("UALICE", card, emoji)
    assert await state(await restart(slack, bots), card) == ends


async def test_a_reply_that_was_edited_into_a_no_denies(slack, bot, bots):
    card, *_ = await waiting(slack, bot)
    remark = await reply(slack, "UALICE", card, "looking")
    await quiet(slack, bot)
    await bots.stop(bot)
    await slack.edit(remark, "no")
    assert await state(await restart(slack, bots), card) == "denied"


@pytest.mark.parametrize("how", ["delete", "unreact"])
async def test_a_vote_taken_back_is_found_though_the_card_looks_untouched(slack, bot, bots, how):
    card, *_ = await waiting(slack, bot, **TWO)
    yes = await (
        reply(slack, "UALICE", card, "yes") if how == "delete" else slack.react("UALICE", card, "white_check_mark")
    )
    await slack.until(lambda: "1 of 2" in card.text_content)
    await bots.stop(bot)
    await (slack.delete(yes) if how == "delete" else slack.unreact("UALICE", card, "white_check_mark"))
    assert not (await row(await restart(slack, bots), card)).votes


async def test_a_card_that_is_not_on_the_page_is_read(slack, bot, bots):
    cards = await waiting(slack, bot)
    await bots.stop(bot)
    await slack.delete(cards[2])
    assert (await row(await restart(slack, bots), cards[2])).cause == "undeliverable"


@pytest.mark.parametrize("fault", [{"error": "missing_scope"}, {"status": 503, "body": "down"}, {"retry_after": 600}])
async def test_without_history_every_thread_is_read_nearest_deadline_first(slack, bot, bots, fault):
    far, near, middle = [await submit(slack, bot, timeout=seconds) for seconds in (900, 100, 500)]
    await bots.stop(bot)
    slack.fail(HISTORY, times=None, **fault)
    await restart(slack, bots, lookup_s=0.1)
    assert threads_read(slack) == [near.ts, middle.ts, far.ts]


async def test_a_busy_channel_is_not_paged_for_ever(slack, bot, bots):
    cards = []
    for _ in range(12):
        cards += await waiting(slack, bot, 1)
        for _ in range(5):
            await slack.say("UBOB", "COPS", "chatter", deliver=False)
    await bots.stop(bot)
    await reply(slack, "UALICE", cards[0], "yes")
    slack.page_size = 3
    assert await state(await restart(slack, bots), cards[0]) == "approved"
    assert (len(calls(slack, HISTORY)), len(threads_read(slack))) == (3, 9)


async def test_the_latest_reply_is_read_first(slack, bot, bots):
    cards = await waiting(slack, bot)
    for card in cards:
        await reply(slack, "UALICE", card, "looking")
    await quiet(slack, bot)
    await bots.stop(bot)
    await reply(slack, "UALICE", cards[2], "no")
    await restart(slack, bots)
    assert (threads_read(slack)[0], len(threads_read(slack))) == (cards[2].ts, 5)


@pytest.mark.parametrize("sign", ["a gap", "a late event"])
async def test_a_page_from_before_a_no_was_lost_does_not_skip_its_thread(slack, bot, sign):
    card, *_ = await waiting(slack, bot, approvers=["UALICE", "UCAROL"])
    page = slack.hold(HISTORY)
    bot.service.catch_up.everywhere()
    await page.reached()
    await reply(slack, "UCAROL", card, "no", deliver=False)
    if sign == "a gap":
        bot.service.catch_up.everywhere()
    else:
        bot.service.inbox.unread.missed([await row(bot, card)])
    page.release()
    await closed(slack, card, "denied by <@UCAROL>")


async def test_a_fresh_answer_does_not_wait_for_the_survey(slack, bot):
    card, *_ = await waiting(slack, bot)
    page = slack.hold(HISTORY)
    bot.service.catch_up.everywhere()
    await page.reached()
    await reply(slack, "UALICE", card, "yes")
    await closed(slack, card, "Approved")
    page.release()


async def test_expiries_share_a_survey_and_a_lost_yes_still_counts(slack, bot, bots):
    parked = [await bots.park(bot, timeout=60) for _ in range(20)]
    await reply(slack, "UALICE", parked[11][1], "yes", deliver=False)
    with moving_clock() as clock:
        clock.tick(61)
        decisions = [await outcome(task) for task, _ in parked]
    assert [index for index, each in enumerate(decisions) if each] == [11]
    assert not any("could not be read" in (each.reason or "") for each in decisions)
    assert (len(calls(slack, HISTORY)), threads_read(slack)) == (1, [parked[11][1].ts])


async def test_an_expiry_does_not_rely_on_a_page_from_before_its_deadline(slack, bot, bots):
    (task, card), *_ = [await bots.park(bot, timeout=60) for _ in range(4)]
    page = slack.hold(HISTORY)
    bot.service.catch_up.everywhere()
    await page.reached()
    await reply(slack, "UALICE", card, "yes", deliver=False)
    with moving_clock() as clock:
        clock.tick(61)
        await slack.until(lambda: bot.service._surveys._next)
        page.release()
        assert await outcome(task)


async def test_a_read_moves_up_when_a_person_answers_in_its_thread(slack, bot):
    cards = await waiting(slack, bot, 12)
    slack.fail(REPLIES, retry_after=1)
    first = bot.service.inbox.read(conversation("COPS", cards[0].ts), Priority.HOUSEKEEPING)
    await slack.until(lambda: bot.service.web.times_limited)
    swept = [bot.service.inbox.read(conversation("COPS", card.ts), Priority.HOUSEKEEPING) for card in cards[1:]]
    await reply(slack, "UALICE", cards[-1], "yes")
    await asyncio.gather(first, *swept)
    assert cards[-1].ts in threads_read(slack)[:3]
