"""Who is a person, and when two ids are one."""

import pytest

from sayso.gate.asking import make_ask
from sayso.gate.clock import now
from sayso.gate.errors import Refused
from sayso.gate.request import Vote
from tests.slack.scenes import answer, row, state, submit
from tests.support import next_card, quiet, remarks, said
from tests.team.support import at_rest, open_home, rule

either_way = pytest.mark.parametrize(("named", "acting"), [("UBOB", "WBOB"), ("WBOB", "UBOB")])


@pytest.fixture
def grid(slack):
    slack.join_organisation("UBOB", "WBOB")


@pytest.mark.parametrize("listed", [True, False])
async def test_slacks_own_notices_start_no_turn_and_get_no_reply(slack, agent_bot, agent, listed):
    slack.add_user("USLACK", "Slack")
    dm = slack.dm("USLACK")
    if not listed:
        del slack.users["USLACK"]
    await slack.say("USLACK", dm, "You were added to #ops")
    await quiet(slack, agent_bot)
    assert (agent.heard, remarks(slack)) == ([], [])


async def test_someone_who_has_authorised_the_app_is_a_person(slack, bots):
    slack.users["UBOB"]["is_app_user"] = True
    bot = await bots.start()
    card = await submit(slack, bot, approvers=["@sre"])
    await answer(slack, bot, "UBOB", card, "yes")
    assert await state(bot, card) == "approved"


@either_way
@pytest.mark.parametrize("bar", ["exclude", "excluded group", "requester", "steering"])
@pytest.mark.parametrize("exchange", [True, False])
async def test_a_second_id_gets_round_no_bar(slack, grid, bot, bots, named, acting, bar, exchange):
    if not exchange:
        slack.fail("migration.exchange", "missing_scope", times=None)
    slack.add_group("SOUT", "out", [named])
    await rule(slack, "self-approval off")
    options = {"approvers": [acting, "UCAROL"], "requester": named if bar == "requester" else "UDAVE"}
    options["exclude"] = {"exclude": [named], "excluded group": ["SOUT"]}.get(bar, [])
    ask = make_ask({"channel": "COPS", **options}, tool="deploy")
    await bot.gate.file(ask, steered_by=(named,) if bar == "steering" else ())
    card = await next_card(slack)
    await answer(slack, bot, acting, card, "yes")
    assert (await state(bot, card), "does not count" in remarks(slack)[0]) == ("pending", True)


@either_way
async def test_an_approver_a_member_and_an_admin_count_under_either_id(slack, grid, bots, named, acting):
    slack.add_group("SIN", "in", [named])
    bot = await bots.start(env={"SAYSO_ADMINS": named})
    cards = [await submit(slack, bot, approvers=each) for each in (None, [named], ["SIN"])]
    assert "is now" in await slack.command(acting, "COPS", f"set approvers {named}")
    cards.append(await submit(slack, bot, approvers=[acting]))
    for card in cards:
        await answer(slack, bot, acting, card, "yes")
    assert [await state(bot, card) for card in cards] == ["approved"] * 4


@either_way
async def test_two_ids_are_one_vote_which_either_can_take_back(slack, grid, bot, named, acting):
    card = await submit(slack, bot, approvers=["UBOB", "WBOB", "UCAROL"], quorum=2)
    await slack.react(named, card, "white_check_mark")
    await slack.click(acting, card, "Approve")
    await quiet(slack, bot)
    assert [vote.by for vote in (await row(bot, card)).votes] == [named]
    await slack.unreact(acting, card, "white_check_mark")
    await quiet(slack, bot)
    assert (await row(bot, card)).votes == ()


@pytest.mark.parametrize(
    "options",
    [{"approvers": ["UBOB", "WBOB"], "quorum": 2}, {"exclude": ["WBOB"]}, {"requester": "WBOB"}],
)
async def test_a_request_that_needs_someone_twice_is_refused(slack, grid, bot, options):
    await rule(slack, "self-approval off")
    with pytest.raises(Refused):
        await submit(slack, bot, **{"approvers": ["UBOB"], "requester": "UDAVE", **options})


@pytest.mark.parametrize(("voters", "requester"), [(["UBOB", "WBOB"], "UALICE"), (["WBOB", "UDAVE"], "UBOB")])
async def test_a_stored_vote_that_got_in_under_a_second_id_does_not_count(slack, grid, bot, voters, requester):
    await rule(slack, "self-approval off")
    card = await submit(slack, bot, approvers=["@sre", "UALICE"], quorum=3, requester=requester)

    def as_an_older_version_did(draft):
        for by in voters:
            draft.cast("voted", Vote(by, "yes", now(), "relay"))

    await bot.gate._ledger.change((await row(bot, card)).id, as_an_older_version_did)
    await answer(slack, bot, "UCAROL", card, "yes")
    assert (await state(bot, card), len((await row(bot, card)).votes)) == ("pending", 2)


@either_way
async def test_whoever_started_a_turn_can_stop_it_under_either_id(slack, grid, agent_bot, agent, named, acting):
    message = await slack.say(named, "COPS", "<@UBOT> work")
    await slack.until(lambda: agent.heard)
    await slack.say(acting, "COPS", "stop", thread=message.ts)
    await said(slack, "Stopped")


@either_way
async def test_both_ids_share_one_home(slack, grid, bot, named, acting):
    await submit(slack, bot, requester=named, summary="Mine")
    voted = await submit(slack, bot, approvers=["@sre"], quorum=2, summary="Voted")
    await answer(slack, bot, named, voted, "yes")
    view = await open_home(slack, bot, acting)
    assert (view.buttons, "Mine" in view.text_content, "Voted" in view.text_content) == ([], True, True)
    await submit(slack, bot, approvers=[named])
    await slack.until(lambda: "Approve" in slack.home(acting).buttons)
    await slack.click(named, slack.home(named), "Approve")
    await at_rest(slack, bot)
    assert slack.home(acting).buttons == ["Approved"]


async def test_a_sibling_workspaces_member_is_a_colleague_but_no_admin(slack, grid, bot):
    slack.add_user("USIB", "Sibling", team_id="TSIBLING", is_admin=True)
    slack.join_organisation("USIB")
    slack.users["UEXTERN"]["enterprise_user"] = {"id": "UEXTERN", "enterprise_id": "EOTHER", "teams": ["TOTHER"]}
    for_admins, named = await submit(slack, bot), await submit(slack, bot, approvers=["USIB", "UEXTERN"])
    await answer(slack, bot, "UEXTERN", named, "yes")
    await said(slack, "other organisations")
    for card in (for_admins, named):
        await answer(slack, bot, "USIB", card, "yes")
    assert [await state(bot, for_admins), (await row(bot, named)).by] == ["pending", "USIB"]
    assert not (await bot.gate.directory.person("USIB")).admin
