"""Groups, reminders, escalation and extensions, through Slack."""

import asyncio

import pytest

from sayso import Refused
from tests.api.support import ENV, Http
from tests.slack.scenes import answer, calls, row, state, submit
from tests.support import closed, moving_clock, next_card, quiet, remarks, reply, said
from tests.team.support import events, rule


async def restart(slack, bots, bot):
    await quiet(slack, bot)
    await bots.stop(bot)
    return await bots.start()


@pytest.mark.parametrize("down", [False, True])
async def test_a_reminder_and_an_escalation_each_fire_once_across_restarts(slack, bot, bots, down):
    await rule(slack, "approvers @bob @carol", "quorum 2", "remind 5m", "escalate after 10 min to @dave")
    with moving_clock() as clock:
        card = await submit(slack, bot)
        await answer(slack, bot, "UBOB", card, "yes")
        await answer(slack, bot, "UDAVE", card, "yes")
        await said(slack, "not one of its approvers")
        for sign in (":bell:", ":rotating_light:"):
            if down:
                await bots.stop(bot)
            clock.tick(301)
            bot = await bots.start() if down else bot
            await said(slack, sign)
            bot = await restart(slack, bots, bot)
        await quiet(slack, bot)
        notices = [each for each in card.replies if each.text.startswith((":bell:", ":rotating_light:"))]
        assert [each.notified for each in notices] == [{"UCAROL"}, {"UDAVE"}]
        assert [len(await events(bot, kind)) for kind in ("reminded", "escalated")] == [1, 1]
        await slack.click("UDAVE", card, "Approve")
        await closed(slack, card, "approved by <@UBOB>, <@UDAVE>")


async def test_a_request_that_expired_while_down_neither_reminds_nor_escalates(slack, bot, bots):
    await rule(slack, "remind 5m", "escalate 10m @dave")
    with moving_clock() as clock:
        card = await submit(slack, bot)
        await bots.stop(bot)
        clock.tick(3600)
        await quiet(slack, await bots.start())
        await closed(slack, card, "expired")
        await said(slack, "expired")
    assert len(remarks(slack)) == 1


async def test_an_extension_is_an_approvers_and_survives_a_restart(slack, bot, bots):
    with moving_clock() as clock:
        card = await submit(slack, bot, requester="UBOB")
        await answer(slack, bot, "UBOB", card, "extend 1 hour")
        await answer(slack, bot, "UALICE", card, "extend 30 min")
        bot = await restart(slack, bots, bot)
        request = await row(bot, card)
        assert (request.expires_at - request.created_at).total_seconds() == 45 * 60
        clock.tick(40 * 60)
        await slack.click("UALICE", card, "Approve")
        await closed(slack, card, "approved")
    assert [(each.by, each.detail) for each in await events(bot, "extended")] == [("UALICE", "30 minutes")]


async def test_a_withdrawn_vote_leaves_the_card_and_the_count(slack, bot):
    card = await submit(slack, bot, approvers=["@sre"], quorum=2)
    yes = await answer(slack, bot, "UBOB", card, "yes")
    assert "1 of 2: <@UBOB>" in card.text_content
    await slack.delete(yes)
    await answer(slack, bot, "UCAROL", card, "yes")
    assert "1 of 2: <@UCAROL>" in card.text_content


@pytest.mark.parametrize("method", ["usergroups.users.list", "users.info"])
@pytest.mark.parametrize("fault", [{}, {"error": "missing_scope"}, {"retry_after": 1}, {"status": 502, "body": "<p>"}])
async def test_a_failed_look_up_admits_nobody(slack, bots, method, fault):
    bot = await bots.start(env=ENV, people_cache_s=0.001, lookup_s=0.05)
    http, card = Http(bot.url), await submit(slack, bot, approvers=["UALICE", "UBOB"], exclude=["@sre"])
    slack.fail(method, times=None, **fault)
    asked = await http.post("/v1/requests", {"tool": "x", "approvers": ["UALICE", "UBOB"], "exclude": ["SSRE"]})
    path = f"/v1/requests/{(await row(bot, card)).id}/decision"
    relayed = await http.post(path, {"by": "UBOB", "verdict": "yes"}, who="bridge")
    await reply(slack, "UBOB", card, "yes")
    slack.heal()
    await said(slack, "you are excluded")
    assert (asked.status, relayed.status, await state(bot, card)) == (503, 503, "pending")


async def test_an_excluded_group_that_slack_no_longer_knows_frees_nobody(slack, bots):
    bot = await bots.start(people_cache_s=0.001)
    card = await submit(slack, bot, approvers=["UALICE", "UBOB"], exclude=["@sre"])
    del slack.groups["SSRE"]
    await answer(slack, bot, "UBOB", card, "yes")
    assert await state(bot, card) == "pending"


async def test_someone_who_has_left_the_group_no_longer_approves(slack, bots):
    bot = await bots.start(people_cache_s=0.001)
    card = await submit(slack, bot, approvers=["@sre"])
    slack.groups["SSRE"].members.remove("UBOB")
    await answer(slack, bot, "UBOB", card, "yes")
    assert await state(bot, card) == "pending"


async def test_many_requests_and_answers_cost_one_look_up_of_their_group(slack, bot):
    await rule(slack, "approvers @sre")
    for _ in range(5):
        await answer(slack, bot, "UBOB", await submit(slack, bot), "yes")
    assert (len(await events(bot, "approved")), len(calls(slack, "usergroups.users.list"))) == (5, 1)


async def test_an_escalation_lets_in_neither_the_author_nor_the_excluded(slack, bot):
    await rule(slack, "self-approval off", "escalate 1m @sre")
    with moving_clock() as clock:
        card = await submit(slack, bot, requester="UBOB", exclude=["UCAROL"])
        clock.tick(61)
        await said(slack, "may now answer too")
        for user in ("UBOB", "UCAROL", "UDAVE"):
            await answer(slack, bot, user, card, "yes")
    assert (await row(bot, card)).by == "UDAVE"


@pytest.mark.parametrize(
    ("after_s", "says", "ends"),
    [(5, "yes", "pending"), (605, "yes", "approved"), (5, "white_check_mark", "pending"), (605, "x", "denied")],
)
async def test_an_escalatees_answer_is_judged_by_when_it_was_given(slack, bot, bots, after_s, says, ends):
    await rule(slack, "escalate 10m @dave")
    with moving_clock() as clock:
        card = await submit(slack, bot)
        await quiet(slack, bot)
        await bots.stop(bot)
        clock.tick(after_s)
        slack.retry_delays = ()
        await (reply(slack, "UDAVE", card, says) if says == "yes" else slack.react("UDAVE", card, says))
        clock.tick(700 - after_s)
        bot = await bots.start()
        await quiet(slack, bot)
        assert await state(bot, card) == ends
    assert any("until it is escalated" in text for text in remarks(slack)) == (ends == "pending")


@pytest.fixture
def steered(slack, bots):
    """Bob starts a turn, and Carol tells it what to drop."""

    async def steered(how, *rules):
        async def drop(name: str) -> None:
            pass

        async def agent(turn):
            if how == "question":
                name = (await turn.question("Which table?")).answer
            else:
                while not (told := turn.take_messages()):
                    await asyncio.sleep(0.01)
                name = told[0].text
            try:
                await (turn.queue if how == "queue" else turn.ask)("drop", {"name": name})
            except Refused as error:
                return str(error)

        bot = await bots.start(agent)
        bot.action(drop)
        await rule(slack, *rules)
        root = await slack.say("UBOB", "COPS", "<@UBOT> have a look")
        await slack.until(lambda: bot.service.runner.has_turn("COPS", root.ts))
        if how == "question":
            await next_card(slack)
        await reply(slack, "UCAROL", root, "orders")
        return bot

    return steered


@pytest.mark.parametrize("how", ["ask", "queue", "question"])
async def test_with_self_approval_off_whoever_steered_a_turn_cannot_approve_what_it_asks(slack, steered, how):
    bot = await steered(how, "approvers @sre @alice", "self-approval off")
    card = await next_card(slack, how == "question")
    assert "<@UCAROL>, who may deny this but not approve it" in card.text_content
    await slack.click("UCAROL", card, "Approve")
    await said(slack, "a turn that you steered")
    assert await state(bot, card) == "pending"
    await slack.click("UALICE", card, "Approve")
    await closed(slack, card, "approved by <@UALICE>")


async def test_they_may_deny_it_without_being_an_approver(slack, steered):
    await steered("ask", "self-approval off")
    await slack.click("UCAROL", card := await next_card(slack), "Deny")
    await closed(slack, card, "denied by <@UCAROL>")


async def test_with_self_approval_on_steering_bars_nobody(slack, steered):
    await steered("ask", "approvers @sre")
    await slack.click("UCAROL", card := await next_card(slack), "Approve")
    await closed(slack, card, "approved by <@UCAROL>")


async def test_a_turn_that_every_approver_has_steered_is_told_why_it_cannot_ask(slack, steered):
    await steered("ask", "approvers @bob @carol", "self-approval off")
    await said(slack, "too few approvers have not steered this turn")
