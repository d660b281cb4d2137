"""Cards and notices reach Slack once, whatever Slack does."""

import asyncio

import pytest

from sayso.bot.slack.messages import cards as renderer
from sayso.gate.errors import StoreError
from tests.slack.scenes import NOTHING_LEFT, calls, outcome, row, state, submit
from tests.support import cards, closed, code, moving_clock, next_card, quiet, remarks, reply, said

UNCERTAIN = [
    {"error": "internal_error"},
    {"drop": True},
    {"status": 502, "body": "<html>Bad gateway</html>"},
    {"status": 200, "body": "hello from a proxy"},
    {"status": 200, "body": "[1]"},
]


@pytest.fixture
def deaf(slack):
    """No event arrives, so only a read can tell what was posted."""
    slack.silence_sockets()


async def test_a_rate_limit_is_waited_out_and_delays_no_other_channel(slack, bot, bots):
    slack.fail("chat.postMessage", retry_after=1, channel="COPS")
    clock = asyncio.get_running_loop().time
    started = clock()
    bots.spawn(bot.ask("first", channel="COPS"))
    await slack.until(lambda: calls(slack, "chat.postMessage"))
    bots.spawn(bot.ask("second", channel="CDEPLOYS"))
    await next_card(slack, 1)
    assert clock() - started >= 1
    assert [call.params["channel"] for call in calls(slack, "chat.postMessage")] == ["COPS", "CDEPLOYS", "COPS"]


async def test_a_channel_whose_post_hangs_delays_no_other(slack, bot, bots):
    hold = slack.hold("chat.postMessage", after=False, channel="CDEPLOYS")
    bots.spawn(bot.ask("stuck", channel="CDEPLOYS"))
    await hold.reached()
    task, card = await bots.park(bot)
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)
    await closed(slack, card)
    hold.release()


@pytest.mark.parametrize("applied", [True, False])
@pytest.mark.parametrize("fault", UNCERTAIN, ids=str)
async def test_an_uncertain_send_leaves_one_card(slack, bot, bots, deaf, fault, applied):
    slack.fail("chat.postMessage", after=applied, **fault)
    _, card = await bots.park(bot)
    await slack.until(lambda: not bot.service.delivery.backlog)
    assert cards(slack) == [card]
    assert len(calls(slack, "chat.postMessage")) == (1 if applied else 2)


async def test_the_cards_own_event_settles_an_uncertain_send_when_reading_is_refused(slack, bot, bots):
    slack.fail("conversations.history", "missing_scope", times=None)
    slack.fail("chat.postMessage", after=True)
    hold = slack.hold("chat.postMessage")
    task = bots.spawn(bot.ask("deploy", channel="COPS"))
    await hold.reached()
    await slack.settled()
    hold.release()
    await reply(slack, "UALICE", await next_card(slack), "yes")
    assert await outcome(task)


async def test_a_send_that_lands_after_it_was_repeated_is_made_void(slack, bots):
    bot = await bots.start(call_s=0.3)
    hold = slack.hold("chat.postMessage", after=False)
    _, card = await bots.park(bot)
    hold.release()
    await said(slack, "This copy is void")
    assert [each for each in slack.all_messages() if each.buttons] == [card]


async def test_a_card_that_lands_after_it_was_given_up_loses_its_buttons(slack, bots):
    bot = await bots.start(call_s=0.3, card_s=0.1)
    hold = slack.hold("chat.postMessage", after=False)
    assert (await bot.ask("deploy", channel="COPS")).cause == "undeliverable"
    hold.release()
    await closed(slack, await next_card(slack), "Not delivered")


async def test_a_crash_between_a_post_and_its_record_leaves_one_card_and_its_answer_counts(slack, bots):
    slack.retry_delays = ()
    bot = await bots.start(drain_s=0)
    hold = slack.hold("chat.postMessage", after=False)
    request = await bot.gate.submit("deploy", channel="COPS")
    await hold.reached()
    await bots.stop(bot)
    hold.release()
    await reply(slack, "UALICE", card := await next_card(slack), "yes")
    bot = await bots.start()
    await closed(slack, card, "approved by <@UALICE>")
    assert (cards(slack), (await bot.gate.get(request.id)).card) == ([card], card.ts)


async def test_a_database_fault_after_a_post_makes_no_twin(slack, bot, bots, monkeypatch):
    hold = slack.hold("chat.postMessage")
    task = bots.spawn(bot.ask("deploy", channel="COPS"))
    await hold.reached()

    async def locked(batch):
        raise StoreError("The database is locked.")

    with monkeypatch.context() as patch:
        patch.setattr(bot.service.store.driver, "transact", locked)
        hold.release()
        assert await slack.until(bot.service.problems) == ["The database is locked."]
    await reply(slack, "UALICE", await next_card(slack), "yes")
    assert await outcome(task)
    assert len(calls(slack, "chat.postMessage")) == 1


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("how", ["reply", "reaction", "button"])
async def test_an_answer_that_overtakes_the_posts_response_is_held(slack, bot, bots, how, threaded):
    root = await slack.say("UBOB", "COPS", "deploy day")
    hold = slack.hold("chat.postMessage")
    task = bots.spawn(bot.ask("deploy", channel="COPS", thread=root.ts if threaded else None))
    card = await next_card(slack)
    match how:
        case "reply":
            await reply(slack, "UALICE", card, "yes")
        case "reaction":
            await slack.react("UALICE", card, "white_check_mark")
        case "button":
            await slack.click("UALICE", card, "Approve")
    hold.release()
    assert await outcome(task)
    await closed(slack, card, "Approved")


async def test_a_post_in_flight_does_not_make_sayso_keep_other_threads_chatter(slack, bot, bots):
    root = await slack.say("UBOB", "COPS", "lunch?")
    hold = slack.hold("chat.postMessage")
    bots.spawn(bot.question("Which region?", channel="COPS"))
    await hold.reached()
    await reply(slack, "UALICE", root, "my salary is private")
    assert await bot.service.store.threads.open_messages() == []
    hold.release()


async def test_a_notice_in_flight_does_not_hold_an_answer(slack, bot, bots):
    task, card = await bots.park(bot)
    hold = slack.hold("chat.postMessage")
    await reply(slack, "UBOB", card, "status")
    await hold.reached()
    await reply(slack, "UALICE", card, "no")
    assert (await asyncio.wait_for(task, 5)).by == "UALICE"
    hold.release()


async def test_a_request_closed_while_its_card_was_in_flight_loses_its_buttons(slack, bot, bots):
    hold = slack.hold("chat.postMessage")
    task = bots.spawn(bot.ask("deploy", channel="COPS"))
    await hold.reached()
    task.cancel()
    await asyncio.wait([task])
    hold.release()
    await closed(slack, await next_card(slack), "Cancelled")


async def test_shutdown_closes_a_card_that_was_in_flight(slack, bots):
    bot = await bots.start(drain_s=5)
    hold = slack.hold("chat.postMessage")
    task = bots.spawn(bot.ask("deploy", channel="COPS"))
    await hold.reached()
    stopping = bots.spawn(bots.stop(bot))
    assert (await outcome(task)).cause == "cancelled"
    hold.release()
    await stopping
    assert [card.buttons for card in cards(slack)] == [[]]


async def test_waiting_edits_of_one_card_are_merged_and_hold_up_no_new_card(slack, bot, bots):
    people = ["UALICE", "UBOB", "UCAROL", "UDAVE"]
    task, card = await bots.park(bot, approvers=people, quorum=4)
    hold = slack.hold("chat.update")
    await reply(slack, people[0], card, "yes")
    await hold.reached()
    for person in people[1:]:
        await reply(slack, person, card, "yes")
    assert await outcome(task)
    await bots.park(bot)
    hold.release()
    await closed(slack, card, "Approved")
    await quiet(slack, bot)
    assert len(calls(slack, "chat.update")) == 2


async def test_an_edit_that_fails_goes_behind_the_others(slack, bot, bots):
    (_, first), (_, second) = await bots.park(bot), await bots.park(bot)
    slack.fail("chat.update")
    hold = slack.hold("chat.update")
    await reply(slack, "UALICE", first, "no")
    await hold.reached()
    await reply(slack, "UALICE", second, "no")
    await slack.until(lambda: not bot.gate.pending())
    hold.release()
    await quiet(slack, bot)
    assert [call.params["ts"] for call in calls(slack, "chat.update")] == [first.ts, second.ts, first.ts]


async def test_an_edit_refused_for_a_bad_token_is_made_after_the_restart(slack, bots):
    bot = await bots.start(drain_s=0)
    _, card = await bots.park(bot)
    slack.fail("chat.update", "token_revoked", times=None)
    await reply(slack, "UALICE", card, "no")
    assert "Renew SLACK_BOT_TOKEN" in (await slack.until(bot.service.problems))[0]
    await bots.stop(bot)
    slack.heal()
    await bots.start()
    await closed(slack, card, "Denied")


async def test_a_card_that_slack_will_not_edit_gets_its_outcome_in_the_thread(slack, bot, bots):
    _, card = await bots.park(bot)
    slack.fail("chat.update", "edit_window_closed")
    await reply(slack, "UALICE", card, "no")
    assert "was denied by <@UALICE>" in await said(slack, "buttons no longer do anything")


async def test_a_burst_of_expiries_in_a_thread_makes_one_notice(slack, bot, bots):
    _, first = await bots.park(bot, timeout=60, requester="UBOB")
    for _ in range(4):
        await bots.park(bot, timeout=60, thread=first.ts)
    with moving_clock() as clock:
        clock.tick(65)
        notice = await said(slack, "5 requests expired")
        await quiet(slack, bot)
    assert remarks(slack) == [notice]
    assert first.replies[-1].notified == {"UBOB"}
    assert all(code(card) in notice and not card.buttons for card in cards(slack))


@pytest.mark.parametrize("has_replies", [False, True])
async def test_a_deleted_card_closes_its_request_and_says_so(slack, bot, bots, has_replies):
    task, card = await bots.park(bot)
    if has_replies:
        await reply(slack, "UBOB", card, "what is this?")
    await slack.delete(card)
    decision = await outcome(task)
    assert (decision.cause, decision.reason) == ("undeliverable", "Its card was deleted. Ask again.")
    await said(slack, "was deleted, so the request is closed")
    await quiet(slack, bot)
    assert (len(remarks(slack)), bot.gate.statistics()) == (1, NOTHING_LEFT)


async def test_a_card_stays_answerable_when_its_root_is_deleted(slack, bot, bots):
    root = await slack.say("UBOB", "COPS", "deploy day")
    task, card = await bots.park(bot, thread=root.ts)
    await slack.delete(root)
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)


async def test_a_card_for_a_root_that_is_gone_is_routed_by_where_it_landed(slack, bot, bots):
    root = await slack.say("UBOB", "COPS", "deploy day")
    await slack.delete(root)
    task, card = await bots.park(bot, thread=root.ts)
    assert (card.thread_ts, (await row(bot, card)).thread) == (None, card.ts)
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)


async def test_a_named_thread_keeps_a_callers_cards_together(slack, bot):
    first, second = await submit(slack, bot, thread="release-7"), await submit(slack, bot, thread="release-7")
    other = await submit(slack, bot, thread="release-8")
    assert (second.thread_ts, other.thread_ts) == (first.ts, None)


@pytest.mark.parametrize(
    ("channel", "cure"),
    [
        ("CLOCKED", "invite @sayso to #locked"),
        ("#deploys", "unarchive #deploys"),
        ("#nowhere", "Check the name"),
        ("CNOWHERE", "check the channel"),
    ],
)
async def test_a_card_that_cannot_be_posted_is_undeliverable_with_the_cure(slack, bot, channel, cure):
    slack.archive("CDEPLOYS")
    decision = await outcome(bot.ask("deploy", channel=channel))
    assert (bool(decision), decision.cause, decision.by) == (False, "undeliverable", None)
    assert cure in decision.reason
    await quiet(slack, bot)
    assert bot.gate.statistics() == NOTHING_LEFT


async def test_posting_is_retried_only_so_long(slack, bots):
    bot = await bots.start(card_s=0.2)
    slack.fail("chat.postMessage", "service_unavailable", times=None)
    assert "ask again when Slack is back" in (await outcome(bot.ask("deploy", channel="COPS"))).reason
    assert 2 <= len(calls(slack, "chat.postMessage")) <= 6


async def test_a_card_that_cannot_be_drawn_ends_its_request_and_blocks_no_other(slack, bot, bots, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(renderer, "card", lambda request: 1 / 0)
        assert (await outcome(bot.ask("deploy", channel="COPS"))).cause == "undeliverable"
    await bots.park(bot)


@pytest.mark.parametrize(
    ("kind", "why"), [("channel_archive", "archived"), ("channel_deleted", "deleted"), ("channel_left", "removed")]
)
async def test_losing_a_channel_ends_its_requests(slack, bot, bots, kind, why):
    task, _ = await bots.park(bot)
    _, elsewhere = await bots.park(bot, channel="CDEPLOYS")
    approved = await bot.gate.submit("deploy", channel="COPS")
    await slack.until(lambda: bot.gate.peek(approved.id).card)
    await bot.gate.decide(approved.id, "yes", by="UALICE")
    await quiet(slack, bot)
    slack.archive("COPS")
    await slack.emit({"type": kind, "channel": "COPS"})
    assert why in (await outcome(task)).reason
    await quiet(slack, bot)
    assert await state(bot, elsewhere) == "pending"
    decision = await bot.gate.wait(approved.id)  # a no to it could not be heard
    assert (decision.granted, why in (decision.reason or "")) == (False, True)


async def test_a_late_report_of_leaving_a_channel_spares_what_was_asked_since(slack, bot, bots):
    earlier = await slack.say("UBOB", "COPS", "inviting it back")
    _, card = await bots.park(bot)
    await slack.emit({"type": "channel_left", "channel": "COPS", "event_ts": earlier.ts})
    assert await state(bot, card) == "pending"
