"""A turn parks, someone answers in the thread, and the action runs once or not at all."""

import pytest

from sayso.gate.gate import Statistics
from tests.support import both_transports, closed, moving_clock, next_card, quiet, remarks, reply, said

pytestmark = both_transports


@pytest.fixture
def dropped():
    return []


@pytest.fixture
async def bot(bots, dropped):
    async def agent(turn):
        if "drop" not in turn.text:
            return f"Fresh turn: {turn.text} ({turn.late_for.cause if turn.late_for else 'on time'})"
        decision = await turn.ask("drop_table", {"name": "orders"}, summary="Drop the orders table")
        if decision:
            dropped.append("orders")
        return "Dropped." if decision else f"Left alone: {decision.reason}"

    return await bots.start(agent)


@pytest.fixture
async def card(slack, bot):
    await slack.say("UBOB", "COPS", "<@UBOT> drop orders")
    return await next_card(slack)


async def test_a_yes_runs_the_action_for_one_post_and_one_edit(slack, bot, card, dropped):
    assert card.notified == {"UALICE"}
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "Dropped.")
    await closed(slack, card, "approved by <@UALICE>")
    await quiet(slack, bot)
    assert dropped == ["orders"]
    assert sorted(call.method for call in slack.writes) == ["chat.postMessage", "chat.postMessage", "chat.update"]
    assert remarks(slack) == ["Dropped."]
    assert bot.gate.statistics() == Statistics(unfinished=0, waiters=0, routes=0, timers=0)


async def test_a_no_reaches_the_agent_with_its_reason(slack, card, dropped):
    await reply(slack, "UALICE", card, "no, use staging")
    await said(slack, "Left alone: use staging")
    await closed(slack, card, "denied by <@UALICE>")
    assert dropped == []


async def test_an_expiry_is_announced_and_a_late_yes_starts_a_fresh_turn(slack, card, dropped):
    with moving_clock() as clock:
        clock.tick(15 * 60 + 1)
        await said(slack, "expired, so nothing ran")
        await said(slack, "Left alone: Expired: not decided within 15 minutes.")
        await closed(slack, card, "Expired")
        await reply(slack, "UALICE", card, "yes")
        await said(slack, "That came too late")
        await said(slack, "Fresh turn: yes (expired)")
    assert dropped == []
