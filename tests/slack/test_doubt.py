"""When a bare yes may have been meant for something else, and answers in a DM."""

import pytest

from tests.slack.scenes import answer, outcome, parked_turn, state, ts
from tests.support import code, next_card, quiet, reply, said


async def test_a_yes_after_someone_elses_remark_is_checked_once(slack, bot, bots):
    task, card = await bots.park(bot)
    await reply(slack, "UBOB", card, "shall we get lunch?")
    await reply(slack, "UALICE", card, "yes")
    assert code(card) in await said(slack, "Do you mean")
    assert await state(bot, card) == "pending"
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)


async def test_naming_the_request_to_one_person_does_not_clear_anothers_doubt(slack, bot, bots):
    _, card = await bots.park(bot, approvers=["UALICE", "UCAROL"])
    await reply(slack, "UBOB", card, "shall we get lunch?")
    await answer(slack, bot, "UALICE", card, "yes")
    await reply(slack, "UCAROL", card, "yes")
    await said(slack, "<@UCAROL> Nothing is decided yet")
    assert await state(bot, card) == "pending"


@pytest.mark.parametrize(("remarker", "text"), [("UALICE", "yes"), ("UBOB", "no"), ("UBOB", "yes CODE")])
async def test_ones_own_remark_a_no_and_a_code_leave_no_doubt(slack, bot, bots, remarker, text):
    task, card = await bots.park(bot)
    await reply(slack, remarker, card, "let me look")
    await reply(slack, "UALICE", card, text.replace("CODE", code(card)))
    assert (await outcome(task)).by == "UALICE"


async def test_a_yes_after_the_agents_unrelated_question_does_not_approve(slack, agent_bot, agent):
    card = await parked_turn(slack)
    await agent.turns[0].say("Do you want a summary too?")
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "Do you mean")
    assert agent.ran == []


async def test_a_yes_that_overtakes_the_record_of_the_agents_question_is_still_doubtful(slack, agent_bot, agent, bots):
    card = await parked_turn(slack)
    await quiet(slack, agent_bot)
    hold = slack.hold("chat.postMessage")
    bots.spawn(agent.turns[0].say("Do you want a summary too?"))
    await hold.reached()
    await reply(slack, "UALICE", card, "yes")
    hold.release()
    await said(slack, "Do you mean")
    assert agent.ran == []


@pytest.mark.parametrize(
    ("closer", "seconds", "counts"),
    [("UCAROL", 8, False), ("UCAROL", 11, True), ("UALICE", 0.5, False), ("UALICE", 3, True)],
)
async def test_a_yes_soon_after_another_request_closed_is_doubtful(slack, bot, bots, closer, seconds, counts):
    _, first = await bots.park(bot, approvers=["UALICE", "UCAROL"])
    _, second = await bots.park(bot, thread=first.ts)
    await answer(slack, bot, closer, first, f"no {code(first)}")
    await answer(slack, bot, "UALICE", first, "yes", ts=ts(seconds))
    assert await state(bot, second) == ("started" if counts else "pending")


async def test_a_dm_starts_a_turn_and_a_yes_outside_the_thread_counts(slack, agent_bot, agent):
    dm = slack.dm("UALICE")
    await slack.say("UALICE", dm, "drop orders")
    await next_card(slack)
    await slack.say("UALICE", dm, "yes")
    await said(slack, "Dropped.")
    assert (agent.heard, agent.ran) == (["drop orders"], ["orders"])


async def test_with_two_live_in_a_dm_a_yes_outside_their_threads_needs_a_code(slack, bot, bots):
    one, first = await bots.park(bot, channel="UALICE")
    two, second = await bots.park(bot, channel="alice@example.com")
    assert first.channel == second.channel == slack.dm("UALICE")
    await slack.say("UALICE", first.channel, "yes")
    await said(slack, "Say which")
    await reply(slack, "UALICE", first, "no")
    assert (await outcome(one)).status == "denied"
    await slack.say("UALICE", first.channel, f"yes {code(second)}")
    assert await outcome(two)


async def test_a_yes_in_a_closed_cards_thread_does_not_approve_another_in_the_dm(slack, bot, bots):
    _, old = await bots.park(bot, channel="UALICE")
    await answer(slack, bot, "UALICE", old, "no")
    _, new = await bots.park(bot, channel="UALICE")
    await answer(slack, bot, "UALICE", old, "yes", ts=ts(30))
    assert await state(bot, new) == "pending"


async def test_in_a_channel_a_yes_outside_the_thread_decides_nothing(slack, bot, bots):
    _, card = await bots.park(bot)
    await slack.say("UALICE", "COPS", "yes")
    await slack.say("UALICE", "COPS", f"yes {code(card)}")
    await said(slack, "Reply in the thread of its card.")
    assert await state(bot, card) == "pending"


async def test_a_huddle_in_a_dm_is_found_by_its_channel(slack, bot, bots):
    huddle = await slack.start_huddle("UALICE", slack.dm("UALICE"), deliver=False)
    _, card = await bots.park(bot, channel=None, meeting=huddle.channel)
    assert card.thread_ts == huddle.ts
