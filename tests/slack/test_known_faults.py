"""Ways in which other approval bots have failed. Those that fit another file's topic are tested there."""

import asyncio
import threading

import pytest

from tests.slack.scenes import NOTHING_LEFT, answer, outcome, parked_turn, state, submit
from tests.support import cards, closed, code, moving_clock, next_card, quiet, remarks, reply, said


async def test_not_approved_is_a_no(slack, bot, bots):
    task, card = await bots.park(bot)
    await reply(slack, "UALICE", card, "not approved")
    assert (await outcome(task)).status == "denied"


@pytest.mark.parametrize("text", ["ok", ":+1:", "yes?", "has this been approved", "~yes~", "&gt; yes"])
async def test_an_acknowledgement_or_a_yes_inside_other_text_does_not_approve(slack, bot, bots, text):
    _, card = await bots.park(bot)
    await answer(slack, bot, "UALICE", card, text)
    assert await state(bot, card) == "pending"


async def test_a_yes_with_the_bots_mention_approves_once_and_starts_no_turn(slack, agent_bot, agent):
    card = await parked_turn(slack)
    await reply(slack, "UALICE", card, "<@UBOT> yes")
    await said(slack, "Dropped.")
    await quiet(slack, agent_bot)
    assert (agent.ran, agent.heard, remarks(slack)) == (["orders"], ["drop orders"], ["Dropped."])


async def test_a_yes_meant_for_a_request_that_just_expired_does_not_approve_the_next(slack, bot, bots):
    expiring, first = await bots.park(bot, timeout=60)
    with moving_clock() as clock:
        clock.tick(61)
        await outcome(expiring)
        _, second = await bots.park(bot, thread=first.ts)
        await reply(slack, "UALICE", first, "y")
        assert code(second) in await said(slack, "Do you mean")
    assert await state(bot, second) == "pending"


async def test_two_calls_that_ask_together_each_get_their_own_answer(slack, bots):
    async def agent(turn):
        return str([bool(each) for each in await asyncio.gather(turn.ask("read"), turn.ask("write"))])

    await bots.start(agent)
    await slack.say("UBOB", "COPS", "<@UBOT> both")
    await next_card(slack, 1)
    for card in cards(slack):
        await slack.click("UALICE", card, "Approve" if "write" in card.text_content else "Deny")
    await said(slack, "[False, True]")


async def test_a_yes_with_nothing_ever_pending_is_an_ordinary_turn(slack, agent_bot):
    await slack.say("UBOB", slack.dm("UBOB"), "yes")
    await said(slack, "Fresh turn: yes")
    assert remarks(slack) == ["Fresh turn: yes"]


async def test_a_sentence_typed_while_parked_gets_a_visible_result(slack, agent_bot):
    card = await parked_turn(slack)
    await reply(slack, "UBOB", card, "also check the backups")
    await said(slack, "I'll pass that on once the open request is answered")
    await slack.click("UALICE", card, "Approve")
    await said(slack, "Fresh turn: also check the backups")


async def test_parked_turns_hold_no_thread_and_no_working_place(slack, bots, agent):
    await bots.start(agent, working_turns=2)
    await parked_turn(slack)
    threads = threading.active_count()
    for _ in range(10):
        await parked_turn(slack)
    await slack.say("UBOB", "COPS", "<@UBOT> hello")
    await said(slack, "Fresh turn: hello")
    assert threading.active_count() <= threads


async def test_a_card_from_before_a_restart_still_works(slack, bot, bots):
    card = await submit(slack, bot)
    await bots.stop(bot)
    await bots.start()
    await slack.click("UALICE", card, "Approve")
    await closed(slack, card, "approved by <@UALICE>")


async def test_an_outer_timeout_leaves_no_route_for_a_later_yes(slack, bots):
    limits = []

    async def agent(turn):
        if turn.late_for:
            return "Fresh turn"
        try:
            async with asyncio.timeout(None) as limit:
                limits.append(limit)
                await turn.ask("deploy")
        except TimeoutError:
            return "Gave up."

    bot = await bots.start(agent)
    card = await parked_turn(slack)
    limits[0].reschedule(0)
    await said(slack, "Gave up.")
    assert bot.gate.statistics() == NOTHING_LEFT
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "Fresh turn")


async def test_a_click_after_stop_runs_nothing(slack, agent_bot, agent):
    card = await parked_turn(slack)
    stale = card.snapshot()
    await reply(slack, "UBOB", card, "stop")
    await closed(slack, card, "Cancelled")
    await slack.click("UALICE", stale, "Approve")
    await said(slack, "That came too late")
    assert agent.ran == []


async def test_a_decision_made_elsewhere_closes_the_card(slack, bot, bots):
    _, card = await bots.park(bot)
    await bot.gate.decide(bot.gate.pending()[0].id, "no", by="UALICE")
    await closed(slack, card, "denied by <@UALICE>")


async def test_a_mention_that_comes_twice_and_changes_with_each_reply_starts_one_turn(slack, agent_bot, agent):
    for _ in range(2):  # the two copies take turns to come first
        await slack.say("UBOB", "COPS", "<@UBOT> hello")
    await slack.until(lambda: len(remarks(slack)) == 2)
    await quiet(slack, agent_bot)
    assert {"message_changed", "app_mention"} <= {
        each.event.get("subtype") or each.event["type"] for each in slack.acks
    }
    assert agent.heard == ["hello", "hello"]


async def test_a_workflows_yes_is_not_an_answer(slack, bot, bots):
    _, card = await bots.park(bot)
    await answer(slack, bot, "UALICE", card, "yes", subtype="bot_message", bot_id="BFLOW")
    assert (await state(bot, card), remarks(slack)) == ("pending", [])


async def test_an_approver_group_that_has_emptied_means_nobody(slack, bots):
    bot = await bots.start(people_cache_s=0.001)
    _, card = await bots.park(bot, approvers=["@sre"])
    slack.groups["SSRE"].members.clear()
    await slack.click("UCAROL", card, "Approve")
    await said(slack, "not one of its approvers")


async def test_a_denied_action_gets_no_second_card_in_that_turn(slack, bots):
    async def agent(turn):
        return f"Asked twice: {[bool(await turn.ask('install')) for _ in range(2)]}"

    await bots.start(agent)
    card = await parked_turn(slack)
    await reply(slack, "UALICE", card, "no")
    await said(slack, "Asked twice: [False, False]")
    assert cards(slack) == [card]
