"""The audit trail, over HTTP and from the command."""

import csv
import io
import json
from datetime import UTC, datetime

import pytest

from sayso import Bot
from sayso.bot.api import limits
from sayso.bot.housekeeping import tidy
from sayso.gate.events import Event
from tests.api.support import ENV, Http, secret
from tests.cli.terminal import run
from tests.docs import examples
from tests.slack.scenes import Agent, answer, parked_turn, row, submit
from tests.support import moving_clock, next_card, quiet, reply
from tests.team.support import rule


async def trail(http, **query):
    reply = await http.get("/v1/audit", params=query, who="auditor")
    assert reply.status == 200, reply.text
    return reply.json["events"]


@pytest.fixture
async def story(slack, bot, http):
    """A deploy that Bob asked for, was refused and Carol approved; then a refund that was denied. Gives the yes."""
    await rule(slack, "approvers @sre", "self-approval off")
    path = await http.ask(args={"env": "prod", "password": "hunter2"}, summary="Ship it", requester="bob@example.com")
    card = await next_card(slack)
    await answer(slack, bot, "UBOB", card, "yes")
    yes = await answer(slack, bot, "UCAROL", card, "yes")
    await http.post(f"{path}/wait", {"holder": "h"})
    await http.post(f"{path}/result", {"ok": False, "detail": "TOKEN=hunter2 was refused"})
    path = await http.ask(tool="refund", channel="#general", requester="UDAVE")
    await next_card(slack, 1)
    await quiet(slack, bot)
    await http.decide(path, "no", by="UCAROL", reason="Too much")
    return yes


async def test_one_entry_says_who_asked_for_what_who_answered_how_and_what_came_of_it(http, story):
    [entry] = await trail(http, person="carol", tool="deploy")
    assert entry["link"].endswith(f"/archives/COPS/p{story.ts.replace('.', '')}?thread_ts={story.thread_ts}&cid=COPS")
    expected = {
        "kind": "approved",
        "by": "UCAROL",
        "by_name": "carol",
        "via": "typed",
        "message": f"COPS:{story.ts}",
        "requester": "UBOB",
        "requester_name": "bob",
        "client": "ci",
        "channel_name": "ops",
        "summary": "Ship it",
        "args": {"env": "prod", "password": "[masked]"},
        "outcome": "failed",
        "decided_by": ["UCAROL"],
        "decided_by_names": ["carol"],
    }
    assert {name: entry[name] for name in expected} == expected


async def test_an_outcome_tells_an_unreported_approval_and_a_cancellation_from_a_no(bot, http):
    paths = [await http.ask() for _ in range(4)]
    await http.decide(paths[0])
    await http.post(f"{paths[0]}/wait", {"holder": "h"})
    await http.decide(paths[1], "no")
    await http.post(f"{paths[2]}/cancel")
    found = [(each["outcome"], each["decided_by"]) for each in await trail(http) if each["kind"] == "asked"]
    assert found == [("approved", ["UALICE"]), ("denied", ["UALICE"]), ("cancelled", []), ("pending", [])]


async def test_filters_take_what_people_type_and_combine(http, story):
    async def kinds(**query):
        return " ".join(each["kind"] for each in await trail(http, **query))

    everything = await trail(http)
    deploy, refund = "asked placed refused approved collected failed", "asked placed denied"
    assert await kinds() == f"rule rule {deploy} {refund}"
    for person in ("UCAROL", "carol", "@Carol", "Carol@Example.com", "<@UCAROL>"):
        assert await kinds(person=person) == "approved denied"
    for channel in ("CGENERAL", "#general", "General"):
        assert await kinds(channel=channel) == refund
    for request in (everything[2]["request"], everything[2]["code"].lower()):
        assert await kinds(request=request) == deploy
    assert await kinds(person="bob", channel="#ops", tool="deploy") == "asked refused"
    assert await kinds(person="bob", tool="refund") == ""
    assert await kinds(since=everything[4]["at"], until=everything[6]["at"]) == "refused approved"
    assert (everything[-1]["via"], everything[-1]["message"]) == ("relay", "api:bridge")


async def test_a_filter_that_names_nothing_is_refused_and_not_taken_for_a_clean_record(http, story):
    cases = {"person=carl": "no person", "person=@sre": "a group", "channel=nope": "no channel", "limit=501": "500"}
    cases |= {
        "request=abc": "no request",
        "request=A0A0": "no request",
        "since=7d": "since",
        "after=" + "9" * 30: "after",
    }
    cases |= {"since=2027-02-01T00:00:00Z&until=2027-01-01T00:00:00Z": "earlier"}
    for query, why in cases.items():
        assert (await http.get(f"/v1/audit?{query}", who="auditor")).is_problem(422, why)


@pytest.mark.parametrize(("limit", "room"), [(1, 10**6), (4, 10**6), (11, 10**6), (500, 30)])
async def test_pages_neither_skip_nor_repeat(http, story, monkeypatch, limit, room):
    everything, paged, after = await trail(http), [], 0
    monkeypatch.setattr(limits, "PAGE_CHARACTERS", room)
    monkeypatch.setattr(limits, "AUDIT_BATCH", 3)
    while after is not None:
        page = (await http.get(f"/v1/audit?limit={limit}&after={after}", who="auditor")).json
        assert 0 < len(page["events"]) <= min(limit, 4 if room == 30 else 11)
        paged, after = paged + page["events"], page["next"]
    assert paged == everything


async def test_the_trail_can_be_read_while_slack_is_down(slack, bot, bots, story):
    await bots.stop(bot)
    http = Http((await bots.start(env=ENV, lookup_s=0.01)).url)
    slack.fail("*", times=None)
    [entry] = await trail(http, person="UCAROL", channel="COPS")
    assert (entry["by"], entry["by_name"]) == ("UCAROL", "carol")


async def test_the_manuals_commands_give_the_same_masked_trail_in_each_format(shell, story, tmp_path):
    done = await run(
        f"set -e; {examples('docs/audit.md', 'sh')[0]}", cwd=tmp_path, env={"SAYSO_TOKEN": secret("auditor")}
    )
    assert (done.status, done.err) == (0, "")
    [approved] = [line for line in done.out.splitlines() if " approved " in line][:1]
    assert approved.split()[2:5] + approved.split()[6:9] == ["approved", "carol", "typed", "bob", "failed", "deploy"]
    assert story.ts.replace(".", "") in approved
    as_csv, as_json = ((tmp_path / f"audit.{kind}").read_text() for kind in ("csv", "json"))
    assert [int(each["seq"]) for each in csv.DictReader(io.StringIO(as_csv))] == [
        each["seq"] for each in json.loads(as_json)
    ]
    assert len(json.loads(as_json)) == 11
    assert "hunter2" not in done.out + as_csv + as_json


async def test_peoples_text_stays_text_in_a_spreadsheet_and_a_terminal(bot, shell):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "＝1", "007", "1/2"]
    for text in [*risky, '\t=1\r\n"\x1b[2J']:
        await bot.gate.submit("x", summary=text)
    rows = csv.DictReader(io.StringIO((await run("sayso audit --format CSV")).out))
    cells = [each["summary"] for each in rows if each["kind"] == "asked"]
    assert cells == [*(f"'{text}" for text in risky), '\\t=1\\r\\n"\\x1b[2J']
    assert "\x1b" not in (await run("sayso audit")).out


async def test_the_tables_columns_fit_the_longest_outcome(slack, bot, shell):
    await bot.gate.submit("deploy", channel="COPS")
    await bot.gate.ask("deploy", channel="CLOCKED")
    header, *rows = (await run("sayso audit")).out.splitlines()
    assert "undeliverable" in rows[-1]
    assert {row.index("deploy") for row in rows} == {header.index("WHAT")}


async def test_the_command_follows_pages_and_stops_quietly_with_its_reader(bot, shell):
    await bot.service.store.log.append([Event(at=datetime.now(UTC), kind="rule", detail="x" * 99) for _ in range(1201)])
    assert [each["seq"] for each in json.loads((await run("sayso audit --format json")).out)] == list(range(1, 1202))
    assert (await run("sayso audit --format csv | head -c 5"))[1:] == ('"seq"', "")


async def test_a_reader_that_pauses_for_longer_than_a_page_may_take_still_gets_every_page(bot, shell):
    await bot.service.store.log.append(
        [Event(at=datetime.now(UTC), kind="rule", detail="x" * 999) for _ in range(1201)]
    )
    hasty = "from sayso.cli import audit, main; audit._PAGE_S = 2; main()"
    pager = "{ read -r header; sleep 2.5; wc -l; }"
    assert (await run(f"python -c '{hasty}' audit --format csv | {pager}"))[1:] == ("1201\n", "")


async def test_times_are_read_as_people_type_them(bot, shell):
    days = [datetime(2020, 3, day, 12, tzinfo=UTC) for day in (1, 2, 3)]
    await bot.service.store.log.append([Event(at=at, kind="rule") for at in days])

    async def seqs(options):
        done = await run(f"sayso audit --format json {options}", env={"TZ": "UTC"})
        return [each["seq"] for each in json.loads(done.out)] if done.status == 0 else (done.status, done.out)

    assert await seqs("--since 2020-03-02 --until 2020-03-02") == [2]
    assert await seqs("--since '2020-03-02 13:00'") == [3]
    assert await seqs("--since '90 days ago'") == []
    assert [await seqs("--since 7"), await seqs("--person ''"), await seqs("--person carl")] == [
        (2, ""),
        (2, ""),
        (1, ""),
    ]


async def test_nothing_is_deleted_until_an_admin_sets_a_retention(slack, bot, http, story):
    await rule(slack, "timeout never")
    waiting = await row(bot, await submit(slack, bot, requester="UALICE"))
    await quiet(slack, bot)
    before = await trail(http)
    with moving_clock() as clock:
        clock.tick(400 * 24 * 3600)
        await tidy(bot.service.store, bot.gate)
        assert await trail(http) == before
        await rule(slack, "retention 365 days")
        await tidy(bot.service.store, bot.gate)
    left = [(each["kind"], each["request"]) for each in await trail(http)]
    assert left == [
        *[("rule", None)] * 3,
        ("asked", waiting.id),
        ("placed", waiting.id),
        ("rule", None),
        ("pruned", None),
    ]


async def deeds(bot, person):
    found = await trail(Http(bot.url), person=person)
    return [(each["kind"], each["tool"], each["via"], each["message"]) for each in found]


async def test_a_stop_is_recorded_with_who_how_and_which_message(slack, bots):
    bot = await bots.start(Agent(), env=ENV)
    card = await parked_turn(slack)
    await submit(slack, bot, thread=card.thread_ts)
    said = "typed", f"COPS:{(await answer(slack, bot, 'UALICE', card, 'stop')).ts}"
    expected = [("denied", "drop_table", *said), ("denied", "deploy", *said), ("stopped", None, *said)]
    assert await deeds(bot, "UALICE") == expected
    assert (await trail(Http(bot.url), person="UALICE"))[0]["cause"] == "cancelled"


async def test_so_is_an_approval_that_no_all_takes_back(slack, bots):
    async def agent(turn):
        await turn.queue("refund")
        await turn.queue("refund")

    bot = Bot(agent)
    bot.action(name="refund")(lambda: None)
    await bots.start(bot, env=ENV)
    await slack.say("UBOB", "COPS", "<@UBOT> go")
    await slack.click("UALICE", second := await next_card(slack, 1), "Approve")
    said = "typed", f"COPS:{(await answer(slack, bot, 'UBOB', second, 'no all')).ts}"
    assert (await deeds(bot, "UBOB"))[2:] == [("unused", "refund", *said), ("denied", "refund", *said)]


@pytest.mark.parametrize("person", ["UDAVE", "UGUEST"])
@pytest.mark.parametrize("word", ["stop", "pause"])
async def test_a_refused_control_word_is_recorded(slack, bots, person, word):
    bot = await bots.start(Agent(), env=ENV)
    typed = await answer(slack, bot, person, await parked_turn(slack), word)
    assert await deeds(bot, person) == [("refused", "drop_table", "typed", f"COPS:{typed.ts}")]


@pytest.mark.parametrize("person", ["UDAVE", "UGUEST"])
async def test_a_refused_change_of_rule_is_recorded_and_a_look_is_not(slack, http, person):
    await slack.command(person, "COPS", "rules")
    await slack.command(person, "COPS", "set auto-approve on")
    [entry] = await trail(http)
    assert (entry["kind"], entry["by"], entry["via"]) == ("refused", person, "slack")
    assert entry["detail"].startswith("set auto-approve on: ")


async def test_a_barred_answer_to_a_question_is_recorded(slack, bot, bots):
    bots.spawn(bot.question("Go on?", channel="COPS"))
    typed = await answer(slack, bot, "UDAVE", await next_card(slack), "no")
    assert await deeds(bot, "UDAVE") == [("refused", "question", "typed", f"COPS:{typed.ts}")]


async def test_an_answer_has_the_time_at_which_it_was_given(slack, bot, bots):
    with moving_clock() as clock:
        card = await submit(slack, bot)
        await bots.stop(bot)
        yes = await reply(slack, "UALICE", card, "yes", deliver=False)
        clock.tick(3 * 3600)
        bot = await bots.start(env=ENV)
        await quiet(slack, bot)
    [entry] = await trail(Http(bot.url), person="UALICE")
    given, recorded = (datetime.fromisoformat(entry[name]) for name in ("given_at", "at"))
    assert f"{given.timestamp():.6f}" == yes.ts
    assert round((recorded - given).total_seconds() / 3600) == 3
    done = await run("sayso audit", env={"SAYSO_URL": bot.url, "SAYSO_TOKEN": secret("auditor"), "TZ": "UTC"})
    assert f"given {given:%Y-%m-%d %H:%M:%S}" in done.out
