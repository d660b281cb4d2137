"""`stop`, `pause`, `resume` and `status`; the watchdog; and the bound on turns."""

import asyncio

import pytest

from sayso import Stopped
from tests.support import cards, closed, moving_clock, next_card, quiet, remarks, reply, said


async def gone(slack, bot, root):
    await slack.until(lambda: not bot.service.runner.has_turn("COPS", root.ts))


async def test_stop_denies_at_once_and_the_turn_cannot_ask_again(slack, bots, mention):
    stops = []

    async def agent(turn):
        for tool in ("first", "second"):
            try:
                await turn.ask(tool)
            except Stopped as stop:
                stops.append(str(stop))

    bot = await bots.start(agent)
    root = await mention()
    card = await next_card(slack)
    await reply(slack, "UBOB", card, "Stop!")
    await closed(slack, card, "Stopped by Bob")
    await gone(slack, bot, root)
    assert [stop[:14] for stop in stops] == ["Stopped by Bob"] * 2
    assert len(cards(slack)) == 1
    [request] = await bot.service.store.page()
    assert (request.status, request.cause, request.by) == ("denied", "cancelled", None)


async def test_a_bystander_cannot_stop_or_pause(slack, bots, puppet, mention):
    await bots.start(puppet)
    root = await mention()
    turn = await puppet.next()
    for word in ("stop", "pause"):
        await reply(slack, "UCAROL", root, word)
        await said(slack, f"can {word} this")
    assert turn.state == "working"
    await reply(slack, "UCAROL", root, "status")
    await said(slack, "The turn for <@UBOB> is working.")


async def test_a_stop_typed_before_the_turn_leaves_it_alone(slack, bots, puppet):
    bot = await bots.start(puppet)
    root = await slack.say("UBOB", "COPS", "a thread")
    early = await reply(slack, "UBOB", root, "stop", deliver=False)
    await reply(slack, "UBOB", root, "<@UBOT> go")
    turn = await puppet.next()
    await slack.deliver(early)
    await quiet(slack, bot)
    assert (turn.state, turn.take_messages()) == ("working", [])


async def test_a_stop_lets_an_approved_action_finish(slack, bots, mention):
    steps, go_on = [], asyncio.Event()

    async def agent(turn):
        async with turn.approved("migrate"):
            steps.append("begun")
            await go_on.wait()
            await turn.say("Half way.")
            assert turn.take_messages() == []
            steps.append("ended")
        await turn.checkpoint()
        steps.append("went on")

    bot = await bots.start(agent)
    root = await mention()
    card = await next_card(slack)
    await reply(slack, "UALICE", card, "yes")
    await slack.until(lambda: steps)
    await reply(slack, "UBOB", card, "stop")
    await said(slack, "Stopped.")
    go_on.set()
    await gone(slack, bot, root)
    assert steps == ["begun", "ended"]
    await closed(slack, card, "succeeded")


async def test_after_the_grace_period_a_stop_is_by_force(slack, bots, mention):
    async def agent(turn):
        async with turn.approved("migrate"):
            await turn.say("Begun.")
            await asyncio.Event().wait()

    await bots.start(agent, grace_s=0.05)
    await mention()
    card = await next_card(slack)
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "Begun.")
    await reply(slack, "UBOB", card, "stop")
    await said(slack, "did not stop in time")
    await closed(slack, card, "interrupted")


@pytest.fixture
async def paused(slack, bots, mention):
    """A bot whose turn is parked and paused; its card; and what the turn has been told."""
    told = []

    async def agent(turn):
        told.append(await turn.ask("deploy"))

    bot = await bots.start(agent)
    await mention()
    card = await next_card(slack)
    await reply(slack, "UBOB", card, "pause")
    await said(slack, "Paused")
    return bot, card, told


async def test_a_pause_delays_the_action_until_resume(slack, paused):
    bot, card, told = paused
    await reply(slack, "UBOB", card, "pause")
    await said(slack, "already paused")
    await reply(slack, "UALICE", card, "yes")
    await closed(slack, card, "Approved")
    await quiet(slack, bot)
    assert told == []
    await reply(slack, "UBOB", card, "resume")
    assert (await slack.until(lambda: told))[0].granted


async def test_a_pause_does_not_delay_the_deadline(slack, paused):
    _, card, told = paused
    with moving_clock() as clock:
        clock.tick(901)
        await closed(slack, card, "Expired")
    assert told == []


async def test_a_stop_while_paused_leaves_the_approval_unused(slack, paused):
    _, card, told = paused
    await reply(slack, "UALICE", card, "yes")
    await reply(slack, "UBOB", card, "stop")
    await closed(slack, card, "unused")
    assert told == []


async def test_a_stray_resume_does_not_undo_a_later_pause(slack, bots, puppet, mention):
    await bots.start(puppet)
    root = await mention()
    turn = await puppet.next()
    await reply(slack, "UBOB", root, "resume")
    await said(slack, "not paused")
    await reply(slack, "UBOB", root, "pause")
    await said(slack, "Paused")
    assert turn.state == "paused"


async def test_the_watchdog_ends_a_silent_turn_and_spares_parked_and_paused_ones(slack, bots, mention):
    async def agent(turn):
        if turn.text == "park":
            await turn.ask("deploy")
        while turn.text == "beat":
            await turn.checkpoint()
            await asyncio.sleep(0.01)
        await asyncio.Event().wait()

    bot = await bots.start(agent, silence_s=1)
    spared = [await mention("park"), await mention("beat"), await mention("beat")]
    await reply(slack, "UBOB", spared[2], "pause")
    await said(slack, "Paused")
    silent = await mention("hang")
    await said(slack, "no sign of life")
    await gone(slack, bot, silent)
    states = [bot.service.runner.turns("COPS", root.ts)[0].state for root in spared]
    assert states == ["waiting for an answer", "working", "paused"]


async def test_an_agent_that_raises_gets_a_notice_and_only_the_log_has_the_cause(slack, bots, mention, caplog):
    async def agent(turn):
        raise RuntimeError("the private cause")

    await bots.start(agent)
    await mention()
    await said(slack, "hit an error")
    assert "the private cause" in caplog.text
    assert "private" not in str(remarks(slack))


async def test_an_action_that_was_denied_is_not_asked_again_in_that_turn(slack, bots, mention):
    async def agent(turn):
        await turn.ask("install", {"a": 1, "b": 2})
        return (await turn.ask("install", {"b": 2, "a": 1}, summary="Please?")).reason

    await bots.start(agent)
    await mention()
    await reply(slack, "UALICE", await next_card(slack), "no, never that")
    await said(slack, "never that")
    assert len(cards(slack)) == 1


async def test_a_wait_that_the_agent_leaves_behind_ends_with_its_turn(slack, bots, puppet, mention):
    bot = await bots.start(puppet)
    await mention()
    turn = await puppet.next()
    stray = asyncio.create_task(turn.ask("deploy"))
    card = await next_card(slack)
    puppet.end(turn)
    await closed(slack, card, "Cancelled")
    with pytest.raises(Stopped):
        await stray
    assert bot.gate.statistics().waiters == bot.gate.statistics().routes == 0


async def test_a_turn_over_the_bound_is_told_and_waits_but_parked_turns_do_not_count(slack, bots, puppet, mention):
    await bots.start(puppet, working_turns=1)
    await mention("one")
    first = await puppet.next()
    await mention("two")
    await said(slack, "busy with other turns")
    assert len(puppet.turns) == 1
    bots.spawn(first.ask("deploy"))
    second = await puppet.next()
    await mention("three")
    puppet.end(second)
    assert [turn.text for turn in (second, await puppet.next())] == ["two", "three"]


async def test_a_turn_that_is_stopped_while_it_waits_for_a_place_never_starts(slack, bots, puppet, mention):
    bot = await bots.start(puppet, working_turns=1)
    await mention("one")
    await puppet.next()
    waiting = await mention("two")
    await said(slack, "busy with other turns")
    await reply(slack, "UBOB", waiting, "stop")
    await gone(slack, bot, waiting)
    assert [turn.text for turn in puppet.turns] == ["one"]


async def test_past_the_most_turns_a_message_gets_a_reason(slack, bots, puppet, mention):
    await bots.start(puppet, turns=1)
    await mention()
    await mention()
    await said(slack, "Too many turns")


async def test_an_ask_that_the_rules_make_impossible_tells_the_thread_why(slack, bots, mention):
    async def agent(turn):
        await turn.ask("deploy")

    await bots.start(agent)
    await slack.command("UALICE", "COPS", "set quorum 2")
    await mention()
    await said(slack, "Not done: The quorum of 2 cannot be reached")
