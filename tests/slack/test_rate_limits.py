"""What goes first, and what is never sent, when Slack limits calls."""

import asyncio
import logging

import pytest

from tests.slack.scenes import calls, outcome
from tests.support import cards, closed, code, moving_clock, next_card, quiet, remarks, reply, said

POST, EDIT = "chat.postMessage", "chat.update"


async def flood(bot, count, **options):
    options = {"channel": "COPS", "requester": "UBOB", **options}
    return [await bot.gate.submit("flood", {"n": n}, **options) for n in range(count)]


def posted(slack):
    return [call.params["text"] for call in calls(slack, POST) if call.applied]


async def blocked(slack, bot, count, seconds=1, **options):
    """A backlog of cards, behind a 429."""
    slack.fail(POST, retry_after=seconds)
    first = await flood(bot, 1, **options)
    await slack.until(lambda: bot.service.web.times_limited)
    return first + await flood(bot, count - 1, **options)


async def test_another_askers_card_goes_ahead_of_a_backlog(slack, bot):
    await blocked(slack, bot, 30, timeout="10m")
    other = await bot.gate.submit("urgent", channel="COPS", requester="UCAROL", timeout="1h")
    await quiet(slack, bot)
    assert [code(card) for card in cards(slack)].index(other.code) <= 2
    assert len(cards(slack)) == 31


async def test_an_askers_nearest_deadline_goes_first(slack, bot):
    await blocked(slack, bot, 30, timeout="1h")
    [soon] = await flood(bot, 1, timeout="1m")
    await quiet(slack, bot)
    assert [code(card) for card in cards(slack)].index(soon.code) <= 1


async def test_order_is_kept_within_a_thread_whatever_the_deadlines(slack, bot):
    await blocked(slack, bot, 3)
    asked = [(await flood(bot, 1, thread="release", timeout=3600 - 100 * n))[0].code for n in range(8)]
    await quiet(slack, bot)
    root, *rest = (card for card in cards(slack) if code(card) in asked)
    assert [code(card) for card in (root, *rest)] == asked
    assert {card.thread_ts for card in rest} == {root.ts}


async def test_a_reply_to_a_person_goes_ahead_of_cards(slack, bot, bots):
    _, card = await bots.park(bot)
    await blocked(slack, bot, 30)
    await reply(slack, "UALICE", card, "status")
    await quiet(slack, bot)
    assert next(n for n, text in enumerate(posted(slack)) if "is waiting until" in text) <= 2


@pytest.mark.parametrize("restart", [False, True])
async def test_requests_that_end_before_they_are_shown_share_one_summary(slack, bots, restart):
    bot = await bots.start(drain_s=0)
    hold = slack.hold(POST)
    await flood(bot, 1)
    await hold.reached()
    slack.fail(POST, retry_after=2)
    hold.release()
    waits = [bots.spawn(bot.ask("flood", {"n": n}, channel="COPS", requester="UBOB")) for n in range(40)]
    await slack.until(lambda: bot.service.web.times_limited and len(bot.gate.pending()) == 41)
    if restart:
        await bots.stop(bot)
        bot = await bots.start()
    for wait in waits:
        wait.cancel()
    summary = await said(slack, "before I could show")
    await quiet(slack, bot)
    assert summary.startswith("40 requests ended before I could show them, and nothing ran. <@UBOB>")
    assert summary.endswith("and 32 more")
    assert (len(cards(slack)), remarks(slack), await bot.service.store.log.unsent()) == (1, [summary], [])


async def test_one_request_whose_deadline_passes_unseen_gets_a_line_in_its_thread(slack, bot):
    root = await slack.say("UBOB", "COPS", "deploy day")
    [request] = await blocked(slack, bot, 1, thread=root.ts, timeout=60)
    with moving_clock() as clock:
        clock.tick(65)
        await quiet(slack, bot)
    assert not cards(slack)
    why = "it could not be posted in time, and nothing ran. <@UBOB>"
    assert [each.text for each in root.replies] == [f"*{request.code}* `flood n=0` ended before I could show it: {why}"]


async def test_an_approval_that_came_before_the_card_is_still_shown(slack, bot):
    [request] = await blocked(slack, bot, 1)
    assert await bot.gate.decide(request.id, "yes", by="UALICE") == "ok"
    await closed(slack, await next_card(slack), "Approved")


async def test_a_backlog_that_cannot_be_shown_in_time_is_refused_and_nobody_else_is(slack, bot):
    slack.limits.set(POST, per_minute=60, burst=1)
    mine = await flood(bot, 100, timeout=30)
    other = await bot.gate.submit("other", channel="COPS", requester="UCAROL", timeout=31)
    decision = await outcome(bot.gate.wait(mine[-1].id))
    assert decision.cause == "undeliverable"
    assert "could not be shown before its deadline" in decision.reason
    assert [(await bot.gate.get(each.id)).status for each in (other, *mine[:15])] == ["pending"] * 16
    slack.limits.lift()


async def test_a_backlog_shows_in_the_log_and_the_metrics(slack, bot, caplog):
    await blocked(slack, bot, 3, seconds=2)
    with moving_clock() as clock, caplog.at_level(logging.WARNING, "sayso"):
        clock.tick(30)
        value = bot.service.metrics.registry.get_sample_value
        assert (value("sayso_card_delay_seconds") >= 30, value("sayso_slack_rate_limits")) == (True, 1)
        await quiet(slack, bot)
    assert caplog.text.count("s late, with 3 posts waiting") == 1
    assert value("sayso_card_delay_seconds") == 0


@pytest.mark.parametrize("fault", [{"error": "service_unavailable"}, {"status": 502}], ids=str)
@pytest.mark.parametrize("threaded", [False, True])
async def test_a_post_that_keeps_failing_holds_up_only_its_thread(slack, bot, bots, fault, threaded):
    root = await slack.say("UBOB", "COPS", "deploy day")
    slack.fail(POST, times=None, thread=root.ts, **fault)
    stuck = await flood(bot, 2, thread=root.ts)
    other = await slack.say("UBOB", "COPS", "something else")
    task, card = await bots.park(bot, thread=other.ts if threaded else None)
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)
    slack.heal()
    await slack.until(lambda: len(root.replies) == 2)
    assert [code(each) for each in root.replies] == [each.code for each in stuck]


async def test_a_card_that_was_sent_out_of_order_is_not_sent_again_after_a_crash(slack, bots):
    slack.retry_delays = ()
    bot = await bots.start(drain_s=0)
    root = await slack.say("UBOB", "COPS", "deploy day")
    slack.fail(POST, "service_unavailable", times=None, thread=root.ts)
    await flood(bot, 1, thread=root.ts)
    await slack.until(lambda: calls(slack, POST))
    hold = slack.hold(POST, thread=(other := await slack.say("UBOB", "COPS", "later")).ts)
    [request] = await flood(bot, 1, thread=other.ts)
    await hold.reached()
    await bots.stop(bot)
    hold.release()
    slack.heal()
    bot = await bots.start()
    await quiet(slack, bot)
    assert [each.ts for each in other.replies] == [(await bot.gate.get(request.id)).card]
    assert len(cards(slack)) == 2


async def test_the_card_that_someone_answers_is_redrawn_first(slack, bot, bots):
    _, mine = await bots.park(bot)
    others = await flood(bot, 10) + await flood(bot, 10, channel="CDEPLOYS")
    await quiet(slack, bot)
    slack.fail(EDIT, retry_after=1)
    await bot.gate.cancel(others[0].id)
    await slack.until(lambda: bot.service.web.times_limited)
    await asyncio.gather(*(bot.gate.cancel(each.id) for each in others))
    await slack.click("UALICE", mine, "Deny")
    await quiet(slack, bot)
    assert [call.params["ts"] for call in calls(slack, EDIT) if call.applied].index(mine.ts) <= 1
    assert not slack.ephemerals


async def test_a_click_gets_a_private_word_while_edits_are_blocked_for_long(slack, bot, bots):
    _, card = await bots.park(bot)
    slack.fail(EDIT, retry_after=30)
    await slack.click("UALICE", card, "Deny")
    [whisper] = await slack.until(lambda: slack.ephemerals)
    assert whisper.recipient == "UALICE"
    assert "was denied by <@UALICE>. Slack is limiting my edits" in whisper.text


async def test_the_pace_is_learned_from_a_few_429s(slack, bot):
    requests = await flood(bot, 40)
    await quiet(slack, bot)
    slack.limits.set(EDIT, per_minute=1200, burst=10)
    await asyncio.gather(*(bot.gate.cancel(each.id) for each in requests))
    await slack.until(lambda: not any(card.buttons for card in cards(slack)), timeout=60)
    assert 1 <= bot.service.web.times_limited <= 6


async def test_one_429_sets_no_pace(slack, bot):
    await blocked(slack, bot, 5)
    await quiet(slack, bot)
    assert bot.service.web.pace(POST, "COPS").interval_s == 0


async def test_429s_with_idle_time_between_them_set_no_pace(slack, bot):
    for _ in range(2):
        slack.fail(POST, retry_after=1)
        await flood(bot, 2)
        await quiet(slack, bot)
        pace = bot.service.web.pace(POST, "COPS")
        await slack.until(lambda pace=pace: asyncio.get_running_loop().time() > pace.next_at + 1.1)
    assert (bot.service.web.times_limited, pace.interval_s) == (2, 0)


async def test_a_talkative_agent_does_not_shut_cards_out(slack, bots):
    async def agent(turn):
        await turn.say("\n\n".join(["word " * 2000] * 12))

    bot = await bots.start(agent)
    slack.fail(POST, retry_after=1)
    await slack.say("UBOB", "COPS", "<@UBOT> talk")
    await slack.until(lambda: bot.service.web.times_limited)
    await flood(bot, 1)
    await slack.until(lambda: len(posted(slack)) > 6)
    assert [n for n, text in enumerate(posted(slack)) if "flood" in text] == [1]


async def test_a_failing_thread_does_not_hold_back_a_summary(slack, bot):
    root = await slack.say("UBOB", "COPS", "deploy day")
    [gone] = await blocked(slack, bot, 1)
    slack.fail(POST, "service_unavailable", times=None, thread=root.ts)
    await flood(bot, 2, thread=root.ts)
    await bot.gate.cancel(gone.id)
    assert gone.code in await said(slack, "ended before I could show it")
    assert not root.replies


async def test_an_unexpected_fault_blocks_no_thread(slack, bot, monkeypatch):
    root = await slack.say("UBOB", "COPS", "deploy day")
    with monkeypatch.context() as patch:
        patch.setattr(bot.service.store.log, "sent", lambda *_: 1 / 0)
        await flood(bot, 1, thread=root.ts)
        await slack.until(lambda: root.replies and not bot.service.delivery.backlog)
    await flood(bot, 1, thread=root.ts)
    await slack.until(lambda: len(root.replies) == 2)
