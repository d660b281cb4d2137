"""Giving a grant in Slack, and each way of ending one."""

import pytest

from sayso import Bot, Client
from sayso.gate.errors import StoreError
from sayso.gate.policy.rules import Rule
from tests.api.support import ENV, Http, secret
from tests.gate.support import put_rules
from tests.slack.scenes import answer, calls, outcome, parked_turn, row, submit
from tests.slack.test_attach import heard, host  # noqa: F401
from tests.support import cards, closed, code, moving_clock, next_card, quiet, remarks, reply, said, thread_of
from tests.team.support import at_rest, events, open_home

JOB = {"thread": "job", "requester": "UBOB"}


async def granted(slack, bot, text="yes for 30m", **options):
    """Alice gives a grant on a request of Bob's, which then starts. Gives its card and her message."""
    card = await submit(slack, bot, **{**JOB, **options})
    yes = await answer(slack, bot, "UALICE", card, text.format(code=code(card)))
    assert await bot.gate.wait((await row(bot, card)).id)
    return card, yes


async def is_covered(bot, tool="deploy", **options):
    request = await bot.gate.submit(tool, {"env": "other"}, **{"channel": "COPS", **JOB, **options})
    if request.status == "pending":
        await bot.gate.cancel(request.id)
        return False
    assert await bot.gate.wait(request.id), "The grant approved it, and only a later check kept it from starting."
    return True


async def test_a_typed_grant_covers_its_like_and_says_so(slack, bot):
    other = await submit(slack, bot, **JOB)
    card = await submit(slack, bot, **JOB)
    await answer(slack, bot, "UALICE", card, f"yes {code(card)} for 3 hours")
    [told] = remarks(slack)
    for words in (
        "`deploy` with any arguments",
        "for <@UBOB>",
        "this thread",
        "cut to 1 hour",
        "`revoke`",
        code(other),
    ):
        assert words in told
    await closed(slack, card, "*Grant* from <@UALICE>")
    grant = (await row(bot, card)).grant
    assert (grant.until - grant.at).total_seconds() == 3600

    reads = len(calls(slack, "conversations.replies"))
    assert [await is_covered(bot) for _ in range(3)] == [True] * 3
    assert len(calls(slack, "conversations.replies")) == reads
    assert not await is_covered(bot, "drop_table")
    assert not await is_covered(bot, thread="another")
    with moving_clock() as clock:
        clock.tick(3601)
        assert not await is_covered(bot)


async def test_each_way_of_ending_a_grant(slack, bot):
    ways = ["revoke", "Revoke the grant.", "revoke all", "revoke {code}", "stop", "no", "hold off", "no {code}"]
    for number, how in enumerate([*ways, "edit", "delete", "reaction", "button", "card"]):
        job = f"job {number}"
        card = await submit(slack, bot, **{**JOB, "thread": job})
        stale = card.snapshot()
        yes = await answer(slack, bot, "UALICE", card, "yes for 30m")
        assert await bot.gate.wait((await row(bot, card)).id)
        assert await is_covered(bot, thread=job), how
        match how:
            case "edit":
                await slack.edit(yes, "yes")
            case "delete":
                await slack.delete(yes)
            case "card":
                await slack.delete(card)
            case "reaction":
                await slack.react("UBOB", card, "x")
            case "button":
                await slack.click("UBOB", stale, "Deny")
            case _:
                await reply(slack, "UBOB", card, how.format(code=code(card)))
        await slack.settled()
        assert not await is_covered(bot, thread=job), how
        told = await said(slack, f"I ended the grant on *{code(stale)}*")
        assert "nothing" not in told.lower(), how
        if how != "card":
            await closed(slack, card, f"revoked by <@{'UALICE' if how in ('edit', 'delete') else 'UBOB'}>")


async def test_only_the_right_people_end_it_and_only_with_words_typed_since(slack, bot):
    card = await submit(slack, bot, **JOB)
    early = await reply(slack, "UBOB", card, "revoke", deliver=False)
    await answer(slack, bot, "UALICE", card, "yes for 30m")
    await bot.gate.wait((await row(bot, card)).id)
    await slack.deliver(early)
    for user, text in [("UDAVE", "revoke"), ("UDAVE", "stop"), ("UDAVE", "hold off"), ("UGUEST", "revoke")]:
        await answer(slack, bot, user, card, text)
    await answer(slack, bot, "UBOB", card, "revoke Z9Z9")
    await answer(slack, bot, "UDAVE", card, "status")
    assert await is_covered(bot)
    refused = [(each.by, each.detail.partition(":")[0]) for each in await events(bot, "refused")]
    assert refused == [("UDAVE", "revoke"), ("UDAVE", "stop"), ("UGUEST", "revoke")]
    await said(slack, f"Only the person who asked, an approver or an admin can end the grant on *{code(card)}*")
    await said(slack, "No live grant here has that code")
    await said(slack, f"<@UALICE>'s grant on *{code(card)}* covers `deploy`")


async def test_a_no_to_a_live_card_leaves_the_grant_and_revoke_leaves_the_card(slack, bot):
    card, _ = await granted(slack, bot)
    for text, state in ("no", "denied"), ("revoke", "pending"):
        other = await submit(slack, bot, **{**JOB, "requester": "UCAROL"})
        await answer(slack, bot, "UALICE", card, text)
        request = await row(bot, other)
        assert (request.state, request.holds, bool(bot.gate.granting())) == (state, (), text == "no")


async def test_a_no_to_what_a_grant_approved_ends_that_grant_and_no_other(slack, bot):
    card, _ = await granted(slack, bot)
    await granted(slack, bot, "yes {code} for 30m", requester="UCAROL")
    waiting = await bot.gate.submit("deploy", channel="COPS", **JOB)
    await answer(slack, bot, "UALICE", card, "no")
    assert not await bot.gate.wait(waiting.id)
    assert "now will not run" in await said(slack, f"I ended the grant on *{code(card)}*")
    assert [await is_covered(bot, requester=each) for each in ("UBOB", "UCAROL")] == [False, True]


async def test_a_grant_is_neither_lost_nor_kept_in_silence(slack, bot):
    first, second = await submit(slack, bot, **JOB), await submit(slack, bot, **JOB)
    await answer(slack, bot, "UALICE", first, "yes for 10m")
    assert f"No grant was given. For one, give the time again, as in `yes {code(first)} for 10m`" in remarks(slack)[-1]
    await answer(slack, bot, "UALICE", first, "yes always")
    assert f"up to 1 hour, reply `yes {code(first)} for 30m`" in remarks(slack)[-1]
    await answer(slack, bot, "UALICE", first, f"yes {code(first)}")
    await answer(slack, bot, "UBOB", second, f"hold off on {code(second)}")
    await answer(slack, bot, "UALICE", second, f"yes {code(second)} for 10m")
    assert "is on hold" in remarks(slack)[-1]
    assert "No grant was given" in remarks(slack)[-1]
    assert bot.gate.granting() == []


async def test_the_button_is_there_only_where_a_grant_can_cover_something(slack, bot):
    assert (await submit(slack, bot, **JOB)).buttons == ["Approve", "Approve for 30 min", "Deny"]
    for options in {}, {"thread": "own", "approvers": ["UALICE"]}:
        card = await submit(slack, bot, **options)
        await answer(slack, bot, "UALICE", card, "extend 1m")  # redraws it
        assert card.buttons == ["Approve", "Deny"]
    await answer(slack, bot, "UALICE", card, "yes for 30m")
    await said(slack, "is approved. No grant was given, because a person must answer each request like this.")

    await put_rules(bot.gate, Rule("grants", seconds=300))
    card = await submit(slack, bot, **{**JOB, "thread": "short"})
    await slack.click("UALICE", card, "Approve for 5 min")
    assert "cut to" not in await said(slack, "To end that sooner")
    assert await is_covered(bot, thread="short")

    await put_rules(bot.gate, Rule("grants"))
    card = await submit(slack, bot, **{**JOB, "thread": "off"})
    assert card.buttons == ["Approve", "Deny"]
    await answer(slack, bot, "UALICE", card, "yes for 30m")
    await said(slack, "an admin has turned grants off here")


async def test_a_hook_like_client_is_covered_for_the_same_programs(slack, bots):
    bot = await bots.start(env=ENV)

    def ask(line):
        client = Client(bot.url, secret("ci"))
        return bots.spawn(client.ask("Bash", {"command": line}, shell="command", thread="session 1"))

    task, card = ask("pytest -q && git commit -m x"), await next_card(slack)
    await answer(slack, bot, "UALICE", card, "yes for 30m")
    assert await outcome(task)
    told = await said(slack, "It covers `Bash` running only `pytest`, `git commit`, with any further arguments")
    assert "(even flags such as `--force`), asked by `ci`" in told
    decision = await outcome(ask("pytest tests/a.py"))
    assert (bool(decision), decision.cause, decision.by, len(cards(slack))) == (True, "rule", "UALICE", 1)
    ask("git push")
    assert thread_of(await next_card(slack, 1)) == card.ts


async def test_a_turn_is_covered_until_stop(slack, agent_bot, agent):
    card = await parked_turn(slack)
    await answer(slack, agent_bot, "UALICE", card, "yes for 30m")
    await said(slack, "asked by the agent for <@UBOB>")
    await said(slack, "Dropped.")
    await reply(slack, "UBOB", card, "drop users")
    await slack.until(lambda: agent.ran == ["orders", "users"])
    assert len(cards(slack)) == 1
    await answer(slack, agent_bot, "UBOB", card, "stop")
    await parked_turn(slack, "drop logs", thread_of(card))
    assert agent.ran == ["orders", "users"]


async def test_the_top_of_a_dm_ends_all_its_grants_and_a_thread_only_its_own(slack, bot):
    jobs = [{"channel": "UALICE", "thread": name} for name in ("a", "b", "c")]
    first, *_ = [(await granted(slack, bot, "yes {code} for 30m", **job))[0] for job in jobs]
    await answer(slack, bot, "UALICE", first, "revoke")
    assert [await is_covered(bot, **job) for job in jobs] == [False, True, True]
    await slack.say("UALICE", first.channel, "revoke")
    await said(slack, "I ended the grants on")
    assert bot.gate.granting() == []


async def test_it_is_revoked_from_where_it_was_asked(slack, bots):
    slack.retry_delays = ()
    bot = await bots.start()
    await put_rules(bot.gate, Rule("channel", to="CGENERAL"))
    for down in False, True:
        root = await slack.say("UBOB", "COPS", "deploying")
        card, _ = await granted(slack, bot, thread=root.ts)
        assert card.channel == "CGENERAL"
        assert "Asked in <#COPS>" in card.text_content
        assert f"/archives/COPS/p{root.ts.replace('.', '')}|" in card.text_content
        assert await is_covered(bot, thread=root.ts)
        await reply(slack, "UBOB", root, "revoke", deliver=not down)
        await slack.settled()
        if down:
            await bots.stop(bot)
            bot = await bots.start()
        assert not await is_covered(bot, thread=root.ts)


@pytest.mark.parametrize("channel", ["COPS", "UALICE"])
async def test_what_was_done_while_sayso_was_down_acts_before_the_grant(slack, bots, channel):
    bot, ways = await bots.start(), ["nothing", "revoke", "stop", "not that", "edit", "delete", "reaction"]
    given = {how: await granted(slack, bot, "yes {code} for 30m", channel=channel, thread=how) for how in ways}
    await bots.stop(bot)
    for how, (card, yes) in given.items():
        if how == "edit":
            await slack.edit(yes, "yes", deliver=False)
        elif how == "delete":
            await slack.delete(yes, deliver=False)
        elif how == "reaction":
            await slack.react("UBOB" if channel == "COPS" else "UALICE", card, "x", deliver=False)
        else:
            await reply(slack, "UALICE", card, how, deliver=False)
    slack.latency = 0.01
    bot = await bots.start()
    covered = {how: await is_covered(bot, channel=channel, thread=how) for how in reversed(ways)}
    assert covered == {how: how == "nothing" for how in ways}
    assert [each.thread_name for each in bot.gate.granting()] == ["nothing"]


async def test_a_start_waits_for_no_grant_and_one_that_is_needed_is_read_first(slack, bots):
    bot = await bots.start()
    first, *_ = [(await granted(slack, bot, thread=name))[0] for name in ("a", "b", "c")]
    await bots.stop(bot)
    await reply(slack, "UBOB", first, "revoke", deliver=False)
    hold = slack.hold("conversations.replies", after=False)
    bot = await bots.start()
    await hold.reached()
    assert await is_covered(bot, thread="c")
    hold.release()
    await said(slack, f"I ended the grant on *{code(first)}*")  # though nobody has asked there


@pytest.mark.parametrize("error", ["internal_error", "missing_scope"])
async def test_a_grant_is_not_used_while_its_thread_cannot_be_read(slack, bots, error):
    bot = await bots.start()
    await granted(slack, bot)
    await bots.stop(bot)
    slack.fail("conversations.replies", error, times=None)
    bot = await bots.start(lookup_s=0.05)
    assert not await is_covered(bot)
    assert "could not check this thread" in (await bot.service.store.page(limit=1))[0].why_asked[0]
    slack.heal()
    await quiet(slack, bot)
    assert await is_covered(bot)


async def test_a_revoke_that_is_dropped_or_still_waits_or_is_unheard_comes_first(slack, bot, monkeypatch):
    slack.retry_delays = ()
    monkeypatch.setattr("sayso.gate.approvals._CATCH_UP_S", 0.3)
    dropped, waiting, unheard = [(await granted(slack, bot, thread=name))[0] for name in ("a", "b", "c")]

    async def fail(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(bot.service.intake, "keep", fail)
        await reply(slack, "UBOB", dropped, "revoke")
    assert not await is_covered(bot, thread="a")
    await closed(slack, dropped, "revoked")

    hold = slack.hold("users.info")
    slack.users["UDAVE"]["is_admin"] = True
    await reply(slack, "UDAVE", waiting, "revoke")
    await hold.reached()
    assert not await is_covered(bot, thread="b")
    hold.release()
    await closed(slack, waiting, "revoked by <@UDAVE>")

    slack.refuse_handshakes(1000)
    await slack.drop_sockets()
    await slack.until(lambda: not bot.service.socket.connected)
    await reply(slack, "UBOB", unheard, "revoke", deliver=False)
    assert not await is_covered(bot, thread="c")


async def test_a_grant_is_not_used_in_a_channel_that_the_bot_has_left(slack, bot):
    await granted(slack, bot)
    slack.fail("conversations.replies", "not_in_channel", times=None)
    await slack.emit({"type": "channel_left", "channel": "COPS"})
    await slack.settled()
    assert not await is_covered(bot)


async def test_what_a_grant_approved_does_not_start_over_a_missed_revoke(slack, bots):
    bot = await bots.start()
    card, _ = await granted(slack, bot)
    request = await bot.gate.submit("deploy", channel="COPS", **JOB)
    assert (request.state, request.cause) == ("approved", "rule")
    await bots.stop(bot)
    await reply(slack, "UBOB", card, "revoke", deliver=False)
    slack.latency = 0.05
    bot = await bots.start()
    assert not await bot.gate.wait(request.id)


async def test_stop_reaches_what_a_rule_approved_and_has_no_card(slack, bot):
    await put_rules(bot.gate, Rule("allow", tool="deploy"))
    root = await slack.say("UBOB", "COPS", "deploying")
    request = await bot.gate.submit("deploy", channel="COPS", thread=root.ts, requester="UBOB")
    await answer(slack, bot, "UBOB", root, "stop")
    assert not await bot.gate.wait(request.id)


async def test_in_someone_elses_app(slack, bots, host):  # noqa: F811
    bot = await bots.start(Bot().attach(host))
    card, _ = await granted(slack, bot)
    assert await is_covered(bot)
    await answer(slack, bot, "UBOB", card, "revoke")
    assert not await is_covered(bot)


async def test_home_lists_and_revokes_grants_but_not_what_they_approved(slack, bot):
    card, _ = await granted(slack, bot)
    covered = await bot.gate.submit("deploy", channel="COPS", **JOB)
    views = {user: await open_home(slack, bot, user) for user in ("UALICE", "UBOB", "UDAVE")}
    assert ["Revoke" in view.buttons for view in views.values()] == [True, True, False]
    decisions = views["UALICE"].text_content.partition("Your recent decisions")[2]
    assert (code(card) in decisions, covered.code in decisions) == (True, False)
    assert "was approved under a grant from <@UALICE>" in views["UBOB"].text_content
    await slack.click("UBOB", views["UBOB"], "Revoke")
    await closed(slack, card, "revoked by <@UBOB>")
    await at_rest(slack, bot)
    assert ["Revoke" in slack.home(user).buttons for user in views] == [False] * 3


async def test_a_relay_can_give_one(slack, bots):
    http = Http((await bots.start(env=ENV)).url)

    async def decide(path, **fields):
        return await http.post(f"{path}/decision", {"by": "UALICE", "verdict": "yes", **fields}, who="bridge")

    path = await http.ask(thread="job")
    await next_card(slack)
    for wrong in {"grant_s": 0}, {"grant_s": 1e12}, {"grant_s": 60, "verdict": "no"}:
        assert (await decide(path, **wrong)).is_problem(422, "A grant comes with a yes")
    assert set((await decide(path, grant_s=60)).json) == {"result", "grant_until"}
    assert (await http.get(await http.ask(thread="job"))).json["cause"] == "rule"
    told = await decide(await http.ask(thread="job", approvers=["UALICE"]), grant_s=60)
    assert told.json == {"result": "ok", "no_grant": "a person must answer each request like this"}


async def test_a_relay_can_end_one_for_the_same_people(slack, bots):
    bot = await bots.start(env=ENV)
    http, (card, _) = Http(bot.url), await granted(slack, bot)
    waiting = await bot.gate.submit("deploy", channel="COPS", **JOB)

    async def revoke(by, id):
        return (await http.post(f"/v1/requests/{id}/revoke", {"by": by}, who="bridge")).json["result"]

    id = (await row(bot, card)).id
    assert [await revoke(by, id) for by in ("UDAVE", "UGUEST", "UNOBODY")] == ["forbidden"] * 3
    assert await is_covered(bot)
    assert [await revoke("UBOB", each) for each in ("abc", waiting.id, id, id)] == [
        *("unknown", "duplicate", "ok", "duplicate")
    ]
    assert not await is_covered(bot)
    assert not await bot.gate.wait(waiting.id)
    await closed(slack, card, "revoked by <@UBOB>")
    assert [(each.by, each.via, each.message) for each in await events(bot, "revoked")] == [
        ("UBOB", "relay", "api:bridge")
    ]


async def test_a_card_says_why_it_asks_and_whose_yes_is_missing(slack, bot):
    trick = "<!channel> *see* #CHANGES"
    await put_rules(
        bot.gate,
        Rule("ask", channel="COPS", tool="deploy", because=trick),
        Rule("approvers", people=("UCAROL",), when="args.size > 1 && args.env == 'prod'"),
    )
    card = await submit(slack, bot)
    assert f'A rule says to ask: ask tool:deploy <#COPS> because "{trick}"' in card.text_content
    assert "set approvers <@UCAROL> when" in card.text_content
    assert "channel" not in card.notified
    await answer(slack, bot, "UCAROL", card, "yes")
    assert "*Needs a yes from each of:* the admins (missing); <@UCAROL> (given)" in card.text_content
    await answer(slack, bot, "UCAROL", card, "status")
    await said(slack, "It still needs a yes from the admins.")
