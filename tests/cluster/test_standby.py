"""Two bots in one process: what a standby serves, and what a leader does when its database goes."""

import asyncio
import gzip
import json
import socket
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from sayso import Bot, Client, open_gate
from sayso.bot.api.server import advertised, listen
from sayso.bot.cluster.forwarding import Forwarder
from sayso.bot.limits import Limits
from sayso.bot.service import Service
from sayso.gate.errors import SetupError, StoreError, Unavailable
from tests.api.support import ENV, Http, bearer, secret
from tests.gate.support import until
from tests.postgres import PASSWORD
from tests.support import both_transports, cards, closed, free_port, next_card, on_postgres, reply, said


async def readiness(bot):
    return (await Http(bot.url).get("/readyz")).json


async def ready(bot):
    async with asyncio.timeout(20):
        while not (await readiness(bot))["ready"]:
            await asyncio.sleep(0.02)


@pytest.fixture
async def pair(bots):
    """Signed events go to the standby, which starts last."""
    leader, standby = await bots.start(env=ENV), await bots.start(env=ENV)
    assert (leader.leading, standby.leading) == (True, False)
    return leader, standby


@on_postgres
@both_transports
async def test_a_client_and_slack_get_through_a_standby(slack, bots, pair):
    assert await readiness(pair[1]) == {"ready": True, "problems": []}
    asking = bots.spawn(Client(pair[1].url, secret("ci")).ask("deploy", {"env": "prüf"}))
    assert await slack.click("UALICE", await next_card(slack), "Approve")
    assert await asking
    assert slack.handshakes == (bots.transport == "socket")


@on_postgres
async def test_a_standby_gives_the_leaders_own_replies(pair):
    path = await Http(pair[1].url).ask()
    for call in (
        lambda http: http.get("/v1/requests?status=a%2Fb+c"),
        lambda http: http.get(path, who=None),
        lambda http: http.get("/openapi.json"),
        lambda http: http.get("//elsewhere.invalid/"),
        lambda http: http.call("DELETE", path),
        lambda http: http.post(f"{path}/result", data=gzip.compress(b'{"x": 1}'), headers={"Content-Encoding": "gzip"}),
    ):
        direct, forwarded = [await call(Http(bot.url)) for bot in pair]
        assert (forwarded.status, forwarded.text) == (direct.status, direct.text)
        assert {**forwarded.headers, "Date": ""} == {**direct.headers, "Date": ""}
    assert (await Http(pair[1].url).post("/v1/requests", {"tool": "x" * 1_100_000})).status == 413


@on_postgres
async def test_a_standby_forwards_a_large_attachment(slack, bots, pair):
    text = "a line\n" * 200_000
    bots.spawn(Client(pair[1].url, secret("ci")).ask("deploy", attachments={"plan.txt": text}))
    [file] = await slack.until(lambda: list(slack.files.values()), timeout=60)
    assert file.content == text


async def test_headers_and_bodies_pass_byte_for_byte(stack):
    seen, body = [], gzip.compress(bytes(range(256)))

    async def echo(request):
        seen.append((request.raw_path, set(request.raw_headers), await request.read()))
        return web.Response(body=body, headers={"Content-Encoding": "gzip"})

    (app := web.Application()).router.add_post("/{path:.*}", echo)
    leader, standby = [await stack.enter_async_context(listen("127.0.0.1", 0)) for _ in range(2)]
    forwarder = Forwarder(Limits(), lambda: None)
    stack.push_async_callback(forwarder.follow, "")
    await leader.serve(app, decompress=False)
    await standby.forward(forwarder.application())
    await forwarder.follow(leader.url)
    headers = {"Content-Encoding": "gzip", "Host": "sayso.test", "X-Slack-Signature": "v0=ab"}
    async with aiohttp.ClientSession(auto_decompress=False, headers=headers) as session:
        for door in (leader, standby):
            assert await (await session.post(f"{door.url}/a%20b?c=%26+d", data=body)).read() == body
    path, sent, _ = seen[0]
    assert seen[1] == (path, sent | {(b"Sayso-Forwarded", b"1")}, body)


@on_postgres
async def test_an_event_stream_flows_through_a_standby_and_resumes_there_after_a_take_over(bots, pair):
    leader, standby = pair

    async def next_event(stream):
        while not (line := await stream.content.readline()).startswith(b"data:"):
            assert line
        return json.loads(line[5:])

    async with aiohttp.ClientSession(headers=bearer("auditor")) as session:
        stream = await session.get(f"{standby.url}/v1/events")
        await Http(leader.url).ask()
        first = await next_event(stream)
        await bots.stop(leader)
        await until(lambda: standby.leading)
        await ready(standby)
        stream = await session.get(f"{standby.url}/v1/events", headers={"Last-Event-ID": str(first["seq"])})
        await Http(standby.url).ask()
        assert (first["kind"], (await next_event(stream))["seq"] > first["seq"]) == ("asked", True)


@on_postgres
async def test_asking_on_a_standby_is_a_denial_that_says_why(slack, pair):
    decision = await pair[1].ask("deploy", channel="COPS")
    assert (bool(decision), decision.cause, "standing by" in decision.reason) == (False, "undeliverable", True)
    with pytest.raises(Unavailable, match="standing by"):
        _ = pair[1].gate
    assert cards(slack) == []


@on_postgres
async def test_an_attached_bot_is_refused_a_database_that_is_held(slack, bots, bot):
    app = AsyncApp(client=AsyncWebClient(slack.bot_token, base_url=slack.api_url), signing_secret="unused")
    with pytest.raises(SetupError, match="Another Sayso process"):
        await bots.start(Bot().attach(app))


@on_postgres
async def test_with_no_leader_a_standby_says_so_and_then_leads(bots, database):
    async with open_gate(database):
        bot = await bots.start(env=ENV)
        assert (await Http(bot.url).get("/v1/requests")).is_problem(503, "No Sayso server is leading")
        assert not (await readiness(bot))["ready"]
        assert (await Http(bot.url).get("/healthz")).status == 200
    await ready(bot)
    assert await Http(bot.url).ask()


@on_postgres
@pytest.mark.parametrize("names", ["the standby", "nobody"])
async def test_a_wrong_advertised_address_makes_no_loop_and_is_named(bots, names):
    standby_at = f"127.0.0.1:{free_port()}"
    await bots.start(env={"SAYSO_ADVERTISE": standby_at if names == "the standby" else f"127.0.0.1:{free_port()}"})
    standby = await bots.start(env={"SAYSO_LISTEN": standby_at})
    assert (await Http(standby.url).get("/v1/requests")).is_problem(503, "SAYSO_ADVERTISE")
    assert "SAYSO_ADVERTISE" in (await readiness(standby))["problems"][0]


async def test_the_advertised_address_is_one_that_others_can_use(monkeypatch):
    assert await advertised("", "http://10.0.0.5:8470") == "http://10.0.0.5:8470"
    assert await advertised("sayso-0:8470", "http://0.0.0.0:1") == "http://sayso-0:8470"
    assert await advertised("HTTPS://One.example/", "http://0.0.0.0:1") == "https://one.example"
    for name, expected in {"10.0.0.7": "10.0.0.7", "localhost": "localhost"}.items():
        monkeypatch.setattr(socket, "gethostname", lambda name=name: name)
        assert await advertised("", "http://0.0.0.0:8470") == f"http://{expected}:8470"
    for wrong in ("sayso-0", "ftp://a:1", "http://a:1/v1", "http://u:p@a:1", "a:port"):
        with pytest.raises(SetupError, match="SAYSO_ADVERTISE"):
            await advertised(wrong, "http://0.0.0.0:1")


@on_postgres
@pytest.mark.parametrize("ending", [None, StoreError("The clean-up failed.")])
async def test_a_standby_that_is_stopped_as_it_takes_over_leaves_no_task(bots, pair, monkeypatch, ending):
    load, loading = Service._load, asyncio.get_running_loop().create_future()

    async def load_through_a_cancellation(service, stack):
        loading.set_result(asyncio.current_task())
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        if ending:
            raise ending
        await load(service, stack)

    monkeypatch.setattr(Service, "_load", load_through_a_cancellation)
    await bots.stop(pair[0])
    taking_over = await loading
    await bots.stop(pair[1])
    assert (taking_over.done(), pair[1].leading) == (True, False)


@on_postgres
async def test_a_standby_that_cannot_take_over_says_why_and_tries_again(slack, bots):
    leader, standby = await bots.start(), await bots.start(retry_lead_s=0.5)
    slack.fail("apps.connections.open", "invalid_auth", times=None)
    await bots.stop(leader)
    async with asyncio.timeout(20):
        while "SLACK_APP_TOKEN" not in str(await readiness(standby)):
            await asyncio.sleep(0.02)
    slack.heal()
    await ready(standby)
    assert standby.leading


async def deploying(turn):
    return "Deployed." if await turn.ask("deploy") else "Left alone."


@on_postgres
async def test_a_turn_outlives_a_restart_of_postgres_and_nothing_is_acknowledged_meanwhile(
    slack, bots, postgres, caplog
):
    leader, standby = await bots.start(deploying), await bots.start(deploying)
    await slack.say("UBOB", "COPS", "<@UBOT> deploy")
    card = await next_card(slack)
    await until(lambda: leader.gate.pending()[0].card)
    await asyncio.to_thread(postgres.stop)
    await until(lambda: leader.service.problems())
    slack.ack_timeout = 0.3
    yes = await reply(slack, "UALICE", card, "yes")
    assert [each for each in slack.acks if each.acked and each.event.get("ts") == yes.ts] == []
    assert [(await readiness(bot))["ready"] for bot in (leader, standby)] == [False, False]
    await asyncio.to_thread(postgres.start)
    await said(slack, "Deployed.")
    await ready(standby)
    assert (leader.leading, standby.leading, len(cards(slack))) == (True, False, 1)
    assert PASSWORD not in caplog.text


@on_postgres
async def test_a_cut_off_leader_posts_edits_and_grants_nothing_and_then_stands_by(
    hasty, slack, bots, database, network
):
    stale = await bots.start(env={**ENV, "SAYSO_DATABASE": network.instead_of(database)})
    successor = await bots.start(env=ENV)
    waiting, _ = await bots.park(stale)
    voted = await Http(stale.url).ask(quorum=2, approvers=["UALICE", "UBOB"])
    card = await next_card(slack, 1)
    await until(lambda: all(each.card for each in stale.gate.pending()))
    # It is left with an edit and a card to retry, both of which its successor will see to.
    for method in ("chat.update", "chat.postMessage"):
        slack.fail(method, "service_unavailable", times=None)
    assert await Http(stale.url).decide(voted) == "counted"
    await Http(stale.url).ask()
    old_web = stale.service.web
    network.flowing.clear()
    await until(lambda: successor.leading)
    await ready(successor)
    slack.heal()
    assert await Http(successor.url).decide(voted, by="UBOB") == "ok"
    await closed(slack, card, "Approved")
    await next_card(slack, 2)
    late = bots.spawn(old_web.call("chat.postMessage", channel="COPS", text="Stale"))

    network.flowing.set()
    assert not await waiting
    with pytest.raises(Unavailable):
        await late
    await until(lambda: not stale.leading)
    await ready(stale)
    assert (await Http(stale.url).get(voted)).json["status"] == "approved"
    assert (len(cards(slack)), card.buttons) == (3, [])
    assert "Stale" not in [each.text for each in slack.all_messages()]

    await bots.stop(successor)
    await until(lambda: stale.leading)
    task, last = await bots.park(stale)
    await slack.click("UALICE", last, "Approve")
    assert await task
