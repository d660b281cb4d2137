"""App Home."""

import pytest
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from sayso import Bot
from tests.api.support import ENV, Http
from tests.slack.scenes import answer, calls, links_of, outcome, row, submit
from tests.support import both_transports, closed, code, kill, moving_clock
from tests.team.support import at_rest, events, open_home, rule


def published(slack):
    return [call.params["user_id"] for call in calls(slack, "views.publish")]


@both_transports
async def test_an_approver_sees_the_whole_action_and_approves_it_there(slack, bot, bots):
    task, card = await bots.park(bot, args={"name": "<!here>", "password": "hunter2"}, requester="UBOB")
    view = await open_home(slack, bot, "UALICE")
    assert 'drop_table\n  name: "<!here>"\n  password: "[masked]"' in view.text_content
    await slack.click("UALICE", view, "Approve")
    assert await outcome(task)
    await closed(slack, card, "approved")
    await at_rest(slack, bot)
    assert slack.home("UALICE").buttons == ["Approved", "Change timeouts"]
    assert code(card) in slack.home("UALICE").text_content.partition("Your recent decisions")[2]
    assert (await row(bot, card)).votes[0].message.startswith("home:")


async def test_each_person_sees_only_what_they_may_answer_or_asked_for(slack, bot):
    slack.groups["SSRE"].members.append("UGUEST")
    await rule(slack, "self-approval off")
    await submit(slack, bot, summary="Private plan", approvers=["@sre"], requester="UBOB", exclude=["UDAVE"])
    await submit(slack, bot, summary="Private plan", approvers=["UCAROL"], requester="UGUEST")
    seen = {}
    for user in ("UALICE", "UBOB", "UCAROL", "UDAVE", "UGUEST", "UEXTERN"):
        view = await open_home(slack, bot, user)
        seen[user] = (
            view.text_content.count("Private plan"),
            view.buttons.count("Approve"),
            "Rules" in view.text_content,
        )
    nothing = 0, 0, False
    assert seen == {
        "UALICE": (0, 0, True),
        "UBOB": (1, 0, False),
        "UCAROL": (2, 2, False),
        "UDAVE": nothing,
        "UGUEST": nothing,
        "UEXTERN": nothing,
    }


async def test_an_open_home_follows_requests_and_costs_nothing_for_others(slack, bot):
    await slack.open_home("UDAVE", tab="messages")
    for user in ("UALICE", "UBOB"):
        await open_home(slack, bot, user)
    card = await submit(slack, bot, approvers=["@sre"])
    await slack.until(lambda: "Approve" in slack.home("UBOB").buttons)
    await answer(slack, bot, "UCAROL", card, "no")
    await at_rest(slack, bot)
    assert (slack.home("UBOB").buttons, published(slack)) == (["Denied"], ["UALICE", "UBOB", "UBOB", "UBOB"])


async def test_a_burst_is_one_redraw(slack, bot, monkeypatch):
    monkeypatch.setattr("sayso.bot.slack.home.tab.PAUSE_S", 0.5)
    requests = [await row(bot, await submit(slack, bot)) for _ in range(5)]
    await open_home(slack, bot, "UALICE")
    for each in requests:
        await bot.gate.cancel(each.id)
    await at_rest(slack, bot)
    assert ("Approve" in slack.home("UALICE").buttons, len(published(slack)) <= 3) == (False, True)


async def test_a_home_left_long_ago_loses_its_buttons_with_one_last_write(slack, bot):
    await rule(slack, "timeout never")
    with moving_clock() as clock:
        first, second = await submit(slack, bot), await submit(slack, bot)
        await open_home(slack, bot, "UALICE")
        clock.tick(3600)
        for card in (await submit(slack, bot), first, second):
            await slack.click("UALICE", card, "Deny")
            await at_rest(slack, bot)
    view = slack.home("UALICE")
    assert (view.buttons, "As of" in view.text_content, len(published(slack))) == (["Change timeouts"], True, 2)


async def test_a_shutdown_takes_the_buttons_away_and_a_start_brings_back_the_live_ones(slack, bot, bots):
    await bots.park(bot)
    await submit(slack, bot)
    assert (await open_home(slack, bot, "UALICE")).buttons.count("Approve") == 2
    await bots.stop(bot)
    assert "Approve" not in slack.home("UALICE").buttons
    await bots.start()
    await slack.until(lambda: slack.home("UALICE").buttons.count("Approve") == 1)


async def test_buttons_go_when_their_request_expired_after_a_crash(slack, bots):
    server = await bots.serve(env=ENV)
    await Http(f"http://127.0.0.1:{bots.port}").ask()
    await slack.open_home("UALICE")
    await slack.until(lambda: "Approve" in slack.home("UALICE").buttons)
    await kill(server)
    with moving_clock() as clock:
        clock.tick(7200)
        await bots.start()
        await slack.until(lambda: "Approve" not in slack.home("UALICE").buttons)


@pytest.mark.parametrize("fault", ["overtaken", "failed", "throttled"])
async def test_a_slow_or_failed_publish_leaves_no_dead_buttons(slack, bot, fault):
    request = await row(bot, await submit(slack, bot))
    hold = slack.hold("views.publish", after=False)
    await slack.open_home("UALICE")
    await hold.reached()
    await bot.gate.cancel(request.id)
    if fault != "overtaken":
        slack.fail("views.publish", **{"times": 2} if fault == "failed" else {"retry_after": 0})
    hold.release()
    await at_rest(slack, bot)
    assert slack.home("UALICE").buttons == ["Cancelled", "Change timeouts"]


async def test_home_shows_no_action_while_slack_cannot_say_who_is_looking(slack, bots):
    bot = await bots.start(lookup_s=0.05)
    await submit(slack, bot, approvers=["@sre"])
    slack.fail("users.info", times=None)
    assert "I cannot check" in (await open_home(slack, bot, "UDAVE")).text_content


async def test_a_full_home_fits_and_links_to_what_does_not(slack, bot, http):
    for number in range(40):
        await http.post("/v1/admin", {"text": f"set timeout 1h tool:{number}{'x' * 195}"}, who="root")
    await bot.gate.submit("big", {"sql": "x" * 9000})
    for number in range(20):
        card = await submit(slack, bot, summary="é" * 900, requester="UALICE", timeout=900)
        if number % 2:
            await slack.click("UALICE", card, "Deny")
    view = await open_home(slack, bot, "UALICE")
    assert (view.buttons.count("Approve"), view.buttons.count("Deny")) == (7, 8)
    assert "11 waiting, soonest first. Showing 1 to 8." in view.text_content
    assert "You can say yes only there" in view.text_content


async def test_a_question_is_answered_from_home(slack, bot, bots):
    await open_home(slack, bot, "UALICE")
    asking = bots.spawn(bot.question("Which region?", choices=["EU", "US"]))
    await slack.until(lambda: "US" in slack.home("UALICE").buttons)
    await slack.click("UALICE", slack.home("UALICE"), "US")
    assert (await outcome(asking)).answer == "US"


async def open_form(slack, bot):
    await slack.click("UALICE", await open_home(slack, bot, "UALICE"), "Change timeouts")
    await slack.until(lambda: slack.modal("UALICE"))


@both_transports
async def test_an_admin_changes_timeouts_in_the_form(slack, bot):
    await open_form(slack, bot)
    await slack.submit("UALICE", {"timeout": " 1 Hour", "meeting-timeout": "90s", "channel": "COPS", "tool": "drop_*"})
    assert slack.modal("UALICE") is None
    await slack.until(lambda: "`set timeout 1 hour tool:drop_* <#COPS>`" in slack.home("UALICE").text_content)
    assert [(each.by, each.via) for each in await events(bot, "rule")] == [("UALICE", "home")] * 2
    await open_form(slack, bot)
    await slack.submit("UALICE", {"timeout": "Unset", "channel": "COPS", "tool": "tool:drop_*"})
    assert [each.name for each in bot.gate.rules] == ["meeting-timeout"]


async def test_the_form_says_when_a_timeout_cannot_work(slack, bot):
    await rule(slack, "remind 10m")
    await open_form(slack, bot)
    await slack.submit("UALICE", {"timeout": "5m"})
    assert "Warning: `remind` 10 minutes for the workspace will not fire" in slack.modal("UALICE").text_content
    assert bot.gate.rules.applying(None, None)["timeout"].seconds == 300


async def test_the_form_shows_an_error_by_its_field_and_changes_nothing(slack, bots):
    bot = await bots.start(people_cache_s=0.001)
    await open_form(slack, bot)
    cases = [
        ({}, "timeout", "Give a time"),
        ({"timeout": "1h", "meeting-timeout": "30"}, "meeting-timeout", "Give a unit"),
        ({"timeout": "1h #ops"}, "timeout", "only the time"),
        ({"timeout": "1h", "tool": "a 5m"}, "tool", "one pattern"),
        ({"timeout": "1h", "channel": "CNOWHERE"}, "channel", "no channel"),
    ]
    for values, field, why in cases:
        assert why in (await slack.submit("UALICE", values))["errors"][field]
    slack.users["UALICE"].update(is_admin=False, is_owner=False)
    assert "Only an admin" in (await slack.submit("UALICE", {"timeout": "1h"}))["errors"]["timeout"]
    assert list(bot.gate.rules) == []


async def test_an_attached_app_keeps_its_own_home(slack, bots):
    app, opened = AsyncApp(client=AsyncWebClient(slack.bot_token, base_url=slack.api_url)), []

    @app.event("app_home_opened")
    async def own_home(event):
        opened.append(event["user"])

    await bots.start(Bot().attach(app))
    handler = AsyncSocketModeHandler(app, slack.app_token)
    await handler.connect_async()
    try:
        await slack.connected()
        await slack.open_home("UALICE")
        await slack.until(lambda: opened)
    finally:
        await handler.close_async()
    assert published(slack) == []


async def test_an_action_too_long_to_show_can_be_denied_there_but_not_approved(slack, bot, bots):
    task, _ = await bots.park(bot, args={"sql": "select 1;\n" * 5000 + "DROP TABLE users"}, channel="UBOB")
    view = await open_home(slack, bot, "UALICE")
    assert "Approve" not in view.buttons
    await slack.click("UALICE", view, "Deny")
    assert (await outcome(task)).by == "UALICE"


async def test_a_withdrawn_vote_is_not_a_decision(slack, bot):
    card = await submit(slack, bot, approvers=["@sre"], quorum=2)
    yes = await answer(slack, bot, "UBOB", card, "yes")
    assert code(card) in (await open_home(slack, bot, "UBOB")).text_content.partition("Your recent decisions")[2]
    await slack.delete(yes)
    await slack.until(lambda: slack.home("UBOB").text_content.endswith("Your recent decisions\nNothing yet."))


async def test_every_link_opens_and_someone_without_a_copy_can_ask_for_one(slack, bots):
    bot = await bots.start(people_cache_s=0.001)
    await submit(slack, bot, channel="UBOB", requester="UBOB", approvers=["@sre"], attachments={"plan.txt": "x"})
    await at_rest(slack, bot)
    slack.groups["SSRE"].members.append("UALICE")
    for user, count in {"UALICE": 0, "UBOB": 4, "UCAROL": 3}.items():
        links = links_of((await open_home(slack, bot, user)).blocks)
        assert len([slack.follow(user, url) for url in links]) == count
    await slack.click("UALICE", slack.home("UALICE"), "Send me its card")
    *_, url = await slack.until(lambda: links_of(slack.home("UALICE").blocks))
    await slack.until(lambda: "Approve" in slack.follow("UALICE", url).buttons)
