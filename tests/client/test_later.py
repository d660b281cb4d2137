"""Asking without waiting."""

import asyncio
import json
import logging
import runpy
import signal

import aiohttp
import pytest
from click.testing import CliRunner
from werkzeug.serving import make_server

from sayso import Client, Denied, Refused, SaysoError, cli
from sayso.bot.api import limits
from tests.api.support import ENV, bearer, secret
from tests.api.test_events import Stream
from tests.api.test_webhooks import KEY, TRACE, owed
from tests.cli.terminal import finish, run, started
from tests.docs import ROOT, examples
from tests.gate.support import set_rules
from tests.support import closed, free_port, moving_clock, next_card, quiet, reply, said


@pytest.fixture
def client(bot, monkeypatch):
    monkeypatch.setenv("SAYSO_URL", bot.url)
    monkeypatch.setenv("SAYSO_TOKEN", secret("ci"))
    return Client()


async def test_a_request_outlives_its_waiters_and_one_of_two_gets_the_edit(client, bot, bots, slack):
    id = await client.submit("refund", {"amount": 90}, editable=["amount"])
    card = await next_card(slack)
    for timeout in (0.01, "0", "0 Min"):
        early = await client.wait(id, timeout=timeout)
        assert (bool(early), early.status) == (False, "pending")
    leaving = bots.spawn(client.wait(id))
    await slack.until(lambda: bot.gate.statistics().waiters)
    leaving.cancel()
    await asyncio.wait([leaving])
    with pytest.raises(SaysoError, match="no request"):
        await Client(token=secret("other")).wait(id)

    clients = [Client(), Client()]
    waits = [bots.spawn(each.wait(id)) for each in clients]
    await quiet(slack, bot)
    assert await bot.gate.edit(id, {"amount": 50}, by="UALICE", approve=True) == "ok"
    decisions = await asyncio.gather(*waits)
    assert sorted((each.granted, each.changes) for each in decisions) == [(False, {}), (True, {"amount": 50})]
    for each, decision in sorted(zip(clients, decisions, strict=True), key=lambda pair: pair[1].granted):
        await each.report(id, decision.granted)  # the loser's comes first, and does not count
    assert (await client.get(id)).run == "succeeded"
    await closed(slack, card)


async def test_leaving_at_the_moment_of_collection_shows_that_nothing_ran(client, bot, bots, slack):
    id = await client.submit("deploy")
    waiting = bots.spawn(client.wait(id))
    with bot.service.store.log.listening(lambda event: event.kind == "collected" and waiting.cancel()):
        await reply(slack, "UALICE", await next_card(slack), "yes")
        await said(slack, "the approval went unused")


async def test_an_approval_waits_for_its_pickup_unless_it_is_stopped(client, bot, slack):
    ids, shown = [], []
    for pickup in (None, "2 days", "2 days"):
        ids.append(await client.submit("deploy", pickup=pickup))
        shown.append(card := await next_card(slack, len(shown)))
        assert ("up to 2 days after it is approved" in card.text_content) == bool(pickup)
        await reply(slack, "UALICE", card, "yes")
        await closed(slack, card, "which lapses")
        view = await client.get(ids[-1])
        assert (view.collectable_until - view.closed_at).total_seconds() == (2 * 86400 if pickup else 900)
        assert f"{view.collectable_until:%Y-%m-%d %H:%M}" in str(card.blocks)
    with moving_clock() as clock:
        clock.tick(86400)
        assert "UALICE" in await said(slack, "Nobody collected the approval within 15 minutes.")
        await reply(slack, "UALICE", shown[2], "no")
        await quiet(slack, bot)
        decisions = [await client.wait(id) for id in ids]
    assert [(bool(each), each.status) for each in decisions] == [
        (False, "approved"),
        (True, "approved"),
        (False, "denied"),
    ]


async def test_a_killed_or_interrupted_command_leaves_the_approval_for_the_next(client, bot, slack):
    id = await client.submit("deploy")
    for number, status in {signal.SIGINT: 14, signal.SIGKILL: -9}.items():
        await slack.until(lambda: not bot.gate.statistics().waiters)
        async with started(f"exec sayso wait {id}") as process:
            await slack.until(lambda: bot.gate.statistics().waiters, timeout=60)
            process.send_signal(number)
            assert (await finish(process)).status == status
    await reply(slack, "UALICE", card := await next_card(slack), "yes")
    await closed(slack, card, "which lapses")
    assert await client.wait(id, timeout=0)


async def sayso(*words):
    """In this process, for a command that waits for no signal."""
    return await asyncio.to_thread(CliRunner().invoke, cli.sayso, words)


async def test_a_command_after_wait_runs_once_and_its_card_gets_the_result(client, bot, slack):
    id = await client.submit("deploy")
    await reply(slack, "UALICE", card := await next_card(slack), "yes")
    await closed(slack, card, "which lapses")
    assert (await sayso("wait", id, "--", "no-such-program")).exit_code == 127
    done = await run(f"for _ in 1 2; do sayso wait {id} -- sh -c 'echo ran; exit 3'; echo $?; done")
    assert done.out == "ran\n3\n12\n"
    await closed(slack, card, "exit status 3")


async def test_wait_takes_no_approval_that_it_would_misuse(client, bot, bots, slack, monkeypatch):
    monkeypatch.setattr("sayso.cli.wait.on_signals", lambda *_: None)
    edited, question = await client.submit("refund", {"n": 90}, editable=["n"]), await client.submit_question("Why?")
    await quiet(slack, bot)
    await bot.gate.edit(edited, {"n": 50}, by="UALICE", approve=True)
    bots.spawn(client.ask("deploy"))
    [leased] = await slack.until(lambda: [each.id for each in bot.gate.pending() if each.lease_s])
    for words, fault in {
        (edited,): "`changes`",
        (edited, "--json", "--", "true"): "`changes`",
        (question, "--", "true"): "is a question",
        (leased,): "asker is waiting",
        ("K7Q2",): "give the id",
    }.items():
        done = await sayso("wait", *words)
        assert (done.exit_code, fault in done.stderr) == (2, True), done.stderr
    assert json.loads((await sayso("wait", edited, "--json")).stdout)["changes"] == {"n": 50}


async def test_a_signal_just_after_the_collection_does_not_say_that_it_is_still_open(client, bot, slack, monkeypatch):
    async def interrupted(*_):
        raise asyncio.CancelledError

    monkeypatch.setattr("sayso.cli.wait.on_signals", lambda *_: None)
    monkeypatch.setattr("sayso.cli.wait.display_name", interrupted)
    id = await client.submit("deploy")
    await reply(slack, "UALICE", await next_card(slack), "yes")
    done = await sayso("wait", id)
    assert (done.exit_code, "still open" in done.stderr, (await client.get(id)).run) == (12, False, "unused")


async def test_cancel_says_whether_it_was_in_time(client, bot, slack):
    await set_rules(bot.gate, "allow tool:read")
    asked = await sayso("ask", "Go?", "--no-wait", "--traceparent", "", "--metadata", "order=42")
    pending, approved, taken = asked.stdout.strip(), await client.submit("read"), await client.submit("read")
    assert "order = 42" in (await sayso("show", pending)).stdout
    assert "Collect by" in (await sayso("show", approved)).stdout
    assert await client.wait(taken)
    ids = pending, pending, approved, taken
    assert [(await sayso("cancel", id, "--reason", "Not needed.")).exit_code for id in ids] == [0, 0, 0, 1]
    for id in (pending, approved):
        decision = await client.wait(id)
        assert (bool(decision), decision.reason) == (False, "Not needed.")
    assert (await client.get(taken)).run == "started"


async def test_uncollected_approvals_count_against_their_tokens_limit(client, bot, monkeypatch):
    monkeypatch.setattr(limits, "PENDING", 1)
    await set_rules(bot.gate, "allow tool:read")
    id = await client.submit("read", pickup="30 days")
    with pytest.raises(SaysoError, match="limit"):
        await client.submit("read")
    assert await client.wait(id)
    assert await client.submit("read") != id


async def test_bad_input_is_refused(client):
    for options in (
        {"pickup": "31 days"},
        {"pickup": 0},
        {"metadata": {str(number): "" for number in range(21)}},
        {"metadata": {"a": "x" * 201}},
        {"metadata": {"a": "line\n"}},
        {"traceparent": "00-1-2-01"},
    ):
        with pytest.raises(Refused, match="|".join([*options, "out of range"])):
            await client.submit("deploy", **options)
    with pytest.raises(Refused, match="timeout"):
        await client.wait("abc", timeout=-1)


async def test_a_plain_with_runs_only_after_a_yes(client, bot):
    await set_rules(bot.gate, "allow tool:read", "deny tool:drop")

    def act(tool):
        with client.approved_sync(tool):
            raise OSError

    for tool, error in {"drop": Denied, "read": OSError}.items():
        with pytest.raises(error):
            await asyncio.to_thread(act, tool)
    assert [each.run for each in (await client.page()).requests] == ["failed", None]


async def test_metadata_reaches_the_log_the_audit_trail_and_only_its_own_tokens_stream(http, bot, caplog):
    caplog.set_level(logging.INFO, "sayso.events")
    await set_rules(bot.gate, "allow tool:deploy")
    await http.ask("other")
    body = {"tool": "deploy", "args": {"pin": "PRIVATE"}, "secret": ["pin"]}
    body["metadata"] = {"order": "42", "note": "PRIVATE", "password": "hunter2"}
    id = (await http.post("/v1/requests", body, headers={"traceparent": TRACE})).json["id"]
    assert (await http.post("/v1/requests", body, headers={"traceparent": "junk"})).json["traceparent"] is None
    async with aiohttp.request("GET", f"{http.url}/v1/events?after=0", headers=bearer("ci")) as response:
        _, *streamed = await Stream(response).take(3)
    audited = (await http.get(f"/v1/audit?request={id}", who="auditor")).json["events"]
    logged = [vars(each) for each in caplog.records if getattr(each, "request", None) == id]
    expected = (id, {"order": "42", "note": "[masked]", "password": "[masked]"}, TRACE)
    for events in (streamed, audited, logged):
        assert [(each["request"], each["metadata"], each["traceparent"]) for each in events] == [expected] * 2


async def test_wrong_tokens_are_logged_once_and_not_shown(http, caplog):
    for _ in range(3):
        assert (await http.get("/v1/requests/PRIVATE", who="PRIVATE")).status == 401
    [line] = [each.message for each in caplog.records if each.name == "sayso"]
    assert line == "Refused GET /v1/requests/{id} from 127.0.0.1, because its token is missing or wrong."


async def test_the_manuals_examples_and_the_exit_codes(client, bots, slack, capsys):
    running = bots.spawn(asyncio.to_thread(exec, examples("docs/later.md", "python")[0], {}))
    await slack.click("UALICE", card := await next_card(slack), "Approve")
    await running
    await closed(slack, card, "succeeded")
    assert capsys.readouterr().out == "Deploying.\n"
    async with started(examples("docs/later.md", "sh")[0]) as process:
        await slack.click("UALICE", await next_card(slack, 1), "Approve")
        assert (await finish(process)).out == "Deploying.\n"
    done = await run("sayso wait --timeout 0 $(sayso ask --no-wait Where --choice EU --metadata a=b=c)")
    [newest] = (await client.page(limit=1)).requests
    assert (done.status, newest.status, newest.metadata) == (14, "pending", {"a": "b=c"})


async def test_the_flask_example_refunds_once_although_its_webhook_comes_twice(bots, slack, monkeypatch, capsys):
    url = f"http://127.0.0.1:{(port := free_port())}"
    bot = await bots.start(env=ENV | {"SAYSO_WEBHOOKS": f"ci:{url}/sayso:{KEY}"})
    for name, value in {"SAYSO_URL": bot.url, "SAYSO_TOKEN": secret("ci"), "WEBHOOK_SECRET": KEY}.items():
        monkeypatch.setenv(name, value)
    app, statuses = runpy.run_path(ROOT / "examples/flask_app.py")["app"], []

    @app.after_request
    def lose_the_first_receipt(response):
        statuses.append(response.status_code)
        if statuses.count(204) == 1:
            response.status_code = 502
        return response

    async def all_posted():
        return statuses.count(204) == 3 and not await owed(bot)

    server = make_server("127.0.0.1", port, app, threaded=True)
    serving = bots.spawn(asyncio.to_thread(server.serve_forever, 0.01))
    try:
        for path in ("orders/1/refund", "orders/1/refund", "orders/2/refund", "sayso"):
            async with aiohttp.request("POST", f"{url}/{path}"):
                pass
        assert statuses == [202, 202, 202, 401]
        await reply(slack, "UALICE", card := await next_card(slack), "yes")
        await closed(slack, card, "succeeded")
        await reply(slack, "UALICE", await next_card(slack, 1), "no")
        await slack.until(all_posted)
    finally:
        await asyncio.to_thread(server.shutdown)
        await serving
    assert capsys.readouterr().out == "Refunding order 1.\n"
