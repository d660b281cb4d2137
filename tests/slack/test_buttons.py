"""Buttons and reactions, and taking a vote back."""

import pytest

from tests.slack.scenes import answer, outcome, row, state
from tests.support import both_transports, closed, moving_clock, next_card, quiet, remarks, said

TWO = {"approvers": ["UALICE", "UCAROL"], "quorum": 2}


@both_transports
@pytest.mark.parametrize(("label", "status"), [("Approve", "approved"), ("Deny", "denied")])
async def test_a_button_decides_its_own_cards_request(slack, bot, bots, label, status):
    _, first = await bots.park(bot)
    task, second = await bots.park(bot, thread=first.ts)
    assert await slack.click("UALICE", second, label)
    assert (await outcome(task)).status == status
    await closed(slack, second, f"{status} by <@UALICE>")
    assert [vote.via for vote in (await row(bot, second)).votes] == ["button"]
    assert await state(bot, first) == "pending"


async def test_a_second_click_changes_nothing(slack, bot, bots):
    asking, card = await bots.park(bot)
    stale = card.snapshot()
    for label in ("Approve", "Approve", "Deny"):
        await slack.click("UALICE", stale, label)
        assert await asking  # until the action starts, a Deny would stop it
    await quiet(slack, bot)
    [remark] = remarks(slack)
    assert "That changed nothing" in remark
    assert (await row(bot, card)).status == "approved"


async def test_a_click_after_expiry_leaves_the_card_expired(slack, bot, bots):
    task, card = await bots.park(bot, timeout=60)
    stale = card.snapshot()
    with moving_clock() as clock:
        clock.tick(65)
        await slack.click("UALICE", stale, "Approve")
        await said(slack, "That came too late")
        await closed(slack, card, "Expired")
    assert not await outcome(task)


async def test_a_button_of_an_unknown_request_says_so(slack, bot, bots):
    _, card = await bots.park(bot)
    foreign = card.snapshot()
    next(each for each in foreign.blocks if each["type"] == "actions")["elements"][0]["value"] = "pruned"
    assert await slack.click("UALICE", foreign, "Approve")
    await said(slack, "I have no record of that request")
    assert await state(bot, card) == "pending"


async def test_a_choice_button_answers_a_question(slack, bot, bots):
    task = bots.spawn(bot.question("Where?", choices=["staging", "R&D"], channel="COPS"))
    card = await next_card(slack)
    await slack.click("UALICE", card, card.buttons[1])
    assert (await outcome(task)).answer == "R&D"


@both_transports
@pytest.mark.parametrize(
    ("emoji", "ends"),
    [("white_check_mark", "started"), ("x", "denied"), ("-1::skin-tone-3", "denied"), ("+1", "pending")],
)
async def test_a_reaction_on_a_card_decides_it(slack, bot, bots, emoji, ends):
    root = await slack.say("UBOB", "COPS", "deploy day")
    _, card = await bots.park(bot, thread=root.ts)
    await slack.react("UALICE", root, "white_check_mark")
    await slack.react("UALICE", card, emoji)
    await quiet(slack, bot)
    assert await state(bot, card) == ends


@pytest.mark.parametrize("how", ["edit", "delete", "unreact"])
async def test_taking_a_yes_back_withdraws_the_vote(slack, bot, bots, how):
    _, card = await bots.park(bot, **TWO)
    if how == "unreact":
        await slack.react("UALICE", card, "white_check_mark")
    else:
        yes = await answer(slack, bot, "UALICE", card, "yes")
    await slack.until(lambda: "1 of 2" in card.text_content)
    if how == "unreact":
        await slack.unreact("UALICE", card, "white_check_mark")
    else:
        await (slack.edit(yes, "I will look") if how == "edit" else slack.delete(yes))
    await slack.until(lambda: "0 of 2" in card.text_content)
    await slack.click("UCAROL", card, "Approve")
    await quiet(slack, bot)
    assert [vote.by for vote in (await row(bot, card)).votes] == ["UCAROL"]


async def test_a_yes_whose_edit_arrives_first_does_not_approve(slack, bot, bots):
    _, card = await bots.park(bot)
    yes = await answer(slack, bot, "UALICE", card, "yes", deliver=False)
    original = yes.snapshot()
    await slack.edit(yes, "I will look")
    await slack.deliver(original)
    await said(slack, "An edited or deleted message never approves")
    assert await state(bot, card) == "pending"


async def test_one_person_has_one_vote_however_it_is_cast(slack, bot, bots):
    _, card = await bots.park(bot, **TWO)
    await slack.click("UALICE", card, "Approve")
    await slack.react("UALICE", card, "white_check_mark")
    await answer(slack, bot, "UALICE", card, "yes")
    assert (await state(bot, card), len((await row(bot, card)).votes)) == ("pending", 1)
