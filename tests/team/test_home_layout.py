"""The order of App Home, and its guard against an Approve that moves under the pointer."""

import pytest

from tests.slack.scenes import calls, row, state, submit
from tests.support import moving_clock
from tests.team.support import at_rest, events, open_home, rule


def places(view):
    """For each request that can be approved, the kind and the number of lines of every block above its button."""
    found, above = {}, []
    for block in view.blocks:
        if block["type"] == "actions" and block["elements"][0]["action_id"] == "sayso:yes":
            found[block["elements"][0]["value"]] = list(above)
        above.append((block["type"], block.get("text", {}).get("text", "").count("\n")))
    return found


async def waiting(slack, bot, count, **options):
    return [(await row(bot, await submit(slack, bot, **options))).id for _ in range(count)]


async def test_the_clicker_sees_the_result_without_waiting_for_the_sweep(slack, bot, monkeypatch):
    await waiting(slack, bot, 2, approvers=["@sre"])
    for user in ("UCAROL", "UDAVE", "UBOB"):
        await open_home(slack, bot, user)
    monkeypatch.setattr("sayso.bot.slack.home.tab.PAUSE_S", 3600)
    await slack.click("UBOB", slack.home("UBOB"), "Approve")
    await slack.until(lambda: slack.home("UBOB").buttons == ["Approved", "Approve", "Deny"])
    assert {call.params["user_id"] for call in calls(slack, "views.publish")[3:]} == {"UBOB"}


async def test_a_click_that_has_to_wait_says_so_and_then_shows_its_result(slack, bot, monkeypatch):
    await waiting(slack, bot, 1)
    view = await open_home(slack, bot, "UALICE")
    with monkeypatch.context() as patch:
        patch.setattr(bot.service.inbox, "add", lambda *given: late.extend(given))
        late = []
        await slack.click("UALICE", view, "Approve")
        await slack.until(lambda: "not counted yet" in slack.home("UALICE").text_content)
    bot.service.inbox.add(*late)
    await slack.until(lambda: "Approved" in slack.home("UALICE").buttons)
    assert "not counted yet" not in slack.home("UALICE").text_content


@pytest.mark.parametrize("how", ["Approved", "Denied", "Your yes is counted", "Cancelled", "Expired", "by another"])
async def test_a_settled_request_keeps_its_place_and_height(slack, bot, how):
    with moving_clock() as clock:
        card = await submit(slack, bot, approvers=["@sre"], quorum=2 if "yes" in how else 1, timeout=60)
        [second] = await waiting(slack, bot, 1, approvers=["@sre"])
        view = await open_home(slack, bot, "UBOB")
        if how == "Cancelled":
            await bot.gate.cancel((await row(bot, card)).id)
        elif how == "Expired":
            clock.tick(61)
            await slack.click("UCAROL", card, "Approve")
        elif how == "by another":
            await slack.click("UCAROL", card, "Approve")
        else:
            await slack.click("UBOB", view, "Deny" if how == "Denied" else "Approve")
        await slack.until(lambda: slack.home("UBOB").buttons[0] == how.replace("by another", "Approved"))
        clock.tick(120)
        [third] = await waiting(slack, bot, 1, approvers=["@sre"])
        await slack.until(lambda: third in places(slack.home("UBOB")))
        assert list(places(slack.home("UBOB"))) == [second, third]
        assert places(slack.home("UBOB"))[second] == places(view)[second]
        await slack.click("UBOB", slack.home("UBOB"), second)
        await at_rest(slack, bot)
        assert (await bot.gate.get(second)).status == "approved"


async def test_an_older_request_that_becomes_theirs_goes_above_and_guards_those_that_it_moves(slack, bots):
    bot = await bots.start(people_cache_s=0.001)
    [older] = await waiting(slack, bot, 1, approvers=["@sre"])
    [newer] = await waiting(slack, bot, 1)
    await open_home(slack, bot, "UALICE")
    slack.groups["SSRE"].members.append("UALICE")
    view = await open_home(slack, bot, "UALICE")
    assert list(places(view)) == [older, newer]
    await slack.click("UALICE", view, older)
    await at_rest(slack, bot)
    assert (await bot.gate.get(older)).status == "pending"


async def test_a_long_list_is_sorted_counted_divided_and_paged(slack, bot):
    async def press(label):
        await slack.click("UALICE", slack.home("UALICE"), label)
        await at_rest(slack, bot)
        return list(places(slack.home("UALICE")))

    ids = await waiting(slack, bot, 17, timeout=3600)
    ids = await waiting(slack, bot, 1, timeout=120) + ids
    view = await open_home(slack, bot, "UALICE")
    assert (list(places(view)), [each["type"] for each in view.blocks].count("divider")) == (ids[:8], 8)
    assert await press("Next (10 more)") == ids[8:16]
    await press(ids[8])
    assert (await bot.gate.get(ids[8])).status == "pending"  # it had just moved there
    await bot.gate.cancel(ids[1])
    await slack.until(lambda: "17 waiting, soonest first. Showing 8 to 15." in slack.home("UALICE").text_content)
    assert await press("Next (2 more)") == ids[16:]
    assert await press("Previous (15 sooner)") == ids[8:16]
    assert list(places(await open_home(slack, bot, "UALICE"))) == [ids[0], *ids[2:9]]


async def test_a_yes_just_after_the_list_moved_does_not_count_but_a_no_does(slack, bot):
    with moving_clock() as clock:
        first, second, third = await waiting(slack, bot, 3)
        await slack.click("UALICE", await open_home(slack, bot, "UALICE"), first)
        await at_rest(slack, bot)
        assert "Approved" in (await open_home(slack, bot, "UALICE")).buttons
        clock.tick(31)
        view = await open_home(slack, bot, "UALICE")
        assert "Approved" not in view.buttons
        await slack.click("UALICE", view, third)
        await slack.click("UALICE", view, "Deny")
        await at_rest(slack, bot)
        assert [(await bot.gate.get(id)).status for id in (second, third)] == ["denied", "pending"]
        assert "your click did not count" in slack.home("UALICE").text_content
        assert [(each.request, each.by) for each in await events(bot, "refused")] == [(third, "UALICE")]
        clock.tick(3)
        await slack.click("UALICE", slack.home("UALICE"), third)
        await at_rest(slack, bot)
        assert (await bot.gate.get(third)).status == "approved"


async def test_a_restart_counts_as_a_move(slack, bot, bots):
    card = await submit(slack, bot)
    await open_home(slack, bot, "UALICE")
    await bots.stop(bot)
    bot = await bots.start()
    await slack.until(lambda: "Approve" in slack.home("UALICE").buttons)
    await slack.click("UALICE", slack.home("UALICE"), "Approve")
    await at_rest(slack, bot)
    assert await state(bot, card) == "pending"


async def test_a_home_full_of_settled_requests_makes_room_when_asked(slack, bot):
    await rule(slack, "timeout never")
    ids = await waiting(slack, bot, 16, requester="UALICE")
    await open_home(slack, bot, "UALICE")
    while "Approve" in slack.home("UALICE").buttons:
        await slack.click("UALICE", slack.home("UALICE"), "Approve")
        await at_rest(slack, bot)
    left = [each.id for each in bot.gate.pending()]
    assert left == ids[-len(left) :]
    await slack.click("UALICE", slack.home("UALICE"), "Show more")
    await at_rest(slack, bot)
    assert list(places(slack.home("UALICE"))) == left
    assert all(call.ok for call in calls(slack, "views.publish"))
