"""Approvers who cannot see a card's conversation get a copy of it."""

import pytest

from sayso.gate.asking import make_ask
from tests.slack.scenes import NOTHING_LEFT, Agent, answer, calls, links_of, outcome, parked_turn, row, state, submit
from tests.support import cards, closed, code, moving_clock, quiet, remarks, said
from tests.team.support import rule


def copies(slack, user):
    return [each for each in cards(slack) if each.channel == slack.dm(user)]


async def copy_for(slack, bot, user, number=0):
    await slack.until(lambda: copies(slack, user)[number:])
    await quiet(slack, bot)
    return copies(slack, user)[number]


def under(slack, card):
    return [each.text_content for each in slack.messages(card.channel, card.ts) if each.user == "UBOT"][1:]


async def asked_in_a_dm(slack, bot, **options):
    """Gives the card in Bob's DM, once the copies are out."""
    card = await submit(slack, bot, channel="UBOB", requester="UBOB", **options)
    await quiet(slack, bot)
    return card


@pytest.mark.parametrize("how", ["button", "in its thread", "in the DM", "reaction"])
async def test_an_approver_reads_and_approves_what_was_asked_in_a_dm(slack, bots, how):
    bot = await bots.start(agent := Agent())
    await slack.say("UBOB", slack.dm("UBOB"), "my salary is private")
    await said(slack, "Fresh turn")
    card = await parked_turn(slack, channel=slack.dm("UBOB"))
    copy = await copy_for(slack, bot, "UALICE")
    assert (code(copy), copy.text.endswith("<@UALICE>"), 'name: "orders"' in copy.text_content) == (code(card), 1, 1)
    assert "I am asking <@UALICE> by direct message" in card.text_content
    assert (slack.messages(copy.channel), links_of(copy.blocks)) == ([copy], [])
    if how == "button":
        await slack.click("UALICE", copy, "Approve")
    elif how == "reaction":
        await slack.react("UALICE", copy, "white_check_mark")
    else:
        await slack.say("UALICE", copy.channel, "yes", thread=copy.ts if how == "in its thread" else None)
    await said(slack, "Dropped.")
    for each in (card, copy):
        await closed(slack, each, "approved by <@UALICE>")
    await quiet(slack, bot)
    assert (agent.ran, len(cards(slack)), bot.gate.statistics()) == (["orders"], 2, NOTHING_LEFT)
    assert "salary" not in str([each.blocks for each in slack.messages(copy.channel)])
    await answer(slack, bot, "UALICE", copy, "no")
    assert "start" in under(slack, copy)[0] or "ran" in under(slack, copy)[0]


async def test_only_those_who_may_answer_and_cannot_see_it_get_a_copy(slack, bot):
    slack.add_channel("CSECRET", "secret", private=True, people=["UCAROL"])
    slack.groups["SSRE"].members.append("UGUEST")
    for channel in ("COPS", "CSECRET"):
        await submit(slack, bot, channel=channel, approvers=["@sre", "UALICE"], exclude=["UDAVE"])
    await quiet(slack, bot)
    assert {each.channel for each in cards(slack)} == {"COPS", "CSECRET", slack.dm("UALICE"), slack.dm("UBOB")}
    assert len(cards(slack)) == 4


async def test_every_copy_follows_votes_holds_and_the_close(slack, bot):
    card = await asked_in_a_dm(slack, bot, approvers=["UALICE", "UCAROL", "UDAVE"], quorum=2)
    [alices], [carols], [daves] = (copies(slack, user) for user in ("UALICE", "UCAROL", "UDAVE"))
    await answer(slack, bot, "UALICE", alices, "yes")
    await answer(slack, bot, "UBOB", card, "hold off")
    await answer(slack, bot, "UDAVE", daves, "wait, that is the wrong table")
    await slack.click("UCAROL", carols, "Approve")
    await quiet(slack, bot)
    assert ("1 of 2" in carols.text_content, "<@UDAVE> objected" in under(slack, carols)[0]) == (True, True)
    for message in slack.all_messages():
        reader = slack.channels[message.channel].user
        assert all(slack.follow(reader, url) for url in links_of(message.blocks))
    await answer(slack, bot, "UDAVE", daves, "no, wrong table")
    assert all(not each.buttons and "wrong table" in each.text_content for each in (card, alices, carols, daves))


@pytest.mark.parametrize("how", ["in its thread", "in the DM", "reaction"])
async def test_a_no_beside_a_copy_during_downtime_beats_a_yes_beside_another(slack, bot, bots, how):
    card = await asked_in_a_dm(slack, bot, approvers=["UALICE", "UCAROL"])
    [alices], [carols] = copies(slack, "UALICE"), copies(slack, "UCAROL")
    id = (await row(bot, card)).id
    await bots.stop(bot)
    await slack.say("UALICE", alices.channel, "yes", thread=alices.ts, deliver=False)
    if how == "reaction":
        await slack.react("UCAROL", carols, "x", deliver=False)
    else:
        await slack.say("UCAROL", carols.channel, "no", thread=carols.ts if "thread" in how else None, deliver=False)
    bot = await bots.start()
    assert not await outcome(bot.gate.wait(id))
    await quiet(slack, bot)
    assert (len(cards(slack)), any(each.buttons for each in cards(slack))) == (3, False)


async def test_a_restart_keeps_a_vote_and_a_hold_that_were_given_beside_other_cards(slack, bot, bots):
    card = await asked_in_a_dm(slack, bot, approvers=["UALICE", "UCAROL"], quorum=2)
    await slack.react("UALICE", copies(slack, "UALICE")[0], "white_check_mark")
    await slack.react("UBOB", card, "raised_hand")
    await quiet(slack, bot)
    await bots.stop(bot)
    await quiet(slack, bot := await bots.start())
    request = await row(bot, card)
    assert ([each.by for each in request.votes], request.objectors) == (["UALICE"], ("UBOB",))


async def test_a_no_or_a_stop_beside_a_copy_stops_an_approval_that_waits(slack, bot):
    for number, word in enumerate(["no", "stop"]):
        card = await asked_in_a_dm(slack, bot, approvers=["UALICE", "UCAROL"])
        await slack.click("UALICE", copies(slack, "UALICE")[number], "Approve")
        await quiet(slack, bot)
        await answer(slack, bot, "UCAROL", copies(slack, "UCAROL")[number], word)
        assert await state(bot, card) == "unused"


async def test_a_yes_that_may_be_meant_for_something_else_does_not_approve_a_copy(slack, bots):
    bot, dm = await bots.start(agent := Agent()), slack.dm("UALICE")
    with moving_clock() as clock:
        await bot.gate.cancel((await row(bot, await asked_in_a_dm(slack, bot))).id)
        clock.tick(20)
        await slack.say("UALICE", dm, "shall we?")
        await said(slack, "Fresh turn")
        card = await asked_in_a_dm(slack, bot)
        await answer(slack, bot, "UALICE", copies(slack, "UALICE")[0], "yes")
        await slack.until(lambda: "yes" in agent.heard)
        await slack.say("UALICE", dm, "yes")
        await said(slack, f"Do you mean *{code(card)}*")
        assert await state(bot, card) == "pending"
    await bot.gate.cancel((await row(bot, card)).id)
    asking = bots.spawn(bot.question("Which region?", channel="UBOB"))
    copy = await copy_for(slack, bot, "UALICE", 2)
    await slack.say("UALICE", dm, "count the orders")
    await slack.until(lambda: "count the orders" in agent.heard)
    await answer(slack, bot, "UALICE", copy, "Europe")
    assert (await outcome(asking)).answer == "Europe"


@pytest.mark.parametrize("restart", [False, True])
async def test_a_copy_whose_post_was_not_confirmed_is_not_posted_twice(slack, bot, bots, restart):
    first = slack.hold("chat.postMessage", after=True)
    request = await bot.gate.submit("deploy", channel="UBOB")
    await first.reached()
    second = slack.hold("chat.postMessage", after=True)
    first.release()
    await second.reached()
    if restart:
        with bot.limits.without_draining():
            await bots.stop(bot)
    await slack.say("UALICE", slack.dm("UALICE"), "no", thread=copies(slack, "UALICE")[0].ts, deliver=not restart)
    second.release()
    bot = await bots.start() if restart else bot
    await closed(slack, copies(slack, "UALICE")[0], "denied")
    await quiet(slack, bot)
    assert (len(copies(slack, "UALICE")), (await bot.gate.get(request.id)).by) == (1, "UALICE")


async def test_the_requester_is_told_of_a_copy_that_slack_refused(slack, bot):
    first = slack.hold("chat.postMessage", after=True)
    await bot.gate.submit("deploy", channel="UBOB")
    await first.reached()
    slack.fail("chat.postMessage", "messages_tab_disabled")
    first.release()
    await slack.until(lambda: "would not take my message to <@UALICE>" in cards(slack)[0].text_content)
    assert "I am asking" not in cards(slack)[0].text_content


async def test_reminders_and_escalations_reach_them(slack, bot):
    await rule(slack, "remind 1s", "escalate 1s @dave", "approvers @alice @carol", "quorum 2")
    await asked_in_a_dm(slack, bot)
    daves = await copy_for(slack, bot, "UDAVE")
    [reminder, escalation] = under(slack, copies(slack, "UCAROL")[0])
    assert reminder.startswith(":bell: <@UCAROL> *")
    assert "<@UDAVE> may now answer" in escalation
    await slack.click("UDAVE", daves, "Deny")
    await closed(slack, daves, "denied")


async def test_a_large_group_gets_a_bounded_number_of_copies(slack, bot):
    people = [slack.add_user(f"UMANY{number:02}", f"many{number}")["id"] for number in range(25)]
    slack.add_group("SMANY", "many", people)
    await asked_in_a_dm(slack, bot, approvers=["SMANY", "UDAVE"])
    assert (len(cards(slack)), len(copies(slack, "UDAVE")), remarks(slack)) == (21, 1, [])


async def test_a_public_channel_costs_one_look_up_and_no_post(slack, bot):
    before = len(calls(slack, "conversations.info"))
    for _ in range(3):
        await submit(slack, bot)
    await quiet(slack, bot)
    assert (len(calls(slack, "conversations.info")) - before, len(slack.writes)) == (1, 3)


async def test_a_grant_is_given_and_revoked_beside_a_copy(slack, bot):
    await asked_in_a_dm(slack, bot, thread="job")
    await answer(slack, bot, "UALICE", copy := copies(slack, "UALICE")[0], "yes for 30m")
    assert (len(bot.gate.granting()), "in its thread" in under(slack, copy)[0]) == (1, True)
    await answer(slack, bot, "UALICE", copy, "revoke")
    assert bot.gate.granting() == []


async def test_the_reader_of_a_copy_approves_only_the_latest_version_with_all_its_files(slack, bot):
    slack.hold_shares()
    options = {"approvers": ["UALICE", "UCAROL"], "editable": ["env"], "attachments": {"plan.txt": "13 resources"}}
    request = await bot.gate.submit("deploy", {"env": "prod", "script": "x" * 9000}, channel="UBOB", **options)
    [old] = await slack.until(lambda: copies(slack, "UCAROL"))
    await slack.say("UCAROL", old.channel, "yes", thread=old.ts)
    await said(slack, "before its files")
    assert "Approve" not in old.buttons
    slack.release_shares()
    await slack.until(lambda: "Approve" in old.buttons)
    stale = old.snapshot()
    await answer(slack, bot, "UALICE", await copy_for(slack, bot, "UALICE"), "edit env=staging")
    new = await copy_for(slack, bot, "UCAROL", 1)
    await slack.until(lambda: "Approve" in new.buttons)
    assert [slack.follow("UCAROL", url).content.strip() for url in links_of(new.blocks)] == ["x" * 9000, "13 resources"]
    await slack.click("UCAROL", stale, "Approve")
    await answer(slack, bot, "UCAROL", old, f"yes {request.code}")
    assert bot.gate.peek(request.id).status == "pending"
    await answer(slack, bot, "UCAROL", new, f"yes {code(new)}")
    assert (await outcome(bot.gate.wait(request.id))).changes == {"env": "staging"}
    await quiet(slack, bot)
    assert not any(each.buttons for each in cards(slack))
    for message in slack.all_messages():
        assert all(slack.follow(slack.channels[message.channel].user, url) for url in links_of(message.blocks))


@pytest.mark.parametrize("how", ["refused", "deleted"])
async def test_a_file_that_one_copy_lacks_keeps_only_its_reader_from_approving(slack, bot, how):
    if how == "refused":
        slack.fail("files.completeUploadExternal", "not_in_channel", channel=slack.dm("UALICE"))
    card = await asked_in_a_dm(slack, bot, approvers=["UALICE", "UCAROL"], attachments={"plan.txt": "13 resources"})
    [alices], [carols] = copies(slack, "UALICE"), copies(slack, "UCAROL")
    if how == "deleted":
        await slack.delete(alices.replies[0])
    await slack.until(lambda: "files to <@UALICE>" in card.text_content)
    await answer(slack, bot, "UALICE", alices, "yes")
    assert (alices.buttons, "on its way" in alices.text_content) == (["Deny"], False)
    assert "could not get its files to you" in under(slack, alices)[-1]
    await slack.click("UCAROL", carols, "Approve")
    await closed(slack, card, "approved by <@UCAROL>")


@pytest.mark.parametrize("file", ["refused", "late"])
async def test_a_yes_over_a_hold_on_an_approval_needs_the_files_too(slack, bot, file):
    dm, method = slack.dm("UCAROL"), "files.completeUploadExternal"
    slack.fail(method, "not_in_channel" if file == "refused" else "service_unavailable", channel=dm, times=None)
    card = await submit(slack, bot, channel="UBOB", approvers=["UBOB", "UCAROL"], attachments={"plan.txt": "13"})
    await slack.until(lambda: copies(slack, "UCAROL") and "Approve" in card.buttons)
    [carols], id = copies(slack, "UCAROL"), (await row(bot, card)).id
    await slack.click("UBOB", card, "Approve")
    await slack.say("UBOB", card.channel, "wait", thread=card.ts)
    await slack.until(lambda: bot.gate.peek(id).holds)
    assert [await bot.gate.decide(id, "yes", by="UCAROL") for _ in range(2)] == ["early", "early"]
    if file == "late":
        slack.heal()
        await slack.until(lambda: "Open the file" in carols.text_content)
        assert [await bot.gate.decide(id, "yes", by="UCAROL") for _ in range(2)] == ["held", "ok"]


async def test_copies_follow_an_edit_that_changes_who_is_asked(slack, bot):
    await rule(slack, "approvers @alice @carol", "approvers @alice @dave when args.env == 'eu'", "quorum 2")
    await asked_in_a_dm(slack, bot, editable=["env"])
    [alices], [carols] = copies(slack, "UALICE"), copies(slack, "UCAROL")
    await bot.gate.edit(bot.gate.pending()[0].id, {"env": "eu"}, by="UALICE", approve=True)
    await copy_for(slack, bot, "UDAVE")
    await answer(slack, bot, "UCAROL", carols, "yes")
    assert "not one of its approvers" in under(slack, carols)[-1]
    await answer(slack, bot, "UALICE", alices, "wait")  # it takes back her yes, so she now needs the new card
    assert "Approve" in (await copy_for(slack, bot, "UALICE", 1)).buttons
    [*_, card] = copies(slack, "UBOB")
    assert "I am asking <@UALICE>, <@UDAVE> by" in card.text_content


async def test_a_requester_who_voted_on_a_copy_is_still_told_there_how_it_ended(slack, bots):
    bot, dm = await bots.start(), slack.dm("UALICE")
    root = await slack.say("UALICE", dm, "hello")
    ask = make_ask({"channel": "UBOB", "requester": "UALICE"}, tool="deploy")
    request, _ = await bot.gate.file(ask, origin=(dm, root.ts))
    await slack.click("UALICE", await copy_for(slack, bot, "UALICE"), "Approve")
    await bot.gate.wait(request.id)
    await bot.gate.report(request.id, False, "The disk is full.")
    await quiet(slack, bot)
    assert "The disk is full." in slack.messages(dm, root.ts)[-1].text_content
