"""An answer typed in time counts, even if its event never came."""

import pytest

from sayso.bot.inbox.conversations import conversation
from tests.slack.scenes import calls, outcome, row, state, submit, ts
from tests.support import both_transports, closed, moving_clock, quiet, remarks, reply, said

TWO = {"approvers": ["UALICE", "UCAROL"], "quorum": 2}


@pytest.fixture
def down(slack, bots):
    """Asks, and stops the bot. Slack gives up on each event at once."""

    async def down(**options):
        slack.retry_delays = ()
        bot = await bots.start()
        card = await submit(slack, bot, **options)
        await bots.stop(bot)
        return card

    return down


async def restart(slack, bots, **limits):
    bot = await bots.start(**limits)
    await quiet(slack, bot)
    return bot


@both_transports
async def test_a_yes_typed_while_sayso_was_down_counts_even_past_the_deadline(slack, bots, down):
    card = await down(timeout=60)
    await reply(slack, "UALICE", card, "yes")
    with moving_clock() as clock:
        clock.tick(600)
        await restart(slack, bots)
        await closed(slack, card, "approved by <@UALICE>")
    assert remarks(slack) == []


async def test_a_yes_typed_after_the_deadline_does_not(slack, bots, down):
    card = await down(timeout=60)
    with moving_clock() as clock:
        clock.tick(61)
        await reply(slack, "UALICE", card, "yes")
        bot = await restart(slack, bots)
        await said(slack, "That came too late")
        assert (await row(bot, card)).cause == "expired"


async def test_an_unseen_no_goes_ahead_of_a_newer_yes(slack, bots, down):
    card = await down(approvers=["UALICE", "UCAROL"])
    await reply(slack, "UCAROL", card, "no")
    hold = slack.hold("conversations.replies")
    bot = await bots.start()
    await hold.reached()
    await slack.click("UALICE", card, "Approve")
    hold.release()
    await quiet(slack, bot)
    request = await row(bot, card)
    assert (request.status, request.by) == ("denied", "UCAROL")


async def test_an_answer_on_a_later_page_is_found_through_a_rate_limit(slack, bots, down):
    card = await down()
    for number in range(7):
        await reply(slack, "UALICE", card, f"checking step {number}")
    await reply(slack, "UALICE", card, "yes")
    slack.page_size = 2
    slack.fail("conversations.replies", retry_after=1)
    bot = await restart(slack, bots, lookup_s=0.1)
    assert await state(bot, card) == "approved"
    assert [call.ok for call in calls(slack, "conversations.replies")].count(False) == 1


async def test_an_unseen_remark_makes_an_unseen_yes_doubtful(slack, bots, down):
    card = await down()
    await reply(slack, "UBOB", card, "lunch?")
    await reply(slack, "UALICE", card, "yes")
    bot = await restart(slack, bots)
    await said(slack, "Do you mean")
    assert await state(bot, card) == "pending"


async def test_a_dm_is_read_outside_the_cards_thread_too(slack, bots, down):
    card = await down(channel="UALICE")
    await slack.say("UALICE", card.channel, "yes")
    assert await state(await restart(slack, bots), card) == "approved"


@pytest.mark.parametrize(
    ("emojis", "ends"), [(["white_check_mark"], "approved"), (["white_check_mark", "x"], "denied"), (["+1"], "pending")]
)
async def test_reactions_are_caught_up(slack, bots, down, emojis, ends):
    card = await down()
    for emoji in emojis:
        await slack.react("UALICE", card, emoji)
    assert await state(await restart(slack, bots), card) == ends


async def test_a_tick_found_after_the_deadline_does_not_approve(slack, bots, down):
    card = await down(timeout=60)
    await slack.react("UALICE", card, "white_check_mark")
    with moving_clock() as clock:
        clock.tick(61)
        await restart(slack, bots)
        await closed(slack, card, "Expired")


@pytest.mark.parametrize(("text", "ends"), [("yes", "pending"), ("no, use staging", "denied")])
async def test_an_edited_message_can_deny_but_never_approves(slack, bots, down, text, ends):
    card = await down()
    await slack.edit(await reply(slack, "UALICE", card, "hmm"), text)
    assert await state(await restart(slack, bots), card) == ends


async def test_an_edited_message_found_by_reading_starts_no_turn(slack, bots, down, agent):
    card = await down(timeout=60)
    with moving_clock() as clock:
        clock.tick(61)
        await slack.edit(await reply(slack, "UALICE", card, "hmm"), "<@UBOT> yes")
        bot = await bots.start(agent)
        await closed(slack, card, "Expired")
        await quiet(slack, bot)
    assert agent.heard == []


@pytest.mark.parametrize("how", ["edit", "delete", "unreact"])
async def test_a_vote_taken_back_while_down_does_not_make_the_quorum(slack, bots, how):
    slack.retry_delays = ()
    bot = await bots.start()
    card = await submit(slack, bot, **TWO)
    if how == "unreact":
        await slack.react("UALICE", card, "white_check_mark")
    else:
        yes = await reply(slack, "UALICE", card, "yes")
    await slack.until(lambda: "1 of 2" in card.text_content)
    await bots.stop(bot)
    if how == "unreact":
        await slack.unreact("UALICE", card, "white_check_mark")
    else:
        await (slack.edit(yes, "I will look") if how == "edit" else slack.delete(yes))
    await slack.react("UCAROL", card, "white_check_mark")
    request = await row(await restart(slack, bots), card)
    assert (request.status, [vote.by for vote in request.votes]) == ("pending", ["UCAROL"])


async def test_a_card_deleted_while_down_closes_its_request(slack, bots, down):
    card = await down()
    await slack.delete(card)
    assert (await row(await restart(slack, bots), card)).cause == "undeliverable"


async def test_reading_again_repeats_nothing(slack, bots, down):
    card = await down()
    await reply(slack, "UBOB", card, "yes")
    await slack.react("UGUEST", card, "x")
    await bots.stop(await restart(slack, bots))
    before = remarks(slack)
    await restart(slack, bots)
    assert (len(before), remarks(slack)) == (2, before)


async def test_a_thread_that_could_not_be_read_is_read_later(slack, bots, down):
    card = await down()
    await reply(slack, "UALICE", card, "yes")
    slack.fail("conversations.replies", "missing_scope", times=4)
    await bots.start()
    await closed(slack, card, "Approved")


async def test_a_start_reads_each_thread_once_and_only_when_the_socket_is_open(slack, bots, down):
    card = await down()
    before, hold = len(calls(slack, "conversations.replies")), slack.hold("apps.connections.open")
    starting = bots.spawn(restart(slack, bots))
    await hold.reached()
    await reply(slack, "UALICE", card, "yes", deliver=False)
    hold.release()
    assert await state(await starting, card) == "approved"
    assert len(calls(slack, "conversations.replies")) == before + 1


async def test_a_yes_left_in_the_inbox_waits_for_the_socket_and_for_an_unseen_no(slack, bots):
    bot = await bots.start(people_cache_s=0)
    card = await submit(slack, bot, approvers=["UBOB", "UCAROL"])
    await reply(slack, "UBOB", card, "no", deliver=False)
    hold = slack.hold("users.info")
    await reply(slack, "UCAROL", card, "yes")
    await hold.reached()
    await bots.stop(bot)
    hold.release()
    slack.skip_hello()  # so that the socket takes a while
    await restart(slack, bots, ping_s=0.3)
    await closed(slack, card, "denied by <@UBOB>")


@both_transports
async def test_a_thread_is_read_later_though_the_read_that_failed_was_not_the_sweeps_own(slack, bots, down):
    first, second = await down(timeout=100), await down(timeout=900)
    await reply(slack, "UALICE", second, "yes")
    await reply(slack, "UALICE", first, "yes")
    people = slack.hold("users.info")
    bot = await bots.start()
    await people.reached()  # the sweep is busy with the first thread
    slack.fail("conversations.replies", "missing_scope")
    await bot.service.inbox.read(conversation(second.channel, second.ts))
    people.release()
    await closed(slack, second, "Approved")


async def test_a_reconnect_brings_a_catch_up(slack, bot, bots):
    task, card = await bots.park(bot)
    await reply(slack, "UALICE", card, "yes", deliver=False)
    await slack.drop_sockets()
    assert await outcome(task)


async def test_a_lost_yes_is_found_by_the_last_look_before_expiry(slack, bot, bots):
    task, card = await bots.park(bot, timeout=60)
    await reply(slack, "UALICE", card, "yes", deliver=False)
    with moving_clock() as clock:
        clock.tick(61)
        assert await outcome(task)


async def test_a_late_message_brings_the_last_look_even_if_the_thread_was_read_just_before(slack, bot, bots):
    task, card = await bots.park(bot, timeout=60)
    hold = slack.hold("conversations.replies")
    bot.service.catch_up.everywhere()
    await hold.reached()
    await reply(slack, "UALICE", card, "yes", deliver=False)
    await reply(slack, "UBOB", card, "status", ts=ts(65))
    hold.release()
    assert await outcome(task)


@pytest.mark.parametrize("fault", [{"error": "missing_scope"}, {"status": 503, "body": "down"}, {"retry_after": 600}])
async def test_when_slack_cannot_be_read_a_request_expires_and_says_so(slack, bots, fault):
    bot = await bots.start(lookup_s=0.1)
    task, _ = await bots.park(bot, timeout=60)
    slack.fail("conversations.replies", times=None, **fault)
    with moving_clock() as clock:
        clock.tick(61)
        decision = await outcome(task)
        await said(slack, "I may have missed an answer")
    assert decision.cause == "expired"
    assert "could not be read" in decision.reason


async def test_a_read_that_hangs_holds_an_expiry_only_so_long(slack, bots):
    bot = await bots.start(last_look_s=0.2)
    task, _ = await bots.park(bot, timeout=60)
    hold = slack.hold("conversations.replies")
    with moving_clock() as clock:
        clock.tick(61)
        assert "could not be read" in (await outcome(task)).reason
    hold.release()
