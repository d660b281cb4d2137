import pytest

from tests.slack.scenes import answer, calls, outcome, parked_turn, row, state
from tests.support import code, quiet, remarks, reply, said

BARRED = {
    "UGUEST": "guests cannot",
    "UEXTERN": "other organisations",
    "UGONE": "deactivated",
}


async def refusals(bot):
    return [(event.by, event.via) for event in await bot.service.store.log.page() if event.kind == "refused"]


@pytest.mark.parametrize(("user", "why"), [*BARRED.items(), ("UBOB", "not one of its approvers")])
async def test_a_refused_answer_is_told_why_and_audited_however_it_comes(slack, bots, user, why):
    slack.add_group("SMIXED", "mixed", ["UALICE", *BARRED])
    bot = await bots.start()
    _, card = await bots.park(bot, approvers=["SMIXED"])
    await reply(slack, user, card, "yes")
    await slack.click(user, card, "Approve")
    await slack.react(user, card, "white_check_mark")
    await quiet(slack, bot)
    assert [why in remark for remark in remarks(slack)] == [True] * 3
    assert await refusals(bot) == [(user, "typed"), (user, "button"), (user, "reaction")]
    assert await state(bot, card) == "pending"


@pytest.mark.parametrize(("user", "why"), BARRED.items())
async def test_outsiders_start_no_turn(slack, agent_bot, agent, user, why):
    await slack.say(user, "COPS", "<@UBOT> hello")
    await said(slack, why)
    assert agent.heard == []


@pytest.mark.parametrize(
    ("footer", "fields"),
    [
        ("", {"app_id": "AOTHER"}),
        ("", {"bot_id": "BOTHER"}),
        (" *Sent using* <@UOTHERBOT>", {}),
        ("\n*Sent using* <@UOTHERBOT|Connector>", {}),
    ],
)
async def test_an_app_posting_as_a_person_neither_approves_nor_starts_a_turn(
    slack, agent_bot, agent, bots, footer, fields
):
    _, card = await bots.park(agent_bot)
    await reply(slack, "UALICE", card, f"yes {code(card)}{footer}", **fields)
    await slack.say("UALICE", "COPS", f"<@UBOT> hello{footer}", **fields)
    await quiet(slack, agent_bot)
    assert ["an app posted that in your name" in remark for remark in remarks(slack)] == [True, True]
    assert (await state(agent_bot, card), agent.heard) == ("pending", [])


async def test_a_connectors_footer_is_no_mention(slack, agent_bot, agent):
    await slack.say("UALICE", "COPS", "morning all *Sent using* <@UBOT>")
    await quiet(slack, agent_bot)
    assert (agent.heard, remarks(slack)) == ([], [])


async def test_a_requester_may_deny_their_own_request_but_not_approve_it(slack, agent_bot, agent):
    card = await parked_turn(slack)
    await reply(slack, "UBOB", card, "yes")
    await said(slack, "not one of its approvers")
    await reply(slack, "UBOB", card, "no")
    await said(slack, "Left alone")
    assert (agent.ran, (await row(agent_bot, card)).by) == ([], "UBOB")


async def test_sayso_admins_replace_the_workspaces_own(slack, bots):
    bot = await bots.start(env={"SAYSO_ADMINS": "UCAROL"})
    task, card = await bots.park(bot)
    await answer(slack, bot, "UALICE", card, "yes")
    await reply(slack, "UCAROL", card, "yes")
    assert (card.notified, (await outcome(task)).by) == ({"UCAROL"}, "UCAROL")


async def test_an_answer_waits_while_slack_cannot_say_who_gave_it(slack, bots):
    bot = await bots.start(people_cache_s=0.001, lookup_s=0.05)
    task, card = await bots.park(bot)
    slack.fail("users.info", times=None)
    before = len(calls(slack, "users.info"))
    await reply(slack, "UALICE", card, "yes")
    await slack.until(lambda: len(calls(slack, "users.info")) > before + 5)
    assert await state(bot, card) == "pending"
    slack.heal()
    assert await outcome(task)


async def test_an_answer_that_could_never_be_checked_gets_a_reason(slack, bots):
    bot = await bots.start(people_cache_s=0.001, lookup_s=0.05, answer_s=0.1)
    _, card = await bots.park(bot)
    slack.fail("users.info", times=None)
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "it changed nothing. Send it again.")
    assert await state(bot, card) == "pending"
