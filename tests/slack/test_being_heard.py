"""Nothing that reads like an answer is met with silence, and what the bot says back is true and said once."""

import asyncio

import pytest

from sayso import Bot
from tests.cli.terminal import serve_clients, started
from tests.slack.scenes import answer, calls, outcome, parked_turn, row, state
from tests.support import cards, closed, code, moving_clock, next_card, quiet, remarks, reply, said


def whispers(slack):
    return [(call.params["user"], call.params["text"]) for call in calls(slack, "chat.postEphemeral")]


@pytest.mark.parametrize("text", ["LGTM :+1:", "Sure, go ahead", "yes please :pray:", "ship it", "sgtm", ":shipit:"])
async def test_a_yes_in_slacks_manner_approves(slack, bot, bots, text):
    task, card = await bots.park(bot)
    await reply(slack, "UALICE", card, text)
    assert await outcome(task)


async def test_an_agreement_approves_a_turns_only_card(slack, agent_bot, agent):
    await reply(slack, "UALICE", await parked_turn(slack), "sounds good")
    await said(slack, "Dropped.")


@pytest.mark.parametrize("why", ["before the card", "after the card", "another card", "the agent", "no read"])
async def test_an_agreement_that_could_be_about_something_else_is_asked_about_once(slack, agent_bot, bots, why):
    root = await slack.say("UBOB", "COPS", "<@UBOT> hello" if why == "the agent" else "Tidying up today")
    await (said(slack, "Fresh turn") if why == "the agent" else quiet(slack, agent_bot))
    if why == "before the card":
        await answer(slack, agent_bot, "UCAROL", root, "Lunch at one")
    with moving_clock() as clock:
        if why == "another card":
            await bots.park(agent_bot, thread=root.ts)
            await answer(slack, agent_bot, "UALICE", root, "no")
            clock.tick(60)
        task, card = await bots.park(agent_bot, thread=root.ts)
        if why == "after the card":
            await answer(slack, agent_bot, "UCAROL", root, "<@UALICE> lunch at one")
        if why == "no read":
            slack.fail("conversations.replies")
        await answer(slack, agent_bot, "UALICE", card, "works for me")
        assert (await state(agent_bot, card), "Do you mean" in remarks(slack)[-1]) == ("pending", True)
        await reply(slack, "UALICE", card, "works for me")
        assert await outcome(task)


async def test_a_person_gets_the_hint_once_for_a_card_whether_typed_or_as_a_reaction(slack, bot, bots):
    _, card = await bots.park(bot, approvers=["UALICE", "UCAROL"])
    await slack.react("UALICE", card, "+1::skin-tone-3")
    await slack.react("UALICE", card, "eyes")
    for user in ("UALICE", "UCAROL", "UCAROL", "UDAVE"):
        await answer(slack, bot, user, card, "ok")
    await answer(slack, bot, "UALICE", card, "thanks")
    assert [text.split()[0] for text in remarks(slack)] == ["<@UALICE>", "<@UCAROL>"]
    assert await state(bot, card) == "pending"


async def test_a_hint_does_not_make_an_agreement_with_a_colleague_a_yes(slack, bot, bots):
    _, card = await bots.park(bot)
    for user, text in ("UALICE", "ok"), ("UBOB", "<@UALICE> can you review my PR too?"), ("UALICE", "sure"):
        await answer(slack, bot, user, card, text)
    assert await state(bot, card) == "pending"


async def test_an_agreement_in_a_huddle_is_asked_about(slack, bot, bots):
    root = await slack.start_huddle("UALICE", "COPS")
    await quiet(slack, bot)
    _, card = await bots.park(bot, thread=root.ts)
    await answer(slack, bot, "UALICE", card, "+1")
    assert (await state(bot, card), len(remarks(slack))) == ("pending", 1)


async def test_the_bot_asks_for_a_code_where_a_bare_yes_could_never_count(slack, bot, bots):
    _, hers = await bots.park(bot)
    await bots.park(bot, thread=hers.ts, approvers=["UCAROL"])
    await reply(slack, "UALICE", hers, "yes")
    await said(slack, f"Reply `yes {code(hers)}`")


async def test_an_agreement_just_after_an_expiry_is_told_that_it_is_late(slack, bot, bots):
    with moving_clock() as clock:
        _, card = await bots.park(bot, timeout=60)
        clock.tick(61)
        await closed(slack, card, "Expired")
        await reply(slack, "UALICE", card, "sounds good")
        await said(slack, "That came too late")


async def test_an_acknowledgement_with_more_to_say_reaches_the_agent(slack, agent_bot):
    card = await parked_turn(slack)
    for text in ("ok, also send me the receipt", "no"):
        await answer(slack, agent_bot, "UALICE", card, text)
    await said(slack, "Fresh turn: ok, also send me the receipt")


async def test_a_reason_finds_its_denial_behind_a_later_card_and_a_much_later_no_is_none(slack, bot, bots):
    with moving_clock() as clock:
        _, denied = await bots.park(bot)
        _, approved = await bots.park(bot, thread=denied.ts)
        for card, label in (denied, "Deny"), (approved, "Approve"):
            await slack.click("UALICE", card, label)
        clock.tick(3600)
        for text in ("no, list the views", "reason: we still need it"):
            await answer(slack, bot, "UALICE", denied, text)
    assert (await row(bot, denied)).reason == "we still need it"


async def test_an_emoji_counts_the_same_as_a_reaction(slack, bot, bots):
    for name, granted in ("shipit", True), ("heavy_check_mark", True), ("no_entry", False):
        task, card = await bots.park(bot)
        await slack.react("UALICE", card, name)
        assert bool(await outcome(task)) == granted


async def test_removing_another_reaction_leaves_a_tick_counted(slack, bot, bots):
    _, card = await bots.park(bot, approvers=["UALICE", "UCAROL"], quorum=2)
    for name in ("eyes", "white_check_mark"):
        await slack.react("UALICE", card, name)
    await slack.unreact("UALICE", card, "eyes")
    await quiet(slack, bot)
    assert len((await row(bot, card)).votes) == 1


async def details(bot, card):
    return {each.kind: each.detail for each in await bot.service.store.log.page(request=(await row(bot, card)).id)}


async def test_the_card_and_the_trail_keep_a_note(slack, bot, bots):
    _, card = await bots.park(bot)
    await reply(slack, "UALICE", card, "yes, note: I checked staging with <@UBOB>")
    await closed(slack, card, "I checked staging with @bob")
    assert (await details(bot, card))["approved"] == "Note: I checked staging with @bob"


@pytest.mark.parametrize("text", ["reason: wrong table", "no, wrong table"])
async def test_whoever_pressed_deny_can_add_a_reason(slack, bot, bots, text):
    _, card = await bots.park(bot, approvers=["UALICE", "UCAROL"])
    await slack.click("UALICE", card, "Deny")
    await closed(slack, card, "<@UALICE> can add why")
    await answer(slack, bot, "UCAROL", card, "reason: I never liked it")
    await answer(slack, bot, "UALICE", card, text)
    assert ((await row(bot, card)).reason, (await details(bot, card))["explained"]) == ("wrong table", "wrong table")
    assert ("wrong table" in card.text_content, "can add why" in card.text_content) == (True, False)


async def test_a_reason_shows_names(slack, bot, bots):
    task, card = await bots.park(bot)
    await reply(slack, "UALICE", card, "no, ask <@UBOB> or <!subteam^SSRE> in <#CDEPLOYS> or <#COPS|ops>, <!here>")
    assert (await outcome(task)).reason == "ask @bob or @sre in #deploys or #ops, @here"


@pytest.mark.parametrize(("word", "says"), [("stop", "had already started"), ("status", "It has started")])
async def test_a_control_word_under_a_running_command_is_answered(slack, bots, monkeypatch, word, says):
    await serve_clients(bots, monkeypatch)
    async with started("exec sayso run -- cat"):
        await reply(slack, "UALICE", card := await next_card(slack), "yes")
        await closed(slack, card, "It has started")
        await reply(slack, "UALICE", card, word)
        assert code(card) in await said(slack, says)


@pytest.mark.parametrize(
    ("word", "says"),
    [("status", "No turn is running"), ("stop", "nothing here to stop"), ("resume", "nothing to resume")],
)
async def test_a_control_word_after_the_turn_is_answered_and_starts_none(slack, agent_bot, agent, word, says):
    root = await slack.say("UBOB", "COPS", "<@UBOT> hello")
    await said(slack, "Fresh turn")
    await slack.until(lambda: not agent_bot.service.runner.turns("COPS", None))
    await reply(slack, "UBOB", root, word)
    await said(slack, says)
    assert agent.heard == ["hello"]


@pytest.mark.parametrize(
    ("user", "text", "says"),
    [
        ("UBOB", "cancel", "Stopped."),
        ("UBOB", "stop counting", "say `pause` or `stop`"),
        ("UBOB", "wait", "say `pause` or `stop`"),
        ("UDAVE", "wait", "Whoever started it"),
    ],
)
async def test_a_call_to_halt_a_turn_that_has_no_card_is_answered(slack, agent_bot, agent, user, text, says):
    root = await slack.say("UBOB", "COPS", "<@UBOT> work")
    await slack.until(lambda: agent.turns)
    await reply(slack, user, root, text)
    await said(slack, says)
    assert agent.turns[0].stopped == (text == "cancel")


@pytest.mark.parametrize("user", ["UBOB", "UDAVE"])
async def test_only_someone_who_may_stop_is_advised_to(slack, agent_bot, user):
    await reply(slack, user, await parked_turn(slack), "please archive it afterwards")
    assert ("`stop`" in await said(slack, "I'll pass that on")) == (user == "UBOB")


@pytest.mark.parametrize("text", ["yes", "no", "stop", "sounds good", "hold off, prod is on fire"])
async def test_an_answer_in_the_channel_just_below_a_card_is_pointed_to_its_thread(slack, bot, bots, text):
    _, card = await bots.park(bot)
    await slack.say("UALICE", "COPS", text)
    [(user, hint)] = await slack.until(lambda: whispers(slack))
    assert (user, f"p{card.ts.replace('.', '')}" in hint) == ("UALICE", True)
    assert (await state(bot, card), remarks(slack)) == ("pending", [])


async def test_a_yes_to_something_else_in_the_channel_gets_nothing(slack, bot, bots):
    await bots.park(bot)
    for user, text in ("UDAVE", "yes"), ("UBOB", "Lunch?"), ("UALICE", "yes"):
        await slack.say(user, "COPS", text)
        await quiet(slack, bot)
    assert (whispers(slack), remarks(slack)) == ([], [])


async def test_a_question_in_a_huddle_says_how_to_answer_and_hints_once(slack, bot, bots):
    root = await slack.start_huddle("UALICE", "COPS")
    await quiet(slack, bot)
    asking = bots.spawn(bot.question("Which region?", channel="COPS", thread=root.ts))
    card = await next_card(slack)
    assert "starting with the code" in card.text_content
    for text in ("the EU one", "as I said"):
        await answer(slack, bot, "UALICE", card, text)
    [hint] = remarks(slack)
    assert f"`{code(card)}: your answer`" in hint
    await reply(slack, "UALICE", card, f"{code(card)}: EU")
    assert (await outcome(asking)).answer == "EU"


async def test_a_no_declines_a_question_whose_choices_have_none(slack, bot, bots):
    asking = bots.spawn(bot.question("Which region?", ["EU", "US"], channel="COPS"))
    await reply(slack, "UALICE", await next_card(slack), "no, neither")
    decision = await outcome(asking)
    assert (decision.status, decision.reason) == ("denied", "neither")


async def test_extended_is_said_only_when_the_deadline_moved(slack, bot, bots):
    _, soon = await bots.park(bot)
    _, last = await bots.park(bot, timeout="30 days")
    for card in (soon, last):
        await answer(slack, bot, "UALICE", card, "extend for 10 minutes")
    assert [text.split()[1] for text in remarks(slack)] == ["Extended:", "That"]
    assert "at most 30 days" in remarks(slack)[1]


async def test_an_escalation_invites_nobody_who_is_barred(slack, bot, bots):
    await slack.command("UALICE", "COPS", "/sayso set escalate 1m @bob @carol @dave")
    await slack.command("UALICE", "COPS", "/sayso set self-approval off")
    with moving_clock() as clock:
        await bots.park(bot, requester="UBOB", exclude=["UDAVE"])
        clock.tick(61)
        assert (await said(slack, "may now answer too")).startswith(":rotating_light: <@UCAROL> may")


@pytest.mark.parametrize(("timeout", "seconds"), [(90, True), (900, False)])
async def test_a_near_deadline_shows_its_seconds(slack, bot, bots, timeout, seconds):
    _, card = await bots.park(bot, timeout=timeout)
    assert ("{time_secs}" in card.text_content) == seconds


async def test_one_expiry_is_one_notice(slack, bots):
    ended = asyncio.Event()

    async def agent(turn):
        try:
            async with turn.approved("deploy", timeout=60):
                pass
        finally:
            ended.set()

    bot = await bots.start(Bot(agent))
    with moving_clock() as clock:
        await slack.say("UBOB", "COPS", "<@UBOT> go")
        await slack.until(lambda: cards(slack) and bot.gate.pending()[0].card)
        clock.tick(61)
        await slack.until(lambda: ended.is_set() and not bot.service.runner.turns("COPS", None))
        await quiet(slack, bot)
    [notice] = remarks(slack)
    assert "expired" in notice
