"""Each row of the routing table, over both transports."""

import pytest

from tests.slack.scenes import answer, outcome, parked_turn, record_writes, row, state, ts
from tests.support import both_transports, closed, code, next_card, quiet, remarks, reply, said, thread_of

pytestmark = both_transports


async def test_a_message_delivered_again_does_nothing_more(slack, agent_bot, agent):
    message = await slack.say("UBOB", "COPS", "<@UBOT> hello")
    await said(slack, "Fresh turn: hello")
    await slack.deliver(message)
    await quiet(slack, agent_bot)
    assert agent.heard == ["hello"]
    assert remarks(slack) == ["Fresh turn: hello"]


async def test_an_edit_neither_approves_nor_starts_a_turn(slack, agent_bot, agent, bots):
    _, card = await bots.park(agent_bot)
    message = await answer(slack, agent_bot, "UALICE", card, "looking")
    await slack.edit(message, "<@UBOT> yes")
    await quiet(slack, agent_bot)
    assert (await state(agent_bot, card), agent.heard) == ("pending", [])
    assert remarks(slack) == [
        f"<@UALICE> An edited or deleted message never approves. Reply `yes {code(card)}` in a new one."
    ]


async def test_a_bots_message_does_nothing(slack, agent_bot, agent, bots):
    _, card = await bots.park(agent_bot)
    await answer(slack, agent_bot, "UOTHERBOT", card, "<@UBOT> yes")
    await answer(slack, agent_bot, "UOTHERBOT", card, "<@UBOT> hello")
    assert (await state(agent_bot, card), agent.heard, remarks(slack)) == ("pending", [], [])


async def test_control_words_act_on_what_is_live(slack, bot, bots):
    task, card = await bots.park(bot)
    deadline = (await row(bot, card)).expires_at
    await reply(slack, "UBOB", card, "status")
    await said(slack, "is waiting until")
    await reply(slack, "UBOB", card, "stop")
    await said(slack, "Only the person who asked, or an approver, can stop this.")
    await reply(slack, "UALICE", card, "extend 30m")
    await said(slack, "Extended")
    assert ((await row(bot, card)).expires_at - deadline).total_seconds() == 1800
    await reply(slack, "UALICE", card, "stop")
    assert (await outcome(task)).cause == "cancelled"


async def test_a_code_decides_that_request_alone(slack, bot, bots):
    _, first = await bots.park(bot)
    task, second = await bots.park(bot, thread=first.ts)
    await answer(slack, bot, "UALICE", first, f"yes {code(second).lower()}")
    assert await outcome(task)
    assert await state(bot, first) == "pending"
    await reply(slack, "UALICE", first, f"no {code(second)}")
    assert "was approved by <@UALICE>" in await said(slack, "That changed nothing")


async def test_an_unknown_code_decides_nothing_and_lists_what_waits(slack, bot, bots):
    _, card = await bots.park(bot)
    wrong = "K7Q2" if code(card) != "K7Q2" else "K7Q3"
    await reply(slack, "UALICE", card, f"yes {wrong}")
    assert code(card) in await said(slack, f"I know no request {wrong}")
    assert await state(bot, card) == "pending"


async def test_all_decides_every_request_in_the_thread_and_no_other(slack, bot, bots):
    one, first = await bots.park(bot)
    two, _ = await bots.park(bot, thread=first.ts)
    _, elsewhere = await bots.park(bot)
    await reply(slack, "UALICE", first, "yes all")
    assert await outcome(one)
    assert await outcome(two)
    assert await state(bot, elsewhere) == "pending"


@pytest.mark.parametrize(("text", "status"), [("*Yes*!", "approved"), ("no, not today", "denied")])
async def test_a_bare_answer_decides_the_one_live_approval(slack, bot, bots, text, status):
    task, card = await bots.park(bot)
    await reply(slack, "UALICE", card, text)
    decision = await outcome(task)
    assert (decision.status, decision.cause, decision.by) == (status, "person", "UALICE")
    await closed(slack, card, f"{status} by <@UALICE>")


async def test_any_text_from_someone_who_may_answer_answers_the_one_question(slack, bot, bots):
    task = bots.spawn(bot.question("Which region?", channel="COPS"))
    card = await next_card(slack)
    await answer(slack, bot, "UBOB", card, "us-east")
    await reply(slack, "UALICE", card, "eu &amp; uk")
    assert (await outcome(task)).answer == "eu & uk"


@pytest.mark.parametrize("text", ["yes", "no"])
async def test_a_bare_answer_with_several_live_is_asked_which(slack, bot, bots, text):
    _, first = await bots.park(bot)
    _, second = await bots.park(bot, thread=first.ts)
    await reply(slack, "UALICE", first, text)
    asked = await said(slack, "Say which")
    assert code(first) in asked
    assert code(second) in asked
    assert len(bot.gate.pending()) == 2


async def test_an_unclear_answer_gets_one_hint_and_the_request_stays_live(slack, bot, bots):
    _, card = await bots.park(bot)
    await answer(slack, bot, "UALICE", card, "yes, the staging one")
    [hint] = remarks(slack)
    assert "is still waiting" in hint
    assert await state(bot, card) == "pending"


async def test_a_message_during_a_turn_goes_to_its_mailbox(slack, agent_bot, agent):
    root = await slack.say("UBOB", "COPS", "<@UBOT> work")
    await slack.until(lambda: agent.heard)
    await answer(slack, agent_bot, "UBOB", root, "and be quick")
    agent.go_on.set()
    await said(slack, "Mailbox: ['and be quick']")
    assert agent.heard == ["work"]


async def test_a_reply_after_a_turn_starts_a_fresh_one_with_the_threads_history(slack, agent_bot, agent):
    root = await slack.say("UBOB", "COPS", "<@UBOT> hello")
    await said(slack, "Fresh turn: hello")
    await answer(slack, agent_bot, "UBOB", root, "<@UCAROL> look at this")
    await reply(slack, "UBOB", root, "yes")
    await said(slack, "Fresh turn: yes")
    assert [each.text for each in agent.turns[1].history] == ["hello", "Fresh turn: hello", "<@UCAROL> look at this"]
    assert agent.heard == ["hello", "yes"]


async def test_without_an_agent_a_mention_gets_a_reason(slack, bot):
    await slack.say("UBOB", "COPS", "<@UBOT> hello")
    await said(slack, "no agent is set up")


async def test_chatter_writes_nothing(slack, agent_bot, monkeypatch):
    written, before = record_writes(agent_bot, monkeypatch), len(slack.calls)
    root = await slack.say("UBOB", "COPS", "lunch?")
    await slack.say("UALICE", "COPS", "yes")
    message = await reply(slack, "UALICE", root, "yes")
    await slack.react("UALICE", root, "white_check_mark")
    await slack.edit(message, "no")
    await slack.delete(message)
    await quiet(slack, agent_bot)
    assert (written, slack.calls[before:], slack.lost) == ([], [], [])


async def test_the_words_of_chatter_beside_a_card_are_not_stored(slack, bot, bots, monkeypatch):
    _, card = await bots.park(bot)
    written = record_writes(bot, monkeypatch)
    await answer(slack, bot, "UBOB", card, "my salary is private")
    assert written
    assert "salary" not in repr(written)


async def test_an_answer_typed_before_a_card_does_not_decide_it(slack, bot, bots):
    root = await slack.say("UBOB", "COPS", "deploy day")
    early = await reply(slack, "UALICE", root, "yes", deliver=False)
    _, card = await bots.park(bot, thread=root.ts)
    await slack.deliver(early)
    await quiet(slack, bot)
    assert await state(bot, card) == "pending"


async def test_an_answer_typed_after_the_deadline_is_late_though_no_timer_has_fired(slack, bot, bots):
    task, card = await bots.park(bot, timeout=60)
    await reply(slack, "UALICE", card, "yes", ts=ts(65))
    decision = await outcome(task)
    assert (bool(decision), decision.cause, decision.by) == (False, "expired", None)
    await said(slack, "That came too late")


async def test_a_huddles_chat_reaches_the_agent_only_by_mention(slack, agent_bot, agent):
    huddle = await slack.start_huddle("UBOB", "COPS")
    card = await parked_turn(slack, thread=huddle.ts)
    await answer(slack, agent_bot, "UBOB", card, "can you all hear me")
    await reply(slack, "UALICE", card, f"yes {code(card)}")
    await said(slack, "Dropped.")
    await answer(slack, agent_bot, "UBOB", card, "good, next topic")
    assert (thread_of(card), agent.heard) == (huddle.ts, ["drop orders"])
