"""Members and channels are listed in the background, and what is stored of them decides nothing."""

import pytest

from sayso.bot.slack.manifest import manifest
from sayso.gate.errors import Refused, SetupError, Unavailable
from sayso.gate.policy.people import ADMINS
from sayso.sandbox import Sandbox
from tests.slack.scenes import answer, calls, row, state, submit
from tests.support import Bots, moving_clock

LISTS = ("users.list", "conversations.list", "users.conversations")


def listings(slack):
    return [len(calls(slack, method)) for method in LISTS]


def show_as(slack, user, name):
    slack.users[user]["profile"]["display_name"] = name


def resolve(bot, name):
    return bot.gate.directory.resolve(name)


def channel_id(bot, name):
    return bot.service.channels.channel_id(name, bot.gate.directory)


async def listed(slack, bot):
    both = bot.service.workspace.members, bot.service.workspace.channels
    await slack.until(lambda: all(each.is_complete and not each.is_reading for each in both))
    return bot


async def part_listed(slack, bots, **options):
    """A bot that has stored the first page of members, and waits for the second."""
    first, second = slack.hold("users.list"), slack.hold("users.list")
    first.release()
    bot = await bots.start(listing_s=0.01, **options)
    await second.reached()
    return bot


@pytest.fixture
def large(slack):
    """Three pages of each list. The last member is an admin."""
    slack.populate(members=250, channels=250)
    slack.users["UM000250"]["is_admin"] = True


async def test_the_first_ask_among_50_000_gets_its_card_while_they_are_being_listed(database, stack):
    slack = await stack.enter_async_context(Sandbox(manifest=manifest(), limits=True))
    slack.populate(members=50_000, channels=5_000)
    slack.add_channel("CLAST", "last")
    slack.users["UM050000"]["is_admin"] = True
    slack.limits.use_up("conversations.list")
    bot = await Bots(slack, database, "socket", stack).start()
    card = await submit(slack, bot, channel="#last")
    await answer(slack, bot, "UM049999", card, "yes")
    await answer(slack, bot, "UM050000", card, "yes")
    assert (card.channel, card.notified, (await row(bot, card)).by) == ("CLAST", {"UALICE"}, "UM050000")
    assert not bot.service.workspace.members.is_complete
    assert not bot.service.workspace.channels.is_complete


async def test_a_quorum_of_admins_is_refused_only_once_they_are_all_listed(slack, large, bots):
    bot = await part_listed(slack, bots)
    card = await submit(slack, bot, quorum=3)
    assert "<@UALICE>, the admins" in card.text_content
    slack.heal()
    await listed(slack, bot)
    with pytest.raises(Refused, match="only 2 may approve"):
        await submit(slack, bot, quorum=3)
    assert (await row(bot, await submit(slack, bot))).terms.approvers == ("UALICE", "UM000250")


async def test_an_old_list_of_admins_neither_lets_in_nor_keeps_out(slack, large, bots):
    with moving_clock() as clock:
        bot = await listed(slack, await bots.start(people_cache_s=0.001))
        slack.users["UALICE"].update(is_admin=False, is_owner=False)
        slack.users["UBOB"]["is_admin"] = True
        clock.tick(400)
        card = await submit(slack, bot)
        await answer(slack, bot, "UALICE", card, "yes")
        await answer(slack, bot, "UBOB", card, "yes")
    assert ((await row(bot, card)).by, listings(slack)) == ("UBOB", [3, 3, 0])
    assert not await bot.gate.directory.members(ADMINS)  # which says who may stop a turn


@pytest.mark.parametrize(("expired", "pages"), [(False, 2), (True, 4)])
async def test_a_restart_goes_on_from_the_last_page_or_starts_again_if_that_has_expired(
    slack, large, bots, expired, pages
):
    await bots.stop(await part_listed(slack, bots))
    slack.heal()
    slack.fail("users.list", "invalid_cursor", times=int(expired))
    bot = await listed(slack, await bots.start())
    assert len(calls(slack, "users.list")) == 2 + pages
    assert [await resolve(bot, name) for name in ("@Member 1", "@member 250")] == ["UM000001", "UM000250"]


async def test_a_list_is_read_again_only_when_it_is_old_and_drops_those_who_have_gone(slack, large, bots):
    with moving_clock() as clock:
        await bots.stop(await listed(slack, await bots.start()))
        bot = await bots.start()
        assert (await resolve(bot, "@bob"), await channel_id(bot, "#channel-250")) == ("UBOB", "CC000250")
        assert listings(slack) == [3, 3, 0]
        del slack.users["UM000250"]
        clock.tick(1000)
        hold = slack.hold("users.list")
        assert (await submit(slack, bot)).notified == {"UALICE", "UM000250"}
        await hold.reached()
        hold.release()
        await listed(slack, bot)
        assert ((await submit(slack, bot)).notified, listings(slack)) == ({"UALICE"}, [6, 3, 0])


async def test_until_everyone_is_listed_only_a_name_that_must_be_unique_is_taken(slack, large, bots):
    bot = await part_listed(slack, bots)
    names = ("@member.1", "@sre", "member.250@example.com", "UM000250")
    assert [await resolve(bot, name) for name in names] == ["UM000001", "SSRE", "UM000250", "UM000250"]
    for name in ("@Member 1", "@member.250"):
        with pytest.raises(Refused, match=r"still listing.*id or email"):
            await resolve(bot, name)


async def test_a_list_that_slack_refuses_stops_no_ask_and_is_tried_again(slack, bots):
    slack.fail("users.list", "missing_scope", times=None)
    bot = await bots.start()
    card = await submit(slack, bot)
    await answer(slack, bot, "UALICE", card, "yes")
    assert await state(bot, card) == "approved"
    with pytest.raises(Unavailable, match="missing_scope"):
        await resolve(bot, "@bob")
    slack.heal()
    assert await resolve(bot, "@bob") == "UBOB"


async def test_a_workspace_that_is_moving_into_an_organisation_is_waited_for(slack, bot):
    slack.fail("users.info", "org_login_required")
    assert await resolve(bot, "UBOB") == "UBOB"


async def test_a_name_is_what_slack_shows_or_the_accounts_own(slack, bots):
    show_as(slack, "UBOB", "Bobby  É")
    slack.add_user("UERIN", "Erin Ek")
    show_as(slack, "UERIN", "")
    show_as(slack, "UDAVE", "nul\0 and half \ud83d")
    slack.users["UCAROL"]["real_name"] = "Carol Hidden"
    bot = await bots.start()
    names = ("@bobby é", "@bob", "@Erin Ek", "erin.ek", "@dave")
    assert [await resolve(bot, name) for name in names] == ["UBOB", "UBOB", "UERIN", "UERIN", "UDAVE"]
    with pytest.raises(Refused, match="knows no person"):
        await resolve(bot, "@Carol Hidden")


@pytest.mark.parametrize(
    ("name", "candidates"),
    [
        ("Caz", r"UBOB \(Bob\), UCAROL \(Carol\)"),
        ("carol", "UBOB.*UCAROL"),
        ("left", "UBOB.*UGONE"),
    ],
)
async def test_a_name_that_someone_else_has_taken_is_refused(slack, bots, name, candidates):
    slack.users["UGONE"]["name"] = "left"
    show_as(slack, "UCAROL", "Caz")
    show_as(slack, "UBOB", name)
    with pytest.raises(Refused, match=f"could be any of {candidates}"):
        await submit(slack, await bots.start(), approvers=[f"@{name}"])


async def test_a_common_name_costs_few_look_ups(slack, large, bots):
    for number in range(1, 200):
        show_as(slack, f"UM{number:06}", "Alex")
    with pytest.raises(Refused, match="and perhaps others"):
        await resolve(await listed(slack, await bots.start()), "@alex")
    assert len(calls(slack, "users.info")) == 6


async def test_those_who_could_not_approve_do_not_spoil_a_members_name(slack, bots):
    for user in ("UGUEST", "UGONE", "UEXTERN", "UOTHERBOT", "UCAROL"):
        show_as(slack, user, "Caz")
    assert await resolve(await bots.start(), "@caz") == "UCAROL"


async def test_a_rename_that_sayso_did_not_hear_of_misdirects_nothing(slack, large, bots):
    show_as(slack, "UBOB", "Oncall")
    bot = await listed(slack, await bots.start())
    show_as(slack, "UBOB", "Bob")
    slack.channels["COPS"].name = "old-ops"
    slack.add_channel("CNEW", "ops")
    with pytest.raises(Refused, match="knows no person"):
        await resolve(bot, "@oncall")
    assert [await channel_id(bot, name) for name in ("#ops", "#old-ops")] == ["CNEW", "COPS"]


async def test_sayso_admins_waits_for_an_account_name_and_takes_no_display_name(slack, large, bots):
    show_as(slack, "UBOB", "member.250")
    show_as(slack, "UCAROL", "Boss")
    bot = await bots.start(env={"SAYSO_ADMINS": "@member.250"}, listing_s=0)
    assert (await bot.gate.directory.admins()).ids == {"UM000250"}
    await bots.stop(bot)
    with pytest.raises(SetupError, match="Display names do not count"):
        await bots.start(env={"SAYSO_ADMINS": "@boss"})


async def test_a_misspelt_channel_starts_few_listings_and_a_new_invitation_is_found(slack, large, bots):
    bot = await listed(slack, await bots.start())
    slack.add_channel("GFIRST", "first", private=True)
    assert await channel_id(bot, "#first") == "GFIRST"  # with no event
    for _ in range(20):
        with pytest.raises(Refused, match="Slack shows no channel #opps"):
            await channel_id(bot, "#opps")
        assert await channel_id(bot, "#ops") == "COPS"
    assert (listings(slack), len(calls(slack, "conversations.info"))) == ([3, 3, 5], 2)
    slack.add_channel("GSECOND", "second", private=True)
    await slack.emit({"type": "member_joined_channel", "user": "UBOT", "channel": "GSECOND"})
    assert await channel_id(bot, "#second") == "GSECOND"


async def test_a_channel_that_is_not_listed_yet_is_not_called_missing(slack, bots):
    slack.add_channel("CFAR", "far", member=False)
    slack.hold("conversations.list")
    bot = await bots.start(listing_s=0.5)
    with pytest.raises(Refused, match=r"still listing.*invite @sayso"):
        await channel_id(bot, "#far")


async def test_events_keep_the_names_up_to_date_with_no_listing(slack, large, bots):
    bot = await listed(slack, await bots.start())
    assert (await channel_id(bot, "#channel-1"), await resolve(bot, "@bob")) == ("CC000001", "UBOB")
    show_as(slack, "UBOB", "Bobby")
    slack.channels["CC000001"].name = "renamed"
    slack.add_channel("CNEW", "channel-1", member=False)
    for event in (
        {"type": "user_change", "user": slack.users["UBOB"]},
        {"type": "user_change", "user": slack.users["UEXTERN"]},
        {"type": "team_join", "user": slack.add_user("UERIN", "Erin", is_admin=True)},
        {"type": "channel_rename", "channel": {"id": "CC000001", "name": "renamed"}},
        {"type": "channel_created", "channel": {"id": "CNEW", "name": "channel-1"}},
        {"type": "channel_deleted", "channel": "CC000002"},
    ):
        await slack.emit(event)
    assert [await channel_id(bot, name) for name in ("#renamed", "#channel-1")] == ["CC000001", "CNEW"]
    assert (await resolve(bot, "@bobby"), "UERIN" in (await submit(slack, bot)).notified) == ("UBOB", True)
    assert (await bot.service.store.directory.with_ids(["UEXTERN", "CC000002"]), listings(slack)) == ([], [3, 3, 0])


async def test_a_page_that_was_on_its_way_does_not_undo_an_event(slack, large, bots):
    bot = await part_listed(slack, bots)
    slack.users["UM000150"]["is_admin"] = True
    await slack.emit({"type": "user_change", "user": slack.users["UM000150"]})
    slack.users["UM000150"]["is_admin"] = False  # the held page shares this dict
    slack.heal()
    assert "UM000150" in (await (await listed(slack, bot)).gate.directory.admins()).ids


async def test_a_member_whose_other_id_cannot_be_known_yet_is_not_taken_to_have_none(slack, large, bots):
    slack.join_organisation("UM000250", "WLAST")
    slack.fail("migration.exchange", "missing_scope", times=None)
    bot = await part_listed(slack, bots)
    with pytest.raises(Unavailable, match="yet to list"):
        await bot.gate.directory.person("WLAST")
    slack.heal()
    slack.fail("migration.exchange", "missing_scope", times=None)
    assert (await (await listed(slack, bot)).gate.directory.person("WLAST")).other_ids == ("UM000250",)


async def test_a_display_name_takes_no_groups_place(slack, bots):
    show_as(slack, "UBOB", "S0123ABCD")
    show_as(slack, "UCAROL", "SRE")
    show_as(slack, "UDAVE", "SOLD")
    bot = await bots.start()
    assert await resolve(bot, "@sre") == "SSRE"
    for name in ("S0123ABCD", "@s0123abcd", "<!subteam^S0123ABCD>", "<!subteam^SOLD|@old>"):
        with pytest.raises(Refused, match="knows no person"):
            await resolve(bot, name)


async def test_a_display_name_is_not_taken_for_someone_who_joined_during_downtime(slack, large, bots):
    show_as(slack, "UCAROL", "Erin")
    await bots.stop(await listed(slack, await bots.start()))
    slack.add_user("UERIN", "Erin")
    hold = slack.hold("users.list")
    bot = await bots.start(listing_s=0.01)
    with pytest.raises(Refused, match="still listing"):
        await submit(slack, bot, exclude=["@erin"])
    hold.release()
    with pytest.raises(Refused, match=r"could be any of UCAROL.*UERIN"):
        await submit(slack, await listed(slack, bot), exclude=["@erin"])


async def test_a_short_list_is_read_again_before_a_display_name_counts(slack, bots):
    show_as(slack, "UCAROL", "Erin")
    bot = await listed(slack, await bots.start())
    slack.add_user("UERIN", "Erin")
    with pytest.raises(Refused, match=r"could be any of UCAROL.*UERIN"):
        await resolve(bot, "@erin")


async def test_sayso_admins_finds_someone_who_joined_during_downtime(slack, large, bots):
    await bots.stop(await listed(slack, await bots.start()))
    slack.add_user("UERIN", "Erin")
    bot = await bots.start(env={"SAYSO_ADMINS": "@erin"}, listing_s=0)
    assert (await bot.gate.directory.admins()).ids == {"UERIN"}


async def test_an_old_list_of_admins_refuses_no_quorum(slack, large, bots):
    with moving_clock() as clock:
        bot = await listed(slack, await bots.start())
        slack.users["UBOB"]["is_admin"] = True
        clock.tick(600)
        assert await state(bot, await submit(slack, bot, quorum=3)) == "pending"


async def test_a_429_does_not_hide_a_channel_that_the_bot_is_in(slack, bots):
    slack.hold("conversations.list")
    slack.fail("users.conversations", retry_after=1)
    assert await channel_id(await bots.start(listing_s=0.01, lookup_s=10), "#ops") == "COPS"


async def test_a_new_channel_in_capitals_is_not_taken_for_an_id(slack, large, bots):
    bot = await listed(slack, await bots.start())
    slack.add_channel("GNEW", "devops", private=True)
    assert await channel_id(bot, "#DEVOPS") == "GNEW"
