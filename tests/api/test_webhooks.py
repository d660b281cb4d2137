"""Webhooks, to receivers on loopback."""

import asyncio
import base64
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from standardwebhooks import Webhook

from sayso import Client
from sayso.bot.webhooks.receivers import receivers
from sayso.gate.clock import now
from sayso.gate.errors import SetupError
from sayso.settings import Settings
from sayso.storage.pruning import apply_retention
from tests.api.support import ENV, Http, secret
from tests.gate.support import kinds, set_rules
from tests.support import next_card, on_postgres, quiet, reply

KEY = "whsec_" + base64.b64encode(bytes(range(32))).decode()
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


class Receiver:
    """`/hook` answers with `status`, and `/stuck` never answers."""

    def __init__(self):
        self.status, self.posts, self.taken, self.stuck, self.paths = 204, [], [], 0, set()
        self.over = asyncio.Event()

    async def handle(self, request):
        self.paths.add(request.path)
        if request.path == "/stuck":
            self.stuck += 1
            await self.over.wait()
            return web.Response(status=500)
        event = Webhook(KEY).verify(await request.read(), dict(request.headers))
        self.posts.append(request.headers)
        if self.status == 204:
            self.taken.append(event)
        return web.Response(status=self.status, headers={"Location": "/elsewhere"})

    def types(self, id):
        return [each["type"].removeprefix("request.") for each in self.taken if each["data"]["id"] == id]


@pytest.fixture
async def receiver():
    receiver, app = Receiver(), web.Application()
    app.router.add_route("*", "/{path}", receiver.handle)
    async with TestServer(app) as server:
        hooks = f"ci:{server.make_url('/hook')}:{KEY}, other:{server.make_url('/stuck')}:{KEY}"
        receiver.env = ENV | {"SAYSO_WEBHOOKS": hooks}
        yield receiver
        receiver.over.set()


async def owed(bot):
    return len(await bot.service.store.driver.fetch("SELECT 1 FROM webhooks"))


async def test_each_close_is_posted_signed_and_without_arguments_past_a_stuck_receiver(bots, slack, receiver):
    bot = await bots.start(env=receiver.env, webhook_call_s=300)
    http, client = Http(bot.url), Client(bot.url, secret("ci"))
    await set_rules(bot.gate, "allow tool:read", "deny tool:drop")
    for who in ["other"] * 10 + ["root"]:
        await http.ask(who, tool="read")
    await slack.until(lambda: receiver.stuck == 8)

    id = await client.submit("refund", {"card": "PRIVATE"}, metadata={"order": "42"}, traceparent=TRACE)
    await reply(slack, "UALICE", card := await next_card(slack), "yes, note: PRIVATE")
    await slack.until(lambda: receiver.taken)
    facts = {"id": id, "code": (await client.get(id)).code, "tool": "refund", "status": "approved", "cause": "person"}
    assert receiver.taken[0]["data"] == facts | {
        "by": "UALICE",
        "run": None,
        "bypassed": False,
        "metadata": {"order": "42"},
    }
    assert receiver.posts[0]["traceparent"] == TRACE
    for text in ("hold off", "yes", "no"):
        await reply(slack, "UALICE", card, text)
        await quiet(slack, bot)
    allowed, denied, cancelled = [await client.submit(tool) for tool in ("read", "drop", "deploy")]
    await asyncio.to_thread(client.hand_back_sync, cancelled, "Not needed.")
    await bot.gate.decide(question := await client.submit_question("Why?"), "yes", by="UALICE", answer="PRIVATE")
    assert await client.wait(allowed)

    async def only_the_stuck_are_left():
        return await owed(bot) == 10

    await slack.until(only_the_stuck_are_left)
    told = [receiver.types(each) for each in (id, allowed, denied, cancelled, question)]
    assert told == [["approved", "approved", "unused"], ["approved"], ["denied"], ["denied"], ["answered"]]
    assert len({each["webhook-id"] for each in receiver.posts}) == 7
    assert ("PRIVATE" in json.dumps(receiver.taken), receiver.stuck) == (False, 8)


async def test_an_action_that_ran_without_its_approval_is_posted(bots, slack, receiver):
    bot = await bots.start(env=receiver.env)
    client = Client(bot.url, secret("ci"))
    ids = pending, denied, approved = [await client.submit("deploy") for _ in range(3)]
    await quiet(slack, bot)
    await bot.gate.decide(denied, "no", by="UALICE")
    await bot.gate.decide(approved, "yes", by="UALICE")
    for id in ids * 2:
        await client.report(id, True, bypass="It was answered at the terminal.")

    async def all_posted():
        return not await owed(bot)

    await slack.until(all_posted)
    told = [sorted(receiver.types(id)) for id in (pending, denied, approved)]
    assert told == [["bypassed", "denied"], ["bypassed", "denied"], ["approved", "bypassed", "unused"]]
    assert len({each["webhook-id"] for each in receiver.posts}) == 7
    assert all(each["data"]["bypassed"] for each in receiver.taken if each["data"]["id"] == pending)


async def test_an_edited_approval_is_posted_again_once_its_card_lets_it_be_collected(bots, slack, receiver):
    bot = await bots.start(env=receiver.env)
    id = await Client(bot.url, secret("ci")).submit("refund", {"amount": 500}, editable=["amount"])
    await slack.until(lambda: bot.gate.peek(id).card)
    held = slack.hold("chat.postMessage", after=False)
    await bot.gate.edit(id, {"amount": 50}, by="UALICE", approve=True)
    await slack.until(lambda: receiver.taken)
    held.release()
    await slack.until(lambda: receiver.types(id) == ["approved", "approved"])
    assert (await bot.gate.wait(id)).changes == {"amount": 50}


async def test_a_yes_that_a_deny_rule_stops_at_once_is_not_posted_as_an_approval(bots, slack, receiver):
    bot = await bots.start(env=receiver.env)
    id = await Client(bot.url, secret("ci")).submit("deploy")
    await quiet(slack, bot)
    await set_rules(bot.gate, "deny tool:deploy")
    bots.spawn(bot.gate.poll(id, "holder", 20))
    await slack.until(lambda: bot.gate.statistics().waiters)
    await bot.gate.decide(id, "yes", by="UALICE")
    assert await slack.until(lambda: receiver.types(id)) == ["unused"]


async def test_what_is_owed_outlasts_a_restart_and_retention(bots, slack, receiver, caplog):
    receiver.status = 307
    bot = await bots.start(env=receiver.env, webhook_pause_s=0.02)
    http, store = Http(bot.url), bot.service.store
    paths = [await http.ask(who) for who in ("ci", "other", "root")]
    await quiet(slack, bot)
    for path in paths:
        await http.decide(path, "no")
    await slack.until(lambda: len(receiver.posts) >= 3)
    await quiet(slack, bot)
    await apply_retention(store.driver, store.writer, now(), ["ci"])  # as if `other` no longer had a webhook
    [kept] = await store.page()
    assert (kept.client, await kinds(bot.gate, kept.id), await owed(bot)) == ("ci", ["asked", "placed", "denied"], 1)
    await bots.stop(bot)

    receiver.status = 204
    await bots.start(env=receiver.env)
    await slack.until(lambda: receiver.types(kept.id) == ["denied"])
    assert len({each["webhook-id"] for each in receiver.posts}) == 1
    assert (receiver.paths, caplog.text.count("It redirects")) == ({"/hook", "/stuck"}, 1)


@on_postgres
async def test_a_standby_posts_what_its_leader_owed(bots, slack, receiver):
    receiver.status = 500
    leader = await bots.start(env=receiver.env, webhook_pause_s=0.02)
    standby = await bots.start(env=receiver.env)
    id = await (client := Client(standby.url, secret("ci"))).submit("deploy")
    await leader.gate.decide(id, "yes", by="UALICE")
    await slack.until(lambda: receiver.posts)
    await bots.stop(leader)
    receiver.status = 204
    await slack.until(lambda: receiver.taken, timeout=30)
    assert await client.wait(id)


async def test_a_metric_counts_what_each_token_is_owed(bots, slack, receiver, monkeypatch):
    monkeypatch.setattr("sayso.bot.webhooks.sender._BETWEEN_COUNTS_S", 0.01)
    receiver.status = 500
    bot = await bots.start(env=receiver.env, webhook_pause_s=0.02)
    await set_rules(bot.gate, "allow tool:deploy")
    for who in ("ci", "ci", "other", "root"):
        await Http(bot.url).ask(who)

    def backlogs():
        read = bot.service.metrics.registry.get_sample_value
        return [read("sayso_webhook_backlog", {"token": name}) for name in ("ci", "other", "root")]

    await slack.until(lambda: backlogs() == [2, 1, None])
    receiver.status = 204
    await slack.until(lambda: backlogs() == [0, 1, None])


async def test_retries_end(bots, slack, receiver, caplog):
    receiver.status = 500
    bot = await bots.start(env=receiver.env, webhook_pause_s=0, webhook_s=0)
    await Http(bot.url).decide(await Http(bot.url).ask())
    await slack.until(lambda: "Gave up on the webhook" in caplog.text)
    assert (len(receiver.posts), await owed(bot)) == (10, 0)


def test_a_wrong_setting_names_its_fault_and_no_secret():
    url = "http://127.0.0.1:1/PRIVATE"
    for setting, fault in {
        f"auditor:{url}:{KEY}": "name of a token",
        f"{url}:{KEY}": "name of a token",
        f"ci:{url}": "secret of 24 bytes",
        f"ci:{url}:whsec_PRIVATE": "secret of 24 bytes",
        f"ci:ftp://127.0.0.1/PRIVATE:{KEY}": "http.s. URL",
        f"ci:{url}:{KEY},\r\nci:{url}:{KEY}": "Entry 2 .* repeats",
        f"ci:{url}:${{HOOK_SECRET}}": "placeholder",
    }.items():
        with pytest.raises(SetupError, match=fault) as raised:
            receivers(Settings.of(ENV | {"SAYSO_WEBHOOKS": setting}))
        assert "PRIVATE" not in str(raised.value)
        assert KEY not in str(raised.value)
