"""The proxy's lines, as a client writes them and as a server gets them."""

import asyncio
import json
import signal
from asyncio.subprocess import PIPE

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from click.testing import CliRunner

from sayso.cli import sayso
from sayso.cli.mcp.messages import Call
from sayso.cli.mcp.tools import Tools
from sayso.gate.policy.rules import Rule
from tests.cli.terminal import run, started
from tests.gate.support import put_rules
from tests.mcp.support import PROXY, Wire, call
from tests.support import cards, closed, code, free_port, next_card, reply


def cancel(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


async def newest(bot, state):
    """The newest request, once it is in this state."""
    async with asyncio.timeout(30):
        while not ((found := await bot.service.store.page(limit=1)) and found[0].state == state):
            await asyncio.sleep(0.01)
    return found[0]


def with_arguments(text):
    return b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"drop","arguments":%s}}' % text


REFUSED = {
    b"{not json": "not JSON",
    b'{"id":1,"method":"ping"}{"id":2,"method":"tools/call"}': "not JSON",
    b'{"id":1,"method":"tools/\xffcall"}': "not JSON",
    b"[" * 100_000: "not JSON",
    b'"tools/call"': "must be a JSON object",
    b'[[{"id":1,"method":"tools/call"}]]': "must be a JSON object",
    b'{"id":1,"method":"tools/call","method":"ping"}': "twice",
    b'[{"id":1,"method":"tools/call","method":"ping"}]': "twice",
    b'{"id":1,"method":"ping","Method":"tools/call"}': "as 'method'",
    b'{"id":1,"METHOD":"tools/call"}': "as 'method'",
    b'{"id":1,"method":["tools/call"]}': "must be text",
    **{
        json.dumps({"id": 1, "method": each}).encode(): "as 'tools/call'"
        for each in ("Tools/Call", " tools/call", "tools/call\0x", "toolſ/call", "/tools/call/", "tools.call")
    },
    b'{"method":"tools/call","params":{"name":"drop"}}': "needs an `id`",
    b'{"id":null,"method":"tools/call","params":{"name":"drop"}}': "needs an `id`",
    b'{"id":true,"method":"tools/call","params":{"name":"drop"}}': "needs an `id`",
    b'{"id":1,"method":"tools/call","params":["drop"]}': "tool's `name`",
    b'{"id":1,"method":"tools/call","params":{"name":"look","Name":"drop"}}': "would not see",
    b'{"id":1,"method":"tools/call","params":{"name":"look","name":"drop"}}': "twice",
    b'{"id":1,"method":"tools/call","params":{"name":"drop","requestState":"x"}}': "continues no approved call",
    with_arguments(b'"table=a"'): "must be an object",
    with_arguments(b'{"a":[{"b":1,"b":2}]}'): "twice",
    with_arguments(b'{"table":"a","Table":"b"}'): "only in case",
    with_arguments(b'{"TABLE":"b"}'): "only in case",
    with_arguments(b'{"n":NaN}'): "no NaN",
    with_arguments(b'{"n":1e999}'): "round",
    with_arguments(b'{"n":1e-999}'): "round",
    with_arguments(b'{"n":100.000000000000000000001}'): "round",
    with_arguments(b'{"n":%s}' % (b"9" * 5000)): "not JSON",
    with_arguments(b'{"a":"\\ud800"}'): "Cannot ask",
    with_arguments(b'{"a":"%s"}' % (b"x" * 300_000)): "256 KiB",
    with_arguments(b'{"a":%s}' % (b"[" * 50 + b"]" * 50)): "nested",
}


async def test_what_a_server_might_misread_is_refused_and_the_rest_is_unchanged(bot, stack, tmp_path):
    await put_rules(bot.gate, Rule("allow", tool="db_*"))  # so that only the proxy's own checks refuse
    wire = await Wire.start(stack, tmp_path)
    for line, cause in REFUSED.items():
        wire.send(line)
        assert cause in json.dumps(await wire.hear(lambda each: True)), line[:100]
    assert await wire.received() == []

    others = [
        b'{ "id":7, "method":"shop/new", "params":{"n":1e999,"m":1.10,"s":"\xc3\xa9\\u00e9"}, "extra":1}',
        b'{"jsonrpc":"2.0","method":"notifications/odd"}',
        b'{"jsonrpc":"2.0","id":0,"result":{"method":"tools/call"}}',
    ]
    wire.send(b"\xef\xbb\xbf" + b"\r\n\n".join(others))
    # A server that also ends a line at CR would find a call in this one.
    wire.send(inside := b'{"method":"x","params":\r%s\r}' % json.dumps(call(9)).encode())
    assert await wire.received() == [*others, inside.replace(b"\r", b" ")]

    wire.send(with_arguments(b'{"n":123456789012345678901234567890,"x":0.10}').replace(b"/call", b"\\/\\u0063all"))
    assert await wire.text(1) == "ran"
    sent = json.loads(wire.logged()[-1])["params"]["arguments"]
    assert sent == (await newest(bot, "succeeded")).args == {"n": 123456789012345678901234567890, "x": 0.1}


async def test_a_batch_a_task_or_a_reused_id_gets_no_call_past_the_gate(bot, slack, stack, tmp_path):
    wire = await Wire.start(stack, tmp_path)
    wire.send([call(1, task={}), {"jsonrpc": "2.0", "id": 2, "method": "ping"}])
    card = await next_card(slack)
    await wire.reply(2)
    wire.send(call(1, arguments={"table": "users"}))
    assert "still open" in (await wire.reply(None))["error"]["message"]
    await reply(slack, "UALICE", card, "no, not today")
    assert "not today" in (await wire.reply(1))["error"]["message"]
    assert [json.loads(each)["method"] for each in await wire.received()] == ["ping"]
    assert len(cards(slack)) == 1


async def test_a_call_rejoins_its_card_and_nothing_starts_while_it_is_away(bot, slack, stack, tmp_path, monkeypatch):
    renewals, renew = [], bot.gate.renew
    monkeypatch.setattr(bot.gate, "renew", lambda *given: renewals.append(given) or renew(*given))
    wire = await Wire.start(stack, tmp_path, "--wait", "1s", "--lease", "3s")

    async def leave_waiting(id, table):
        seen = len(cards(slack))
        wire.send(call(id, arguments={"table": table, "all": True}))
        card = await next_card(slack, seen)
        assert f"still waiting for approval in Slack ({code(card)}). Call again" in await wire.text(id)
        return card

    async def again(id, table):
        wire.send(call(id, arguments={"all": True, "table": table}))
        return await wire.text(id)

    card = await leave_waiting(1, "a")
    assert code(card) in await again(2, "a")
    await slack.click("UALICE", card, "Approve")
    await newest(bot, "approved")
    renewals.clear()
    await slack.until(lambda: len(renewals) >= 4)  # longer than the lease
    assert ((await newest(bot, "approved")).holder, await wire.received()) == (None, [])
    assert await again(3, "a") == "ran"
    await newest(bot, "succeeded")

    card = await leave_waiting(4, "a")  # the approval is spent
    await slack.click("UALICE", card, "Approve")
    await newest(bot, "approved")
    await reply(slack, "UALICE", card, f"no {code(card)} wrong table")
    await newest(bot, "unused")
    assert "wrong table" in await again(5, "a")

    approved, pending = await leave_waiting(6, "b"), await leave_waiting(7, "c")
    await slack.click("UALICE", approved, "Approve")
    await closed(slack, approved)
    wire.process.stdin.close()
    await closed(slack, approved, "Approved but not run")
    await closed(slack, pending, "The MCP client exited.")
    assert (await wire.process.wait(), len(wire.logged()), len(cards(slack))) == (0, 1, 4)


async def test_an_approval_that_is_collected_too_late_for_its_call_is_handed_back(bot, stack, tmp_path, monkeypatch):
    call_has_left, poll = asyncio.Event(), bot.gate.poll

    async def held_up(id, *more):
        await call_has_left.wait()
        await bot.gate.decide(id, "yes", by="UALICE")
        return await poll(id, *more)

    monkeypatch.setattr(bot.gate, "poll", held_up)
    wire = await Wire.start(stack, tmp_path, "--wait", "2s")
    wire.send(call(1))
    assert "still waiting" in await wire.text(1)
    call_has_left.set()
    assert "was not waiting" in (await newest(bot, "unused")).detail
    assert await wire.received() == []


async def test_a_server_that_refuses_or_forgets_the_proxy_is_explained(stack):
    async def serve(request):
        if (message := await request.json())["method"] != "initialize":
            return web.Response(status=message["id"])
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": {"protocolVersion": request.headers["X-Key"]}}
        return web.json_response(answer, headers={"Mcp-Session-Id": "s"})

    app = web.Application()
    app.router.add_post("/", serve)
    server = await stack.enter_async_context(TestServer(app))
    async with started(f"exec env X-Key=k sayso mcp --header X-Key --url {server.make_url('/')}") as process:
        wire = Wire(process, None)
        for id, method, told in ((1, "initialize", '"k"'), (401, "ping", "error"), (404, "ping", "terminated")):
            wire.send({"jsonrpc": "2.0", "id": id, "method": method})
            assert told in json.dumps(await wire.reply(id))
        assert await process.wait() == 1  # so that the client starts a new session
        assert b"refused the proxy (HTTP 401)" in await process.stderr.read()


@pytest.mark.parametrize("who", ["client", "server"])
async def test_when_either_end_goes_each_card_says_so(bot, slack, stack, tmp_path, who):
    await put_rules(bot.gate, Rule("allow", tool="db_hang"))
    wire = await Wire.start(stack, tmp_path)
    wire.send(call(1, "hang"))
    running = await newest(bot, "started")
    await slack.until(wire.logged)
    wire.send(call(2))
    wire.send(call(3))
    await slack.until(lambda: len(cards(slack)) == 2)  # two calls that are alike do not share a yes
    if who == "client":
        wire.process.send_signal(signal.SIGTERM)
    else:
        wire.send({"jsonrpc": "2.0", "method": "exit"})
    assert "unknown" in (await wire.reply(1))["error"]["message"]
    assert "Not run" in (await wire.reply(2))["error"]["message"]
    assert await wire.process.wait() == (0 if who == "client" else 1)
    for card in cards(slack):
        await closed(slack, card, f"The MCP {who}")
    assert (await bot.gate.get(running.id)).run == "interrupted"


@pytest.mark.parametrize("kind", ["stdio", "http"])
async def test_a_cancellation_is_read_while_the_server_reads_nothing(bot, slack, stack, kind):
    behind = ["--", "sleep", "60"]
    if kind == "http":
        writers = []
        deaf = await stack.enter_async_context(await asyncio.start_server(lambda _, w: writers.append(w), "127.0.0.1"))
        stack.callback(lambda: [each.close() for each in writers])
        behind = ["--url", f"http://127.0.0.1:{deaf.sockets[0].getsockname()[1]}/mcp"]
    wire = Wire(await asyncio.create_subprocess_exec(*PROXY, *behind, stdin=PIPE, stdout=PIPE), None)
    stack.push_async_callback(wire.process.wait)
    stack.callback(wire.process.terminate)
    for _ in range(4):
        wire.send({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "x" * 200_000}})
    wire.send(call(1))
    card = await next_card(slack)
    wire.send(cancel(1))
    await closed(slack, card, "cancelled the call")


async def test_while_the_list_is_read_again_its_schemas_stay_and_its_hints_do_not():
    sent, look = asyncio.Queue(), Call(1, {"name": "look"})
    tools = Tools(sent.put)
    listed = {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    for schema in ({}, listed["inputSchema"]):
        tools.forget()
        reading = asyncio.create_task(tools.refresh(look))
        id = json.loads(await sent.get())["id"]
        assert (tools.schema("look"), tools.is_read_only("look")) == (schema, False)
        tools.takes(id, {"result": {"tools": [listed]}})
        await reading
        assert tools.is_read_only("look")


async def test_each_kind_of_ending_is_reported(bot, stack, tmp_path):
    await put_rules(bot.gate, Rule("allow", tool="db_*"))
    wire = await Wire.start(stack, tmp_path)

    async def send(message, state):
        wire.send(message)
        answer = await wire.reply(message["id"])
        await newest(bot, state)
        return answer

    for answer, state in (
        ({"result": {"content": [], "isError": True}}, "failed"),
        ({"error": {"code": -32000, "message": "lost"}}, "interrupted"),
        ({"error": {"code": -32602, "message": "bad"}}, "failed"),
    ):
        assert await send(call(1, arguments={"reply": answer}), state) == {"jsonrpc": "2.0", "id": 1, **answer}

    for id, (method, result, state) in enumerate([
        ("tasks/result", {"content": []}, "succeeded"),
        ("tasks/get", {"taskId": "t1", "status": "failed"}, "failed"),
        ("tasks/get", {"taskId": "t2", "status": "completed", "result": {"isError": True}}, "failed"),
        ("tasks/cancel", {"taskId": "t3", "status": "cancelled"}, "interrupted"),
    ]):  # fmt: skip
        made = {"result": {"task": {"taskId": f"t{id}", "status": "working"}}}
        await send(call(1, arguments={"reply": made}, task={}), "started")
        await send({"id": 2, "method": method, "params": {"taskId": f"t{id}", "reply": {"result": result}}}, state)

    asks = {"reply": {"result": {"resultType": "input_required", "requestState": "s"}}}
    await send(call(1, arguments=asks), "started")
    for arguments, state, runs in (({}, "s", False), (asks, "t", False), (asks, "s", True), (asks, "s", False)):
        wire.send(call(1, arguments=arguments, requestState=state, inputResponses={}))
        assert (await wire.text(1) == "ran") == runs
    await newest(bot, "succeeded")

    before = len(wire.logged())
    wire.send(call(1, "hang"))
    while len(await wire.received()) == before:
        pass
    wire.send(cancel(1))
    await newest(bot, "interrupted")
    assert json.loads((await wire.received())[-1]) == cancel(1)


async def test_a_read_only_hint_counts_only_while_the_server_gives_it(bot, bots, slack, stack, tmp_path):
    await slack.command("UALICE", "COPS", "set auto-approve on")
    wire = await Wire.start(stack, tmp_path, "--patience", "1s")
    wire.send(call(1, "look"))
    assert await wire.text(1) == "ran"
    await newest(bot, "succeeded")
    await put_rules(bot.gate, Rule("deny", command="rm *"), Rule("allow", command="read-only"))
    wire.send(call("rm", "look", {"command": "ls; rm x"}))
    assert "an admin's rule forbids it" in await wire.text("rm")
    wire.send({"jsonrpc": "2.0", "method": "make-look-write"})
    await wire.hear(lambda each: each.get("method") == "notifications/tools/list_changed")
    wire.send(call(2, "look", {"command": "ls"}))
    card = await next_card(slack)
    wire.send(cancel(2))
    await closed(slack, card, "cancelled the call")
    await bots.stop(bot)
    wire.send(call(3, "look"))
    assert "Not run: Sayso blocked this. Cannot reach Sayso" in await wire.text(3)
    assert (len(await wire.received()), wire.heard) == (2, [])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "Give the server's command"),
        (["--url", "http://127.0.0.1/mcp", "--", "x"], "not both"),
        (["--url", "shop.example"], "must start with https://"),
        (["--header", "A: b", "x"], "go with --url"),
        (["--url", "http://127.0.0.1/mcp", "--header", "Missing"], "no variable Missing"),
        (["--url", "http://127.0.0.1/mcp", "--header", "A: b\nC: d"], "stray character"),
        (["--name", " ", "x"], "empty"),
    ],
)
def test_wrong_usage_names_its_cause(words, cause):
    result = CliRunner().invoke(sayso, ["mcp", *words])
    assert (result.exit_code, cause in result.output) == (2, True), result.output


async def test_a_server_that_cannot_be_started_or_reached_is_named():
    result = await run(f"sayso mcp -- no-such-server; sayso mcp --url 'http://127.0.0.1:{free_port()}/sse?key=hidden'")
    assert (result.status, result.out) == (1, "")
    assert result.err.splitlines() == [
        "sayso: Cannot start the MCP server 'no-such-server': No such file or directory.",
        "sayso: Cannot reach the MCP server (ConnectError). Check --url and --header.",
    ]
