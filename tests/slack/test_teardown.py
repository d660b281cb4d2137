"""However a wait ends, the waiter, the row and the card agree, and nothing is left."""

import asyncio

import pytest

from tests.slack.scenes import NOTHING_LEFT, outcome, parked_turn, row
from tests.support import closed, moving_clock, quiet, reply, said


@pytest.mark.parametrize("in_huddle", [False, True])
async def test_a_turn_cancelled_mid_park_leaves_nothing_and_the_next_yes_starts_afresh(
    slack, agent_bot, agent, in_huddle
):
    gate = agent_bot.gate
    huddle = await slack.start_huddle("UBOB", "COPS")
    card = await parked_turn(slack, thread=huddle.ts if in_huddle else None)
    await quiet(slack, agent_bot)
    assert len(gate.pending(meeting=huddle.room["id"])) == in_huddle
    assert len(gate.pending(channel="COPS", thread=card.thread_ts)) == 1

    agent.tasks[0].cancel()
    await closed(slack, card, "Cancelled")
    await said(slack, "The turn was cancelled.")
    request = await row(agent_bot, card)
    assert (request.status, request.cause, request.by) == ("denied", "cancelled", None)
    assert gate.statistics() == NOTHING_LEFT

    await reply(slack, "UALICE", card, "<@UBOT> yes" if in_huddle else "yes")
    await said(slack, "That came too late")
    await said(slack, "Fresh turn: yes")
    assert (agent.turns[1].late_for.id, agent.ran) == (request.id, [])


async def test_a_dying_wait_leaves_its_replacements_routes_alone(slack, bot, bots):
    huddle = await slack.start_huddle("UBOB", "COPS")
    dying, old = await bots.park(bot, meeting=huddle.room["id"])
    task, new = await bots.park(bot, meeting=huddle.room["id"])
    dying.cancel()
    await closed(slack, old)
    assert [each.card for each in bot.gate.pending(meeting=huddle.room["id"])] == [new.ts]
    await reply(slack, "UALICE", new, "no")
    assert (await outcome(task)).by == "UALICE"


async def test_a_yes_that_races_the_guard_has_one_winner(slack, bot, bots):
    causes = set()
    for delay_s in [None, *(step / 2000 for step in range(12)), "after"]:
        task, card = await bots.park(bot)
        if delay_s is None:
            task.cancel()
        typing = bots.spawn(reply(slack, "UALICE", card, "yes"))
        await (asyncio.wait([task]) if delay_s == "after" else asyncio.sleep(delay_s or 0))
        task.cancel()
        await asyncio.wait([task, typing])
        await quiet(slack, bot)
        request = await row(bot, card)
        causes.add(request.cause)
        assert (request.run == "started") == (not task.cancelled() and bool(task.result()))
        assert ("Approved" if request.status == "approved" else "Cancelled") in card.text_content
        assert ("went unused" in card.text_content) == (request.run == "unused")
        assert (card.buttons, bot.gate.statistics()) == ([], NOTHING_LEFT)
    assert causes == {"person", "cancelled"}


async def test_clicks_that_race_the_timer_each_have_one_winner(slack, bot, bots):
    parked = [await bots.park(bot, timeout=60) for _ in range(12)]
    stale = [card.snapshot() for _, card in parked]
    await slack.click("UALICE", stale[0], "Approve")
    await outcome(parked[0][0])
    with moving_clock() as clock:
        clicks = [bots.spawn(slack.click("UALICE", card, "Approve")) for card in stale[1:7]]
        await asyncio.sleep(0)
        clock.tick(61)
        await asyncio.gather(*clicks, *(slack.click("UALICE", card, "Approve") for card in stale[7:]))
        decisions = [await outcome(task) for task, _ in parked]
        await quiet(slack, bot)
    for decision, (_, card) in zip(decisions, parked, strict=True):
        request = await row(bot, card)
        assert (decision.status, decision.cause, bool(decision)) == (request.status, request.cause, bool(request.run))
        assert ("Approved" if decision else "Expired") in card.text_content
        assert card.buttons == []
    assert {decision.cause for decision in decisions} == {"person", "expired"}
    assert bot.gate.statistics() == NOTHING_LEFT
