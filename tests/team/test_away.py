"""`/sayso away`."""

import re

from tests.slack.scenes import answer, calls, state, submit
from tests.support import cards, moving_clock, quiet, said
from tests.team.support import events, rule


def notified(text):
    return re.findall(r"<(?:@|!subteam\^)(\w+)>", text)


async def away(slack, user, words):
    return await slack.command(user, "COPS", f"away {words}")


async def test_a_stand_in_is_notified_only_where_they_may_already_answer(slack, bot):
    assert "You are away until" in await away(slack, "UBOB", "3d <@UCAROL|carol>")
    for options, expected in [
        ({"approvers": ["UBOB", "UCAROL"]}, ["UCAROL"]),
        ({"approvers": ["@sre"]}, ["UCAROL", "SSRE"]),
        ({"approvers": ["UBOB", "UCAROL"], "quorum": 2}, ["UCAROL", "UBOB"]),
        ({"approvers": ["@sre"], "exclude": ["UCAROL"]}, ["SSRE"]),
        ({"approvers": ["@sre"], "exclude": ["UBOB"]}, ["SSRE"]),
        ({"approvers": ["UBOB"]}, ["UBOB"]),
    ]:
        card = await submit(slack, bot, **options)
        assert card.notified == set(expected)
    await answer(slack, bot, "UCAROL", card, "yes")
    assert await state(bot, card) == "pending"
    assert "<@UCAROL> for <@UBOB>" in cards(slack)[0].text_content
    await answer(slack, bot, "UBOB", cards(slack)[0], "yes")
    assert await state(bot, cards(slack)[0]) == "approved"


async def test_it_covers_admins_copies_chains_and_loops(slack, bots):
    bot = await bots.start(env={"SAYSO_ADMINS": "UALICE,UBOB,UCAROL"})
    await away(slack, "UBOB", "1d @carol")
    assert "for now <@UCAROL> stands in" in await away(slack, "UALICE", "1d @bob")
    assert notified((await submit(slack, bot)).text) == ["UCAROL"]
    await submit(slack, bot, channel="UDAVE")
    await quiet(slack, bot)
    assert [each.channel for each in cards(slack)] == ["COPS", slack.dm("UDAVE"), slack.dm("UCAROL")]
    assert "nobody present" in await away(slack, "UCAROL", "1d @alice")
    assert notified((await submit(slack, bot)).text) == ["UALICE", "UBOB", "UCAROL"]


async def test_someone_who_is_away_gets_a_copy_if_too_few_of_their_group_may_approve(slack, bot):
    slack.groups["SSRE"].members[:] = ["UALICE", "UBOB", "UCAROL", "UDAVE"]
    await rule(slack, "self-approval off")
    await away(slack, "UALICE", "3d @carol")
    for exclude, copies in ([], 0), (["UDAVE"], 1):
        await submit(slack, bot, channel="UBOB", requester="UBOB", approvers=["SSRE"], exclude=exclude, quorum=2)
        await quiet(slack, bot)
        assert len(slack.messages(slack.dm("UALICE"))) == copies


async def test_reminders_and_escalations_follow_an_absence_that_began_later(slack, bot):
    await rule(slack, "approvers @bob @carol", "remind 1s", "escalate 1s @dave")
    await submit(slack, bot)
    assert "Of those, <@UCAROL> may answer 1." in await away(slack, "UBOB", "3d @carol")
    await away(slack, "UDAVE", "3d @carol")
    assert notified(await said(slack, ":bell:")) == notified(await said(slack, ":rotating_light:")) == ["UCAROL"]


async def test_a_copy_gets_no_reminder_if_the_people_at_the_card_can_do_without_its_reader(slack, bot):
    slack.add_channel("CSECRET", "secret", private=True, people=["UCAROL", "UDAVE"])
    await rule(slack, "remind 5m")
    with moving_clock() as clock:
        await submit(slack, bot, channel="CSECRET", approvers=["UALICE", "UCAROL", "UDAVE"], quorum=2)
        await quiet(slack, bot)
        await away(slack, "UALICE", "3d @carol")
        clock.tick(301)
        await said(slack, ":bell:")
        await quiet(slack, bot)
    assert [each.channel for each in slack.all_messages() if ":bell:" in each.text] == ["CSECRET"]


async def test_it_survives_a_restart_is_audited_and_ends(slack, bot, bots):
    async def first_notified():
        return notified((await submit(slack, bot, approvers=["UBOB", "UCAROL"])).text)[0]

    with moving_clock() as clock:
        await away(slack, "UBOB", "1h @carol")
        await bots.stop(bot)
        bot = await bots.start()
        assert (await first_notified(), "<@UCAROL> is notified" in await away(slack, "UBOB", "")) == ("UCAROL", True)
        clock.tick(3601)
        assert await first_notified() == "UBOB"
        for ending in ("away off", "Back"):
            await away(slack, "UBOB", "1h @carol")
            assert "Welcome back" in await slack.command("UBOB", "COPS", ending)
            assert await first_notified() == "UBOB"
    audited = [(each.by, each.detail[:5]) for each in await events(bot, "away")]
    assert audited == [("UBOB", word) for word in ("Until", "Until", "Back.", "Until", "Back.")]


async def test_what_people_type(slack, bot):
    for words in ("3d @carol", "@carol 3 days", "for 72 Hours to <@UCAROL>", "carol for 3d.", "`2d 24h @Carol`"):
        reply = await away(slack, "UBOB", words)
        assert "Warning: no rule makes <@UCAROL> an approver" in reply
    assert len({each.detail[:16] for each in await events(bot, "away")}) == 1
    assert "Warning" not in await away(slack, "UBOB", "3d @alice")
    for user, words, why in [
        ("UBOB", "3d", "who stands in"),
        ("UBOB", "@carol", "for how long"),
        ("UBOB", "3 @carol", "not a length of time"),
        ("UBOB", "400d @carol", "out of range"),
        ("UBOB", "3d @carol @dave", "just one person"),
        ("UBOB", "3d @bob", "yourself"),
        ("UBOB", "3d <!subteam^SSRE|@sre>", "not a group"),
        ("UBOB", "3d <!here>", "not a group"),
        ("UBOB", "3d <@UGUEST>", "cannot stand in"),
        ("UBOB", "3d <@UBOT>", "cannot stand in"),
        ("UBOB", "3d @nobody", "knows no person"),
        ("UGUEST", "3d @carol", "I can't act on that"),
        ("UDAVE", "off", "You are not away"),
    ]:
        assert why in await away(slack, user, words)
    assert len(await events(bot, "away")) == 6


async def test_an_absence_holds_under_either_id_and_costs_other_requests_no_look_up(slack, bots):
    slack.join_organisation("UBOB", "WBOB")
    bot = await bots.start(people_cache_s=0.001)
    await away(slack, "WBOB", "1d @carol")
    assert (await submit(slack, bot, approvers=["UBOB", "UCAROL"])).notified == {"UCAROL"}
    before = len(calls(slack, "users.info"))
    await submit(slack, bot, approvers=["UDAVE"])
    assert {call.params["user"] for call in calls(slack, "users.info")[before:]} == {"UDAVE"}
    assert "Welcome back" in await away(slack, "UBOB", "off")
