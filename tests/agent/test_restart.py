"""A call that is parked when the server goes can still be approved, and no tool runs twice."""

import itertools
import signal

import pytest
from pydantic import Field
from pydantic_ai import Agent

from tests.agent.conftest import MODEL, card_for, refund
from tests.support import cards, closed, code, next_card, quiet, remarks, reply, said


@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
@pytest.mark.slow
async def test_the_conversation_goes_on_after_the_process_ends(model, slack, bots, mention, servers, runs, death):
    server = await bots.serve("--model", MODEL, "--mcp", str(servers))
    running = [999] if death == signal.SIGKILL else []
    model.will(refund(41, 42, 43, *running))
    root = await mention()
    await next_card(slack, 2 + len(running))
    for order in (41, *running):
        await slack.click("UALICE", card_for(slack, order), "Approve")
        await slack.until(lambda: f"refund-{order}" in runs())  # noqa: B023
    await closed(slack, card_for(slack, 41), "succeeded")
    server.send_signal(death)
    await server.wait()
    await reply(slack, "UALICE", root, f"yes {code(card_for(slack, 42))}", deliver=False)

    await bots.serve("--model", MODEL, "--mcp", str(servers))
    await closed(slack, card_for(slack, 42), "succeeded")
    model.will("All done.")
    await slack.click("UALICE", card_for(slack, 43), "Approve")
    await said(slack, "All done.")
    assert runs() == [f"refund-{order}" for order in (41, *running, 42, 43)]
    assert model.heard("tool")[:3] == ["refunded 41", "refunded 42", "refunded 43"]
    assert ["result is unknown" in each for each in model.heard("tool")[3:]] == [True] * len(running)
    assert (len(model.requests), len(cards(slack))) == (2, 3 + len(running))
    assert not any("sk again" in text for text in remarks(slack))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent(model, paid):
    async def pay() -> str:
        paid.append(True)
        return "paid"

    return Agent(MODEL, tools=[pay])


@pytest.fixture
async def parked(model, slack, bots, mention, agent):
    bot = await bots.start(agent)
    model.will([("pay", {})], "Over.")
    await mention()
    card = await next_card(slack)
    await quiet(slack, bot)
    return bot, card


async def test_it_outlasts_several_restarts_and_a_no_typed_meanwhile_counts(model, slack, bots, agent, parked, paid):
    bot, card = parked
    for _ in range(2):
        await bots.stop(bot)
        bot = await bots.start(agent)
    await bots.stop(bot)
    await reply(slack, "UALICE", card, "no, too much", deliver=False)
    await bots.start(agent)
    await said(slack, "Over.")
    assert (model.heard("tool"), paid) == (["Not run: Alice said no. Reason: too much"], [])
    assert remarks(slack) == ["Over."]


async def test_a_stop_typed_while_it_was_down_ends_the_turn(model, slack, bots, agent, parked):
    bot, card = parked
    await bots.stop(bot)
    await reply(slack, "UBOB", card, "stop", deliver=False)
    bot = await bots.start(agent)
    await closed(slack, card, "Stopped by Bob")
    await slack.until(lambda: not bot.service.runner.has_turn("COPS", card.thread_ts))
    assert len(model.requests) == 1
    assert await bot.service.store.threads.running_turns() == []


async def test_a_pause_outlasts_a_restart(slack, bots, agent, parked, paid):
    bot, card = parked
    await reply(slack, "UBOB", card, "pause")
    await said(slack, "Paused")
    await bots.stop(bot)
    await bots.start(agent)
    await slack.click("UALICE", card, "Approve")
    await closed(slack, card)
    await reply(slack, "UBOB", card, "status")
    await said(slack, "is paused")
    assert paid == []
    await reply(slack, "UBOB", card, "resume")
    await said(slack, "Over.")
    assert paid == [True]


@pytest.mark.parametrize("successor", ["no agent", "no such tool"])
async def test_a_request_that_nothing_takes_up_is_cancelled_with_a_notice(slack, bots, parked, successor):
    bot, card = parked
    await bots.stop(bot)
    bot = await bots.start(None if successor == "no agent" else Agent(MODEL))
    await said(slack, "was cancelled, and nothing ran")
    await closed(slack, card)
    assert bot.gate.statistics().unfinished == 0


async def test_a_yes_does_not_pass_to_arguments_that_differ_after_the_restart(model, slack, bots, mention, paid):
    async def pay(ticket: int = Field(default_factory=itertools.count(1).__next__)) -> str:
        paid.append(ticket)
        return "paid"

    bot = await bots.start(agent := Agent(MODEL, tools=[pay]))
    model.will([("pay", {})])
    await mention()
    card = await next_card(slack)
    await quiet(slack, bot)
    await bots.stop(bot)
    await reply(slack, "UALICE", card, "yes", deliver=False)
    bot = await bots.start(agent)
    await next_card(slack, 1)
    await closed(slack, card)
    assert ([each.args for each in bot.gate.pending()], paid) == ([{"ticket": 2}], [])
